"""Images: a blur that keeps edges, since it weighs neighbours by their likeness too."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, zeros

SMALL = (8, 32, 2)


@cuda.jit
def textbook(image, radius, out):
    x, y = cuda.grid(2)
    centre, total, weights = image[y + radius, x + radius], 0.0, 0.0
    for i in range(-radius, radius + 1):
        for j in range(-radius, radius + 1):
            value = image[y + radius + i, x + radius + j]
            weight = math.exp(-(i * i + j * j) / 8 - (value - centre) ** 2 * 4)
            total += weight * value
            weights += weight
    out[y, x] = total / weights


@cuda.jit(device=True)
def smoothed(image, nearness, y, x):
    side = len(nearness)
    centre, total, weights = image[y + side // 2, x + side // 2], float32(0), float32(0)
    for i in range(side):
        for j in range(side):
            value = image[y + i, x + j]
            weight = nearness[i, j] * math.exp(float32(-4) * (value - centre) * (value - centre))
            total += weight * value
            weights += weight
    return total / weights


@cuda.jit(fastmath=True)
def with_table(image, nearness, out):
    x, y = cuda.grid(2)
    out[y, x] = smoothed(image, nearness, y, x)


@cuda.jit
def tiled(image, nearness, out):
    tile, extra = cuda.shared.array((16, 40), float32), len(nearness) - 1
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    for i in range(ty, 8 + extra, 8):
        for j in range(tx, 32 + extra, 32):
            tile[i, j] = image[y - ty + i, x - tx + j]
    cuda.syncthreads()
    out[y, x] = smoothed(tile, nearness, ty, tx)


def family_bilateral(sizes=((256, 256, 2), (1080, 1920, 4), (2160, 3840, 1))):
    for h, w, radius in sizes:
        image, out = noise(h + 2 * radius, w + 2 * radius), zeros(h, w)
        squares = np.arange(-radius, radius + 1, dtype=np.float32) ** 2
        args, grid = (image, np.exp(-(squares + squares[:, None]) / 8), out), (w // 32, h // 8)
        size = f"{h}x{w}, radius {radius}"
        yield size, "Python floats", (textbook, grid, (32, 8), 0, (image, radius, out))
        yield size, "table", (with_table, grid, (32, 8), 0, args)
        yield size, "shared tile", (tiled, grid, (32, 8), 0, args)
