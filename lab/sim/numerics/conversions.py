"""Converts numbers the way a GPU's `cvt` instructions do."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType


@cache
def converter(source: DType, target: DType) -> Callable[[Any], Any]:
    if target == dt.BOOL:
        return lambda value: value != source.type(0)
    if source == dt.FLOAT16 and target in dt.INTEGERS:
        # Numba converts float16 to the nearest integer, and every other float toward zero.
        return lambda value: saturate(np.rint(value), target)
    if source in dt.FLOATS and target in dt.INTEGERS:
        return lambda value: truncate(value, target)
    if target == dt.BFLOAT16:
        return lambda value: dt.round_to(value, target)
    if source == dt.BFLOAT16:
        return lambda value: value.astype(dt.FLOAT32).astype(target)
    return lambda value: value.astype(target)


def truncate(value: Any, target: DType) -> Any:
    """Round toward zero. A byte is converted in a 16-bit register, and then wraps."""
    register = np.dtype(f"{target.kind}2") if target.itemsize == 1 else target
    return saturate(value, register).astype(target)


def saturate(value: Any, target: DType) -> Any:
    limits, wide = np.iinfo(target), value.astype(dt.FLOAT64)
    if (abs(wide) < limits.max).all() and (limits.min or (wide >= 0).all()):
        return wide.astype(target)
    # NaN becomes zero, except that with a 64-bit operand or result it sets the top bit alone.
    top_bit = limits.min or limits.max // 2 + 1
    for_nan = top_bit if 8 in (value.dtype.itemsize, target.itemsize) else 0
    ends = [target.type(end) for end in (for_nan, limits.max, limits.min)]
    cases = [np.isnan(wide), wide >= limits.max, wide <= limits.min]
    return np.select(cases, ends, wide.astype(target))[()]
