"""Machine learning: the loss of each example, from its logits and its label."""

import math

from numba import cuda, float32
from timed_inputs import FULL, integers, noise, up, zeros

SMALL = (8, 70)


@cuda.jit
def by_thread(logits, labels, out):
    i = cuda.grid(1)
    if i < out.size:
        most, total = logits[i, 0], 0.0
        for j in range(logits.shape[1]):
            most = max(most, logits[i, j])
        for j in range(logits.shape[1]):
            total += math.exp(logits[i, j] - most)
        out[i] = math.log(total) + most - logits[i, labels[i]]


@cuda.jit
def online(logits, labels, out):
    i, most, total = cuda.grid(1) // 32, float32(-1e30), float32(0)
    for j in range(cuda.laneid, logits.shape[1], 32):
        new = max(most, logits[i, j])
        most, total = new, total * math.exp(most - new) + math.exp(logits[i, j] - new)
    for step in (16, 8, 4, 2, 1):
        other, part = cuda.shfl_xor_sync(FULL, most, step), cuda.shfl_xor_sync(FULL, total, step)
        new = max(most, other)
        most, total = new, total * math.exp(most - new) + part * math.exp(other - new)
    if cuda.laneid == 0:
        out[i] = math.log(total) + most - logits[i, labels[i]]


@cuda.jit(fastmath=True)
def by_block(logits, labels, out):
    whole, i, t = cuda.shared.array(1, float32), cuda.blockIdx.x, cuda.threadIdx.x
    own, total = logits[i, labels[i]], float32(0)
    if t == 0:
        whole[0] = 0
    cuda.syncthreads()
    for j in range(t, logits.shape[1], cuda.blockDim.x):
        total += math.exp(logits[i, j] - own)
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(FULL, total, step)
    if cuda.laneid == 0:
        cuda.atomic.add(whole, 0, total)
    cuda.syncthreads()
    if t == 0:
        out[i] = math.log(whole[0])


def family_cross_entropy(sizes=((256, 1000), (1024, 32000), (200_000, 100))):
    for n, classes in sizes:
        args, size = (noise(n, classes), integers(classes, n), zeros(n)), f"{n}x{classes}"
        yield size, "a thread a row", (by_thread, up(n, 128), 128, 0, args)
        yield size, "a warp a row", (online, n // 4, 128, 0, args)
        yield size, "a block a row", (by_block, n, 256, 0, args)
