"""Finds a student's answers, each with just the statements that it needs.

Nothing else in a notebook is run: not its experiments, its panels, or its calls of `check`.
"""

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.exercises.marking.notebooks import Notebook, Statement

MOST_ATTEMPTS = 5
# A statement may need one from further down, which needs another, this many times.
_MOST_LEAPS = 5
_MAY_NOT_BIND = ast.If | ast.Try | ast.For | ast.While | ast.With | ast.Match
_DEFINES = ast.Import | ast.ImportFrom | ast.FunctionDef


@dataclass(frozen=True)
class AnswerAttempt:
    """After `script`, the answer is the value of `expression`."""

    notebook: str
    folder: Path
    script: tuple[Statement, ...]
    expression: str

    @property
    def place(self) -> str:
        """The cell that defines the answer."""
        cells = [each.cell.name for each in self.script if self.expression in each.binds]
        return cells[-1] if cells else self.notebook


def attempts(notebooks: Sequence[Notebook], exercise: str, *aliases: str) -> list[AnswerAttempt]:
    """What is given to `check`, and what is defined under the exercise's name; the last first."""
    names = {name.lower() for name in (exercise, *aliases)}
    checks = [(notebook, list(_checked(notebook, names))) for notebook in notebooks]
    found = []
    # A lesson may use the name for something else, so the notebooks that check it go alone.
    for notebook, places in [pair for pair in checks if pair[1]] or checks:
        statements = notebook.statements
        for statement in [each for each in statements if _may_answer(each, exercise, places)]:
            rest = statements[statement.position + 1 :]
            ends = (s.position for s in rest if s.cell != statement.cell or exercise in s.binds)
            places.append((next(ends, len(statements)), exercise))
        for position, expression in sorted(places):
            script = _needed(statements, expression, position)
            found.append(AnswerAttempt(notebook.name, notebook.path.parent, script, expression))
    return list(dict.fromkeys(reversed(found)))[:MOST_ATTEMPTS]


def _may_answer(statement: Statement, exercise: str, checks: list[tuple[int, str]]) -> bool:
    """If `check` is given something else, the name may hold the exercise itself, or an array."""
    is_checked = not checks or any(expression == exercise for _, expression in checks)
    is_a_function = isinstance(statement.node, ast.FunctionDef)
    return exercise in statement.binds and (is_checked or is_a_function)


def _checked(notebook: Notebook, wanted: set[str]) -> Iterator[tuple[int, str]]:
    """`exercises.check("dot", answer)`, or for a teacher's own, `dot.check(answer)`."""
    for statement in notebook.statements:
        for call in ast.walk(statement.node):
            if not isinstance(call, ast.Call) or _last_name(call.func) != "check":
                continue
            given = [*call.args, *(k.value for k in call.keywords if k.arg in ("name", "kernel"))]
            names = [each.value for each in given if isinstance(each, ast.Constant)]
            names = names or [_last_name(getattr(call.func, "value", None))]
            answers = [each for each in given if not isinstance(each, ast.Constant)]
            if answers and str(names[0]).lower() in wanted:
                # Inside an `if`, say, the statement itself may define the answer.
                yield (
                    statement.position + isinstance(statement.node, _MAY_NOT_BIND),
                    ast.unparse(answers[0]),
                )


def _last_name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Subscript):  # EXERCISES["dot"]
        return str(getattr(node.slice, "value", ""))
    return getattr(node, "attr", getattr(node, "id", ""))


def _needed(statements: list[Statement], expression: str, end: int) -> tuple[Statement, ...]:
    """In the notebook's order, but with those first that stand further down than their use."""
    names = (node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name))
    wanted = [(name, end, 0) for name in names]
    leaps: dict[Statement, int] = {}
    while wanted:
        name, position, leap = wanted.pop()
        for source in _sources(statements, name, position):
            own = min(leap + (source.position >= position), _MOST_LEAPS)
            if own > leaps.get(source, -1):
                leaps[source] = own
                wanted += [(used, source.position, own) for used in source.uses - source.binds]
                wanted += [
                    (used, source.position, own)
                    for used in source.uses & source.binds
                    if any(used in earlier.binds for earlier in statements[: source.position])
                ]
                wanted += [(used, max(end, source.position + 1), own) for used in source.uses_later]
    return tuple(sorted(leaps, key=lambda statement: (-leaps[statement], statement.position)))


def _sources(statements: list[Statement], name: str, position: int) -> list[Statement]:
    """The statements that give a name the value that it has at a position."""
    found: list[Statement] = []
    for statement in reversed(statements[:position]):
        if name in statement.binds and isinstance(statement.node, _DEFINES):
            # Not what seems to change it: that is a call, a test or a patch.
            return [statement, *(each for each in found if name in each.binds)]
        if name in statement.binds | statement.changes:
            found.append(statement)
        if name in statement.binds and not isinstance(statement.node, _MAY_NOT_BIND):
            return found
    if found := [statement for statement in found if name in statement.binds]:
        return found
    if hasattr(builtins, name):
        return []
    starred = [
        statement
        for statement in statements
        if isinstance(statement.node, ast.ImportFrom) and statement.node.names[0].name == "*"
    ]
    return (
        starred + [statement for statement in statements[position:] if name in statement.binds][:1]
    )
