"""Machine learning: the sums and sums of squares of each channel, for batch normalisation."""

from numba import cuda, float32
from timed_inputs import FULL, noise, up, zeros

SMALL = (2, 3, 49)


@cuda.jit
def by_channel(x, out):
    sums, c, t = cuda.shared.array((2, 256), float32), cuda.blockIdx.x, cuda.threadIdx.x
    total = squares = float32(0)
    for i in range(t, x.shape[0] * x.shape[2], 256):
        value = x[i // x.shape[2], c, i % x.shape[2]]
        total += value
        squares += value * value
    sums[0, t], sums[1, t], half = total, squares, 128
    while half:
        cuda.syncthreads()
        if t < half:
            sums[0, t] += sums[0, t + half]
            sums[1, t] += sums[1, t + half]
        half //= 2
    if t == 0:
        out[c, 0], out[c, 1] = sums[0, 0], sums[1, 0]


@cuda.jit
def by_plane(x, out):
    c, n = cuda.blockIdx.x, cuda.blockIdx.y
    total = squares = float32(0)
    for value in x[n, c, cuda.threadIdx.x :: cuda.blockDim.x]:
        total += value
        squares += value * value
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(FULL, total, step)
        squares += cuda.shfl_down_sync(FULL, squares, step)
    if cuda.laneid == 0:
        cuda.atomic.add(out, (c, 0), total)
        cuda.atomic.add(out, (c, 1), squares)


@cuda.jit
def by_position(x, out):
    i, c = cuda.grid(2)
    if i < x.shape[2]:
        total = squares = 0.0
        for n in range(len(x)):
            total += x[n, c, i]
            squares += x[n, c, i] ** 2
        cuda.atomic.add(out, (c, 0), total)
        cuda.atomic.add(out, (c, 1), squares)


def family_batch_norm(sizes=((16, 32, 784), (32, 64, 12544), (128, 1024, 196))):
    for n, channels, pixels in sizes:
        args, size = (noise(n, channels, pixels), zeros(channels, 2)), f"{n}x{channels}x{pixels}"
        yield size, "a block a channel", (by_channel, channels, 256, 0, args)
        yield size, "a block a plane", (by_plane, (channels, n), 64, 0, args)
        yield size, "by position", (by_position, (up(pixels, 128), channels), 128, 0, args)
