"""The source that panels and lessons show. A rung's comes with all that it needs to run."""

import ast
import inspect
import re
import textwrap
from dataclasses import fields, is_dataclass
from itertools import count
from typing import Any

import numpy as np

from lab import intrinsics
from lab._numba import is_jitable
from lab.kernels.helpers.numbers import device_function

_OURS = "lab.kernels."
_DEVICE = "cuda.jit(device=True, forceinline=True)"


class Listing(dict[int, str]):
    """Lines in reading order, by their number in the function's file, or else a negative one."""

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self.values())


def source_of(function: Any) -> Listing:
    """Anyone's function as it was written; a kernel or factory of ours as a script to paste."""
    if _is_ours(function):
        return _Script(function).listing()
    lines, first = inspect.getsourcelines(_plain(function))
    return Listing(enumerate(textwrap.dedent("".join(lines)).splitlines(), first))


def _plain(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "py_func", function))


def _is_ours(value: Any) -> bool:
    return inspect.isfunction(plain := _plain(value)) and f"{plain.__module__}".startswith(_OURS)


class _Script:
    """Writes out a function, after whatever it takes from its factory or its module."""

    def __init__(self, function: Any) -> None:
        self._module = inspect.getmodule(_plain(function))
        self._imports = {"import numpy as np", "from numba import cuda"}
        self._constants: list[str] = []
        self._definitions: list[list[tuple[int, str]]] = []  # number 0 is a line from elsewhere
        self._taken: dict[str, str] = {}
        self._bind(_plain(function).__name__, function)

    def listing(self) -> Listing:
        about = f'"""{self._module.__doc__}"""'.splitlines()
        imports = sorted(self._imports, key=lambda line: (line.startswith("from"), line))
        # lab comes first, because it lets numba-cuda load beside the newest NumPy.
        head = [*about, "", "import lab", *imports, *[""] * bool(self._constants), *self._constants]
        lines, listing = [(0, line) for line in head], Listing()
        for definition in self._definitions:
            lines += [(0, ""), *definition]
        for place, (number, line) in enumerate(lines, 1):
            listing[number if number and number not in listing else -place] = line
        return listing

    def _bind(self, wanted: str, value: Any, comment: str = "") -> str:
        """Define a name for a value. It gets a suffix if it already means something else."""
        names = (f"{wanted}_{n}" if n > 1 else wanted for n in count(1))
        name = next(name for name in names if self._taken.get(name) in (None, repr(value)))
        if name in self._taken:
            return name
        self._taken[name] = repr(value)
        if _is_ours(value):
            self._define(name, value)
        elif is_dataclass(value) and not isinstance(value, type):
            given = [self._bind(field.name, getattr(value, field.name)) for field in fields(value)]
            kind = self._bind(type(value).__name__, type(value))
            self._definitions.append([(0, f"{name} = {kind}({', '.join(given)})")])
        elif text := _spelling(value):
            self._constants.append(f"{name} = {text}{comment}")
        else:
            self._imports.add(_import(name, value))
        return name

    def _define(self, name: str, function: Any) -> None:
        plain = _plain(function)
        file = "".join(inspect.findsource(plain)[0])
        node = _definition(file, plain.__code__.co_firstlineno)
        lines = dict(enumerate(file.splitlines(), 1))
        inner = [part for part in ast.walk(node) if isinstance(part, ast.FunctionDef)]
        last = {part: (part.returns or part).end_lineno or 0 for part in inner}
        for part in ast.walk(node):  # the aliases would only be more to define
            if isinstance(part, ast.arg | ast.FunctionDef):
                vars(part).update(annotation=None, returns=None)
        vars(node).update(name=name, decorator_list=[])

        outside = plain.__globals__ | dict(inspect.getclosurevars(plain).nonlocals)
        used = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        own = {part.id for part in used if isinstance(part.ctx, ast.Store)}
        own |= {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        free = [part for part in used if part.id in outside and part.id not in own]
        renamed = {}
        for part in sorted(free, key=lambda part: (part.lineno, part.col_offset)):
            comment = re.search(rf"^ *{part.id} = .*(  # .*)", file, re.MULTILINE)
            renamed[part] = self._bind(part.id, outside[part.id], comment[1] if comment else "")
        for part, new in reversed(renamed.items()):
            line, part.id = lines[part.lineno], new
            lines[part.lineno] = line[: part.col_offset] + new + line[part.end_col_offset :]

        if isinstance(node, ast.Lambda):
            signature = f"def {name}({ast.unparse(node.args)}):"
            body = [(0, signature), (node.lineno, f"    return {ast.unparse(node.body)}")]
        else:
            for part in inner:
                lines = {n: line for n, line in lines.items() if not part.lineno < n <= last[part]}
                signature = f"def {part.name}({ast.unparse(part.args)}):"
                lines[part.lineno] = " " * part.col_offset + signature
            span = range(node.lineno, (node.end_lineno or 0) + 1)
            body = [(n, line[node.col_offset :]) for n, line in lines.items() if n in span]
        body = [(n * (inspect.getmodule(plain) is self._module), line) for n, line in body]
        self._definitions.append([*((0, line) for line in _decorators(function)), *body])


def _definition(file: str, line: int) -> ast.FunctionDef | ast.Lambda:
    """The function that starts on a line, decorators included. No two of ours share one."""
    nodes = (n for n in ast.walk(ast.parse(file)) if isinstance(n, ast.FunctionDef | ast.Lambda))
    return next(n for n in nodes if [*getattr(n, "decorator_list", ()), n][0].lineno == line)


def _decorators(function: Any) -> list[str]:
    options = getattr(function, "targetoptions", {})
    if options.get("device") or is_jitable(function):
        return [f"@{_DEVICE}"]
    if bounds := options.get("launch_bounds"):
        return [f"@cuda.jit(launch_bounds={bounds})"]
    return ["@cuda.jit"] * hasattr(function, "py_func")


def _spelling(value: Any) -> str | None:
    """An expression for a constant, or None for what must be imported."""
    if value is device_function:
        return _DEVICE
    if isinstance(value, np.dtype):
        return f'np.dtype("{value}")'
    if isinstance(value, np.generic):
        return re.sub(r"\binf\b", "np.inf", repr(value))
    if isinstance(value, type) and value.__module__ == "numpy":
        return f"np.{value.__name__}"
    return repr(value) if isinstance(value, int | float | str | tuple | dict) else None


def _import(name: str, value: Any) -> str:
    public = [known for known in intrinsics.__all__ if getattr(intrinsics, known) is value]
    if inspect.ismodule(value):
        module, _, original = value.__name__.rpartition(".")
    elif public:
        module, original = intrinsics.__name__, public[0]
    else:
        module, original = value.__module__.lstrip("_"), value.__name__
    return (
        f"from {module} " * bool(module) + f"import {original}" + f" as {name}" * (name != original)
    )
