"""Rows that start anywhere pass through registers on their way to the tensor cores.

    global memory --fetch--> registers --deposit--> shared memory --read--> tensor cores

TMA and wide copies need rows that start at multiples of 16 bytes, which a row of 50,257 halves does
not. Copying such an operand first triples the bytes moved. Here a thread loads it in place, in the
widest pieces that its rows allow, while the stage before is multiplied. Several blocks on each
multiprocessor keep enough bytes on their way, and where c has too few tiles for that, they share k.
a and b are 16-bit floats, in either layout. c may have any size.
"""

from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.hardware import ceil_div
from lab.base.views import View
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers import piece_times, pieces
from lab.kernels.helpers.copiers import Flat, flat
from lab.kernels.helpers.estimates import parameters_by
from lab.kernels.helpers.handover import depth_of, make_hand_over
from lab.kernels.helpers.piece_times import TILES, Team
from lab.kernels.helpers.pieces import THREADS, Stage, make_mover
from lab.kernels.helpers.skinny import own_share
from lab.kernels.matmul import Matmul, Tiling, tensor_core_depth
from lab.kernels.rung import Kernel, Rung


@cache
def make_kernel(dtype: np.dtype, team: Team, of_a: Stage, of_b: Stage) -> Kernel:
    rows, columns, across, resident, depth = team
    tall, wide = rows * across // 8 // 16, columns // across // 16  # a warp's 16 x 16 squares
    count, pitch, down = 8 * tall * wide, columns + 8, THREADS // columns
    multiply = ptx.mma_float16 if dtype == dt.FLOAT16 else ptx.mma_bfloat16
    fetch_a, deposit_a, read_a = make_mover(of_a, 0, is_b=False)
    fetch_b, deposit_b, read_b = make_mover(of_b, of_a.shared_bytes, is_b=True)
    a_words, a_word, b_words, b_word = of_a.words, of_a.word.type, of_b.words, of_b.word.type
    hand_over = make_hand_over(dt.FLOAT32, THREADS, count)

    @cuda.jit(launch_bounds=(THREADS, resident))
    def unaligned(
        a: Flat, b: Flat, c: Flat, slots: np.ndarray, tickets: np.ndarray, sizes: tuple[int, ...]
    ) -> None:
        results = cuda.shared.array(0, np.float32, alignment=16)  # over the stage
        totals = cuda.local.array(count, np.float32, alignment=16)
        a_pieces = cuda.local.array(a_words, a_word, alignment=16)
        b_pieces = cuda.local.array(b_words, b_word, alignment=16)
        m, k, n, length, parts = sizes
        t, batch, (nth, part) = cuda.threadIdx.x & (THREADS - 1), cuda.blockIdx.z, own_share(parts)
        top, left, start = cuda.blockIdx.y * rows, nth * columns, part * length
        stop = min(start + length, k)
        y, x = (t >> 5) // across * 16 * tall, (t >> 5) % across * 16 * wide  # the warp's corner
        for i in unrolled(count):
            totals[i] = 0
        fetch_a(a_pieces, a, batch, (top, m), (start, stop))
        fetch_b(b_pieces, b, batch, (left, n), (start, stop))
        while start < stop:
            deposit_a(a_pieces)
            deposit_b(b_pieces)
            cuda.syncthreads()  # the stage is full
            start += depth
            fetch_a(a_pieces, a, batch, (top, m), (start, stop))
            fetch_b(b_pieces, b, batch, (left, n), (start, stop))
            cuda.syncwarp()  # or the compiler puts loads off until after the products
            for step in unrolled(depth // 16):
                for square in unrolled(tall * wide):
                    i, j = divmod(square, wide)
                    p, q = read_a(y + 16 * i, 16 * step), read_b(x + 16 * j, 16 * step)
                    for half in unrolled(2):
                        at, lines = 8 * square + 4 * half, (q[2 * half], q[2 * half + 1])
                        so_far = load_vector(totals, at, 4)
                        store_vector(totals, at, multiply(p, lines, so_far))
            cuda.syncthreads()  # everyone has left it

        first = (batch * cuda.gridDim.y + cuda.blockIdx.y) * cuda.gridDim.x + nth * parts
        if hand_over(totals, slots, tickets, first, part, parts):
            # Through shared memory, so that a warp stores neighbouring elements of a row.
            for pair in unrolled(count // 2):
                i, j = divmod(pair >> 2, wide)
                row = y + 16 * i + 8 * (pair & 1) + ((t & 31) >> 2)
                column = x + 16 * j + 4 * (pair & 2) + 2 * (t & 3)
                store_vector(results, row * pitch + column, load_vector(totals, 2 * pair, 2))
            cuda.syncthreads()  # the tile is there
            (elements, matrix_stride, stride), (row, column) = c, divmod(t, columns)
            at = batch * matrix_stride + (top + row) * stride + left + column
            inside = np.int32(min(m - top, rows) - row if left + column < n else 0)
            for i in unrolled(count):
                value = load_vector(results, (row + i * down) * pitch + column, 1)
                if i * down < inside:
                    store_vector(elements, at, value)
                at += down * stride

    return unaligned


def plan(problem: Matmul, tile: str, split: int) -> Tiling:
    rows, columns, *_, depth = team = TILES[tile].fitted(problem.k)
    of_a, of_b = pieces.operands(problem, rows, columns, depth)
    length = ceil_div(problem.k, split * depth) * depth
    parts, (across, down, batch) = ceil_div(problem.k, length), problem.grid(rows, columns)
    slots = prod((across, down, batch, parts)) * (parts > 1)

    def arguments(a: View, b: View, c: View, *workspace: View) -> tuple[Any, ...]:
        sizes = problem.m, problem.k, problem.n, length, parts
        return flat(a, of_a.word), flat(b, of_b.word), flat(c, c.dtype), *workspace, sizes

    return Tiling(
        make_kernel(problem.dtype, team, of_a, of_b),
        (across * parts, down, batch),
        (THREADS,),
        shared_bytes=max(of_a.shared_bytes + of_b.shared_bytes, 4 * rows * (columns + 8)),
        depth=tensor_core_depth(min(problem.k, length)) + depth_of(parts),
        keeps_layout=True,
        splits_itself=True,
        workspace=(slots * rows * columns, slots),
        arguments=arguments,
    )


RUNG = Rung(
    "unaligned",
    14,
    __doc__,
    plan,
    parameters_by(
        piece_times.best,
        tile=(tuple(TILES), "a stage must fit a block's registers"),
        split=(piece_times.SPLITS, "each part of k takes room for all of c"),
    ),
    dtypes=dt.HALVES,
    least_cc=(8, 0),
    uses_tensor_cores=True,
)
