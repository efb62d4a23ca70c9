"""The tiles of `sliced` and `streamk`, and which tile and way of sharing out k finish first.

This is a rule of thumb that takes a millisecond, where `lab.predict` takes a second. Its times are
microseconds, fitted to an H200, but for DRAM's, which is nearer an H100's.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from lab.base.hardware import ceil_div
from lab.kernels.helpers.estimates import adding, copying, together
from lab.kernels.helpers.handover import depth_of, levels_of

if TYPE_CHECKING:
    from lab.kernels.matmul import Matmul

SPLITS = range(1, 513)
BRIEF_STAGES = 6  # up to so many, `sliced` fetches nothing past the end of k
_MULTIPLY, _READ = 2.2e-6, 7.4e-6  # a step: for an output, and for an operand
_TURN, _SPARE = 4.5e-5, 2.7e-5  # for a line that is turned, or lies past the edge
_CROOKED, _CROOKED_SPARE = 8.5e-5, 6e-4  # for a line that comes word by word; more, past the edge
_FINISH, _FINISH_CROOKED = 5.4e-5, 1.2e-4  # for a total; more, if the rows of c are not aligned
_DRAM = 6.2e-7  # for an element
_ALONE, _DRAM_ALONE = 0.35, 0.6  # what a warp loses if it has a scheduler to itself
_WAIT, _WORD_WAIT = 0.11, 0.018  # for a stage; more, for each crooked word of a thread's
_TICKET, _SLOT, _STRADDLE = 2, 5.1e-5, 1.2
_CACHED = 4.9e6  # elements that L2 keeps
_AGAIN, _MISSED = 0.25, 0.6  # to read an element again, beside the first time: from L2, or not
_LAUNCH = 4.25
_FILLING, _FILLING_BRIEF = 1.2, 0.47  # starting and ending the pipeline, in stages
_UNEVEN = 0.24  # how often a multiprocessor gets a whole tile too many, in a wave that is not full
_FEW_LINES = 64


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
    split: int = 1  # or else all tiles are cut into parts, which count as whole and are added later


def schedules(problem: "Matmul", name: str) -> Iterator[Shares]:
    """Without sharing; split; and with the last wave shared evenly, or in equal parts of a tile."""
    tile = TILES[name]
    tiles, stages = prod(problem.grid(tile.rows, tile.columns)), ceil_div(problem.k, tile.depth)
    yield Shares(name, tiles, 1, 0)
    for resident in range(1, tile.resident + 1):
        wave = resident * problem.multiprocessors
        left, split = tiles % wave, min(wave // tiles, SPLITS[-1])
        if min(split, stages) > 1:
            split = ceil_div(stages, ceil_div(stages, split))
            yield Shares(name, tiles * split, 1, 0, split)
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
    width: int = 1  # elements in a copy
    copying: float = 0  # the time to make an aligned copy first, if that takes less

    @property
    def is_cached(self) -> bool:
        """In L1. Words always are; and blocks would queue in L2 for the vectors of a few lines."""
        return self.width == 1 or self.lines <= _FEW_LINES

    @property
    def is_crooked(self) -> bool:
        """Its rows come word by word, which is slow."""
        return self.width == 1 and not self.k_contiguous

    @property
    def step(self) -> float:
        """The time of one step along k, in the average tile."""
        spare = -self.lines % self.length / ceil_div(self.lines, self.length)
        if self.is_crooked:
            return _CROOKED * self.length + _CROOKED_SPARE * spare
        return _TURN * self.length if self.k_contiguous else _SPARE * spare


def fetches(problem: "Matmul", tile: Tile) -> tuple[Fetch, Fetch]:
    steps = problem.k * prod(problem.grid(tile.rows, tile.columns)) / problem.multiprocessors

    def fastest(in_words: Fetch, alignment: int) -> Fetch:
        is_aligned = alignment == 16 and in_words.lines % 4 == 0
        time = 0 if is_aligned else copying(problem.batch * problem.k, in_words.lines, 4)
        if in_words.k_contiguous or time > steps * in_words.step:
            return in_words
        return in_words._replace(width=4, copying=time)

    a = fastest(Fetch(not problem.a_transposed, problem.m, tile.rows), problem.a_alignment)
    return a, fastest(Fetch(problem.b_transposed, problem.n, tile.columns), problem.b_alignment)


def microseconds(problem: "Matmul", schedule: Shares) -> float:
    """On the multiprocessor that has the most to do."""
    name, whole, share, sharers, split = schedule
    tile, m, k, n = TILES[name], problem.m, problem.k, problem.n
    operands, size = fetches(problem, tile), tile.rows * tile.columns
    stages, crooked = ceil_div(k, tile.depth * split), [it for it in operands if it.is_crooked]
    own, shared = (ceil_div(blocks, problem.multiprocessors) for blocks in (whole, sharers))
    straddles = sharers > 0 and stages % share > 0
    warps = min(own + shared, tile.resident) * tile.threads / 128  # that take turns to hide waits

    is_uneven = own % tile.resident > 0 and (sharers > 0 or own > tile.resident)
    steps = tile.depth * (own * stages + shared * share + is_uneven * _UNEVEN * (stages - share))
    step = _MULTIPLY * size + _READ * tile.team * (tile.tall + tile.wide)
    step += sum(fetch.step for fetch in operands if not fetch.is_crooked)
    filling = _FILLING if sharers or stages > BRIEF_STAGES else _FILLING_BRIEF
    ends = filling * tile.depth * step + size * _FINISH * tile.slices
    ends += _FINISH_CROOKED * size * (n % 4 > 0)
    working = steps * step * (1 + _ALONE / warps) + (own + shared * (1 + straddles)) * ends
    in_l1 = steps * sum(fetch.step for fetch in crooked) * min(k / tile.depth, 1)
    wait = _WAIT + _WORD_WAIT * sum(fetch.length for fetch in crooked) * tile.depth / tile.threads
    waiting = wait * (ceil_div(own, tile.resident) * stages + (share if sharers else 0))
    moving = _DRAM * _moved(problem, tile, whole, straddles) * (1 + _DRAM_ALONE / warps)
    time: float = together(2, working, in_l1, moving, waiting) + _STRADDLE * straddles
    copies = sum(fetch.copying for fetch in operands)
    time += _LAUNCH + copies + (split > 1) * adding(split, problem.batch * m * n, copies > 0)
    parts = ceil_div(stages, share) + straddles if sharers else 1
    return time + _TICKET * levels_of(parts) + _SLOT * size * depth_of(parts)


def _moved(problem: "Matmul", tile: Tile, whole: int, straddles: bool) -> float:
    """The elements that DRAM moves, with a share of those that are read again."""
    m, k, n, again = problem.m, problem.k, problem.n, _AGAIN
    across, down, batch = problem.grid(tile.rows, tile.columns)
    if straddles and (read := batch * k * (m + n)) > _CACHED:  # sharers are not at the same k
        again += _MISSED * (1 - whole / (across * down * batch)) * (1 - _CACHED / read)
    moved = m * k + k * n + m * n + again * k * max(m * (across - 1) + n * (down - 1), 0)
    if k * n > _CACHED:  # blocks go along the rows of tiles, so b is gone before the next one
        waves = down * min(across / (tile.resident * problem.multiprocessors), 1)
        moved += k * n * max(waves - 1, 0)
    return batch * moved


@lru_cache(maxsize=256)
def best(
    problem: "Matmul",
    tiles: tuple[str, ...] = tuple(TILES),
    shares: bool = True,
    splits: bool = True,
) -> Shares:
    found = (each for name in tiles for each in schedules(problem, name))
    allowed = (
        each for each in found if (shares or not each.sharers) and (splits or each.split == 1)
    )
    return min(allowed, key=lambda schedule: microseconds(problem, schedule))
