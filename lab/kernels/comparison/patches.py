"""A warp takes a patch of many rows, so that it reads a transposed operand in whole sectors.

Along a row of the output, a transposed operand's elements are far apart. Down a column they are
neighbours. So only two lanes lie along a row, which is enough to fill a sector of the output, and
the rest lie down the columns. Each thread then does just what it does in `broadcast`.
Seen as a matrix, the flat output has rows of `pitch` flags, which need not be aligned.
"""

from functools import cache
from math import prod

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.kernels.comparison import Comparison, Operand, Strided, too_many_positions
from lab.kernels.comparison.broadcast import compare_for
from lab.kernels.helpers.numbers import DeviceFunction
from lab.kernels.helpers.positions import Route
from lab.kernels.rung import BLOCK, Kernel, Rung

WIDTH, LANES, ROWS = 16, 2, 32


@cache
def make_kernel(compare: DeviceFunction, width: int) -> Kernel:
    @cuda.jit
    def patches(
        a: Operand, b: Operand, out: np.ndarray, to_a: Route, to_b: Route, pitch: int, across: int
    ) -> None:
        down = np.uint32(cuda.blockIdx.x) // np.uint32(across)
        row = np.int64(down) * cuda.blockDim.y + cuda.threadIdx.y
        patch = (cuda.blockIdx.x - np.int64(down) * across) * cuda.blockDim.z + cuda.threadIdx.z
        # A vector of flags belongs to the row in which it starts.
        first = row * pitch + width - 1 & -width
        start = first + (patch * cuda.blockDim.x + cuda.threadIdx.x) * width
        if start < (row + 1) * pitch:
            compare(a, b, out, to_a, to_b, start)

    return patches


def plan(problem: Comparison, block: int) -> Strided:
    size = prod(problem.shape)
    pitch, rows = problem.pitch or size, min(ROWS, block // LANES)
    across = ceil_div(pitch, block // rows * WIDTH)
    grid = (across * ceil_div(size // pitch, rows),)
    kernel = make_kernel(compare_for(problem, WIDTH), WIDTH)
    return Strided(kernel, grid, (LANES, rows, block // (LANES * rows)), numbers=(pitch, across))


RUNG = Rung("patches", 4, __doc__, plan, {"block": BLOCK}, objection=too_many_positions)
