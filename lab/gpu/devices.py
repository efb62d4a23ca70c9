"""Calls the CUDA driver, on the GPU that this thread has selected."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any

from lab._numba import HAS_NUMBA_CUDA
from lab.base.hardware import Capability

_POISONING = (
    "ILLEGAL",
    "MISALIGNED",
    "LAUNCH_FAILED",
    "LAUNCH_TIMEOUT",
    "ASSERT",
    "HARDWARE_STACK",
)


class GpuError(RuntimeError):
    """There is no GPU, or the driver reported an error."""


@cache
def api() -> Any:
    return import_module("cuda.bindings.driver")


def call(name: str, *arguments: Any) -> Any:
    device()
    return call_bound(name, *arguments)


def call_bound(name: str, *arguments: Any) -> Any:
    """For a caller that has just asked for `device()`, and is in a hurry."""
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if len(results) == 1 else results


def failure(name: str, status: Any) -> Exception:
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        return MemoryError("the GPU is out of memory")
    advice = ""
    if any(word in status.name for word in _POISONING):
        advice = (
            ". A kernel has crashed, and CUDA cannot recover in this process: restart Python "
            "or the notebook's kernel, and run that kernel with lab.simulate to find the fault"
        )
    return GpuError(f"{name} failed with {status.name}{advice}")


def bound(name: str, *first: Any) -> Callable[..., None]:
    """A call with no result, with its first arguments given, for repeating at the least cost."""
    function = partial(getattr(api(), name), *first)

    def repeat(*rest: Any) -> None:
        if status := function(*rest)[0]:
            raise failure(name, status)

    return repeat


@dataclass(frozen=True, eq=False)
class GpuDevice:
    """A GPU in one context. After `cuda.close()` the same GPU is another device."""

    index: int
    name: str
    cc: Capability
    multiprocessors: int
    l2_bytes: int
    memory_bytes: int
    has_pools: bool
    context: Any

    def selected(self) -> AbstractContextManager[None]:
        return nullcontext() if current() is self else self._pushed()

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        call_bound("cuCtxPushCurrent", self.context)
        try:
            if current() is not self:
                raise GpuError("the array's context has been closed, as by cuda.close()")
            yield
        finally:
            api().cuCtxPopCurrent()


_by_context: dict[int, GpuDevice] = {}
_lock = threading.Lock()
_MAIN_THREAD = threading.main_thread().ident
_of_main_thread: GpuDevice | None = None


def current() -> GpuDevice | None:
    """The device of this thread's context, if it has one that the lab has met."""
    return _by_context.get(api().cuCtxGetId(None)[1])


def device() -> GpuDevice:
    """Asked anew each time, since any library can change or drop a thread's context."""
    global _of_main_thread
    found = current() or _bind()
    if threading.get_ident() == _MAIN_THREAD:
        _of_main_thread = found
    return found


def on_this_gpu(job: Callable[..., None]) -> Callable[..., None]:
    """The job, for another thread to run on the GPU that this one has selected, if any."""
    numbas = getattr(sys.modules.get("numba.cuda.cudadrv.driver"), "driver", None)
    if not (HAS_NUMBA_CUDA and numbas and numbas.is_initialized and numbas.is_available):
        return job
    _, context = api().cuCtxGetCurrent()

    def run(*arguments: Any) -> None:
        api().cuCtxSetCurrent(context)
        job(*arguments)

    return run


def _bind() -> GpuDevice:
    with _lock:
        call_bound("cuInit", 0)
        if api().cuCtxGetId(None)[0]:  # there is no context, or it has been closed
            call_bound("cuCtxSetCurrent", call_bound("cuDevicePrimaryCtxRetain", _default_index()))
        return _by_context.setdefault(call_bound("cuCtxGetId", None), _describe())


def _default_index() -> int:
    """GPU 0, as in Numba. But other threads follow the main one."""
    if threading.get_ident() == _MAIN_THREAD:
        return 0
    if _of_main_thread:
        return _of_main_thread.index
    indices = range(call_bound("cuDeviceGetCount"))
    return next((i for i in indices if call_bound("cuDevicePrimaryCtxGetState", i)[1]), 0)


def _describe() -> GpuDevice:
    index = int(call_bound("cuCtxGetDevice"))

    def attribute(name: str) -> int:
        which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call_bound("cuDeviceGetAttribute", which, index))

    return GpuDevice(
        index,
        call_bound("cuDeviceGetName", 128, index).partition(b"\0")[0].decode(),
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
        call_bound("cuDeviceTotalMem", index),
        bool(attribute("MEMORY_POOLS_SUPPORTED")),
        call_bound("cuCtxGetCurrent"),
    )
