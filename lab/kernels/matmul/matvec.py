"""A matrix times a few vectors: read each row once, in wide loads, and use it for all of them.

Such a product does little arithmetic, so only the bytes count. A block takes a few lines of the
matrix, and its threads take turns along k. Each thread asks for a piece of every line before it
uses any, to keep many bytes on their way; of rows that are not aligned, for several narrow pieces.
It is for a matrix whose k is contiguous, as in `w @ x` and `x @ w.T`. Any other layout works too,
but slowly.
"""

from functools import cache

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers import skinny
from lab.kernels.helpers.fragments import ALL_LANES
from lab.kernels.helpers.numbers import (
    DeviceFunction,
    Registers,
    accumulator,
    device_function,
    make_multiply_add,
)
from lab.kernels.helpers.skinny import BLOCKS, MOST_ROUNDS, RESIDENT, make_finish, own_share
from lab.kernels.helpers.tiles import SPLITS
from lab.kernels.matmul import Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel, Parameter, Rung

_MANY_LINES, _SHORT_BYTES = 16384, 352


@cache
def make_add_lanes(count: int) -> DeviceFunction:
    """Adds `count` totals over a warp, and leaves each sum in only some of the lanes.

    Two lanes swap halves, so that each has half as many to go on with. The result is the number
    of the first sum that this lane has.
    """

    @device_function
    def add_lanes(totals: Registers) -> int:
        first = 0
        for level in unrolled(5):
            apart, half = 16 >> level, count >> (level + 1)
            upper = cuda.threadIdx.x & apart != 0
            first += half if upper else 0
            for i in unrolled((count + 1) // 2):
                if i < max(half, 1):
                    low, high = totals[i], totals[i + half]
                    theirs = cuda.shfl_xor_sync(ALL_LANES, low if upper else high, apart)
                    totals[i] = (high if upper else low) + theirs
        return first

    return add_lanes


@cache
def make_kernel(
    dtype: np.dtype, block: int, lines: int, few: int, width: int, vector_width: int, loads: int
) -> Kernel:
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    count, warps = few * lines, block // 32
    add_lanes, finish = make_add_lanes(count), make_finish(accumulator(dtype), block, lines, few)

    @cuda.jit(launch_bounds=(block, RESIDENT // block))
    def matvec(
        matrix: Matrices,
        vectors: Matrices,
        out: Matrices,
        slots: np.ndarray,
        tickets: np.ndarray,
        length: int,
        parts: int,
    ) -> None:
        by_warp = cuda.shared.array((warps, count), number)
        totals = cuda.local.array(count, number)
        pieces = cuda.local.array((loads, lines, width), number, alignment=16)
        factors = cuda.local.array((loads, few, width), number, alignment=16)
        t, batch, (nth, part) = cuda.threadIdx.x & (block - 1), cuda.blockIdx.z, own_share(parts)
        for i in unrolled(count):
            totals[i] = 0
        stop = min((part + 1) * length, matrix.shape[2])
        for start in range(part * length + t * width, stop, loads * block * width):
            # Past an edge, take the last step, line or vector again: it is not used, or not stored.
            for load in unrolled(loads):
                k = min(start + load * block * width, stop - width) if load else start
                for i in unrolled(lines):
                    line = min(nth * lines + i, matrix.shape[1] - 1)
                    store_vector(pieces, (load, i, 0), load_vector(matrix, (batch, line, k), width))
                for v in unrolled(few):
                    vector = min(cuda.blockIdx.y * few + v, vectors.shape[1] - 1)
                    for j in unrolled(width // vector_width):
                        source = batch, vector, k + j * vector_width
                        values = load_vector(vectors, source, vector_width)
                        store_vector(factors, (load, v, j * vector_width), values)
            for at in unrolled(loads * count):
                load, v, i = at // count, at // lines % few, at % lines
                total = totals[at % count]
                for j in unrolled(width):
                    total = multiply_add(pieces[load, i, j], factors[load, v, j], total)
                is_inside = (load == 0) | (start + load * block * width < stop)
                totals[at % count] = total if is_inside else totals[at % count]
        first = add_lanes(totals)
        if t & (max(32 // count, 1) - 1) == 0:
            for i in unrolled((count + 31) // 32):
                by_warp[t >> 5, first + i] = totals[i]
        finish(by_warp, out, slots, tickets, parts)

    return matvec


def _lines_and_width(problem: Matmul) -> tuple[int, int]:
    matrix, _ = skinny.operands(problem)
    few, width = skinny.vectors_in_a_block(problem), matrix.width if matrix.k_contiguous else 1
    is_short = problem.k * problem.dtype.itemsize < _SHORT_BYTES
    if few == 1 and is_short and matrix.number >= _MANY_LINES:  # so a block needs more work
        return 16, min(width, 4 if problem.k <= 128 else 8)  # narrower loads keep more lanes busy
    return min(32 // few, 8), width  # what a thread has registers for


def plan(problem: Matmul, block: int, split: int) -> Tiling:
    (lines, width), (_, vectors) = _lines_and_width(problem), skinny.operands(problem)
    vector_width = min(vectors.width, width) if vectors.k_contiguous else 1
    few, loads = skinny.vectors_in_a_block(problem), _step(problem) // width
    kernel = make_kernel(problem.dtype, block, lines, few, width, vector_width, loads)
    return skinny.tiling(problem, kernel, lines, block, split, 32 * width)


def _step(problem: Matmul) -> int:
    """What a thread takes of a line in each round."""
    _, width = _lines_and_width(problem)
    return width * skinny.loads_of(problem, width)


def _room(problem: Matmul) -> float:
    lines, _ = _lines_and_width(problem)
    return skinny.room(problem, lines)


def _block_for(problem: Matmul) -> int:
    """Adding up a block takes time, so small ones are better if there are enough of them."""
    steps = problem.k / _step(problem)
    return skinny.power_of_two(min(max(_room(problem), steps / MOST_ROUNDS), 2 * steps), 32, 256)


def _split_for(problem: Matmul) -> int:
    block = _block_for(problem)
    return skinny.split_for(_room(problem) / block, ceil_div(problem.k, block * _step(problem)))


RUNG = Rung(
    "matvec",
    21,
    __doc__,
    plan,
    {
        "block": Parameter(BLOCKS, _block_for, "larger blocks have too few registers"),
        "split": Parameter(SPLITS, _split_for, "k is cut into a power of two of parts"),
    },
)
