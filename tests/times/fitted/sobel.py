"""Images: the strength of the edges in a picture of bytes, by Sobel's operator."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import integers, up, zeros

SMALL = (20, 40)


@cuda.jit(device=True)
def pixel(image, y, x):
    height, width = image.shape
    return float32(image[min(max(y, 0), height - 1), min(max(x, 0), width - 1)])


@cuda.jit(device=True)
def three(image, y, x):
    return pixel(image, y, x - 1), pixel(image, y, x), pixel(image, y, x + 1)


@cuda.jit(device=True)
def strength(above, level, below):
    two = float32(2)
    gx = above[2] - above[0] + two * (level[2] - level[0]) + below[2] - below[0]
    gy = below[0] - above[0] + two * (below[1] - above[1]) + below[2] - above[2]
    return math.sqrt(gx * gx + gy * gy)


@cuda.jit
def direct(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = strength(three(image, y - 1, x), three(image, y, x), three(image, y + 1, x))


@cuda.jit
def row_first(image, out):
    y, x = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = strength(three(image, y - 1, x), three(image, y, x), three(image, y + 1, x))


@cuda.jit
def tiled(image, out):
    tile = cuda.shared.array((10, 34), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 32, cuda.blockIdx.y * 8
    for k in range(ty * 32 + tx, 340, 256):
        tile[k // 34, k % 34] = pixel(image, top + k // 34 - 1, left + k % 34 - 1)
    cuda.syncthreads()
    if top + ty < out.shape[0] and left + tx < out.shape[1]:
        above = tile[ty, tx], tile[ty, tx + 1], tile[ty, tx + 2]
        level = tile[ty + 1, tx], tile[ty + 1, tx + 1], tile[ty + 1, tx + 2]
        below = tile[ty + 2, tx], tile[ty + 2, tx + 1], tile[ty + 2, tx + 2]
        out[top + ty, left + tx] = strength(above, level, below)


@cuda.jit
def sliding(image, out):
    x, top = cuda.grid(1), cuda.blockIdx.y * 16
    if x < out.shape[1]:
        above, level = three(image, top - 1, x), three(image, top, x)
        for y in range(top, min(top + 16, out.shape[0])):
            below = three(image, y + 1, x)
            out[y, x] = strength(above, level, below)
            above, level = level, below


def family_sobel(sizes=((480, 640), (2160, 3840), (6000, 8000))):
    for h, w in sizes:
        size, args = f"{h}x{w}", (integers(256, h, w, dtype=np.uint8), zeros(h, w))
        yield size, "direct", (direct, (up(w, 16), up(h, 16)), (16, 16), 0, args)
        yield size, "row first", (row_first, (up(h, 16), up(w, 16)), (16, 16), 0, args)
        yield size, "shared tile", (tiled, (up(w, 32), up(h, 8)), (32, 8), 0, args)
        yield size, "sliding window", (sliding, (up(w, 128), up(h, 16)), 128, 0, args)
