"""A few vectors times a matrix: threads lie across its columns, and a block's warps share out k.

It is `matvec` for a matrix whose lines are neighbours in memory, as in `x @ w` and `w.T @ x`. A
warp takes 32 steps along k at a time. Each of its four groups of eight lanes takes eight of them,
with one wide load a lane for each, or several narrow ones if the rows are not aligned. A lane loads
the vectors at one step, and shuffles hand them round. A narrow matrix would leave lanes idle, so it
has more and smaller groups, and a warp takes more steps. Any other layout works too, but slowly.
"""

from functools import cache
from math import prod

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div, round_up_to_power_of_two
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers import skinny
from lab.kernels.helpers.fragments import ALL_LANES
from lab.kernels.helpers.numbers import accumulator, make_multiply_add
from lab.kernels.helpers.skinny import ACROSS, BLOCKS, MOST_ROUNDS, RESIDENT, make_finish, own_share
from lab.kernels.helpers.tiles import SPLITS
from lab.kernels.matmul import Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel, Parameter, Rung


@cache
def make_kernel(
    dtype: np.dtype, block: int, few: int, across: int, width: int, loads: int
) -> Kernel:
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    span, apart, warps = loads * width, across * width, block // 32
    lines, count, outputs = across * span, few * span, few * across * span
    stretches, halvings = ACROSS // across, (32 // across).bit_length() - 1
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
        factors = cuda.local.array((stretches, few), number)
        t, batch, (nth, part) = cuda.threadIdx.x & (block - 1), cuda.blockIdx.z, own_share(parts)
        group, member = t & (32 - across), t & (across - 1)  # its first lane, and this lane's place
        # Past an edge, take the last lines or vector again: those results are not stored.
        line, last_line = nth * lines + member * width, matrix.shape[2] - width
        top, last = cuda.blockIdx.y * few, vectors.shape[1] - 1
        for at in unrolled(count):
            totals[divmod(at, span)] = 0
        stop = min((part + 1) * length, matrix.shape[1])
        rest = stop & -32 * stretches  # in a round, a warp takes so many stretches of 32 steps
        for k in range(part * length + (t & -32) * stretches, rest, block * stretches):
            for i in unrolled(ACROSS):
                step = k + i // across * 32 + group + i % across
                for j in unrolled(loads):
                    source = batch, step, min(line + j * apart, last_line)
                    store_vector(pieces, (i, j * width), load_vector(matrix, source, width))
            for at in unrolled(stretches * few):
                stretch, v = divmod(at, few)
                source = batch, min(top + v, last), k + stretch * 32 + (t & 31)
                factors[stretch, v] = load_vector(vectors, source, 1)[0]
            for i in unrolled(ACROSS):
                for v in unrolled(few):
                    factor = cuda.shfl_sync(ALL_LANES, factors[i // across, v], group + i % across)
                    for j in unrolled(span):
                        totals[v, j] = multiply_add(pieces[i, j], factor, totals[v, j])
        for k in range(rest + t // across, stop, block // across):
            for j in unrolled(loads):
                source = batch, k, min(line + j * apart, last_line)
                store_vector(pieces, (0, j * width), load_vector(matrix, source, width))
            for v in unrolled(few):
                factor = number(vectors[batch, min(top + v, last), k])
                for j in unrolled(span):
                    totals[v, j] = multiply_add(pieces[0, j], factor, totals[v, j])
        for v in unrolled(few):
            for j in unrolled(span):
                for level in unrolled(halvings):
                    totals[v, j] += cuda.shfl_xor_sync(ALL_LANES, totals[v, j], across << level)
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


def _across(problem: Matmul) -> int:
    """The lanes of a group. A smaller group has more of the vectors to keep in its registers."""
    needed = round_up_to_power_of_two(ceil_div(max(problem.m, problem.n), prod(_loads(problem))))
    return min(max(needed, skinny.vectors_in_a_block(problem)), ACROSS)


def _lines(problem: Matmul) -> int:
    return _across(problem) * prod(_loads(problem))


def plan(problem: Matmul, block: int, split: int) -> Tiling:
    few, across = skinny.vectors_in_a_block(problem), _across(problem)
    kernel = make_kernel(problem.dtype, block, few, across, *_loads(problem))
    step = 32 * ACROSS // across
    return skinny.tiling(problem, kernel, _lines(problem), block, split, step, turned=True)


def _threads_along_k(problem: Matmul) -> int:
    """How many threads would get through k in one round."""
    return ceil_div(problem.k * _across(problem), ACROSS)


def _block_for(problem: Matmul) -> int:
    """As large as lets all blocks run at once."""
    room, along_k = skinny.room(problem, _lines(problem)), _threads_along_k(problem)
    # With so few lines and so long a k, even the most parts would leave the GPU half empty.
    most = 512 if min(room, along_k / 4) >= 256 * SPLITS[-1] else 256
    return skinny.power_of_two(min(max(room, along_k / MOST_ROUNDS, 64), along_k), 32, most)


def _split_for(problem: Matmul) -> int:
    block = _block_for(problem)
    to_fill = skinny.room(problem, _lines(problem)) / block
    return skinny.split_for(to_fill, ceil_div(_threads_along_k(problem), block))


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
