"""Reductions by a block, a warp and the grid."""

import math

import numpy as np

from lab._numba import cuda


@cuda.jit
def block_sums(x, out):
    partial = cuda.shared.array(128, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    partial[t] = x[i] if i < x.size else np.float32(0)
    cuda.syncthreads()
    for stride in (64, 32, 16, 8, 4, 2, 1):
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
    if t == 0:
        out[cuda.blockIdx.x] = partial[0]


@cuda.jit
def row_maxima(x, out):
    row, lane = cuda.blockIdx.x, cuda.threadIdx.x
    best = np.float32(-math.inf)
    for i in range(lane, x.shape[1], 32):
        best = max(best, x[row, i])
    for offset in (16, 8, 4, 2, 1):
        best = max(best, cuda.shfl_down_sync(0xFFFFFFFF, best, offset))
    if lane == 0:
        out[row] = best


@cuda.jit
def dot(a, b, out):
    partial = cuda.shared.array(128, np.float32)
    t, total = cuda.threadIdx.x, np.float32(0)
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        total += a[i] * b[i]
    partial[t] = total
    cuda.syncthreads()
    for stride in (64, 32, 16, 8, 4, 2, 1):
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
    if t == 0:
        cuda.atomic.add(out, 0, partial[0])
