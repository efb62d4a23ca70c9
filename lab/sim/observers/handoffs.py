"""Ordering through atomics, as in a lock or a last-block reduction.

A thread releases its earlier accesses with a fence and then an atomic that changes memory. Another
acquires them by using the result of a later atomic on that element. Atomics are numbered in the
order that they happen, and each thread knows of all releases up to the latest number that it has
seen. That errs on the quiet side: it never calls correct code a race.
"""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

import numpy as np

from lab.sim.access import Access
from lab.sim.group import Group
from lab.sim.memory import Buffer
from lab.sim.native import native
from lab.sim.observers.shadow import EVENT_BITS, EVENT_MASK, Clocks
from lab.sim.wave import Wave

_THREAD_BITS = 63 - EVENT_BITS
_NEVER = np.iinfo(np.int64).max


def _turn(event: Any, thread: Any) -> Any:
    return event << _THREAD_BITS | thread


@native
def _take_turns(last_change: Any, cells: Any, turns: Any, changed: Any, seen: Any) -> None:
    for lane, cell in enumerate(cells):
        seen[lane] = last_change[cell]
        if changed[lane]:
            last_change[cell] = turns[lane]


class HandOffs:
    def __init__(self, block_bits: int) -> None:
        # A release covers a thread, and through barriers before the fence, its warp and block.
        self._shifts = (0, 5, block_bits)
        # (level, thread >> shift) -> (events covered, turn, visible to other blocks), in order
        self._releases: dict[tuple[int, int], list[tuple[int, int, bool]]] = defaultdict(list)
        self._last_change: dict[Buffer, np.ndarray] = {}

    def start_wave(self, wave: Wave, clocks: Clocks) -> None:
        self._wave, self._clocks = wave, clocks
        self._last_change = {b: c for b, c in self._last_change.items() if b.space == "global"}
        self._known: dict[Buffer, np.ndarray] = {}  # the latest turn seen, by where it was seen
        self._fenced = np.zeros((len(self._shifts), wave.size), np.int64)  # and not yet released
        self._wide = np.zeros(wave.size, bool)

    def fence(self, group: Group, device_wide: bool, now: int) -> None:
        clocks, lanes = self._clocks, group.lanes
        local = group.thread_ids - (clocks.first_block << clocks.block_bits)
        covered = [now, 0, clocks.blocks[local >> clocks.block_bits]]
        if len(clocks.lanes):
            covered[1] = clocks.lanes[local >> 5, local & 31, local & 31]
        for level, events in enumerate(covered):
            self._fenced[level, lanes] = np.maximum(self._fenced[level, lanes], events)
        self._wide[lanes] |= device_wide

    def atomic(self, access: Access, event: int, listens: bool) -> None:
        group, buffer = access.group, access.buffer
        if buffer not in self._last_change:
            self._last_change[buffer] = np.zeros(buffer.raw.size // 4 + 1, np.int64)
        turns, seen = _turn(event, group.thread_ids), np.empty(group.count, np.int64)
        _take_turns(self._last_change[buffer], access.addresses >> 2, turns, access.changed, seen)
        if listens:
            known = self._known.setdefault(buffer, np.zeros(self._wave.size, np.int64))
            known[group.lanes] = np.maximum(known[group.lanes], seen)
        positions = np.arange(self._wave.size)[group.lanes]
        releasing = access.changed & self._fenced[:, positions].any(axis=0)
        for position, thread in zip(
            positions[releasing], group.thread_ids[releasing].tolist(), strict=True
        ):
            for level, covered in enumerate(self._fenced[:, position].tolist()):
                log = self._releases[level, thread >> self._shifts[level]]
                wide = bool(self._wide[position])
                if covered and (not log or covered > log[-1][0] or wide > log[-1][2]):
                    log.append((max(covered, log[-1][0] if log else 0), _turn(event, thread), wide))
        # A block's own atomics cannot publish to other blocks, so the fence stays pending for that.
        if buffer.space == "global":
            self._fenced[:, positions[releasing]] = 0
            self._wide[positions[releasing]] = False

    def barrier(self, level: int, met: np.ndarray) -> None:
        """Threads that meet at a barrier share what they know, and their pending fences."""
        wave = self._wave
        by_team = wave.by_warp if level == 1 else wave.by_block

        def shared(values: np.ndarray) -> np.ndarray:
            best = by_team((values * met).reshape(wave.shape)).max(axis=1, keepdims=True)
            spread = wave.flat(wave.from_warps(best) if level == 1 else wave.per_block(best))
            return np.where(met, spread, values)

        for buffer, known in self._known.items():
            self._known[buffer] = shared(known)
        if self._fenced.any():
            self._fenced[level] = shared(self._fenced[: level + 1].max(axis=0))
            self._fenced[2] = shared(self._fenced[2])
            self._wide = shared(self._wide)

    def orders(
        self, access: Access, lanes: np.ndarray, stamps: np.ndarray, atomic: np.ndarray
    ) -> Any:
        """Whether each earlier access was handed off to the thread at that place in the group."""
        if not self._known:
            return np.zeros(len(lanes), bool)
        known = {buffer: k[access.group.lanes][lanes] for buffer, k in self._known.items()}
        others, me = stamps >> EVENT_BITS, access.group.thread_ids[lanes]
        distinct, which = np.unique(stamps, return_inverse=True)
        in_block, anywhere = np.array([self._released(int(s)) for s in distinct]).T[:, which]
        released = np.where((others ^ me) >> self._shifts[2], anywhere, in_block)
        ordered = released <= np.maximum.reduce(list(known.values()))
        # Atomics on one array are seen in their order even without a fence.
        return ordered | (
            atomic & (_turn(stamps & EVENT_MASK, others) <= known.get(access.buffer, 0))
        )

    def _released(self, stamp: int) -> tuple[int, int]:
        """The first turns at which an access was released to its block, and to every block."""
        in_block = anywhere = _NEVER
        for level, shift in enumerate(self._shifts):
            log = self._releases.get((level, stamp >> EVENT_BITS >> shift), [])
            for _, turn, wide in log[bisect_left(log, (stamp & EVENT_MASK,)) :]:
                in_block = min(in_block, turn)
                if wide:
                    anywhere = min(anywhere, turn)
                    break
        return in_block, anywhere
