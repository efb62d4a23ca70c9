"""Where threads wait for each other: block barriers, warp operations and grid barriers."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from lab.sim.group import Group, select
from lab.sim.library.registry import Operation, Scope
from lab.sim.library.warp import FULL_MASK, LANE_BITS, Warps, lane_bits
from lab.sim.source import Site
from lab.sim.wave import Wave


def _operation(group: Group) -> Operation:
    operation: Operation = group.frames[-1].current.end.instruction.callee
    return operation


def _union(groups: Iterable[Group]) -> Any:
    return reduce(np.logical_or, (group.active for group in groups), np.False_)


def _own_arguments(group: Group) -> list[Any]:
    frame = group.frames[-1]
    values = [frame.registers[slot] for slot in frame.current.inputs]
    return values or ([FULL_MASK] if _operation(group).scope is Scope.WARP else [])


def _arguments(groups: list[Group]) -> list[Any]:
    """The operation's arguments, each thread's from its own group."""
    each = [_own_arguments(group) for group in groups]
    combined = each[0]
    for group, values in zip(groups[1:], each[1:], strict=True):
        combined = [select(group.active, *pair) for pair in zip(values, combined, strict=True)]
    return combined


def _deliver(groups: list[Group], result: Any) -> None:
    for group in groups:
        frame = group.frames[-1]
        frame.registers[frame.current.output] = result


class Rendezvous:
    def __init__(self, wave: Wave) -> None:
        self.wave = wave
        self.waiting: list[Group] = []
        self.exits: dict[Site, Any] = {}  # the threads that ended at each place

    def exit(self, group: Group, site: Site) -> None:
        self.exits[site] = self.exits.get(site, np.False_) | group.active

    def arrive(self, group: Group) -> bool:
        """Returns True if the group needs nobody else, and has its result already."""
        scope = _operation(group).scope
        if scope is Scope.WARP and (group.mask is None or self._warps_ready([group]) is None):
            self._run_in_warps([group])
        elif group.mask is None:
            self._run_barrier([group])
        else:
            self.waiting.append(group)
            return False
        return True

    def release(self, force: bool) -> list[Group]:
        """Let go of threads whose partners have all arrived. `force` also breaks a deadlock."""
        if not self.waiting:
            return []
        released = self._release_warps() or self._release_blocks() or self._release_grid()
        if released or not force:
            return released
        stuck = self.waiting
        for observer in self.wave.observers:
            observer.deadlock(stuck)
        scope = next(s for s in (Scope.WARP, Scope.BLOCK, Scope.GRID) if self._waiting_at(s))
        released = self._take(self._waiting_at(scope), np.True_)
        if scope is not Scope.WARP:
            self._run_barrier(released)
        for groups in _by_operation(released) if scope is Scope.WARP else ():
            self._run_in_warps(groups)
        return released

    def _waiting_at(self, scope: Scope) -> list[Group]:
        return [group for group in self.waiting if _operation(group).scope is scope]

    def _alive(self) -> Any:
        return ~reduce(np.logical_or, self.exits.values(), np.False_)

    def _take(self, groups: list[Group], ready: Any) -> list[Group]:
        """Remove the `ready` threads of these groups from the waiting list."""
        taken: list[Group] = []
        self.waiting = [group for group in self.waiting if group not in groups]
        for group in groups:
            for destination, condition in ((taken, ready), (self.waiting, ~ready)):
                if (part := group.split_off(condition)).count:
                    part.site = group.site
                    destination.append(part)
        return taken

    def _warps_ready(self, groups: list[Group]) -> Any:
        """The threads whose mask names only lanes that are here or gone; None if that is all."""
        wave = self.wave
        here = wave.by_warp(_union(groups))
        absent = lane_bits(wave.by_warp(self._alive()) & ~here)
        blocked = here & (wave.by_warp(_arguments(groups)[0]).astype(np.uint32) & absent != 0)
        return wave.from_warps(~blocked) if blocked.any() else None

    def _release_warps(self) -> list[Group]:
        released = []
        for groups in _by_operation(self._waiting_at(Scope.WARP)):
            ready = self._warps_ready(groups)
            if taken := self._take(groups, np.True_ if ready is None else ready):
                self._run_in_warps(taken)
                released += taken
        return released

    def _run_in_warps(self, groups: list[Group]) -> None:
        wave = self.wave
        mask, *values = (wave.by_warp(value) for value in _arguments(groups))
        present = wave.by_warp(_union(groups))
        members = mask.astype(np.uint32) & lane_bits(present)
        if wave.observers and (unnamed := present & (members & LANE_BITS == 0)).any():
            for group in groups:
                if (strays := group.narrowed(wave.from_warps(unnamed))).count:
                    for observer in wave.observers:
                        observer.outside_mask(strays)
        result = _operation(groups[0]).run(Warps(groups[0], present, members), *values)
        if isinstance(result, tuple):
            result = tuple(map(wave.from_warps, result))
        elif result is not None:
            result = wave.from_warps(result)
        _deliver(groups, result)

    def _release_blocks(self) -> list[Group]:
        wave, groups = self.wave, self._waiting_at(Scope.BLOCK)
        if not groups:
            return []
        complete = ~wave.by_block(self._alive() & ~_union(groups)).any(axis=1)
        if released := self._take(groups, wave.per_block(complete)):
            self._run_barrier(released)
        return released

    def _release_grid(self) -> list[Group]:
        groups = self._waiting_at(Scope.GRID)
        if not groups or (self._alive() & ~_union(groups)).any():
            return []
        released = self._take(groups, np.True_)
        self._run_barrier(released)
        return released

    def _run_barrier(self, groups: list[Group]) -> None:
        wave = self.wave
        for observer in wave.observers:
            observer.barrier(groups, _operation(groups[0]).scope is Scope.GRID, self.exits)
        for alike in _by_operation(groups):
            if votes := _arguments(alike):
                present = wave.by_block(_union(alike))
                tally = _operation(alike[0]).run(wave.by_block(votes[0] != 0) & present, present)
                _deliver(alike, wave.per_block(tally.astype(np.int32)))
            else:
                _deliver(alike, _operation(alike[0]).run())


def _by_operation(groups: list[Group]) -> list[list[Group]]:
    """Lanes can meet in different places, as long as it is for the same operation."""
    alike = defaultdict(list)
    for group in groups:
        alike[_operation(group).run, _operation(group).result].append(group)
    return list(alike.values())
