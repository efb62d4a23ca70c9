"""Which tile and cluster finish first, for the two rungs that multiply on the ring.

This is a rule of thumb that takes milliseconds, where `lab.predict` takes a second. It works out
all candidates at once, in arrays. Its times are microseconds, fitted to an H200 and an H100.
"""

from dataclasses import replace
from functools import cache, lru_cache
from itertools import product
from math import gcd
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lab.base.hardware import ceil_div, round_up
from lab.kernels.helpers import doors
from lab.kernels.helpers.estimates import (
    CACHED_BYTES,
    Pick,
    adding,
    copying,
    fastest,
    steps_and_parts,
    together,
)

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

MULTICAST_ROWS, MULTICAST_COLUMNS = range(16, 257, 16), (64, 128, 192)
MULTICAST_SPLITS = range(1, 129)
CLUSTERS = {f"{y}x{x}": (y, x) for y, x in product((1, 2, 4), repeat=2) if y * x <= 8}
SPLIT_ROWS = 8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 224, 256
SPLIT_COLUMNS, SPLIT_BLOCKS = (64, 128), range(1, 9)
ROOMY_ROWS = 128  # higher tiles have no room for their totals beside the stages
SHARED_BYTES = 226 * 1024  # what sm_90 gives a block, less room for the barriers
MOST_STAGES = 12

# One step along k takes the longest of these, or a little more.
_MULTIPLY = 1.87e-5  # an element of the tile
_PAUSE, _LONELY = 0.015, 0.019  # between steps; more for a single warpgroup in a cluster
_COOLER, _COOLEST = 0.5, 0.06  # a faster clock makes up so much for idle ones; and at most
_READ, _WRITE = 1.8e-4, 1.3e-4  # a row of a box, in shared memory
_FETCH, _FILL = 6.2e-4, 1e-3  # a row that a block asks for; more, if it lies outside
_THIN, _TINY = 0.12, 0.13  # a box whose rows are cut short; more, if to 16 bytes
_FETCH_FROM_L2 = 1.4e-5  # a row, in the whole GPU
_STEP, _WARPGROUP, _IN_A_CLUSTER = 0.08, 0.05, 0.038  # the loop's own instructions
_LATENCY = 0.91  # from a stage's release until it is full again

# What a row costs more, by the bytes that it is aligned to: in a block, and as a share in L2.
_CROOKED = {128: (0, 0), 64: (4.1e-4, 0.22), 32: (4.1e-4, 0.22), 16: (1.2e-3, 0.65)}
_CROOKED_TOP = 1.7  # times that of 64 bytes, if a tile starts within a cache line
_DRAM, _DRAM_ALONE = 2.3e-7, 3.7e-6  # a byte: for the whole GPU, and for a block
_READ_AGAIN = 0.083  # what later waves miss, of more bytes than L2 keeps
# Blocks seem to queue in L2 for a small operand: for a row, and more if it ends within a sector.
_QUEUE, _QUEUE_CROOKED, _ONE_QUEUE = 1.5e-4, 7e-5, 3000  # so many bytes have one between them
_STAYING = 0.8  # of the time between tiles, if an operand stays
_LAUNCH, _FIRST_ROW, _CLUSTER_LAUNCH = 3.6, 0.003, 0.18
_STORE, _STORED, _STORED_CROOKED, _BETWEEN_TILES = 1.1, 2e-5, 1.38, 0.74
_PART = 5.6e-5  # to store a total of a part of k
_SWAP, _SWAPPED, _SENDER, _ENDING, _RESTART = 0.33, 1.4e-4, 0.063, 0.91, 1.9  # in `cluster_split`

_Pair = tuple[Any, Any]  # of a, and of b


class Tiles(NamedTuple):
    """Candidates, with an entry for each. A cluster's blocks lie along m, n and k."""

    rows: Any
    columns: Any
    high: Any = 1
    wide: Any = 1
    deep: Any = 1
    parts: Any = 1
    is_persistent: bool = True  # a block takes one tile after another


def clusters_at_once(problem: "Matmul", blocks: Any) -> Any:
    """A group has about 16 multiprocessors, so large clusters leave some idle."""
    count = problem.multiprocessors
    return np.maximum(np.where(blocks <= 2, count // blocks, 16 // blocks * count * 10 // 176), 1)


def most_rows(columns: int) -> int:
    """Three warpgroups have few registers each."""
    return 192 if columns == 192 else 256


def resident_blocks(problem: "Matmul", rows: Any, columns: Any, blocks: Any) -> Any:
    """Small, shallow tiles spend their time starting and ending, so blocks cover for each other."""
    tiles = problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
    is_brief = (blocks == 1) & (problem.k <= 128) & (tiles >= 4 * problem.multiprocessors)
    return np.where(is_brief, np.maximum(4 - ceil_div(rows, 64) * columns // 64, 1), 1)


def staying(problem: "Matmul", counts: tuple[Any, ...], waves: Any, stages: Any) -> _Pair:
    """Whether a stays in the ring, and whether b does. `counts` are tiles down, across and deep."""
    down, across, parts = counts
    may = (problem.batch * parts == 1) & (waves > 1) & (problem.k <= 64 * stages)
    return may & (down == 1), may & (across == 1)


def is_narrow(problem: "Matmul") -> bool:
    return problem.n < min(problem.m, 64)


def turned(problem: "Matmul") -> "Matmul":
    """c.T = b.T @ a.T"""
    return replace(
        problem,
        m=problem.n,
        n=problem.m,
        a_transposed=not problem.b_transposed,
        b_transposed=not problem.a_transposed,
        a_alignment=problem.b_alignment,
        b_alignment=problem.a_alignment,
    )


@cache
def _every_multicast() -> tuple[np.ndarray, np.ndarray]:
    """With k whole; in half as many parts as fill the GPU; and in as many."""
    every = product(MULTICAST_ROWS, MULTICAST_COLUMNS, CLUSTERS, (np.inf, 2, 1))
    fitting = [(r, c, cluster, fewer) for r, c, cluster, fewer in every if r <= most_rows(c)]
    numbers = [(r, c, *CLUSTERS[cluster], fewer) for r, c, cluster, fewer in fitting]
    return np.array([cluster for _, _, cluster, _ in fitting]), np.array(numbers).T


def multicasts(problem: "Matmul") -> tuple[np.ndarray, dict[str, Any]]:
    clusters, (rows, columns, high, wide, fewer) = _every_multicast()
    tiles = _count(problem, Tiles(rows, columns, high, wide))
    split = np.clip(
        clusters_at_once(problem, high * wide) // tiles // fewer, 1, MULTICAST_SPLITS[-1]
    )
    _, parts = steps_and_parts(problem.k, split)
    resident, size = resident_blocks(problem, rows, columns, high * wide), rows * columns
    storing = (_STORE + _STORED * size * (_STORED_CROOKED if problem.n % 64 else 1)) / resident
    ending = np.where(parts > 1, _PART * size, storing)
    outputs = problem.batch * problem.m * problem.n
    cropping = _copy(problem.batch, problem.m, problem.n, False, problem.n % 8)
    after = np.where(parts > 1, adding(parts, outputs, not problem.is_aligned), cropping)
    tiling = Tiles(rows, columns, high, wide, 1, parts)
    times = (
        _time(problem, tiling, 256 * columns, resident, _BETWEEN_TILES * ending) + ending + after
    )
    return times, {"rows": rows, "columns": columns, "cluster": clusters, "split": split}


def splits(problem: "Matmul") -> tuple[np.ndarray, dict[str, Any]]:
    rows, columns, blocks = np.array([*product(SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_BLOCKS)], float).T
    inbox = round_up(rows, 8 * blocks) * columns * 4 * (rows <= ROOMY_ROWS)
    ending = _SWAP * (blocks > 1) + _SWAPPED * rows * columns + _SENDER * blocks
    problem = turned(problem) if is_narrow(problem) else problem
    tiling = Tiles(rows, columns, deep=blocks, is_persistent=False)
    times = _time(problem, tiling, inbox, 1, ending + _RESTART) + ending + _ENDING
    return times, {"rows": rows, "columns": columns, "blocks": blocks}


@lru_cache(maxsize=256)
def best_multicast(problem: "Matmul") -> Pick:
    return fastest("multicast", *multicasts(problem))


@lru_cache(maxsize=256)
def best_split(problem: "Matmul") -> Pick:
    return fastest("cluster_split", *splits(problem))


def _count(problem: "Matmul", t: Tiles) -> Any:
    down, across = ceil_div(problem.m, t.high * t.rows), ceil_div(problem.n, t.wide * t.columns)
    return np.maximum(t.parts * problem.batch * down * across, 1)


def _copy(batch: int, rows: int, columns: int, transposed: bool, is_needed: Any) -> float:
    lines, length = (columns, rows) if transposed else (rows, columns)
    return copying(batch * lines, length, 2) if is_needed else 0


def _time(problem: "Matmul", t: Tiles, other_bytes: Any, resident: Any, between: Any) -> Any:
    """Until the last tile's last step is done. `between` parts the tiles of a multiprocessor."""
    batch, m, k, n = problem.batch, problem.m, problem.k, problem.n
    tiles, blocks = _count(problem, t), t.high * t.wide * t.deep
    waves = ceil_div(tiles, clusters_at_once(problem, blocks))
    clusters = ceil_div(tiles, waves)
    a_rows = round_up(t.rows, 64 if problem.a_transposed else 8 * t.wide)
    box_rows = a_rows + t.columns
    stages = np.minimum((SHARED_BYTES // resident - other_bytes) // (128 * box_rows), MOST_STAGES)
    down, across = ceil_div(m, t.high * t.rows), ceil_div(n, t.wide * t.columns)
    warpgroups, is_shared = t.columns / 64, t.high * t.wide > 1
    idle = 1 - clusters * blocks / problem.multiprocessors
    stays = staying(problem, (down, across, t.parts), waves * t.is_persistent, stages)
    one_stays = stays[0] | stays[1]
    fetched = np.where(stays[0], 1 / waves, 1), np.where(stays[1], 1 / waves, 1)
    steps = ceil_div(k, 64 * t.deep * t.parts)
    reaching_l2 = doors.unmerged(t, (down, across, steps), waves, clusters)
    step = together(
        6,
        _PAUSE
        + _MULTIPLY * t.rows * t.columns * (1 - np.minimum(_COOLER * idle, _COOLEST))
        + _LONELY * (warpgroups == 1) * is_shared,
        _READ * warpgroups * (64 + t.rows) + _WRITE * box_rows,
        *_fetching(problem, t, a_rows, clusters, reaching_l2, fetched),
        (_STEP + _WARPGROUP * warpgroups + _IN_A_CLUSTER * is_shared) / resident,
        _LATENCY / (stages - 1) / resident,
    )
    between = np.where(one_stays, _STAYING * between, between)
    working = waves * steps * step + (waves - 1) * between
    read = 2.0 * batch * k * (m + n)
    if read > CACHED_BYTES and batch == 1:
        read *= 1 + _READ_AGAIN * (np.minimum(np.minimum(down, across), np.sqrt(waves)) - 1)
    moving = read * np.maximum(_DRAM, _DRAM_ALONE / (clusters * blocks))
    moving += _DRAM * 2 * batch * m * n * (waves - 1) / waves
    copies = _copy(batch, m, k, problem.a_transposed, problem.a_alignment < 16)
    copies += _copy(batch, k, n, problem.b_transposed, problem.b_alignment < 16)
    starting = _LAUNCH + _FIRST_ROW * box_rows + _CLUSTER_LAUNCH * (blocks > 1)
    fetchers = np.where(one_stays, np.minimum(tiles, clusters * resident), tiles)
    return copies + starting + together(4, working, moving) + _queue(problem) * fetchers / t.parts


def _queue(problem: "Matmul") -> float:
    """What each fetch of the whole of a small operand adds."""
    few, k = min(problem.m, problem.n), problem.k
    along_k = problem.b_transposed if problem.m > problem.n else not problem.a_transposed
    rows, length = (few * ceil_div(k, 64), k) if along_k else (k, few)
    each = _QUEUE + _QUEUE_CROOKED * (length % 16 > 0)
    return each * rows / max(2 * few * k / _ONE_QUEUE, 1) * (few <= 64 and problem.batch == 1)


def _fetching(
    problem: "Matmul", t: Tiles, a_rows: Any, clusters: Any, reaching_l2: _Pair, fetched: _Pair
) -> tuple[Any, Any]:
    """A step's time in a block's TMA, and in L2.

    Each operand is `fetched` for this share of the tiles.
    """
    m, k, n, warpgroups = problem.m, problem.k, problem.n, t.columns / 64
    a_own, a_in_l2 = _crookedness(m if problem.a_transposed else k, problem.a_alignment)
    if problem.a_transposed and not a_own:  # then a tile's own top can be crooked
        a_own, a_in_l2 = (
            _CROOKED_TOP * cost * (t.rows % 64 > 0) * (m > t.rows) for cost in _CROOKED[64]
        )
    b_own, b_in_l2 = _crookedness(k if problem.b_transposed else n, problem.b_alignment)
    a_share, b_share = fetched[0] * a_rows / t.wide, fetched[1] * t.columns / t.high
    in_a_block = a_share * (_FETCH + a_own) + b_share * (_FETCH + b_own)
    last_box = m - np.maximum(round_up(m, 8) - t.rows, 0) if m < 64 else m  # its lines inside a
    a_edge = _thin(last_box) if problem.a_transposed else _FILL * np.maximum(a_rows - m, 0)
    b_edge = (_FILL * (-n % 64) if problem.b_transposed else _thin(n)) * (
        warpgroups if n < 64 else 1
    )
    in_l2 = a_share * (reaching_l2[0] + a_in_l2)
    in_l2 += b_share * (reaching_l2[1] + b_in_l2)
    blocks = clusters * t.high * t.wide * t.deep
    return in_a_block + fetched[0] * a_edge + fetched[1] * b_edge, _FETCH_FROM_L2 * blocks * in_l2


def _thin(length: Any) -> Any:
    return _THIN * (length < 64) + _TINY * (length <= 8)


def _crookedness(pitch: int, alignment: int) -> tuple[float, float]:
    """An operand that TMA cannot read is copied, and long rows of a copy start on cache lines."""
    if alignment < 16:
        pitch = 64 if pitch >= 256 else round_up(pitch, 8)
    return _CROOKED.get(gcd(2 * pitch, 128), _CROOKED[16])
