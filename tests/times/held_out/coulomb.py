"""Physics: the electric potential of many atoms, on a plane of points."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (32, 12)


@cuda.jit(device=True)
def potential(atoms, n, y, x):
    dx, dy, dz = x - atoms[n, 0], y - atoms[n, 1], atoms[n, 2]
    return atoms[n, 3] / math.sqrt(dx * dx + dy * dy + dz * dz)


@cuda.jit
def gather(atoms, spacing, out):
    x, y = cuda.grid(2)
    total = float32(0)
    for n in range(len(atoms)):
        total += potential(atoms, n, float32(y) * spacing, float32(x) * spacing)
    out[y, x] = total


@cuda.jit(fastmath=True)
def four_points(atoms, spacing, out):
    (x, y), apart = cuda.grid(2), out.shape[1] // 4
    totals = cuda.local.array(4, float32)
    for i in range(4):
        totals[i] = 0
    for n in range(len(atoms)):
        for i in range(4):
            totals[i] += potential(atoms, n, float32(y) * spacing, float32(x + i * apart) * spacing)
    for i in range(4):
        out[y, x + i * apart] = totals[i]


@cuda.jit
def scatter(atoms, spacing, out):
    x, n = cuda.grid(2)
    if n < len(atoms):
        for y in range(len(out)):
            value = potential(atoms, n, float32(y) * spacing, float32(x) * spacing)
            cuda.atomic.add(out, (y, x), value)


def family_coulomb(sizes=((128, 2000), (512, 500), (2048, 40))):
    for side, n in sizes:
        args = noise(n, 4) + np.float32([0, 0, 0.1, 0]), np.float32(1 / side), zeros(side, side)
        size = f"{side}x{side}, {n} atoms"
        yield size, "gather", (gather, (side // 16, side // 16), (16, 16), 0, args)
        yield size, "four points", (four_points, (side // 32, side // 16), (8, 16), 0, args)
        yield size, "scatter", (scatter, (side // 32, up(n, 4)), (32, 4), 0, args)
