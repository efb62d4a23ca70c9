"""Checks an entrant and times it: on the GPU if there is one, and otherwise by prediction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from lab.base.arguments import is_stand_in, mapped
from lab.contests.entrants import Entrant
from lab.gpu import driver
from lab.gpu.array import is_on_gpu
from lab.gpu.timing import Timing, time_on_gpu
from lab.operations import backends
from lab.operations.backends import Gpu, Simulator
from lab.prediction import gpus
from lab.prediction.gpus import GpuLike
from lab.prediction.result import Prediction
from lab.sim import Counters, Fault
from lab.sim.errors import Hang, SimulationLimit

TimeOrigin: TypeAlias = Literal["measured", "predicted"]

# The simulator's work on one entrant, in operations by one thread: a few seconds.
LIMIT = 1e9
_MOST_BYTES = 2**28
# A thread's instructions on a GPU are seldom more than this many times its simulated operations.
_INSTRUCTIONS_TO_AN_OPERATION = 10
_TOO_LARGE = "too large to simulate"


@dataclass
class Attempt:
    """Whatever could not be found out is None."""

    right: bool | None = None
    faults: list[Fault] | None = None
    counters: Counters | None = None
    timing: Timing | None = None
    prediction: Prediction | None = None
    problems: list[str] = field(default_factory=list)  # why it is wrong, or has no time
    not_simulated: str | None = None  # the reason

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults or () if fault.severity == "error"]


class Judge:
    """Naming a `gpu` asks for predictions, even where a real one could measure."""

    def __init__(self, gpu: GpuLike | None, args: tuple[Any, ...] = (), limit: float = LIMIT):
        if not isinstance(limit, int | float) or not limit > 0:
            raise ValueError(f"limit must be a positive number, not {limit!r}")
        self.live: Gpu | None = None
        self.profile: gpus.GpuProfile | None = None
        if gpu is None and (any(map(is_on_gpu, _leaves(args))) or _has_gpu()):
            self.live = Gpu()
            if known := gpus.known_as(driver.device().name):
                self.profile = gpus.load(known)  # only to name the limit
        else:
            self.profile = gpus.load("H100" if gpu is None else gpu)
        target = self.live or self.profile
        assert target is not None
        self._target: Gpu | gpus.GpuProfile = target
        self._limit: float = limit
        self._simulator: Simulator | None = None

    @property
    def origin(self) -> TimeOrigin:
        return "measured" if self.live else "predicted"

    @property
    def gpu_name(self) -> str:
        return driver.device().name if self.live else str(self.profile)

    def seconds(self, attempt: Attempt) -> float | None:
        """Never one kind of time in place of the other."""
        if self.live:
            return attempt.timing.median if attempt.timing else None
        return attempt.prediction.seconds if attempt.prediction else None

    def examine(self, make: Callable[[], Entrant]) -> Attempt:
        """Everything that can be found out. Whatever stops one entrant is kept in its attempt."""
        attempt = Attempt()
        with _noting(attempt):
            entrant = make().on(self._target)
            if self.profile:
                with suppress(Exception) if self.live else _noting(attempt):
                    attempt.prediction = entrant.predict(self.profile)
            self._simulate(entrant, attempt)
            if self.live and attempt.errors:
                attempt.problems.append("not sent to the GPU, which a fault could crash or hang")
            elif self.live:
                attempt.timing = time_on_gpu(_run(entrant, self.live, attempt))
        self._stop_after_a_crash()
        return attempt

    def measure(self, make: Callable[[], Entrant]) -> Attempt:
        """On the GPU alone, and with a time only if the result is right."""
        assert self.live
        attempt = Attempt()
        with _noting(attempt):
            again = _run(make(), self.live, attempt)
            attempt.timing = time_on_gpu(again) if attempt.right else None
        self._stop_after_a_crash()
        return attempt

    def _stop_after_a_crash(self) -> None:
        if self.live:
            driver.synchronize()  # which raises, as nothing can run any more

    def _simulate(self, entrant: Entrant, attempt: Attempt) -> None:
        attempt.not_simulated = self._objection(_leaves(entrant.args), attempt.prediction)
        if attempt.not_simulated:
            return
        simulator = self._simulator = self._simulator or Simulator(
            True, True, self._target.cc, self._limit, lambda _: None
        )
        simulator.reports = []
        try:
            _run(entrant, simulator, attempt)
        except Hang:
            attempt.right = False
            raise
        except SimulationLimit:
            attempt.not_simulated = _TOO_LARGE
            return
        attempt.faults = [fault for report in simulator.reports for fault in report.faults]
        attempt.counters = sum((report.counters for report in simulator.reports), Counters())
        attempt.problems += dict.fromkeys(f"fault: {fault.kind}" for fault in attempt.errors)
        for hint in (hint for report in simulator.reports for hint in report.hints):
            if hint.kind == "will-not-compile":
                raise ValueError(f"will not compile: {hint.message}")

    def _objection(self, args: list[Any], prediction: Prediction | None) -> str | None:
        if any(map(is_on_gpu, args)):
            return "its arrays are on the GPU"
        if any(map(is_stand_in, args)):
            return "stand-ins hold no data"
        work = 32 * prediction.instructions / _INSTRUCTIONS_TO_AN_OPERATION if prediction else 0
        nbytes = sum(getattr(value, "nbytes", 0) for value in args)
        is_large = work > self._limit or nbytes > _MOST_BYTES * max(self._limit / LIMIT, 1)
        return _TOO_LARGE if is_large else None


def _has_gpu() -> bool:
    return backends.choose("auto").name == "gpu"


def _leaves(args: tuple[Any, ...]) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tuple(args))
    return found


def _run(entrant: Entrant, backend: backends.Backend, attempt: Attempt) -> Callable[[], Any]:
    right, again = entrant.run(backend)
    if right is False and attempt.right is not False:
        attempt.problems.append(entrant.rejection)
    attempt.right = False if attempt.right is False else right
    return again


@contextmanager
def _noting(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever stops one entrant must not stop the others
        if reason(error) not in attempt.problems:
            attempt.problems.append(reason(error))


def reason(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
