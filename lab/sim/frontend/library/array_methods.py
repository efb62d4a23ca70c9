"""The methods of arrays that need no allocation: other views, fill and reductions."""

from dataclasses import replace

import numpy as np

from lab.base import dtypes as dt
from lab.sim.frontend import prelude
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import conversions, indexing
from lab.sim.frontend.library.overloads import literal_integer, mismatch
from lab.sim.frontend.registry import method, rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import INT64, Array, Number


@method(Array, "transpose")
def transpose(e: Emitter, array: Value, *axes: Value) -> Value:
    every = range(array.type.ndim)
    order = [literal_integer(axis, "an axis") for axis in e.spread(*axes)] or every[::-1]
    if sorted(axis % max(len(every), 1) for axis in order) != list(every):
        raise mismatch(f"transposing a {array.type}", *axes)
    flipped = {"C": "F", "F": "C"} if len(every) > 1 else {}
    result = replace(array.type, layout=flipped.get(array.type.layout, array.type.layout))
    return e.op(Op.TRANSPOSE, result, array, attribute=tuple(order))


@method(Array, "reshape")
def reshape(e: Emitter, array: Value, *shape: Value) -> Value:
    extents = e.spread(*shape)
    if not shape or not all(types.is_integer(extent.type) for extent in extents):
        raise mismatch("reshape", *shape)
    result = replace(array.type, ndim=len(extents))
    return e.op(Op.RESHAPE, result, array, *(e.convert(extent, INT64) for extent in extents))


@method(Array, "ravel")
def ravel(e: Emitter, array: Value) -> Value:
    return array if array.type.ndim == 1 else reshape(e, array, e.constant(-1))


@method(Array, "view")
def view(e: Emitter, array: Value, dtype: Value) -> Value:
    return e.op(Op.REINTERPRET, replace(array.type, dtype=conversions.dtype_argument(dtype)), array)


@method(Number, "view")
def reinterpret(e: Emitter, number: Value, dtype: Value) -> Value:
    new = conversions.dtype_argument(dtype)
    if new.itemsize != number.type.dtype.itemsize:
        raise mismatch(f"viewing {number.type} as another size", dtype.typed(Number(new)))
    return conversions.bitcast(e, number, new)


method(Array, "fill")(lambda e, array, value: indexing.assign(e, array, value))
method(Array, "item")(lambda e, array: e.call(prelude.only_item, array))


def _reduction(name: str, start: int | None = None) -> None:
    @rule(getattr(np, name))
    def resolve(e: Emitter, array: Value) -> Value:
        if not isinstance(array.type, Array) or (dtype := array.type.dtype) not in types.NUMBERS:
            raise mismatch(name, array)
        if dtype.kind in "biu":
            dtype = dt.FLOAT64 if name == "mean" else dt.UINT64 if dtype.kind == "u" else dt.INT64
        first = [] if start is None else [e.constant(dtype.type(start))]
        return e.call(getattr(prelude, f"array_{name}"), array, *first)

    if hasattr(np.ndarray, name):
        method(Array, name)(resolve)


_reduction("sum", 0)
_reduction("mean", 0)
_reduction("prod", 1)
_reduction("nansum", 0)
_reduction("nanprod", 1)
for _name in ("nanmin", "nanmax", "nanmean", "count_nonzero"):
    _reduction(_name)
for _name in ("any", "all", "min", "max", "argmax", "argmin", "var", "std"):
    _reduction(_name)
