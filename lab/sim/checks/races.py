"""Races: two accesses, one address, a write, not both atomic, and neither happens before the other.

Lockstep would hide a missing barrier from the results, so races are judged from accesses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.sim.checks import advice
from lab.sim.checks.advice import Action
from lab.sim.checks.bounds import VERBS
from lab.sim.checks.ordering import Ordering
from lab.sim.checks.shadow import Shadow
from lab.sim.findings import Fault, Finding, Hint
from lab.sim.ir.opcodes import Scope
from lab.sim.ir.sites import Line
from lab.sim.native.ordering import TIME_BITS, TIME_MASK
from lab.sim.native.shadow import NO_BRIDGE, SAME_VALUE
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Met, Observer, Trouble, WaveStarted
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.memory import Buffer

_HARMLESS = "same-value-write"


class RaceCheck(Observer):
    def __init__(self, launch: LaunchState) -> None:
        super().__init__(launch)
        self.ordering = Ordering(launch)  # it hears of each event after this check has
        self._shadows: dict[Buffer, Shadow] = {}
        self._actions: dict[Any, Action] = {}
        self._history: list[Any] = [None]  # the Action at each time
        self._racing: set[Line] = set()

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            WaveStarted: self._start_wave,
            Met: self._before_barrier,
            Access: self._access,
            Trouble.ABANDONED: self._abandoned,
        }

    def _before_barrier(self, event: Any) -> None:
        """Only a grid barrier ends what is put off in global memory, which needs the old clocks."""
        for buffer, shadow in self._shadows.items():
            if buffer.space == "global" and getattr(event, "scope", None) is not Scope.GRID:
                shadow.catch_up()

    def _start_wave(self, event: WaveStarted) -> None:
        self._before_barrier(event)
        self._shadows = {b: s for b, s in self._shadows.items() if b.space == "global"}

    def _access(self, access: Access) -> None:
        buffer, group = access.buffer, access.group
        if (shadow := self._shadows.get(buffer)) is None:
            if buffer.space != "shared" and buffer not in self.launch.written:
                self._history.append(None)
                return
            shadow = self._shadows[buffer] = Shadow(buffer, self.ordering)
        key = group.site, access.kind, group.position, buffer.space
        action = self._actions.get(key) or self._actions.setdefault(key, Action.of(access))
        self._history.append(action)
        listens = access.kind == "atomic" and group.site in self.launch.program.listening_atomics
        if len(conflicts := shadow.record(access, listens)):
            self._sort(access, action, conflicts)
        if access.kind == "atomic" and self.ordering.hands_off:
            self.ordering.atomic(access, listens)

    def _sort(self, access: Access, action: Action, conflicts: np.ndarray) -> None:
        times, which = np.unique(conflicts[:, 1] & TIME_MASK, return_inverse=True)
        actions = [self._history[time] for time in times.tolist()]
        for earlier in dict.fromkeys(actions):
            rows = conflicts[np.array([other is earlier for other in actions])[which]]
            for verdict in np.unique(rows[:, 2]).tolist():
                lanes, stamps = rows[rows[:, 2] == verdict, :2].T
                self._report(access, earlier, action, lanes, stamps, verdict)

    def _report(
        self, access: Access, earlier: Action, later: Action, lanes: Any, stamps: Any, verdict: int
    ) -> None:
        origin, sites = access.ref.origin, [earlier.site, later.site]
        kind = _HARMLESS if verdict == SAME_VALUE else f"{origin.buffer.space}-race"
        if verdict != SAME_VALUE:
            self._racing.update(site.line for site in sites)
            self.findings.forget(_HARMLESS, sites)
        elif not self._racing.isdisjoint(site.line for site in sites):
            return

        def describe() -> Finding:
            others, mine = (stamps >> TIME_BITS) % self.ordering.threads, access.threads[lanes]
            first, second = threads = tuple(
                self.launch.thread(int(ids[0])) for ids in (others, mine)
            )
            element = access.element(lanes[0])
            cell, details = access.cell_text(lanes[0]), (origin.name, element, threads)
            if verdict == SAME_VALUE:
                message = f"{first} and {second} write the same value to {cell}."
                return Hint(kind, message, "That is harmless, but one thread would do.", *details)
            why = "no `fence_async()` between" if verdict == NO_BRIDGE else "nothing to order"
            message = (
                f"{earlier.told(first, cell)} and {later.told(second, 'it')}, with {why} them."
            )
            if verdict == NO_BRIDGE:
                return Fault(kind, message, advice.FENCE_ASYNC, *details)
            at_once = stamps[0] & TIME_MASK == access.time
            fix = advice.for_race(access, earlier, later, lanes, others, at_once)
            return Fault(kind, message, fix, *details)

        self.findings.add(kind, sites, len(lanes), describe, origin.name)

    def _abandoned(self, group: Group, access: Access) -> None:
        def describe() -> Fault:
            thread, name = self.first_thread(group), access.ref.origin.name
            message = f"{thread} ends while what it started still {VERBS[access.kind]} `{name}`."
            fix = f"Wait for it before the end, with `{advice.awaited_by(access)}`."
            if access.ref.origin.is_remote:
                cell = access.cell_text(int(access.threads.searchsorted(group.thread_ids[0])))
                message = f"What {thread} started writes from {cell} on, but that block ends first."
                fix = "Have every block in the mask wait for the box, with `barrier_wait`."
            # A plain copy that nothing reads is common at the end of a pipeline.
            severity = "error" if getattr(access.channel, "needs_fence", True) else "warning"
            return Fault("shared-race", message, fix, name, threads=(thread,), severity=severity)

        self.findings.add("shared-race", [group.where()], group.count, describe)
