"""The tiles of `sliced` and `streamk`, and which tile and way of sharing out k finish first.

This is a rule of thumb that takes a millisecond, where `lab.predict` takes a second. Its times are
microseconds, fitted to an H100. Only their order matters.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from lab.base.hardware import ceil_div
from lab.kernels.helpers.handover import GROUP

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

_MULTIPLY, _READ, _TURN = 1.9e-6, 9.9e-6, 4.3e-5  # a step: for an output, an operand, and a line
_FINISH, _DRAM = 5.8e-5, 1.2e-6  # for a total, and for an element in global memory
_ALONE, _DRAM_ALONE = 0.28, 0.03  # what a warp loses if it has a scheduler to itself
_TICKET, _SLOT, _STRADDLE = 2.4, 5.1e-5, 1.5
_CACHED, _MISSED = (
    6e6,
    0.5,
)  # elements that L2 keeps; of more, the share that it misses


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


def microseconds(problem: "Matmul", schedule: Shares) -> float:
    """On the multiprocessor that has the most to do."""
    name, whole, share, sharers = schedule
    tile, m, k, n = TILES[name], problem.m, problem.k, problem.n
    stages, size = ceil_div(k, tile.depth), tile.rows * tile.columns
    own, shared = (ceil_div(blocks, problem.multiprocessors) for blocks in (whole, sharers))
    straddles = sharers > 0 and stages % share > 0
    warps = min(own + shared, tile.resident) * tile.threads / 128  # that take turns to hide waits

    turned = tile.rows * (not problem.a_transposed) + tile.columns * problem.b_transposed
    step = _MULTIPLY * size + _READ * tile.team * (tile.tall + tile.wide) + _TURN * turned
    working = (own * stages + shared * share) * tile.depth * step * (1 + _ALONE / warps)
    working += (own + shared * (1 + straddles)) * _FINISH * size * tile.slices
    moved = m * k + k * n + m * n
    if straddles and problem.batch * k * (m + n) > _CACHED:  # sharers are not at the same k
        across, down, _ = problem.grid(tile.rows, tile.columns)
        moved += int(_MISSED * k * (m * (across - 1) + n * (down - 1)))
    moving = _DRAM * problem.batch * moved * (1 + _DRAM_ALONE / warps)
    time: float = (working**4 + moving**4) ** 0.25 + _STRADDLE * straddles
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
