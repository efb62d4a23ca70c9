"""Clusters: neighbouring blocks that run at the same time, and reach each other's shared memory.

A block may be touched only after it has started, and before it ends. So a kernel that uses another
block's memory has a cluster barrier before its first use, and another after its last.
"""

from typing import Any

from llvmlite import ir

from lab._numba import jitable
from lab.base import dtypes as dt
from lab.intrinsics import _compiler
from lab.intrinsics._compiler import I32, CallSite
from lab.intrinsics.instruction import Machine, instruction

LEAST_CC = (9, 0)
MOST_BLOCKS = 8  # that every GPU with clusters allows


def cluster_dims(blocks: int) -> None:
    """Declares, in the kernel itself, that every so many blocks along x form a cluster.

    `blocks` is a constant from 1 to 8, and the grid's x must be a multiple of it.
    """
    raise TypeError("cluster_dims can only be called inside a kernel")


def _dims_type(types: Any, blocks: Any) -> Any:
    return types.none if 1 <= getattr(blocks, "literal_value", 0) <= MOST_BLOCKS else None


def _emit_dims(call: CallSite) -> None:
    if (blocks := call.types[0].literal_value) > 1:  # a launch in clusters takes longer
        for axis, length in zip("xyz", (blocks, 1, 1), strict=True):
            _compiler.annotate(call.builder.function, f"cluster_dim_{axis}", I32(length))


def remote_shared(shared: Any, rank: int) -> Any:
    """A shared array as the cluster's block of that rank has it, to load from and store to."""
    raise TypeError("remote_shared can only be called inside a kernel")


def _remote_type(types: Any, shared: Any, rank: Any) -> Any:
    return shared if isinstance(shared, types.Array) and isinstance(rank, types.Integer) else None


def _emit_remote(call: CallSite) -> Any:
    array, bytes_ = call.array(0), ir.IntType(8).as_pointer()
    operands = call.builder.bitcast(array.data, bytes_), call.cast(1, dt.UINT32)
    mapped = call.asm("mapa.u64 $0, $1, $2;", "=l,l,r", operands, bytes_, pure=True)
    array.data = call.builder.bitcast(mapped, array.data.type)
    return array._getvalue()


def cluster_rank() -> int:
    """This block's number in its cluster, from 0."""
    raise TypeError("cluster_rank can only be called inside a kernel")


_compiler.register(cluster_dims, _dims_type, _emit_dims)
_compiler.register(remote_shared, _remote_type, _emit_remote)
_compiler.register(
    cluster_rank,
    lambda types: types.int32,
    lambda call: call.asm("mov.u32 $0, %cluster_ctarank;", "=r", (), I32, pure=True),
)


@instruction("barrier.cluster.arrive;", cc=LEAST_CC, role="arrival")
def cluster_arrive(machine: Machine) -> None:
    """`cluster_arrive()`: the first half of `cluster_sync`. The thread goes on."""
    machine.arrive_in_cluster(relaxed=False)


@instruction(
    "fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;",
    cc=LEAST_CC,
    role="arrival",
)
def cluster_arrive_relaxed(machine: Machine) -> None:
    """`cluster_arrive_relaxed()`: cheaper, but hands over only this thread's `barrier_init`."""
    machine.arrive_in_cluster(relaxed=True)


@instruction("barrier.cluster.wait;", cc=LEAST_CC, role="meeting")
def cluster_wait(machine: Machine) -> None:
    """`cluster_wait()`: after arriving, wait until every thread of the cluster has."""


@jitable
def cluster_sync() -> None:
    """`cuda.syncthreads()` for all threads of the cluster."""
    cluster_arrive()
    cluster_wait()
