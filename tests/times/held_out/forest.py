"""Machine learning: add up what a forest of decision trees says of each example."""

from numba import cuda, float32
from timed_inputs import FULL, integers, noise, up, zeros

SMALL = (40, 5, 3)
FEATURES = 28


@cuda.jit(device=True)
def answer(example, features, values, tree):
    """A tree lies level by level. A leaf's value is its answer, and any other a threshold."""
    node = 0
    while node < features.shape[1]:
        node = 2 * node + (1 if example[features[tree, node]] < values[tree, node] else 2)
    return values[tree, node]


@cuda.jit
def by_example(x, features, values, out):
    i, total = cuda.grid(1), float32(0)
    if i < out.size:
        for tree in range(len(features)):
            total += answer(x[i], features, values, tree)
        out[i] = total


@cuda.jit
def by_warp(x, features, values, out):
    i, total = cuda.grid(1) // 32, float32(0)
    for tree in range(cuda.laneid, len(features), 32):
        total += answer(x[i], features, values, tree)
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_down_sync(FULL, total, step)
    if cuda.laneid == 0:
        out[i] = total


@cuda.jit
def by_pair(x, features, values, out):
    i, tree = cuda.grid(2)
    if i < out.size:
        cuda.atomic.add(out, i, answer(x[i], features, values, tree))


def family_forest(sizes=((2000, 100, 6), (50_000, 200, 10), (1_000_000, 32, 5))):
    for n, trees, depth in sizes:
        nodes = integers(FEATURES, trees, 2**depth - 1), noise(trees, 2 ** (depth + 1) - 1, seed=3)
        args, size = (noise(n, FEATURES), *nodes, zeros(n)), f"{n} by {trees} of depth {depth}"
        yield size, "by example", (by_example, up(n, 128), 128, 0, args)
        yield size, "a warp an example", (by_warp, n // 8, 256, 0, args)
        yield size, "by pair", (by_pair, (up(n, 256), trees), 256, 0, args)
