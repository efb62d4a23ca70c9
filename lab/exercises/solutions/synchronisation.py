"""Races and barriers."""

import numpy as np

from lab._numba import cuda


@cuda.jit
def racy_matmul(a, b, out):
    a_tile = cuda.shared.array((8, 8), np.float32)
    b_tile = cuda.shared.array((8, 8), np.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    (m, depth), n = a.shape, b.shape[1]
    total = zero = np.float32(0)
    for start in range(0, depth, 8):
        a_tile[y, x] = a[row, start + x] if row < m and start + x < depth else zero
        b_tile[y, x] = b[start + y, column] if start + y < depth and column < n else zero
        cuda.syncthreads()
        for k in range(8):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()  # everyone has read the tiles before anyone refills them
    if row < m and column < n:
        out[row, column] = total


@cuda.jit
def reverse_blocks(x, out):
    stretch = cuda.shared.array(64, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    length = min(64, x.size - 64 * cuda.blockIdx.x)
    if i < x.size:
        stretch[t] = x[i]
    cuda.syncthreads()
    if i < x.size:
        out[i] = stretch[length - 1 - t]


@cuda.jit
def running_sums(x, out):
    sums = cuda.shared.array(64, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    sums[t] = x[i] if i < x.size else np.float32(0)
    cuda.syncthreads()
    for stride in (1, 2, 4, 8, 16, 32):
        earlier = sums[t - stride] if t >= stride else np.float32(0)
        cuda.syncthreads()  # everyone has read before anyone writes
        sums[t] += earlier
        cuda.syncthreads()  # everyone has written before the next step reads
    if i < x.size:
        out[i] = sums[t]


@cuda.jit
def histogram(digits, out):
    i = cuda.grid(1)
    if i < digits.size:
        cuda.atomic.add(out, digits[i], 1)
