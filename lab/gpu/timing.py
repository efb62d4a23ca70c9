"""Times work on the GPU with events, leaving out what it costs the host to launch it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.choices import check_choice
from lab.base.views import View
from lab.gpu import driver, launcher, status, streams

_NAP_NANOSECONDS = 10_000
_LONGEST_DELAY = 0.25
_SECONDS_TO_SPEND = 0.1
_LONGEST_LAUNCH = 5e-4  # on the host


@dataclass(frozen=True)
class Timing:
    """Seconds on the GPU for one call: the median of `repeats`, and the quartiles around it."""

    median: float
    low: float
    high: float
    repeats: int
    cache: str  # "cold" if L2 was flushed before each call, otherwise "hot"

    def __str__(self) -> str:
        low, median, high = (
            f"{seconds * 1e3:.4g}" for seconds in (self.low, self.median, self.high)
        )
        return f"{median} ms (quartiles {low} to {high}, {self.repeats} runs, {self.cache} L2)"


@cuda.jit
def _delay(naps: int) -> None:
    for _ in range(naps):
        cuda.nanosleep(_NAP_NANOSECONDS)


def time_on_gpu(work: Callable[[], Any], cache: str = "cold", repeats: int | None = None) -> Timing:
    """Time `work()`, which must queue its kernels on the default stream and not wait for them.

    A first call compiles and warms up. A delay kernel then holds the stream while the timed
    calls are queued, so that they run back to back.
    """
    check_choice("cache", cache, ("cold", "hot"))
    if repeats is not None and repeats < 1:
        raise ValueError(f"repeats must be at least 1, not {repeats}")
    if reason := status.missing():
        raise driver.GpuError(f"timing needs a GPU, and {reason}")
    work()
    driver.synchronize()
    started = time.perf_counter()
    work()
    queueing = time.perf_counter() - started
    driver.synchronize()
    repeats = repeats or int(np.clip(_SECONDS_TO_SPEND / (time.perf_counter() - started), 5, 25))
    flush = _Flush() if cache == "cold" else lambda: None
    seconds = _between_events(work, repeats, queueing, flush)
    low, median, high = (round(float(t), 9) for t in np.percentile(seconds, (25, 50, 75)))
    return Timing(median, low, high, repeats, cache)


def time_once(launch: Callable[[], Any]) -> float:
    """The seconds of one launch that cannot be repeated, with L2 as it finds it."""
    return _between_events(launch, 1, _LONGEST_LAUNCH, lambda: None)[0]


def _between_events(
    work: Callable[[], Any], repeats: int, queueing: float, flush: Callable[[], Any]
) -> list[float]:
    events = [
        (driver.call("cuEventCreate", 0), driver.call("cuEventCreate", 0)) for _ in range(repeats)
    ]
    try:
        naps = (int(min(repeats * (2 * queueing + 1e-4), _LONGEST_DELAY) * 1e9 / _NAP_NANOSECONDS),)
        launcher.compiled_for(_delay, naps).launch((1,), (1,), 0, naps)
        for start, end in events:
            flush()
            driver.call("cuEventRecord", start, streams.ours())
            work()
            driver.call("cuEventRecord", end, streams.ours())
        driver.synchronize()
        return [driver.call("cuEventElapsedTime", *pair) / 1e3 for pair in events]
    finally:
        for pair in events:
            for event in pair:
                driver.api().cuEventDestroy(event)


@cuda.jit
def _read_all(words: Any, never: Any) -> None:
    if words[cuda.grid(1)] == 1:
        never[0] = 0


class _Flush:
    """Evicts L2 by reading. Writing would leave dirty lines for the timed kernel to write back."""

    def __init__(self) -> None:
        self._blocks = 2 * driver.device().l2_bytes // (8 * 1024)
        nbytes = self._blocks * 8 * 1024
        words = View.dense(driver.allocate(nbytes), np.dtype(np.int64), (nbytes // 8,))
        driver.fill(words.address, nbytes, 0)
        self._arguments = words, words
        self._kernel = launcher.compiled_for(_read_all, self._arguments)

    def __call__(self) -> None:
        self._kernel.launch((self._blocks,), (1024,), 0, self._arguments)
