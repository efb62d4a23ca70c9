"""The few calls of the CUDA driver that the lab makes. All work goes to the default stream."""

import threading
import weakref
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.hardware import Capability
from lab.base.views import Memory

_KEPT_IN_POOL = 2 << 30
_POISONING = (
    "ILLEGAL",
    "MISALIGNED",
    "LAUNCH_FAILED",
    "LAUNCH_TIMEOUT",
    "ASSERT",
    "HARDWARE_STACK",
)
_this_thread = threading.local()


class GpuError(RuntimeError):
    """There is no GPU, or the driver reported an error."""


@cache
def api() -> Any:
    return import_module("cuda.bindings.driver")


def call(name: str, *arguments: Any) -> Any:
    if not hasattr(_this_thread, "context"):
        _this_thread.context = cuda.current_context()  # each host thread must bind it once
    status, *results = getattr(api(), name)(*arguments)
    if status:
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            raise MemoryError("the GPU is out of memory")
        advice = ""
        if any(word in status.name for word in _POISONING):
            advice = (
                ". A kernel has crashed, and CUDA cannot recover in this process: restart Python "
                "or the notebook's kernel, and run that kernel with lab.simulate to find the fault"
            )
        raise GpuError(f"{name} failed with {status.name}{advice}")
    return results[0] if len(results) == 1 else results


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    cc: Capability
    multiprocessors: int
    l2_bytes: int


@cache
def device() -> DeviceInfo:
    found = cuda.get_current_device()
    name = found.name.decode() if isinstance(found.name, bytes) else str(found.name)
    major, minor = found.compute_capability
    return DeviceInfo(
        int(found.id), name, (major, minor), found.MULTIPROCESSOR_COUNT, found.L2_CACHE_SIZE
    )


@cache
def _pool() -> Any:
    """Memory is freed in stream order, so scratch space costs no wait."""
    properties = api().CUmemPoolProps()
    properties.allocType = api().CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = api().CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = device().index
    pool = call("cuMemPoolCreate", properties)
    threshold = api().CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call("cuMemPoolSetAttribute", pool, threshold, api().cuuint64_t(_KEPT_IN_POOL))
    return pool


def allocate(nbytes: int) -> Memory:
    try:
        address = int(call("cuMemAllocFromPoolAsync", max(nbytes, 1), _pool(), 0))
    except MemoryError:
        synchronize()
        call("cuMemPoolTrimTo", _pool(), 0)
        raise MemoryError(f"the GPU has no room for {nbytes:,} more bytes") from None
    memory = Memory(address, None)
    weakref.finalize(memory, _free, address).atexit = False
    return memory


def _free(address: int) -> None:
    try:
        call("cuMemFreeAsync", address, 0)
    except GpuError:
        return  # the context is lost, and its memory with it


def zeros(nbytes: int) -> Memory:
    """Kept memory that its users leave at zero. One stream runs them in turn, so they share it."""
    return _zeros(1 << max(nbytes - 1, 0xFFFF).bit_length())


@cache
def _zeros(nbytes: int) -> Memory:
    memory = allocate(nbytes)
    fill(memory.address, nbytes, 0)
    return memory


def upload(raw: np.ndarray) -> Memory:
    memory = allocate(raw.nbytes)
    if raw.nbytes:
        # From pageable memory, the call returns once it has taken its own copy.
        call("cuMemcpyHtoDAsync", memory.address, raw.ctypes.data, raw.nbytes, 0)
    return memory


def download(address: int, nbytes: int) -> np.ndarray:
    raw = np.empty(nbytes, np.uint8)
    if nbytes:
        call("cuMemcpyDtoH", raw.ctypes.data, address, nbytes)
    return raw


def fill(address: int, nbytes: int, byte: int) -> None:
    if nbytes:
        call("cuMemsetD8Async", address, byte, nbytes, 0)


def order(first: int, then: int) -> None:
    """Make later work on one stream wait for what another holds now."""
    event = call("cuEventCreate", 2)  # without timing
    call("cuEventRecord", event, first)
    call("cuStreamWaitEvent", then, event, 0)
    call("cuEventDestroy", event)


def synchronize() -> None:
    call("cuCtxSynchronize")
