"""A verdict in words: as text for a terminal, and as HTML for a notebook."""

from __future__ import annotations

from html import escape
from io import BytesIO
from typing import TYPE_CHECKING

from lab.sim.findings import prose_html

if TYPE_CHECKING:
    from lab.exercises.verdict import Failure, Outcome, Verdict

_COLOURS = {"passed": "#009e73", "failed": "#d55e00", "unfinished": "#0072b2"}
_WORDS = {"error": "does not run", "input": "changes an input", "output": "wrong output"}


def _headline(verdict: Verdict) -> str:
    name, total = verdict.exercise.name, len(verdict.exercise.sizes)
    if verdict.status == "unfinished":
        return f"{name}: waiting for you. Replace each `...` with code, and run the cell again."
    passed = sum(not outcome.failures for outcome in verdict.outcomes)
    return f"{name}: {'passed' if verdict.passed else 'not yet'}, {passed} of {total} cases."


def _row(outcome: Outcome) -> tuple[str, str, str]:
    kinds = dict.fromkeys(
        f"over budget: {f.kind}" if f.counter else _WORDS.get(f.kind, f.kind)
        for f in outcome.failures
    )
    spending = [
        f"{counter} {getattr(outcome.report.counters, counter):,} (budget {most:,})"
        for counter, most in outcome.case.budget.items()
        if outcome.report
    ]
    launch = f"grid {outcome.case.grid}, block {outcome.case.block}"
    return outcome.label, launch, ", ".join(kinds or ["right", *spending])


def as_text(verdict: Verdict) -> str:
    lines = [_headline(verdict)]
    if verdict.status != "unfinished":
        lines += ["  {} ({}): {}".format(*_row(outcome)) for outcome in verdict.outcomes]
        if outcome := verdict.first_failed:
            lines += ["", f"With {outcome.label}:"]
            lines += [str(failure.finding or failure.message) for failure in outcome.failures]
    return "\n".join(lines)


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


def as_html(verdict: Verdict) -> str:
    parts = [f"<b>{prose_html(_headline(verdict))}</b>"]
    if verdict.status == "unfinished":
        parts.append(f'<div style="margin:6px 0">{prose_html(verdict.exercise.task)}</div>')
    else:
        parts.append(_cases_html(verdict))
        if outcome := verdict.first_failed:
            parts += [
                f"<b>With {escape(outcome.label)}:</b>",
                *map(_failure_html, outcome.failures),
            ]
    if not verdict.passed:
        parts.append(_hints_html(verdict))
    style = f"border-left:4px solid {_COLOURS[verdict.status]};padding:4px 12px"
    return f'<div style="{style}">{"".join(parts)}</div>'


def show(verdict: Verdict) -> None:
    from IPython.display import display

    display({"text/plain": as_text(verdict), "text/html": as_html(verdict)}, raw=True)
    if figure := verdict.picture():
        png = BytesIO()
        figure.savefig(png, format="png", dpi=90)
        display({"text/plain": "<picture of what failed>", "image/png": png.getvalue()}, raw=True)
