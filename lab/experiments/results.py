"""What one run of a kernel gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from lab.accuracy import Errors
from lab.experiments.overflow import Overflow
from lab.experiments.speed import Speed, Sweep, Time
from lab.kernels.source import Listing
from lab.prediction.result import Prediction
from lab.sim import Counters, Fault, Hint, Report


class RunResult(NamedTuple):
    inputs: tuple[Any, ...]
    errors: Errors
    reports: list[Report]
    overflow: Overflow | None

    @classmethod
    def of(cls, inputs: Any, errors: Errors, reports: Any, overflow: Overflow | None) -> Self:
        return cls(inputs, overflow.counted_in(errors) if overflow else errors, reports, overflow)


@dataclass(frozen=True, repr=False)
class Run:
    """One that is `only_timed` is too large for a slider, and runs if its result is asked for."""

    title: str
    problem: str  # the times of two runs can be compared if this is the same
    kernel: str
    settings: dict[str, Any]
    backend: str
    source: Listing
    outcome: Callable[[], RunResult]
    speed: Speed
    excess: float = 0  # if it has not run: how many times too large for a slider it is
    notes: list[str] = field(default_factory=list)
    idea: str = ""
    warnings: list[str] = field(default_factory=list)  # reasons to doubt that the right code ran
    operator: str = ""  # of a comparison

    @property
    def only_timed(self) -> bool:
        return self.excess > 0

    @property
    def inputs(self) -> tuple[Any, ...]:
        return self.outcome().inputs

    @property
    def errors(self) -> Errors:
        return self.outcome().errors

    @property
    def reports(self) -> list[Report]:
        return self.outcome().reports

    @property
    def overflow(self) -> Overflow | None:
        return self.outcome().overflow

    @property
    def wrong(self) -> np.ndarray:
        """Marks the results that are outside the bound, with no overflow to blame."""
        return np.asarray(
            ~self.errors.within & ~(self.overflow.where if self.overflow else np.False_)
        )

    @property
    def times(self) -> list[Time]:
        self.speed.settle()
        return self.speed.times

    @property
    def prediction(self) -> Prediction:
        """Raises the reason if there is none."""
        self.speed.settle()
        if self.speed.prediction is None:
            raise self.speed.refusal or AssertionError
        return self.speed.prediction

    @property
    def sweep(self) -> Sweep | None:
        list(self.speed.steps())
        return self.speed.sweep

    @property
    def result(self) -> np.ndarray:
        return self.errors.result

    @property
    def reference(self) -> np.ndarray:
        return self.errors.expected.reference

    @property
    def faults(self) -> list[Fault]:
        return [fault for report in self.reports for fault in report.faults]

    @property
    def hints(self) -> list[Hint]:
        return [hint for report in self.reports for hint in report.hints]

    @property
    def counters(self) -> Counters:
        return sum((report.counters for report in self.reports), Counters())

    @property
    def ok(self) -> bool:
        return self.errors.ok and not self.faults

    @property
    def verdict(self) -> str:
        if self.only_timed:
            return "only timed"
        wrong, faults, size, parts = int(self.wrong.sum()), len(self.faults), self.result.size, []
        if wrong:
            parts.append(f"{wrong:,} of {size:,} outside the bound")
        if overflow := self.overflow:
            parts.append(overflow.name + f" in {overflow.where.sum():,} of {size:,}" * (size > 1))
        right = "within the bound" if self.errors.absolute.any() else "equal to NumPy"
        text = ", ".join(parts) or right
        return text + (f", with {faults} fault{'s' * (faults > 1)}" if faults else "")

    def __repr__(self) -> str:
        return f"{self.title}, {describe(self.kernel, self.settings)}: {self.verdict}"


def describe(kernel: str, settings: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    return f"{kernel} ({listed})" if listed else kernel
