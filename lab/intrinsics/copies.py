"""`cp.async`: copies from global to shared memory that go on while the thread does."""

from typing import Any

from lab.base import dtypes as dt
from lab.intrinsics.instruction import Machine, Operand, Queue, instruction

_QUEUE = Queue("copy_wait", needs_fence=False)


@instruction(
    "cp.async.cg.shared.global.L2::128B [$0], [$1], 16;", Operand.SHARED, Operand.GLOBAL, cc=(8, 0)
)
def copy_async(machine: Machine, target: Any, source: Any) -> None:
    """`copy_async(shared, index, array, index)`: start copying 16 aligned bytes."""
    machine.write_async(_QUEUE, target, machine.read_async(_QUEUE, source, source.addresses, 16))


def _or_zeros(cache: str, nbytes: int) -> Any:
    copy = f"cp.async.{cache}.shared.global.L2::128B [$0], [$1], {nbytes}, skip;"
    ptx = f"{{.reg .pred skip; setp.eq.u32 skip, $2, 0; {copy}}}"
    return instruction(ptx, Operand.SHARED, Operand.GLOBAL, dt.INT32, cc=(8, 0), nbytes=nbytes)


@_or_zeros("cg", 16)
def copy_or_zero(machine: Machine, target: Any, source: Any, wanted: Any) -> None:
    """`copy_or_zero(shared, index, array, index, wanted)`: `copy_async`, or else write zeros.

    Unless it is `wanted`, nothing is read, and the second index may be out of bounds.
    """
    machine.write_async(_QUEUE, target, machine.read_async_if(_QUEUE, source, 16, wanted != 0))


@_or_zeros("ca", 16)
def copy_cached_or_zero(machine: Machine, target: Any, source: Any, wanted: Any) -> None:
    """As `copy_or_zero`, but L1 keeps the bytes for the multiprocessor's other blocks."""
    machine.write_async(_QUEUE, target, machine.read_async_if(_QUEUE, source, 16, wanted != 0))


@_or_zeros("ca", 4)
def copy_word_or_zero(machine: Machine, target: Any, source: Any, wanted: Any) -> None:
    """As `copy_or_zero`, for 4 aligned bytes."""
    machine.write_async(_QUEUE, target, machine.read_async_if(_QUEUE, source, 4, wanted != 0))


@instruction("cp.async.commit_group;", cc=(8, 0))
def copy_commit(machine: Machine) -> None:
    """`copy_commit()`: close a batch of this thread's copies."""
    machine.commit(_QUEUE)


@instruction("cp.async.wait_group $0;", Operand.CONSTANT, cc=(8, 0))
def copy_wait(machine: Machine, pending: int) -> None:
    """`copy_wait(n)`: wait for all but this thread's last n batches. Others need a barrier too."""
    machine.wait(_QUEUE, pending)
