"""Physics: many implicit steps of diffusion along a line, each a system with three diagonals."""

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (10, 16)
LONGEST = 256


@cuda.jit(device=True)
def solve(diagonal, given, factors, x):
    """The other two diagonals are -1."""
    factor = value = float32(0)
    for i in range(len(x)):
        factor = float32(1) / (diagonal[i] - factor)
        value = (given[i] + value) * factor
        factors[i], x[i] = factor, value
    for i in range(len(x) - 2, -1, -1):
        value = x[i] + factors[i] * value
        x[i] = value


@cuda.jit
def with_scratch(diagonals, given, scratch, out):
    n = cuda.grid(1)
    if n < len(out):
        solve(diagonals[n], given[n], scratch[n], out[n])


@cuda.jit
def with_local(diagonals, given, out):
    n, factors = cuda.grid(1), cuda.local.array(LONGEST, float32)
    if n < len(out):
        solve(diagonals[n], given[n], factors, out[n])


def family_tridiagonal(sizes=((1024, 256), (30_000, 128), (400_000, 32))):
    for n, length in sizes:
        rows = noise(n, length) + 3, noise(n, length, seed=1), zeros(n, length), zeros(n, length)
        columns, size = tuple(map(np.asfortranarray, rows)), f"{n} of {length}"
        yield size, "in rows", (with_scratch, up(n, 128), 128, 0, rows)
        yield size, "in columns", (with_scratch, up(n, 128), 128, 0, columns)
        yield size, "local factors", (with_local, up(n, 128), 128, 0, columns[:3])
