"""The ring of stages of `persistent`, for tiles of any height and operands in either layout.

wgmma's own product has 64 rows and any multiple of 8 columns. Here it computes b.T @ a.T, so a
warpgroup takes 64 columns of c, and a tile may have any multiple of 8 rows. Of each 8 rows, lane l
of warp w has four totals: rows 2 * (l % 4) and the next, in columns 16 * w + l // 4 and 8 further.

    a stage:  | a's tile | b's tile |      A tile is boxes of 64 lines by DEPTH steps along k. Only
                                           a's is a single box, if its k is contiguous.

TMA fills a box's rows with zeros past an operand's edge, but takes longer over that than over a
copy. So the last tile of a moves up until it fits, and its block stores only the rows that are its
own. A box of b that lies wholly outside fetches the last one inside again, for nothing.

A small operand that every tile needs can *stay*: it is fetched with a block's first tile, and later
tiles read it in the stages where that one left it.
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
from lab.kernels.helpers.ring_times import MOST_STAGES, SHARED_BYTES
from lab.kernels.matmul import Matmul
from lab.kernels.matmul.wgmma import BOX, DEPTH, Corner

FULL_MASK = 0xFFFFFFFF
Stages: TypeAlias = tuple[Shared, Shared, Shared]  # the tiles, and the barriers `full` and `empty`
Turn: TypeAlias = tuple[Number, Number]  # a stage, and whether the lap of the ring is odd
# The last top row of a tile of a, and the last left column of a box of b.
Limits: TypeAlias = tuple[Number, Number]
# The first k, how many steps, ±DEPTH, and whether it is the block's first tile.
Steps: TypeAlias = tuple[Number, Number, Number, bool]


@dataclass(frozen=True)
class Side:
    """One operand's part of a stage."""

    length: int  # the tile's rows or columns
    along_k: bool  # whether k is the operand's contiguous axis
    sharers: int  # blocks that need the same tile; each fetches a share of it for all
    box_lines: int = 64
    stays: bool = False

    @property
    def boxes(self) -> int:
        return ceil_div(self.length, self.box_lines)

    @property
    def size(self) -> int:
        return self.boxes * self.box_lines * DEPTH

    @property
    def share(self) -> int:
        """The rows of a box that one block fetches."""
        return self.box_lines // self.sharers

    def mapped(self, operand: View) -> TensorMap:
        return TensorMap(operand, self.share)


def sides(problem: Matmul, rows: int, columns: int, high: int, wide: int) -> tuple[Side, Side]:
    """For a cluster of so many tiles. A share has a multiple of 8 rows."""
    box_lines = 64 if problem.a_transposed else round_up(rows, 8 * wide)
    a = Side(rows, not problem.a_transposed, wide, box_lines)
    return a, Side(columns, problem.b_transposed, high)


def limits(problem: Matmul, rows: int, step: int) -> Limits:
    """A tile moves up by a multiple of `step` rows."""
    return np.int32(max(round_up(problem.m, step) - rows, 0)), np.int32((problem.n - 1) & -64)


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


@device_function
def first_turn() -> Turn:
    return np.int32(0), np.int32(0)


@device_function
def following(turn: Turn, ring: Stages) -> Turn:
    stage, lap = turn
    wraps = stage == len(ring[1]) - 1
    return np.int32(0 if wraps else stage + 1), np.int32(lap ^ wraps)


@cache
def make_fetch(side: Side) -> DeviceFunction:
    along_k, share, is_shared = side.along_k, side.share, side.sharers > 1

    @device_function
    def fetch(
        tensor: TensorMap, at: Corner, ring: Stages, stage: int, start: int, team: tuple[int, int]
    ) -> None:
        """This block's share of one box."""
        (batch, line, k), (tiles, full, _), (member, mask) = at, ring, team
        row, column = (line, k) if along_k else (k, line)
        corner, index = (batch, row + member * share, column), start + 64 * member * share
        if is_shared:
            ptx.tma_load_multicast(tiles, index, tensor, corner, full, stage, mask)
        else:
            ptx.tma_load(tiles, index, tensor, corner, full, stage)

    return fetch


@cache
def make_producer(layout: Ring) -> DeviceFunction:
    """In a cluster, the blocks are ranked down each column of tiles in turn."""
    fetch_a, fetch_b = make_fetch(layout.a), make_fetch(layout.b)
    a_boxes, b_boxes = layout.a.boxes, layout.b.boxes
    a_size, b_size, stage_size = layout.a.size, layout.b.size, layout.a.size + layout.b.size
    a_moves, b_moves = not layout.a.stays, not layout.b.stays
    down, across = layout.b.sharers, layout.a.sharers
    first_row, first_column = sum(1 << x * down for x in range(across)), (1 << down) - 1

    @device_function
    def produce(
        a: TensorMap, b: TensorMap, at: Corner, last: Limits, steps: Steps, ring: Stages, turn: Turn
    ) -> Turn:
        (batch, top, left), (_, full, empty), (k, count, onward, is_first) = at, ring, steps
        needs_a, needs_b = a_moves | is_first, b_moves | is_first
        coming = 2 * (a_size * needs_a + b_size * needs_b)  # bytes, whoever fetches them
        x, y = divmod(np.uint32(cuda.blockIdx.x) % (down * across), down)
        a_team, b_team = (x, first_row << y), (y, first_column << x * down)
        while count > 0:
            stage, lap = turn
            start = stage * stage_size
            ptx.barrier_wait(empty, stage, lap ^ 1)  # emptied on the lap before
            ptx.barrier_expect(full, stage, coming)
            for box in unrolled(b_boxes):
                column = min(np.int32(left + 64 * box), last[1])
                if needs_b:
                    fetch_b(b, (batch, column, k), ring, stage, start + a_size + box * BOX, b_team)
            for box in unrolled(a_boxes):
                row = min(np.int32(top), last[0]) + 64 * box
                if needs_a:
                    fetch_a(a, (batch, row, k), ring, stage, start + box * BOX, a_team)
            turn, k, count = following(turn, ring), np.int32(k + onward), np.int32(count - 1)
        return turn

    return produce


@cache
def make_consumer(layout: Ring) -> tuple[DeviceFunction, DeviceFunction]:
    """Device functions to multiply the next stage, and to wait for a tile's totals."""
    a, b = layout.a, layout.b
    product = ptx.make_wgmma(layout.dtype, a_transposed=not b.along_k, b_transposed=a.along_k)
    stages, a_size, stage_size = layout.stages, a.size, a.size + b.size
    a_stride, b_stride = (16 if side.along_k else 16 * 64 for side in (a, b))  # for 16 of k
    count, down, blocks = a.length // 2, b.sharers, a.sharers * b.sharers
    a_stays, b_stays = a.stays, b.stays

    @device_function
    def release(empty: Shared, turn: Turn, is_due: bool) -> None:
        """Each warp tells the blocks that fetch for it that it has finished the stage before."""
        lane, stage = cuda.threadIdx.x & 31, np.int32(turn[0] - 1 if turn[0] > 0 else stages - 1)
        apart = lane ^ np.uint32(cuda.blockIdx.x) % blocks  # the low bits tell the row of a rank
        is_in_line = (apart < down) | (apart & (down - 1) == 0)
        if is_due & (lane < blocks) & is_in_line:
            if blocks > 1:
                ptx.barrier_arrive_remote(empty, stage, lane)
            else:
                ptx.barrier_arrive(empty, stage)

    @device_function
    def multiply(totals: Registers, warpgroup: int, step: int, ring: Stages, turn: Turn) -> Turn:
        (tiles, full, empty), (stage, lap), keep = ring, turn, step > 0
        a_tile = (step if a_stays else stage) * stage_size
        b_box = (step if b_stays else stage) * stage_size + a_size + warpgroup * BOX
        ptx.barrier_wait(full, stage, lap)
        for half in unrolled(2):
            ptx.wgmma_fence()
            for quarter in unrolled(2):
                k = 2 * half + quarter
                b_start, a_start = b_box + k * b_stride, a_tile + k * a_stride
                product(totals, count, tiles, b_start, tiles, a_start, keep | (k > 0))
            ptx.wgmma_commit()
            if half == 0:  # halfway, the tensor cores have work for as long as this takes
                ptx.wgmma_wait(1)
                release(empty, turn, keep)
        return following(turn, ring)

    @device_function
    def finish(totals: Registers, ring: Stages, turn: Turn) -> None:
        ptx.wgmma_finish(totals, count)
        release(ring[2], turn, True)

    return multiply, finish
