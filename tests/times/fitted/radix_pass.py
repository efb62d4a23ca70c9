"""Sorting: one stable pass of a radix sort, given where each tile's digits start."""

import numpy as np
from numba import cuda, int32
from timed_inputs import FULL, integers, zeros

SMALL = 4096
SHIFT, DIGITS = 8, 16


@cuda.jit(device=True)
def digit_of(key):
    return (key >> SHIFT) & (DIGITS - 1)


@cuda.jit
def serial(keys, starts, out):
    places, tile = cuda.local.array(DIGITS, int32), cuda.grid(1)
    for digit in range(DIGITS):
        places[digit] = starts[digit, tile]
    for i in range(tile * 32, tile * 32 + 32):
        digit = digit_of(keys[i])
        out[places[digit]] = keys[i]
        places[digit] += 1


@cuda.jit
def count_earlier(keys, starts, out):
    digits, t, key = cuda.shared.array(256, int32), cuda.threadIdx.x, keys[cuda.grid(1)]
    digit = digits[t] = digit_of(key)
    cuda.syncthreads()
    rank = 0
    for i in range(t):
        if digits[i] == digit:
            rank += 1
    out[starts[digit, cuda.blockIdx.x] + rank] = key


@cuda.jit
def ballots(keys, starts, out):
    counts, t, key = cuda.shared.array((8, DIGITS), int32), cuda.threadIdx.x, keys[cuda.grid(1)]
    warp, lane, digit, peers = t // 32, t % 32, digit_of(key), FULL
    if lane < DIGITS:
        counts[warp, lane] = 0
    for bit in range(4):
        mine = (digit >> bit) & 1
        votes = cuda.ballot_sync(FULL, mine == 1)
        peers &= votes if mine else ~votes
    rank = cuda.popc(peers & ((1 << lane) - 1))
    cuda.syncwarp()
    if rank == 0:
        counts[warp, digit] = cuda.popc(peers)
    cuda.syncthreads()
    for earlier in range(warp):
        rank += counts[earlier, digit]
    out[starts[digit, cuda.blockIdx.x] + rank] = key


@cuda.jit
def matching(keys, starts, out):
    i = cuda.grid(1)
    digit = digit_of(keys[i])
    peers = cuda.match_any_sync(FULL, digit)
    out[starts[digit, i // 32] + cuda.popc(peers & ((1 << cuda.laneid) - 1))] = keys[i]


def digit_starts(keys, tile):
    tiles = keys.size // tile
    bins = (keys >> SHIFT) % DIGITS * tiles + np.arange(keys.size) // tile
    counts = np.bincount(bins, minlength=DIGITS * tiles)
    return (np.cumsum(counts) - counts).astype(np.int32).reshape(DIGITS, tiles)


def family_radix_pass(sizes=(2**16, 2**21, 2**24)):
    for n in sizes:
        keys, out = integers(2**31, n), zeros(n, dtype=np.int32)
        fine, coarse = ((keys, digit_starts(keys, tile), out) for tile in (32, 256))
        yield n, "a thread a tile", (serial, n // 4096, 128, 0, fine)
        yield n, "count earlier keys", (count_earlier, n // 256, 256, 0, coarse)
        yield n, "ballots", (ballots, n // 256, 256, 0, coarse)
        yield n, "match in a warp", (matching, n // 256, 256, 0, fine)
