from functools import cache
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.dtypes import DType
from lab.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.matmul import Matmul, Tiling, fullest_tile
from lab.kernels.numbers import accumulator, device_function, make_multiply_add
from lab.kernels.rung import Parameter, Rung

# tile: its speed when every multiprocessor is busy, relative to the best
TILES = {"64x64": 0.75, "128x64": 0.8, "128x128": 0.97, "128x256": 1.0}


@cache
def make_kernel(dtype: DType, rows: int, columns: int, depth: int) -> Any:
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    # A thread has 8 x own outputs. A warp is 4 x 8 threads, and a block is two warps wide.
    threads, own = 2 * rows, columns // 16
    b_step = 4 * threads // columns
    a_loads, b_loads = depth // 8, depth // b_step
    padded = rows + 4  # keeps the transposing stores off each other's banks
    registers = 8 * own * accumulator(dtype).itemsize // 4

    @device_function
    def fetch(
        a_source: Any, b_source: Any, column: int, start: int, a_next: Any, b_next: Any
    ) -> None:
        for load in unrolled(a_loads):
            store_vector(a_next, (load, 0), load_vector(a_source, start + 8 * load, 4))
        for load in unrolled(b_loads):
            store_vector(
                b_next, (load, 0), load_vector(b_source, (start + b_step * load, column), 4)
            )

    @cuda.jit(launch_bounds=(threads, 512 // threads if registers <= 64 else 1))
    def warp(a: Any, b: Any, c: Any) -> None:
        a_tiles = cuda.shared.array((2, depth, padded), number, alignment=16)
        b_tiles = cuda.shared.array((2, depth, columns), number, alignment=16)
        a_next = cuda.local.array((a_loads, 4), number, alignment=16)
        b_next = cuda.local.array((b_loads, 4), number, alignment=16)
        b_values = cuda.local.array(own, number, alignment=16)
        totals = cuda.local.array((8, own), number, alignment=16)
        t, batch = cuda.threadIdx.x & (threads - 1), cuda.blockIdx.z
        top, left = cuda.blockIdx.y * rows, cuda.blockIdx.x * columns
        _, m, n = c.shape

        # What this thread fetches. Past the edge it repeats the last row or columns, harmlessly.
        a_row, a_k = t >> 1, (t & 1) * 4
        b_k, b_column = t // (columns // 4), 4 * t % columns
        a_source = a[batch, min(top + a_row, m - 1), a_k:]
        b_source, b_start = b[batch, b_k:], np.uint32(min(left + b_column, n - 4))
        # What it computes: patches of 4 x 4, which are 16 rows and 32 columns apart.
        y, x = (t >> 6) * 32 + (t >> 3 & 3) * 4, (t >> 5 & 1) * 8 * own + (t & 7) * 4

        for i in unrolled(8):
            for j in unrolled(own):
                totals[i, j] = 0
        fetch(a_source, b_source, b_start, 0, a_next, b_next)
        for start in range(0, a.shape[2], depth):
            stage = np.uint32(start) // depth & 1
            for load in unrolled(a_loads):
                for v in unrolled(4):
                    a_tiles[stage, a_k + 8 * load + v, a_row] = a_next[load, v]
            for load in unrolled(b_loads):
                values = load_vector(b_next, (load, 0), 4)
                store_vector(b_tiles, (stage, b_k + b_step * load, b_column), values)
            # One barrier is enough: a thread that is ahead fills the other stage.
            cuda.syncthreads()
            if start + depth < a.shape[2]:  # the next tiles arrive while we multiply
                fetch(a_source, b_source, b_start, start + depth, a_next, b_next)
            for k in unrolled(depth):
                upper = load_vector(a_tiles, (stage, k, y), 4)
                a_values = upper + load_vector(a_tiles, (stage, k, y + 16), 4)
                for q in unrolled(own // 4):
                    store_vector(b_values, 4 * q, load_vector(b_tiles, (stage, k, x + 32 * q), 4))
                for i in unrolled(8):
                    for j in unrolled(own):
                        totals[i, j] = multiply_add(a_values[i], b_values[j], totals[i, j])
        for i in unrolled(8):
            for q in unrolled(own // 4):
                row, column = top + y + (i >> 2) * 16 + (i & 3), left + x + 32 * q
                if row < m and column < n:
                    store_vector(c, (batch, row, column), load_vector(totals, (i, 4 * q), 4))

    return warp


def plan(problem: Matmul, tile: str, depth: int) -> Tiling:
    rows, columns = map(int, tile.split("x"))
    if accumulator(problem.dtype).itemsize == 8:
        columns = rows  # 64-bit accumulators fit only the square tiles
    if 2 * depth * (rows + 4 + columns) * accumulator(problem.dtype).itemsize > 48 * 1024:
        depth = 8
    depth = max(depth, 8 * rows // columns)  # every thread fetches at least one vector of b
    grid = ceil_div(problem.n, columns), ceil_div(problem.m, rows), problem.batch
    kernel = make_kernel(problem.dtype, rows, columns, depth)
    return Tiling(kernel, grid, (2 * rows,), width=4, k_step=depth, depth=problem.k)


RUNG = Rung(
    "warp",
    6,
    "Each warp has a compact tile, and the next tiles load into a second buffer meanwhile.",
    plan,
    {
        "tile": Parameter(
            tuple(TILES), lambda p: fullest_tile(p, TILES), "a tile must fit a block's registers"
        ),
        "depth": Parameter((8, 16), 16, "two stages of this many steps must fit in shared memory"),
    },
    suits=lambda p: not p.simulated and min(p.m, p.n) >= 48 and p.batch * p.m * p.n >= 1 << 17,
)
