"""Graphs: record a random walk from every vertex, as DeepWalk does."""

import numpy as np
from numba import cuda, int32, uint32
from timed_inputs import graph, zeros

SMALL = (128, 16, None)
DEGREE = 8


@cuda.jit(device=True)
def advance(state):
    return uint32(state * uint32(1664525) + uint32(1013904223))


@cuda.jit(device=True)
def hop(starts, targets, vertex, state):
    first = starts[vertex]
    return targets[first + int32(state >> 8) % (starts[vertex + 1] - first)]


@cuda.jit
def direct(starts, targets, walks):
    walker = cuda.grid(1)
    vertex, state = walker, uint32(walker)
    for step in range(walks.shape[1]):
        state = advance(state)
        vertex = hop(starts, targets, vertex, state)
        walks[walker, step] = vertex


@cuda.jit
def drawn_before(starts, targets, draws, walks):
    vertex = walker = cuda.grid(1)
    for step in range(walks.shape[1]):
        vertex = hop(starts, targets, vertex, draws[step, walker])
        walks[walker, step] = vertex


@cuda.jit
def from_table(neighbours, walks):
    walker = cuda.grid(1)
    vertex, state = walker, uint32(walker)
    for step in range(walks.shape[1]):
        state = advance(state)
        vertex = neighbours[vertex, (state >> 8) % DEGREE]
        walks[walker, step] = vertex


@cuda.jit
def staged(starts, targets, walks):
    recent, t = cuda.shared.array((128, 17), int32), cuda.threadIdx.x
    vertex, state = cuda.grid(1), uint32(cuda.grid(1))
    for first in range(0, walks.shape[1], 16):
        for step in range(16):
            state = advance(state)
            vertex = hop(starts, targets, vertex, state)
            recent[t, step] = vertex
        cuda.syncthreads()
        for row in range(t // 16, 128, 8):
            walks[cuda.blockIdx.x * 128 + row, first + t % 16] = recent[row, t % 16]
        cuda.syncthreads()


def family_random_walks(sizes=((2**12, 16, None), (2**18, 80, 500), (2**21, 16, None))):
    for n, steps, reach in sizes:
        starts, _, targets = graph(n, DEGREE, reach)
        state, draws = np.arange(n, dtype=np.uint32), zeros(steps, n, dtype=np.uint32)
        for step in range(steps):
            state = draws[step] = state * np.uint32(1664525) + np.uint32(1013904223)
        size, walks, grid = f"{n} of {steps} steps", zeros(n, steps, dtype=np.int32), n // 128
        yield size, "direct", (direct, grid, 128, 0, (starts, targets, walks))
        yield size, "drawn before", (drawn_before, grid, 128, 0, (starts, targets, draws, walks))
        yield size, "table", (from_table, grid, 128, 0, (targets.reshape(n, DEGREE), walks))
        yield size, "staged stores", (staged, grid, 128, 0, (starts, targets, walks))
