"""Borrows other libraries' GPU arrays, and hands them back.

Before our kernels run, our stream waits for the lender's. Afterwards the lender's streams wait for
ours, so whatever it does next with the memory, reusing it included, comes after our work.
"""

import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lab.base import dlpack
from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.views import Memory, View, dense_strides
from lab.gpu import driver, streams
from lab.gpu.devices import GpuDevice


class Loan(NamedTuple):
    """The owner of borrowed memory."""

    keeps: Any
    streams: tuple[int, ...]  # those that must wait for our work
    is_writable: bool = True


def is_on_gpu(array: Any) -> bool:
    if _is_tensor(array):
        return bool(array.is_cuda)
    if hasattr(array, "is_simulated_array"):  # drop-in mode's, which only pretends
        return False
    return _dlpack_gpu(array) is not None or hasattr(array, "__cuda_array_interface__")


def borrow(array: Any, device: GpuDevice) -> View:
    if _is_tensor(array):
        return _from_pytorch(array, device)
    if (index := _dlpack_gpu(array)) is None:
        return _from_interface(array, device)
    check_gpu(index, device)
    capsule, address, is_writable, dtype, shape, strides = dlpack.opened(array, streams.OURS)
    # No capsule names its own stream, and the interface may be alone in saying "read-only".
    described = {} if dlpack.is_immutable(array) else getattr(array, "__cuda_array_interface__", {})
    is_writable = is_writable and not (described and described["data"][1])
    loan = Loan(capsule, _with_all(described.get("stream")), is_writable)
    return View(Memory(address, loan), dtype, shape, strides)


def hand_back(memories: Iterable[Memory]) -> None:
    """Call it once our work on them is queued."""
    told: tuple[Any, ...] = streams.ORDERED
    for memory in memories:
        if type(memory.owner) is Loan:
            for stream in memory.owner.streams:
                if stream not in told:
                    streams.order(first=streams.OURS, then=stream)
                    told += (stream,)


def check_gpu(index: int, device: GpuDevice) -> None:
    if index != device.index:
        raise ValueError(f"an array is on GPU {index}, and the lab uses GPU {device.index}")


def _dlpack_gpu(array: Any) -> int | None:
    """The index of the GPU that an array is on, if DLPack says that it is on one."""
    kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    return index if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None


def _with_all(stream: int | None) -> tuple[int, ...]:
    """A wait by all streams holds up their later work, but not a host that waits for one."""
    return stream or streams.OURS, streams.ALL


def _from_interface(array: Any, device: GpuDevice) -> View:
    described = array.__cuda_array_interface__
    address, is_readonly = described["data"]
    if described.get("mask") is not None:
        raise TypeError("masked GPU arrays are not supported")
    if address:
        which = driver.api().CUpointer_attribute
        asked = [which.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, which.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
        kind, index = driver.call("cuPointerGetAttributes", len(asked), asked, address)
        if kind == driver.api().CUmemorytype.CU_MEMORYTYPE_DEVICE:
            check_gpu(index, device)
    if described.get("stream") not in streams.ORDERED:
        streams.order(first=described["stream"], then=streams.OURS)
    # The interface has no name for bfloat16, and calls it two opaque bytes.
    is_bfloat16 = str(getattr(array, "dtype", "")) == "bfloat16"
    dtype = dt.BFLOAT16 if is_bfloat16 else np.dtype(described["typestr"])
    shape = tuple(described["shape"])
    strides = described.get("strides") or dense_strides(shape, dtype.itemsize)
    loan = Loan(array, _with_all(described.get("stream")), not is_readonly)
    return View(Memory(address or 0, loan), dtype, shape, tuple(strides))


def _is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


@cache
def _pytorch(index: int) -> tuple[dict[Any, DType], Any, Any]:
    """Its dtypes, its default stream, and what names its current stream."""
    torch = sys.modules["torch"]
    dtypes = {getattr(torch, dtype.name, None): dtype for dtype in dt.SUPPORTED}
    return dtypes, torch.cuda.default_stream(index), torch._C._cuda_getCurrentRawStream


def _from_pytorch(tensor: Any, device: GpuDevice) -> View:
    """A tensor is asked directly: its `__dlpack__` takes longer than a whole call may."""
    check_gpu(index := tensor.get_device(), device)
    dtypes, default_stream, current_stream = _pytorch(index)
    if tensor.requires_grad:
        raise BufferError("the lab's kernels do not track gradients; pass tensor.detach()")
    if (dtype := dtypes.get(tensor.dtype)) is None:
        raise TypeError(f"GPU arrays of dtype {tensor.dtype} are not supported")
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise BufferError("sparse and nested tensors are not supported")
    # A negated view holds the numbers before their negation.
    is_negated = tensor.is_neg()
    tensor = tensor.resolve_neg() if is_negated else tensor
    if not (address := tensor.data_ptr()) and tensor.numel():
        raise BufferError(f"this {type(tensor).__name__} has no memory of its own to read")
    if (stream := current_stream(index)) not in streams.ORDERED:
        streams.order(first=stream, then=streams.OURS)
    if is_its_own := tensor.untyped_storage().resizable():
        tensor.record_stream(default_stream)  # PyTorch then keeps the memory until we are done
    size = dtype.itemsize
    strides = tuple([step * size for step in tensor.stride()])
    loan = Loan(tensor, (stream,) if is_its_own else _with_all(stream), not is_negated)
    return View(Memory(address, loan), dtype, tuple(tensor.shape), strides)
