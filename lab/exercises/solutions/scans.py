"""Scans, and what is built on them: compaction and sorting."""

import numpy as np

from lab._numba import cuda

ALL = 0xFFFFFFFF


@cuda.jit
def records(x, out):
    row, lane, n = cuda.blockIdx.x, cuda.threadIdx.x, x.shape[1]
    carry = np.float32(-np.inf)
    for start in range(0, n, 32):
        i = start + lane
        best = max(carry, x[row, i]) if i < n else carry
        for offset in (1, 2, 4, 8, 16):
            best = max(best, cuda.shfl_up_sync(ALL, best, offset))
        if i < n:
            out[row, i] = best
        carry = cuda.shfl_sync(ALL, best, 31)


@cuda.jit
def fill_blocks(x, out, lasts):
    readings = cuda.shared.array(256, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    value = x[i] if i < x.size else np.float32(0)
    for stride in (1, 2, 4, 8, 16, 32, 64, 128):
        readings[t] = value
        cuda.syncthreads()
        if value == 0 and t >= stride:
            value = readings[t - stride]
        cuda.syncthreads()
    if i < x.size:
        out[i] = value
    if t == 255:
        lasts[cuda.blockIdx.x] = value


@cuda.jit
def fill_from_earlier(lasts, out):
    i = cuda.grid(1)
    if 256 <= i < out.size and out[i] == 0:
        out[i] = lasts[cuda.blockIdx.x - 1]


def fill_gaps(x, out):
    blocks = -(-x.size // 256)
    lasts = cuda.device_array(blocks, np.float32)
    fill_blocks[blocks, 256](x, out, lasts)
    fill_blocks[1, 256](lasts, lasts, cuda.device_array(1, np.float32))
    fill_from_earlier[blocks, 256](lasts, out)


@cuda.jit
def keep_positive(x, out, count):
    kept, first = cuda.shared.array(1, np.int32), cuda.shared.array(1, np.int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    value = x[i] if i < x.size else np.float32(0)
    if t == 0:
        kept[0] = 0
    cuda.syncthreads()
    ticket = cuda.atomic.add(kept, 0, 1) if value > 0 else 0
    cuda.syncthreads()  # every ticket is taken
    if t == 0:
        first[0] = cuda.atomic.add(count, 0, kept[0])
    cuda.syncthreads()  # the block has its place
    if value > 0:
        out[first[0] + ticket] = value


@cuda.jit
def sort_blocks(keys, out):
    moved, warp_ones = cuda.shared.array(256, np.int32), cuda.shared.array(8, np.int32)
    t = cuda.threadIdx.x
    key = keys[cuda.grid(1)]
    for shift in range(4):
        bit = key >> shift & 1
        votes = cuda.ballot_sync(ALL, bit)
        if t % 32 == 0:
            warp_ones[t // 32] = cuda.popc(votes)
        cuda.syncthreads()
        before, zeros = np.int32(cuda.popc(votes & cuda.lanemask_lt())), 256
        for warp in range(8):
            ones = warp_ones[warp]
            zeros -= ones
            if warp < t // 32:
                before += ones
        moved[zeros + before if bit else t - before] = key
        cuda.syncthreads()  # every key has moved
        key = moved[t]
    out[cuda.grid(1)] = key
