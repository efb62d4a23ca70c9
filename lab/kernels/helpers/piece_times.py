"""The tiles of `unaligned`, and which tile and split finish first.

It is a rule of thumb like that of `ring_times.py`, and its microseconds compare with those.
"""

from functools import cache, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lab.base.hardware import ceil_div
from lab.kernels.helpers.estimates import Pick, fastest, steps_and_parts, together
from lab.kernels.helpers.handover import GROUP

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

SPLITS = range(1, 401)
_LOAD, _ELEMENT = 3.3e-3, 1.9e-3  # a step: for a line of single elements, and for any line
_WAIT, _START = 0.52, 1  # a block waits so long in each step, and once
_TOTAL, _DRAM, _LAUNCH = 1.4e-4, 2.6e-7, 3.9  # to store one; for a byte
_TICKET, _SLOT = 1.4, 6.5e-5


class Team(NamedTuple):
    """A tile, and how a block's eight warps cover it."""

    rows: int
    columns: int
    across: int  # warps side by side
    resident: int  # blocks that a multiprocessor has registers for
    depth: int = 64  # steps along k in a stage

    def fitted(self, k: int) -> "Team":
        """Half stages waste less of a short k, and leave registers for another block."""
        is_short = k <= 32 or 64 < k <= 96
        return self._replace(resident=self.resident + 1, depth=32) if is_short else self


TILES = {
    "16x128": Team(16, 128, 8, 3),
    "128x16": Team(128, 16, 1, 3),
    "32x128": Team(32, 128, 8, 3),
    "128x32": Team(128, 32, 1, 3),
    "64x64": Team(64, 64, 2, 3),
    "64x128": Team(64, 128, 4, 2),
    "128x64": Team(128, 64, 2, 2),
}


@cache
def _every_setting() -> tuple[np.ndarray, np.ndarray]:
    every = list(product(TILES, SPLITS))
    numbers = [(*TILES[name], split) for name, split in every]
    return np.array([name for name, _ in every]), np.array(numbers, float).T


def candidates(problem: "Matmul") -> tuple[np.ndarray, dict[str, Any]]:
    batch, m, k, n = problem.batch, problem.m, problem.k, problem.n
    names, (*teams, split) = _every_setting()
    rows, columns, _, resident, depth = Team(*teams).fitted(k)
    (steps, parts), size = steps_and_parts(k, split, depth), rows * columns
    tiles = batch * ceil_div(m, rows) * ceil_div(n, columns)
    blocks = ceil_div(tiles * parts, problem.multiprocessors)  # on one multiprocessor
    a_width, b_width = problem.widths
    step = (_LOAD * (rows / a_width + columns / b_width) + _ELEMENT * (rows + columns)) * depth / 64
    waiting = ceil_div(blocks, resident) * (steps * _WAIT + _START)
    working = together(1.5, blocks * (steps * step + _TOTAL * size), waiting)
    times = _LAUNCH + together(4, working, _DRAM * 2 * batch * (m * k + k * n + m * n))
    while (parts > 1).any():
        times += (parts > 1) * (_TICKET + _SLOT * size * np.minimum(parts, GROUP))
        parts = ceil_div(parts, GROUP)
    return times, {"tile": names, "split": split}


@lru_cache(maxsize=256)
def best(problem: "Matmul") -> Pick:
    return fastest("unaligned", *candidates(problem))
