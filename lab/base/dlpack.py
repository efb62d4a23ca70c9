"""Reads and writes DLPack capsules, the one exchange format that knows bfloat16."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.views import View, dense_strides

CPU, CUDA, PINNED, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_CODES = {dtype: _KINDS.get(dtype.kind, 4) for dtype in (*dt.SUPPORTED, *dt.COMPLEXES)}
_DTYPES = {(code, 8 * dtype.itemsize): dtype for dtype, code in _CODES.items()}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor and its flags."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    versioned = _Versioned.from_address(address)
    return versioned.tensor, versioned.flags


def opened(
    array: Any, stream: int | None
) -> tuple[Any, int, bool, DType, tuple[int, ...], tuple[int, ...]]:
    """A capsule, with its address, whether it may be written, its dtype, shape and strides.

    The capsule is kept, not consumed: its own destructor then releases the array.
    """
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the standard's way to find a producer from before version 1
        capsule = array.__dlpack__(stream=stream)
    tensor, flags = _contents(capsule)
    if (dtype := _DTYPES.get((tensor.code, tensor.bits))) is None or tensor.lanes != 1:
        raise TypeError(f"arrays of dtype {getattr(array, 'dtype', '?')} are not supported")
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = dense_strides(shape, dtype.itemsize)
    if tensor.strides:
        # Some exporters divide a negative stride as unsigned; wrapping the product undoes that.
        strides = tuple(
            ctypes.c_int64(step * dtype.itemsize).value for step in tensor.strides[: tensor.ndim]
        )
    address = (tensor.data or 0) + tensor.byte_offset
    is_writable = not (is_immutable(array) or flags & (_READ_ONLY | _COPIED))
    return capsule, address, is_writable, dtype, shape, strides


def is_immutable(array: Any) -> bool:
    """Before version 1, a capsule could not say that it is read-only."""
    return type(array).__module__.startswith(("jax", "tensorflow"))


def on_host(value: Any) -> Any:
    """Another library's array in host memory as NumPy's, on the same memory. All else stays."""
    if isinstance(value, np.ndarray | type) or not hasattr(value, "__dlpack_device__"):
        return value
    if getattr(value, "is_cuda", False) or value.__dlpack_device__()[0] not in (CPU, PINNED):
        return value
    # A negated view of PyTorch's holds the numbers before their negation.
    is_negated = getattr(value, "is_neg", bool)()
    lender = value.resolve_neg() if is_negated else value
    capsule, address, is_writable, dtype, shape, strides = opened(lender, stream=None)
    if 0 in shape:
        return np.empty(shape, dtype)
    if not address:
        raise BufferError(f"this {type(value).__name__} has no memory of its own to read")
    array = elements_at(address, dtype.itemsize, shape, strides, keep=capsule).view(dtype)
    array.flags.writeable = is_writable and not is_negated
    return array


def elements_at(address: int, itemsize: int, shape: Any, strides: Any, keep: Any) -> np.ndarray:
    layout = {"shape": shape, "strides": strides, "typestr": f"|V{itemsize}"}
    interface = {"data": (address, False), "version": 3, **layout}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keep=keep))


def capsule_of(view: View, device_id: int) -> Any:
    """NumPy builds the capsule, and keeps the memory alive for it. It never reads the address."""
    elements = elements_at(view.address, view.dtype.itemsize, view.shape, view.strides, keep=view)
    capsule = elements.view(f"u{view.dtype.itemsize}").__dlpack__()
    tensor, _ = _contents(capsule)
    tensor.device_type, tensor.device_id, tensor.code = CUDA, device_id, _CODES[view.dtype]
    return capsule
