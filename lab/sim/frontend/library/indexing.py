"""Subscripts of arrays and records: elements, views and assignment."""

import operator
import re
from dataclasses import replace
from enum import EnumType

import numpy as np

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend import prelude
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import tuples
from lab.sim.frontend.library.overloads import mismatch
from lab.sim.frontend.registry import rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import INT64, NONE, Array, Compound, Number, Record, Static, Tuple


@rule(slice)
def make_slice(e: Emitter, *bounds: Value) -> Value:
    given = Tuple(tuple(bound.type for bound in bounds))
    if not 1 <= len(bounds) <= 3 or not all(b == NONE or types.is_integer(b) for b in given.items):
        raise Refusal(f"the bounds of a slice must be integers, not {given}")
    parts = [b if b.type == NONE else e.convert(b, replace(b.type, dtype=dt.INT64)) for b in bounds]
    missing = e.static(None)
    return e.pack(
        [missing, *parts, missing] if len(parts) == 1 else [*parts, missing][:3], kind=slice
    )


def shape_of(e: Emitter, array: Value, op: Op = Op.SHAPE) -> list[Value]:
    return [e.op(op, INT64, array, attribute=axis) for axis in range(array.type.ndim)]


def _subscript(e: Emitter, array: Array, index: Value) -> tuple[list[str], list[Value]]:
    """What an index expression does along each axis, and the values that it does it with."""
    parts = e.spread(index)
    kinds = [_kind_of(part.type) for part in parts]
    used = kinds.count("index") + kinds.count("slice")
    if used > array.ndim:
        raise Refusal(f"{used} indices are too many for a {array}")
    gap = [*kinds, "..."].index("...")
    kinds[gap:gap] = ["whole"] * (array.ndim - used)
    values = [
        value
        for part in parts
        if not isinstance(part.type, Static)
        for value in ([part] if isinstance(part.type, Number) else e.items(part))
    ]
    return [kind for kind in kinds if kind != "..."], values


def _kind_of(part: types.Type) -> str:
    if types.is_integer(part):
        return "index"
    if part in (NONE, Static(...)):
        return "new" if part == NONE else "..."
    if isinstance(part, Compound) and part.kind is slice:
        return "slice"
    reason = f"an array index must be an integer or a slice, not {part}"
    if isinstance(part, Number) and part.dtype in dt.FLOATS:
        reason += "; `/` gives a float where `//` does not, as does uint64 mixed with int64"
    raise Refusal(reason)


def _layout(array: Array, key: types.Type) -> str:
    """To Numba, a view stays contiguous under outer integers and then one slice without a step."""
    parts = key.items if isinstance(key, Tuple) else [key]
    stepped = [p for p in parts if isinstance(p, Compound) and p.items[2] != NONE]
    marks = "".join(_kind_of(part)[0] for part in parts) + "." * (Static(...) not in parts)
    marks = marks.replace(".", "") if len(marks) > array.ndim else marks
    marks = marks[::-1] if array.layout == "F" else marks
    return array.layout if re.fullmatch(r"i*s?\.?", marks) and not stepped else "A"


def one_element(e: Emitter, name: str, array: Value, index: Value) -> list[Value]:
    """The indices, for a function that takes an array and an element's index."""
    kinds, indices = _subscript(e, array.type, index)
    if set(kinds) - {"index"}:
        raise Refusal(f"{name} needs one index for each axis of a {array.type}")
    return indices


def _field(e: Emitter, owner: Value, key: types.Type) -> Value:
    names = owner.type.dtype.names or ()
    name = key.value if isinstance(key, Static) else None
    if isinstance(key, Number) and key.literal in range(-len(names), len(names)):
        name = names[key.literal]
    if name not in names:
        raise Refusal(f"{owner.type} has no field {key}")
    dtype = owner.type.dtype[name]
    types.element_type(dtype.base)
    outer = getattr(owner.type, "ndim", 0)
    result = Array(dtype.base, outer + dtype.ndim, owner.type.readonly, "A" if outer else "C")
    return e.op(Op.FIELD, result, owner, attribute=name)


def _target(e: Emitter, owner: Value, key: Value) -> tuple[Value, list[Value] | None]:
    """`owner[key]` as an array with the indices of one number in it, or else as a view and None."""
    if isinstance(owner.type, Compound) and owner.type.kind is np.flatiter:
        if not types.is_integer(key.type):
            raise mismatch("`.flat`", key)
        owner = e.item(owner, 0)
        key = unravel(e, key, shape_of(e, owner))
    is_name = isinstance(key.type, Static) and isinstance(key.type.value, str)
    if isinstance(owner.type, Record) or (isinstance(owner.type, Array) and is_name):
        view = _field(e, owner, key.type)
    elif isinstance(owner.type, Array):
        kinds, values = _subscript(e, owner.type, key)
        result = replace(owner.type, ndim=len(kinds) - kinds.count("index"))
        if not result.ndim and not result.dtype.names:
            return owner, values
        result = replace(result, layout=_layout(owner.type, key.type))
        view = e.op(Op.SUBSCRIPT, result, owner, *values, attribute=tuple(kinds))
    else:
        raise Refusal(f"{owner.type} cannot be indexed")
    if view.type.ndim:
        return view, None
    if view.type.dtype.names:
        return view.typed(Record(view.type.dtype, view.type.readonly)), None
    return view, []


def unravel(e: Emitter, position: Value, shape: list[Value]) -> Value:
    """The index of the element at a position in C order. Only the first axis can overrun."""
    index = []
    for extent in shape[:0:-1]:
        index.append(e.integer_op(Op.MODULO, position, extent))
        position = e.integer_op(Op.FLOOR_DIVIDE, position, extent)
    return e.pack([e.convert(position, INT64), *index[::-1]][: len(shape)])


@rule(operator.getitem)
def get_item(e: Emitter, owner: Value, key: Value) -> Value:
    if isinstance(owner.type, Tuple):
        return tuples.item(e, owner, key)
    if isinstance(owner.type, Static) and isinstance(kind := owner.type.value, EnumType):
        if (name := getattr(key.type, "value", "")) not in kind.__members__:
            raise Refusal(f"{owner.type} takes the name of a member, written out, not {key.type}")
        return e.constant(kind[name])
    array, indices = _target(e, owner, key)
    if indices is None:
        return array
    return e.op(Op.LOAD, types.element_type(array.type.dtype), array, *indices)


def require_writable(array: Value) -> None:
    if array.type.readonly:
        raise Refusal("this array is read-only: it is a constant, or its writeable flag is off")


@rule(operator.setitem)
def set_item(e: Emitter, owner: Value, key: Value, value: Value) -> Value:
    if isinstance(owner.type, Tuple):
        raise Refusal("a tuple or vector cannot be changed; use cuda.local.array")
    array, indices = _target(e, owner, key)
    if indices is None:
        is_field = isinstance(owner.type, Record) or isinstance(getattr(key.type, "value", 0), str)
        if isinstance(value.type, Array) and not isinstance(owner.type, Record):
            e.object_to("assigning an array to a slice or a row", "Copy the elements in a loop.")
        elif is_field and isinstance(array.type, Array) and not isinstance(value.type, Array):
            e.object_to("assigning to a whole field that is an array", "Assign to `field[:]`.")
        return assign(e, array, value)
    require_writable(array)
    if not isinstance(value.type, Number | Record):
        raise mismatch("an element", value)
    return e.op(Op.STORE, NONE, array, *indices, e.convert(value, Number(array.type.dtype)))


def assign(e: Emitter, target: Value, value: Value) -> Value:
    """Copy `value` into every element of a view, or every field of a record."""
    require_writable(target)
    kind, given = target.type, value.type
    if isinstance(kind, Record):
        value = e.convert(value, kind)
        for name in kind.dtype.names or ():
            set_item(e, target, e.static(name), get_item(e, value, e.static(name)))
        return e.static(None)
    if isinstance(given, Tuple) and given.items and kind.ndim == 1:
        value = e.convert(value, Tuple((types.element_type(kind.dtype),) * len(given.items)))
    elif not (
        isinstance(given, Number | Record) or (isinstance(given, Array) and given.ndim <= kind.ndim)
    ):
        raise mismatch(f"assignment to a {kind}", value)
    return e.call(prelude.assign, target, value)


@rule(prelude.broadcast)
def broadcast(e: Emitter, source: Value, index: Value) -> Value:
    if isinstance(source.type, Tuple):
        return tuples.pick(e, source, e.item(index, 0))
    if not isinstance(source.type, Array):
        return source
    own = []
    for position, extent in zip(e.items(index)[::-1], shape_of(e, source)[::-1], strict=False):
        own.append(e.integer_op(Op.MULTIPLY, position, e.call(operator.ne, extent, e.constant(1))))
    return get_item(e, source, e.pack(own[::-1]))
