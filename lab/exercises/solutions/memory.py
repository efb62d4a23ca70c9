"""Coalescing, shared memory and reuse."""

import numpy as np

from lab._numba import cuda
from lab.intrinsics import load_vector, mma_float16_k8, pack_half2, store_vector


@cuda.jit
def negate(x, out):
    column, row = cuda.grid(2)
    if row < x.shape[0] and column < x.shape[1]:
        out[row, column] = -x[row, column]


@cuda.jit
def halve(x, out):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = x[i] / np.float32(2)


@cuda.jit
def wide_copy(x, out):
    start = 4 * cuda.grid(1)
    if start + 4 <= x.size:
        store_vector(out, start, load_vector(x, start, 4))
    else:
        for i in range(start, x.size):
            out[i] = x[i]


@cuda.jit
def transpose(x, out):
    tile = cuda.shared.array((32, 33), np.float32)  # the spare column shifts each row by a bank
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = 32 * cuda.blockIdx.y, 32 * cuda.blockIdx.x
    if top + ty < x.shape[0] and left + tx < x.shape[1]:
        tile[ty, tx] = x[top + ty, left + tx]
    cuda.syncthreads()
    if left + ty < out.shape[0] and top + tx < out.shape[1]:
        out[left + ty, top + tx] = tile[tx, ty]


@cuda.jit
def window_sums(x, out):
    stretch = cuda.shared.array(64 + 8, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    if i < x.size:
        stretch[t] = x[i]
    if t < 8 and i + 64 < x.size:
        stretch[t + 64] = x[i + 64]
    cuda.syncthreads()
    if i < out.size:
        total = np.float32(0)
        for j in range(9):
            total += stretch[t + j]
        out[i] = total


@cuda.jit
def row_products(a, b, out):
    a_tile = cuda.shared.array((16, 16), np.float32)
    b_tile = cuda.shared.array((16, 17), np.float32)  # padded, since it is read down a column
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    (m, depth), n = a.shape, b.shape[0]
    b_row = 16 * cuda.blockIdx.x + y
    total = zero = np.float32(0)
    for start in range(0, depth, 16):
        a_tile[y, x] = a[row, start + x] if row < m and start + x < depth else zero
        b_tile[y, x] = b[b_row, start + x] if b_row < n and start + x < depth else zero
        cuda.syncthreads()
        for k in range(16):
            total += a_tile[y, k] * b_tile[x, k]
        cuda.syncthreads()
    if row < m and column < n:
        out[row, column] = total


@cuda.jit
def two_by_two(a, b, out):
    x, y = cuda.grid(2)
    row, column = 2 * y, 2 * x
    m, n = out.shape
    if row < m and column < n:
        two_rows, two_columns = row + 1 < m, column + 1 < n
        c00 = c01 = c10 = c11 = zero = np.float32(0)
        for k in range(a.shape[1]):
            a0, a1 = a[row, k], a[row + 1, k] if two_rows else zero
            b0, b1 = b[k, column], b[k, column + 1] if two_columns else zero
            c00 += a0 * b0
            c01 += a0 * b1
            c10 += a1 * b0
            c11 += a1 * b1
        out[row, column] = c00
        if two_columns:
            out[row, column + 1] = c01
        if two_rows:
            out[row + 1, column] = c10
        if two_rows and two_columns:
            out[row + 1, column + 1] = c11


@cuda.jit
def warp_matmul(a, b, out):
    group, pair = cuda.threadIdx.x // 4, 2 * (cuda.threadIdx.x % 4)
    row, left = 16 * cuda.blockIdx.y + group, 8 * cuda.blockIdx.x
    zero = np.float32(0)
    totals = zero, zero, zero, zero
    for k in range(pair, a.shape[1], 8):
        upper = pack_half2(a[row, k], a[row, k + 1])
        lower = pack_half2(a[row + 8, k], a[row + 8, k + 1])
        right = pack_half2(b[k, left + group], b[k + 1, left + group])
        totals = mma_float16_k8((upper, lower), (right,), totals)
    out[row, left + pair], out[row, left + pair + 1] = totals[0], totals[1]
    out[row + 8, left + pair], out[row + 8, left + pair + 1] = totals[2], totals[3]
