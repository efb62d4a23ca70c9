"""Stand-ins for the functions that allocate and copy arrays."""

from abc import ABC
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np
from numba.cuda.api import config
from numpy.lib.array_utils import byte_bounds

from lab.base.dlpack import elements_at, on_host
from lab.base.dtypes import BFLOAT16
from lab.dropin.device import Stream
from lab.sim.runtime.arguments import on_device
from lab.sim.runtime.device_array import LENT, DeviceArray, interface_of
from lab.sim.runtime.memory import Buffer


class MappedArray(np.ndarray[Any, Any]):
    """Mapped or managed memory, or a CPU tensor: the host and kernels both use it in place."""

    __cuda_ndarray__ = True
    stream = 0

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        owner: np.ndarray = self
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        return interface_of(self, owner, self.stream)

    def is_c_contiguous(self) -> bool:
        return self.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.flags.f_contiguous

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        if ary is None:
            return np.array(self)
        ary[...] = self
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        self[...] = ary


class AnyDeviceArray(ABC):  # noqa: B024
    """For `isinstance` with Numba's DeviceNDArrayBase."""


AnyDeviceArray.register(DeviceArray)
AnyDeviceArray.register(MappedArray)


def _order(array: Any) -> Any:
    return "F" if array.flags["F_CONTIGUOUS"] and not array.flags["C_CONTIGUOUS"] else "C"


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
    if is_cuda_array(obj):
        obj = as_cuda_array(obj)
        if to is None:
            return obj
    elif (host := on_host(obj)) is not obj:
        obj = np.ascontiguousarray(host).reshape(host.shape)
    else:
        obj = np.asarray(obj)
        stored = obj[(*(slice(None) if stride else slice(1) for stride in obj.strides), ...)]
        if not (stored.flags.c_contiguous or stored.flags.f_contiguous):
            raise ValueError(
                "Numba copies only contiguous arrays to a device, and this one is "
                "non-contiguous; use np.ascontiguousarray"
            )
    if to is None:
        to = device_array_like(obj, stream)
    if copy:
        to.copy_to_device(obj)
    return to


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C", stream: Any = 0
) -> DeviceArray:
    return DeviceArray.empty(shape, dtype, strides, order).bind(stream)


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    ary = as_cuda_array(ary) if is_used_in_place(ary) else ary
    return device_array(ary.shape, ary.dtype, order=_order(ary), stream=stream)


def auto_device(
    obj: Any, stream: Any = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[Any, bool]:
    """The array on the device, and whether it is a new one."""
    return to_device(obj, stream, copy), not is_cuda_array(obj)


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: Any = "C"
) -> np.ndarray:
    return DeviceArray.empty(shape, dtype, strides, order).elements


def mapped_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: Any = None,
    order: Any = "C",
    stream: Any = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedArray:
    return pinned_array(shape, dtype, strides, order).view(MappedArray)


def managed_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: Any = None,
    order: Any = "C",
    stream: Any = 0,
    attach_global: bool = True,
) -> MappedArray:
    return mapped_array(shape, dtype, strides, order)


def mapped_array_like(
    ary: Any, stream: Any = 0, portable: bool = False, wc: bool = False
) -> MappedArray:
    return mapped_array(ary.shape, ary.dtype, order=_order(ary))


@contextmanager
def mapped(*arylist: np.ndarray, stream: Any = 0) -> Iterator[Any]:
    views = [array.view(MappedArray) for array in arylist]
    yield views[0] if len(views) == 1 else views


def is_cuda_array(obj: Any) -> bool:
    return hasattr(obj, "__cuda_array_interface__")


def is_used_in_place(obj: Any) -> bool:
    """Without a GPU, a CPU tensor stands for a CUDA tensor."""
    return is_cuda_array(obj) or on_host(obj) is not obj


def as_cuda_array(obj: Any, sync: bool = True) -> Any:
    if isinstance(obj, AnyDeviceArray):
        return obj
    if (host := on_host(obj)) is not obj:
        return host.view(MappedArray)
    if not is_cuda_array(obj):
        raise TypeError(
            f"a {type(obj).__name__} has neither the CUDA array interface nor a tensor's DLPack; "
            "copy it with cuda.to_device"
        )
    return from_cuda_array_interface(obj.__cuda_array_interface__, obj, sync)


def device_memset(dst: Any, val: int, size: int, stream: Any = 0) -> None:
    DeviceArray(size, None, np.uint8, gpu_data=getattr(dst, "gpu_data", dst))[:] = val


def captured(value: Any) -> Any:
    """A kernel that names an array on the device uses it in place."""
    if isinstance(value, type | ModuleType) or not is_used_in_place(value):
        return value
    array = as_cuda_array(value)
    return on_device(array) if isinstance(array, MappedArray) else array


def from_cuda_array_interface(desc: dict[str, Any], owner: Any = None, sync: bool = True) -> Any:
    if desc.get("mask") is not None:
        raise NotImplementedError("Masked arrays are not supported")
    fields, address = desc.get("descr") or [("",)], desc["data"][0]
    dtype = np.dtype(fields if fields[0][0] else desc["typestr"])
    dtype = BFLOAT16 if dtype == "V2" else dtype  # the interface has no name for it
    stream: Any = Stream(desc["stream"]) if desc.get("stream") else 0
    if stream and sync and config.CUDA_ARRAY_INTERFACE_SYNC:
        stream.synchronize()
    if 0 in desc["shape"]:
        return device_array(desc["shape"], dtype)
    shape, strides = tuple(desc["shape"]), desc.get("strides")
    for lent in list(LENT.values()):
        low, high = byte_bounds(lent.raw if isinstance(lent, Buffer) else lent)
        if low <= (address or 0) < high:
            elements = elements_at(address, dtype.itemsize, shape, strides, keep=lent).view(dtype)
            first, last = byte_bounds(elements)
            if first < low or last > high:
                raise ValueError("this array interface describes more memory than was allocated")
            if isinstance(lent, Buffer):
                return DeviceArray.over(lent, elements, stream)
            return elements.view(MappedArray)
    raise ValueError(
        "this array interface points to memory that is not the simulator's, such as a real GPU's "
        "or an array that was freed; copy it to the host"
    )


STAND_INS: dict[str, Any] = {
    "to_device": to_device,
    "device_array": device_array,
    "device_array_like": device_array_like,
    "pinned_array": pinned_array,
    "pinned_array_like": lambda ary: pinned_array(ary.shape, ary.dtype, order=_order(ary)),
    "pinned": lambda *arylist: nullcontext(),
    "mapped_array": mapped_array,
    "mapped_array_like": mapped_array_like,
    "mapped": mapped,
    "managed_array": managed_array,
    "is_cuda_array": is_cuda_array,
    "as_cuda_array": as_cuda_array,
    "from_cuda_array_interface": from_cuda_array_interface,
    "cudadrv.driver.device_memset": device_memset,
    "cudadrv.driver.device_pointer": lambda obj: obj.device_ctypes_pointer.value,
    "_auto_device": auto_device,
    "cudadrv.devicearray.auto_device": auto_device,
    "cudadrv.devicearray.DeviceNDArray": DeviceArray,
    "cudadrv.devicearray.DeviceNDArrayBase": AnyDeviceArray,
    "cudadrv.devicearray.MappedNDArray": MappedArray,
}
