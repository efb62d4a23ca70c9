"""Physics: the forces in a cloth, where springs tie each point to its eight neighbours."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = 32


@cuda.jit(device=True)
def pull(a, b, rest):
    dx, dy, dz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    length = math.sqrt(dx * dx + dy * dy + dz * dz)
    f = float32(10) * (length - rest) / length
    return f * dx, f * dy, f * dz


@cuda.jit(device=True)
def gather(points, i, j, y, x, out):
    """The force on point (y, x) of the cloth, which is at points[i, j]."""
    fx = fy = fz = float32(0)
    for di in range(-1, 2):
        for dj in range(-1, 2):
            if (di != 0 or dj != 0) and 0 <= y + di < out.shape[0] and 0 <= x + dj < out.shape[1]:
                rest = float32(math.sqrt(2.0)) if di != 0 and dj != 0 else float32(1)
                f = pull(points[i, j], points[i + di, j + dj], rest)
                fx, fy, fz = fx + f[0], fy + f[1], fz + f[2]
    out[y, x, 0], out[y, x, 1], out[y, x, 2] = fx, fy, fz


@cuda.jit
def by_point(points, out):
    x, y = cuda.grid(2)
    gather(points, y, x, y, x, out)


@cuda.jit
def tiled(points, out):
    tile, n = cuda.shared.array((18, 18, 3), float32), points.shape[0]
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 16, cuda.blockIdx.y * 16
    for k in range(ty * 16 + tx, 18 * 18, 256):
        i, j = k // 18, k % 18
        if 0 < top + i <= n and 0 < left + j <= n:
            for axis in range(3):
                tile[i, j, axis] = points[top + i - 1, left + j - 1, axis]
    cuda.syncthreads()
    gather(tile, ty + 1, tx + 1, top + ty, left + tx, out)


@cuda.jit
def by_spring(points, ends, rests, out):
    k, n = cuda.grid(1), points.shape[0]
    if k < rests.size:
        ay, ax, by, bx = ends[k, 0] // n, ends[k, 0] % n, ends[k, 1] // n, ends[k, 1] % n
        f = pull(points[ay, ax], points[by, bx], rests[k])
        for axis in range(3):
            cuda.atomic.add(out, (ay, ax, axis), f[axis])
            cuda.atomic.add(out, (by, bx, axis), -f[axis])


def family_cloth(sizes=(192, 1024, 1792)):
    for n in sizes:
        points, at = 0.4 * noise(n, n, 3), np.arange(n * n, dtype=np.int32).reshape(n, n)
        points[..., 0] += at % n
        points[..., 1] += at // n
        straight = (at[:, :-1], at[:, 1:]), (at[:-1], at[1:])
        slanting = (at[:-1, :-1], at[1:, 1:]), (at[:-1, 1:], at[1:, :-1])
        ends = np.concatenate([np.stack(p, axis=-1).reshape(-1, 2) for p in straight + slanting])
        rests = np.repeat(np.float32([1, math.sqrt(2)]), [2 * n * (n - 1), 2 * (n - 1) ** 2])
        args, grid = (points, zeros(n, n, 3)), (n // 16, n // 16)
        yield n, "a thread a point", (by_point, (n // 32, n // 4), (32, 4), 0, args)
        yield n, "shared tile", (tiled, grid, (16, 16), 0, args)
        args = points, ends, rests, zeros(n, n, 3)
        yield n, "a thread a spring", (by_spring, up(rests.size, 256), 256, 0, args)
