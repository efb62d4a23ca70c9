"""Physics: short-range forces between atoms in a periodic box."""

import itertools

import numpy as np
from numba import cuda, float32, int32
from timed_inputs import FULL, noise, up, zeros

SMALL = 6
SPACING, CUTOFF = 1.1, 2.2


@cuda.jit(device=True)
def nearest_image(d, box):
    half = float32(0.5) * box
    return d - box if d > half else (d + box if d < -half else d)


@cuda.jit(device=True)
def add_force(atoms, i, j, box, force):
    dx = nearest_image(atoms[i, 0] - atoms[j, 0], box)
    dy = nearest_image(atoms[i, 1] - atoms[j, 1], box)
    dz = nearest_image(atoms[i, 2] - atoms[j, 2], box)
    r2 = dx * dx + dy * dy + dz * dz
    if i == j or r2 >= float32(CUTOFF**2):
        return force
    inverse = float32(1) / r2
    sixth = inverse * inverse * inverse
    f = float32(48) * inverse * sixth * (sixth - float32(0.5))
    return force[0] + f * dx, force[1] + f * dy, force[2] + f * dz


@cuda.jit
def by_thread(atoms, lists, box, out):
    i, force = cuda.grid(1), (float32(0), float32(0), float32(0))
    if i < atoms.shape[0]:
        for k in range(lists.shape[0]):
            force = add_force(atoms, i, lists[k, i], box, force)
        out[i, 0], out[i, 1], out[i, 2] = force


@cuda.jit
def by_warp(atoms, lists, box, out):
    i, force = cuda.grid(1) // 32, (float32(0), float32(0), float32(0))
    for k in range(cuda.laneid, lists.shape[1], 32):
        force = add_force(atoms, i, lists[i, k], box, force)
    for axis in range(3):
        total = force[axis]
        for step in (16, 8, 4, 2, 1):
            total += cuda.shfl_down_sync(FULL, total, step)
        if cuda.laneid == 0:
            out[i, axis] = total


@cuda.jit
def by_cells(atoms, homes, starts, members, cells, box, out):
    i, force = cuda.grid(1), (float32(0), float32(0), float32(0))
    if i < atoms.shape[0]:
        for a in range(homes[i, 0] - 1, homes[i, 0] + 2):
            for b in range(homes[i, 1] - 1, homes[i, 1] + 2):
                for c in range(homes[i, 2] - 1, homes[i, 2] + 2):
                    cell = int32((a % cells * cells + b % cells) * cells + c % cells)
                    for k in range(starts[cell], starts[cell + 1]):
                        force = add_force(atoms, i, members[k], box, force)
        out[i, 0], out[i, 1], out[i, 2] = force


def family_lennard_jones(sizes=(12, 48, 72)):
    for side in sizes:
        n, box, cells = side**3, np.float32(side * SPACING), side // 2
        sites = np.indices((side,) * 3).reshape(3, n).T.copy()
        atoms = np.float32((sites * SPACING + 0.2 * noise(n, 3) - 0.1) % box)
        near = [o for o in itertools.product(range(-2, 3), repeat=3) if 0 < np.dot(o, o) <= 6]
        numbers = np.arange(n, dtype=np.int32).reshape(side, side, side)
        lists = np.stack([np.roll(numbers, o, (0, 1, 2)).ravel() for o in near])
        homes = np.minimum(np.int32(atoms / CUTOFF), cells - 1)
        cell = np.ravel_multi_index(homes.T, (cells,) * 3)
        members = np.int32(np.argsort(cell, kind="stable"))
        starts = np.int32(np.searchsorted(cell[members], np.arange(cells**3 + 1)))
        rest = box, zeros(n, 3)
        yield n, "neighbour lists", (by_thread, up(n, 128), 128, 0, (atoms, lists, *rest))
        yield n, "a warp an atom", (by_warp, n // 8, 256, 0, (atoms, lists.T.copy(), *rest))
        args = atoms, homes, starts, members, cells, *rest
        yield n, "cell lists", (by_cells, up(n, 128), 128, 0, args)
