"""An array in the simulator's device memory, with the interface of Numba's DeviceNDArray."""

import ctypes
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lab.sim.ir.numba_types import to_numba
from lab.sim.ir.types import array_type
from lab.sim.runtime.memory import Buffer, Origin


def _address(array: np.ndarray) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def origin_in(buffer: Buffer, array: np.ndarray, name: str, owns_buffer: bool = True) -> Origin:
    offset = _address(array) - _address(buffer.raw) if array.size else 0
    layout = array.dtype, offset, array.shape, array.strides
    return Origin(name, buffer, *layout, owns_buffer=owns_buffer)


@dataclass(frozen=True)
class DevicePointer:
    """Numba's `gpu_data`: a place in a Buffer."""

    buffer: Buffer
    offset: int

    @property
    def device_pointer_value(self) -> int:
        return _address(self.buffer.raw) + self.offset

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.device_pointer_value)

    device_pointer = device_ctypes_pointer

    @property
    def size(self) -> int:
        return self.buffer.size - self.offset


# Memory whose address was given out through the array interface: Buffers and NumPy's arrays.
LENT: WeakValueDictionary[int, Any] = WeakValueDictionary()


def interface_of(elements: np.ndarray, owner: Buffer | np.ndarray, stream: Any) -> dict[str, Any]:
    """Its address is the host's, so only the simulator can follow it."""
    LENT[id(owner)] = owner
    address = _address(elements) if elements.size else 0
    own = {"data": (address, False), "stream": int(stream) or None, "version": 3}
    return elements.__array_interface__ | own


class DeviceArray:
    """A view of a Buffer, which remembers between launches which bytes were never written."""

    __cuda_ndarray__ = True  # how Numba recognises its own
    is_simulated_array = True  # how the front end does

    _buffer: Buffer
    elements: np.ndarray

    def __init__(
        self, shape: Any, strides: Any, dtype: Any, stream: Any = 0, gpu_data: Any = None
    ) -> None:
        if gpu_data is None:
            gpu_data = DeviceArray.empty(shape, dtype, strides).gpu_data
        if not isinstance(gpu_data, DevicePointer):
            raise TypeError(f"a {type(gpu_data).__name__} is not the simulator's device memory")
        self._buffer, self.stream = gpu_data.buffer, stream
        self.elements = np.ndarray(shape, dtype, self._buffer.raw, gpu_data.offset, strides)

    @classmethod
    def over(cls, buffer: Buffer, elements: np.ndarray, stream: Any = 0) -> "DeviceArray":
        array = cls.__new__(cls)
        array._buffer, array.elements, array.stream = buffer, elements, stream
        return array

    def __reduce__(self) -> Any:
        """A copy views its own Buffer."""
        return DeviceArray, (self.shape, self.strides, self.dtype, 0, self.gpu_data)

    @classmethod
    def empty(cls, shape: Any, dtype: Any, strides: Any = None, order: Any = "C") -> "DeviceArray":
        dtype = np.dtype(dtype)
        if dtype.hasobject:
            raise TypeError("a device array cannot hold Python objects")
        if strides is None:
            nbytes = np.empty(shape, dtype).nbytes
        else:
            low, high = byte_bounds(
                np.lib.stride_tricks.as_strided(np.empty(1, dtype), shape, strides)
            )
            nbytes = high - low
        buffer = Buffer.fresh("global", nbytes)
        return cls.over(buffer, np.ndarray(shape, dtype, buffer.raw, strides=strides, order=order))

    def origin(self, name: str) -> Origin:
        return origin_in(self._buffer, self.elements, name)

    @property
    def gpu_data(self) -> DevicePointer:
        return DevicePointer(self._buffer, self.origin("").offset)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return self.gpu_data.device_ctypes_pointer

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return interface_of(self.elements, self._buffer, self.stream)

    @property
    def _numba_type_(self) -> Any:
        return to_numba(array_type(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.elements.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self.elements.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.elements.dtype

    @property
    def ndim(self) -> int:
        return self.elements.ndim

    @property
    def size(self) -> int:
        return self.elements.size

    @property
    def nbytes(self) -> int:
        return self.elements.nbytes

    alloc_size = nbytes

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    def is_c_contiguous(self) -> bool:
        return self.elements.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.elements.flags.f_contiguous

    def __len__(self) -> int:
        return len(self.elements)

    def __repr__(self) -> str:
        return f"<simulated device array, shape {self.shape}, {self.dtype}>"

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> Any:
        if ary is None:
            return self.elements.copy(order="K")
        _check_alike(self, ary)
        ary[...] = self.elements.reshape(ary.shape)
        return ary

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.copy_to_host(), dtype)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _check_alike(self, ary)
        self[...] = np.asarray(ary).reshape(self.shape) if ary.shape != self.shape else ary

    def __getitem__(self, index: Any) -> Any:
        part = self.elements[_basic(index)]
        return self._viewing(part) if isinstance(part, np.ndarray) else part.copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, str):
            self[index][...] = value
            return
        on_device = isinstance(value, DeviceArray)
        self.elements[_basic(index)] = value.elements if on_device else value
        copied = value._unwritten() if on_device and value.dtype == self.dtype else None
        if copied is not None and self._buffer.unwritten is None:
            self._buffer.unwritten = Buffer("global", np.zeros(self._buffer.size, np.uint8))
        if (flags := self._unwritten()) is not None:
            flags[index] = np.void(self.dtype.itemsize) if copied is None else copied

    def _unwritten(self) -> np.ndarray | None:
        """The buffer's flags, laid out like the elements."""
        if (unwritten := self._buffer.unwritten) is None or not self.size:
            return None
        dtype, offset = f"V{self.dtype.itemsize}", self.origin("").offset
        return np.ndarray(self.shape, dtype, unwritten.raw, offset, self.strides)

    def _viewing(self, elements: np.ndarray) -> "DeviceArray":
        if elements.size and not np.may_share_memory(elements, self._buffer.raw):
            raise NotImplementedError("this needs a copy, and device arrays only make views")
        return DeviceArray.over(self._buffer, elements, self.stream)

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceArray":
        return self._viewing(self.elements.reshape(*shape, order=order))

    def ravel(self, order: Any = "C", stream: Any = 0) -> "DeviceArray":
        return self._viewing(self.elements.ravel(order))

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceArray":
        return self._viewing(self.elements.squeeze(axis))

    def view(self, dtype: Any) -> "DeviceArray":
        return self._viewing(self.elements.view(dtype))

    def transpose(self, axes: Any = None) -> "DeviceArray":
        """A new array, as in Numba."""
        flipped = self.elements.transpose(axes)
        result = DeviceArray.empty(flipped.shape, self.dtype)
        result[...] = flipped
        return result

    T = property(transpose)

    def split(self, section: int, stream: Any = 0) -> list["DeviceArray"]:
        return [self[start : start + section] for start in range(0, len(self), section)]

    def bind(self, stream: Any = 0) -> "DeviceArray":
        return DeviceArray.over(self._buffer, self.elements, stream)

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        return self[item]

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        self[key] = value

    def get_ipc_handle(self) -> None:
        raise NotImplementedError(
            "get_ipc_handle: the simulator shares no memory between processes"
        )


def _basic(index: Any) -> Any:
    for part in index if isinstance(index, tuple) else (index,):
        if not (part is None or part is ... or isinstance(part, int | np.integer | slice | str)):
            raise IndexError(f"a device array takes integers and slices, not {type(part).__name__}")
    return index


def _check_alike(device: DeviceArray, other: Any) -> None:
    if other.dtype != device.dtype:
        raise TypeError(f"incompatible dtype: {device.dtype} vs. {other.dtype}")
    if [n for n in device.shape if n != 1] != [n for n in other.shape if n != 1]:
        raise ValueError(f"incompatible shape: {device.shape} vs. {other.shape}")
