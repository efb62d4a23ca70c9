"""Where numba-cuda-mlir types a call otherwise than numba-cuda. `tests/mlir` reads it from PTX."""

import math
import operator
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library.conversions import dtype_of
from lab.sim.ir import types
from lab.sim.ir.sites import Remark
from lab.sim.ir.types import Number, Tuple

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)
_IN_FLOAT32 = (*_ARITHMETIC, operator.mod, operator.pow, abs, int)  # for float16
_BITWISE = (operator.and_, operator.or_, operator.xor)
_INTEGERS = frozenset(dt.INTEGERS)
_TRUNCATED = Remark(
    "truncated-math",
    "numba-cuda-mlir gives an integer for a `math` function of an integer: `math.sqrt(2)` is 1.",
    "Convert the first argument: `math.sqrt(float(n))`.",
)
_WHOLE = (math.floor, math.ceil, math.trunc)
_RESULTS = dict.fromkeys(("cuda.popc", "cuda.clz", "cuda.ffs"), dt.INT32)
_RESULTS |= dict.fromkeys(("cuda.ballot_sync", "cuda.match_any_sync"), dt.UINT32)


def call(e: Emitter, callee: Any, /, *values: Value, **named: Value) -> Value:
    def is_among(functions: Any) -> bool:
        return any(callee is function for function in functions)

    if callee is operator.setitem and getattr(values[0].type, "dtype", None) in _INTEGERS:
        values = (*values[:2], _widened(e, values[2]))
    if is_among((*_ARITHMETIC, operator.neg)) and any(map(_is_vector, values)):
        return _by_lane(e, callee, values)
    if named or not values or not all(isinstance(value.type, Number) for value in values):
        return e.call(callee, *values, **named)
    if is_among(_IN_FLOAT32) or dtype_of(callee) in _INTEGERS:
        values = tuple(_widened(e, value) for value in values)
    first, path = values[0].type.dtype, getattr(callee, "path", "")
    is_math = getattr(callee, "__module__", "") == "math"
    if is_math and first in dt.FLOATS and callee is not math.ldexp:
        values = tuple(_as(e, value, first) for value in values)
    if path == "cuda.clz" and first.itemsize < 4:
        values = (_as(e, _as(e, values[0], dt.UNSIGNED[first.itemsize - 1]), dt.UINT32),)
    result = e.call(callee, *values)
    if not isinstance(result.type, Number) or result.type.dtype == dt.BOOL:
        return result
    if is_math and first in dt.INTEGERS:
        if not is_among((*_WHOLE, math.fabs)):
            e.remark(_TRUNCATED)
        return _as(e, result, first)
    if is_among(_WHOLE):
        return _as(e, result, dt.INT64 if first == dt.FLOAT64 else dt.INT32)
    if is_among(_BITWISE):
        return _as(e, result, _widest(values))
    if is_among((*_ARITHMETIC, operator.lshift)):
        return _folded(callee, values, result)
    return _as(e, result, _RESULTS[path]) if path in _RESULTS else result


def _as(e: Emitter, value: Value, dtype: Any) -> Value:
    return e.convert(value, Number(dtype))


def _widened(e: Emitter, value: Value) -> Value:
    is_half = isinstance(value.type, Number) and value.type.dtype == dt.FLOAT16
    return _as(e, value, dt.FLOAT32) if is_half else value


def _widest(values: tuple[Value, ...]) -> Any:
    dtypes = [value.type.dtype for value in values]
    kind = "i" if any(dtype.kind == "i" for dtype in dtypes) else "u"
    return np.dtype(f"{kind}{max(dtype.itemsize for dtype in dtypes)}")


def _folded(function: Any, values: tuple[Value, ...], result: Value) -> Value:
    """Arithmetic on constants can give the shape of a shared array."""
    known = [value.type.literal for value in values]
    if result.type.dtype != dt.INT64 or not all(type(n) is int and 0 < n < 2**31 for n in known):
        return result
    if function is operator.lshift and known[1] > 31:
        return result
    return result.typed(types.literal(function(*known), decides_branches=False))


def _is_vector(value: Value) -> bool:
    return isinstance(value.type, Tuple) and value.type.struct == "vector"


def _by_lane(e: Emitter, function: Any, values: tuple[Value, ...]) -> Value:
    vector = next(filter(_is_vector, values)).type
    columns = [e.items(v) if _is_vector(v) else [v] * len(vector.items) for v in values]
    if len(columns[0]) != len(columns[-1]):
        raise Refusal(f"vectors of {len(columns[0])} and {len(columns[1])} lanes do not combine")
    lanes = [e.call(function, *operands) for operands in zip(*columns, strict=True)]
    if all(value.type == vector for value in values):
        lanes = [e.convert(lane, vector.items[0]) for lane in lanes]
    return e.pack(lanes, vector.names).having(struct="vector")
