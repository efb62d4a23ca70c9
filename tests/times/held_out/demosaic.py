"""Images: fill in the two colours that each pixel of a camera's sensor lacks."""

import numpy as np
from numba import cuda, float32
from timed_inputs import integers, up, zeros

SMALL = (16, 64)


@cuda.jit(device=True)
def colours(raw, y, x, row, column):
    """`row` and `column` say whether y and x are odd. `raw` has a border."""
    own = float32(raw[y + 1, x + 1])
    across = float32(raw[y + 1, x] + raw[y + 1, x + 2]) * float32(0.5)
    down = float32(raw[y, x + 1] + raw[y + 2, x + 1]) * float32(0.5)
    if row != column:
        return (down, own, across) if row else (across, own, down)
    corners = float32(raw[y, x] + raw[y, x + 2] + raw[y + 2, x] + raw[y + 2, x + 2]) * float32(0.25)
    green = (across + down) * float32(0.5)
    return (corners, green, own) if row else (own, green, corners)


@cuda.jit
def by_pixel(raw, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x, 0], out[y, x, 1], out[y, x, 2] = colours(raw, y, x, y % 2, x % 2)


@cuda.jit
def by_square(raw, out):
    column, row = cuda.grid(2)
    if 2 * row < out.shape[0] and 2 * column < out.shape[1]:
        for i in range(2):
            for j in range(2):
                y, x = 2 * row + i, 2 * column + j
                out[y, x, 0], out[y, x, 1], out[y, x, 2] = colours(raw, y, x, i, j)


@cuda.jit
def by_value(raw, out):
    i, (h, w, _) = cuda.grid(1), out.shape
    if i < h * w * 3:
        y, x, channel = i // (3 * w), i // 3 % w, i % 3
        out[y, x, channel] = colours(raw, y, x, y % 2, x % 2)[channel]


def family_demosaic(sizes=((480, 640), (1944, 2592), (3000, 4000))):
    for h, w in sizes:
        args, size = (integers(4096, h + 2, w + 2, dtype=np.uint16), zeros(h, w, 3)), f"{h}x{w}"
        yield size, "by pixel", (by_pixel, (up(w, 32), up(h, 8)), (32, 8), 0, args)
        yield size, "by square", (by_square, (up(w, 32), up(h, 32)), (16, 16), 0, args)
        yield size, "by value", (by_value, up(h * w * 3, 256), 256, 0, args)
