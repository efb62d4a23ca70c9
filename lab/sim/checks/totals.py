"""The registers that `wgmma` adds to. A thread hands its own over, and takes them back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.sim.checks.bounds import VERBS
from lab.sim.findings import Fault, element_text
from lab.sim.ir.sites import Site
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Fenced, Observer, Waited, WaveStarted
from lab.sim.runtime.memory import Buffer

_PIECE_BYTES = 16  # totals come in multiples of this


class TotalsCheck(Observer):
    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            WaveStarted: self._start_wave,
            Fenced: self._fence,
            Waited: self._wait,
            Access: self._access,
        }

    def _start_wave(self, event: WaveStarted) -> None:
        # By thread: the times of its latest `wgmma_fence`, and of its latest `wgmma` that is over.
        self._fenced, self._finished = np.full((2, event.wave.size), -1)
        # By thread and piece: the times of the latest ordinary access and `wgmma`.
        self._latest: dict[Buffer, np.ndarray] = {}
        self._started_at: dict[Buffer, Site] = {}

    def _fence(self, event: Fenced) -> None:
        if event.what == "totals":
            self._fenced[event.group.wave_positions()] = self.launch.clock

    def _wait(self, event: Waited) -> None:
        if event.queue.by_warp:
            threads = event.group.wave_positions()
            self._finished[threads] = np.maximum(self._finished[threads], event.times)

    def _access(self, access: Access) -> None:
        buffer, is_wgmma = access.buffer, access.channel is not None
        if buffer.space != "local" or (is_wgmma and access.kind == "load"):
            return
        if buffer not in self._latest:
            self._latest[buffer] = np.zeros(
                (2, len(self._fenced), buffer.size // _PIECE_BYTES + 1), np.int32
            )
        touched, started = self._latest[buffer]
        threads, address = np.divmod(access.positions * access.unit, buffer.size)
        pieces = (
            threads[:, None],
            (address[:, None] + np.arange(0, access.size, _PIECE_BYTES)) // _PIECE_BYTES,
        )
        if is_wgmma:
            self._started_at[buffer] = access.group.where()
            early = touched[pieces] > self._fenced[threads, None]
        else:
            early = started[pieces] > np.maximum(self._finished[threads, None], 0)
        (started if is_wgmma else touched)[pieces] = access.time
        if early.any():
            self._report(access, early.any(axis=1), is_wgmma)

    def _report(self, access: Access, early: np.ndarray, is_wgmma: bool) -> None:
        lane, array, here = int(early.argmax()), access.ref.origin.name, access.group.where()
        kind, started = (
            "register-race" if is_wgmma else "uninitialized-read",
            self._started_at[access.buffer],
        )

        def describe() -> Fault:
            thread, element = self.launch.thread(int(access.threads[lane])), access.element(lane)
            if is_wgmma:
                message = f"{thread} starts a `wgmma` on `{array}` without a fence."
                fix = "Call `wgmma_fence()` before the first, and after any use of the totals."
            else:
                message = (
                    f"{thread} {VERBS[access.kind]} {element_text(array, element)}, while the "
                    f"`wgmma` at line {started.line.number} still writes it."
                )
                fix = "Wait for it first, with `wgmma_finish`."
            return Fault(kind, message, fix, array, element, (thread,))

        self.findings.add(kind, [started, here], int(early.sum()), describe, array)
