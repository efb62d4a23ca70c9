"""Functions that are defined inside a kernel: inlined, or compiled apart if passed on."""

import ast
import inspect
from collections import Counter
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any, TypeAlias

from lab._numba import mark_jitable
from lab.sim.errors import Refusal
from lab.sim.frontend.source import Source

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


def _parameters(definition: Definition) -> list[str]:
    return [parameter.arg for parameter in (*definition.args.posonlyargs, *definition.args.args)]


def local_names(definition: Definition) -> Counter[str]:
    """A function's own variables, and in how many places each is set."""
    names, outer = Counter(_parameters(definition)), set()
    pending: list[ast.AST] = list(ast.iter_child_nodes(definition))
    for node in pending:
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
                names[name] += 1
            case ast.Nonlocal(declared) | ast.Global(declared):
                outer.update(declared)
        if not isinstance(node, Definition):
            pending += ast.iter_child_nodes(node)
    return Counter({name: count for name, count in names.items() if name not in outer})


def why_not_inlined(definition: Definition, name: str, owner: Definition) -> str | None:
    arguments = definition.args
    if arguments.vararg or arguments.kwarg or arguments.kwonlyargs:
        return "a function inside a kernel takes only plain parameters"
    if getattr(definition, "decorator_list", None):
        return "a function inside a kernel cannot be decorated"
    if any(isinstance(node, ast.Global) for node in ast.walk(definition)):
        return "`global` is not supported in a function inside a kernel"
    if local_names(owner)[name] != 1:
        return f"`{name}` names a function inside a kernel, and so can be set only once"
    return None


def is_passed_on(name: str, owner: Definition) -> bool:
    calls = {node.func for node in ast.walk(owner) if isinstance(node, ast.Call)}
    names = (node for node in ast.walk(owner) if isinstance(node, ast.Name) and node.id == name)
    return any(isinstance(node.ctx, ast.Load) and node not in calls for node in names)


def as_function(definition: Definition, source: Source) -> FunctionType:
    """For one that is passed on, Numba makes a device function. It can capture only constants."""
    if getattr(definition, "decorator_list", None):
        raise Refusal("a function inside a kernel cannot be decorated")
    code = source.code_of(definition)
    cells = tuple(CellType(_constant(ast.Name(name), source)) for name in code.co_freevars)
    defaults = tuple(_constant(default, source) for default in definition.args.defaults)
    return mark_jitable(FunctionType(code, source.function.__globals__, None, defaults, cells))


def _constant(node: ast.expr, source: Source) -> Any:
    """A literal, a name from outside the kernel, or a variable that is set to one, once."""
    with suppress(ValueError):
        return ast.literal_eval(node)
    if isinstance(node, ast.Attribute):
        return getattr(_constant(node.value, source), node.attr, None)
    if isinstance(node, ast.Name):
        if not (times_set := local_names(source.definition)[node.id]):
            with suppress(KeyError):
                return source.look_up(node.id)
        for statement in ast.walk(source.definition) if times_set == 1 else ():
            match statement:
                case ast.Assign([ast.Name(node.id)], ast.Lambda() as inner):
                    return as_function(inner, source)
                case ast.FunctionDef(node.id) if statement is not source.definition:
                    return as_function(statement, source)
                case ast.Assign([ast.Name(node.id)], value):
                    with suppress(Refusal):
                        return _constant(value, source)
    raise Refusal(
        f"a function that is passed on can use only constants of the kernel, and "
        f"`{ast.unparse(node)}` is not one; pass it as an argument"
    )


def bind(definition: Definition, defaults: list[str], positional: list[str]) -> dict[str, str]:
    """The value of each parameter. Raises TypeError as a call would."""
    names, kind = _parameters(definition), inspect.Parameter.POSITIONAL_OR_KEYWORD
    padded = [inspect.Parameter.empty] * (len(names) - len(defaults)) + defaults
    pairs = zip(names, padded, strict=True)
    signature = inspect.Signature([inspect.Parameter(n, kind, default=d) for n, d in pairs])
    bound = signature.bind(*positional)
    bound.apply_defaults()
    return dict(bound.arguments)
