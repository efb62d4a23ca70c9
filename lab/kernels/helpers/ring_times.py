"""Which tile and cluster finish first, for the two rungs that multiply on the ring.

This is a rule of thumb that takes a millisecond, where `lab.predict` takes a second. Its times are
microseconds, fitted to an H100. Only their order matters.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import product
from math import gcd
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

_MULTIPLY = 1.9e-5  # one step along k, for one element of a tile
_FETCH, _FETCH_FROM_L2 = 7.4e-4, 1.1e-5  # one row of a box: for a block, and for the whole GPU
_FILL = 1.4e-3  # a row that lies outside the operand
_DRAM, _DRAM_ALONE = 3e-7, 6.5e-6  # a byte: for the whole GPU, and for a block
_CROOKED = {128: 0, 64: 0.33, 32: 0.67, 16: 1}  # by the bytes that an operand's rows are aligned to


class Estimate(NamedTuple):
    microseconds: float
    blocks: int  # that work at once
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
def best_multicast(problem: "Matmul") -> Estimate:
    found, m, n = [], problem.m, problem.n
    cropping = 4 + 2 * _DRAM * 2 * problem.batch * m * n if n % 8 else 0
    for rows, columns, cluster in product(MULTICAST_ROWS, MULTICAST_COLUMNS, CLUSTERS):
        if rows <= most_rows(columns):
            storing = 0.34 + 0.16 * (cluster != "1x1") + 7e-6 * rows * columns
            time, blocks = _time(problem, rows, columns, *CLUSTERS[cluster], 1, storing)
            settings = {"rows": rows, "columns": columns, "cluster": cluster, "split": 1}
            found.append(Estimate(time + cropping, blocks, "multicast", settings))
    return min(found, key=lambda estimate: estimate.microseconds)


@lru_cache(maxsize=256)
def best_split(problem: "Matmul") -> Estimate:
    found, problem = [], turned(problem) if is_narrow(problem) else problem
    for rows, columns, blocks in product(SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_BLOCKS):
        adding = (0.82 if blocks > 1 else 0.41) + 9.4e-5 * rows * columns
        settings = {"rows": rows, "columns": columns, "blocks": blocks}
        time, busy = _time(problem, rows, columns, 1, 1, blocks, adding)
        found.append(Estimate(time, busy, "cluster_split", settings))
    return min(found, key=lambda estimate: estimate.microseconds)


def _time(
    problem: "Matmul", rows: int, columns: int, high: int, wide: int, split: int, ending: float, parts: int = 1
) -> tuple[float, int]:
    """And the blocks that work at once. `ending` is what each tile takes after its last step."""
    batch, m, k, n, size = problem.batch, problem.m, problem.k, problem.n, high * wide * split
    tiles = parts * batch * ceil_div(m, high * rows) * ceil_div(n, wide * columns)
    waves = ceil_div(tiles, clusters_at_once(problem, size))
    busy = ceil_div(tiles, waves) * size
    a_rows = round_up(rows, 64) if problem.a_transposed else rows
    a_share, a_crooked = a_rows / wide, _crookedness(m if problem.a_transposed else k)
    b_share, b_crooked = columns / high, _crookedness(k if problem.b_transposed else n)
    crooked = a_share * a_crooked + b_share * b_crooked
    outside = max(columns - (n if problem.b_transposed else round_up(n, 64)), 0)
    outside += 0 if problem.a_transposed else max(rows - m, 0)
    step = _together(
        _MULTIPLY * columns * _together(rows, 64),  # low tiles wait for shared memory instead
        _FETCH * ((a_rows + columns + a_share + b_share) / 2 + crooked) + _FILL * outside,
        _FETCH_FROM_L2 * busy * (a_share + b_share + 0.85 * crooked),
    )
    working = waves * (ceil_div(k, 64 * split * parts) * step + ending)
    moving = 2 * batch * (m * k + k * n + m * n) * max(_DRAM, _DRAM_ALONE / busy)
    return _together(working, moving, overlap=2.4) + 0.12 * (size > 1), busy


def _crookedness(pitch: int) -> float:
    """Rows that straddle cache lines cost more. Those that TMA cannot read get a straight copy."""
    return _CROOKED.get(gcd(2 * pitch, 128), 0)


def _together(*times: float, overlap: float = 4) -> float:
    return float(sum(time**overlap for time in times) ** (1 / overlap))
