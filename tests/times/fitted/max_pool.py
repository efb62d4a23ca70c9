"""Machine learning: the largest of each 3x3 window, with a stride of two and a border of one."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (2, 4, 12)
IN_ANY_ORDER = True  # Each variant writes its own layout.


@cuda.jit(device=True)
def largest(plane, y, x):
    top = float32(-math.inf)
    for i in range(max(2 * y - 1, 0), min(2 * y + 2, plane.shape[0])):
        for j in range(max(2 * x - 1, 0), min(2 * x + 2, plane.shape[1])):
            top = max(top, float32(plane[i, j]))
    return top


@cuda.jit
def flat(images, out):
    i, channels, side = cuda.grid(1), images.shape[1], images.shape[2] // 2
    if i < out.size:
        x, y = i % side, i // side % side
        c, n = i // (side * side) % channels, i // (side * side * channels)
        out[i] = largest(images[n, c], y, x)


@cuda.jit
def over_channels(images, out):
    x, y, n = cuda.grid(3)
    channels, side = images.shape[1], images.shape[2] // 2
    if x < side and y < side:
        for c in range(channels):
            out[((n * channels + c) * side + y) * side + x] = largest(images[n, c], y, x)


@cuda.jit
def channels_last(images, out):
    x, y, n = cuda.blockIdx.x, cuda.blockIdx.y, cuda.blockIdx.z
    c, channels, side = cuda.threadIdx.x, images.shape[3], images.shape[1] // 2
    out[((n * side + y) * side + x) * channels + c] = largest(images[n, :, :, c], y, x)


def family_max_pool(sizes=((2, 32, 56), (32, 64, 112), (128, 256, 28))):
    for batch, channels, side in sizes:
        halves, half = noise(batch, channels, side, side).astype(np.float16), side // 2
        images, out = halves.astype(np.float32), zeros(halves.size // 4)
        size, tiles = f"{batch}x{channels}x{side}x{side}", (up(half, 16), up(half, 16), batch)
        yield size, "flat index", (flat, up(out.size, 256), 256, 0, (images, out))
        yield size, "loop over channels", (over_channels, tiles, (16, 16, 1), 0, (images, out))
        for source in (images, halves):
            args = source.transpose(0, 2, 3, 1).copy(), zeros(out.size, dtype=source.dtype)
            launch = channels_last, (half, half, batch), channels, 0, args
            yield size, f"channels last, {source.dtype}", launch
