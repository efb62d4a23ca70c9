"""Attributes of modules, arrays, records, numbers and named tuples."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend import registry
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import array_methods, extensions, indexing, iteration
from lab.sim.frontend.library.overloads import mismatch
from lab.sim.frontend.registry import METHODS, CudaName, rule
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import Array, Compound, Method, Number, Record, Static, Tuple

_BOUNDS = ("start", "stop", "step")


@rule(getattr)
def get_attribute(e: Emitter, owner: Value, key: Value) -> Value:
    if not (isinstance(key.type, Static) and isinstance(name := key.type.value, str)):
        raise mismatch("getattr", owner, key)
    match owner.type:
        case Static(value):
            return _of_static(e, value, name)
        case Tuple(_, names) if name in names:
            return e.item(owner, names.index(name))
        case Array() if found := _of_array(e, owner, name):
            return found
        case Array(dtype) | Record(dtype) if name in (dtype.names or ()):
            return indexing.get_item(e, owner, key)
        case Compound(kind) if kind in (range, slice) and name in _BOUNDS:
            return e.item(owner, _BOUNDS.index(name))
        case Number(dtype) if name in ("real", "imag") and dtype in dt.COMPLEXES:
            return e.op(Op.PART, Number(np.finfo(dtype).dtype), owner, attribute=name)
        case Number(dtype) if name in ("real", "imag", "value"):  # an enum member is a number here
            return e.zero(Number(dtype)) if name == "imag" else owner.typed(Number(dtype))
    if (type(owner.type), name) in METHODS:
        return owner.typed(Method(owner.type, name))
    if found := extensions.attribute(e, owner, name):
        return found
    if isinstance(owner.type, Array) and name in ("copy", "astype", "flatten", "dot", "nonzero"):
        raise Refusal(f".{name}() allocates memory, which a kernel cannot; use cuda.local.array")
    raise Refusal(f"{owner.type} has no attribute `{name}` in a kernel")


@rule(setattr)
def set_attribute(e: Emitter, owner: Value, key: Value, value: Value) -> Value:
    if not isinstance(owner.type, Record):
        raise Refusal(f"only the fields of a record can be assigned, not those of {owner.type}")
    return indexing.set_item(e, owner, key, value)


for _name in ("real", "imag", "size", "shape"):
    rule(getattr(np, _name))(partial(lambda n, e, val: get_attribute(e, val, e.static(n)), _name))


def _of_static(e: Emitter, owner: Any, name: str) -> Value:
    if (is_home := registry.is_home(owner)) or isinstance(owner, CudaName):
        path = f"{'cuda' if is_home else owner}.{name}"
        if known := registry.name_at(path):
            return e.constant(known)
        if not is_home:
            raise Refusal(f"{path} does not exist, or the simulator does not support it")
    try:
        if isinstance(owner, ModuleType) and not hasattr(owner, name):
            return e.constant(import_module(f"{owner.__name__}.{name}"))
        return e.constant(getattr(owner, name), name)
    except (AttributeError, ImportError):
        raise Refusal(f"{Static(owner)} has no attribute `{name}`") from None


def _of_array(e: Emitter, array: Value, name: str) -> Value | None:
    dtype = array.type.dtype
    match name:
        case "shape" | "strides":
            return e.pack(indexing.shape_of(e, array, Op.SHAPE if name == "shape" else Op.STRIDE))
        case "size" | "nbytes":
            unit = e.constant(1 if name == "size" else dtype.itemsize)
            return iteration.product(e, [*indexing.shape_of(e, array), unit])
        case "ndim":  # Numba drops a branch on it only for a parameter, whose name is its own
            return e.constant(array.type.ndim).unsure("" if array.name.isidentifier() else "ndim")
        case "itemsize":
            return e.constant(np.int64(dtype.itemsize))
        case "dtype":
            return e.static(dtype)
        case "T":
            return array_methods.transpose(e, array)
        case "flat":
            return e.pack([array], kind=np.flatiter)
        case "real" | "imag" if dtype in dt.COMPLEXES:
            part = replace(array.type, dtype=np.finfo(dtype).dtype, layout="A")
            return e.op(Op.FIELD, part, array, attribute=name)
        case "real":
            return array
    return None
