"""Runs the instructions of `lab.intrinsics` that involve memory or a whole warp."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lab.base.hardware import sm_name
from lab.intrinsics.instruction import MachineInstruction, Operand, Registers
from lab.sim.ir.opcodes import Op, Operation
from lab.sim.lowering.machine import GroupMachine, Place
from lab.sim.lowering.memory import locate_without_wrapping
from lab.sim.lowering.table import runs
from lab.sim.runtime.events import Trouble, report
from lab.sim.runtime.group import Group


@runs(Op.INSTRUCTION)
def instruction(operation: Operation, group: Group, *values: Any) -> Any:
    spec: MachineInstruction = operation.attribute
    if objection := spec.objection(cc := group.wave.launch.cc):
        raise group.site.refuse(f"{objection}, and this is {sm_name(cc)}")
    many = isinstance(spec.result, Registers)
    dtype, count = spec.result if many else (spec.result, 1)
    group = _whole_teams(spec, group) if spec.team > 1 else group
    result = np.zeros((0, count))
    if group.count:
        operands = [_operand(spec, group, *part) for part in spec.split(values) or ()]
        result = spec.meaning(GroupMachine(group), *operands)
    if dtype is None:
        return None
    columns = tuple(map(group.scatter, result.astype(dtype).reshape(-1, count).T))
    return columns if many else columns[0]


def _operand(spec: MachineInstruction, group: Group, operand: Any, values: Sequence[Any]) -> Any:
    """An operand as a meaning expects it."""
    first = values[0]
    if operand in (Operand.SHARED, Operand.GLOBAL):
        if first.origin.buffer.space != (space := operand.name.lower()):
            raise group.site.refuse(f"{spec.name} needs `{first.origin.name}` in {space} memory")
        if first.origin.is_remote:
            raise group.where().refuse(
                f"{spec.name} needs this block's own `{first.origin.name}`, not a remote one"
            )
        return Place(group, first, *locate_without_wrapping(group, first, values[1], 1))
    if operand is Operand.TOTALS:
        return Place(group, first, first.offset, None, int(values[1]))
    if isinstance(operand, Operand):
        return int(first) if operand is Operand.CONSTANT else first
    if isinstance(operand, Registers):
        return np.stack([group.gather(value) for value in first], axis=1)
    return group.gather(first)


def _whole_teams(spec: MachineInstruction, group: Group) -> Group:
    """The threads whose warp or warpgroup is all here. A GPU can hang for the others."""
    wave = group.wave
    if group.mask is None and wave.block_size % spec.team == 0:
        return group
    here = np.pad(wave.by_block(group.active), ((0, 0), (0, -wave.block_size % spec.team)))
    whole = here.reshape(wave.blocks, -1, spec.team).all(axis=2).repeat(spec.team, axis=1)
    complete = whole[:, : wave.block_size].reshape(wave.shape)
    report(Trouble.INCOMPLETE_TEAM, group, ~complete, spec)
    return group.narrowed(complete)
