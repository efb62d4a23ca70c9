"""The markers that the front end adds when someone steps through a kernel."""

from typing import Any

from lab.sim.group import Group
from lab.sim.library.registry import Operation, primitive
from lab.sim.types import NONE, Type


@primitive
def statement() -> Operation:
    def run(group: Group) -> None:
        for observer in group.wave.observers:
            observer.statement(group)

    return Operation(NONE, run, role="trace", needs_group=True)


@primitive
def assigned(value: Type) -> Operation:
    def run(group: Group, new: Any) -> None:
        for observer in group.wave.observers:
            observer.assigned(group, group.site.name, new)

    return Operation(NONE, run, role="trace", needs_group=True)
