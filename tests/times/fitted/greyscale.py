"""Images: turn a colour picture of bytes into a grey one."""

import numpy as np
from numba import cuda
from timed_inputs import integers, up, zeros

SMALL = (20, 48)


@cuda.jit(device=True)
def luma(red, green, blue):
    return (77 * red + 150 * green + 29 * blue) >> 8


@cuda.jit
def interleaved(image, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        red, green, blue = image[y, x, 0], image[y, x, 1], image[y, x, 2]
        out[y, x] = int(0.30078125 * red + 0.5859375 * green + 0.11328125 * blue)


@cuda.jit
def planar(planes, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = luma(planes[0, y, x], planes[1, y, x], planes[2, y, x])


@cuda.jit
def packed(words, out):
    left, top = cuda.grid(2)
    across, down = cuda.gridsize(2)
    for y in range(top, out.shape[0], down):
        for x in range(left, out.shape[1], across):
            word = words[y, x]
            out[y, x] = luma(word & 255, (word >> 8) & 255, (word >> 16) & 255)


@cuda.jit
def by_row(image, out):
    y = cuda.grid(1)
    if y < out.shape[0]:
        for x in range(out.shape[1]):
            out[y, x] = luma(image[y, x, 0], image[y, x, 1], image[y, x, 2])


def family_greyscale(sizes=((256, 256), (2160, 3840), (6144, 4096))):
    for h, w in sizes:
        rgba, out = integers(256, h, w, 4, dtype=np.uint8), zeros(h, w, dtype=np.uint8)
        image, words = rgba[..., :3].copy(), rgba.view(np.uint32).reshape(h, w)
        planes, size = image.transpose(2, 0, 1).copy(), f"{h}x{w}"
        few = min(up(w, 32), 32), min(up(h, 8), 32)
        yield size, "interleaved", (interleaved, (up(w, 32), up(h, 32)), (32, 32), 0, (image, out))
        yield size, "planes", (planar, (up(w, 128), h), (128, 1), 0, (planes, out))
        yield size, "words, grid stride", (packed, few, (32, 8), 0, (words, out))
        yield size, "a thread a row", (by_row, up(h, 32), 32, 0, (image, out))
