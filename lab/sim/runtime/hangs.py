"""Tells a loop that hangs from one that takes long, by what it does and never by the clock.

A loop is looked at after 32 rounds, 64, 128 and so on. It has made progress if a thread has left
it; if the two sides of a comparison are closing in fast enough to meet within the limit; or if the
values that decide its end keep being new ones, as when it follows a linked list.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lab.sim.errors import Hang
from lab.sim.ir.graph import Loop
from lab.sim.runtime.asynchrony import hopeless_waits
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.sim.runtime.code import CodeBlock
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import ArrayRef
from lab.sim.runtime.wave import Wave

_FIRST_LOOK = 32
_SAMPLED_ROUNDS = 8
# Rounds without progress that make a hang. The less there is to go by, the more it takes.
_PATIENCE = {"registers": 64, "unchanged memory": 1 << 10, "changing memory": 1 << 13}


@dataclass
class _Watch:
    rounds: int = 0
    next_look: int = _FIRST_LOOK
    last_progress: int = 0
    # At the last look: the deciding values of the first thread, and the wave's counts.
    state: Any = None
    work: int = 0
    changes: int = 0
    strays: int = 0
    has_recurred: bool = False
    # For each comparison, how far apart its sides were in the latest rounds, and in earlier ones.
    gaps: dict[CodeBlock, set[float]] = field(default_factory=lambda: defaultdict(set))
    earlier: dict[CodeBlock, set[float]] = field(default_factory=dict)


class Hangs:
    def __init__(self, wave: Wave) -> None:
        self.wave, self.budget = wave, wave.launch.budget
        self._revivals: list[int] = []  # the threads stuck at each, since any loop was entered
        self.sampling: dict[Loop, _Watch] = {}
        self._watches: dict[Loop, dict[Any, _Watch]] = {}

    def enter(self, loop: Loop) -> None:
        self._watches[loop] = defaultdict(_Watch)
        self._revivals.clear()
        self.sampling.pop(loop, None)

    def compare(self, group: Group, block: CodeBlock, left: Any, right: Any) -> None:
        gap = float(group.gather(abs(left.astype(float) - right.astype(float))).max())
        inside = {loop for frame in group.frames for loop in frame.current.loops}
        self.sampling = {loop: watch for loop, watch in self.sampling.items() if loop in inside}
        for watch in self.sampling.values() if gap == gap else ():
            watch.gaps[block].add(gap)

    def is_stuck(self, group: Group, loop: Loop) -> bool:
        """Call it as the group starts another round."""
        watch = self._watches[loop][group.count, group.frames[0].block]
        watch.rounds += 1
        if watch.state is not None and not watch.has_recurred:
            watch.has_recurred = _deciding_values(group) == watch.state
        if watch.rounds < watch.next_look:
            if watch.rounds >= watch.next_look - _SAMPLED_ROUNDS:
                self.sampling[loop] = watch
            return False
        self.sampling.pop(loop, None)
        changes, ends_by = self.wave.signals + self.wave.stores, "registers"
        if loop.ends_by:
            is_quiet = changes == watch.changes and "votes" not in loop.ends_by
            ends_by = "unchanged memory" if is_quiet else "changing memory"
        if self._has_progressed(watch, may_wander=ends_by == "changing memory"):
            watch.last_progress = watch.rounds
        watch.state, watch.has_recurred = _deciding_values(group), False
        watch.work, watch.changes, watch.strays = self.budget.work, changes, self.wave.strays
        watch.next_look *= 2
        patience = _PATIENCE[ends_by] * max(1, self.budget.limit / DEFAULT_LIMIT)
        if self.wave.launch.turns < 0:  # a second order is given up at the first sign
            patience = _PATIENCE["registers"]
        return watch.rounds - watch.last_progress >= patience

    def _has_progressed(self, watch: _Watch, may_wander: bool) -> bool:
        # A search that has run off its array finds new indices for ever.
        progressed = not watch.has_recurred and self.wave.strays == watch.strays
        spent, left = self.budget.work - watch.work, self.budget.limit - self.budget.work
        for block, gaps in watch.gaps.items():
            earlier = watch.earlier.setdefault(block, set())
            least, most = min(earlier, default=np.inf), max(earlier, default=0)
            if min(gaps) < least:
                progressed |= min(gaps) / (least - min(gaps)) * spent <= left
            elif may_wander:  # as when it draws random numbers until one fits
                progressed |= any(gap < most for gap in gaps - earlier)
            earlier |= gaps
        watch.gaps.clear()
        return progressed

    def may_revive(self, threads: int) -> bool:
        """Stuck loops that store can give each other hope for ever."""
        self._revivals.append(threads)
        return self._revivals.count(threads) <= 2

    def error(self, loop: Loop) -> Hang:
        if loop.polls and (waits := hopeless_waits(self.wave)):
            opening = f"{self.budget.name} hangs: the phase of an mbarrier never ends."
            return Hang("\n".join([opening, *waits]))
        limit = self.budget.limit
        return Hang(
            f"{self.budget.name} hangs: no thread leaves this loop, and none is on course to "
            f"within the limit.\n  {loop.site}\nIf it does end, raise the limit of {limit:.2g}: "
            f"limit={max(limit, DEFAULT_LIMIT) * 10:.0e}"
        )


def _deciding_values(group: Group) -> list[bytes]:
    frame = group.frames[-1]
    values, found = [frame.registers[slot] for slot in frame.current.deciding], []
    for value in values:
        if isinstance(value, ArrayRef):
            values += [value.offset, value.shape]
        elif isinstance(value, tuple):
            values += value
        elif value is not None:
            found.append(
                (group.gather(value)[0] if np.ndim(value) else np.asarray(value)).tobytes()
            )
    return found
