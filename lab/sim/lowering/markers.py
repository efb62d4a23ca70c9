"""What the front end has added for the simulator's own use, and `print`."""

from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.ir.opcodes import Op, Operation
from lab.sim.ir.types import Number, Static, Tuple, Type
from lab.sim.lowering.table import runs
from lab.sim.runtime.events import Traced, Trouble, report
from lab.sim.runtime.group import Group

_LEAST_WORK_A_ROUND = 4
_WORK_OF_PRINTING = 1000

runs(Op.CLUSTER_DIMS)(lambda operation, group: None)
runs(Op.STATEMENT)(lambda operation, group: group.wave.launch.emit(Traced(group)))
runs(Op.ASSIGNED)(
    lambda _, group, value: group.wave.launch.emit(Traced(group, group.site.name, value))
)


@runs(Op.CHECK_ASSIGNED)
def check_assigned(operation: Operation, group: Group, flag: Any) -> None:
    if not flag.all():
        report(Trouble.UNASSIGNED, group, ~flag)


@runs(Op.CHECK_TUPLE_INDEX)
def check_tuple_index(operation: Operation, group: Group, index: Any) -> None:
    length = operation.attribute
    if ((index < 0) | (index >= length)).any():
        report(Trouble.OUTSIDE_TUPLE, group, (index < -length) | (index >= length), index, length)
        report(Trouble.NEGATIVE_INDEX, group, (index < 0) & (index >= -length), index)


@runs(Op.REQUIRE)
def require(operation: Operation, group: Group, holds: Any) -> None:
    if group.within(~holds).any():
        raise group.where().refuse(operation.attribute)


@runs(Op.EXPECT_ROUNDS)
def expect_rounds(operation: Operation, group: Group, rounds: Any) -> None:
    budget = group.wave.launch.budget
    if rounds.ndim:
        each = group.gather(rounds)
        work = each.sum(dtype=float) + budget.overhead * float(each.max())
    else:
        work = float(rounds) * (group.count + budget.overhead)
    budget.expect(work * _LEAST_WORK_A_ROUND)


@runs(Op.PRINT)
def print_line(operation: Operation, group: Group, *values: Any) -> None:
    launch = group.wave.launch
    launch.budget.spend(_WORK_OF_PRINTING, group.count)
    if launch.turns > 0 and not launch.is_rehearsal:
        columns = [_texts(group, *pair) for pair in zip(operation.operands, values, strict=True)]
        print("\n".join(" ".join(column[n] for column in columns) for n in range(group.count)))


def _texts(group: Group, type_: Type, value: Any) -> list[str]:
    """What each thread prints for one argument. The formats are those of C's printf."""
    match type_:
        case Static(text):
            return [str(text)] * group.count
        case Tuple(items):
            columns = [_texts(group, *pair) for pair in zip(items, value, strict=True)]
            ending = ",)" if len(items) == 1 else ")"
            return [f"({', '.join(c[n] for c in columns)}{ending}" for n in range(group.count)]
        case Number(dtype) if dtype in dt.FLOATS:
            return [f"{number:f}" for number in group.gather(value.astype(np.float64)).tolist()]
    return list(map(str, group.gather(value).tolist()))
