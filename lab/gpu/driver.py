"""What the rest of the lab asks of the CUDA driver: memory, copies and waiting."""

from functools import cache

import numpy as np

from lab.base.views import Memory
from lab.gpu import streams
from lab.gpu.devices import GpuDevice, GpuError, api, call, device
from lab.gpu.pool import pool_of

__all__ = ["GpuError", "api", "call", "device"]


def allocate(nbytes: int) -> Memory:
    block = pool_of(device()).take(nbytes)
    return Memory(block.address, block)


def zeros(nbytes: int) -> Memory:
    """Kept memory that its users leave at zero. One stream runs them in turn, so they share it."""
    return _zeros(device(), 1 << max(nbytes - 1, 0xFFFF).bit_length())


@cache
def _zeros(on: GpuDevice, nbytes: int) -> Memory:
    memory = allocate(nbytes)
    fill(memory.address, nbytes, 0)
    return memory


def upload(raw: np.ndarray) -> Memory:
    memory = allocate(raw.nbytes)
    if raw.nbytes:
        # From pinned memory the asynchronous copy would read `raw` after we have returned.
        is_pinned = not api().cuMemHostGetFlags(raw.ctypes.data)[0]
        call("cuMemcpyHtoDAsync", memory.address, raw.ctypes.data, raw.nbytes, streams.ours())
        if is_pinned:
            call("cuStreamSynchronize", streams.ours())
    return memory


def download(address: int, nbytes: int) -> np.ndarray:
    raw = np.empty(nbytes, np.uint8)
    if nbytes:
        call("cuMemcpyDtoH", raw.ctypes.data, address, nbytes)
    return raw


def duplicate(address: int, nbytes: int) -> Memory:
    memory = allocate(nbytes)
    if nbytes:
        call("cuMemcpyDtoDAsync", memory.address, address, nbytes, streams.ours())
    return memory


def fill(address: int, nbytes: int, byte: int) -> None:
    if nbytes:
        call("cuMemsetD8Async", address, byte, nbytes, streams.ours())


def synchronize() -> None:
    call("cuCtxSynchronize")
