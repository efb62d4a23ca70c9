"""Keeps a launch within its limit, notices hangs, and reports progress."""

import sys
import time
from collections.abc import Callable

from lab.sim.compiler.ir import Loop
from lab.sim.errors import SimulationLimit
from lab.sim.source import Site

# Work is counted in operations by one thread. This much takes a minute or so.
DEFAULT_LIMIT = 5e10
# Interpreting one operation costs about as much as doing it for this many threads.
OVERHEAD = 500
_HANG_SECONDS = 5.0
_QUIET_SECONDS = 3.0
_SECONDS_BETWEEN_PRINTS = 0.5
_WORK_BETWEEN_CHECKS = 10**7


def check_work(work: float, limit: float, what: str) -> None:
    if work > limit:
        raise SimulationLimit(
            f"{what} needs at least {work:.2g} thread operations, and the limit is {limit:.2g}. "
            f"Use a smaller size, or raise the limit: limit={max(work, limit) * 10:.0e}"
        )


class Budget:
    def __init__(
        self, name: str, limit: float, threads: int, progress: Callable[[float], None] | None
    ) -> None:
        self.work = 0
        self.next_check = min(limit, _WORK_BETWEEN_CHECKS)
        self._name, self._limit, self._threads = name, limit, threads
        self._progress = progress or self._print_progress
        self._started = time.monotonic()
        self._printed_at = 0.0
        self._threads_done = self._work_done = self._wave_threads = 0
        self._looping: dict[Loop, tuple[float, int]] = {}

    def expect_threads(self) -> None:
        check_work(4 * self._threads, self._limit, f"{self._name}, with {self._threads:,} threads,")

    def start_wave(self, threads: int) -> None:
        self._threads_done += self._wave_threads
        self._work_done, self._wave_threads = self.work, threads
        self._looping.clear()
        if self._threads_done:
            self.expect(self.work / self._threads_done * (self._threads - self._threads_done))

    def expect(self, work: float) -> None:
        check_work(self.work + work, self._limit, self._name)

    def spend(self, operations: float, threads: int) -> None:
        """Charge for operations that are about to run inside a single instruction."""
        self.work += int(operations) * (threads + OVERHEAD)
        self.expect(0)

    def expect_in_every_wave(self, work: float) -> None:
        self.expect(work * (self._threads - self._threads_done) / self._wave_threads)

    def check(self) -> None:
        self.next_check = min(self._limit, self.work + _WORK_BETWEEN_CHECKS)
        self.expect(0)
        done = float(self._threads_done)
        if done:
            done += min(self.work / self._work_done - 1, self._wave_threads / done) * done
        self._progress(done / self._threads)

    def repeat(self, loop: Loop, threads: int) -> None:
        """An open-ended loop that no thread has left for a long time counts as a hang."""
        now = time.thread_time()
        since, fewest = self._looping.setdefault(loop, (now, threads))
        patience = _HANG_SECONDS * max(1.0, self._limit / DEFAULT_LIMIT)
        if threads < fewest:
            self._looping[loop] = now, threads
        elif now - since > patience:
            raise SimulationLimit(
                f"{self._name} seems to hang: no thread has left this loop for {patience:.0f} s.\n"
                f"  {loop.site}\nIf it does end, raise the limit of {self._limit:.2g}, "
                f"which stretches this wait too: limit={max(self._limit, DEFAULT_LIMIT) * 10:.0e}"
            )

    def leave(self, loop: Loop) -> None:
        self._looping.pop(loop, None)

    def too_deep(self, call: Site) -> SimulationLimit:
        return SimulationLimit(f"{self._name} recurses deeper than a GPU's stack allows:\n  {call}")

    def close(self) -> None:
        if self._printed_at:
            print("\r" + " " * (len(self._name) + 32), end="\r", file=sys.stderr, flush=True)

    def _print_progress(self, fraction: float) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed > max(_QUIET_SECONDS, self._printed_at + _SECONDS_BETWEEN_PRINTS):
            self._printed_at = elapsed
            share = f"{fraction:.0%}, " if fraction else ""
            text = f"\rSimulating {self._name}: {share}{elapsed:.0f} s"
            print(text, end="", file=sys.stderr, flush=True)
