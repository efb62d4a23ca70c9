"""With a short k there is little to share, so threads read global memory and never wait.

A table of a million rows times a few weights is such a product. A tile in shared memory would be
mostly padding, and would be finished almost as soon as its barriers were set up. Here each thread
keeps `tall` x `wide` totals, and L1 serves what its neighbours have already asked for. A block
takes the shape of c: a narrow c has few threads across, and a low one few down.
Operands are read where they lie, transposed or not.
"""

from functools import cache

import numpy as np
from numba import cuda

from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.copiers import Cursors, Flat, flat
from lab.kernels.helpers.estimates import CACHED_BYTES, parameters_by
from lab.kernels.helpers.numbers import (
    DeviceFunction,
    Registers,
    accumulator,
    device_function,
    divided,
    make_multiply_add,
)
from lab.kernels.helpers.shallow_times import SIDES, THREADS, Share, best, depths, shares
from lab.kernels.matmul import Matmul, Tiling
from lab.kernels.rung import Kernel, Rung


@cache
def make_locate(share: Share) -> DeviceFunction:
    """A device function that finds where each run of a thread's lines starts."""
    (_, run, along_k, _, threads), runs, size = share, share.lines // share.run, share.size

    @device_function
    def locate(operand: Flat, length: int, block: int, own: int, starts: Registers) -> None:
        (_, between, pitch), first = operand, block * size
        stride, last = pitch if along_k else 1, np.int32(min(length - first, size) - run)
        for i in unrolled(runs):
            # Past an edge, take the last run again: those results are not stored.
            line = np.uint32(min(np.int32((own + i * threads) * run), last))
            starts[i] = cuda.blockIdx.z * between + first * stride + np.int64(line) * stride

    return locate


@cache
def make_fetch(dtype: np.dtype, share: Share, depth: int) -> DeviceFunction:
    number = accumulator(dtype).type
    lines, run, along_k, width, _ = share
    loads, row = lines * depth // width, depth if along_k else lines

    @device_function
    def fetch(operand: Flat, starts: Registers, k: int, pieces: Registers) -> None:
        elements, _, pitch = operand
        for load in unrolled(loads):
            y, x = divmod(load * width, row)
            i, j = (y, x) if along_k else (x, y)
            offset = i % run * pitch + k + j if along_k else (k + j) * pitch + i % run
            values = load_vector(elements, starts[i // run] + offset, width)
            for v in unrolled(width):
                pieces[i + v * (not along_k), j + v * along_k] = number(values[v])

    return fetch


@cache
def make_step(dtype: np.dtype, rows: Share, columns: Share, depth: int) -> DeviceFunction:
    """A device function that goes `depth` steps along k. All its loads are on their way at once."""
    number, multiply_add = accumulator(dtype).type, make_multiply_add(dtype)
    fetch_a, fetch_b = (make_fetch(dtype, share, depth) for share in (rows, columns))
    tall, wide = rows.lines, columns.lines

    @device_function
    def step(a: Flat, b: Flat, starts: Cursors, k: int, totals: Registers) -> None:
        of_a, of_b = (
            cuda.local.array((tall, depth), number),
            cuda.local.array((wide, depth), number),
        )
        fetch_a(a, starts[0], k, of_a)
        fetch_b(b, starts[1], k, of_b)
        for j in unrolled(depth):
            for at in unrolled(tall * wide):
                y, x = divmod(at, wide)
                totals[y, x] = multiply_add(of_a[y, j], of_b[x, j], totals[y, x])

    return step


@cache
def make_kernel(dtype: np.dtype, rows: Share, columns: Share, downwards: bool) -> Kernel:
    number, tall, wide, run = accumulator(dtype).type, rows.lines, columns.lines, columns.run
    (depth, least), runs = depths(rows, columns), wide // run
    long_step, short_step = (make_step(dtype, rows, columns, steps) for steps in (depth, least))
    locate_rows, locate_columns = make_locate(rows), make_locate(columns)
    across, down = columns.threads, rows.threads

    @cuda.jit(launch_bounds=(THREADS, 3))
    def shallow(a: Flat, b: Flat, c: Flat, m: int, k: int, n: int) -> None:
        totals = cuda.local.array((tall, wide), number, alignment=16)
        starts = cuda.local.array(tall, np.int64), cuda.local.array(runs, np.int64)
        x, y = np.int64(cuda.blockIdx.x), np.int64(cuda.blockIdx.y)
        if downwards:  # blocks that need the same part of b start together, while L2 has it
            x, y = divided(y * cuda.gridDim.x + x, cuda.gridDim.y)
        locate_rows(a, m, y, cuda.threadIdx.y, starts[0])
        locate_columns(b, n, x, cuda.threadIdx.x, starts[1])
        for at in unrolled(tall * wide):
            totals[divmod(at, wide)] = 0
        done = 0
        while done + depth <= k:
            long_step(a, b, starts, done, totals)
            done += depth
        while done < k:
            short_step(a, b, starts, done, totals)
            done += least
        row = y * down * tall + cuda.threadIdx.y
        column = x * across * wide + cuda.threadIdx.x * run
        (out, between, pitch), room = c, np.int32(min(n - column, across * wide))
        place = cuda.blockIdx.z * between + row * pitch + column
        for i in unrolled(tall):
            if row + i * down >= m:
                return
            for j in unrolled(runs):
                if j * across * run < room:
                    values = load_vector(totals, (i, j * run), run)
                    store_vector(out, place + j * across * run, values)
            place += down * pitch

    return shallow


def plan(problem: Matmul, tall: int, wide: int) -> Tiling:
    rows, columns = shares(problem, tall, wide)
    m, k, n = sizes = problem.m, problem.k, problem.n
    moved = (rows.size + k) * n * problem.dtype.itemsize  # by one row of blocks
    return Tiling(
        make_kernel(problem.dtype, rows, columns, rows.size < m < n and moved > CACHED_BYTES),
        problem.grid(rows.size, columns.size),
        (columns.threads, rows.threads),
        depth=problem.k,
        keeps_layout=True,
        arguments=lambda *stacks: (*(flat(stack, stack.dtype) for stack in stacks), *sizes),
    )


_SIDE = SIDES, "a thread's totals must fit its registers"
RUNG = Rung("shallow", 23, __doc__, plan, parameters_by(best, tall=_SIDE, wide=_SIDE))
