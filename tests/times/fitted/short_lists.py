"""Sorting: many lists of up to 32 keys, each of its own length."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import FULL, integers, noise, up, zeros

SMALL = (40, 32)


@cuda.jit
def insertion(starts, keys, out):
    which = cuda.grid(1)
    if which < starts.size - 1:
        first = starts[which]
        for i in range(first, starts[which + 1]):
            key, j = keys[i], i
            while j > first and out[j - 1] > key:
                out[j] = out[j - 1]
                j -= 1
            out[j] = key


@cuda.jit
def selection(starts, keys, out):
    mine, which = cuda.local.array(32, float32), cuda.grid(1)
    if which < starts.size - 1:
        first, count = starts[which], starts[which + 1] - starts[which]
        for i in range(count):
            mine[i] = keys[first + i]
        for i in range(count):
            least = i
            for j in range(i + 1, count):
                if mine[j] < mine[least]:
                    least = j
            out[first + i] = mine[least]
            mine[least] = mine[i]


@cuda.jit
def by_key(starts, owners, keys, out):
    i = cuda.grid(1)
    if i < keys.size:
        key, first, rank = keys[i], starts[owners[i]], 0
        for j in range(first, starts[owners[i] + 1]):
            if keys[j] < key or (keys[j] == key and j < i):
                rank += 1
        out[first + rank] = key


@cuda.jit
def by_warp(starts, keys, out):
    which, lane = cuda.grid(1) // 32, cuda.laneid
    if which < starts.size - 1:
        i, end = starts[which] + lane, starts[which + 1]
        key = keys[i] if i < end else float32(math.inf)
        for stage in range(1, 6):
            for bit in range(stage - 1, -1, -1):
                other = cuda.shfl_xor_sync(FULL, key, 1 << bit)
                if (lane >> stage) & 1 == (lane >> bit) & 1:
                    key = min(key, other)
                else:
                    key = max(key, other)
        if i < end:
            out[i] = key


def family_short_lists(sizes=((4000, 12), (400_000, 32), (2_000_000, 8))):
    for n, longest in sizes:
        lengths = 1 + integers(longest, n)
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        owners = np.repeat(np.arange(n, dtype=np.int32), lengths)
        size, rest = f"{n} of up to {longest}", (noise(owners.size), zeros(owners.size))
        yield size, "insertion", (insertion, up(n, 128), 128, 0, (starts, *rest))
        yield size, "local selection", (selection, up(n, 128), 128, 0, (starts, *rest))
        yield (
            size,
            "a thread a key",
            (by_key, up(owners.size, 256), 256, 0, (starts, owners, *rest)),
        )
        yield size, "a warp a list", (by_warp, up(n, 8), 256, 0, (starts, *rest))
