"""What the grader found, as data."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from lab.exercises import feedback
from lab.sim import Fault, Hint, Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lab.exercises.exercise import Case, Exercise

Status: TypeAlias = Literal["passed", "failed", "unfinished"]


@dataclass(frozen=True)
class Failure:
    """One reason to fail a case. A "fault" has its `finding`, and a "budget" its `counter`."""

    reason: Literal["error", "fault", "input", "output", "budget"]
    message: str
    finding: Fault | Hint | None = None
    counter: str | None = None

    @property
    def kind(self) -> str:
        """The kind of fault, the counter's name, or else the reason."""
        return self.finding.kind if self.finding else self.counter or self.reason


@dataclass(frozen=True, eq=False)
class Outcome:
    """One case, run. `wrong` and `unwritten` mark elements; `report` is None if it did not run."""

    label: str
    case: Case
    out: np.ndarray
    expected: np.ndarray
    wrong: np.ndarray
    unwritten: np.ndarray
    report: Report | None
    failures: tuple[Failure, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """True if the kernel passed. At the end of a notebook cell it explains itself."""

    exercise: Exercise
    status: Status
    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    @property
    def kinds(self) -> set[str]:
        """The kind of every failure, such as {"shared-race", "output"}."""
        return {failure.kind for outcome in self.outcomes for failure in outcome.failures}

    @property
    def first_failed(self) -> Outcome | None:
        """The case to explain. One that is wrong goes before one that only costs too much."""
        failed = [outcome for outcome in self.outcomes if outcome.failures]
        return min(failed, key=lambda o: o.failures[0].reason == "budget", default=None)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        cases = [
            {
                "label": outcome.label,
                "failures": [
                    {"reason": f.reason, "kind": f.kind, "message": f.message}
                    for f in outcome.failures
                ],
                "counters": asdict(outcome.report.counters) if outcome.report else None,
            }
            for outcome in self.outcomes
        ]
        return {"exercise": self.exercise.name, "status": self.status, "cases": cases}

    def picture(self) -> Figure | None:
        """What failed, or None if there is nothing to draw."""
        from lab.exercises import pictures

        outcome = self.first_failed
        return pictures.draw(outcome) if outcome and self.status == "failed" else None

    def __repr__(self) -> str:
        return feedback.as_text(self)

    def _ipython_display_(self) -> None:
        feedback.show(self)
