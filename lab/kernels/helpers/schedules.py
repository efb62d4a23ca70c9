"""The tiles of `sliced` and `streamk`, and which tile and way of sharing out k finish first.

This is a rule of thumb that takes a millisecond, where `lab.predict` takes a second. Its times are
microseconds, fitted to an H200, but for DRAM's, which is nearer an H100's.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from lab.base.hardware import ceil_div
from lab.kernels.helpers.estimates import together
from lab.kernels.helpers.handover import GROUP

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

_MULTIPLY, _READ = 1.4e-6, 1.2e-5  # a step: for an output, and for an operand
_TURN, _CROOKED, _SPARE = 4e-5, 1.9e-4, 6.4e-5  # for a line: turned, word by word, or not needed
_FINISH, _DRAM = 6.7e-5, 6.5e-7  # for a total, and for an element in global memory
_ALONE, _DRAM_ALONE = 0.31, 0.5  # what a warp loses if it has a scheduler to itself
_WAIT, _TICKET, _SLOT, _STRADDLE = 0.26, 2.6, 5.6e-5, 1.4  # the first is for a stage
_CACHED = 4.9e6  # elements that L2 keeps
_AGAIN, _MISSED = 0.079, 1.8  # to read an element again, beside the first time: from L2, or not
_COPY, _COPIED = 3, 3e-6  # a launch that copies an operand, and an element
_SHORTEST_COPIED = 64  # a shorter row takes as long to copy
_JAM = 8e-5  # for a vector that every block wants at once
_LAUNCH = 4
_UNEVEN = 0.24  # how often a multiprocessor gets a whole tile too many, in a wave that is not full


class Tile(NamedTuple):
    rows: int
    columns: int
    tall: int  # a thread has tall x wide totals
    wide: int
    slices: int  # teams of warps, each of which covers the tile, and has its own steps along k
    depth: int  # steps along k in a stage
    resident: int  # blocks that a multiprocessor has registers for

    @property
    def team(self) -> int:
        return self.rows * self.columns // (self.tall * self.wide)

    @property
    def threads(self) -> int:
        return self.team * self.slices

    @property
    def quads(self) -> int:
        """The fours of totals that a thread has, once the slices are added up."""
        return self.tall * self.wide // 4 // self.slices


TILES = {
    "16x32": Tile(16, 32, 4, 4, 4, 64, 4),
    "16x128": Tile(16, 128, 4, 8, 2, 32, 3),
    "128x16": Tile(128, 16, 8, 4, 2, 32, 3),
    "32x128": Tile(32, 128, 4, 8, 1, 16, 4),
    "128x32": Tile(128, 32, 8, 4, 1, 16, 4),
    "32x64": Tile(32, 64, 8, 8, 4, 32, 3),
    "64x32": Tile(64, 32, 8, 8, 4, 32, 3),
    "64x64": Tile(64, 64, 8, 8, 2, 16, 3),
    "64x128": Tile(64, 128, 8, 8, 1, 16, 3),
    "128x128": Tile(128, 128, 8, 8, 1, 16, 2),
}


class Shares(NamedTuple):
    tile: str
    whole: int  # tiles that get a block each
    share: int  # stages of the other tiles that a block takes
    sharers: int  # such blocks


def schedules(problem: "Matmul", name: str) -> Iterator[Shares]:
    """Without sharing; then with the last wave shared out evenly, or in equal parts of a tile."""
    tile = TILES[name]
    tiles, stages = prod(problem.grid(tile.rows, tile.columns)), ceil_div(problem.k, tile.depth)
    yield Shares(name, tiles, 1, 0)
    for resident in range(1, tile.resident + 1):
        wave = resident * problem.multiprocessors
        left = tiles % wave
        # Of a single wave of whole tiles beside sharers, two may land on one multiprocessor.
        if left and tiles - left != problem.multiprocessors:
            for share in ceil_div(left * stages, wave), ceil_div(stages, wave // left):
                if 0 < share < stages:
                    yield Shares(name, tiles - left, share, ceil_div(left * stages, share))


class Fetch(NamedTuple):
    """How an operand comes into a tile."""

    k_contiguous: bool
    lines: int  # of the operand: m or n
    length: int  # lines of the tile
    is_crooked: bool  # its rows come word by word, which is slow
    copying: float  # the time to make an aligned copy first, if that takes less


def fetches(problem: "Matmul", tile: Tile) -> tuple[Fetch, Fetch]:
    def fetch(k_contiguous: bool, lines: int, length: int, alignment: int, uses: int) -> Fetch:
        if k_contiguous or (alignment == 16 and lines % 4 == 0):
            return Fetch(k_contiguous, lines, length, False, 0)
        elements = problem.batch * lines * problem.k
        copying = _COPY + _COPIED * problem.batch * problem.k * max(lines, _SHORTEST_COPIED)
        is_worth_it = copying < _CROOKED * elements * uses / problem.multiprocessors
        return Fetch(False, lines, length, not is_worth_it, copying * is_worth_it)

    across, down, _ = problem.grid(tile.rows, tile.columns)
    a = fetch(not problem.a_transposed, problem.m, tile.rows, problem.a_alignment, across)
    return a, fetch(problem.b_transposed, problem.n, tile.columns, problem.b_alignment, down)


def _stage(problem: "Matmul", tile: Tile) -> float:
    step = _MULTIPLY * tile.rows * tile.columns + _READ * tile.team * (tile.tall + tile.wide)
    for k_contiguous, lines, length, is_crooked, _ in fetches(problem, tile):
        if k_contiguous:
            step += _TURN * length
        else:
            spare = -lines % length / max(ceil_div(lines, length), 1)  # in the average tile
            step += _CROOKED * length * is_crooked + _SPARE * spare
    return step * tile.depth


def _spare_vectors(problem: "Matmul", tile: Tile) -> int:
    """Lines past an operand's edge fetch its last vector again. All blocks queue for it in L2."""
    in_vectors = (f for f in fetches(problem, tile) if not (f.k_contiguous or f.is_crooked))
    return sum(max(fetch.length - fetch.lines, 0) // 4 for fetch in in_vectors if fetch.lines < 32)


def microseconds(problem: "Matmul", schedule: Shares) -> float:
    """On the multiprocessor that has the most to do."""
    name, whole, share, sharers = schedule
    tile, m, k, n = TILES[name], problem.m, problem.k, problem.n
    stages, size = ceil_div(k, tile.depth), tile.rows * tile.columns
    own, shared = (ceil_div(blocks, problem.multiprocessors) for blocks in (whole, sharers))
    straddles = sharers > 0 and stages % share > 0
    warps = min(own + shared, tile.resident) * tile.threads / 128  # that take turns to hide waits

    is_uneven = own % tile.resident and (sharers or own > tile.resident)
    uneven = _UNEVEN * (stages - share) if is_uneven else 0
    working = (
        (own * stages + shared * share + uneven) * _stage(problem, tile) * (1 + _ALONE / warps)
    )
    working += (own + shared * (1 + straddles)) * _FINISH * size * tile.slices
    waiting = _WAIT * (ceil_div(own, tile.resident) * stages + (share if sharers else 0))
    across, down, batch = problem.grid(tile.rows, tile.columns)
    again = _AGAIN
    if straddles and (read := batch * k * (m + n)) > _CACHED:  # sharers are not at the same k
        again += _MISSED * (1 - whole / (across * down * batch)) * (1 - _CACHED / read)
    moved = m * k + k * n + m * n + again * k * max(m * (across - 1) + n * (down - 1), 0)
    if k * n > _CACHED:  # blocks go along the rows of tiles, so b is gone before the next one
        waves = down * min(across / (tile.resident * problem.multiprocessors), 1)
        moved += k * n * max(waves - 1, 0)
    moving = _DRAM * batch * moved * (1 + _DRAM_ALONE / warps)
    jammed = _JAM * across * down * batch * k * _spare_vectors(problem, tile)
    time: float = together(4, working, moving, waiting, jammed) + _STRADDLE * straddles
    time += _LAUNCH + sum(fetch.copying for fetch in fetches(problem, tile))
    parts = ceil_div(stages, share) + straddles if sharers else 1
    while parts > 1:
        time += _TICKET + _SLOT * size * min(parts, GROUP)
        parts = ceil_div(parts, GROUP)
    return time


@lru_cache(maxsize=256)
def best(problem: "Matmul", tiles: tuple[str, ...] = tuple(TILES), shares: bool = True) -> Shares:
    found = (each for name in tiles for each in schedules(problem, name))
    allowed = (each for each in found if shares or not each.sharers)
    return min(allowed, key=lambda schedule: microseconds(problem, schedule))
