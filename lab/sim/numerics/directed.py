"""Arithmetic that rounds down ("rd"), up ("ru") or toward zero ("rz"), instead of to the nearest.

The nearest result is moved by one step where exact fractions show it to lie on the wrong side.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.numerics.arithmetic import fused_multiply_add

MODES = ("rd", "ru", "rz")
_EXACT: dict[str, Callable[..., Any]] = {
    "convert": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "rcp": lambda x: 1 / x,
    "fma": lambda a, b, c: a * b + c,
}


def meaning(name: str, dtype: dt.DType) -> Callable[..., Any] | None:
    """For a name such as "add_rd", with a result of `dtype`."""
    function, _, mode = name.rpartition("_")
    return partial(_rounded, function, mode, dtype) if mode in MODES else None


def _nearest(function: str, dtype: dt.DType, *operands: Any) -> Any:
    functions: dict[str, Any] = {**_EXACT, "sqrt": np.sqrt, "fma": fused_multiply_add(dtype)}
    return dt.round_to(functions[function](*operands), dtype)


def _rounded(function: str, mode: str, dtype: dt.DType, *operands: Any) -> Any:
    nearest = _nearest(function, dtype, *operands)
    numbers = (x if x.dtype.kind in "iu" else x.astype(float) for x in (nearest, *operands))
    excess = np.frompyfunc(partial(_excess, function), 1 + len(operands), 1)
    side = np.asarray(excess(*(np.asarray(x).astype(object) for x in numbers)), int)
    wrong = {"rd": 1, "ru": -1}.get(mode) or np.where(np.signbit(nearest), -1, 1)
    stepped = np.nextafter(nearest, np.asarray(-wrong * np.inf).astype(dtype))
    if mode == "rd" and function in ("add", "sub", "fma"):
        # Terms that cancel give -0 when rounding down.
        first, *middle, last = operands
        nearest = -_nearest(function, dtype, -first, *middle, -last)
    return np.where(side == wrong, stepped, nearest)[()]


def _excess(function: str, nearest: float, *operands: float) -> int:
    """The sign of the nearest result less the exact one."""
    divides_by_zero = function in ("div", "rcp") and not operands[-1]
    if divides_by_zero or math.isnan(nearest) or not all(map(math.isfinite, operands)):
        return 0
    if math.isinf(nearest):
        return 1 if nearest > 0 else -1
    ours, given = Fraction(nearest), list(map(Fraction, operands))
    gap = ours * ours - given[0] if function == "sqrt" else ours - _EXACT[function](*given)
    return (gap > 0) - (gap < 0)
