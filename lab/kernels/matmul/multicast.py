"""The blocks of a cluster take neighbouring tiles, and fetch what they share only once.

               b0    b1       In a 2 x 2 cluster, blocks 0 and 2 need the same tile of a. Each
      a0     |  0  |  2  |    fetches half of it, and TMA writes that half into both: a multicast.
      a1     |  1  |  3  |    So L2 is read half as often. A stage is empty once all have read it.

Otherwise it is `persistent`, on the ring of `helpers/ring.py`. That reads transposed operands in
place, and lets tiles have the height at which they just fill the GPU.
a, b and c are TensorMaps of 16-bit floats, and n is a multiple of 8. If k is split, c is instead a
float32 array with a batch for each part, which a second kernel adds up.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.hardware import ceil_div
from lab.base.views import View
from lab.intrinsics import TensorMap, store_vector, unrolled
from lab.kernels.helpers import ring_times
from lab.kernels.helpers.numbers import DeviceFunction, Registers, device_function
from lab.kernels.helpers.ring import Ring, Side, make_consumer, make_producer, set_up, warp_number
from lab.kernels.helpers.tiles import tile_shape
from lab.kernels.matmul import Matmul, Matrices, Tiling, tensor_core_depth, wgmma
from lab.kernels.matmul.persistent import make_corner_of
from lab.kernels.matmul.wgmma import BOX, DEPTH, Corner
from lab.kernels.rung import Kernel, Parameter

BAND_ROWS = 2048  # about the side of a square of as many large tiles as run at once
STRIP = 16  # rows of c in one `stmatrix` of each warp, and in one box that TMA stores


@cache
def make_store(dtype: np.dtype, rows: int, first: int) -> DeviceFunction:
    """A warpgroup turns its totals into rows of c, 64 at a time, in its two outboxes by turns."""
    pack = ptx.round_to_half2 if dtype == dt.FLOAT16 else ptx.round_to_bfloat2
    strips, rounds = rows // STRIP, ceil_div(rows, 64)

    @device_function
    def store(totals: Registers, c: TensorMap, corner: Corner, warp: int, sent: int) -> int:
        shared = cuda.shared.array(0, np.uint16, alignment=1024)
        batch, top, left = corner
        warpgroup, member, lane = warp >> 2, warp & 3, cuda.threadIdx.x & 31
        row = (lane & 7) + 8 * (lane >> 4)  # of the strip; each lane names 16 bytes of one
        piece = (2 * member + ((lane >> 3) & 1)) ^ (lane & 7)  # TMA wants them XORed with the row
        for done in unrolled(rounds):
            outbox = first + (2 * warpgroup + (sent & 1)) * BOX
            for strip in unrolled(4):
                if 4 * done + strip < strips:
                    i = 8 * (4 * done + strip)
                    upper = pack(totals[i], totals[i + 1]), pack(totals[i + 2], totals[i + 3])
                    lower = pack(totals[i + 4], totals[i + 5]), pack(totals[i + 6], totals[i + 7])
                    index = outbox + 64 * (STRIP * strip + row) + 8 * piece
                    ptx.store_matrices_transposed(shared, index, upper + lower)
            ptx.fence_async()
            if lane == 0:
                ptx.tma_store_wait(0)
            ptx.sync_named(1 + warpgroup, 128)  # this outbox is full, and the other one is free
            if lane == 0 and 4 * done + member < strips:  # each warp sends a strip
                at = batch, top + STRIP * (4 * done + member), left + 64 * warpgroup
                ptx.tma_store(c, at, shared, outbox + 64 * STRIP * member)
            sent += 1
        return sent

    return store


@cache
def make_store_part(rows: int) -> DeviceFunction:
    @device_function
    def store_part(totals: Registers, c: Matrices, corner: Corner, warp: int, sent: int) -> int:
        (batch, top, left), lane = corner, cuda.threadIdx.x & 31
        for i in unrolled(rows // 2):
            row = top + 8 * (i >> 2) + 2 * (lane & 3) + (i & 1)
            column = left + 16 * warp + (lane >> 2) + 4 * (i & 2)
            if row < c.shape[1] and column < c.shape[2]:
                store_vector(c, (batch, row, column), (totals[i],))
        return sent

    return store_part


@cache
def make_kernel(layout: Ring, is_split: bool) -> Kernel:
    rows, columns, stages = layout.a.length, layout.b.length, layout.stages
    high, wide = layout.b.sharers, layout.a.sharers  # the cluster, in tiles
    produce, consume = make_producer(layout), make_consumer(layout)
    store = make_store_part(rows) if is_split else make_store(layout.dtype, rows, layout.size)
    prefetch_c = device_function(lambda c: None) if is_split else ptx.tma_prefetch_map
    corner_of = make_corner_of(high * rows, wide * columns, ceil_div(BAND_ROWS, high * rows))
    blocks, count, warps = high * wide, rows // 2, columns // 16  # of consumers

    @cuda.jit(launch_bounds=(32 * warps + 32, 1))
    def multicast(a: TensorMap, b: TensorMap, c: Any, extent: tuple[int, ...]) -> None:
        ptx.cluster_dims(blocks)
        tiles = cuda.shared.array(0, np.uint16, alignment=1024)
        full, empty = cuda.shared.array(stages, np.uint64), cuda.shared.array(stages, np.uint64)
        totals = cuda.local.array(count, np.float32, alignment=16)
        ring, (parts, batches, down, across, steps) = (tiles, full, empty), extent
        warp, is_producer = warp_number(), cuda.threadIdx.x == 32 * warps
        if is_producer:
            ptx.tma_prefetch_map(a)
            ptx.tma_prefetch_map(b)
            prefetch_c(c)
        set_up(ring, blocks * warps)
        if blocks > 1:
            ptx.cluster_arrive_relaxed()
            ptx.cluster_wait()  # every block's barriers are ready
        else:
            cuda.syncthreads()  # the barriers are ready
        tile, rank = divmod(np.uint32(cuda.blockIdx.x), np.uint32(blocks))
        y, x = rank % high * rows, rank // high * columns  # its place in its cluster's tile
        end = np.uint32(parts * batches * down * across)
        clusters = np.uint32(cuda.gridDim.x) // blocks
        turn, sent = np.uint32(0), 0
        if warp < warps:
            while tile < end:
                batch, top, left = corner_of(tile, down, across)
                turn = consume(totals, warp >> 2, steps, ring, turn)
                sent = store(totals, c, (batch, top + y, left + x), warp, sent)
                tile = np.uint32(tile + clusters)
        elif is_producer:
            while tile < end:
                batch, top, left = corner_of(tile, down, across)
                part = batch // np.uint32(batches) if is_split else np.uint32(0)
                corner = np.uint32(batch - part * batches), top + y, left + x
                turn = produce(a, b, corner, range(part * steps, (part + 1) * steps), ring, turn)
                tile = np.uint32(tile + clusters)
            if blocks > 1:  # a block must not end while others may still arrive at its barriers
                for last in range(turn, turn + stages):
                    stage, lap = np.uint32(last) % stages, np.uint32(last) // stages
                    ptx.barrier_wait(empty, stage, (lap + 1) & 1)
        ptx.tma_store_wait(0)  # shared memory must outlive the stores

    return multicast


def layout_of(problem: Matmul, rows: int, columns: int, cluster: str) -> Ring:
    high, wide = tile_shape(cluster)
    a, b = Side(rows, not problem.a_transposed, wide), Side(columns, problem.b_transposed, high)
    # Small, shallow tiles spend their time starting and ending, so blocks cover for each other.
    waves = prod(problem.grid(rows, columns)) // problem.multiprocessors
    is_brief = cluster == "1x1" and problem.k <= 2 * DEPTH and waves >= 4
    resident = {1: 3, 2: 2}.get(ceil_div(rows, 64) * columns // 64, 1) if is_brief else 1
    return Ring(problem.dtype, a, b, columns // 64 * 2 * BOX * 2, resident)


def plan(problem: Matmul, rows: int, columns: int, cluster: str, split: int) -> Tiling:
    layout, (high, wide) = layout_of(problem, rows, columns, cluster), tile_shape(cluster)
    across, down, batches = problem.grid(high * rows, wide * columns)
    steps = ceil_div(problem.k, DEPTH * split)
    parts = ceil_div(problem.k, DEPTH * steps)
    counts = tuple(map(np.int32, (parts, batches, down, across, steps)))
    tiles = parts * batches * down * across
    waves = ceil_div(tiles, layout.resident * ring_times.clusters_at_once(problem, high * wide))
    clusters = ceil_div(tiles, waves)  # more would end no sooner

    def arguments(a: View, b: View, c: View) -> tuple[Any, ...]:
        target = c if parts > 1 else TensorMap(c, STRIP)
        return layout.a.mapped(a), layout.b.mapped(b), target, counts

    return Tiling(
        make_kernel(layout, parts > 1),
        (clusters * high * wide,),
        (2 * columns + 32,),
        shared_bytes=layout.shared_bytes,
        width=8 * (parts == 1),
        depth=tensor_core_depth(min(problem.k, steps * DEPTH)) + parts - 1,
        splits_itself=True,
        parts=parts,
        keeps_layout=True,
        alignment=16,
        arguments=arguments,
    )


def _nearest_rows(problem: Matmul, rows: int, columns: int, **others: Any) -> dict[str, int]:
    return {"rows": min(rows, ring_times.most_rows(columns))}


def _parameter(name: str, choices: Sequence[Any], why: str) -> dict[str, Parameter]:
    return {name: Parameter(choices, lambda p: ring_times.best_multicast(p).settings[name], why)}


PARAMETERS = (
    _parameter("rows", ring_times.MULTICAST_ROWS, "a thread's totals must fit its registers")
    | _parameter("columns", ring_times.MULTICAST_COLUMNS, "each warpgroup takes 64")
    | _parameter("cluster", tuple(ring_times.CLUSTERS), "larger ones leave multiprocessors idle")
    | _parameter("split", ring_times.MULTICAST_SPLITS, "each part of k takes room for all of c")
)
RUNG = replace(
    wgmma.RUNG,  # the same limits
    name="multicast",
    step=10,
    about=__doc__,
    plan=plan,
    parameters=PARAMETERS,
    substitutes=_nearest_rows,
)
