"""A verdict on all cases, which explains itself in a terminal and in a notebook."""

from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from lab.base.mistakes import briefly
from lab.exercises import budgets
from lab.exercises.assignment import Assignment
from lab.exercises.outcome import Failure, Outcome
from lab.sim.findings import prose_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Status: TypeAlias = Literal["passed", "failed", "unfinished"]
_COLOURS = {"passed": "#009e73", "failed": "#d55e00", "unfinished": "#0072b2"}
_INSPECT = "To step through this case, add `.inspect()` after `check(...)`."
_WORDS = {
    "error": "does not run",
    "input": "changes an input",
    "output": "wrong output",
    "sharing": "the work is not shared out",
}


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """True if the kernel passed. At the end of a notebook cell it explains itself."""

    exercise: Assignment
    status: Status
    outcomes: tuple[Outcome, ...]
    _blank_line: int | None = None  # where a `...` is left among code
    _is_begun: bool = True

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
        return min(failed, key=lambda each: each.failures[0].reason == "budget", default=None)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        cases = [
            {
                "label": outcome.label,
                "failures": [
                    {"reason": f.reason, "kind": f.kind, "message": f.message}
                    for f in outcome.failures
                ],
                "counters": asdict(outcome.counters) if outcome.report else None,
            }
            for outcome in self.outcomes
        ]
        return {"exercise": self.exercise.name, "status": self.status, "cases": cases}

    def picture(self) -> "Figure | None":
        """What failed, or None if there is nothing to draw."""
        from lab.exercises import pictures

        outcome = self.first_failed
        return pictures.draw(outcome) if outcome and self.status == "failed" else None

    @briefly
    def inspect(self, launch: int | None = None) -> Any:
        """The inspector on the case that failed, at its fault or at its first wrong element.

        Of a host function's launches, it shows the first with a fault, or else the last.
        `launch` chooses another, from 0.
        """
        import lab

        if not (outcome := self.first_failed):
            raise ValueError(f"{self.exercise.name} has passed, so there is no case to inspect")
        if not (ended := outcome.launches[: len(outcome.reports)]):
            raise ValueError(f"no launch ran to its end with {outcome.label}, so none has steps")
        if launch is not None and launch not in range(len(ended)):
            raise ValueError(f"launch must be from 0 to {len(ended) - 1}, not {launch!r}")
        kernel, grid, block, args, size = ended[outcome.telling if launch is None else launch]
        panel = lab.widgets.inspector(kernel, grid, block, *args, shared_bytes=size)
        # A host function's launch may take the outputs in any place, or not at all.
        outputs = () if outcome.case.is_host else outcome.outputs
        numbered = enumerate(outputs, len(outcome.case.inputs))
        return panel.at_mistake({at: each.wrong for at, each in numbered if each.wrong.any()})

    def __repr__(self) -> str:
        return _as_text(self)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        from lab.plots import style

        display({"text/plain": _as_text(self), "text/html": _as_html(self)}, raw=True)
        if figure := self.picture():
            png = style.still(figure)
            display({"text/plain": "<picture of what failed>", "image/png": png}, raw=True)


def _headline(verdict: Verdict) -> str:
    name, total = verdict.exercise.name, len(verdict.exercise.sizes)
    if verdict.status == "unfinished":
        return f"{name}: waiting for you. Replace each `...` with code, and run the cell again."
    passed = sum(not outcome.failures for outcome in verdict.outcomes)
    return f"{name}: {'passed' if verdict.passed else 'not yet'}, {passed} of {total} cases."


def _row(outcome: Outcome) -> tuple[str, str, str]:
    case, over = outcome.case, [failure.counter for failure in outcome.failures if failure.counter]
    kinds = dict.fromkeys(_WORDS.get(f.kind, f.kind) for f in outcome.failures if not f.counter)
    spending = [
        f"{budgets.counted(name, outcome.spent[name])} ({budgets.allowed(case.budget, name)})"
        for name in (over if outcome.failures else outcome.spent)
    ]
    launch = f"grid {case.grid}, block {case.block}"
    if case.is_host:
        launch = budgets.counted("launches", len(outcome.launches))
    said = ", ".join([*kinds, *spending])
    if case.predict_only or not outcome.is_right:
        return outcome.label, launch, said
    return (
        outcome.label,
        launch,
        f"right{', but ' if outcome.failures else ', ' * bool(said)}{said}",
    )


def _reminder(verdict: Verdict) -> list[str]:
    line = verdict._blank_line
    return [f"There is still a `...` on line {line}."] if line else []


def _lead(outcome: Outcome) -> str:
    is_right = outcome.is_right and not outcome.case.predict_only
    return f"With {outcome.label}{', the output is right, but' * is_right}:"


def _explanation(outcome: Outcome) -> list[str]:
    return [_lead(outcome), *(str(each.finding or each.message) for each in outcome.failures)]


def _as_text(verdict: Verdict) -> str:
    lines = [_headline(verdict), *_reminder(verdict)]
    if verdict._is_begun:
        lines += ["  {} ({}): {}".format(*_row(outcome)) for outcome in verdict.outcomes]
        if outcome := verdict.first_failed:
            lines += ["", *_explanation(outcome)]
    return "\n".join(lines)


def feedback(verdict: Verdict) -> str:
    """Why it did not pass, without the table of cases."""
    if not verdict._is_begun or not verdict.first_failed:
        return "Not begun."
    return "\n".join([*_reminder(verdict), *_explanation(verdict.first_failed)])


def _failure_html(failure: Failure) -> str:
    if failure.finding:
        return failure.finding._repr_html_()
    return f'<div style="white-space:pre-wrap;margin:6px 0">{prose_html(failure.message)}</div>'


def _cases_html(verdict: Verdict) -> str:
    rows = "".join(
        "<tr>"
        + "".join(
            f'<td style="text-align:left;padding:2px 10px">{escape(cell)}</td>'
            for cell in ("✗" if outcome.failures else "✓", *_row(outcome))
        )
        + "</tr>"
        for outcome in verdict.outcomes
    )
    return f'<table style="margin:6px 0">{rows}</table>'


def _hints_html(verdict: Verdict) -> str:
    """Each hint is folded inside the one before it."""
    hints, html = verdict.exercise.hints, ""
    for number, hint in reversed(list(enumerate(hints, 1))):
        summary = f'<summary style="cursor:pointer">Hint {number} of {len(hints)}</summary>'
        html = f'<details style="margin-top:4px">{summary}{prose_html(hint)}{html}</details>'
    return html


def _as_html(verdict: Verdict) -> str:
    parts = [f"<b>{prose_html(_headline(verdict))}</b>"]
    notes = [verdict.exercise.task] * (verdict.status == "unfinished") + _reminder(verdict)
    parts += [f'<div style="margin:6px 0">{prose_html(note)}</div>' for note in notes]
    if verdict._is_begun:
        parts.append(_cases_html(verdict))
        if outcome := verdict.first_failed:
            parts += [
                f"<b>{escape(_lead(outcome))}</b>",
                *map(_failure_html, outcome.failures),
            ]
            if outcome.report and not outcome.is_right and verdict.status == "failed":
                parts.append(f"<div>{prose_html(_INSPECT)}</div>")
    if not verdict.passed:
        parts.append(_hints_html(verdict))
    style = f"border-left:4px solid {_COLOURS[verdict.status]};padding:4px 12px"
    return f'<div style="{style}">{"".join(parts)}</div>'
