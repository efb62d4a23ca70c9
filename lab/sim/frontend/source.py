"""Finds a function's syntax tree, and names the places in it."""

import ast
import builtins
import dis
import linecache
import re
import sys
import textwrap
import unicodedata
from collections import deque
from collections.abc import Iterator
from functools import cache, lru_cache
from types import CodeType, FunctionType
from typing import Any

from lab.sim.errors import CompileError
from lab.sim.frontend import prelude
from lab.sim.ir.sites import Line, Routine, Site

_OWN = "<kernel source>"
_LIBRARY = ("lab.kernels.", "lab.intrinsics.", "lab.sim.")
_compiled_texts: deque[str] = deque(maxlen=2048)


@cache
def remember_compiled_text() -> None:
    """From now on, keep the source that `exec` and `%%time` would throw away."""

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "compile" and isinstance(text := arguments[0], str | bytes):
            text = text.decode(errors="replace") if isinstance(text, bytes) else text
            name = str(arguments[1])
            if name.startswith("<") and name != _OWN and ("def " in text or "lambda" in text):
                _compiled_texts.append(text)

    sys.addaudithook(listen)


class Source:
    """A function's definition, as it was when Python compiled the function."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        code = function.__code__
        self._lines = linecache.getlines(code.co_filename, function.__globals__)
        definition = _find_definition(code, "".join(self._lines))
        if definition is None:
            linecache.checkcache(code.co_filename)
            self._lines = linecache.getlines(code.co_filename, function.__globals__)
            definition = _find_definition(code, "".join(self._lines))
        is_fileless = not self._lines or code.co_filename.startswith("<")
        for text in reversed(list(_compiled_texts)) if is_fileless and not definition else ():
            if definition := _find_definition(code, text):
                self._lines = re.split(r"\r\n?|\n", text)
                break
        if definition is None:
            problem = (
                "its file has changed since it was imported; reload the module"
                if not is_fileless
                else "Python kept no source for it; define it in a file or a notebook cell"
            )
            raise CompileError(f"cannot read {code.co_name} ({code.co_filename}): {problem}")
        self.definition = definition
        nodes = (node for node in ast.walk(definition) if isinstance(node, ast.stmt | ast.Lambda))
        lines = self._lines[code.co_firstlineno - 1 : definition.end_lineno]
        text = textwrap.dedent("\n".join(line.rstrip() for line in lines))
        self.routine = Routine(
            code.co_name,
            code.co_filename,
            tuple(sorted({node.lineno for node in nodes})),
            dict(enumerate(text.split("\n"), code.co_firstlineno)),
            f"{function.__module__}".startswith(_LIBRARY),
        )

    def site(self, node: Any, name: str = "") -> Site:
        line = Line(self.routine.file, node.lineno, self._lines[node.lineno - 1].strip())
        return Site(
            line, self.routine, name, is_builtin=self.function.__module__ == prelude.__name__
        )

    def code_of(self, inner: ast.FunctionDef | ast.Lambda) -> CodeType:
        """Of a function that this one defines."""
        key = _key(inner)
        nodes = [n for n in _definitions_in(self.definition) if _key(n) == key]
        nodes = [node for node in nodes if node is not self.definition]
        codes = _nested_code(self.function.__code__)
        return [c for c in codes if (c.co_name, c.co_firstlineno) == key][nodes.index(inner)]

    def look_up(self, name: str) -> Any:
        """The object that a free name refers to now. Raises KeyError if there is none."""
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            try:
                return cells[name].cell_contents
            except ValueError:
                raise KeyError(name) from None
        if name in function.__globals__:
            return function.__globals__[name]
        return vars(builtins)[name]


def _find_definition(code: CodeType, text: str) -> ast.FunctionDef | ast.Lambda | None:
    if code.co_name.strip("<>") not in unicodedata.normalize("NFKC", text):
        return None
    try:
        definitions, compiled = _parse(text)
    except (SyntaxError, ValueError):
        return None
    key = (code.co_name, code.co_firstlineno)
    # Several lambdas can share a line. Both lists are in source order.
    for node, candidate in zip(definitions.get(key, ()), compiled.get(key, ()), strict=False):
        rewritten_by_pytest = "@pytest_ar" in code.co_names
        if rewritten_by_pytest or _fingerprint(candidate) == _fingerprint(code):
            return node
    return None


@lru_cache(maxsize=32)
def _parse(text: str) -> tuple[dict[Any, list[Any]], dict[Any, list[CodeType]]]:
    """A file's functions by (name, first line), as syntax trees and as code."""
    tree = ast.parse(text.removeprefix("\ufeff"), _OWN)
    definitions: dict[Any, list[Any]] = {}
    for node in _definitions_in(tree):
        definitions.setdefault(_key(node), []).append(node)
    compiled: dict[Any, list[CodeType]] = {}
    module = compile(tree, _OWN, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    for code in _nested_code(module):
        compiled.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return definitions, compiled


def _definitions_in(tree: ast.AST) -> list[ast.FunctionDef | ast.Lambda]:
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def _key(node: ast.FunctionDef | ast.Lambda) -> tuple[str, int]:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return getattr(node, "name", "<lambda>"), first


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _fingerprint(code: CodeType) -> list[str]:
    """What a function computes, leaving out how it was compiled (a cell compiles differently)."""
    marks = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            marks += _fingerprint(step.argval)
        elif step.argrepr and step.opcode not in dis.hasjrel:
            marks.append(re.sub(r"NULL(\|self)?|[ +]", "", step.argrepr) + repr(step.argval))
            if "FAST" in step.opname or "GLOBAL" in step.opname:
                marks.append(str(step.positions))  # a change of indentation shows only here
    return marks
