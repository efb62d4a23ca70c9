"""Reads a notebook, or a script, as a list of Python statements."""

import ast
import dis
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from lab.exercises.marking.submissions import UnreadableError, is_notebook

MOST_CELL_CHARACTERS = 1_000_000
_WRAPPER = re.compile(r"\A\s*%%(time|timeit|capture|prun)\b.*")
_TIMED = re.compile(r"^([ \t]*)%time[ \t]+", re.MULTILINE)
_RUN = re.compile(r"^%run\s+(?:-i\s+)?(?:\./)?(\w+)\.py[ \t]*$", re.MULTILINE)
_WRITE = re.compile(r"\s*%%(?:writefile|file)\s+(\w+\.py)[ \t]*\n")


@dataclass(frozen=True)
class Cell:
    name: str  # stands for its file in messages
    text: str


@dataclass(frozen=True, eq=False)
class Statement:
    """`uses` are the global names that it reads at once, and `uses_later` its functions' own."""

    position: int
    cell: Cell
    node: ast.stmt
    binds: frozenset[str]
    changes: frozenset[str]
    uses: frozenset[str]
    uses_later: frozenset[str]

    @property
    def place(self) -> str:
        return f"{self.cell.name}, line {self.node.lineno}"


@dataclass
class Notebook:
    path: Path
    name: str
    statements: list[Statement] = field(default_factory=list)
    # Cells that cannot run, and why.
    broken: list[tuple[Cell, str]] = field(default_factory=list)


def read(path: Path, name: str) -> Notebook:
    """`path` is in a copy of the submission, since `%%writefile` writes beside it."""
    notebook = Notebook(path, name)
    for number, (kind, text) in enumerate(_cells(path, name), 1):
        cell = Cell(f"{name}, cell {number}" if is_notebook(path) else name, text)
        if kind != "code":
            notebook.broken.append((cell, f"{cell.name} is a {kind} cell, so it does not run."))
        elif len(text) > MOST_CELL_CHARACTERS:
            why = f"{cell.name} has more than {MOST_CELL_CHARACTERS:,} characters."
            notebook.broken.append((cell, why))
        elif written := _WRITE.match(text):
            path.with_name(written[1]).write_text(text[written.end() :], encoding="utf-8")
        else:
            try:
                notebook.statements += list(_statements(cell, len(notebook.statements)))
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                line = f", line {at}" if (at := getattr(error, "lineno", 0)) else ""
                why = f"{cell.name}{line} is not valid Python: {getattr(error, 'msg', error)}."
                notebook.broken.append((cell, why))
    return notebook


def _cells(path: Path, name: str) -> list[tuple[str, str]]:
    content = path.read_bytes()
    try:
        if not content.strip():
            raise ValueError("it is empty")
        if not is_notebook(path):
            return [("code", decode_source(content))]
        return [
            (cell["cell_type"], re.sub("\r\n?", "\n", "".join(cell.get("source") or "")))
            for cell in json.loads(content)["cells"]
        ]
    except json.JSONDecodeError as error:
        why = f"it is cut short, or is not a notebook's JSON (see its line {error.lineno})"
        if re.search("^<{7} ", error.doc, re.MULTILINE):
            why = "git has left the marks of a conflict in it"
        elif error.doc.lstrip().startswith("<"):
            why = "it is a web page, and not the notebook that the page shows"
    except (UnicodeError, SyntaxError):
        why = "it is not text in UTF-8"
    except (KeyError, TypeError, AttributeError, RecursionError):
        why = "it has no list of cells in Jupyter's format 4"
    except ValueError as error:
        why = str(error)
    raise UnreadableError(f"{name} is damaged: {why}.")


def _statements(cell: Cell, first: int) -> Iterator[Statement]:
    """Other magics and shell lines become calls of `get_ipython()`, which no answer needs."""
    text = _RUN.sub(r"from \1 import *", _TIMED.sub(r"\1", _WRAPPER.sub("#", cell.text)))
    blank_lines = "\n" * re.match(r"\s*", text)[0].count("\n")  # type: ignore[index]
    cell = Cell(cell.name, blank_lines + TransformerManager().transform_cell(text))
    with warnings.catch_warnings(action="ignore"):
        compiled = [(node, compile_statement(cell, node)) for node in ast.parse(cell.text).body]
    for position, (node, code) in enumerate(compiled, first):
        binds = _names(code, "STORE_NAME", "STORE_GLOBAL")
        later = frozenset().union(*map(_names_read, _nested(code)))
        yield Statement(position, cell, node, binds, _changed(node), _names_read(code), later)


def compile_statement(cell: Cell, node: ast.stmt) -> CodeType:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(ast.Module([node], []), cell.name, "exec", flags, dont_inherit=True)


def _names(code: CodeType, *operations: str) -> frozenset[str]:
    steps = dis.get_instructions(code)
    return frozenset(step.argval for step in steps if step.opname in operations)


def _names_read(code: CodeType) -> frozenset[str]:
    return _names(code, "LOAD_NAME", "LOAD_GLOBAL")


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (constant, *_nested(constant))


def _changed(node: ast.AST) -> frozenset[str]:
    """The `table` of `table[0] = 1`, of `table.fill(1)` and of `fill(table)`."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return frozenset()
    target, given = None, []
    if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        target = node.value
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        target = getattr(node.value.func, "value", None)
        # `kernel[grid, block](...)` is a launch, and `kernel.forall(n)(...)` has no name here.
        target = None if isinstance(node.value.func, ast.Subscript) else target
        given = node.value.args if isinstance(node.value.func, ast.Name) else []
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    own = {each.id for each in (target, *given) if isinstance(each, ast.Name)}
    return frozenset(own).union(*map(_changed, ast.iter_child_nodes(node)))
