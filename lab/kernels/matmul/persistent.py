"""Blocks stay and take tile after tile; a producer warp keeps the consumers' stages full.

               --- full[stage] --->      The stages of `wgmma` form a ring. The producer fills
    producer                  consumers  each as soon as it is empty, so the next tile is already
               <-- empty[stage] ---      arriving while the consumers store this one.

A wait names the lap of the ring that it waits for, as even or odd.
It assumes what `wgmma` does. c is a TensorMap too, except for the parts of a split along k.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.hardware import ceil_div
from lab.base.views import View
from lab.intrinsics import TensorMap, store_vector, unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Number, Registers, device_function
from lab.kernels.helpers.tiles import tile_shape
from lab.kernels.matmul import Matmul, Tiling, tensor_core_depth, wgmma
from lab.kernels.matmul.wgmma import DEPTH, Corner, make_stage_functions
from lab.kernels.rung import Kernel

BAND = 16  # tiles
OUTBOX = 16 * 32  # 32-bit words in which a warp hands 16 x 64 results to TMA; it has two


@cache
def make_corner_of(rows: int, columns: int, high: int) -> DeviceFunction:
    """Tiles are handed out in bands, `high` tiles high, so that neighbours share operands in L2."""

    @device_function
    def corner_of(tile: Number, down: Number, across: Number) -> Corner:
        """Where tile number `tile` lies. Unsigned 32-bit division is the cheapest kind."""
        batch = np.uint32(tile // np.uint32(down * across))
        within = np.uint32(tile - batch * down * across)
        band = np.uint32(within // np.uint32(high * across))
        place = np.uint32(within - band * high * across)  # counted down each column of the band
        height = np.uint32(min(down - band * high, high))
        if band & 1:  # it starts where the band above it ended
            place = np.uint32(height * across - 1 - place)
        return batch, (band * high + place % height) * rows, place // height * columns

    return corner_of


@cache
def make_store(dtype: np.dtype, columns: int, first_word: int) -> DeviceFunction:
    """Sends the totals through shared memory, so that they leave while the next tile begins."""
    pack = ptx.round_to_half2 if dtype == dt.FLOAT16 else ptx.round_to_bfloat2

    @device_function
    def store(totals: Registers, c: TensorMap, corner: Corner) -> None:
        words = cuda.shared.array(0, np.uint32, alignment=1024)
        batch, top, left = corner
        warp, lane = cuda.threadIdx.x >> 5, cuda.threadIdx.x & 31  # // 32 and % 32
        for box in unrolled(columns // 64):
            outbox = first_word + (2 * warp + (box & 1)) * OUTBOX
            if lane == 0 and box == 0:
                ptx.tma_store_wait(0)
            elif lane == 0:
                ptx.tma_store_wait(1)  # the other outbox may still be in use
            cuda.syncwarp()  # the outbox is free
            for pair in unrolled(16):
                row = 8 * (pair & 1) + (lane >> 2)
                piece = (pair >> 1) ^ (lane >> 2)  # TMA wants 16-byte pieces XORed with the row
                word = pack(totals[32 * box + 2 * pair], totals[32 * box + 2 * pair + 1])
                store_vector(words, outbox + 32 * row + 4 * piece + (lane & 3), (word,))
            ptx.fence_async()
            cuda.syncwarp()  # the outbox is full
            if lane == 0:
                ptx.tma_store(c, (batch, top + 16 * warp, left + 64 * box), words, outbox)

    return store


@cache
def make_kernel(dtype: np.dtype, rows: int, columns: int, stages: int, partial: bool) -> Kernel:
    fill, multiply, store = make_stage_functions(dtype, rows, columns)
    if not partial:
        store = make_store(dtype, columns, stages * (rows + columns) * DEPTH // 2)
    corner_of = make_corner_of(rows, columns, BAND)
    count = columns // 2  # totals in each thread
    consumers = 2 * rows  # threads: a warpgroup for each 64 rows

    @cuda.jit(launch_bounds=(consumers + 32, 1))
    def persistent(a: TensorMap, b: TensorMap, c: TensorMap, extent: tuple[int, ...]) -> None:
        tiles = cuda.shared.array(0, np.uint16, alignment=1024)
        full, empty = cuda.shared.array(stages, np.uint64), cuda.shared.array(stages, np.uint64)
        totals = cuda.local.array(count, np.float32, alignment=16)
        t, (batches, down, across, steps) = cuda.threadIdx.x, extent
        my_tiles = range(cuda.blockIdx.x, np.int32(batches * down * across), cuda.gridDim.x)
        if t < stages:
            ptx.barrier_init(full, t, 1)
            ptx.barrier_init(empty, t, consumers // 32)
        cuda.syncthreads()  # the barriers are ready
        turn = np.uint32(0)  # counts stages, round and round
        if t == consumers:  # the producer runs ahead, into the next tile too
            for tile in my_tiles:
                corner = corner_of(np.uint32(tile), down, across)
                for step in range(steps):
                    stage, lap = turn % stages, turn // stages
                    ptx.barrier_wait(empty, stage, (lap + 1) & 1)  # emptied on the lap before
                    fill(a, b, corner, step, tiles, full, stage)
                    turn = np.uint32(turn + 1)
        elif t < consumers:
            warpgroup = t >> 7  # t // 128
            for tile in my_tiles:
                for step in range(steps):
                    stage, lap = turn % stages, turn // stages
                    ptx.barrier_wait(full, stage, lap & 1)
                    multiply(totals, tiles, stage, warpgroup, step > 0)
                    ptx.wgmma_wait(1)  # the tensor cores stay busy, and the last stage is free
                    if step > 0 and t & 31 == 0:  # one lane speaks for its warp
                        ptx.barrier_arrive(empty, np.uint32(turn - 1) % stages)
                    turn = np.uint32(turn + 1)
                ptx.wgmma_finish(totals, count)
                if t & 31 == 0:
                    ptx.barrier_arrive(empty, np.uint32(turn - 1) % stages)
                store(totals, c, corner_of(np.uint32(tile), down, across))
            ptx.tma_store_wait(0)  # shared memory must outlive the stores

    return persistent


def plan(problem: Matmul, tile: str, split: int) -> Tiling:
    rows, columns = tile_shape(tile)
    stages = 8 if rows == 64 else 4
    across, down, batches = problem.grid(rows, columns)
    counts = batches, down, across, ceil_div(problem.k, DEPTH)

    def arguments(a: View, b: View, c: View) -> tuple[Any, ...]:
        target = c if problem.partial else TensorMap(c, 16)
        return TensorMap(a, rows), TensorMap(b, DEPTH), target, tuple(map(np.int32, counts))

    return Tiling(
        make_kernel(problem.dtype, rows, columns, stages, problem.partial),
        (min(batches * down * across, problem.multiprocessors),),
        (2 * rows + 32,),
        shared_bytes=stages * (rows + columns) * DEPTH * 2 + rows // 16 * 2 * OUTBOX * 4,
        width=8,
        depth=tensor_core_depth(problem.k),
        # Boxes of b that straddle sectors load slowly, which a copy repays if b is read often.
        b_alignment=32 if problem.m >= 1536 else 0,
        arguments=arguments,
    )


RUNG = replace(wgmma.RUNG, name="persistent", step=9, about=__doc__, plan=plan)  # same limits
