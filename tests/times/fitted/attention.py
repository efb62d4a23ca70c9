"""Machine learning: causal attention, in heads of 32 channels."""

import math

from numba import cuda, float32
from timed_inputs import FULL, noise, zeros

SMALL = (1, 32)
D = 32
SCALE = D**-0.5


@cuda.jit(device=True)
def score(query, key):
    total = float32(0)
    for c in range(D):
        total += query[c] * key[c]
    return total * float32(SCALE)


@cuda.jit
def by_warp(q, k, v, out):
    head, i, c = cuda.blockIdx.y, cuda.grid(1) // 32, cuda.laneid
    mine, top, total, mixed = q[head, i, c] * float32(SCALE), float32(-1e30), float32(0), float32(0)
    for j in range(i + 1):
        s = mine * k[head, j, c]
        for step in (16, 8, 4, 2, 1):
            s += cuda.shfl_xor_sync(FULL, s, step)
        higher = max(top, s)
        fade, weight = math.exp(top - higher), math.exp(s - higher)
        top, total, mixed = higher, total * fade + weight, mixed * fade + weight * v[head, j, c]
    out[head, i, c] = mixed / total


@cuda.jit
def by_block(q, k, v, out):
    scores, t = cuda.shared.array(0, float32), cuda.threadIdx.x
    head, i = cuda.blockIdx.y, cuda.blockIdx.x
    for j in range(t, i + 1, cuda.blockDim.x):
        scores[j] = score(q[head, i], k[head, j])
    cuda.syncthreads()
    if t < D:
        top, total, mixed = scores[0], float32(0), float32(0)
        for j in range(1, i + 1):
            top = max(top, scores[j])
        for j in range(i + 1):
            weight = math.exp(scores[j] - top)
            total += weight
            mixed += weight * v[head, j, t]
        out[head, i, t] = mixed / total


@cuda.jit
def flash(q, k, v, out):
    keys, values = cuda.shared.array((32, D), float32), cuda.shared.array((32, D), float32)
    query, mixed = cuda.local.array(D, float32), cuda.local.array(D, float32)
    head, i, t = cuda.blockIdx.y, cuda.grid(1), cuda.threadIdx.x
    top, total = float32(-1e30), float32(0)
    for c in range(D):
        query[c], mixed[c] = q[head, i, c], 0
    for first in range(0, cuda.blockIdx.x * 32 + 1, 32):
        for j in range(32):
            keys[j, t], values[j, t] = k[head, first + j, t], v[head, first + j, t]
        cuda.syncthreads()
        for j in range(min(32, i + 1 - first)):
            s = score(query, keys[j])
            higher = max(top, s)
            fade, weight = math.exp(top - higher), math.exp(s - higher)
            top, total = higher, total * fade + weight
            for c in range(D):
                mixed[c] = mixed[c] * fade + weight * values[j, c]
        cuda.syncthreads()
    for c in range(D):
        out[head, i, c] = mixed[c] / total


def family_attention(sizes=((16, 32), (768, 128), (96, 768))):
    for heads, n in sizes:
        args = *(2 * noise(heads, n, D, seed=seed) - 1 for seed in range(3)), zeros(heads, n, D)
        size = f"{heads} heads of {n}"
        yield size, "a warp a query", (by_warp, (n // 4, heads), 128, 0, args)
        yield size, "a block a query", (by_block, (n, heads), 64, 4 * n, args)
        yield size, "shared tiles", (flash, (n // 32, heads), 32, 0, args)
