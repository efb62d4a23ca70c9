"""Runs an answer on one case: a kernel, or a host function with the kernels that it launches."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from lab import dropin
from lab.base.arguments import copied, mapped
from lab.exercises.assignment import Case
from lab.kernels.rung import Launch
from lab.operations import watching
from lab.prediction.launches import predict_kernel
from lab.prediction.result import Prediction
from lab.prediction.simulation import simulate
from lab.sim import Report
from lab.sim.runtime.device_array import DeviceArray

# Far more than a case needs, and little enough to stop an endless loop in seconds.
WORK_LIMIT = 3e8
MOST_LAUNCHES = 300
# Between two launches: enough for a count or a flag, and too few to do the work with.
MOST_READ_BACK = 4


class HostError(Exception):
    """A host function has broken a rule of the exercise."""


class Launched(NamedTuple):
    """One launch, with its arguments as they were before it."""

    kernel: Any
    grid: Any
    block: Any
    args: tuple[Any, ...]
    shared_bytes: int


@dataclass
class CaseRun:
    """What an answer did. If `error` ended it, the last of `launches` may have no report."""

    case: Case
    arguments: list[Any]
    launches: list[Launched] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)
    error: BaseException | None = None
    _read_back: int = 0

    def launch(self, launch: Launch, args: Any) -> None:
        if len(self.launches) == MOST_LAUNCHES:
            raise HostError(f"It is still launching after {MOST_LAUNCHES} kernels. Does it end?")
        given, shared_bytes = (launch.kernel, launch.grid, launch.block), launch.shared_bytes
        before = mapped(lambda value: getattr(value, "elements", value), tuple(args))
        before = before if self.case.predict_only else copied(before)
        self.launches.append(Launched(*given, before, shared_bytes))
        self._read_back = 0
        if not self.case.predict_only:
            options = {"shared_bytes": shared_bytes, "limit": WORK_LIMIT, "progress": silent}
            self.reports.append(simulate(*given, *args, **options))

    def simulated(self, launch: Launch, args: Any, run: Callable[[], Report]) -> Report:
        """The host function gets a clean report, since the faults are for the verdict to tell."""
        self.launch(launch, args)
        unknown: Any = None
        report = self.reports[-1] if self.reports else Report("", [], [], unknown, False)
        return replace(report, faults=[], hints=[])

    def measured(self, launch: Launch, run: Callable[[], None]) -> None:
        raise HostError("It is graded on the simulator, so it must not ask for the GPU.")

    def counting_reads(self, read: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*args: Any, **options: Any) -> Any:
            values = read(*args, **options)
            if watching.watcher.get() is self and not isinstance(values, DeviceArray):
                self._read_back += np.size(values)
                if self._read_back > MOST_READ_BACK:
                    raise HostError(
                        f"It brings {self._read_back:,} numbers back from the GPU, where "
                        f"{MOST_READ_BACK} between two launches are allowed. Let kernels do the "
                        "work, and give them arrays from `cuda.device_array` or `cuda.to_device`."
                    )
            return values

        return counted


def silent(fraction: float) -> None:
    """Keeps the simulator from printing its progress."""


def run_case(answer: Any, case: Case) -> CaseRun:
    run = CaseRun(case, case.arguments())
    try:
        if case.is_host:
            _call_host(answer, run)
        else:
            run.launch(Launch(answer, case.grid, case.block, case.shared_bytes), run.arguments)
        if "seconds" in case.budget:
            run.predictions = [
                predict_kernel(kernel, grid, block, *args, shared_bytes=shared_bytes)
                for kernel, grid, block, args, shared_bytes in run.launches
            ]
    except (Exception, SystemExit) as error:  # an answer can raise anything
        run.error = error
    return run


def _call_host(answer: Any, run: CaseRun) -> None:
    if hasattr(answer, "py_func") or not callable(answer):
        raise HostError("This exercise wants a plain Python function that launches the kernels.")
    on_device = mapped(
        lambda value: (
            dropin.arrays.to_device(value.copy()) if isinstance(value, np.ndarray) else value
        ),
        tuple(run.arguments),
    )
    run.arguments = list(mapped(lambda value: getattr(value, "elements", value), on_device))
    with ExitStack() as undo:
        if not dropin.is_enabled():
            dropin.enable(force=True)
            undo.callback(dropin.disable)
        for name in ("copy_to_host", "__getitem__"):
            counted = run.counting_reads(getattr(DeviceArray, name))
            undo.enter_context(patch.object(DeviceArray, name, counted))
        undo.callback(watching.watcher.reset, watching.watcher.set(run))
        answer(*on_device)
    if not run.launches:
        raise HostError("It launches no kernel.")
