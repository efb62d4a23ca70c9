"""Tuples, and the vector types, which behave as named tuples."""

import ast
import inspect
import operator
from typing import Any

import numba

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend import prelude
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library.overloads import literal_integer, mismatch
from lab.sim.frontend.registry import FINDERS, Rule, primitive, rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import BOOL, INT64, NONE, Array, Compound, Number, Tuple

rule(ast.Tuple)(lambda e, *items: e.pack(items))


class NeedsUnrolling(Exception):  # noqa: N818
    """A loop over `literal_unroll` must be written out, for each item to keep its own type."""


@primitive
def loop_over_one_type(e: Emitter, items: Value) -> Value:
    if types.is_mixed(items.type):
        raise NeedsUnrolling(e.site.line.number, len(items.type.items))
    return items


@rule(tuple, numba.literal_unroll, "cuda.literal_unroll")
def same_tuple(e: Emitter, items: Value) -> Value:
    if not isinstance(items.type, Tuple):
        raise mismatch("tuple", items)
    return items


@primitive
def unpack(e: Emitter, value: Value, count: Value) -> Value:
    """Check the right-hand side of `a, b = value`, which is then indexed."""
    if isinstance(value.type, Tuple) and (given := len(value.type.items)) != count.type.literal:
        raise Refusal(f"cannot unpack {given} values into {count.type.literal} names")
    if not isinstance(value.type, Tuple | Array):
        raise Refusal(f"{value.type} cannot be unpacked")
    return value


def item(e: Emitter, items: Value, index: Value) -> Value:
    """`items[index]` as the source writes it, where a variable may hold any index."""
    count = len(items.type.items)
    match index.type:
        case Number(_, int(position)) if types.is_integer(index.type):
            if not -count <= position < count:
                raise Refusal(f"index {position} is outside a tuple of {count}")
            return e.item(items, position % count)
        case Number() if types.is_integer(index.type):
            index = e.convert(index, INT64)
            e.op(Op.CHECK_TUPLE_INDEX, NONE, index, attribute=count)
            return pick(e, items, index)
        case Compound(kind, bounds) if kind is slice:
            what = "the bound of a tuple slice"
            part = slice(*(None if b == NONE else literal_integer(b, what) for b in bounds))
            return e.pack(e.items(items)[part])
    raise mismatch("a tuple index", index)


def pick(e: Emitter, items: Value, index: Value) -> Value:
    kinds = {types.as_argument(type_, keep_literals=False) for type_ in items.type.items}
    if len(kinds) > 1:
        e.object_to("choosing among arrays of different layouts", "Use each array by its name.")
        kinds = {types.as_argument(type_, keep_layout=False) for type_ in kinds}
    if len(kinds) != 1:
        raise Refusal(
            f"to be looped over or indexed by a variable, {items.type} must hold one type"
        )
    return e.op(Op.PICK, kinds.pop(), items, index)


@rule(operator.contains)
def contains(e: Emitter, items: Value, value: Value) -> Value:
    if isinstance(items.type, Array):
        return e.call(prelude.array_contains, items, value)
    if isinstance(items.type, Compound) and items.type.kind is range:
        return e.call(prelude.range_contains, items, value)
    if not isinstance(items.type, Tuple):
        raise mismatch("`in`", value, items)
    found = e.zero(BOOL)
    for candidate in e.items(items):
        found = e.op(Op.OR, BOOL, found, e.call(operator.eq, candidate, value))
    return found


def _find_named_tuple(callee: Any) -> Rule | None:
    if not (isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields")):
        return None

    def construct(e: Emitter, /, *positional: Value, **named: Value) -> Value:
        try:
            bound = inspect.signature(callee).bind(*positional, **named)
        except TypeError as problem:
            raise Refusal(f"wrong arguments for {callee.__name__}: {problem}") from None
        return e.pack(bound.args, callee._fields)

    return construct


FINDERS.append(_find_named_tuple)

_VECTOR_ALIASES = {
    dt.INT8: ["char"],
    dt.INT16: ["short"],
    dt.INT32: ["int"],
    dt.INT64: ["long", "longlong"],
    dt.UINT8: ["uchar"],
    dt.UINT16: ["ushort"],
    dt.UINT32: ["uint"],
    dt.UINT64: ["ulong", "ulonglong"],
    dt.FLOAT32: ["float"],
    dt.FLOAT64: ["double"],
}


def _vector_type(dtype: dt.DType, count: int) -> None:
    name = f"cuda.{dtype.name}x{count}"

    @rule(name, *(f"cuda.{alias}{count}" for alias in _VECTOR_ALIASES[dtype]))
    def construct(e: Emitter, *parts: Value) -> Value:
        lanes = [lane for part in parts for lane in e.spread(part)]
        if len(lanes) != count or not all(isinstance(lane.type, Number) for lane in lanes):
            raise mismatch(name, *parts)
        lanes = [e.convert(lane, Number(dtype)) for lane in lanes]
        return e.pack(lanes, tuple("xyzw"[:count])).having(struct="vector")


for _dtype in _VECTOR_ALIASES:
    for _count in range(1, 5):
        _vector_type(_dtype, _count)
