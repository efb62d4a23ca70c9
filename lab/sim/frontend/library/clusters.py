"""The intrinsics of clusters and named barriers that have opcodes of their own."""

from lab import intrinsics
from lab.intrinsics.cluster import MOST_BLOCKS
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library.overloads import literal_integer, mismatch
from lab.sim.frontend.library.threads import read_register
from lab.sim.frontend.registry import rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op, Scope
from lab.sim.ir.types import INT32, NONE, Array


@rule(intrinsics.cluster_dims)
def cluster_dims(e: Emitter, blocks: Value) -> Value:
    if not 1 <= (count := literal_integer(blocks, "the size of a cluster")) <= MOST_BLOCKS:
        raise Refusal(f"a cluster has 1 to {MOST_BLOCKS} blocks, not {count}")
    return e.op(Op.CLUSTER_DIMS, NONE, attribute=count)


@rule(intrinsics.remote_shared)
def remote_shared(e: Emitter, shared: Value, rank: Value) -> Value:
    if not isinstance(shared.type, Array) or not types.is_integer(rank.type):
        raise mismatch("remote_shared", shared, rank)
    return e.op(Op.REMOTE, shared.type, shared, e.convert(rank, INT32))


@rule(intrinsics.sync_named)
def sync_named(e: Emitter, number: Value, threads: Value) -> Value:
    operands = e.convert(number, INT32), e.convert(threads, INT32)
    return e.op(Op.BARRIER, NONE, *operands, attribute=Scope.NAMED)


rule(intrinsics.cluster_rank)(lambda e: read_register(e, "rank", INT32))
rule(intrinsics.cluster_wait)(lambda e: e.op(Op.BARRIER, NONE, attribute=Scope.CLUSTER))
