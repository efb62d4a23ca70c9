"""Physics: many paths of the Lorenz system, by the midpoint rule."""

from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (100, 5)
SIGMA, RHO, BETA, DT, HALF = (float32(x) for x in (10, 28, 8 / 3, 0.002, 0.001))


@cuda.jit(device=True)
def slope(x, y, z):
    return SIGMA * (y - x), x * (RHO - z) - y, x * y - BETA * z


@cuda.jit(device=True)
def moved(x, y, z):
    dx, dy, dz = slope(x, y, z)
    dx, dy, dz = slope(x + HALF * dx, y + HALF * dy, z + HALF * dz)
    return x + DT * dx, y + DT * dy, z + DT * dz


@cuda.jit
def in_registers(starts, steps, out):
    i = cuda.grid(1)
    if i < len(out):
        x, y, z = starts[i, 0], starts[i, 1], starts[i, 2]
        for _ in range(steps):
            x, y, z = moved(x, y, z)
        out[i, 0], out[i, 1], out[i, 2] = x, y, z


@cuda.jit
def with_history(starts, history, out):
    i = cuda.grid(1)
    if i < len(out):
        x, y, z = starts[i, 0], starts[i, 1], starts[i, 2]
        for step in range(history.shape[1]):
            x, y, z = moved(x, y, z)
            history[i, step] = x
        out[i, 0], out[i, 1], out[i, 2] = x, y, z


def family_lorenz(sizes=((1000, 5000), (40_000, 500), (1_000_000, 30))):
    for n, steps in sizes:
        starts, out, size = noise(n, 3), zeros(n, 3), f"{n} paths, {steps} steps"
        doubles = starts.astype(float), steps, out.astype(float)
        yield size, "float32", (in_registers, up(n, 128), 128, 0, (starts, steps, out))
        yield size, "float64", (in_registers, up(n, 128), 128, 0, doubles)
        yield size, "with history", (with_history, up(n, 64), 64, 0, (starts, zeros(n, steps), out))
