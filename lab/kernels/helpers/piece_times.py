"""The tiles of `unaligned`, and which tile and split finish first.

It is a rule of thumb like that of `ring_times.py`, and its microseconds compare with those.
"""

from functools import cache, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lab.base.hardware import ceil_div
from lab.kernels.helpers.estimates import CACHED_BYTES, Pick, fastest, steps_and_parts, together
from lab.kernels.helpers.handover import GROUP

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

SPLITS = range(1, 401)
_PIECE, _ROW, _MULTIPLY = 4.7e-5, 7.5e-4, 2.8e-7  # to fetch; of a stage, as it lies; a product
_WAIT, _START = 0.41, 0.99  # a block waits so long for each stage, and once
_TOTAL, _DRAM, _LAUNCH = 8.9e-5, 2.9e-7, 3.8  # to store one; for a byte
_HALF_LINES = 0.37  # what DRAM moves more, if a stage takes half a cache line of a long row
_TICKET, _SLOT = 1.7, 3.7e-5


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
        halved = self._replace(resident=self.resident + (self.depth > 32), depth=32)
        return halved if is_short else self


TILES = {
    "16x128": Team(16, 128, 8, 3),
    "128x16": Team(128, 16, 1, 3),
    "32x128": Team(32, 128, 8, 3),
    "128x32": Team(128, 32, 1, 3),
    "64x64": Team(64, 64, 2, 3),
    "64x128": Team(64, 128, 4, 2),
    "128x64": Team(128, 64, 2, 2),
    "128x128": Team(128, 128, 2, 2, 32),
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
    down, across = ceil_div(m, rows), ceil_div(n, columns) * parts
    blocks = ceil_div(batch * down * across, problem.multiprocessors)  # on one multiprocessor
    a_width, b_width = problem.widths
    step = depth * (_PIECE * (rows / a_width + columns / b_width) + _MULTIPLY * size)
    step += _ROW * (depth if problem.a_transposed else rows)
    step += _ROW * (columns if problem.b_transposed else depth)
    waiting = ceil_div(blocks, resident) * (steps * _WAIT + _START)
    working = blocks * (steps * step + _TOTAL * size) + waiting
    waves = down * np.minimum(across / (resident * problem.multiprocessors), 1)
    moving = _DRAM * _moved(problem, depth, waves, across * down * size * (parts > 1))
    times = _LAUNCH + together(3, working, moving)
    while (parts > 1).any():
        times += (parts > 1) * (_TICKET + _SLOT * size * np.minimum(parts, GROUP))
        parts = ceil_div(parts, GROUP)
    return times, {"tile": names, "split": split}


def _moved(problem: "Matmul", depth: Any, waves: Any, handed_over: Any) -> Any:
    """The bytes that DRAM moves. A total that is handed over is stored and loaded as a float32."""
    m, k, n = problem.m, problem.k, problem.n
    along_k = 1 + _HALF_LINES * (depth == 32) * (k > 256)
    a = m * k * (1 if problem.a_transposed else along_k)
    b = k * n * (along_k if problem.b_transposed else 1)
    if 2 * k * n > CACHED_BYTES:  # blocks go along the rows of tiles, so each wave reads b again
        b *= np.maximum(waves, 1)
    return problem.batch * (2 * (a + b + m * n) + 8 * handed_over)


@lru_cache(maxsize=256)
def best(problem: "Matmul") -> Pick:
    return fastest("unaligned", *candidates(problem))
