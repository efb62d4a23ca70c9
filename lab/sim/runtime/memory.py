"""Simulated memory: buffers of bytes, and the arrays that kernels see in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lab.base.dtypes import DType
from lab.sim.ir.opcodes import Space

# Fresh memory reads as NaN or -1, so that using it shows in the result.
POISON = 0xFF


class Buffer:
    """One allocation. A shared or local one has a copy of `size` bytes for each block or thread.

    An address is a byte offset within one copy; `base` says where each thread's copy starts.
    """

    def __init__(self, space: Space, raw: np.ndarray, base: Any = None) -> None:
        self.space = space
        self.raw = raw
        self.base = base
        self.size = raw.size if base is None else raw.size // base.size
        # Non-zero where nothing has been stored yet; None once that is nowhere.
        self.unwritten: Buffer | None = None
        self._bytes_until_look = 0
        self._views: dict[tuple[DType, bool], np.ndarray] = {}

    @classmethod
    def fresh(cls, space: Space, nbytes: int, base: Any = None, watched: bool = True) -> "Buffer":
        buffer = cls(space, np.full(nbytes, POISON, np.uint8), base)
        if watched:
            buffer.unwritten = cls(space, np.ones(nbytes, np.uint8), base)
        return buffer

    def count_written(self, nbytes: int) -> None:
        """Drop the flags once all is written. Looking costs a pass, so look only when it may be."""
        self._bytes_until_look -= nbytes
        if self.unwritten and self._bytes_until_look <= 0:
            left = int(np.count_nonzero(self.unwritten.raw))
            self._bytes_until_look = max(left, self.raw.size // 8)
            self.unwritten = self.unwritten if left else None

    def view(self, dtype: DType, aligned: bool = True) -> np.ndarray:
        """The bytes as elements. Unaligned, an element starts at every byte."""
        view = self._views.get((dtype, aligned))
        if view is None:
            step = dtype.itemsize if aligned else 1
            raw = self.raw if self.raw.size >= dtype.itemsize else np.zeros(16, np.uint8)
            length = (raw.size - dtype.itemsize) // step + 1
            view = self._views[dtype, aligned] = np.ndarray(length, dtype, raw, strides=(step,))
        return view

    def column(self, dtype: DType, address: int) -> np.ndarray:
        """One aligned element of every copy, shaped like `base`."""
        step = self.size // dtype.itemsize
        return self.view(dtype)[address // dtype.itemsize :: step].reshape(self.base.shape)


class Snapshot:
    """What some buffers hold, kept aside."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._kept = [
            (b, b.raw.copy(), b.unwritten and Buffer(b.space, b.unwritten.raw.copy()))
            for b in buffers
        ]

    def exchange(self) -> None:
        """Put it back, and keep what the buffers hold now instead."""
        for number, (buffer, raw, unwritten) in enumerate(self._kept):
            self._kept[number] = buffer, buffer.raw.copy(), buffer.unwritten
            # Only what differs: a buffer may have gaps that belong to the host.
            np.copyto(buffer.raw, raw, where=buffer.raw != raw)
            buffer.unwritten = unwritten


@dataclass(frozen=True, eq=False)
class Origin:
    """A whole array as the source names it. Views keep it, so that faults can name an element."""

    name: str
    buffer: Buffer
    dtype: DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int = 256
    # False if the buffer has gaps that belong to the host, which a stray store must not reach.
    owns_buffer: bool = True
    is_remote: bool = False  # it may be another block's; see clusters.py

    def ref(self) -> "ArrayRef":
        aligned = is_aligned(self.dtype, self.offset, *self.strides)
        return ArrayRef(self, self.dtype, self.offset, self.shape, self.strides, aligned)

    def indices(self, address: Any) -> tuple[Any, ...]:
        """The element at an address, or those at an array of addresses."""
        axes = list(zip(self.shape, self.strides, strict=True))
        rest = address - self.offset - sum((n - 1) * step for n, step in axes if step < 0)
        index = [0 * rest] * len(axes)
        for axis in sorted(range(len(axes)), key=lambda axis: -abs(axes[axis][1])):
            extent, step = axes[axis]
            if step and extent > 1:
                position, rest = divmod(rest, abs(step))
                index[axis] = position if step > 0 else extent - 1 - position
        return tuple(index)


class Overrun(NamedTuple):
    """The lanes whose subscript was out of bounds, with each one's axis, index and extent."""

    lanes: Any
    axis: Any
    position: Any
    extent: Any
    indices: tuple[Any, ...] = ()  # the whole subscript
    name: str = ""  # of the array or view, as it is written there


@dataclass(slots=True, eq=False)
class ArrayRef:
    """An array or record in a kernel. Offset, shape and strides may differ between threads."""

    origin: Origin
    dtype: DType
    offset: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    aligned: bool = True
    # A view may be taken out of bounds. That is a fault only once it is used.
    overrun: Overrun | None = None


def is_aligned(dtype: DType, *offsets: Any) -> bool:
    rests = (offset % (dtype.itemsize or 1) for offset in offsets)
    return not any(rest if type(rest) is int else rest.any() for rest in rests)
