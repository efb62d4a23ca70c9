"""Barriers that not every thread reaches, or that threads reach in different places."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.base.hardware import WARP_SIZE
from lab.intrinsics.mbarrier import NAMED_BARRIERS
from lab.sim.findings import Fault
from lab.sim.ir.opcodes import Scope
from lab.sim.ir.sites import Site
from lab.sim.runtime.events import Deadlock, Met, Observer, Trouble, WaveStarted
from lab.sim.runtime.group import Group

_KIND = "divergent-barrier"
_MOVE_IT = (
    "Move the barrier out of the branch or loop that differs between threads, so that every "
    "thread reaches the same one, the same number of times."
)


def _sites(group: Group) -> list[Site]:
    """A barrier, and the calls that led to it."""
    return [group.where(frame.current.end.instruction.site) for frame in group.frames]


class BarrierCheck(Observer):
    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            WaveStarted: self._start_wave,
            Met: self._barrier,
            Deadlock: self._deadlock,
            Trouble.OUTSIDE_MASK: self._outside_mask,
            Trouble.INCOMPLETE_TEAM: self._incomplete_team,
            Trouble.UNPAIRED: self._unpaired,
            Trouble.MISCOUNTED: self._miscounted,
        }

    def _start_wave(self, event: WaveStarted) -> None:
        self.wave = event.wave
        self._deadlocked = False  # what follows a deadlock is only its consequence

    def _barrier(self, event: Met) -> None:
        groups, exits, grid_wide = event.groups, event.exits, event.scope is Scope.GRID
        # The threads at a cluster's or a named barrier may meet from different lines.
        if groups[0].mask is None or self._deadlocked or event.scope is Scope.NAMED:
            return
        if event.scope is Scope.CLUSTER:
            self._check_cluster(event)
            return
        teams = [self._teams(group.active, grid_wide) for group in groups]
        for number, group in enumerate(groups):
            for other, its_teams in zip(groups[:number], teams, strict=False):
                if group.position != other.position and (both := teams[number] & its_teams).any():
                    self._report_split(*(self._within(part, both) for part in (other, group)))
            for site, gone in exits.items():
                if (both := teams[number] & self._teams(gone, grid_wide)).any():
                    leavers = self._within(Group(self.wave, [], gone), both)
                    # A block's first thread stands for it at a grid barrier.
                    hangs = grid_wide and bool(self.wave.by_block(gone)[:, 0].any())
                    self._report_exit(self._within(group, both), leavers, site, hangs)

    def _check_cluster(self, event: Met) -> None:
        """Some of a block's threads may leave early. A whole block that does is out of step."""
        wave = self.wave
        arrivals = wave.by_block(wave.cluster_arrivals).max(axis=1)
        for group in event.groups:
            phases = wave.by_cluster(wave.cluster_arrivals * group.active).max(axis=1)
            is_behind = arrivals < phases.repeat(self.launch.program.cluster)
            for site, gone in event.exits.items() if is_behind.any() else ():
                if (leavers := self._within(Group(wave, [], gone), is_behind)).count:
                    is_hit = wave.by_cluster(leavers.active).any(axis=1)
                    waiting = self._within(group, is_hit.repeat(self.launch.program.cluster))
                    self._report_exit(waiting, leavers, site, hangs=False)

    def _teams(self, threads: Any, grid_wide: bool) -> Any:
        """For each block, whether any of these threads shares a barrier with it."""
        blocks = self.wave.by_block(threads).any(axis=1)
        return np.full_like(blocks, blocks.any()) if grid_wide else blocks

    def _within(self, group: Group, blocks: np.ndarray) -> Group:
        return Group(self.wave, group.frames, group.within(self.wave.per_block(blocks)))

    def _deadlock(self, event: Deadlock) -> None:
        groups, first, self._deadlocked = event.groups, event.groups[0], True
        blocks = self._teams(first.active, grid_wide=False)
        neighbours = [g for g in groups[1:] if (blocks & self._teams(g.active, False)).any()]
        cluster = self.wave.by_cluster
        mates = [
            g for g in groups[1:] if (cluster(g.active).any(1) & cluster(first.active).any(1)).any()
        ]
        self._report_split(first, (neighbours or mates or groups)[-1])

    def _report_split(self, first: Group, second: Group) -> None:
        def describe() -> Fault:
            threads = self.first_thread(first), self.first_thread(second)
            pairs = zip(_sites(first), _sites(second), strict=False)
            a, b = next((p for p in pairs if p[0] is not p[1]), (_sites(first)[-1],) * 2)
            a, b = a.caller or a, b.caller or b
            message = (
                f"{threads[0]} waits at line {a.line.number} while {threads[1]} waits at line "
                f"{b.line.number}. A GPU can hang here."
            )
            return Fault(_KIND, message, _MOVE_IT, threads=threads)

        self.findings.add(
            "split barrier", _sites(first) + _sites(second), first.count + second.count, describe
        )

    def _report_exit(self, waiting: Group, leavers: Group, exit_: Site, hangs: bool) -> None:
        def describe() -> Fault:
            threads = self.first_thread(waiting), self.first_thread(leavers)
            outcome = (
                "A GPU can hang here."
                if hangs
                else "Current GPUs stop waiting for it, but CUDA does not promise that."
            )
            barrier = _sites(waiting)[-1]
            message = (
                f"{threads[0]} waits at line {(barrier.caller or barrier).line.number}, which "
                f"{threads[1]} never reaches: it ends at line {exit_.line.number}. {outcome}"
            )
            fix = "Let every thread reach the barrier: guard the loads and stores, not the barrier."
            return Fault(
                _KIND, message, fix, threads=threads, severity="error" if hangs else "warning"
            )

        self.findings.add(
            f"missed barrier {hangs}", [*_sites(waiting), exit_], leavers.count, describe
        )

    def _outside_mask(self, group: Group) -> None:
        def describe() -> Fault:
            thread = self.first_thread(group)
            message = f"{thread} calls a warp operation with a mask that leaves out its own lane."
            return Fault(
                _KIND,
                message,
                "Name every lane that makes the call, and no other.",
                threads=(thread,),
            )

        self.findings.add("outside mask", [group.where()], group.count, describe)

    def _incomplete_team(self, group: Group, instruction: Any) -> None:
        def describe() -> Fault:
            thread = self.first_thread(group)
            message = (
                f"{thread} runs `{instruction}` without all of its {instruction.team} threads."
            )
            fix = "Keep it out of branches that split those threads, and launch a multiple of them."
            return Fault(_KIND, message, fix, threads=(thread,))

        self.findings.add("incomplete team", [group.where()], group.count, describe)

    def _unpaired(self, group: Group, deed: str) -> None:
        def describe() -> Fault:
            thread = self.first_thread(group)
            message = f"At the cluster's barrier, {thread} {deed}. A GPU can hang here."
            fix = "Have each thread arrive and wait in turn, or use `cluster_sync()` for both."
            return Fault(_KIND, message, fix, threads=(thread,))

        self.findings.add("unpaired", [group.where()], group.count, describe)

    def _miscounted(self, group: Group, number: int, expected: Any, came: Any) -> None:
        def describe() -> Fault:
            thread, (wanted, there) = (
                self.first_thread(group),
                (group.gather(n)[0] for n in (expected, came)),
            )
            message = f"{thread} waits for {wanted} threads at named barrier {number}"
            if number not in NAMED_BARRIERS:
                message += "."
                fix = "Use a number from 1 to 15. Number 0 is that of `cuda.syncthreads()`."
            else:
                is_luck = there > wanted and wanted % WARP_SIZE == 0
                outcome = "Which of them meet is luck." if is_luck else "A GPU can hang here."
                message += f", but {there} come, counted in whole warps. {outcome}"
                fix = (
                    "Have each team use a number of its own, and all of its threads give the same "
                    f"count, a multiple of {WARP_SIZE}."
                )
            return Fault(_KIND, message, fix, threads=(thread,))

        self.findings.add("miscounted", [group.where()], group.count, describe)
