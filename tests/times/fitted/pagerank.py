"""Graphs: the rank that each page receives along its links, in one round of PageRank."""

import numpy as np
from numba import cuda, float32
from timed_inputs import FULL, graph, noise, up, zeros

SMALL = (128, 4, None)


@cuda.jit
def push(starts, targets, rank, out):
    page = cuda.grid(1)
    share = 0.85 * rank[page] / (starts[page + 1] - starts[page])
    for k in range(starts[page], starts[page + 1]):
        cuda.atomic.add(out, targets[k], share)


@cuda.jit
def by_link(sources, targets, degrees, rank, out):
    for k in range(cuda.grid(1), sources.size, cuda.gridsize(1)):
        page = sources[k]
        cuda.atomic.add(out, targets[k], float32(0.85) * rank[page] / degrees[page])


@cuda.jit
def pull(starts, sources, degrees, rank, out):
    page, total = cuda.grid(1), 0.0
    for k in range(starts[page], starts[page + 1]):
        total += rank[sources[k]] / degrees[sources[k]]
    out[page] = 0.85 * total


@cuda.jit
def pull_by_eight(starts, sources, shares, out):
    page, part, total = cuda.grid(1) // 8, cuda.threadIdx.x % 8, float32(0)
    for k in range(starts[page] + part, starts[page + 1], 8):
        total += shares[sources[k]]
    for step in (4, 2, 1):
        total += cuda.shfl_xor_sync(FULL, total, step)
    if part == 0:
        out[page] = float32(0.85) * total


def family_pagerank(sizes=((2**13, 4, None), (2**18, 24, 2000), (2**21, 5, None))):
    for n, degree, reach in sizes:
        starts, sources, targets = graph(n, degree, reach, skewed=True)
        ends, origins = np.divmod(np.sort(targets.astype(np.int64) * n + sources), n)
        back = np.searchsorted(ends, np.arange(n + 1)).astype(np.int32), origins.astype(np.int32)
        degrees, rank = np.diff(starts).astype(np.float32), noise(n)
        size, few = f"{n}, degree {degree}", min(up(sources.size, 256), 2048)
        yield size, "push", (push, n // 128, 128, 0, (starts, targets, rank, zeros(n)))
        yield size, "by link", (by_link, few, 256, 0, (sources, targets, degrees, rank, zeros(n)))
        yield size, "pull", (pull, n // 128, 128, 0, (*back, degrees, rank, zeros(n)))
        args = *back, rank / degrees, zeros(n)
        yield size, "eight lanes pull", (pull_by_eight, n // 32, 256, 0, args)
