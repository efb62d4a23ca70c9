"""Scans, and what is built on them: compaction and sorting."""

import numpy as np

from lab.base.hardware import ceil_div
from lab.exercises.assignment import Case
from lab.exercises.budgets import Budget
from lab.exercises.catalogue.inputs import Rng, whole
from lab.exercises.grader import Exercise


def _records(rng: Rng, rows: int, n: int) -> Case:
    x = (rng.integers(-900, -800, (rows, n)) + np.arange(n) // 4).astype(np.float32)
    requests = rows * (ceil_div(n, 32) + 1)  # one to spare, for a first value to start from
    budget = {
        "shared_requests": 0,
        "global_load_requests": requests,
        "global_load_sectors": 5 * requests,
    }
    return Case(rows, 32, [x], np.maximum.accumulate(x, axis=1), budget=budget)


RECORDS = Exercise(
    "records",
    "Set `out[row, i]` to the largest of `x[row, : i + 1]`. One warp takes a row, by shuffles.",
    _records,
    [(8, 32), (5, 150), (3, 1)],
    hints=[
        "Scan 32 elements as `block_scan` does, with `max` in place of `+`.",
        "Every lane must shuffle, so all go round the same loop. Past the end, use `-np.inf`.",
        "Lane 31 ends with the best so far: `carry = cuda.shfl_sync(0xFFFFFFFF, best, 31)`.",
    ],
)


def _fill_gaps(rng: Rng, n: int, gap: int) -> Case:
    x = np.where(rng.random(n) < 0.3, whole(rng, n), np.float32(0))
    x[0] = x[n // 7 : n // 7 + gap] = 0
    expected = x[np.maximum.accumulate(np.where(x != 0, np.arange(n), 0))]
    budget = {"launches": 5, "global_load_bytes": 6 * x.nbytes + 4096}
    return Case(None, None, [x], expected, budget=budget)


FILL_GAPS = Exercise(
    "fill_gaps",
    "Set `out[i]` to the last element of `x[: i + 1]` that is not zero, or else to zero.",
    _fill_gaps,
    [(256, 10), (2900, 2000), (1, 1)],
    hints=[
        "The operation is `later if later != 0 else earlier`. A zero changes nothing, as in a sum.",
        "Write the three steps of `scan` with it. One block can scan the totals of 256 blocks.",
        "In step 3, only an element that is still zero takes the total of the blocks before it.",
    ],
)


def _keep_positive(rng: Rng, n: int) -> Case:
    x, blocks = whole(rng, n) * rng.integers(0, 100, n).astype(np.float32), ceil_div(n, 128)
    kept = x[x > 0]

    def judge(out: np.ndarray, count: np.ndarray) -> str | None:
        if count[0] != kept.size:
            return f"`count[0]` is {count[0]}, but {kept.size} elements are positive."
        if not np.array_equal(np.sort(out[: kept.size]), np.sort(kept)):
            return f"`out[:{kept.size}]` does not hold the positive elements, each once."
        return None

    expected = {"out": np.resize(kept, n), "count": np.array([kept.size], np.int32)}
    budget = {"global_atomics": blocks, "global_load_bytes": 3 * x.nbytes}
    return Case(blocks, 128, [x], expected, start={"count": 0}, checker=judge, budget=budget)


KEEP_POSITIVE = Exercise(
    "keep_positive",
    "Put the positive elements first in `out`, and add up `count[0]` with one atomic a block.",
    _keep_positive,
    [256, 700, 1],
    hints=[
        "First find each element's place within its block: by tickets from a shared counter.",
        "Once all have a ticket, one thread adds the block's number to `count[0]`.",
        "What that atomic returns is where the block's part starts. Share it, after a barrier.",
    ],
)


def _sort_blocks(rng: Rng, blocks: int) -> Case:
    keys = rng.integers(0, 2**16, (blocks, 256)).astype(np.int32)
    expected = np.take_along_axis(keys, np.argsort(keys & 15, kind="stable"), axis=1)
    budget: Budget = {
        "active_lanes": (8, None),  # or one thread could sort what all have loaded
        "global_load_bytes": keys.nbytes,
        "global_store_sectors": keys.nbytes // 32,
        "shared_requests": 200 * 8 * blocks,  # to compare with every key takes 256 a warp
    }
    return Case(blocks, 256, [keys.ravel()], expected.ravel(), budget=budget)


SORT_BLOCKS = Exercise(
    "sort_blocks",
    "Sort each block's 256 keys by their lowest four bits, stably, in shared memory.",
    _sort_blocks,
    [1, 2],
    hints=[
        "A ballot counts the ones before a lane. Add those of earlier warps, from a shared array.",
        "A key with a 0 goes to `t - ones_before`, and one with a 1 to `zeros + ones_before`.",
        "For each bit: store the warps' counts, wait, move the key, wait, and take the key at `t`.",
    ],
)
