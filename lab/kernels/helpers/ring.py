"""The ring of stages of `persistent`, for tiles of any height and operands in either layout.

wgmma's own product has 64 rows and any multiple of 8 columns. Here it computes b.T @ a.T, so a
warpgroup takes 64 columns of c, and a tile may have any multiple of 8 rows. Of each 8 rows, lane l
of warp w has four totals: rows 2 * (l % 4) and the next, in columns 16 * w + l // 4 and 8 further.

    a stage:  | a's tile | b's tile |      Where k is contiguous, a tile is one box whose rows run
                                           along k. Otherwise it is boxes of DEPTH rows by 64.
"""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base.dtypes import DType
from lab.base.hardware import ceil_div, round_up
from lab.base.views import View
from lab.intrinsics import TensorMap, unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Number, Registers, Shared, device_function
from lab.kernels.matmul.wgmma import BOX, DEPTH, Corner

SHARED_BYTES = 226 * 1024  # what sm_90 gives a block, less room for the barriers
MOST_STAGES = 12
FULL_MASK = 0xFFFFFFFF
Stages: TypeAlias = tuple[Shared, Shared, Shared]  # the tiles, and the barriers `full` and `empty`


@dataclass(frozen=True)
class Side:
    """One operand's part of a stage."""

    length: int  # the tile's rows or columns
    along_k: bool  # whether k is the operand's contiguous axis
    sharers: int = 1  # blocks that need the same tile; each fetches a share of it for all

    @property
    def size(self) -> int:
        return DEPTH * (self.length if self.along_k else round_up(self.length, 64))

    @property
    def share(self) -> int:
        """The rows of a box that one block fetches."""
        return (self.length if self.along_k else DEPTH) // self.sharers

    def mapped(self, operand: View) -> TensorMap:
        return TensorMap(operand, self.share)


@dataclass(frozen=True)
class Ring:
    dtype: DType
    a: Side
    b: Side
    other_bytes: int  # of shared memory, which the kernel needs after the stages
    resident: int = 1  # blocks that share a multiprocessor

    @property
    def stages(self) -> int:
        room = SHARED_BYTES // self.resident - 2048 * (self.resident > 1) - self.other_bytes
        return min(room // (2 * (self.a.size + self.b.size)), MOST_STAGES)

    @property
    def size(self) -> int:
        """In 16-bit elements."""
        return self.stages * (self.a.size + self.b.size)

    @property
    def shared_bytes(self) -> int:
        return 2 * self.size + self.other_bytes


@device_function
def warp_number() -> Number:
    """Through a shuffle, the compiler knows that all lanes agree, and computes once for a warp."""
    return cuda.shfl_sync(FULL_MASK, np.int32(cuda.threadIdx.x >> 5), 0)


@device_function
def set_up(ring: Stages, readers: int) -> None:
    """A warp sets barriers up one after the other, so four warps share the work."""
    (_, full, empty), warp = ring, cuda.threadIdx.x >> 5
    stage = 2 * (cuda.threadIdx.x & 31) + (warp & 1)
    if warp < 2 and stage < len(full):
        ptx.barrier_init(full, stage, 1)
    elif warp < 4 and stage < len(full):
        ptx.barrier_init(empty, stage, readers)


@cache
def make_fetch(side: Side) -> DeviceFunction:
    along_k, share, is_shared = side.along_k, side.share, side.sharers > 1
    boxes = 1 if along_k else ceil_div(side.length, 64)

    @device_function
    def fetch(
        tensor: TensorMap, at: Corner, ring: Stages, stage: int, start: int, team: tuple[int, int]
    ) -> None:
        (batch, first, k), (tiles, full, _), (member, mask) = at, ring, team
        for box in unrolled(boxes):
            row, column = (first, k) if along_k else (k, first + 64 * box)
            corner, index = (batch, row + member * share, column), start + 64 * member * share
            if is_shared:
                ptx.tma_load_multicast(tiles, index + box * BOX, tensor, corner, full, stage, mask)
            else:
                ptx.tma_load(tiles, index + box * BOX, tensor, corner, full, stage)

    return fetch


@cache
def make_producer(layout: Ring) -> DeviceFunction:
    """In a cluster, the blocks are ranked down each column of tiles in turn."""
    fetch_a, fetch_b = make_fetch(layout.a), make_fetch(layout.b)
    stages, a_size, stage_size = layout.stages, layout.a.size, layout.a.size + layout.b.size
    down, across = layout.b.sharers, layout.a.sharers
    first_row, first_column = sum(1 << x * down for x in range(across)), (1 << down) - 1

    @device_function
    def produce(
        a: TensorMap, b: TensorMap, corner: Corner, steps: range, ring: Stages, turn: Number
    ) -> Number:
        (batch, top, left), (_, full, empty) = corner, ring
        rank = np.uint32(ptx.cluster_rank() if down * across > 1 else 0)
        y, x = rank % down, rank // down
        for step in steps:
            stage, lap = turn % stages, turn // stages
            k, start = step * DEPTH, stage * stage_size
            ptx.barrier_wait(empty, stage, (lap + 1) & 1)  # emptied on the lap before
            ptx.barrier_expect(full, stage, 2 * stage_size)  # in bytes, whoever fetches them
            fetch_b(b, (batch, left, k), ring, stage, start + a_size, (y, first_column << x * down))
            fetch_a(a, (batch, top, k), ring, stage, start, (x, first_row << y))
            turn = np.uint32(turn + 1)
        return turn

    return produce


@cache
def make_consumer(layout: Ring) -> DeviceFunction:
    a, b = layout.a, layout.b
    product = ptx.make_wgmma(layout.dtype, a_transposed=not b.along_k, b_transposed=a.along_k)
    stages, a_size, stage_size = layout.stages, a.size, a.size + b.size
    a_stride, b_stride = (16 if side.along_k else 16 * 64 for side in (a, b))  # for 16 of k
    count, blocks = a.length // 2, a.sharers * b.sharers

    @device_function
    def release(empty: Shared, turn: Number) -> None:
        """Each warp tells every block of the cluster that it has finished the last stage."""
        lane, stage = cuda.threadIdx.x & 31, np.uint32(turn - 1) % stages
        if blocks > 1 and lane < blocks:
            ptx.barrier_arrive_remote(empty, stage, lane)
        elif blocks == 1 and lane == 0:
            ptx.barrier_arrive(empty, stage)

    @device_function
    def consume(
        totals: Registers, warpgroup: int, steps: int, ring: Stages, turn: Number
    ) -> Number:
        tiles, full, empty = ring
        for step in range(steps):
            stage, lap = turn % stages, turn // stages
            a_tile, b_box = stage * stage_size, stage * stage_size + a_size + warpgroup * BOX
            ptx.barrier_wait(full, stage, lap & 1)
            ptx.wgmma_fence()
            for k in unrolled(4):
                keep = (step > 0) | (k > 0)
                product(
                    totals, count, tiles, b_box + k * b_stride, tiles, a_tile + k * a_stride, keep
                )
            ptx.wgmma_commit()
            ptx.wgmma_wait(1)  # the tensor cores stay busy, and the last stage is free
            if step > 0:
                release(empty, turn)
            turn = np.uint32(turn + 1)
        ptx.wgmma_finish(totals, count)
        release(empty, turn)
        return turn

    return consume
