"""Work that the data shares out: histograms, sparse matrices and graphs."""

import numpy as np

from lab._numba import cuda

ALL = 0xFFFFFFFF


@cuda.jit
def buckets(x, width, out):
    own, t = cuda.shared.array(0, np.int32), cuda.threadIdx.x
    for bucket in range(t, out.size, 128):
        own[bucket] = 0
    cuda.syncthreads()  # the copy is clear
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(own, x[i] // width, 1)
    cuda.syncthreads()  # everyone has counted
    for bucket in range(t, out.size, 128):
        cuda.atomic.add(out, bucket, own[bucket])


@cuda.jit
def sparse_product(rows, columns, values, x, out):
    k, lane = cuda.grid(1), cuda.laneid
    row, total = np.int32(-1), np.float32(0)
    if k < values.size:
        row, total = rows[k], values[k] * x[columns[k]]
    for offset in (1, 2, 4, 8, 16):
        earlier = cuda.shfl_up_sync(ALL, total, offset)
        is_same = cuda.shfl_up_sync(ALL, row, offset) == row
        if lane >= offset and is_same:
            total += earlier
    is_last = cuda.shfl_down_sync(ALL, row, 1) != row or lane == 31
    if is_last and row >= 0:
        cuda.atomic.add(out, row, total)


@cuda.jit
def next_frontier(starts, neighbours, queue, depth, levels, following, size):
    v = queue[cuda.blockIdx.x]
    for k in range(starts[v] + cuda.threadIdx.x, starts[v + 1], 32):
        w = neighbours[k]
        if cuda.atomic.cas(levels, w, -1, depth) == -1:
            following[cuda.atomic.add(size, 0, 1)] = w
