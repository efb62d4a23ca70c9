"""Numba's types as the simulator's, and back.

numba-cuda-mlir has a copy of Numba's classes of its own, so a type is known by its class's name.
"""

from collections import namedtuple
from functools import cache
from typing import Any

import numba
import numpy as np

from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.ir import types
from lab.sim.ir.types import Array, Number, Record, Static, Tuple, Type

TYPES = cuda.types if HAS_NUMBA_CUDA else numba.types


def _is(type_: Any, *kinds: str) -> bool:
    return any(c.__name__ in kinds and c.__module__[:5] == "numba" for c in type(type_).__mro__)


def dtype_of(type_: Any) -> dt.DType | None:
    """If it is Numba's type of a number or a record."""
    if _is(type_, "Record"):
        return type_.dtype
    if not _is(type_, "Number", "Boolean"):
        return None
    if "bfloat16" in type_.name or type_.name == "bf16":
        return dt.BFLOAT16
    return np.dtype(type_.name) if type_.name in np.sctypeDict else None


def from_numba(type_: Any) -> Type:
    if _is(type_, "NoneType"):
        return types.NONE
    if _is(type_, "BaseTuple"):
        return Tuple(tuple(map(from_numba, type_)), tuple(getattr(type_, "fields", ())))
    if _is(type_, "Array"):
        element = from_numba(type_.dtype)
        assert isinstance(element, Number | Record)
        return Array(element.dtype, type_.ndim, not type_.mutable, type_.layout)
    if _is(type_, "EnumMember"):
        return from_numba(type_.dtype)
    if (dtype := dtype_of(type_)) is None:
        raise Refusal(f"the type {type_} is not supported by the simulator")
    return types.element_type(dtype)


def to_numba(type_: Type, among: Any = TYPES, literal: bool = False) -> Any:
    """`among` is a module of Numba's types. With `literal`, known integers keep their values."""
    match type_:
        case Number(dtype, int(value)) if literal and dtype != dt.BOOL:
            return among.IntegerLiteral(value)
        case Number(dtype) if known := getattr(among, dtype.name.replace("bool", "bool_"), None):
            return known
        case Record(dtype):
            return numba.from_dtype(dtype)
        case Array(dtype, ndim, readonly, layout):
            return among.Array(to_numba(types.element_type(dtype), among), ndim, layout, readonly)
        case Tuple(items, names):
            parts = [to_numba(item, among, literal) for item in items]
            return among.BaseTuple.from_types(parts, _named_tuple(names) if names else None)
        case Static(None):
            return among.none
        case Static(str(text)):
            return among.StringLiteral(text) if literal else among.unicode_type
        case Static(np.dtype() as dtype):
            return among.DType(to_numba(Number(dtype), among))
        case Static(value) if (named := dtype_of(value)) is not None:
            return among.NumberClass(to_numba(Number(named), among))
        case Static(type() as kind) if issubclass(kind, np.generic):
            return among.NumberClass(to_numba(Number(np.dtype(kind)), among))
        case Static(value) if hasattr(value, "_numba_type_"):
            return value._numba_type_
        case Static():
            return among.Opaque(str(type_))
    if types.is_optional(type_):
        return among.Optional(to_numba(types.inside(type_), among))
    raise Refusal(f"the simulator cannot describe {type_} as a type of Numba's")


@cache
def _named_tuple(names: tuple[str, ...]) -> type:
    return namedtuple("Named", names)
