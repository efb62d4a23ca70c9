"""Dtypes as kernels name them, and casts."""

from contextlib import suppress
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.registry import FINDERS, CudaName, Rule, rule
from lab.sim.ir import numba_types, types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import Number, Static

BFLOAT16_PATH = "cuda.bf16.bfloat16"
ROUNDINGS = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}


def dtype_of(value: Any) -> DType | None:
    """The dtype named by a NumPy dtype or scalar class, or by a Numba type."""
    if isinstance(value, np.dtype):
        return value
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value) if value in np.sctypeDict.values() else None
    if value is dt.BFLOAT16.type or value == CudaName(BFLOAT16_PATH):
        return dt.BFLOAT16
    return numba_types.dtype_of(value)


def dtype_argument(argument: Value) -> DType:
    type_ = argument.type
    value = type_.value if isinstance(type_, Static) else None
    dtype = dtype_of(value)
    if isinstance(value, str):
        with suppress(TypeError, ValueError, SyntaxError):
            dtype = np.dtype(value)
    if dtype is None:
        raise Refusal(f"expected a dtype such as float32 or np.int32, not {type_}")
    types.element_type(dtype)
    return dtype


def cast(e: Emitter, value: Value, target: DType) -> Value:
    if not isinstance(value.type, Number):
        raise Refusal(f"{value.type} cannot be converted to {target}")
    if value.type.dtype == target == dt.FLOAT64:  # it changes nothing, but says what is meant
        return e.op(Op.CONVERT, types.FLOAT64, value, attribute="cast")
    return e.convert(value, Number(target), how="cast")


def bitcast(e: Emitter, value: Value, target: DType) -> Value:
    return e.op(Op.BITCAST, Number(target), value)


def round_to_integer(e: Emitter, value: Value, mode: str, target: DType) -> Value:
    return cast(e, e.op(Op.MATH, value.type, value, attribute=ROUNDINGS[mode]), target)


def round_to_float(e: Emitter, value: Value, mode: str, target: DType) -> Value:
    if mode == "rn":
        return e.convert(value, Number(target))
    return e.op(Op.MATH, Number(target), value, attribute=f"convert_{mode}")


@rule(type)
def class_of(e: Emitter, value: Value) -> Value:
    if not isinstance(value.type, Number):
        raise Refusal(f"type() works on numbers in a kernel, not on {value.type}")
    return e.static(value.type.dtype.type)


def _limits(e: Emitter, describe: Any, argument: Value) -> Value:
    """`np.finfo` and `np.iinfo`, as named tuples."""
    dtype = argument.type.dtype if isinstance(argument.type, Number) else dtype_argument(argument)
    try:
        limits = describe(dtype)
    except ValueError:
        raise Refusal(f"np.{describe.__name__} does not accept {dtype}") from None
    names = ("min", "max", "eps", "epsneg", "tiny", "resolution", "bits", "nmant", "precision")
    scalars = {
        name: (np.int64 if name in names[-3:] else limits.dtype.type)(getattr(limits, name))
        for name in names
        if hasattr(limits, name)
    }
    return e.pack(map(e.constant, scalars.values()), tuple(scalars))


def _find_cast(callee: Any) -> Rule | None:
    dtype = None if isinstance(callee, np.dtype) else dtype_of(callee)
    return None if dtype is None else _CASTS.get(dtype)


def _cast_to(dtype: DType) -> Rule:
    return lambda e, value: cast(e, value, dtype)


_CASTS = {dtype: _cast_to(dtype) for dtype in types.NUMBERS}
FINDERS.append(_find_cast)
rule(np.dtype)(lambda e, name: e.static(dtype_argument(name)))
rule(np.finfo)(lambda e, dtype: _limits(e, np.finfo, dtype))
rule(np.iinfo)(lambda e, dtype: _limits(e, np.iinfo, dtype))
rule(BFLOAT16_PATH)(_CASTS[dt.BFLOAT16])
