"""Physics: a fluid streams and collides on a periodic D2Q9 lattice. The result is its pressure."""

from functools import cache

import numpy as np
from numba import cuda, float32, float64
from timed_inputs import noise, zeros

SMALL = (8, 32)
CX, CY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
WEIGHTS = (4 / 9, *[1 / 9] * 4, *[1 / 36] * 4)


@cuda.jit
def textbook(old, cx, cy, weights, new, pressure):
    x, y = cuda.grid(2)
    ny, nx = pressure.shape
    rho = ux = uy = 0.0
    for q in range(9):
        f = old[(y - cy[q]) % ny, (x - cx[q]) % nx, q]
        rho += f
        ux += cx[q] * f
        uy += cy[q] * f
    ux, uy = ux / rho, uy / rho
    for q in range(9):
        f = old[(y - cy[q]) % ny, (x - cx[q]) % nx, q]
        cu = 3 * (cx[q] * ux + cy[q] * uy)
        rest = weights[q] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
        new[y, x, q] = f + 1.2 * (rest - f)
    pressure[y, x] = rho / 3


@cuda.jit(device=True)
def wrap(i, n):
    return n - 1 if i < 0 else (0 if i == n else i)


@cache
def in_planes(real):
    @cuda.jit
    def planes(old, new, pressure):
        f = cuda.local.array(9, real)
        x, y = cuda.grid(2)
        ny, nx = pressure.shape
        rho = ux = uy = real(0)
        for q in range(9):
            f[q] = old[q, wrap(y - CY[q], ny), wrap(x - CX[q], nx)]
            rho += f[q]
            ux += real(CX[q]) * f[q]
            uy += real(CY[q]) * f[q]
        ux, uy = ux / rho, uy / rho
        base = real(1) - real(1.5) * (ux * ux + uy * uy)
        for q in range(9):
            cu = real(3) * (real(CX[q]) * ux + real(CY[q]) * uy)
            rest = real(WEIGHTS[q]) * rho * (base + cu + real(0.5) * cu * cu)
            new[q, y, x] = f[q] + real(1.2) * (rest - f[q])
        pressure[y, x] = rho / real(3)

    return planes


def family_lattice_boltzmann(sizes=((128, 256), (512, 1024), (576, 2048))):
    for ny, nx in sizes:
        cells = (0.9 + 0.2 * noise(ny, nx, 9)) * np.float32(WEIGHTS)
        size, pressure = f"{ny}x{nx}", zeros(ny, nx)
        tables = np.int32(CX), np.int32(CY), np.float32(WEIGHTS)
        args = cells, *tables, np.zeros_like(cells), pressure
        yield size, "cells, tables", (textbook, (nx // 8, ny // 8), (8, 8), 0, args)
        for real in (float32, float64):
            old = cells.transpose(2, 0, 1).astype(real.name, order="C")
            args, grid = (old, np.zeros_like(old), pressure), (nx // 32, ny // 4)
            yield size, f"planes of {real.name}", (in_planes(real), grid, (32, 4), 0, args)
