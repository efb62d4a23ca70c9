"""What one warp asks of memory, in sectors and in banks."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.choices import check_choice
from lab.base.hardware import WARP_SIZE, ceil_div
from lab.experiments.speed import Progress
from lab.experiments.stepping import Trace, trace
from lab.operations import inputs
from lab.sim import Report
from lab.sim.native.transactions import SECTOR_BITS, count_pieces, count_wavefronts, scratch

STRIDED_DTYPES = ("float16", "float32", "float64")


@dataclass(frozen=True)
class Request:
    """One load or store by one warp. `addresses` are in bytes, one for each of `lanes`."""

    array: str
    space: str
    kind: str
    line: int
    size: int
    lanes: np.ndarray
    addresses: np.ndarray

    @property
    def sectors(self) -> int:
        return 0 if self.space == "shared" else self._count(count_pieces, SECTOR_BITS)[1]

    @property
    def wavefronts(self) -> int:
        return self._wavefronts()[1]

    @property
    def ideal_wavefronts(self) -> int:
        return self._wavefronts()[2]

    def _wavefronts(self) -> tuple[int, int, int]:
        if self.space != "shared":
            return 0, 0, 0
        return self._count(count_wavefronts, self.kind == "load")

    def _count(self, count: Any, option: int) -> tuple[int, int, int]:
        return count(self.lanes, self.addresses, 1, 0, self.size, option, scratch())


@dataclass(frozen=True, repr=False)
class WarpAccess:
    requests: list[Request]
    report: Report
    source: dict[int, str]

    @property
    def sectors(self) -> int:
        return sum(request.sectors for request in self.requests)

    @property
    def wavefronts(self) -> int:
        return sum(request.wavefronts for request in self.requests)

    def __repr__(self) -> str:
        return f"<a warp's access: sectors={self.sectors}, wavefronts={self.wavefronts}>"


def warp_access(
    traced: Trace, access: int = 0, warp: int = 0, block: int = 0, progress: Progress = None
) -> WarpAccess:
    """A warp's first request at one of a traced kernel's accesses, if it makes any."""
    if not (spots := list(traced.spots)):
        raise ValueError(f"{traced.report.kernel} touches neither global nor shared memory")
    check_choice("access", access, range(len(spots)))
    check_choice("warp", warp, range(ceil_div(traced.block_size, WARP_SIZE)))
    spot, start = spots[access], block * traced.block_size
    first = start + warp * WARP_SIZE
    threads = range(first, min(first + WARP_SIZE, start + traced.block_size))
    if (touch := traced.first_touch(spot, threads, progress)) is None:
        return WarpAccess([], traced.report, traced.source)
    mine = np.isin(touch.threads, threads)
    asked = touch.size, touch.threads[mine] - first, touch.addresses[mine]
    request = Request(spot.array, touch.array.space, spot.kind, spot.line, *asked)
    return WarpAccess([request], traced.report, traced.source)


@cache
def _make_kernel(padded_width: int, dtype: str) -> Any:
    number = inputs.DTYPES[dtype].type

    @cuda.jit
    def strided(table: Any, out: Any, stride: int, offset: int) -> None:
        tile = cuda.shared.array((64, padded_width), number)
        lane = cuda.threadIdx.x
        position = offset + lane * stride
        row, column = position // 32, position % 32
        value = table[row, column]
        tile[row, column] = value
        cuda.syncwarp()
        out[lane] = tile[row, column]

    return strided


def strided_access(
    *, stride: int = 1, padding: int = 0, offset: int = 0, dtype: str = "float32"
) -> WarpAccess:
    """Lane i loads element `offset + i * stride` of a table 32 wide, from each kind of memory."""
    inputs.check_whole(0, stride=stride, padding=padding, offset=offset)
    if stride > 64 or padding > 32 or offset > 32:
        raise ValueError("the stride is at most 64, and the padding and the offset at most 32")
    stored = inputs.dtype_named(dtype, STRIDED_DTYPES)
    table, out = np.ones((64, 32 + padding), stored), np.zeros(WARP_SIZE, stored)
    kernel = _make_kernel(table.shape[1], dtype)
    traced = trace(kernel, 1, WARP_SIZE, table, out, stride, offset)
    loads = [n for n, spot in enumerate(traced.spots) if spot.kind == "load"]
    requests = [warp_access(traced, load).requests[0] for load in loads]
    return WarpAccess(requests, traced.report, traced.source)
