"""Arrays in GPU memory: the lab's own, and those of other libraries."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from lab.base import dlpack
from lab.base.dtypes import DType
from lab.base.views import Memory, View
from lab.gpu import driver, loans, streams
from lab.gpu.devices import GpuDevice
from lab.gpu.loans import Loan
from lab.gpu.pool import PoolBlock


class GpuArray:
    """A contiguous array on the GPU. PyTorch, CuPy, JAX and Numba take it without a copy."""

    is_cuda = True  # as PyTorch says it, without asking the driver

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    def copy_to_host(self) -> np.ndarray:
        with self._on_its_gpu():
            view = view_of(self)
            raw = driver.download(view.address, view.size * view.dtype.itemsize)
        return raw.view(view.dtype).reshape(view.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.copy_to_host(), dtype)

    def __deepcopy__(self, memo: Any) -> "GpuArray":
        with self._on_its_gpu():
            view = view_of(self)
            memory = driver.duplicate(view.address, view.size * view.dtype.itemsize)
            loans.hand_back([view.memory])
        return GpuArray(View.dense(memory, view.dtype, view.shape))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._lend(to_another_stream=True)  # the interface does not say which
        data = (self._view.address if self._view.size else 0, False)
        layout = {"shape": self.shape, "strides": None, "typestr": self.dtype.str}
        return layout | {"data": data, "stream": streams.OURS, "version": 3}

    def __dlpack_device__(self) -> tuple[int, int]:
        with self._on_its_gpu():
            return dlpack.CUDA, driver.device().index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        place = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(f"the array is on DLPack's device {place}, not {dl_device}")
            return self.copy_to_host().__dlpack__()
        lent = self.__deepcopy__(None) if copy else self
        is_other = stream not in (*streams.ORDERED, -1)  # with -1 the consumer does the ordering
        lent._lend(is_other)
        if stream is not None and is_other:
            with self._on_its_gpu():
                streams.order(first=streams.OURS, then=stream)
        return dlpack.capsule_of(lent._view, place[1])

    def _lend(self, to_another_stream: bool) -> None:
        if isinstance(block := self._view.memory.owner, PoolBlock):
            block.is_lent = True
            block.is_on_other_streams |= to_another_stream

    def _on_its_gpu(self) -> AbstractContextManager[None]:
        block = self._view.memory.owner
        return block.pool.device.selected() if isinstance(block, PoolBlock) else nullcontext()

    def __repr__(self) -> str:
        return f"<GpuArray, shape {self.shape}, {self.dtype}>"


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, GpuArray | np.ndarray):
        return isinstance(array, GpuArray)
    return loans.is_on_gpu(array)


def view_of(array: Any, writing: bool = False, device: GpuDevice | None = None) -> View:
    """Also makes our stream wait for whatever is still producing the array.

    A caller that knows the current `device` saves time by giving it.
    """
    if not isinstance(array, GpuArray):
        view = loans.borrow(array, device or driver.device())
    elif type(block := (view := array._view).memory.owner) is PoolBlock:
        if block.pool.device is not (device := device or driver.device()):
            loans.check_gpu(block.pool.device.index, device)
            raise ValueError("an array belongs to another CUDA context, or to a closed one")
        if block.is_on_other_streams:
            streams.order(first=streams.ALL, then=streams.OURS)
            view = replace(view, memory=Memory(block.address, Loan(block, (streams.ALL,))))
    if writing and not is_writable(view):
        raise ValueError("the output array is read-only")
    return view


def is_writable(view: View) -> bool:
    return type(loan := view.memory.owner) is not Loan or loan.is_writable
