"""Runs a panel's requests in the background. The newest one wins."""

import threading
from collections.abc import Callable

from lab.gpu.devices import on_this_gpu


class CancelledError(Exception):
    """The run was cancelled, or a newer one took its place."""


class Worker:
    """Its thread exists only while there is work. A job gets an event that tells it to stop."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next: Callable[[threading.Event], None] | None = None
        self._stop = threading.Event()
        self._busy = False

    def submit(self, job: Callable[[threading.Event], None]) -> None:
        with self._changed:
            self._stop.set()
            self._next, self._stop = on_this_gpu(job), threading.Event()
            if not self._busy:
                threading.Thread(target=self._work, name="kernel-lab panel", daemon=True).start()
                self._busy = True

    def cancel(self) -> None:
        self._stop.set()

    def wait(self) -> None:
        try:
            with self._changed:
                while self._busy:
                    self._changed.wait(0.1)  # on Windows, an endless wait cannot be interrupted
        except KeyboardInterrupt:
            self.cancel()
            raise

    def _work(self) -> None:
        while True:
            with self._changed:
                job, stop, self._next = self._next, self._stop, None
                if job is None:
                    self._busy = False
                    self._changed.notify_all()
                    return
            job(stop)
