"""What the simulator can run and numba-cuda refuses. It gets the hint `will-not-compile`.

Each call in the source is spelled as a name and the words of `_word`, as in `np.max [float32,2,C]`
or `cuda.syncwarp mask=int64!`, and the first rule of legality.toml that matches objects.
A name that begins with `@` is syntax: an operator, a condition (`@bool`) or a `construct`.
"""

import ast
import inspect
import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lab.sim.frontend import registry, signatures
from lab.sim.frontend.emitter import TAKE_OPTIONALS, Emitter, Value
from lab.sim.frontend.library.conversions import dtype_of
from lab.sim.frontend.library.extensions import is_extension
from lab.sim.frontend.source import Source
from lab.sim.ir import graph, types
from lab.sim.ir.types import Array, Compound, Method, Number, Static, Tuple, Type

_RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["rule"]
_TABLE = [(re.compile(rf"(?:{r['call']})(?![\w.])"), (r["refused"], r["instead"])) for r in _RULES]
_PREFIXES = {"numpy": "np.", "cmath": "cmath."}
RECURSION = (
    "recursion, unless a function calls itself directly with exactly the types that it was given",
    "Write a loop, or pass int64 and float64 values that are not constants: `f(int64(5))`.",
)


@registry.primitive
def construct(e: Emitter, *values: Value) -> Value:
    """Puts the syntax that its site names before the table, unless that code is pruned."""
    return e.static(None)


TAKE_OPTIONALS.append(construct)


def review(e: Any, call: graph.Instruction, callee: Any, given: list[Any], named: Any) -> None:
    """`e` is the emitter that rewrites a function, and `call` is an instruction of its source."""
    texts = [v.type for v in given if v.name in e.function.parameters and callee is print]
    given, named = [v.type for v in given], {name: v.type for name, v in named.items()}
    pairs = zip(call.arguments[::-1], call.keywords[::-1], strict=False)
    spread = [e.types[name] for name, keyword in pairs if keyword == graph.STAR]
    module, name = getattr(callee, "__module__", None) or "", getattr(callee, "__name__", callee)
    if not (rule := registry.rule_for(callee)):
        _review_device_call(e, callee, given, named, bool(spread))
    if not rule or is_extension(rule) or "lab.intrinsics" in module or hasattr(callee, "_make"):
        name, given, named = "other", [], {}  # only what they spread is left to judge
    if callee is construct and (name := e.site.name) == "return":
        given = [types.NONE] if _is_inlined(e.source) else [e.function.result, *given]
    prefix = _PREFIXES.get(module, "") if call.callee is graph.CALL else "@"
    name = f"ufunc.{name}" if isinstance(callee, np.ufunc) else f"{prefix}{name}"
    words = [f".{callee.name}" if isinstance(callee, Method) else name]
    words += ["parameter" if t in texts and isinstance(t, Static) else _word(t) for t in given]
    words += [f"{key}={_word(t)}" for key, t in named.items()] + [f"*{_word(t)}" for t in spread]
    if objection := _look_up(" ".join(words)):
        e.object_to(*objection)


@lru_cache(maxsize=4096)
def _look_up(call: str) -> list[str]:
    matches = ((pattern.match(call), texts) for pattern, texts in _TABLE)
    return next((list(map(found.expand, texts)) for found, texts in matches if found), [])


def _word(type_: Type) -> str:
    match type_:
        case Number(dtype, _, is_constant, origin):
            return dtype.name + "!" * is_constant + (origin and f"~{origin}")
        case Array(dtype, ndim, _, layout):
            return f"[{dtype.name},{ndim},{layout}]"
        case Tuple(items, names, struct):
            kind = struct or "named" * bool(names) + "mixed" * types.is_mixed(type_)
            return f"{kind}({','.join(map(_word, items))})"
        case Compound(types.Optional):
            return f"maybe({_word(types.inside(type_))})"
        case Compound(kind, items):
            return f"{kind.__name__}({','.join(map(_word, items))})"
        case Static(value) if (named := dtype_of(value)) is not None or isinstance(value, type):
            label = "dtype" if isinstance(value, np.dtype) else "class"
            return f"{label}:{type_ if named is None else named.name}"
        case Static(value) if value is None or isinstance(value, str):
            return "None" if value is None else "text"
    return "function" if registry.rule_for(getattr(type_, "value", None)) else "object"


def _is_inlined(function: Any) -> bool:
    options = getattr(function, "targetoptions", {"inline": False})
    if "inline" not in options and "_inline" not in vars(function):  # plain Numba forgets it
        decorators = getattr(Source(function.py_func).definition, "decorator_list", [])
        written = " ".join(map(ast.unparse, decorators))
        vars(function)["_inline"] = bool(re.search(r"\binline=('always'|True)", written))
    return options.get("inline", vars(function).get("_inline")) in ("always", True)


def _review_device_call(e: Any, callee: Any, given: list[Type], named: Any, spreads: bool) -> None:
    function, is_inlined = getattr(callee, "py_func", callee), _is_inlined(callee)
    declared = inspect.getfullargspec(function)
    passed = inspect.signature(function).bind(*given, **named).args
    if declared.kwonlyargs and not declared.varargs:
        e.object_to("a keyword-only parameter", f"Remove the `*` from `def {function.__name__}`.")
    if (spreads and named) or (is_inlined and (spreads or declared.varargs)):
        e.object_to('`*` together with a keyword or `inline="always"`', "Write the arguments out.")
    if not is_inlined and (reason := signatures.why_not_declared(callee, passed)):
        e.object_to(reason, "Drop the signature, or declare what is passed; `[:]` is any layout.")
    if callee is e.source and tuple(map(types.as_argument, passed)) != e.function.operands:
        e.object_to(*RECURSION)
