"""Graphs: give each vertex the lowest colour that none of its neighbours has."""

import numpy as np
from numba import cuda, uint8
from timed_inputs import FULL, graph, integers, zeros

SMALL = (128, 6, True)
COLOURS = 32  # Those in use are below 31, so one is always free.


@cuda.jit
def try_each(starts, targets, colours, out):
    vertex = cuda.grid(1)
    for colour in range(COLOURS):
        free = True
        for k in range(starts[vertex], starts[vertex + 1]):
            if colours[targets[k]] == colour:
                free = False
                break
        if free:
            out[vertex] = colour
            return


@cuda.jit
def flags(starts, targets, colours, out):
    used, vertex = cuda.local.array(COLOURS, uint8), cuda.grid(1)
    for colour in range(COLOURS):
        used[colour] = 0
    for k in range(starts[vertex], starts[vertex + 1]):
        used[colours[targets[k]]] = 1
    for colour in range(COLOURS):
        if not used[colour]:
            out[vertex] = colour
            break


@cuda.jit
def mask(starts, targets, colours, out):
    vertex, used = cuda.grid(1), 0
    for k in range(starts[vertex], starts[vertex + 1]):
        used |= 1 << colours[targets[k]]
    out[vertex] = cuda.ffs(~used) - 1


@cuda.jit
def by_warp(starts, targets, colours, out):
    vertex, used = cuda.grid(1) // 32, 0
    for k in range(starts[vertex] + cuda.laneid, starts[vertex + 1], 32):
        used |= 1 << colours[targets[k]]
    for step in (16, 8, 4, 2, 1):
        used |= cuda.shfl_xor_sync(FULL, used, step)
    if cuda.laneid == 0:
        out[vertex] = cuda.ffs(~used) - 1


def family_colouring(sizes=((2**14, 8, False), (2**18, 48, False), (2**21, 5, True))):
    for n, degree, skewed in sizes:
        starts, _, targets = graph(n, degree, skewed=skewed)
        colours, out = integers(min(2 * degree, COLOURS - 1), n), zeros(n, dtype=np.int32)
        size, args = f"{n}, degree {degree}", (starts, targets, colours, out)
        narrow = starts, targets, colours.astype(np.int8), out
        yield size, "try each colour", (try_each, n // 128, 128, 0, args)
        yield size, "local flags", (flags, n // 128, 128, 0, args)
        yield size, "mask, byte colours", (mask, n // 128, 128, 0, narrow)
        yield size, "a warp a vertex", (by_warp, n // 8, 256, 0, args)
