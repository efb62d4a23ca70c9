"""Images: for each pixel, the depth of the nearest of many spheres."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, zeros

SMALL = (16, 16, 20)
MOST = 512


@cuda.jit(device=True)
def nearest(spheres, count, y, x):
    depth = float32(4)
    for i in range(count):
        dx, dy, radius = x - spheres[i, 0], y - spheres[i, 1], spheres[i, 3]
        inside = radius * radius - dx * dx - dy * dy
        if inside > 0:
            depth = min(depth, spheres[i, 2] - math.sqrt(inside))
    return depth


@cuda.jit
def direct(spheres, scale, out):
    x, y = cuda.grid(2)
    out[y, x] = nearest(spheres, len(spheres), float32(y) * scale, float32(x) * scale)


@cuda.jit
def in_doubles(spheres, scale, out):
    x, y = cuda.grid(2)
    out[y, x] = nearest(spheres, len(spheres), y * scale, x * scale)


@cuda.jit
def staged(spheres, scale, out):
    near = cuda.shared.array((MOST, 4), float32)
    for i in range(16 * cuda.threadIdx.y + cuda.threadIdx.x, spheres.size, 256):
        near[i // 4, i % 4] = spheres[i // 4, i % 4]
    cuda.syncthreads()
    x, y = cuda.grid(2)
    out[y, x] = nearest(near, len(spheres), float32(y) * scale, float32(x) * scale)


def family_ray_spheres(sizes=((256, 256, 20), (1024, 1024, 500), (2160, 3840, 60))):
    for h, w, count in sizes:
        args = noise(count, 4) * np.float32([1, 1, 1, 0.15]), np.float32(1 / w), zeros(h, w)
        size, grid = f"{h}x{w}, {count} spheres", (w // 16, h // 16)
        yield size, "direct", (direct, grid, (16, 16), 0, args)
        yield size, "float64", (in_doubles, grid, (16, 16), 0, args)
        yield size, "shared spheres", (staged, grid, (16, 16), 0, args)
