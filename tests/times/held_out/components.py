"""Graphs: a round of labelling components, in which a vertex takes its neighbours' least label."""

import numpy as np
from numba import cuda
from timed_inputs import FULL, graph, integers, up

SMALL = (300, 5, None, True)


@cuda.jit
def by_vertex(starts, targets, labels, out):
    v = cuda.grid(1)
    if v < labels.size:
        least = labels[v]
        for edge in range(starts[v], starts[v + 1]):
            least = min(least, labels[targets[edge]])
        out[v] = least


@cuda.jit
def by_edge(sources, targets, labels, out):
    edge = cuda.grid(1)
    if edge < sources.size:
        v, label = sources[edge], labels[targets[edge]]
        if label < labels[v]:
            cuda.atomic.min(out, v, label)


@cuda.jit
def by_eights(starts, targets, labels, out):
    v, member = min(cuda.grid(1) // 8, labels.size - 1), cuda.threadIdx.x % 8
    least = labels[v]
    for edge in range(starts[v] + member, starts[v + 1], 8):
        least = min(least, labels[targets[edge]])
    for step in (4, 2, 1):
        least = min(least, cuda.shfl_xor_sync(FULL, least, step))
    if cuda.grid(1) == 8 * v:
        out[v] = least


SIZES = (20_000, 10, None, True), (1_500_000, 4, 2000, False), (400_000, 12, None, True)


def family_components(sizes=SIZES):
    for n, degree, reach, skewed in sizes:
        starts, sources, targets = graph(n, degree, reach, skewed)
        rest = targets, (labels := integers(n, n)), np.array(labels)
        size = f"{n} vertices, {targets.size} edges"
        yield size, "by vertex", (by_vertex, up(n, 256), 256, 0, (starts, *rest))
        yield size, "by edge", (by_edge, up(targets.size, 256), 256, 0, (sources, *rest))
        yield size, "eight lanes a vertex", (by_eights, up(n, 16), 128, 0, (starts, *rest))
