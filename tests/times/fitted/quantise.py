"""Machine learning: round weights to bytes, with a scale for each group of 128."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import FULL, noise, zeros

SMALL = 64
GROUP = 128


@cuda.jit(device=True)
def rounded(value, top):
    return math.floor(value * (float32(127) / top) + float32(0.5))


@cuda.jit
def by_thread(x, scales, out):
    group, top = cuda.grid(1), float32(0)
    for i in range(GROUP):
        top = max(top, abs(x[group, i]))
    scales[group] = top / float32(127)
    for i in range(GROUP):
        out[group, i] = rounded(x[group, i], top)


@cuda.jit
def by_warp(x, scales, out):
    mine, group, top = cuda.local.array(4, float32), cuda.grid(1) // 32, float32(0)
    for k in range(4):
        mine[k] = x[group, 32 * k + cuda.laneid]
        top = max(top, abs(mine[k]))
    for step in (16, 8, 4, 2, 1):
        top = max(top, cuda.shfl_xor_sync(FULL, top, step))
    if cuda.laneid == 0:
        scales[group] = top / float32(127)
    for k in range(4):
        out[group, 32 * k + cuda.laneid] = rounded(mine[k], top)


@cuda.jit
def shared_atomic(x, scales, out):
    top, group, t = cuda.shared.array(1, float32), cuda.blockIdx.x, cuda.threadIdx.x
    if t == 0:
        top[0] = 0
    cuda.syncthreads()
    cuda.atomic.max(top, 0, abs(x[group, t]))
    cuda.syncthreads()
    if t == 0:
        scales[group] = top[0] / float32(127)
    out[group, t] = rounded(x[group, t], top[0])


@cuda.jit
def first_thread(x, scales, out):
    values, top = cuda.shared.array(GROUP, float32), cuda.shared.array(1, float32)
    group, t = cuda.blockIdx.x, cuda.threadIdx.x
    values[t] = x[group, t]
    cuda.syncthreads()
    if t == 0:
        most = float32(0)
        for i in range(GROUP):
            most = max(most, abs(values[i]))
        top[0], scales[group] = most, most / float32(127)
    cuda.syncthreads()
    out[group, t] = rounded(values[t], top[0])


def family_quantise(sizes=(2**10, 2**16, 3 * 2**17)):
    for n in sizes:
        args = noise(n, GROUP) - 0.5, zeros(n), zeros(n, GROUP, dtype=np.int8)
        yield n, "a thread a group", (by_thread, n // 64, 64, 0, args)
        yield n, "a warp a group", (by_warp, n // 8, 256, 0, args)
        yield n, "shared atomic", (shared_atomic, n, GROUP, 0, args)
        yield n, "first thread scans", (first_thread, n, GROUP, 0, args)
