"""Follows each sector through its block: when was it last touched, and what came between?

A sample has up to a million touches. So each step is a function, whose arrays go when it returns.
"""

from dataclasses import dataclass, field
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from lab.base.hardware import LINE_BYTES, SECTOR_BYTES
from lab.prediction.grid import Blocks

BURST = 64  # bytes that DRAM delivers at the least
FULL_AT = 0.75  # a cache starts to miss before it is quite full
_RECENT = 16  # accesses; data used again within so many takes no more room in a cache
_AT_ONCE = 4  # accesses of a warp whose lines are in use together


class Residence(NamedTuple):
    """How the blocks of a launch share the GPU."""

    blocks: int  # at once on one multiprocessor
    multiprocessors: int  # that have work
    l1_bytes: float  # left beside their shared memory


@dataclass
class Touches:
    """A row for each sector of each request to global memory."""

    access: np.ndarray
    request: np.ndarray
    time: np.ndarray
    block: np.ndarray
    sector: np.ndarray
    weight: np.ndarray  # how many of the grid's it stands for
    width: np.ndarray  # in sectors: a row of a box is a whole line
    starts_line: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.starts_line = differs(self.request) | differs(self.sector >> 2)


class Reuse(NamedTuple):
    """For each touch."""

    first: np.ndarray  # whether its block has not touched the sector before
    missed: np.ndarray  # the chance that L1 does not have it,
    awaited: np.ndarray  # and that its warp waits for it
    lost_by_l2: np.ndarray  # the chance that L2 has dropped it since the last touch
    burst_bytes: np.ndarray  # that it fetches from DRAM, if L2 never had them
    dirtied: np.ndarray  # whether it is the block's first write there


def differs(values: np.ndarray) -> np.ndarray:
    """From the entry before, along the last axis."""
    flags = np.ones(values.shape, bool)
    flags[..., 1:] = values[..., 1:] != values[..., :-1]
    return flags


def overflow(nbytes: np.ndarray, capacity: float) -> np.ndarray:
    """The chance that data is gone from a cache once so much else has passed through."""
    return np.clip(nbytes / capacity - FULL_AT, 0, 1)


def follow(
    t: Touches, is_write: np.ndarray, blocks: Blocks, residence: Residence, l2_bytes: float
) -> Reuse:
    order = np.lexsort((t.sector, t.block))  # the steps below work in this order
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    first = differs(t.sector[order]) | differs(t.block[order])
    at_once = _bytes_at_once(t, len(blocks.numbers), ~first[back])[order]
    between = _bytes_between(t, order, first, prod(blocks.grid))
    resident, active, l1_bytes = residence
    sparseness = LINE_BYTES / SECTOR_BYTES * (t.weight @ t.starts_line) / (t.weight @ t.width or 1)
    missed = np.where(first, 1, overflow(between * resident * sqrt(sparseness), l1_bytes))
    return Reuse(
        first[back],
        missed[back],
        missed[_leaders(t.time[order], first)][back],
        overflow((between + at_once) * resident * active, l2_bytes)[back],
        _burst_bytes(t, order, first)[back],
        _first_writes(is_write[order], first)[back],
    )


def _bytes_between(t: Touches, order: np.ndarray, first: np.ndarray, blocks: int) -> np.ndarray:
    """That a block has touched since it last touched the same sector."""
    time = t.time[order]
    earlier = np.roll(time, 1)
    room = (t.weight * t.width * SECTOR_BYTES)[order] / blocks
    clock = np.bincount(time, room * (first | (time - earlier > _RECENT))).cumsum()
    return np.minimum(clock[time] - clock[earlier], room @ first)


def _bytes_at_once(t: Touches, blocks: int, is_repeated: np.ndarray) -> np.ndarray:
    """L2 keeps a line's room for even one sector, so a single request of each warp can fill it."""
    in_one, in_use = _lines(t, blocks, 1, True), _lines(t, blocks, _AT_ONCE, is_repeated)
    return np.maximum(in_one, (in_one + in_use) / 2) * LINE_BYTES


def _lines(t: Touches, blocks: int, accesses: int, counts: Any) -> np.ndarray:
    """For each touch, the lines that its block reaches in so many accesses around it."""
    access = t.time // accesses * blocks + t.block
    line = np.where(counts, t.sector >> 2, -1)
    order = np.lexsort((line, access))
    is_new = (differs(access[order]) | differs(line[order])) & (line[order] >= 0)
    return np.bincount(access[order], is_new)[access]


def _leaders(time: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Warps that ask for a sector at the same time all wait for the first one's answer."""
    return np.maximum.accumulate(np.where(first | differs(time), np.arange(len(time)), 0))


def _burst_bytes(t: Touches, order: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A block's first touch of either sector of a burst fetches both."""
    in_burst = np.cumsum(differs(t.sector[order] >> 1) | differs(t.block[order])) - 1
    halves = np.bincount(in_burst, first)[in_burst]
    return first * np.where(t.width[order] > 1, LINE_BYTES, BURST / halves)


def _first_writes(is_write: np.ndarray, first: np.ndarray) -> np.ndarray:
    written = np.cumsum(is_write)
    written -= np.maximum.accumulate(np.where(first, written - is_write, 0))
    return (written == 1) & is_write
