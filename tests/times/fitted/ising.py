"""Physics: a Metropolis update of the black squares of an Ising lattice."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import integers, noise, zeros

SMALL = 64
BETA = 0.44


@cuda.jit
def every_site(spins, draws, out):
    x, y = cuda.grid(2)
    n = spins.shape[0]
    if (x + y) % 2 == 0:
        spin = spins[y, x]
        near = spins[(y - 1) % n, x] + spins[(y + 1) % n, x]
        near += spins[y, (x - 1) % n] + spins[y, (x + 1) % n]
        cost = 2 * spin * near
        if cost <= 0 or draws[y, x // 2] < math.exp(-BETA * cost):
            spin = -spin
        out[y, x // 2] = spin


@cuda.jit(device=True)
def neighbours(white, y, x):
    rows, columns = white.shape
    above, below = y - 1 if y > 0 else rows - 1, y + 1 if y + 1 < rows else 0
    left, right = x - 1 if x > 0 else columns - 1, x + 1 if x + 1 < columns else 0
    return white[above, x] + white[y, x] + white[below, x] + white[y, right if y & 1 else left]


@cuda.jit
def two_colours(black, white, draws, out):
    i = cuda.grid(1)
    y, x = i // black.shape[1], i % black.shape[1]
    spin = black[y, x]
    chance = math.exp(float32(-2 * BETA) * float32(spin * neighbours(white, y, x)))
    out[y, x] = -spin if draws[y, x] < chance else spin


@cuda.jit
def with_table(black, white, draws, out):
    chances, t = cuda.shared.array(9, float32), cuda.threadIdx.x
    if t < 9:
        chances[t] = math.exp(-2 * BETA * (t - 4))
    cuda.syncthreads()
    y = cuda.blockIdx.x
    for x in range(t, black.shape[1], cuda.blockDim.x):
        spin = black[y, x]
        out[y, x] = -spin if draws[y, x] < chances[spin * neighbours(white, y, x) + 4] else spin


def family_ising(sizes=(512, 2048, 6144)):
    for n in sizes:
        spins = 2 * integers(2, n, n, dtype=np.int8) - 1
        is_black = np.tile(np.eye(2, dtype=bool), (n // 2, n // 2))
        colours = spins[is_black].reshape(n, -1), spins[~is_black].reshape(n, -1)
        rest, grid = (noise(n, n // 2), zeros(n, n // 2, dtype=np.int8)), (n // 16, n // 16)
        yield n, "every site, int32", (every_site, grid, (16, 16), 0, (np.int32(spins), *rest))
        yield n, "two colours", (two_colours, n * n // 256, 128, 0, (*colours, *rest))
        yield n, "a block a row, table", (with_table, n, 256, 0, (*colours, *rest))
