"""Four plain kernels, as a beginner writes them. Run as a module, it times one in this process."""

import sys
import time
from typing import Any

import numpy as np
from numba import float32

from lab._numba import cuda

TILE = 16
THREADS = TILE * TILE


@cuda.jit
def naive_matmul(a: Any, b: Any, c: Any) -> None:
    column, row = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        c[row, column] = total


@cuda.jit
def tiled_matmul(a: Any, b: Any, c: Any) -> None:
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def less(a: Any, b: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] < b[i]


@cuda.jit
def tree_sum(x: Any, out: Any) -> None:
    partial = cuda.shared.array(THREADS, float32)
    t = cuda.threadIdx.x
    partial[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    stride = THREADS // 2
    while stride > 0:
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
        stride //= 2
    if t == 0:
        out[cuda.blockIdx.x] = partial[0]


SIZES = {"naive_matmul": 64, "tiled_matmul": 64, "less": 65536, "tree_sum": 8192}


def case(name: str, n: int) -> tuple[Any, Any, Any, tuple[np.ndarray, ...], np.ndarray]:
    """The kernel, grid, block, arguments, and what its last argument must become, exactly."""
    is_matmul = name.endswith("matmul")
    a, b = (
        np.random.default_rng(0)
        .integers(-4, 5, (2, n, n) if is_matmul else (2, n))
        .astype(np.float32)
    )
    if is_matmul:
        kernel = naive_matmul if name == "naive_matmul" else tiled_matmul
        return kernel, (n // TILE, n // TILE), (TILE, TILE), (a, b, np.zeros_like(a)), a @ b
    if name == "less":
        return less, n // THREADS, THREADS, (a, b, np.zeros(n, bool)), a < b
    sums = a.reshape(-1, THREADS).sum(axis=1)
    return tree_sum, n // THREADS, THREADS, (a, np.zeros_like(sums)), sums


def timed(launch: Any, name: str, n: int) -> float:
    kernel, grid, block, arguments, expected = case(name, n)
    started = time.perf_counter()
    launch(kernel, grid, block, *arguments)
    seconds = time.perf_counter() - started
    if not np.array_equal(arguments[-1], expected):
        raise RuntimeError(f"{name} gave a wrong result")
    return seconds


if __name__ == "__main__":
    print(
        timed(
            lambda kernel, grid, block, *args: kernel[grid, block](*args),
            sys.argv[1],
            SIZES[sys.argv[1]],
        )
    )
