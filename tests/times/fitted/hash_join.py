"""Databases: look up keys in a hash table, which holds about half of them."""

import numpy as np
from numba import cuda
from timed_inputs import integers, up, zeros

SMALL = (8, 500)
EMPTY, MULTIPLIER = -1, 2654435761


@cuda.jit(device=True)
def home(key, bits):
    return ((key * MULTIPLIER) & 0xFFFFFFFF) >> (32 - bits)


@cuda.jit
def probing(keys, values, bits, wanted, out):
    i = cuda.grid(1)
    if i < out.size:
        key = wanted[i]
        slot = home(key, bits)
        while keys[slot] != key and keys[slot] != EMPTY:
            slot += 1
        out[i] = values[slot]


@cuda.jit
def probing_pairs(pairs, bits, wanted, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        key = wanted[i]
        for slot in range(home(key, bits), pairs.shape[0]):
            if pairs[slot, 0] == key or pairs[slot, 0] == EMPTY:
                out[i] = pairs[slot, 1]
                break


@cuda.jit
def chains(heads, links, keys, values, bits, wanted, out):
    i = cuda.grid(1)
    if i < out.size:
        key = wanted[i]
        row = heads[home(key, bits)]
        while row != EMPTY and keys[row] != key:
            row = links[row]
        out[i] = EMPTY if row == EMPTY else values[row]


def family_hash_join(sizes=((14, 50_000), (19, 16_000_000), (23, 8_000_000))):
    for bits, n in sizes:
        rows = 2**bits * 6 // 10
        known = np.cumsum(1 + integers(200, 2 * rows), dtype=np.int32)
        keys, values = known[:rows], integers(10**6, rows, seed=2)
        homes = (keys.astype(np.int64) * MULTIPLIER & 0xFFFFFFFF) >> (32 - bits)
        homes, order = np.divmod(np.sort(homes * rows + np.arange(rows)), rows)
        # The table does not wrap: it has a tail, which ends in an empty slot.
        slots = np.maximum.accumulate(homes - np.arange(rows)) + np.arange(rows)
        pairs = np.full((max(2**bits, slots[-1] + 1) + 1, 2), EMPTY, np.int32)
        pairs[slots, 0], pairs[slots, 1] = keys[order], values[order]
        heads, links = np.full(2**bits, EMPTY, np.int32), np.full(rows, EMPTY, np.int32)
        follows = np.concatenate([[False], homes[1:] == homes[:-1]])
        heads[homes[~follows]] = order[~follows]
        links[order[:-1][follows[1:]]] = order[follows]
        rest = bits, known[integers(2 * rows, n, seed=3)], zeros(n, dtype=np.int32)
        size, grid = f"{n} in {rows}", up(n, 256)
        yield size, "linear probing", (probing, grid, 256, 0, (*pairs.T.copy(), *rest))
        yield size, "pairs, grid stride", (probing_pairs, min(grid, 1024), 256, 0, (pairs, *rest))
        yield size, "chains", (chains, grid, 256, 0, (heads, links, keys, values, *rest))
