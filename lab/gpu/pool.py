"""The lab's GPU memory. It is taken and freed in stream order, so scratch space costs no wait."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from lab.gpu import streams
from lab.gpu.devices import GpuDevice, GpuError, api, call_bound

KEPT_BYTES = 128 << 20  # of unused memory; the rest goes back to the GPU
_LARGEST_SPARE, _SPARE_BYTES = 16 << 20, 64 << 20
_IDLE_SECONDS = 0.5


class PoolBlock:
    """Memory of the pool, to which it returns when nothing refers to it any more."""

    __slots__ = ("address", "is_lent", "is_on_other_streams", "nbytes", "pool")

    def __init__(self, pool: "Pool", address: int, nbytes: int) -> None:
        self.pool, self.address, self.nbytes = pool, address, nbytes
        self.is_lent = self.is_on_other_streams = False  # what other libraries have asked for

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.pool.free(self)

    def __reduce__(self) -> str:
        raise TypeError("GPU memory cannot be pickled or deep-copied; use copy_to_host()")


class Pool:
    def __init__(self, device: GpuDevice) -> None:
        self.device = device
        properties = api().CUmemPoolProps()
        properties.allocType = api().CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api().CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = device.index
        self.handle = call_bound("cuMemPoolCreate", properties)
        threshold = api().CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        call_bound("cuMemPoolSetAttribute", self.handle, threshold, api().cuuint64_t(KEPT_BYTES))
        # Addresses by size. Asking the driver for a block takes as long as a launch.
        self._spares: defaultdict[int, list[int]] = defaultdict(list)
        self._spare_bytes = self._freed_bytes = 0
        self._will_shrink = False

    def take(self, nbytes: int) -> PoolBlock:
        """The pool's device must be the current one."""
        size = _size_class(int(nbytes))
        if size <= _LARGEST_SPARE and (address := _popped(self._spares[size])):
            self._spare_bytes -= size
            return PoolBlock(self, address, size)
        try:
            return self._new(size)
        except MemoryError:
            self._drop_spares()
            call_bound("cuCtxSynchronize")
            call_bound("cuMemPoolTrimTo", self.handle, 0)
        try:
            return self._new(size)
        except MemoryError:
            raise MemoryError(f"the GPU has no room for {nbytes:,} more bytes") from None

    def _new(self, size: int) -> PoolBlock:
        address = call_bound("cuMemAllocFromPoolAsync", size, self.handle, streams.ours())
        return PoolBlock(self, int(address), size)

    def free(self, block: PoolBlock) -> None:
        """The garbage collector calls this from any thread, whatever GPU that has selected."""
        is_reusable = block.nbytes <= _LARGEST_SPARE and not block.is_lent
        if is_reusable and self._spare_bytes + block.nbytes <= _SPARE_BYTES:
            self._spare_bytes += block.nbytes
            self._spares[block.nbytes].append(block.address)
            return
        # If the context is lost, so is its memory.
        with suppress(GpuError), self.device.selected():
            if block.is_lent:  # the borrower may have work queued on any of its streams
                streams.order(first=streams.ALL, then=streams.OURS)
            call_bound("cuMemFreeAsync", block.address, streams.ours())
            if is_reusable:  # make room for the sizes that are in use now
                self._drop_spares()
        self._freed_bytes += block.nbytes
        if self._freed_bytes > KEPT_BYTES and not self._will_shrink:
            self._will_shrink = True
            timer = threading.Timer(_IDLE_SECONDS, self._shrink)
            timer.daemon = True
            with suppress(RuntimeError):  # Python starts no threads while it exits
                timer.start()

    def _drop_spares(self) -> None:
        self._spare_bytes = 0
        for addresses in list(self._spares.values()):
            while address := _popped(addresses):
                call_bound("cuMemFreeAsync", address, streams.ours())

    def _shrink(self) -> None:
        """The driver shrinks a pool only when someone waits, which an idle notebook never does."""
        self._will_shrink, self._freed_bytes = False, 0
        with suppress(GpuError), self.device.selected():
            relaxed = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            # Otherwise the wait would spoil a CUDA graph that another thread is capturing.
            api().cuThreadExchangeStreamCaptureMode(relaxed)
            self._drop_spares()
            call_bound("cuStreamSynchronize", streams.ours())


def _size_class(nbytes: int) -> int:
    """Small sizes are rounded up by an eighth at most, so that their blocks fit each other."""
    if nbytes <= 512 or nbytes > _LARGEST_SPARE:
        return nbytes if nbytes > 512 else 512
    step = 1 << nbytes.bit_length() - 4
    return nbytes + -nbytes % step


def _popped(addresses: list[int]) -> int | None:
    try:
        return addresses.pop()  # in one step, so that two threads cannot get the same
    except IndexError:
        return None


@cache
def pool_of(device: GpuDevice) -> Pool:
    return Pool(device)
