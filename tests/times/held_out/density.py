"""Physics: the density of a fluid at each particle, from those in the nine cells around it."""

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (300, 6)


@cuda.jit(device=True)
def density_at(places, starts, side, i):
    x, y, total = places[i, 0], places[i, 1], float32(0)
    for row in range(max(int(y) - 1, 0), min(int(y) + 2, side)):
        first, last = row * side + max(int(x) - 1, 0), row * side + min(int(x) + 2, side)
        for j in range(starts[first], starts[last]):
            dx, dy = x - places[j, 0], y - places[j, 1]
            rest = float32(1) - dx * dx - dy * dy
            if rest > 0:
                total += rest * rest * rest
    return total


@cuda.jit
def by_particle(places, starts, side, order, out):
    if cuda.grid(1) < out.size:
        i = order[cuda.grid(1)]
        out[i] = density_at(places, starts, side, i)


@cuda.jit
def by_cell(places, starts, side, out):
    cell = cuda.grid(1)
    if cell < side * side:
        for i in range(starts[cell], starts[cell + 1]):
            out[i] = density_at(places, starts, side, i)


def family_density(sizes=((20_000, 50), (300_000, 100), (2_000_000, 700))):
    for n, side in sizes:
        places = noise(n, 2) * np.float32(side - 0.01)
        cells = places[:, 1].astype(int) * side + places[:, 0].astype(int)
        shuffled = np.argsort(cells).astype(np.int32)
        starts = np.searchsorted(cells[shuffled], np.arange(side * side + 1)).astype(np.int32)
        given, size = (places[shuffled], starts, side), f"{n} in {side}x{side} cells"
        for name, order in (("in order", np.arange(n, dtype=np.int32)), ("shuffled", shuffled)):
            yield size, name, (by_particle, up(n, 128), 128, 0, (*given, order, zeros(n)))
        yield size, "by cell", (by_cell, up(side * side, 64), 64, 0, (*given, zeros(n)))
