"""Sorting: one step of a bitonic network over global memory, on keys with values."""

import numpy as np
from numba import cuda
from timed_inputs import integers, zeros

SMALL = (11, 4, 16)


@cuda.jit
def by_element(pairs, apart, run, out):
    i = cuda.grid(1)
    other = i ^ apart
    wants_less = (i & run == 0) == (i < other)
    mine, theirs = pairs[i, 0], pairs[other, 0]
    source = other if (theirs < mine if wants_less else theirs > mine) else i
    out[i, 0], out[i, 1] = pairs[source, 0], pairs[source, 1]


@cuda.jit(device=True)
def exchange(pairs, n, apart, run, out):
    low = n // apart * 2 * apart + n % apart
    high = low + apart
    a, b = (pairs[low, 0], pairs[low, 1]), (pairs[high, 0], pairs[high, 1])
    if a[0] > b[0] if low & run == 0 else a[0] < b[0]:
        a, b = b, a
    out[low, 0], out[low, 1] = a
    out[high, 0], out[high, 1] = b


@cuda.jit
def by_pair(pairs, apart, run, out):
    exchange(pairs, cuda.grid(1), apart, run, out)


@cuda.jit
def grid_stride(pairs, apart, run, out):
    for n in range(cuda.grid(1), len(pairs) // 2, cuda.gridsize(1)):
        exchange(pairs, n, apart, run, out)


def family_bitonic_step(sizes=((16, 256, 1024), (22, 2, 64), (24, 1 << 20, 1 << 22))):
    for power, apart, run in sizes:
        n, size = 1 << power, f"2^{power}, {apart} apart"
        args = integers(2**30, n, 2), apart, run, zeros(n, 2, dtype=np.int32)
        yield size, "by element", (by_element, n // 256, 256, 0, args)
        yield size, "by pair", (by_pair, n // 2048, 1024, 0, args)
        yield size, "grid stride", (grid_stride, 128, 128, 0, args)
