"""Graded exercises. A kernel passes if it is right on every case, free of faults and in budget."""

from typing import Any

from lab.base.choices import check_choice
from lab.base.mistakes import briefly
from lab.exercises import standing
from lab.exercises.assignment import Case
from lab.exercises.catalogue import EXERCISES
from lab.exercises.grader import Exercise
from lab.exercises.standing import progress
from lab.exercises.text import Text, listing
from lab.exercises.verdict import Verdict

__all__ = [
    "EXERCISES",
    "Case",
    "Exercise",
    "Verdict",
    "check",
    "hint",
    "listing",
    "progress",
    "solution",
]


def _named(name: str) -> Exercise:
    check_choice("exercise", name, EXERCISES)
    return EXERCISES[name]


@briefly
def check(name: str, kernel: Any, *, seed: int = 0) -> Verdict:
    """Grade a kernel for one of the course's exercises, and note how it went for `progress`."""
    verdict = _named(name).check(kernel, seed=seed)
    if not f"{getattr(kernel, '__module__', '')}".startswith(f"{__name__}.solutions"):
        standing.record(name, verdict.status)
    return verdict


@briefly
def hint(name: str, step: int = 1) -> Text:
    """An exercise's hints, up to this step."""
    return _named(name).hint(step)


@briefly
def solution(name: str) -> Text:
    """The source of one answer that passes."""
    from lab.exercises import solutions

    return Text(f"```python\n{solutions.source(_named(name).name)}```")
