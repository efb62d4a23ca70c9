"""Runs an answer on each case of an exercise, and says what is wrong with it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lab.base.mistakes import briefly, cause, users_lines
from lab.exercises import budgets, outputs, sharing
from lab.exercises.assignment import Assignment, Case
from lab.exercises.outcome import Failure, Outcome
from lab.exercises.running import CaseRun, HostError, run_case
from lab.exercises.verdict import Status, Verdict
from lab.kernels.source import source_of
from lab.sim import CompileError, SimulationLimit


class Exercise(Assignment):
    """An assignment that grades its answers."""

    @briefly
    def check(self, kernel: Any, *, seed: int = 0) -> Verdict:
        """Grade a kernel on the simulator. Whatever is wrong with it goes into the verdict."""
        outcomes: list[Outcome] = []
        for label, case in self.cases(seed):
            if case.predict_only and not all(outcome.is_right for outcome in outcomes):
                continue  # the cost of a wrong kernel means nothing
            run = run_case(kernel, case)
            outcomes.append(_judged(self, label, run))
            if run.error:  # it would be refused, or hang, every time
                break
        if self.parallel and all(outcome.is_right for outcome in outcomes):
            outcomes = _with_sharing_judged(outcomes)
        if not any(outcome.failures for outcome in outcomes):
            return Verdict(self, "passed", tuple(outcomes))
        status, blank, is_begun = _how_far(kernel, outcomes)
        return Verdict(self, status, tuple(outcomes), blank, is_begun)


def _judged(exercise: Exercise, label: str, run: CaseRun) -> Outcome:
    case, results = run.case, outputs.compared(run.case, run.arguments)
    forbidden = {"will-not-compile", *exercise.forbid}
    findings = {  # launches of one kernel repeat them
        (finding.kind, finding.source): Failure("fault", finding.message, finding)
        for report in run.reports
        for finding in report.faults + [hint for hint in report.hints if hint.kind in forbidden]
    }
    failures = list(findings.values())
    if run.error:
        failures.append(Failure("error", _why_it_stopped(run, run.error)))
    elif not case.predict_only:
        failures += _changed_inputs(case, run.arguments)
        failures += [Failure("output", text) for text in outputs.objections(case, results)]
    launches, reports = tuple(run.launches), tuple(run.reports)
    outcome = Outcome(label, case, results, launches, reports, {}, tuple(failures))
    if failures:  # the cost of a wrong kernel means nothing
        return outcome
    seconds = sum(prediction.seconds for prediction in run.predictions)
    whole, counters = {"launches": len(launches), "seconds": seconds}, outcome.counters
    spent = {
        name: whole[name] if name in whole else getattr(counters, name) for name in case.budget
    }
    return replace(outcome, spent=spent, failures=tuple(_overspending(run, spent)))


def _why_it_stopped(run: CaseRun, error: BaseException) -> str:
    if isinstance(error, SimulationLimit):
        return (
            "The kernel does not end, or does far more work than the task needs. Does every loop "
            f"advance, and does each thread take only its own part?\n{_without_advice(error)}"
        )
    if isinstance(error, HostError):
        return str(error)
    if not run.case.is_host or isinstance(error, CompileError):
        return f"The kernel cannot run: {cause(error)}"
    return "\n".join([f"It stops with {type(error).__name__}: {cause(error)}", *users_lines(error)])


def _without_advice(error: BaseException) -> str:
    """A student can change neither the size nor the limit."""
    return re.sub(r"\s(Use a smaller size, or|If it does end,) raise the limit.*", "", cause(error))


def _changed_inputs(case: Case, arguments: list[Any]) -> Iterator[Failure]:
    names = " and ".join(f"`{name}`" for name in case.outputs())
    targets = names + ", and to scratch arrays" * bool(case.scratch)
    for position, (given, now) in enumerate(zip(case.inputs, arguments, strict=False), 1):
        if isinstance(given, np.ndarray) and given.tobytes() != now.tobytes():
            message = f"The kernel changed argument {position}. Write only to {targets}."
            yield Failure("input", message)


def _overspending(run: CaseRun, spent: dict[str, float]) -> Iterator[Failure]:
    for name, value in spent.items():
        if message := budgets.objection(run.case.budget, name, value):
            if name == "seconds" and value > (budgets.bounds(run.case.budget, name)[1] or np.inf):
                slowest = max(run.predictions, key=lambda prediction: prediction.seconds)
                message = " ".join([message, *slowest.advice[:1]])
            yield Failure("budget", message, counter=name)


def _with_sharing_judged(outcomes: list[Outcome]) -> list[Outcome]:
    """Only in the case with work for the most threads: a small one has threads to spare."""

    def size(outcome: Outcome) -> tuple[int, int]:
        case = outcome.case
        threads = 0 if case.is_host else prod(np.append(case.grid, case.block).tolist())
        arrays = [*case.inputs, *case.outputs().values()]
        sizes = [array.size for array in arrays if isinstance(array, np.ndarray)]
        return min(threads, max(sizes)), sum(sizes)

    largest = max((outcome for outcome in outcomes if not outcome.case.predict_only), key=size)
    rows = max(len(output.out) for output in largest.outputs)
    if not (unshared := sharing.judge(largest.launches, rows, largest.case.is_host)):
        return outcomes
    failures = Failure("sharing", unshared.message, unshared=unshared), *largest.failures
    return [replace(each, failures=failures) if each is largest else each for each in outcomes]


def _wrote_something(outcome: Outcome) -> bool:
    before = outputs.compared(outcome.case, outcome.case.arguments())
    pairs = zip(before, outcome.outputs, strict=True)
    return any(old.out.tobytes() != new.out.tobytes() for old, new in pairs)


def _how_far(answer: Any, outcomes: list[Outcome]) -> tuple[Status, int | None, bool]:
    """The status of an answer that did not pass, the line of a `...`, and whether it has code."""
    try:
        listing = source_of(answer)
        definition = ast.parse(str(listing)).body[0]
    except (OSError, TypeError, SyntaxError):
        return "failed", None, True
    if not isinstance(definition, ast.FunctionDef):
        return "failed", None, True
    idle = [
        node
        for node in ast.walk(definition)
        if isinstance(node, ast.Pass)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]
    if all(statement in idle for statement in definition.body):
        return "unfinished", None, False
    nodes = list(ast.walk(definition))
    indices = {part for n in nodes if isinstance(n, ast.Subscript) for part in ast.walk(n.slice)}
    blanks = {node for node in nodes if isinstance(node, ast.Constant) and node.value is ...}
    if not (blanks := blanks - indices):
        return "failed", None, True
    # A `...` on a line of its own does nothing, so it explains no more than outputs never set.
    is_a_value = bool(blanks - {getattr(node, "value", None) for node in idle})
    has_mistakes = any(
        any(failure.reason != "output" for failure in outcome.failures) or _wrote_something(outcome)
        for outcome in outcomes
    )
    line = list(listing)[min(node.lineno for node in blanks) - 1]
    return "failed" if has_mistakes and not is_a_value else "unfinished", line, True
