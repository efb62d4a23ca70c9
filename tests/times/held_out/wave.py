"""Physics: a step of the wave equation in three dimensions, to fourth order."""

from numba import cuda, float32
from timed_inputs import noise, zeros

SMALL = (32, 8, 32)
OWN, NEAR, FAR = float32(-7.5), float32(4 / 3), float32(-1 / 12)


@cuda.jit(device=True)
def step(u, before, speed, z, y, x, column, out):
    """`u` has a border of two, and `column` is its five values along z."""
    k, j, i = z + 2, y + 2, x + 2
    near = u[k, j, i - 1] + u[k, j, i + 1] + u[k, j - 1, i] + u[k, j + 1, i] + column[1] + column[3]
    far = u[k, j, i - 2] + u[k, j, i + 2] + u[k, j - 2, i] + u[k, j + 2, i] + column[0] + column[4]
    curve = OWN * column[2] + NEAR * near + FAR * far
    out[z, y, x] = column[2] + column[2] - before[z, y, x] + speed[z, y, x] * curve


@cuda.jit(device=True)
def column_at(u, z, j, i):
    return u[z, j, i], u[z + 1, j, i], u[z + 2, j, i], u[z + 3, j, i], u[z + 4, j, i]


@cuda.jit
def by_point(u, before, speed, out):
    x, y, z = cuda.grid(3)
    step(u, before, speed, z, y, x, column_at(u, z, y + 2, x + 2), out)


@cuda.jit
def axes_swapped(u, before, speed, out):
    z, y, x = cuda.grid(3)
    step(u, before, speed, z, y, x, column_at(u, z, y + 2, x + 2), out)


@cuda.jit
def marching(u, before, speed, out):
    x, y = cuda.grid(2)
    _, a, b, c, d = column_at(u, -1, y + 2, x + 2)
    for z in range(len(out)):
        e = u[z + 4, y + 2, x + 2]
        step(u, before, speed, z, y, x, (a, b, c, d, e), out)
        a, b, c, d = b, c, d, e


def family_wave(sizes=((64, 64, 64), (256, 256, 256), (32, 512, 1024))):
    for d, h, w in sizes:
        args = noise(d + 4, h + 4, w + 4), noise(d, h, w, seed=1), noise(d, h, w), zeros(d, h, w)
        size = f"{d}x{h}x{w}"
        yield size, "by point", (by_point, (w // 32, h // 4, d // 2), (32, 4, 2), 0, args)
        yield size, "axes swapped", (axes_swapped, (d // 8, h // 8, w // 8), (8, 8, 8), 0, args)
        yield size, "marching", (marching, (w // 32, h // 8), (32, 8), 0, args)
