"""One tile's product over a stretch of k, without tensor cores, for `sliced` and `streamk`.

    global memory --fetch--> shared memory --read--> registers --multiply--> totals
                             three stages            two sets

It is the pipeline of `mma` around the multiply-adds of `warp`. A stage keeps both operands as
[k, line], where a line is a row of a or a column of b. An operand whose k is contiguous is copied
word by word, which turns it on the way. A thread's totals come in *quads*: four in a row.
"""

from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.copiers import Copier, Cursors, Flat, Span, make_copier
from lab.kernels.helpers.numbers import (
    DeviceFunction,
    Number,
    Registers,
    Shared,
    accumulator,
    device_function,
    make_multiply_add,
)
from lab.kernels.helpers.schedules import Tile, fetches
from lab.kernels.matmul import Matmul, Matrices

STAGES = 3
WORD = 4  # bytes in an element
Corner = tuple[int, int, int]  # a tile's matrix in the batch, its top row and its left column


class Feed(NamedTuple):
    """How an operand lies in memory."""

    k_contiguous: bool
    width: int  # the elements in one copy
    is_cached: bool  # in L1


def sources(problem: Matmul, tile: Tile) -> tuple[Feed, Feed]:
    a, b = (Feed(it.k_contiguous, it.width, it.is_cached) for it in fetches(problem, tile))
    return a, b


def shared_bytes(tile: Tile, a_source: Feed, b_source: Feed) -> int:
    """For the stages, or for every slice's totals afterwards."""
    lines = _pitch(tile.rows, a_source) + _pitch(tile.columns, b_source)
    totals = tile.slices * tile.rows * tile.columns * (tile.slices > 1)
    return WORD * max(STAGES * tile.depth * lines, totals)


def _pitch(lines: int, source: Feed) -> int:
    """Padding keeps the words of an operand that is turned off each other's banks."""
    return lines + 4 * source.k_contiguous


def _make_copier(tile: Tile, lines: int, source: Feed) -> Copier:
    threads, pitch, (k_contiguous, width, is_cached) = tile.threads, _pitch(lines, source), source
    if k_contiguous:  # at least eight neighbours take neighbouring words: a whole sector
        down, shape = gcd(lines, threads // 8), (lines, tile.depth)
        team, place = (down, threads // down), device_function(lambda line, k: k * pitch + line)
    else:
        across, shape = (
            min(lines // width, max(threads // tile.depth, 32 // width)),
            (tile.depth, lines),
        )
        team, place = (threads // across, across), device_function(lambda k, line: k * pitch + line)
    copy_vector = ptx.copy_cached_or_zero if is_cached else ptx.copy_or_zero
    copy = copy_vector if width == 4 else ptx.copy_word_or_zero
    return make_copier(shape, team, width, WORD, k_contiguous, place, copy)


@cache
def _make_seat(tile: Tile) -> tuple[DeviceFunction, int, int]:
    """Where a thread's first 4 x 4 outputs are, and how far it is down and across to its next.

    Lanes sit as in `warp`: four down and eight across, or the other way round in a narrow tile.
    """
    upright = tile.columns % (8 * tile.wide) != 0
    down, across = (32, 16) if upright else (16, 32)
    height, width = down * tile.tall // 4, across * tile.wide // 4  # of a warp's part
    side_by_side, team = tile.columns // width, tile.team

    @device_function
    def seat() -> tuple[int, int]:
        t = (cuda.threadIdx.x & 1023) % team
        of_four, of_eight, warp = ((t >> 3) & 2) | (t & 1), (t >> 1) & 7, t >> 5
        y, x = (of_eight, of_four) if upright else (of_four, of_eight)
        return warp // side_by_side * height + 4 * y, warp % side_by_side * width + 4 * x

    return seat, down, across


@cache
def make_multiply(
    dtype: np.dtype, tile: Tile, a_source: Feed, b_source: Feed, is_brief: bool = False
) -> DeviceFunction:
    """A device function that leaves in `totals` what this thread's slice makes of the `steps`.

    The pipeline runs on past their end, over zeros, so that its loop has no branches. If the loop
    `is_brief`, a branch costs less than those stages.
    """
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    rows, columns, tall, wide, slices, depth, _ = tile
    team, own_depth, operands = tile.team, depth // slices, tall + wide
    aim_a, fetch_a, a_pieces, a_words = _make_copier(tile, rows, a_source)
    aim_b, fetch_b, b_pieces, b_words = _make_copier(tile, columns, b_source)
    a_pitch, b_pitch = _pitch(rows, a_source), _pitch(columns, b_source)
    b_start, stage_size = depth * a_pitch, depth * (a_pitch + b_pitch)
    (seat, down, across), runs_on = _make_seat(tile), not is_brief

    @device_function
    def fetch(a: Flat, b: Flat, cursors: Cursors, tiles: Shared, stage: int, left: int) -> None:
        if runs_on | (left > 0):
            for piece in unrolled(a_pieces):
                fetch_a(cursors[0], a, tiles, stage, piece)
            for piece in unrolled(b_pieces):
                fetch_b(cursors[1], b, tiles, stage, piece)
        ptx.copy_commit()

    @device_function
    def read(tiles: Shared, y: int, x: int, k: int, values: Registers) -> None:
        for i in unrolled(tall // 4):
            store_vector(values, 4 * i, load_vector(tiles, y + k * a_pitch + down * i, 4))
        for j in unrolled(wide // 4):
            store_vector(values, tall + 4 * j, load_vector(tiles, x + k * b_pitch + across * j, 4))

    @device_function
    def multiply(
        a: Flat, b: Flat, c: Matrices, corner: Corner, steps: Span, tiles: Shared, totals: Registers
    ) -> None:
        a_cursor = cuda.local.array(a_words, np.int64)
        b_cursor = cuda.local.array(b_words, np.int64)
        sets = cuda.local.array((2, operands), number, alignment=16)
        aim_a(a_cursor, a, corner[0], (corner[1], c.shape[1]), steps, 0)
        aim_b(b_cursor, b, corner[0], (corner[2], c.shape[2]), steps, b_start)
        left = np.int32(steps[1] - steps[0])
        for early in unrolled(STAGES - 1):  # fill the pipeline
            fetch(a, b, (a_cursor, b_cursor), tiles, early * stage_size, left - early * depth)
        for at in unrolled(tall * wide):
            totals[at] = 0
        first_k = (cuda.threadIdx.x & 1023) // team % slices * own_depth
        y, x = seat()
        y, x = y + first_k * a_pitch, x + first_k * b_pitch + b_start
        ptx.copy_wait(1)  # for all but the youngest batch
        cuda.syncthreads()  # everyone's copies for the first stage are in
        read(tiles, y, x, 0, sets[0])

        stage: Number = 0
        free = (STAGES - 1) * stage_size
        while left > 0:
            left = np.int32(left - depth)
            fetch(a, b, (a_cursor, b_cursor), tiles, free, left - (STAGES - 2) * depth)
            for k in unrolled(own_depth):
                if k == own_depth - 1:
                    ptx.copy_wait(1)
                    cuda.syncthreads()  # the next stage is in, and everyone has left this one
                    free, stage = stage, np.int32(stage + stage_size * (runs_on | (left > 0)))
                    stage = 0 if stage == STAGES * stage_size else stage
                now = k & 1
                read(tiles, stage + y, stage + x, (k + 1) % own_depth, sets[1 - now])
                for turn in unrolled(tall * wide):
                    i, j = divmod(turn, wide)
                    j = wide - 1 - j if i & 1 else j  # right, then left: each turn keeps an operand
                    at = i * wide + j
                    totals[at] = multiply_add(sets[now, i], sets[now, tall + j], totals[at])
        # A quad that is stored must lie in four neighbouring registers, whose banks clash with
        # those of b's values. Adding zero makes a copy, and leaves the loop a free choice.
        for at in unrolled(tall * wide):
            totals[at] += number(0)
        ptx.copy_wait(0)
        cuda.syncthreads()  # shared memory is free for other uses

    return multiply


@cache
def make_write(dtype: np.dtype, tile: Tile) -> DeviceFunction:
    """A device function that stores a thread's quads."""
    (seat, down, across), in_a_row = _make_seat(tile), tile.wide // 4
    team, slices, quads = tile.team, tile.slices, tile.quads
    number, words = accumulator(dtype).type, 4 * tile.threads

    @device_function
    def write(totals: Registers, c: Matrices, corner: Corner) -> None:
        (batch, top, left), (_, m, n), (y, x) = corner, c.shape, seat()
        first = (cuda.threadIdx.x & 1023) // team % slices * quads
        for quad in unrolled(quads):
            i, j = divmod(first + quad, in_a_row)
            row, column = top + y + (i >> 2) * down + (i & 3), left + x + j * across
            if n & 3 == 0 and row < m and column < n:
                store_vector(c, (batch, row, column), load_vector(totals, 4 * quad, 4))
        if n & 3:  # rows of c are not aligned, so a warp lays its quads out to store neighbours
            laid_out = cuda.shared.array(words, number, alignment=16)
            own, lane = (cuda.threadIdx.x & 992) * 4, cuda.threadIdx.x & 31
            below, beyond = y & (down - 1), x & (across - 1)  # from the warp's corner
            for quad in unrolled(quads):
                i, j = divmod(first + quad, in_a_row)
                row = top + y - below + (i >> 2) * down + (i & 3) + 4 * (lane // across)
                column = left + x - beyond + j * across + lane % across
                values = load_vector(totals, 4 * quad, 4)
                store_vector(laid_out, own + below * across // 4 + beyond, values)
                cuda.syncwarp()  # they are all there
                for v in unrolled(4):
                    value = load_vector(laid_out, own + 32 * v + lane, 1)
                    if row + v * down // 4 < m and column < n:
                        store_vector(c, (batch, row + v * down // 4, column), value)
                cuda.syncwarp()  # and all have been read

    return write
