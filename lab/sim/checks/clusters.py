"""Touching a block of the cluster that may not have started, or may have ended."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from lab.sim.checks.bounds import VERBS
from lab.sim.checks.ordering import Ordering
from lab.sim.findings import Fault
from lab.sim.ir.sites import Site
from lab.sim.native.ordering import ALL, LOADS
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Arrived, Observer, WaveEnded, WaveStarted
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState

_KIND = "absent-block"
_ARRIVES = "arrives at an mbarrier in"
_BEFORE = (
    "Put a cluster barrier before the first use of another block: `cluster_sync()`, or "
    "`cluster_arrive_relaxed()` and `cluster_wait()`."
)
_AFTER = (
    "Keep each block alive until the others are done with it: end with `cluster_sync()`, or have "
    "it wait at its mbarriers for their last arrivals. A relaxed arrival is not enough."
)


class ClusterCheck(Observer):
    def __init__(self, launch: LaunchState, ordering: Ordering) -> None:
        super().__init__(launch)
        self._ordering, self._size = ordering, launch.program.cluster

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            WaveStarted: self._start_wave,
            Access: self._access,
            Arrived: self._arrive,
            WaveEnded: self._end_wave,
        }

    def _start_wave(self, event: WaveStarted) -> None:
        self._wave = wave = event.wave
        # For each access in the source: when each thread last made it in the block of each rank.
        self._latest: dict[tuple[Site, str, str, int], np.ndarray] = defaultdict(
            lambda: np.zeros((wave.size, self._size), np.int32)
        )

    def _access(self, access: Access) -> None:
        if not access.ref.origin.is_remote:
            return
        group, name, verb = access.group, access.ref.origin.name, VERBS[access.kind]
        threads, blocks = self._abroad(group, access.positions * access.unit // access.buffer.size)
        waits = np.broadcast_to(self._wave.cluster_waits, self._wave.shape)
        if not self._ordering.grid_time and (early := waits.flat[threads] == 0).any():
            told = "uses an mbarrier in" if access.is_on_mbarrier else verb
            self._report(group.where(), told, name, threads[early], blocks[early], has_ended=False)
        # A copy is over before its block ends if anyone there waits for it; see `report_abandoned`.
        if access.is_counted:
            key = group.where(), verb, name, LOADS if access.kind == "load" else ALL
            self._latest[key][threads, blocks % self._size] = access.time

    def _arrive(self, event: Arrived) -> None:
        group, origin = event.barriers.group, event.barriers.origin
        if origin.is_remote and not event.copy_time:
            threads, blocks = self._abroad(group, 8 * event.barriers.cells // origin.buffer.size)
            key = group.where(), _ARRIVES, origin.name, LOADS
            self._latest[key][threads, blocks % self._size] = self.launch.clock

    def _abroad(self, group: Group, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The threads that touch a block other than their own, and those blocks, in the wave."""
        threads = group.wave_positions()
        is_other = threads // self._wave.block_size != blocks
        return threads[is_other], blocks[is_other]

    def _end_wave(self, event: WaveEnded) -> None:
        wave = self._wave
        for (site, verb, name, carrying), latest in self._latest.items():
            ranks, threads = latest.T.nonzero()
            blocks = threads // wave.block_size // self._size * self._size + ranks
            given = blocks, wave.thread_ids[threads], latest[threads, ranks], carrying
            if (late := ~self._ordering.known_in_blocks(*given)).any():
                self._report(site, verb, name, threads[late], blocks[late], has_ended=True)

    def _report(
        self, site: Site, verb: str, name: str, threads: Any, blocks: Any, has_ended: bool
    ) -> None:
        def describe() -> Fault:
            thread = self.launch.thread(int(self._wave.thread_ids[threads[0]]))
            state = "may have ended by then" if has_ended else "may not have started yet"
            message = (
                f"{thread} {verb} `{name}` of {self._wave.block_text(blocks[0])}, which {state}."
            )
            return Fault(_KIND, message, _AFTER if has_ended else _BEFORE, name, threads=(thread,))

        self.findings.add(f"{_KIND} {has_ended}", [site], len(threads), describe, name)
