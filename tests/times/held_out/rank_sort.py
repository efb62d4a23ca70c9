"""Sorting: a key's place is the number of keys that go before it."""

from numba import cuda, float32, int32
from timed_inputs import FULL, noise, zeros

SMALL = 256


@cuda.jit
def direct(keys, out):
    i, rank = cuda.grid(1), 0
    for j in range(keys.size):
        if keys[j] < keys[i] or (keys[j] == keys[i] and j < i):
            rank += 1
    out[rank] = keys[i]


@cuda.jit
def tiled(keys, out):
    tile, i, rank = cuda.shared.array(128, float32), cuda.grid(1), 0
    key = keys[i]
    for start in range(0, keys.size, 128):
        tile[cuda.threadIdx.x] = keys[start + cuda.threadIdx.x]
        cuda.syncthreads()
        for j in range(128):
            rank += (tile[j] < key) | ((tile[j] == key) & (start + j < i))
        cuda.syncthreads()
    out[rank] = key


@cuda.jit
def by_warp(keys, out):
    i, rank = cuda.grid(1) // 32, 0
    key = keys[i]
    for j in range(cuda.laneid, keys.size, 32):
        goes_before = (keys[j] < key) | ((keys[j] == key) & (j < i))
        rank += cuda.popc(int32(cuda.ballot_sync(FULL, goes_before)))
    if cuda.laneid == 0:
        out[rank] = key


def family_rank_sort(sizes=(1024, 12_800, 65_536)):
    for n in sizes:
        args = noise(n), zeros(n)
        yield n, "direct", (direct, n // 128, 128, 0, args)
        yield n, "shared tiles", (tiled, n // 128, 128, 0, args)
        yield n, "a warp a key", (by_warp, n // 8, 256, 0, args)
