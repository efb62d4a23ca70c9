"""A few vectors times a matrix: threads lie across its columns, and a block's warps share out k.

It is `matvec` for a matrix whose lines are neighbours in memory, as in `x @ w` and `w.T @ x`. A
warp takes 32 steps along k at a time. Each of its four groups of eight lanes takes eight of them,
with one wide load a lane for each, or several narrow ones if the rows are not aligned. A lane loads
the vectors at one step, and shuffles hand them round. Any other layout works too, but slowly.
"""

from functools import cache
from math import prod

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers import skinny
from lab.kernels.helpers.fragments import ALL_LANES
from lab.kernels.helpers.numbers import accumulator, make_multiply_add
from lab.kernels.helpers.skinny import ACROSS, BLOCKS, MOST_ROUNDS, RESIDENT, make_finish, own_share
from lab.kernels.helpers.tiles import SPLITS
from lab.kernels.matmul import Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel, Parameter, Rung


@cache
def make_kernel(dtype: np.dtype, block: int, few: int, width: int, loads: int) -> Kernel:
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    span, apart, warps = loads * width, ACROSS * width, block // 32
    lines, count, outputs = ACROSS * span, few * span, few * ACROSS * span
    finish = make_finish(accumulator(dtype), block, lines, few)

    @cuda.jit(launch_bounds=(block, RESIDENT // block))
    def matvec_t(
        matrix: Matrices,
        vectors: Matrices,
        out: Matrices,
        slots: np.ndarray,
        tickets: np.ndarray,
        length: int,
        parts: int,
    ) -> None:
        by_warp = cuda.shared.array((warps, outputs), number, alignment=16)
        totals = cuda.local.array((few, span), number, alignment=16)
        pieces = cuda.local.array((ACROSS, span), number, alignment=16)
        factors = cuda.local.array(few, number)
        t, batch, (nth, part) = cuda.threadIdx.x & (block - 1), cuda.blockIdx.z, own_share(parts)
        group, member = t & 24, t & 7  # the group's first lane, and this lane's place in it
        # Past an edge, take the last lines or vector again: those results are not stored.
        line, last_line = nth * lines + member * width, matrix.shape[2] - width
        top, last = cuda.blockIdx.y * few, vectors.shape[1] - 1
        for at in unrolled(count):
            totals[divmod(at, span)] = 0
        stop = min((part + 1) * length, matrix.shape[1])
        for k in range(part * length + (t & -32), stop & -32, block):
            for i in unrolled(ACROSS):
                for j in unrolled(loads):
                    source = batch, k + group + i, min(line + j * apart, last_line)
                    store_vector(pieces, (i, j * width), load_vector(matrix, source, width))
            for v in unrolled(few):
                factors[v] = load_vector(vectors, (batch, min(top + v, last), k + (t & 31)), 1)[0]
            for i in unrolled(ACROSS):
                for v in unrolled(few):
                    factor = cuda.shfl_sync(ALL_LANES, factors[v], group + i)
                    for j in unrolled(span):
                        totals[v, j] = multiply_add(pieces[i, j], factor, totals[v, j])
        for k in range((stop & -32) + (t >> 3), stop, block // ACROSS):  # fewer than 32 are left
            for j in unrolled(loads):
                source = batch, k, min(line + j * apart, last_line)
                store_vector(pieces, (0, j * width), load_vector(matrix, source, width))
            for v in unrolled(few):
                factor = number(vectors[batch, min(top + v, last), k])
                for j in unrolled(span):
                    totals[v, j] = multiply_add(pieces[0, j], factor, totals[v, j])
        for v in unrolled(few):
            for j in unrolled(span):
                totals[v, j] += cuda.shfl_xor_sync(ALL_LANES, totals[v, j], 8)
                totals[v, j] += cuda.shfl_xor_sync(ALL_LANES, totals[v, j], 16)
            if group == 0:
                for j in unrolled(loads):
                    place = t >> 5, v * lines + j * apart + member * width
                    store_vector(by_warp, place, load_vector(totals, (v, j * width), width))
        finish(by_warp, out, slots, tickets, parts)

    return matvec_t


def _loads(problem: Matmul) -> tuple[int, int]:
    """The width of a load, and how many a lane makes."""
    matrix, _ = skinny.operands(problem)
    width = 1 if matrix.k_contiguous else matrix.width
    return width, skinny.loads_of(problem, width)


def _lines(problem: Matmul) -> int:
    return ACROSS * prod(_loads(problem))


def plan(problem: Matmul, block: int, split: int) -> Tiling:
    kernel = make_kernel(problem.dtype, block, skinny.vectors_in_a_block(problem), *_loads(problem))
    return skinny.tiling(problem, kernel, _lines(problem), block, split, 32, turned=True)


def _block_for(problem: Matmul) -> int:
    """As large as lets all blocks run at once."""
    wanted = max(skinny.room(problem, _lines(problem)), problem.k / MOST_ROUNDS, 64)
    return skinny.power_of_two(min(wanted, problem.k), 32, 256)


def _split_for(problem: Matmul) -> int:
    block = _block_for(problem)
    to_fill = skinny.room(problem, _lines(problem)) / block
    return skinny.split_for(to_fill, ceil_div(problem.k, block))


RUNG = Rung(
    "matvec_t",
    22,
    __doc__,
    plan,
    {
        "block": Parameter(BLOCKS, _block_for, "larger blocks have too few registers"),
        "split": Parameter(SPLITS, _split_for, "k is cut into a power of two of parts"),
    },
)
