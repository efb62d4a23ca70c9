"""How the threads of `shallow` share out c, and which way finishes first.

It is a rule of thumb like that of `ring_times.py`, and its microseconds compare with those.
"""

from functools import lru_cache
from itertools import product
from math import gcd, prod
from typing import TYPE_CHECKING, NamedTuple

from lab.base.hardware import ceil_div
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers.estimates import Pick, together

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

THREADS, SIDES = 128, (1, 2, 4, 8)
_MULTIPLY, _LOAD, _STORE, _START = 3e-4, 3e-4, 1.6e-3, 0.007  # a warp's instructions
_LINE, _WAVEFRONT = 1.4e-4, 3.1e-4  # of one load, in L1
_LONG_WAIT, _SHORT_WAIT, _LOAD_WAIT = 0.43, 0.14, 6.7e-3  # for a step's loads; and for each
_DRAM, _PART_SECTOR = 2.2e-7, 9e-6  # for a byte; for a sector that a store leaves unfilled
_LAUNCH = 4
_L1_BYTES, _READ_AGAIN = 6.1e4, 0.18  # lines that L1 cannot keep for the next step


class Share(NamedTuple):
    """A thread's rows of a, or its columns of b."""

    lines: int
    run: int  # so many lie side by side, and then come the other threads'
    along_k: bool  # whether k is the operand's contiguous axis
    width: int  # of a load
    threads: int  # of a block, that share out this operand's lines

    @property
    def size(self) -> int:
        """The lines of a block."""
        return self.lines * self.threads


def shares(problem: "Matmul", tall: int, wide: int) -> tuple[Share, Share]:
    (a_width, b_width), is_tall = problem.widths, problem.m >= problem.n
    if is_tall:
        across = _evenly(problem.n, wide, 16)
        down = THREADS // across
    else:
        down = _evenly(problem.m, tall, 4)
        across = THREADS // down // 32 * 32
    rows = Share(tall, 1, not problem.a_transposed, 1 if problem.a_transposed else a_width, down)
    run = gcd(problem.n, wide, VECTOR_BYTES // problem.dtype.itemsize)
    if not problem.b_transposed:
        return rows, Share(wide, run, False, gcd(run, b_width), across)
    # If b is the large one, its loads matter more than c's stores: lanes take neighbouring lines.
    return rows, Share(wide, run if is_tall else 1, True, b_width, across)


def _evenly(lines: int, each: int, most: int) -> int:
    """The fewest threads that cover the lines in as few blocks as `most` would."""
    return ceil_div(lines, each * ceil_div(lines, each * most)) if lines else 1


def depths(rows: Share, columns: Share) -> tuple[int, int]:
    """Of a long step along k, which fills the registers, and of a short one, which divides k."""
    short = max(share.width if share.along_k else 1 for share in (rows, columns))
    lines = rows.lines + columns.lines
    return max(16 if lines <= 3 else 8 if lines <= 6 else 4, short), short


def microseconds(problem: "Matmul", tall: int, wide: int) -> float:
    (rows, columns), k, size = shares(problem, tall, wide), problem.k, problem.dtype.itemsize
    long, short = depths(rows, columns)
    blocks = ceil_div(prod(problem.grid(rows.size, columns.size)), problem.multiprocessors)
    registers = min(max(1.7 * (tall * wide + long * (tall + wide)), 32), 168)
    resident = min(512 / registers, blocks)
    issuing = _START + tall * wide * (_MULTIPLY * k + _STORE / columns.run)
    serving = kept = 0.0
    waits = _LONG_WAIT * (k // long) + _SHORT_WAIT * (k % long // short)
    for share, lanes in (rows, max(32 / columns.threads, 1)), (columns, min(columns.threads, 32)):
        loads, apart = k * share.lines / share.width, size * share.run * (k if share.along_k else 1)
        cache_lines = lanes * min(apart, 128) / 128
        wavefronts = lanes * max(gcd(apart, 128), size * share.width) / 128
        if share is columns and share.along_k:  # wide loads go a few rows at a time, and each clash
            wavefronts *= max(min(32 / lanes, size * share.width / 4), 1)
        issuing, waits = issuing + _LOAD * loads, waits + _LOAD_WAIT * loads
        serving += loads * (_LINE * max(cache_lines, 1) + _WAVEFRONT * max(wavefronts, 1))
        kept += resident * share.size * min(size * k, 128) * (share.along_k and k > long)
    warps = blocks * ceil_div(rows.threads * columns.threads, 32)
    moving = _DRAM * size * problem.batch * (k * (problem.m + problem.n) + problem.m * problem.n)
    moving *= 1 + _READ_AGAIN * max(kept / _L1_BYTES - 1, 0)
    waves = (blocks / resident + ceil_div(blocks, int(resident))) / 2  # a thin last wave waits too
    waiting, storing = waits * waves, _PART_SECTOR * _part_sectors(problem, columns)
    return float(_LAUNCH + together(2, warps * issuing, warps * serving, waiting, moving, storing))


def _part_sectors(problem: "Matmul", columns: Share) -> float:
    """How many sectors the stores touch, if each takes only a crooked piece of a row."""
    size = problem.dtype.itemsize
    row, piece = size * problem.n, size * columns.run * min(columns.threads, 32)
    if piece >= row or (piece % 32 == 0 and row % 32 == 0):
        return 0
    return problem.batch * problem.m * row / piece * min(32 + piece - size, row) / 32


@lru_cache(maxsize=256)
def best(problem: "Matmul") -> Pick:
    few = min(problem.m, problem.n, 16)  # a thread with fewer totals would mostly load
    tiles = [(tall, wide) for tall, wide in product(SIDES, SIDES) if tall * wide >= few]
    # Rounded, since a processor's last bits must not break a tie.
    time, tall, wide = min((round(microseconds(problem, *tile), 3), *tile) for tile in tiles)
    return Pick(time, "shallow", {"tall": tall, "wide": wide})
