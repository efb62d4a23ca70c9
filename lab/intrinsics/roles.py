"""For blocks whose warps have different jobs, such as one that fetches for the others."""

import numpy as np

from lab.base import dtypes as dt
from lab.intrinsics.instruction import Machine, Operand, instruction
from lab.intrinsics.wgmma import for_a_warpgroup

REGISTER_COUNTS = range(24, 257, 8)


@instruction(
    "{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 $0, 1, 0, p;}",
    result=dt.UINT32,
    cc=(9, 0),
    team=32,
    role="arithmetic",
)
def elect_one(machine: Machine) -> np.ndarray:
    """`elect_one()`: 1 in one lane of a whole warp, and 0 in the others.

    The compiler knows that this lane runs alone, so it starts a TMA copy in fewer instructions.
    """
    return np.arange(machine.thread_count) % 32 == 0


@for_a_warpgroup("setmaxnreg.dec.sync.aligned.u32 $0;", Operand.CONSTANT)
def give_registers(machine: Machine, kept: int) -> None:
    """`give_registers(n)`: each thread keeps n registers, and leaves the others to its block."""
    machine.set_registers(kept, takes=False)


@for_a_warpgroup("setmaxnreg.inc.sync.aligned.u32 $0;", Operand.CONSTANT)
def take_registers(machine: Machine, wanted: int) -> None:
    """`take_registers(n)`: wait until others have given so many that each thread can have n."""
    machine.set_registers(wanted, takes=True)
