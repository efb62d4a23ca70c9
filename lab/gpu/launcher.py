"""Launches compiled kernels through the driver, at a fraction of Numba's cost for each launch."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lab._numba import declared_signatures
from lab.base.hardware import round_up
from lab.base.views import View
from lab.gpu import compiler, cubins, driver, streams, tensor_maps
from lab.gpu.devices import GpuDevice, bound
from lab.gpu.numba_kernels import NumbaKernel
from lab.intrinsics import TensorMap

_ALIGNMENT = 64  # that of a tensor map
_known: dict[tuple[GpuDevice, Any, Any], "Compiled"] = {}
_lock = threading.RLock()


class Parameters:
    """A launch's arguments as the driver reads them. The arrays among them can be moved."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        parts, offsets, end = list(_parameters(arguments)), [], 0
        for data, _ in parts:
            offsets.append(round_up(end, min(len(data), _ALIGNMENT)))
            end = offsets[-1] + len(data)
        room = np.empty(end + _ALIGNMENT, np.uint8)
        skipped = -room.ctypes.data % _ALIGNMENT
        self._bytes, self._start = room[skipped:][:end].data, room.ctypes.data + skipped
        for offset, (data, _) in zip(offsets, parts, strict=True):
            self._bytes[offset : offset + len(data)] = data
        self._offsets = offsets
        self._pointers = np.array(offsets, np.int64) + self._start
        self.address: int = self._pointers.ctypes.data

    def movers(self, arguments: tuple[Any, ...]) -> Iterator[tuple[View, Callable[[int], Any]]]:
        """Each array among the same arguments, with a function that gives it another address."""
        for offset, (_, array) in zip(self._offsets, _parameters(arguments), strict=True):
            if isinstance(array, View):
                yield array, partial(self._bytes.cast("q").__setitem__, offset // 8)
            elif array is not None:
                descriptor = driver.api().CUtensorMap(_ptr=self._start + offset)
                yield array.array, bound("cuTensorMapReplaceAddress", descriptor)


def _parameters(argument: Any) -> Iterator[tuple[bytes, View | TensorMap | None]]:
    """Each with the array whose address it holds. The driver reads as many bytes as it needs."""
    if isinstance(argument, View):
        # Numba's array: two unused pointers, then size, item size, data, shape and strides.
        words = 0, 0, argument.size, argument.dtype.itemsize, argument.address
        for place, word in enumerate((*words, *argument.shape, *argument.strides)):
            yield int(word).to_bytes(8, "little", signed=True), argument if place == 4 else None
    elif isinstance(argument, TensorMap):
        yield tensor_maps.descriptor(argument), argument
    elif isinstance(argument, tuple):
        for part in argument:
            yield from _parameters(part)
    else:
        yield np.asarray(argument).tobytes().ljust(8, b"\0"), None


class Compiled:
    def __init__(self, kernel: Any, kinds: tuple[Any, ...]) -> None:
        started = time.perf_counter()
        self._numba = None if _is_ours(kernel) else NumbaKernel(kernel, kinds)
        self.function = self._numba.function if self._numba else _loaded(kernel, kinds)
        self.seconds = time.perf_counter() - started
        self._shared_allowed = 0
        self.is_plain = not self._numba  # its launch needs nothing but `prepared`

    def launch(
        self,
        grid: Any,
        block: Any,
        shared_bytes: int,
        arguments: tuple[Any, ...],
        early: bool = False,
    ) -> None:
        parameters = Parameters(self._numba.converted(arguments) if self._numba else arguments)
        queue = self.prepared(grid, block, shared_bytes, parameters, early)
        return self._numba.launch(queue) if self._numba else queue()

    def prepared(
        self, grid: Any, block: Any, shared_bytes: int, parameters: Parameters, early: bool
    ) -> Callable[[], None]:
        """The launch, to be queued any number of times. The caller keeps `parameters` alive."""
        driver.device()
        if shared_bytes > self._shared_allowed:
            self._allow(shared_bytes)
        geometry = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3]
        if early:
            config = _early_config(geometry, shared_bytes)
            return bound("cuLaunchKernelEx", config, self.function, parameters.address, 0)
        given = self.function, *geometry, shared_bytes, streams.ours(), parameters.address
        if self._numba and self._numba.is_cooperative:
            return bound("cuLaunchCooperativeKernel", *given)
        return bound("cuLaunchKernel", *given, 0)

    def node(self, grid: Any, block: Any, shared_bytes: int, parameters: Parameters) -> Any:
        """A launch that has been `prepared`, as a CUDA graph takes it."""
        node = driver.api().CUDA_KERNEL_NODE_PARAMS()
        node.gridDimX, node.gridDimY, node.gridDimZ = (*grid, 1, 1)[:3]
        node.blockDimX, node.blockDimY, node.blockDimZ = (*block, 1, 1)[:3]
        node.func, node.sharedMemBytes = self.function, shared_bytes
        node.kernelParams = parameters.address
        return node

    def _allow(self, shared_bytes: int) -> None:
        """Static and dynamic shared memory together pass 48 KiB only on request."""
        attributes = driver.api().CUfunction_attribute
        most = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        with _lock:
            allowed = driver.call("cuFuncGetAttribute", most, self.function)
            if shared_bytes > allowed:
                try:
                    driver.call("cuFuncSetAttribute", self.function, most, shared_bytes)
                except driver.GpuError as error:
                    static = attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
                    raise driver.GpuError(
                        f"a block cannot have {shared_bytes:,} bytes of dynamic shared memory "
                        f"beside {driver.call('cuFuncGetAttribute', static, self.function):,} "
                        f"static ones on this GPU ({error})"
                    ) from None
            self._shared_allowed = max(allowed, shared_bytes)


def _early_config(geometry: tuple[int, ...], shared_bytes: int) -> Any:
    """For a programmatic dependent launch, which gets ready while the launch ahead of it ends."""
    api = driver.api()
    config, attribute = api.CUlaunchConfig(), api.CUlaunchAttribute()
    attribute.id = api.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.gridDimY, config.gridDimZ = geometry[:3]
    config.blockDimX, config.blockDimY, config.blockDimZ = geometry[3:]
    config.sharedMemBytes, config.hStream = shared_bytes, streams.ours()
    config.attrs, config.numAttrs = [attribute], 1
    return config


def _is_ours(kernel: Any) -> bool:
    """Whether it is one of the lab's plain kernels, which are kept on disk."""
    options = getattr(kernel, "targetoptions", {})
    needs_numba = options.get("debug") or options.get("link") or declared_signatures(kernel)
    return cubins.is_of_the_lab(kernel) and not needs_numba


def _loaded(kernel: Any, kinds: tuple[Any, ...]) -> Any:
    module = driver.call("cuModuleLoadData", cubins.cubin(kernel, kinds, driver.device().cc))
    (function,) = driver.call("cuModuleEnumerateFunctions", 1, module)
    driver.call("cuFuncLoad", function)
    return function


def kinds_for(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    """The lab's kernels gain nothing from Fortran order, so they are not compiled again for it."""
    return compiler.kind_of(arguments, minds_fortran=not _is_ours(kernel))


def compiled_for(kernel: Any, arguments: tuple[Any, ...]) -> Compiled:
    key = driver.device(), kernel, kinds_for(kernel, arguments)
    if key not in _known:
        with _lock:
            if key not in _known:
                _known[key] = Compiled(*key[1:])
    return _known[key]
