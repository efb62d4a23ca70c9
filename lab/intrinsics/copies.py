"""`cp.async`: copies from global to shared memory that go on while the thread does."""

from typing import Any

from lab.intrinsics.instruction import Machine, Operand, Queue, instruction

_QUEUE = Queue("copy_wait", needs_fence=False)


@instruction(
    "cp.async.cg.shared.global.L2::128B [$0], [$1], 16;", Operand.SHARED, Operand.GLOBAL, cc=(8, 0)
)
def copy_async(machine: Machine, target: Any, source: Any) -> None:
    """`copy_async(shared, index, array, index)`: start copying 16 aligned bytes."""
    machine.write_async(_QUEUE, target, machine.read_async(_QUEUE, source, source.addresses, 16))


@instruction(
    "cp.async.ca.shared.global.L2::128B [$0], [$1], 4;",
    Operand.SHARED,
    Operand.GLOBAL,
    cc=(8, 0),
    nbytes=4,
)
def copy_word_async(machine: Machine, target: Any, source: Any) -> None:
    """`copy_word_async(shared, index, array, index)`: as `copy_async`, for 4 aligned bytes."""
    machine.write_async(_QUEUE, target, machine.read_async(_QUEUE, source, source.addresses, 4))


@instruction("cp.async.commit_group;", cc=(8, 0))
def copy_commit(machine: Machine) -> None:
    """`copy_commit()`: close a batch of this thread's copies."""
    machine.commit(_QUEUE)


@instruction("cp.async.wait_group $0;", Operand.CONSTANT, cc=(8, 0))
def copy_wait(machine: Machine, pending: int) -> None:
    """`copy_wait(n)`: wait for all but this thread's last n batches. Others need a barrier too."""
    machine.wait(_QUEUE, pending)
