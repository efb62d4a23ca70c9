"""One thread for each output, with a warp along a row, so that its accesses coalesce.

The lanes of a warp differ in x. Here x is the column, so they share one element of a, read
neighbours in b, and write neighbours in c.
a, b and c are stacks of matrices, [batch, row, column], of any size and strides.
"""

from functools import cache

import numpy as np
from numba import cuda

from lab.kernels.helpers.numbers import accumulator, make_multiply_add
from lab.kernels.matmul import TILE, Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel, Parameter, Rung


@cache
def make_kernel(dtype: np.dtype) -> Kernel:
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)

    @cuda.jit
    def naive(a: Matrices, b: Matrices, c: Matrices) -> None:
        column, row, batch = cuda.grid(3)
        if row < c.shape[1] and column < c.shape[2]:
            total = number(0)
            for k in range(a.shape[2]):
                total = multiply_add(number(a[batch, row, k]), number(b[batch, k, column]), total)
            c[batch, row, column] = total

    return naive


def plan(problem: Matmul, tile: int) -> Tiling:
    grid = problem.grid(tile, tile)
    return Tiling(make_kernel(problem.dtype), grid, (tile, tile), depth=problem.k)


def _smallest_tile(problem: Matmul) -> int:
    return min(TILE.default, max(problem.m, problem.n))


RUNG = Rung("naive", 2, __doc__, plan, {"tile": Parameter(TILE.choices, _smallest_tile, TILE.why)})
