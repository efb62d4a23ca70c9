"""Images: each pixel becomes the brightest of the 3x3 around it."""

import numpy as np
from numba import cuda
from timed_inputs import integers, up, zeros

SMALL = (21, 37)


@cuda.jit(device=True)
def brightest(image, y, x):
    best = image[y, x]
    for i in range(max(y - 1, 0), min(y + 2, image.shape[0])):
        for j in range(max(x - 1, 0), min(x + 2, image.shape[1])):
            best = max(best, image[i, j])
    return best


@cuda.jit
def along_rows(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = brightest(image, y, x)


@cuda.jit
def down_columns(image, out):
    y, x = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = brightest(image, y, x)


@cuda.jit
def sliding(image, out):
    x, top, (h, w) = cuda.grid(1), 16 * cuda.blockIdx.y, out.shape
    if x < w:
        left, right, y = max(x - 1, 0), min(x + 1, w - 1), max(top - 1, 0)
        above = max(image[y, left], image[y, x], image[y, right])
        here = max(image[top, left], image[top, x], image[top, right])
        for y in range(top, min(top + 16, h)):
            row = image[min(y + 1, h - 1)]
            below = max(row[left], row[x], row[right])
            out[y, x] = max(above, here, below)
            above, here = here, below


def family_dilate(sizes=((480, 640), (2160, 3840), (6000, 8000))):
    for h, w in sizes:
        args, size = (integers(256, h, w, dtype=np.uint8), zeros(h, w, dtype=np.uint8)), f"{h}x{w}"
        yield size, "along rows", (along_rows, (up(w, 32), up(h, 8)), (32, 8), 0, args)
        yield size, "down columns", (down_columns, (up(h, 16), up(w, 16)), (16, 16), 0, args)
        yield size, "sliding", (sliding, (up(w, 128), up(h, 16)), 128, 0, args)
