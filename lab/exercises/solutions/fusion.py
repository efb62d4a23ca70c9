"""The fused kernels of a transformer."""

import math

import numpy as np

from lab._numba import cuda
from lab.intrinsics import (
    load_matrices,
    load_matrices_transposed,
    load_vector,
    mma_float16_k8,
    pack_half2,
    store_vector,
    unrolled,
)

ALL = 0xFFFFFFFF
WIDTH = 32
PADDED = WIDTH + 8
SCALE = np.float32(1 / math.sqrt(WIDTH))


@cuda.jit(device=True)
def warp_sum(value):
    for offset in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(ALL, value, offset)
    return value


@cuda.jit
def add_and_norm(x, residual, gain, bias, summed, out):
    row, lane, width = cuda.blockIdx.x, cuda.threadIdx.x, x.shape[1]
    mine = cuda.local.array(8, np.float32)
    total, squares = np.float32(0), np.float32(0)
    for k in unrolled(8):
        i = 32 * k + lane
        if i < width:
            mine[k] = x[row, i] + residual[row, i]
            summed[row, i] = mine[k]
            total += mine[k]
    mean = warp_sum(total) / np.float32(width)
    for k in unrolled(8):
        if 32 * k + lane < width:
            squares += (mine[k] - mean) * (mine[k] - mean)
    variance = warp_sum(squares) / np.float32(width)
    scale = np.float32(1) / math.sqrt(variance + np.float32(1e-5))
    for k in unrolled(8):
        i = 32 * k + lane
        if i < width:
            out[row, i] = (mine[k] - mean) * scale * gain[i] + bias[i]


@cuda.jit
def log_sum_exp(x, out):
    row, lane = cuda.blockIdx.x, cuda.threadIdx.x
    best, total = np.float32(-math.inf), np.float32(0)
    for i in range(lane, x.shape[1], 32):
        score = x[row, i]
        new = max(best, score)
        best, total = new, total * math.exp(best - new) + math.exp(score - new)
    common = best
    for offset in (16, 8, 4, 2, 1):
        common = max(common, cuda.shfl_xor_sync(ALL, common, offset))
    total = warp_sum(total * math.exp(best - common))
    if lane == 0:
        out[row] = common + math.log(total)


@cuda.jit(device=True, forceinline=True)
def soften(scores, best, total, mixed):
    """Turns a tile's scores into powers, and brings `total` and `mixed` to the new best."""
    for half in unrolled(2):
        new = best[half]
        for n in unrolled(4):
            new = max(new, scores[n, 2 * half], scores[n, 2 * half + 1])
        for offset in (1, 2):
            new = max(new, cuda.shfl_xor_sync(ALL, new, offset))
        shrink = math.exp((best[half] - new) * SCALE)
        best[half], total[half] = new, total[half] * shrink
        for n in unrolled(4):
            for side in unrolled(2):
                e = 2 * half + side
                scores[n, e] = math.exp((scores[n, e] - new) * SCALE)
                total[half] += scores[n, e]
                mixed[n, e] *= shrink


@cuda.jit(device=True, forceinline=True)
def multiply_add(left, right, totals, n):
    old = totals[n, 0], totals[n, 1], totals[n, 2], totals[n, 3]
    totals[n, 0], totals[n, 1], totals[n, 2], totals[n, 3] = mma_float16_k8(left, (right,), old)


@cuda.jit
def causal_attention(q, k, v, out):
    keys = cuda.shared.array((32, PADDED), np.float16, alignment=16)
    values = cuda.shared.array((32, PADDED), np.float16, alignment=16)
    query = cuda.local.array((4, 2), np.uint32)
    scores, mixed = cuda.local.array((4, 4), np.float32), cuda.local.array((4, 4), np.float32)
    best, total = cuda.local.array(2, np.float32), cuda.local.array(2, np.float32)
    t, lane = cuda.threadIdx.x, cuda.threadIdx.x % 32
    row, pair = 64 * cuda.blockIdx.x + 16 * (t // 32) + lane // 4, 2 * (lane % 4)
    for half in unrolled(2):
        best[half], total[half] = -math.inf, 0
        for n in unrolled(4):
            i, d = row + 8 * half, 8 * n + pair
            query[n, half] = pack_half2(q[i, d], q[i, d + 1])
            mixed[n, 2 * half] = mixed[n, 2 * half + 1] = 0

    for start in range(0, 64 * (cuda.blockIdx.x + 1), 32):
        j, d = t // 4, 8 * (t % 4)
        store_vector(keys, (j, d), load_vector(k, (start + j, d), 8))
        store_vector(values, (j, d), load_vector(v, (start + j, d), 8))
        cuda.syncthreads()
        for n in unrolled(4):  # scores = query @ keys.T, eight keys at a time
            scores[n, 0] = scores[n, 1] = scores[n, 2] = scores[n, 3] = 0
            right = load_matrices(keys, (8 * n + lane % 8, 8 * (lane // 8)))
            for m in unrolled(4):
                multiply_add((query[m, 0], query[m, 1]), right[m], scores, n)
            for e in unrolled(4):
                if start + 8 * n + pair + e % 2 > row + 8 * (e // 2):
                    scores[n, e] = -math.inf
        soften(scores, best, total, mixed)
        for n in unrolled(4):  # mixed += powers @ values
            upper = pack_half2(np.float16(scores[n, 0]), np.float16(scores[n, 1]))
            lower = pack_half2(np.float16(scores[n, 2]), np.float16(scores[n, 3]))
            right = load_matrices_transposed(values, (8 * n + lane % 8, 8 * (lane // 8)))
            for m in unrolled(4):
                multiply_add((upper, lower), right[m], mixed, m)
        cuda.syncthreads()

    for half in unrolled(2):
        for offset in (1, 2):  # so far, each lane has added only its own columns
            total[half] += cuda.shfl_xor_sync(ALL, total[half], offset)
        for n in unrolled(4):
            for side in unrolled(2):
                out[row + 8 * half, 8 * n + pair + side] = mixed[n, 2 * half + side] / total[half]
