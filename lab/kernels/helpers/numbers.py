"""Device functions that let one kernel serve every dtype."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.base import dtypes as dt
from lab.base.dtypes import DType

Number: TypeAlias = Any  # one value in a register, of whichever dtype the kernel was made for
Registers: TypeAlias = np.ndarray  # a thread's own cuda.local.array
Shared: TypeAlias = np.ndarray  # a block's cuda.shared.array
DeviceFunction: TypeAlias = Callable[..., Any]

device_function = cuda.jit(device=True, **({"forceinline": True} if HAS_NUMBA_CUDA else {}))


def accumulator(dtype: DType) -> DType:
    """The type that sums are kept in. Unsigned sums wrap the same in a signed register."""
    register = dt.register_type(dtype)
    return np.dtype(f"i{register.itemsize}") if register.kind == "u" else register


@cache
def make_multiply_add(dtype: DType) -> DeviceFunction:
    """a * b + c in the accumulator of `dtype`. Floats round once; integers wrap."""
    if dtype in dt.FLOATS:
        return device_function(lambda a, b, c: cuda.fma(a, b, c))
    whole = accumulator(dtype).type
    if dtype == dt.BOOL:
        return device_function(lambda a, b, c: whole(a & b | c))
    return device_function(lambda a, b, c: whole(a * b + c))


@cache
def make_rounding(source: DType, target: DType) -> DeviceFunction:
    """Converts a `source` value to `target`, and returns it in the register type of `target`."""
    loaded, stored, held = dt.register_type(source).type, target.type, dt.register_type(target).type
    if target in dt.HALVES and source not in dt.FLOATS:
        return device_function(lambda value: held(stored(held(loaded(value)))))
    if target == source or target == dt.register_type(target):
        return device_function(lambda value: held(loaded(value)))
    return device_function(lambda value: held(stored(loaded(value))))


@cache
def make_as_tuple(count: int) -> DeviceFunction:
    """`tuple(values[start : start + count])` for a power of two, which Numba cannot write."""
    if count == 1:
        return device_function(lambda values, start: (values[start],))
    half, part = count // 2, make_as_tuple(count // 2)
    return device_function(lambda values, start: part(values, start) + part(values, start + half))


@device_function
def divided(total: Number, part: Number) -> tuple[Number, Number]:
    """`divmod` in 32 unsigned bits, which takes a fraction of the instructions."""
    quotient, rest = divmod(np.uint32(total), np.uint32(part))
    return np.int64(quotient), np.int64(rest)
