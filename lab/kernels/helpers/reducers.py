"""The operations that a reduction kernel can be built around."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from lab._numba import cuda
from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.kernels.helpers.numbers import (
    DeviceFunction,
    Number,
    accumulator,
    device_function,
    make_rounding,
)

# argmin and argmax pack an index into this many values, below a 32-bit key.
INDEX_MASK = 0xFFFFFFFF
_INT32_MAX, _INT64_MIN, _INT64_MAX = 2**31 - 1, -(2**63), 2**63 - 1
_Parts: TypeAlias = tuple[Number, DeviceFunction, DeviceFunction]  # identity, term, combine


@dataclass(frozen=True, eq=False)
class Reducer:
    """`combine` folds the `term(value, index)` of each element, starting from `identity`."""

    op: str
    accumulate: DType  # what each step is rounded to
    identity: Number  # its type is the one that registers and partial results have
    term: DeviceFunction
    combine: DeviceFunction

    @property
    def number(self) -> Any:
        return type(self.identity)

    def for_partials(self) -> "Reducer":
        op = {"argmin": "max", "argmax": "max", "first": "min"}.get(self.op, self.op)
        return make_reducer(op, self.identity.dtype, self.accumulate)


@cache
def make_reducer(op: str, source: DType, accumulate: DType) -> Reducer:
    if op in ("sum", "prod"):
        parts = _arithmetic(op, source, accumulate)
    elif op in ("min", "max"):
        parts = _extreme(op, source)
    elif op in ("any", "all"):
        parts = _logical(op, source)
    else:
        parts = _first_true() if op == "first" else _position_of_extreme(op, source)
    return Reducer(op, accumulate, *parts)


def _arithmetic(op: str, source: DType, accumulate: DType) -> _Parts:
    held = accumulator(accumulate)
    number = held.type
    if op == "sum" and source == accumulate == held:  # nothing to convert, so it reads plainly
        term = device_function(lambda value, index: value)
        return number(0), term, device_function(lambda a, b: number(a + b))
    convert, rounded = make_rounding(source, accumulate), make_rounding(held, accumulate)
    term = device_function(lambda value, index: number(convert(value)))
    # A half-precision step done in float32 and then rounded is exactly the half-precision step.
    if op == "sum":
        return number(0), term, device_function(lambda a, b: number(rounded(number(a + b))))
    return number(1), term, device_function(lambda a, b: number(rounded(number(a * b))))


def _extreme(op: str, source: DType) -> _Parts:
    held = dt.register_type(source)
    number = held.type
    lowest, highest = (
        (-np.inf, np.inf) if held.kind == "f" else (np.iinfo(held).min, np.iinfo(held).max)
    )
    term = device_function(lambda value, index: number(value))
    # `a != a` makes NaN win, as in NumPy.
    if op == "max":
        larger = device_function(lambda a, b: cuda.selp((a > b) | (a != a), a, b))
        return number(lowest), term, larger
    return number(highest), term, device_function(lambda a, b: cuda.selp((a < b) | (a != a), a, b))


def _logical(op: str, source: DType) -> _Parts:
    number = dt.register_type(source).type
    term = device_function(lambda value, index: np.int32(number(value) != number(0)))
    if op == "any":
        return np.int32(0), term, device_function(lambda a, b: np.int32(a | b))
    return np.int32(1), term, device_function(lambda a, b: np.int32(a & b))


def _first_true() -> _Parts:
    nowhere = np.int64(_INT64_MAX)
    term = device_function(lambda flag, index: cuda.selp(flag != 0, np.int64(index), nowhere))
    return nowhere, term, device_function(lambda a, b: min(a, b))


def _position_of_extreme(op: str, source: DType) -> _Parts:
    """One int64 holds a key that sorts like the value, then the index, so `max` does it all."""
    flip = np.int32(0 if op == "argmax" else -1)
    if source in dt.FLOATS:

        @device_function
        def key(value: Number) -> Number:
            single = np.float32(value) + np.float32(0)  # -0.0 becomes 0.0, to tie with it
            bits = np.float32(single).view(np.int32)
            ordered = np.int32(bits ^ (bits >> 31 & _INT32_MAX) ^ flip)
            return cuda.selp(single != single, np.int32(_INT32_MAX), ordered)

    else:
        shift = np.int32(-(2**31) if source == dt.UINT32 else 0) ^ flip
        key = device_function(lambda value: np.int32(np.int32(value) ^ shift))
    # The index is stored inverted, so that the first of equal values wins.
    term = device_function(lambda value, i: key(value) << 32 | (i ^ INDEX_MASK) & INDEX_MASK)
    return np.int64(_INT64_MIN), term, device_function(lambda a, b: max(a, b))


@device_function
def unpack_index(inputs: tuple[np.ndarray], index: tuple[int, ...]) -> int:
    return inputs[0][index] & INDEX_MASK ^ INDEX_MASK
