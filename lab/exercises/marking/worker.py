"""What runs in a submission's own process."""

import linecache
import multiprocessing
import os
import runpy
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from lab import dropin, exercises
from lab.exercises.grader import Exercise
from lab.exercises.marking.answers import AnswerAttempt
from lab.exercises.marking.notebooks import compile_statement
from lab.exercises.verdict import feedback

_SOLUTIONS = "lab.exercises.solutions"
_GUARDED = ("lab.exercises", "lab.sim", "lab.prediction", "lab.base")


class Result(NamedTuple):
    status: str  # a verdict's
    feedback: str
    ends_process: bool = False


def exercises_in(file: Path) -> dict[str, Exercise]:
    """A teacher's: those at the top level of a Python file, by themselves or in a list or dict.

    Each is there under its own name, and under that of any variable that holds it.
    """
    sys.path.append(str(file.parent))
    variables = runpy.run_path(str(file))
    found: list[Any] = []
    for value in variables.values():
        if value is not exercises.EXERCISES:
            value = list(value.values()) if isinstance(value, dict) else value
            found += value if isinstance(value, list | tuple) else [value]
    aliases = {name: each for name, each in variables.items() if isinstance(each, Exercise)}
    return aliases | {each.name: each for each in found if isinstance(each, Exercise)}


def serve(connection: Connection, files: Sequence[Path], seed: int) -> None:
    """Answer each (exercise, attempt) with the number of each step as it begins, and a Result."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, who ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.environ |= {"KERNEL_LAB_BACKEND": "sim", "MPLBACKEND": "agg"}
    dropin.enable(force=True)
    known = dict(exercises.EXERCISES)
    for file in files:
        known |= {each.name: each for each in exercises_in(file).values()}
    vars(exercises).pop("solutions", None)
    for name in [_SOLUTIONS, *(name for name in sys.modules if name.startswith(_SOLUTIONS))]:
        sys.modules[name] = None  # type: ignore[assignment]
    guarded = _guarded(known)
    connection.send(None)
    while True:
        name, attempt = connection.recv()
        result = _graded(known[name], attempt, seed, connection.send)
        if any(vars(owner).get(key) is not value for owner, key, value in guarded):
            result = Result("failed", "Its code changes the grader, so it earns nothing.", True)
        connection.send(result)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _guarded(known: dict[str, Exercise]) -> list[tuple[Any, str, Any]]:
    """The functions, classes and numbers that a verdict rests on, to tell if one is replaced."""
    modules = [each for name, each in sys.modules.items() if each and name.startswith(_GUARDED)]
    classes = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    return [
        (owner, key, value)
        for owner in (*modules, sys.modules["numpy"], *classes, *known.values())
        for key, value in vars(owner).items()
        if callable(value) or isinstance(value, property | ModuleType | float | list | tuple)
    ]


def _graded(
    exercise: Exercise, attempt: AnswerAttempt, seed: int, announce: Callable[[int], None]
) -> Result:
    os.chdir(attempt.folder)
    os.environ["KERNEL_LAB_CACHE"] = str(attempt.folder / ".cache")  # and not the teacher's
    sys.path.append(str(attempt.folder))  # last, so that a student's file shadows no library
    namespace, errors = {"__name__": "__main__"}, []
    for number, statement in enumerate(attempt.script):
        announce(number)
        cell = statement.cell
        linecache.cache[cell.name] = len(cell.text), None, cell.text.splitlines(True), cell.name
        try:
            exec(compile_statement(cell, statement.node), namespace)
        except BaseException as error:  # it may have done enough by then
            errors.append(f"{statement.place} {_stops(error)}")
    announce(len(attempt.script))
    try:
        answer = eval(attempt.expression, namespace)
        verdict = type(exercise).check(exercise, answer, seed=seed)
    except BaseException as error:
        return Result("failed", "\n".join(errors or [f"`{attempt.expression}` {_stops(error)}"]))
    if verdict.status == "passed":
        return Result("passed", "")
    return Result(verdict.status, "\n".join([*errors, f"{attempt.place}: {feedback(verdict)}"]))


def _stops(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return "exits Python."
    if isinstance(error, EOFError):
        return "waits for input, which nobody is there to type."
    if isinstance(error, ImportError | AttributeError) and "solutions" in str(error):
        return "uses the course's own solutions."
    return f"stops with {type(error).__name__}: {error}"
