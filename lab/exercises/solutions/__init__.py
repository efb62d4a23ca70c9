"""One solution to each exercise, under its name. Try the hints first."""

import ast
import inspect
from importlib import import_module
from pkgutil import iter_modules

from lab.exercises.catalogue import EXERCISES

_IN_EVERY_NOTEBOOK = {"np", "cuda"}
_TOPICS = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]
_HOMES = {name: topic for topic in _TOPICS for name in vars(topic) if name in EXERCISES}
globals().update({name: getattr(topic, name) for name, topic in _HOMES.items()})


def source(name: str) -> str:
    """A solution, after what it uses of its file: imports, constants and other functions."""
    text = inspect.getsource(_HOMES[name])
    lines, needed, parts = text.splitlines(keepends=True), {name}, []
    for node in reversed(ast.parse(text).body):
        names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            wanted = needed - _IN_EVERY_NOTEBOOK
            node.names = [each for each in node.names if (each.asname or each.name) in wanted]
            parts += [f"{ast.unparse(node)}\n"] if node.names else []
            continue
        if isinstance(node, ast.FunctionDef):
            defined = {node.name}
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        else:
            defined, first = {n.id for n in names if isinstance(n.ctx, ast.Store)}, node.lineno
        if defined & needed:
            needed |= {part.id for part in names}
            parts.append("".join(lines[first - 1 : node.end_lineno]))
    return "\n\n".join(reversed(parts))
