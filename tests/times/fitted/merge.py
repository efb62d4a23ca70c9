"""Sorting: merge two sorted arrays into one."""

import numpy as np
from numba import cuda, int32
from timed_inputs import integers, up, zeros

SMALL = (700, 500)
TILE = 1024


@cuda.jit(device=True)
def split(a, b, k):
    """How many of the first k results come from a."""
    low, high = max(0, k - b.size), min(k, a.size)
    while low < high:
        middle = (low + high) // 2
        if a[middle] <= b[k - 1 - middle]:
            low = middle + 1
        else:
            high = middle
    return low


@cuda.jit(device=True)
def merge_run(a, b, first, count, out):
    if first < out.size:
        i = split(a, b, first)
        j = first - i
        for k in range(first, min(first + count, out.size)):
            if j >= b.size or (i < a.size and a[i] <= b[j]):
                out[k] = a[i]
                i += 1
            else:
                out[k] = b[j]
                j += 1


@cuda.jit(device=True)
def below(keys, key):
    low, high = 0, keys.size
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@cuda.jit
def by_rank(a, b, out):
    i = cuda.grid(1)
    if i < a.size:
        out[i + below(b, a[i])] = a[i]
    if i < b.size:
        out[i + below(a, b[i] + 1)] = b[i]


@cuda.jit
def by_path(a, b, each, out):
    merge_run(a, b, cuda.grid(1) * each, each, out)


@cuda.jit
def tiled(a, b, out):
    keys, merged = cuda.shared.array(TILE, int32), cuda.shared.array(TILE, int32)
    ends, t, first = cuda.shared.array(2, int32), cuda.threadIdx.x, cuda.blockIdx.x * TILE
    count = min(TILE, out.size - first)
    if t < 2:
        ends[t] = split(a, b, first + t * count)
    cuda.syncthreads()
    i, from_a = ends[0], ends[1] - ends[0]
    for k in range(t, count, 128):
        keys[k] = a[i + k] if k < from_a else b[first - i + k - from_a]
    cuda.syncthreads()
    merge_run(keys[:from_a], keys[from_a:count], t * 8, 8, merged[:count])
    cuda.syncthreads()
    for k in range(t, count, 128):
        out[first + k] = merged[k]


def family_merge(sizes=((30_000, 30_000), (4_000_000, 500_000), (2**24, 2**24))):
    for m, n in sizes:
        a, b = np.sort(integers(2**30, m)), np.sort(integers(2**30, n, seed=2))
        size, out = f"{m} and {n}", zeros(m + n, dtype=np.int32)
        yield size, "by rank", (by_rank, up(max(m, n), 256), 256, 0, (a, b, out))
        for each in (4, 32):
            yield (
                size,
                f"path of {each}",
                (by_path, up(m + n, 128 * each), 128, 0, (a, b, each, out)),
            )
        yield size, "shared tiles", (tiled, up(m + n, TILE), 128, 0, (a, b, out))
