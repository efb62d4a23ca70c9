"""Where threads wait for each other: warp operations, and barriers of every scope."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lab.base.hardware import WARP_SIZE
from lab.intrinsics.mbarrier import NAMED_BARRIERS
from lab.sim.ir.opcodes import Op, Scope
from lab.sim.ir.sites import Site
from lab.sim.runtime import clusters
from lab.sim.runtime.events import Deadlock, Met, Trouble, WarpsMet, report
from lab.sim.runtime.group import Group, select
from lab.sim.runtime.wave import LANE_BITS, Wave, lane_bits


class Warps(NamedTuple):
    """Who takes part, with a row for each warp: the lanes `present`, and those that each named."""

    group: Group
    present: np.ndarray
    members: np.ndarray


def _operation(group: Group) -> Any:
    return group.frames[-1].current.end.instruction.callee


def _union(groups: Iterable[Group]) -> Any:
    return reduce(np.logical_or, (group.active for group in groups), np.False_)


def _own_arguments(group: Group) -> list[Any]:
    frame = group.frames[-1]
    return [frame.registers[slot] for slot in frame.current.inputs]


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
        self.exits[site] = self.exits.get(site, np.False_) | group.in_wave()

    def arrive(self, group: Group) -> bool:
        """Returns True if the group needs nobody else, and has its result already."""
        scope = _operation(group).scope
        if scope is Scope.WARP and (group.mask is None or self._warps_ready([group]) is None):
            self._run_in_warps([group])
        elif group.mask is None and scope in (Scope.BLOCK, Scope.GRID):
            self._run_barrier([group])
        else:
            if scope is Scope.CLUSTER:
                clusters.start_waiting(group)
            self.waiting.append(group)
            return False
        return True

    def release(self, force: bool) -> list[Group]:
        """Let go of threads whose partners have all arrived. `force` also breaks a deadlock."""
        if not self.waiting:
            return []
        released = (
            self._release_warps()
            or self._release_named()
            or self._release_blocks()
            or self._release_clusters()
            or self._release_grid()
        )
        if released or not force:
            return released
        if released := self._release_named(force=True):
            return released
        stuck = self.waiting
        self.wave.launch.emit(Deadlock(stuck))
        scope = next(s for s in Scope if self._waiting_at(s))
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
        here, masks = wave.by_warp(_union(groups)), np.asarray(_arguments(groups)[0])
        is_mixed, masks = len(groups) > 1 and masks.ndim, wave.by_warp(masks)
        partners = lane_bits(here)
        if is_mixed:  # lanes in different places are partners only if they name the same lanes
            partners = partners & lane_bits(masks[:, :, None] == masks[:, None, :])[:, :, 0]
        blocked = here & (masks & lane_bits(wave.by_warp(self._alive())) & ~partners != 0)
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
        if wave.launch.check and (unnamed := present & (members & LANE_BITS == 0)).any():
            for group in groups:
                report(Trouble.OUTSIDE_MASK, group, wave.from_warps(unnamed))
        if _operation(groups[0]).op is Op.BARRIER:
            wave.launch.emit(WarpsMet(members * present))
            return
        result = groups[0].frames[-1].current.finish(Warps(groups[0], present, members), *values)
        is_pair = isinstance(result, tuple)
        _deliver(
            groups, tuple(map(wave.from_warps, result)) if is_pair else wave.from_warps(result)
        )

    def _release_named(self, force: bool = False) -> list[Group]:
        """A named barrier counts whole warps, and opens when as many are there as they expect.

        `force` opens those that have too few, unless a part of a warp is all that is missing.
        """
        wave, released = self.wave, list[Group]()
        if not (groups := self._waiting_at(Scope.NAMED)):
            return []
        numbers, expected = _arguments(groups)
        waiting = _union(groups)
        for number in np.unique(wave.by_block(numbers)[wave.by_block(waiting)]).tolist():
            here = waiting & (numbers == number)
            is_split = wave.by_warp(self._alive() & ~here).any(axis=1, keepdims=True)
            here = here & ~wave.from_warps(is_split)
            warps = wave.by_warp(here).any(axis=1).reshape(wave.blocks, -1).sum(axis=1)
            came = wave.per_block(warps * WARP_SIZE)
            is_open = wave.by_block(here & (force | (came >= expected))).any(axis=1)
            if taken := self._take(self._waiting_at(Scope.NAMED), here & wave.per_block(is_open)):
                is_wrong = (came != expected) | (number not in NAMED_BARRIERS)
                for group in taken:
                    report(Trouble.MISCOUNTED, group, is_wrong, number, expected, came)
                wave.launch.emit(Met(Scope.NAMED, taken, self.exits))
                released += taken
        return released

    def _release_blocks(self) -> list[Group]:
        wave, groups = self.wave, self._waiting_at(Scope.BLOCK)
        if not groups:
            return []
        complete = ~wave.by_block(self._alive() & ~_union(groups)).any(axis=1)
        if released := self._take(groups, wave.per_block(complete)):
            self._run_barrier(released)
        return released

    def _release_clusters(self) -> list[Group]:
        wave, groups = self.wave, self._waiting_at(Scope.CLUSTER)
        if not groups:
            return []
        arrivals = np.where(self._alive(), wave.cluster_arrivals, np.iinfo(np.int32).max)
        by_all = wave.by_cluster(arrivals).min(axis=1).repeat(wave.launch.program.cluster)
        if released := self._take(groups, wave.cluster_arrivals <= wave.per_block(by_all)):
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
        wave, scope = self.wave, _operation(groups[0]).scope
        wave.launch.emit(Met(scope, groups, self.exits))
        if scope is Scope.CLUSTER:
            wave.cluster_waits = wave.cluster_waits + _union(groups)
        for alike in _by_operation(groups) if scope is Scope.BLOCK else ():
            if votes := _arguments(alike):
                present = wave.by_block(_union(alike))
                tally = (
                    alike[0]
                    .frames[-1]
                    .current.finish(wave.by_block(votes[0] != 0) & present, present)
                )
                _deliver(alike, wave.per_block(tally.astype(np.int32)))


def _by_operation(groups: list[Group]) -> list[list[Group]]:
    """Lanes can meet in different places, as long as it is for the same operation."""
    alike = defaultdict(list)
    for group in groups:
        operation = _operation(group)
        alike[operation.op, operation.attribute, operation.result].append(group)
    return list(alike.values())
