"""Launches compiled kernels through the driver, at a fraction of Numba's cost for each launch."""

import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from lab.base.hardware import MAX_STATIC_SHARED
from lab.base.views import View
from lab.gpu import compiler, cubins, driver, tensor_maps
from lab.intrinsics import TensorMap


class Compiled:
    def __init__(self, kernel: Any, kinds: tuple[Any, ...]) -> None:
        started = time.perf_counter()
        module = driver.call("cuModuleLoadData", cubins.cubin(kernel, kinds, driver.device().cc))
        (self.function,) = driver.call("cuModuleEnumerateFunctions", 1, module)
        driver.call("cuFuncLoad", self.function)
        self.seconds = time.perf_counter() - started
        self._shared_allowed = MAX_STATIC_SHARED // 2

    def launch(self, grid: Any, block: Any, shared_bytes: int, arguments: tuple[Any, ...]) -> None:
        if shared_bytes > self._shared_allowed:
            attribute = (
                driver.api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            )
            driver.call("cuFuncSetAttribute", self.function, attribute, shared_bytes)
            self._shared_allowed = shared_bytes
        # The driver reads as many bytes of each parameter as the kernel declares.
        parameters = list(_parameters(arguments))
        packed = np.frombuffer(b"".join(parameters), np.uint8)
        pointers = np.cumsum([packed.ctypes.data, *map(len, parameters)])
        geometry = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3]
        driver.call(
            "cuLaunchKernel", self.function, *geometry, shared_bytes, 0, pointers.ctypes.data, 0
        )


@cache
def _compiled(kernel: Any, kinds: tuple[Any, ...]) -> Compiled:
    return Compiled(kernel, kinds)


def compiled_for(kernel: Any, arguments: tuple[Any, ...]) -> Compiled:
    return _compiled(kernel, compiler.kind_of(arguments))


def _parameters(argument: Any) -> Iterator[bytes]:
    if isinstance(argument, View):
        # Numba's array: two unused pointers, then size, item size, data, shape and strides.
        words = 0, 0, argument.size, argument.dtype.itemsize, argument.address
        for word in (*words, *argument.shape, *argument.strides):
            yield int(word).to_bytes(8, "little", signed=True)
    elif isinstance(argument, TensorMap):
        yield tensor_maps.descriptor(argument)
    elif isinstance(argument, tuple):
        for part in argument:
            yield from _parameters(part)
    else:
        yield np.asarray(argument).tobytes().ljust(8, b"\0")
