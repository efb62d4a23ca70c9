"""Graphs: shorten the paths between all pairs, by way of a few more vertices."""

from numba import cuda, float32
from timed_inputs import noise, zeros

SMALL = (32, 16)


@cuda.jit
def direct(lengths, ways, out):
    j, i = cuda.grid(2)
    best = lengths[i, j]
    for k in range(ways):
        best = min(best, lengths[i, k] + lengths[k, j])
    out[i, j] = best


@cuda.jit
def in_memory(lengths, ways, out):
    i, j = cuda.grid(2)
    out[i, j] = lengths[i, j]
    for k in range(ways):
        if lengths[i, k] + lengths[k, j] < out[i, j]:
            out[i, j] = lengths[i, k] + lengths[k, j]


@cuda.jit
def tiled(lengths, ways, out):
    there, back = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
    (j, i), x, y = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
    best = lengths[i, j]
    for start in range(0, ways, 16):
        there[y, x], back[y, x] = lengths[i, start + x], lengths[start + y, j]
        cuda.syncthreads()
        for k in range(16):
            best = min(best, there[y, k] + back[k, x])
        cuda.syncthreads()
    out[i, j] = best


def family_floyd(sizes=((256, 256), (1600, 64), (4096, 16))):
    for n, ways in sizes:
        args, size = (noise(n, n), ways, zeros(n, n)), f"{n} vertices, by way of {ways}"
        yield size, "direct", (direct, (n // 32, n // 8), (32, 8), 0, args)
        yield size, "down columns", (in_memory, (n // 16, n // 16), (16, 16), 0, args)
        yield size, "shared tiles", (tiled, (n // 16, n // 16), (16, 16), 0, args)
