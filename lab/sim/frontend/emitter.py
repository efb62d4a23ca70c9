"""What a rule works with: typed values, and the means to emit operations on them.

Each rule runs twice. During inference nothing is kept but the type of its result.
"""

import ast
import inspect
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend import registry
from lab.sim.ir import graph, types
from lab.sim.ir.opcodes import Op, Operation, OuterArray
from lab.sim.ir.sites import Remark, Site
from lab.sim.ir.types import (
    INT64,
    NONE,
    Array,
    Compound,
    Method,
    Number,
    Record,
    Static,
    Tuple,
    Type,
)

# These are given a value that may be None as it is. Every other rule gets the value inside.
TAKE_OPTIONALS: list[Any] = [operator.is_, operator.is_not, bool, operator.not_, ast.Tuple]
# Each may replace an object that a kernel names, such as another library's array.
ADAPTERS: list[Callable[[Any], Any]] = []
Dialect: TypeAlias = Callable[..., Any] | None
WILL_NOT_COMPILE = "will-not-compile"
_signature = lru_cache(maxsize=2048)(inspect.signature)


class Value(NamedTuple):
    name: str
    type: Any  # a Type; None for a recursive call whose result is not known yet

    def typed(self, type_: Type) -> "Value":
        return Value(self.name, type_)

    def having(self, **fields: Any) -> "Value":
        return self.typed(replace(self.type, **fields))

    def unsure(self, source: str) -> "Value":
        """A constant that Numba knows only at run time."""
        return self.having(origin=source) if getattr(self.type, "decides_branches", 0) else self


class Emitter:
    """`specialize(function, types)` compiles the device functions that turn up.

    A `dialect` makes the source's calls in place of `call`, for a compiler with other rules.
    """

    site: Site  # of the instruction that is being translated

    def __init__(
        self, specialize: Callable[[Any, tuple[Type, ...]], graph.Function], dialect: Dialect
    ) -> None:
        self._specialize, self.dialect = specialize, dialect

    def append(self, callee: Operation | graph.Function, values: Iterable[Value]) -> Value:
        return Value("", callee.result)

    def remark(self, remark: Remark) -> None:
        """Give a hint about the present site."""

    def object_to(self, what: str, fix: str) -> None:
        message = f"This runs here, but not on a GPU: numba-cuda refuses {what}."
        if not self.dialect:
            self.remark(Remark(WILL_NOT_COMPILE, message, fix))

    def review(self, instruction: graph.Instruction, callee: Any, *arguments: Any) -> None:
        """Hears of each call that the source makes, and of none that a rule makes."""

    def op(self, op: Op, result: Type, *values: Value, attribute: Any = None) -> Value:
        return self.append(
            Operation(op, result, tuple([v.type for v in values]), attribute), values
        )

    def integer_op(self, op: Op, *values: Value | int) -> Value:
        """Arithmetic in int64, as for indices."""
        given = [self.constant(v) if isinstance(v, int) else v for v in values]
        return self.op(op, INT64, *(self.convert(value, INT64) for value in given))

    def known(self, type_: Type, value: Any = None) -> Value:
        return self.op(Op.CONSTANT, type_, attribute=value)

    def static(self, value: Any) -> Value:
        return self.known(Static(value))

    def pack(self, values: Iterable[Value], names: tuple[str, ...] = (), kind: Any = None) -> Value:
        """A tuple, or with `kind` a Compound."""
        values = list(values)
        items = tuple(value.type for value in values)
        return self.op(Op.TUPLE, Compound(kind, items) if kind else Tuple(items, names), *values)

    def item(self, owner: Value, position: int) -> Value:
        return self.op(Op.ITEM, owner.type.items[position], owner, attribute=position)

    def items(self, owner: Value) -> list[Value]:
        return [self.item(owner, position) for position in range(len(owner.type.items))]

    def spread(self, *values: Value) -> list[Value]:
        """Reads `f((2, 3))` as `f(2, 3)`."""
        is_packed = len(values) == 1 and isinstance(values[0].type, Tuple)
        return self.items(values[0]) if is_packed else list(values)

    def constant(self, value: Any, name: str = "") -> Value:
        """A Python object that the kernel refers to."""
        scalar = types.scalar_of(value)
        if type(value) in (int, bool):
            return self.known(types.literal(value), scalar)
        if type(value) is float and value == value:
            return self.known(Number(dt.FLOAT64, value, decides_branches=True), scalar)
        if scalar is not None:
            return self.known(Number(scalar.dtype, origin="enum" * isinstance(value, Enum)), scalar)
        if isinstance(value, tuple):
            return self.pack((self.constant(v, name) for v in value), getattr(value, "_fields", ()))
        value = reduce(lambda given, adapt: adapt(given), ADAPTERS, value)
        if isinstance(value, np.ndarray | np.void):
            # As in Numba, it is copied into constant memory when the kernel is compiled.
            copy, item = np.array(value, order="C"), types.element_type(value.dtype, readonly=True)
            type_ = item if isinstance(value, np.void) else Array(copy.dtype, copy.ndim, True)
            return self.op(Op.CONSTANT_ARRAY, type_, attribute=OuterArray(name, copy))
        if getattr(type(value), "is_simulated_array", False):
            type_ = types.array_type(value)
            return self.op(Op.CONSTANT_ARRAY, type_, attribute=OuterArray(name, value))
        if isinstance(value, list | dict | set):
            kind = type(value).__name__
            raise Refusal(
                f"`{name}` is a {kind}; a kernel can use a tuple or an array, not a {kind}"
            )
        path = value if isinstance(value, registry.CudaName) else registry.name_of(value)
        if path is not None and path.path in registry.REGISTERS:
            return registry.REGISTERS[path.path](self)
        return self.static(path or value)

    def zero(self, type_: Type) -> Value:
        match type_:
            case Number(dtype):
                return self.known(type_, dtype.type(0))
            case Tuple(items) | Compound(_, items):
                return self.op(Op.TUPLE, type_, *map(self.zero, items))
            case Array(dtype) | Record(dtype):
                nothing = np.zeros((0,) * getattr(type_, "ndim", 0), dtype)
                empty = OuterArray("an unassigned array", nothing)
                return self.op(Op.CONSTANT_ARRAY, type_, attribute=empty)
        return self.known(type_)

    def unwrap(self, value: Value) -> Value:
        """The value inside one that may be None."""
        if not types.is_optional(value.type):
            return value
        present, inner = self.items(value)
        reason = f"for some threads this is None, where {inner.type} is needed"
        self.op(Op.REQUIRE, NONE, present, attribute=reason)
        return inner

    def convert(self, value: Value, target: Type, how: str | None = None) -> Value:
        if not types.is_optional(target):
            value = self.unwrap(value)
        elif value.type == NONE:
            return self.zero(target)
        elif not types.is_optional(value.type):
            inner = self.convert(value, types.inside(target))
            return self.op(Op.TUPLE, target, self.constant(True), inner)
        match value.type, target:
            case source, _ if source == target:
                return value
            case Number(a), Number(b) if a in dt.COMPLEXES and b not in (*dt.COMPLEXES, dt.BOOL):
                raise Refusal(f"{a} cannot be converted to {b}; take .real or abs()")
            case Number(a), Number(b):
                value = value if a == b else self.op(Op.CONVERT, Number(b), value, attribute=how)
                return value.typed(target)
            case (Tuple(xs), Tuple(ys)) | (Compound(_, xs), Compound(_, ys)) if len(xs) == len(ys):
                return self.op(Op.TUPLE, target, *map(self.convert, self.items(value), ys))
            case (Array(), Array()) | (Record(), Record()) if _alike(value.type, target):
                return value.typed(target)
        raise Refusal(f"{value.type} cannot be converted to {target}")

    def call(self, callee: Any, /, *positional: Value, **named: Value) -> Value:
        """Call a Python object as the kernel's source would."""
        if rule := registry.rule_for(callee):
            if not any(callee is taker for taker in TAKE_OPTIONALS):
                positional = tuple(map(self.unwrap, positional))
                named = {name: self.unwrap(value) for name, value in named.items()}
            bound = _bind(rule, callee, (self, *positional), named)
            return rule(*bound.args, **bound.kwargs)
        if reason := registry.why_not_callable(callee):
            raise Refusal(reason)
        bound = _bind(getattr(callee, "py_func", callee), callee, positional, named)
        bound.apply_defaults()
        given = (*bound.args, *bound.kwargs.values())
        values = [value if isinstance(value, Value) else self.constant(value) for value in given]
        function = self._specialize(callee, tuple(value.type for value in values))
        return self.append(function, list(map(self.convert, values, function.operands)))

    def translate(self, instruction: graph.Instruction, values: list[Value]) -> Value:
        """An instruction as the syntax left it, given the values of its arguments."""
        callee, self.site = instruction.callee, instruction.site
        if isinstance(callee, graph.Constant):
            return self.constant(callee.value, instruction.site.name)
        positional, named = [], {}
        if callee is graph.CALL:
            function, *values = values
            if isinstance(function.type, Method):
                callee, positional = function.type, [function.typed(function.type.owner)]
            elif isinstance(function.type, Static):
                callee = function.type.value
            else:
                raise Refusal(f"{function.type} cannot be called")
        for value, keyword in zip(values, instruction.keywords or [""] * len(values), strict=True):
            if keyword == graph.STAR:
                if not isinstance(value.type, Tuple):
                    raise Refusal(f"only a tuple can be spread with `*`, not {value.type}")
                positional += self.items(value)
            elif keyword:
                named[keyword] = value
            else:
                positional.append(value)
        if self.dialect:
            return self.dialect(self, callee, *positional, **named)
        result = self.call(callee, *positional, **named)
        self.review(instruction, callee, positional, named)
        return result


def _alike(first: Array | Record, second: Any) -> bool:
    return first.dtype == second.dtype and getattr(first, "ndim", 0) == getattr(second, "ndim", 0)


def _bind(function: Any, callee: Any, positional: Any, named: Any) -> inspect.BoundArguments:
    try:
        return _signature(function).bind(*positional, **named)
    except TypeError as problem:
        raise Refusal(f"wrong arguments for {Static(callee)}: {problem}") from None
