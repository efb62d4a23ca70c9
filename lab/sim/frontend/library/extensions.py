"""`@overload`, `@overload_method` and `@overload_attribute`: bodies that are chosen by type."""

from collections.abc import Iterable
from functools import lru_cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any

from lab._numba import MLIR, mark_jitable, overloads_of, overloads_of_attribute
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.registry import FINDERS, METHODS, Rule
from lab.sim.ir.numba_types import TYPES, to_numba
from lab.sim.ir.types import Method, Static, Type

# A GPU takes the first of these targets that has a body for the arguments.
_TARGETS = ("cuda", "gpu", "generic")


def _types_for(template: Any) -> Any:
    is_mlir = any(c.__module__.startswith(MLIR) for c in template.__mro__)
    return import_module(f"{MLIR}.numba_cuda.types") if is_mlir else TYPES


def _as_device_function(body: Any) -> Any:
    """A copy, since the body may be the very function that is overloaded."""
    if not isinstance(body, FunctionType):
        return body
    copy = FunctionType(body.__code__, body.__globals__, None, body.__defaults__, body.__closure__)
    copy.__kwdefaults__ = body.__kwdefaults__
    return mark_jitable(copy)


@lru_cache(maxsize=1024)  # each call makes a new function, which would be compiled anew
def _body(template: Any, given: tuple[Type, ...], names: tuple[str, ...]) -> Any:
    """The last of `given` are for the keywords `names`. Raises what the last attempt raised."""
    error = None
    for literal in (True, False) if template.prefer_literal else (False, True):
        kinds = [to_numba(type_, _types_for(template), literal) for type_ in given]
        count = len(kinds) - len(names)
        try:
            named = dict(zip(names, kinds[count:], strict=True))
            if body := template._overload_func(*kinds[:count], **named):
                return _as_device_function(body[1] if isinstance(body, tuple) else body)
        except Exception as raised:  # as for Numba, any error means "not for these types"
            error = raised
    if error:
        raise Refusal(f"{type(error).__name__}: {error}")
    return None


def _call(
    name: str, templates: Iterable[Any], e: Emitter, /, *positional: Value, **named: Value
) -> Value:
    given = tuple(value.type for value in (*positional, *named.values()))
    reasons = []
    for target in _TARGETS:
        for template in (t for t in templates if t.metadata.get("target", "generic") == target):
            try:
                if body := _body(template, given, tuple(named)):
                    return e.call(body, *positional, **named)
            except Refusal as reason:
                reasons.append(f" ({reason})")
    kinds = ", ".join(map(str, given))
    raise Refusal(f"no overload of {name} for a GPU accepts ({kinds}){''.join(reasons)}")


def _find_overloaded(callee: Any) -> Rule | None:
    if hasattr(callee, "py_func") or not (templates := overloads_of(callee)):
        return None
    return partial(_call, str(Static(callee)), templates)


def is_extension(rule: Rule | None) -> bool:
    return getattr(rule, "func", None) in (_call, _call_method)


def _templates_for(owner: Type, name: str) -> list[Any]:
    def takes(template: Any) -> bool:
        kind = to_numba(owner, _types_for(template))
        return (
            isinstance(kind, template.key)
            if isinstance(template.key, type)
            else kind == template.key
        )

    return list(filter(takes, overloads_of_attribute(name)))


def _call_method(name: str, e: Emitter, owner: Value, /, *given: Value, **named: Value) -> Value:
    return _call(f".{name}", _templates_for(owner.type, name), e, owner, *given, **named)


def attribute(e: Emitter, owner: Value, name: str) -> Value | None:
    if not (templates := _templates_for(owner.type, name)):
        return None
    if not any(c.__name__ == "_OverloadMethodTemplate" for c in templates[0].__mro__):
        return _call(f".{name}", templates, e, owner)
    METHODS[type(owner.type), name] = partial(_call_method, name)
    return owner.typed(Method(owner.type, name))


FINDERS.append(_find_overloaded)
