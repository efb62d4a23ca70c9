"""Graphs: count the edges that lead to each vertex."""

import numpy as np
from numba import cuda
from timed_inputs import FULL, noise, up, zeros

SMALL = (50, 1024, 3)


@cuda.jit
def by_edge(targets, out):
    cuda.atomic.add(out, targets[cuda.grid(1)], 1)


@cuda.jit
def in_runs(targets, out):
    first = 16 * cuda.grid(1)
    for edge in range(first, min(first + 16, targets.size)):
        cuda.atomic.add(out, targets[edge], 1)


@cuda.jit
def matched(targets, out):
    for edge in range(cuda.grid(1), targets.size, cuda.gridsize(1)):
        v = targets[edge]
        peers = cuda.match_any_sync(FULL, v)
        if cuda.ffs(peers) - 1 == cuda.laneid:
            cuda.atomic.add(out, v, cuda.popc(np.uint32(peers)))


def family_in_degrees(sizes=((5000, 1 << 17, 1), (1 << 20, 1 << 23, 4), (1 << 24, 1 << 24, 1))):
    for n, edges, skew in sizes:
        args = (noise(edges) ** skew * (n - 1)).astype(np.int32), zeros(n, dtype=np.int32)
        size = f"{n} vertices, {edges} edges"
        yield size, "by edge", (by_edge, edges // 256, 256, 0, args)
        yield size, "runs of sixteen", (in_runs, up(edges, 2048), 128, 0, args)
        yield size, "matched lanes", (matched, min(edges // 512, 1056), 256, 0, args)
