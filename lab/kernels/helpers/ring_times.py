"""Which tile and cluster finish first, for the two rungs that multiply on the ring.

This is a rule of thumb that takes milliseconds, where `lab.predict` takes a second. Its times are
microseconds, fitted to an H100 and an H200. Only their order matters.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import gcd, prod
from typing import TYPE_CHECKING, Any, NamedTuple

from lab.base.hardware import ceil_div, round_up

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

MULTICAST_ROWS, MULTICAST_COLUMNS = range(16, 257, 16), (64, 128, 192)
MULTICAST_SPLITS = range(1, 129)
CLUSTERS = {"1x1": (1, 1), "1x2": (1, 2), "2x1": (2, 1), "2x2": (2, 2)}
SPLIT_ROWS = 8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256
SPLIT_COLUMNS, SPLIT_BLOCKS = (64, 128), range(1, 9)
ROOMY_ROWS = 128  # higher tiles have no room for their totals beside the stages

# One step along k takes the longest of these, or a little more.
_MULTIPLY = 1.6e-5  # for an element of the tile
_READ = 6.2e-4  # for a row of a box that a warpgroup reads from shared memory
_FETCH, _FETCH_FROM_L2 = 4.5e-4, 7.7e-6  # for a row of a box: in a block, and in the whole GPU
_STEP, _STEP_IN_A_CLUSTER, _BOX = 0.091, 0.059, 0.014  # the barriers, and each copy's instruction

_STRADDLE, _FILL, _THIN = 8.1e-4, 2.4e-3, 0.14  # a row across lines; outside; rows cut short
_CROOKED = {128: 0, 64: 0.33, 32: 0.67, 16: 1}  # by the bytes that an operand's rows are aligned to
_DRAM, _DRAM_ALONE = 2.6e-7, 7.3e-6  # a byte: for the whole GPU, and for a block
_LONELY = 1.05  # a single warpgroup has no other to cover its waits for the cluster
_OVERLAP = 2.8
_TOTAL = 1.6e-4  # to store an element of the tile by itself, and not through TMA


class RingChoice(NamedTuple):
    microseconds: float
    rung: str
    settings: dict[str, Any]


def clusters_at_once(problem: "Matmul", blocks: int) -> int:
    """A cluster lies in one group of about 16 multiprocessors, so large ones leave some idle."""
    count = problem.multiprocessors
    return max(count // blocks if blocks <= 2 else 16 // blocks * count * 10 // 176, 1)


def most_rows(columns: int) -> int:
    """Three warpgroups have few registers each."""
    return 192 if columns == 192 else 256


def is_narrow(problem: "Matmul") -> bool:
    return problem.n < min(problem.m, 64)


def turned(problem: "Matmul") -> "Matmul":
    """c.T = b.T @ a.T"""
    a_transposed, b_transposed = not problem.b_transposed, not problem.a_transposed
    sides = {"m": problem.n, "n": problem.m}
    return replace(problem, a_transposed=a_transposed, b_transposed=b_transposed, **sides)  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def best_multicast(problem: "Matmul") -> RingChoice:
    tiles = product(MULTICAST_ROWS, MULTICAST_COLUMNS, CLUSTERS)
    fitting = (tile for tile in tiles if tile[0] <= most_rows(tile[1]))
    found = (estimate for tile in fitting for estimate in _multicasts(problem, *tile))
    return min(found, key=lambda estimate: estimate.microseconds)


def _multicasts(problem: "Matmul", rows: int, columns: int, cluster: str) -> Iterator[RingChoice]:
    """With k whole; then in as many parts as fill the GPU, and in half as many."""
    (high, wide), outputs = CLUSTERS[cluster], problem.batch * problem.m * problem.n
    tiles = max(prod(problem.grid(high * rows, wide * columns)), 1)
    most = min(clusters_at_once(problem, high * wide) // tiles, MULTICAST_SPLITS[-1])
    for split in sorted({1, max(most // 2, 1), max(most, 1)}):
        if split == 1:
            storing = 0.43 + 0.085 * (high * wide > 1) + 1.9e-5 * rows * columns
            after = 4 + 4 * _DRAM * outputs if problem.n % 8 else 0  # to crop c
        else:
            storing, after = _TOTAL * rows * columns, 2.7 + split * (0.03 + 1e-7 * outputs)
        time = _time(problem, (rows, columns), (high, wide, 1), split, storing) + after
        settings = {"rows": rows, "columns": columns, "cluster": cluster, "split": split}
        yield RingChoice(time, "multicast", settings)


@lru_cache(maxsize=256)
def best_split(problem: "Matmul") -> RingChoice:
    found, problem = [], turned(problem) if is_narrow(problem) else problem
    for rows, columns, blocks in product(SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_BLOCKS):
        adding = 0.7 * (blocks > 1) + _TOTAL * rows * columns
        time = _time(problem, (rows, columns), (1, 1, blocks), 1, adding)
        settings = {"rows": rows, "columns": columns, "blocks": blocks}
        found.append(RingChoice(time, "cluster_split", settings))
    return min(found, key=lambda estimate: estimate.microseconds)


def _time(
    problem: "Matmul", tile: tuple[int, int], cluster: tuple[int, ...], parts: int, ending: float
) -> float:
    """A cluster's blocks lie along m, n and k. `ending` follows each tile's last step."""
    batch, m, k, n = problem.batch, problem.m, problem.k, problem.n
    (rows, columns), (high, wide, deep) = tile, cluster
    tiles = max(parts * prod(problem.grid(high * rows, wide * columns)), 1)
    waves = ceil_div(tiles, clusters_at_once(problem, prod(cluster)))
    busy = ceil_div(tiles, waves) * prod(cluster)
    a_along_k, b_along_k = not problem.a_transposed, problem.b_transposed
    a_rows = rows if a_along_k else round_up(rows, 64)
    a_share, a_crooked = a_rows / wide, _crookedness(k if a_along_k else m)
    b_share, b_crooked = columns / high, _crookedness(k if b_along_k else n)
    crooked = a_share * a_crooked + b_share * b_crooked
    outside = max(columns - (n if b_along_k else round_up(n, 64)), 0) + a_along_k * max(rows - m, 0)
    thin = (m < 64 and not a_along_k) + (n < 64 and not b_along_k)
    boxes = (1 if a_along_k else a_rows // 64) + (1 if b_along_k else columns // 64)
    step = _together(
        _MULTIPLY * rows * columns,
        _READ * columns / 64 * (64 + rows),
        _FETCH * (a_rows + columns) + _STRADDLE * crooked + _FILL * outside + _THIN * thin,
        _FETCH_FROM_L2 * busy * (a_share + b_share + 0.85 * crooked),
        _STEP + _STEP_IN_A_CLUSTER * (high * wide > 1) + _BOX * boxes,
    )
    step *= _LONELY if columns == 64 and high * wide > 1 else 1
    working = waves * (ceil_div(k, 64 * deep * parts) * step + ending)
    moving = 2 * batch * (m * k + k * n + m * n) * max(_DRAM, _DRAM_ALONE / busy)
    return _together(working, moving)


def _crookedness(pitch: int) -> float:
    """Rows that straddle cache lines cost more. Those that TMA cannot read get a straight copy."""
    return _CROOKED.get(gcd(2 * pitch, 128), 0)


def _together(*times: float) -> float:
    return float(sum(time**_OVERLAP for time in times) ** (1 / _OVERLAP))
