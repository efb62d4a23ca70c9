"""Values that are None for some threads. They are held as (is a value, the value)."""

import ast
import operator
from typing import Any

from lab.sim.group import Group
from lab.sim.library import tracing
from lab.sim.library.registry import Operation
from lab.sim.types import Type

# Every other operation is given the value inside.
TAKERS = (operator.is_, operator.is_not, bool, operator.not_, ast.Tuple, tracing.assigned)


def unwrap(inner: Type) -> Operation:
    def run(group: Group, value: tuple[Any, Any]) -> Any:
        if group.within(~value[0]).any():
            raise group.site.refuse(f"for some threads this is None, where {inner} is needed")
        return value[1]

    return Operation(inner, run, needs_group=True)
