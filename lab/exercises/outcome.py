"""What the grader found in one case."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lab.exercises.assignment import Case
from lab.exercises.outputs import Output
from lab.exercises.running import Launched
from lab.exercises.sharing import Unshared
from lab.sim import Counters, Fault, Hint, Report


@dataclass(frozen=True)
class Failure:
    """One reason to fail a case.

    A "fault" has its `finding`, a "budget" its `counter`, and "sharing" has `unshared`.
    """

    reason: Literal["error", "fault", "input", "output", "sharing", "budget"]
    message: str
    finding: Fault | Hint | None = None
    counter: str | None = None
    unshared: Unshared | None = None

    @property
    def kind(self) -> str:
        """The kind of fault, the counter's name, or else the reason."""
        return self.finding.kind if self.finding else self.counter or self.reason


@dataclass(frozen=True, eq=False)
class Outcome:
    """One case, run. `spent` has what each item of its budget read.

    `out`, `expected`, `wrong` and `unwritten` are of the first wrong output, or else the first.
    `launch` and `report` are of the first launch with a fault, or else the last; `report` is None
    if the case did not run.
    """

    label: str
    case: Case
    outputs: tuple[Output, ...]
    launches: tuple[Launched, ...]
    reports: tuple[Report, ...]
    spent: dict[str, float]
    failures: tuple[Failure, ...]

    @property
    def output(self) -> Output:
        return max(self.outputs, key=lambda output: bool(output.wrong.any()))

    @property
    def out(self) -> np.ndarray:
        return self.output.out

    @property
    def expected(self) -> np.ndarray:
        return self.output.expected

    @property
    def wrong(self) -> np.ndarray:
        return self.output.wrong

    @property
    def unwritten(self) -> np.ndarray:
        return self.output.unwritten

    @property
    def telling(self) -> int:
        """The index of `launch` and `report`."""
        return next((number for number, report in enumerate(self.reports) if report.faults), -1)

    @property
    def launch(self) -> Launched | None:
        return self.launches[self.telling] if self.launches else None

    @property
    def report(self) -> Report | None:
        return self.reports[self.telling] if self.reports else None

    @property
    def counters(self) -> Counters:
        """Of all launches together."""
        return sum((report.counters for report in self.reports), Counters())

    @property
    def is_right(self) -> bool:
        """Whether nothing is wrong but, perhaps, the cost."""
        return all(failure.reason in ("sharing", "budget") for failure in self.failures)
