"""The blocks of a cluster take neighbouring tiles, and fetch what they share only once.

               b0    b1       In a 2 x 2 cluster, blocks 0 and 2 need the same tile of a. Each
      a0     |  0  |  2  |    fetches half of it, and TMA writes that half into both: a multicast.
      a1     |  1  |  3  |    So L2 is read half as often. A stage is empty once all have read it.

Otherwise it is `persistent`, on the ring of `helpers/ring.py`. That reads transposed operands in
place, and lets tiles have the height at which they just fill the GPU. A tile is stored during the
first steps of the next, by `helpers/outboxes.py`.
a, b and c are TensorMaps of 16-bit floats, and n is a multiple of 8. If k is split, c is instead a
float32 array with a batch for each part, which a second kernel adds up.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base.hardware import ceil_div
from lab.base.views import View
from lab.intrinsics import TensorMap
from lab.kernels.helpers import doors, outboxes, ring_times
from lab.kernels.helpers.estimates import parameters_by
from lab.kernels.helpers.numbers import device_function
from lab.kernels.helpers.outboxes import OUTBOX, STRIPS, make_part_sender, make_sender
from lab.kernels.helpers.ring import (
    Limits,
    Ring,
    first_turn,
    following,
    limits,
    make_consumer,
    make_producer,
    set_up,
    sides,
    warp_number,
)
from lab.kernels.helpers.tiles import tile_shape
from lab.kernels.matmul import Matmul, Tiling, tensor_core_depth, wgmma
from lab.kernels.matmul.persistent import make_corner_of
from lab.kernels.matmul.wgmma import DEPTH
from lab.kernels.rung import Kernel

# Totals and a parcel need more than an equal share of the registers. By the tile's columns: what a
# thread of the producer's warpgroup keeps, and what a consumer then has.
TRADES = {128: (40, 232), 192: (32, 160)}


def threads_of(columns: int, keeps: bool) -> int:
    """Only a whole warpgroup can give its registers away."""
    return 2 * columns + (128 if keeps and columns in TRADES else 32)


@cache
def make_kernel(layout: Ring, is_split: bool, keeps: bool, band: int) -> Kernel:
    rows, columns, stages = layout.a.length, layout.b.length, layout.stages
    high, wide = layout.b.sharers, layout.a.sharers  # the cluster, in tiles
    produce, (multiply, finish) = make_producer(layout), make_consumer(layout)
    store, send_some, send_rest = (
        make_part_sender(rows) if is_split else make_sender(layout.dtype, rows, layout.size, keeps)
    )
    prefetch_c = device_function(lambda c: None) if is_split else ptx.tma_prefetch_map
    corner_of = make_corner_of(high * rows, wide * columns, band)
    blocks, count, warps = high * wide, rows // 2, columns // 16  # of consumers
    words, fields = outboxes.parcel_words(rows), len(outboxes.LABEL)
    trades, (few, many) = keeps and columns in TRADES, TRADES.get(columns, (24, 24))
    turning = 1 if layout.a.stays or layout.b.stays else -1  # what stays keeps its order along k

    @cuda.jit(launch_bounds=(threads_of(columns, keeps), 1))
    def multicast(
        a: TensorMap, b: TensorMap, c: Any, extent: tuple[int, ...], last: Limits
    ) -> None:
        ptx.cluster_dims(blocks)
        tiles = cuda.shared.array(0, np.uint16, alignment=1024)
        full, empty = cuda.shared.array(stages, np.uint64), cuda.shared.array(stages, np.uint64)
        totals = cuda.local.array(count, np.float32, alignment=16)
        pairs = cuda.local.array(words, np.uint32, alignment=16)
        label = cuda.local.array(fields, np.int32)
        ring, parcel, warp = (tiles, full, empty), (pairs, label), warp_number()
        parts, batches, down, across, steps = extent
        tile, rank = divmod(np.uint32(cuda.blockIdx.x), np.uint32(blocks))
        y, x = rank % high * rows, rank // high * columns  # its place in its cluster's tile
        batch, top, left = np.uint32(0), 0, 0
        if cuda.threadIdx.x == 32 * warps:
            ptx.tma_prefetch_map(a)
            ptx.tma_prefetch_map(b)
            prefetch_c(c)
        if warp == warps:
            batch, top, left = corner_of(tile, down, across)  # while the others set up
        set_up(ring, (high + wide - 1) * warps)
        if blocks > 1:
            ptx.cluster_arrive_relaxed()
            ptx.cluster_wait()  # every block's barriers are ready
        else:
            cuda.syncthreads()  # the barriers are ready
        end = np.uint32(parts * batches * down * across)
        clusters, turn = np.uint32(cuda.gridDim.x) // blocks, first_turn()
        if warp < warps:
            if trades:
                ptx.take_registers(many)
            label[STRIPS] = label[OUTBOX] = 0
            while tile < end:
                (batch, top, left), step = corner_of(tile, down, across), np.int32(0)
                while step < steps:
                    turn = multiply(totals, warp >> 2, step, ring, turn)
                    send_some(parcel, c, warp)  # of the tile before
                    step = np.int32(step + 1)
                send_rest(parcel, c, warp)
                finish(totals, ring, turn)
                store(totals, parcel, c, (batch, top + y, left + x), last[0], warp)
                tile = np.uint32(tile + clusters)
            send_rest(parcel, c, warp)
        else:
            if trades:
                ptx.give_registers(few)
            if warp == warps and ptx.elect_one():
                onward = np.int32(DEPTH)
                while tile < end:
                    part = batch // np.uint32(batches) if is_split else np.uint32(0)
                    corner = np.uint32(batch - part * batches), top + y, left + x
                    k = np.int32((part * steps + (steps - 1) * (onward < 0)) * DEPTH)
                    along_k = k, steps, onward, tile < clusters
                    turn = produce(a, b, corner, last, along_k, ring, turn)
                    # The next tile goes back along k, so it starts with what L2 still has.
                    tile, onward = np.uint32(tile + clusters), np.int32(turning * onward)
                    batch, top, left = corner_of(tile, down, across)
                if blocks > 1:  # a block must not end while others may still arrive at its barriers
                    for _ in range(stages):
                        ptx.barrier_wait(empty, turn[0], turn[1] ^ 1)
                        turn = following(turn, ring)
        ptx.tma_store_wait(0)  # shared memory must outlive the stores

    return multicast


def layout_of(problem: Matmul, rows: int, columns: int, cluster: str) -> Ring:
    a, b = sides(problem, rows, columns, *tile_shape(cluster))
    resident = int(ring_times.resident_blocks(problem, rows, columns, a.sharers * b.sharers))
    return Ring(problem.dtype, a, b, columns // 64 * outboxes.WARPGROUP_BYTES, resident)


def plan(problem: Matmul, rows: int, columns: int, cluster: str, split: int) -> Tiling:
    layout, (high, wide) = layout_of(problem, rows, columns, cluster), tile_shape(cluster)
    across, down, batches = problem.grid(high * rows, wide * columns)
    steps = ceil_div(problem.k, DEPTH * split)
    parts = ceil_div(problem.k, DEPTH * steps)
    counts = tuple(map(np.int32, (parts, batches, down, across, steps)))
    tiles = parts * batches * down * across
    waves = ceil_div(
        tiles, layout.resident * int(ring_times.clusters_at_once(problem, high * wide))
    )
    clusters = ceil_div(tiles, waves)  # more would end no sooner
    stays = ring_times.staying(problem, (down, across, parts), waves, layout.stages)
    a, b = (
        replace(side, stays=bool(it)) for side, it in zip((layout.a, layout.b), stays, strict=True)
    )
    layout = replace(layout, a=a, b=b)
    keeps = waves > 1 and parts == 1 and layout.resident == 1 and rows > 64
    band = int(doors.band_of(high * rows, columns, waves == high == wide == 1))
    last = limits(problem, rows, outboxes.STRIP)

    def arguments(a: View, b: View, c: View) -> tuple[Any, ...]:
        target = c if parts > 1 else TensorMap(c, outboxes.STRIP)
        return layout.a.mapped(a), layout.b.mapped(b), target, counts, last

    return Tiling(
        make_kernel(layout, parts > 1, keeps, band),
        (clusters * high * wide,),
        (threads_of(columns, keeps),),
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


PARAMETERS = parameters_by(
    ring_times.best_multicast,
    rows=(ring_times.MULTICAST_ROWS, "a thread's totals must fit its registers"),
    columns=(ring_times.MULTICAST_COLUMNS, "each warpgroup takes 64"),
    cluster=(tuple(ring_times.CLUSTERS), "larger ones leave multiprocessors idle"),
    split=(ring_times.MULTICAST_SPLITS, "each part of k takes room for all of c"),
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
