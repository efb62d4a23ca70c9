"""Work that the data shares out: histograms, sparse matrices and graphs."""

import numpy as np

from lab.base.hardware import ceil_div
from lab.exercises.assignment import Case
from lab.exercises.catalogue.inputs import Rng, whole
from lab.exercises.grader import Exercise


def _buckets(rng: Rng, n: int, count: int, blocks: int) -> Case:
    width = int(rng.integers(2, 10))
    x = rng.integers(0, count * width, n, dtype=np.int32)
    expected, is_large = np.bincount(x // width, minlength=count).astype(np.int32), n > 10**6
    counted = {"global_atomics": blocks * count, "global_load_bytes": 2 * x.nbytes}
    return Case(
        blocks,
        128,
        [x, width],
        expected,
        start=0,
        shared_bytes=4 * count,
        budget={"seconds": 60e-6} if is_large else counted,
        predict_only=is_large,
    )


BUCKETS = Exercise(
    "buckets",
    "Add one to `out[x[i] // width]` for each element, through a private copy for each block.",
    _buckets,
    [(600, 10, 3), (900, 300, 2), (1, 1, 1), (2**21, 50, 1024)],
    hints=[
        "`cuda.shared.array(0, np.int32)` is the block's copy. It starts with leftovers.",
        "There may be more buckets than threads, or fewer. Stride over them, up to `out.size`.",
        "Clear, wait, count, wait, and then add each bucket to `out` with an atomic.",
    ],
)


def _sparse_product(rng: Rng, n: int, hub: int) -> Case:
    lengths = rng.integers(0, 9, n)
    lengths[rng.integers(n)] = hub
    rows = np.repeat(np.arange(n, dtype=np.int32), lengths)
    columns = rng.integers(0, n, rows.size).astype(np.int32)
    values, x = whole(rng, rows.size), whole(rng, n)
    expected = np.bincount(rows, values * x[columns], n).astype(np.float32)
    budget = {
        "global_atomics": np.unique(np.arange(rows.size) // 32 * n + rows).size,
        "global_load_requests": 16 * ceil_div(rows.size, 32),
    }
    inputs = [rows, columns, values, x]
    return Case(ceil_div(rows.size, 128), 128, inputs, expected, start=0, budget=budget)


SPARSE_PRODUCT = Exercise(
    "sparse_product",
    "Add a COO matrix times `x` to `out`, with one atomic for each row in each warp.",
    _sparse_product,
    [(40, 5), (60, 300), (1, 1)],
    hints=[
        "Shuffle up the row as well as the total. Add the earlier total only if the rows agree.",
        "Every lane must shuffle. Give those past the end a row of -1, and a total of zero.",
        "A row's last lane has its sum: that is lane 31, or one whose next lane has another row.",
    ],
)


def _next_frontier(rng: Rng, n: int, queued: int, hub: int) -> Case:
    levels = rng.choice(np.array([-1, 1], np.int32), n)
    queue = rng.choice(n, queued, replace=False).astype(np.int32)
    degrees = rng.integers(0, min(n, 40), n)
    levels[queue], degrees[queue[0]] = 2, hub
    lists = [rng.choice(n, degree, replace=False) for degree in degrees]
    reached = np.unique(np.concatenate([lists[v] for v in queue]))
    found, after = reached[levels[reached] == -1], levels.copy()
    after[found] = 3

    def judge(levels: np.ndarray, following: np.ndarray, size: np.ndarray) -> str | None:
        for v in np.flatnonzero(levels != after)[:1]:
            return f"`levels[{v}]` is {levels[v]}, and should be {after[v]}."
        if size[0] != found.size:
            return f"`size[0]` is {size[0]}, but {found.size} vertices are new."
        if not np.array_equal(np.sort(following[: found.size]), found):
            return f"`following[:{found.size}]` does not hold the new vertices, each once."
        return None

    graph = np.append(0, degrees.cumsum()).astype(np.int32), np.concatenate(lists).astype(np.int32)
    expected = {"levels": after, "following": np.resize(found, n), "size": [found.size]}
    rounds = sum(ceil_div(int(degree), 32) for degree in degrees[queue])
    return Case(
        queued,
        32,
        [*graph, queue, 3],
        {name: np.asarray(values, np.int32) for name, values in expected.items()},
        start={"levels": levels, "size": 0},
        checker=judge,
        budget={"global_load_requests": 4 * queued + 3 * rounds},
    )


NEXT_FRONTIER = Exercise(
    "next_frontier",
    "Give the queue's unvisited neighbours their level, and list each once. A warp takes a vertex.",
    _next_frontier,
    [(100, 8, 30), (300, 12, 250), (2, 1, 0)],
    hints=[
        "Two threads can both find -1 before either writes. Test and set in one `cuda.atomic.cas`.",
        "The whole block takes the vertex `queue[cuda.blockIdx.x]`.",
        "Each lane starts `cuda.threadIdx.x` edges in, and then takes every 32nd.",
    ],
)
