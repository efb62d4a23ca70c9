"""Barriers in shared memory, each an element of a uint64 array, that also count arriving bytes.

A phase ends when all arrivals and all expected bytes are in. Phases have parity 0, 1, 0 and so on.
"""

from typing import Any

from lab._numba import jitable
from lab.base import dtypes as dt
from lab.intrinsics.instruction import Machine, Operand, instruction

_HOPPER = (9, 0)
NAMED_BARRIERS = range(1, 16)  # `cuda.syncthreads()` takes number 0


@instruction(
    "mbarrier.init.shared::cta.b64 [$0], $1; fence.proxy.async.shared::cta;",
    Operand.SHARED,
    dt.UINT32,
    cc=_HOPPER,
)
def barrier_init(machine: Machine, place: Any, arrivals: Any) -> None:
    """`barrier_init(barriers, index, arrivals)`: by one thread, before a `cuda.syncthreads()`."""
    machine.barriers(place, resetting=True).reset(arrivals)
    machine.fence("shared")


@instruction("mbarrier.arrive.shared::cta.b64 _, [$0];", Operand.SHARED, cc=_HOPPER)
def barrier_arrive(machine: Machine, place: Any) -> None:
    """`barrier_arrive(barriers, index)`: count one arrival, and go on."""
    machine.barriers(place).arrive(nbytes=0)


@instruction(
    "{.reg .b32 a; mapa.shared::cluster.u32 a, $0, $1;"
    " mbarrier.arrive.shared::cluster.b64 _, [a];}",
    Operand.SHARED,
    dt.UINT32,
    cc=_HOPPER,
)
def barrier_arrive_remote(machine: Machine, place: Any, rank: Any) -> None:
    """`barrier_arrive_remote(barriers, index, rank)`: arrive in that block of the cluster.

    It tells that block that this thread has finished reading. It does not hand over stores.
    """
    machine.arrive_remote(place, rank)


@instruction(
    "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", Operand.SHARED, dt.UINT32, cc=_HOPPER
)
def barrier_expect(machine: Machine, place: Any, nbytes: Any) -> None:
    """`barrier_expect(barriers, index, nbytes)`: arrive, and announce bytes from `tma_load`."""
    machine.barriers(place).arrive(nbytes)


@instruction(
    "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [$1], $2; selp.u32 $0, 1, 0, p;}",
    Operand.SHARED,
    dt.UINT32,
    result=dt.UINT32,
    cc=_HOPPER,
    role="poll",
)
def barrier_test(machine: Machine, place: Any, parity: Any) -> Any:
    """`barrier_test(barriers, index, parity)`: 1 if the phase of that parity has ended."""
    return machine.barriers(place).has_passed(parity & 1)


@jitable
def barrier_wait(barriers: Any, index: int, parity: int) -> None:
    """Wait until the phase of that parity has ended. On a new barrier, parity 1 already has."""
    while not barrier_test(barriers, index, parity):
        pass


@instruction("barrier.sync $0, $1;", dt.UINT32, dt.UINT32, cc=(7, 0), role="meeting")
def sync_named(machine: Machine, number: Any, threads: Any) -> None:
    """`sync_named(number, threads)`: `cuda.syncthreads()` for so many threads, in whole warps.

    It needs no memory: a block has barriers 1 to 15 for this.
    """
