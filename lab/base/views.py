"""A strided window on device memory, real or simulated. It moves no data.

Programs repeat a few layouts, so the arithmetic on shapes and strides is cached: it would
otherwise take longer than a small kernel does.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from math import gcd, prod
from typing import Any, TypeAlias

from lab.base.dtypes import DType

Axes: TypeAlias = tuple[int, ...]
_remembered = lru_cache(maxsize=1024)


# Nothing changes these two, but a frozen dataclass would take a microsecond longer to make.
@dataclass(eq=False)
class Memory:
    """An allocation. `owner` keeps it alive, and is what its backend needs to reach it."""

    address: int
    owner: Any


@dataclass(eq=False)
class View:
    memory: Memory
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    offset: int = 0

    @classmethod
    def dense(cls, memory: Memory, dtype: DType, shape: tuple[int, ...]) -> "View":
        return cls(memory, dtype, shape, _dense_strides(tuple(shape), dtype.itemsize))

    @property
    def address(self) -> int:
        return self.memory.address + self.offset

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return _is_dense(self.shape, self.strides, self.dtype.itemsize)

    def has_aligned_rows(self, nbytes: int) -> bool:
        """Whether the last axis is contiguous, and every row starts at a multiple of `nbytes`."""
        if self.strides[-1] != self.dtype.itemsize or self.address % nbytes:
            return False
        return _row_alignment(self.shape, self.strides) % nbytes == 0

    def overlaps(self, other: "View") -> bool:
        """Whether the spans from first to last byte meet."""
        if self.memory.address == 0 and self.memory is not other.memory:
            return False  # simulated allocations all start at zero
        low, high = _span(self.shape, self.strides, self.dtype.itemsize)
        other_low, other_high = _span(other.shape, other.strides, other.dtype.itemsize)
        return low - other_high < other.address - self.address < high - other_low

    def laid_out(self, shape: Axes, strides: Axes) -> "View":
        if shape == self.shape and strides == self.strides:
            return self
        return View(self.memory, self.dtype, shape, strides, self.offset)

    def part(self, axis: int, start: int, stop: int) -> "View":
        shape = list(self.shape)
        shape[axis] = min(stop, shape[axis]) - start
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def transposed(self, order: Any) -> "View":
        return self.laid_out(
            tuple([self.shape[axis] for axis in order]),
            tuple([self.strides[axis] for axis in order]),
        )

    def broadcast(self, shape: Axes) -> "View":
        if shape == self.shape:
            return self
        return self.laid_out(shape, _broadcast_strides(self.shape, self.strides, shape))

    def regrouped(self, *counts: int) -> "View | None":
        """Merge the first `counts[0]` axes into one, then the next `counts[1]`, and so on.

        A count of zero makes an axis of length one. Returns None if the strides do not allow it.
        """
        layout = _regrouped(self.shape, self.strides, self.dtype.itemsize, counts)
        return None if layout is None else self.laid_out(*layout)


def dense_strides(shape: tuple[Any, ...], itemsize: int) -> tuple[Any, ...]:
    return tuple(prod(shape[axis + 1 :], start=itemsize) for axis in range(len(shape)))


_dense_strides = _remembered(dense_strides)


def fewest_axes(views: list[View]) -> list[View]:
    """Views of one shape, with every two axes merged that all of them can merge."""
    counts = _mergeable(views[0].shape, *[view.strides for view in views])
    return [merged for view in views if (merged := view.regrouped(*counts))]


@_remembered
def _is_dense(shape: Axes, strides: Axes, itemsize: int) -> bool:
    wanted = dense_strides(shape, itemsize)
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True))


@_remembered
def _row_alignment(shape: Axes, strides: Axes) -> int:
    return gcd(*(step for n, step in zip(shape[:-1], strides, strict=False) if n > 1))


@_remembered
def _span(shape: Axes, strides: Axes, itemsize: int) -> tuple[int, int]:
    """The bytes that the elements lie within, counted from the first element."""
    if 0 in shape:
        return 0, 0
    reach = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    return sum(r for r in reach if r < 0), sum(r for r in reach if r > 0) + itemsize


@_remembered
def _broadcast_strides(shape: Axes, strides: Axes, wanted: Axes) -> Axes:
    new = len(wanted) - len(shape)
    axes = zip(shape, wanted[new:], strides, strict=True)
    return (0,) * new + tuple(0 if n == 1 and length != 1 else step for n, length, step in axes)


@_remembered
def _regrouped(shape: Axes, strides: Axes, itemsize: int, counts: Axes) -> tuple[Axes, Axes] | None:
    axes = list(zip(shape, strides, strict=True))
    lengths, steps = [], []
    for count in counts:
        group, axes = [axis for axis in axes[:count] if axis[0] != 1], axes[count:]
        if 0 not in shape and any(outer != n * inner for (_, outer), (n, inner) in pairwise(group)):
            return None
        lengths.append(prod(n for n, _ in group))
        steps.append(group[-1][1] if group else itemsize)
    return tuple(lengths), tuple(steps)


@_remembered
def _mergeable(shape: Axes, *all_strides: Axes) -> Axes:
    counts: Axes = (0,)
    for axis in range(len(shape)):
        longer, rest = (*counts[:-1], counts[-1] + 1), (1,) * (len(shape) - axis - 1)
        merges = all(_regrouped(shape, strides, 1, longer + rest) for strides in all_strides)
        counts = longer if merges else (*counts, 1)
    return counts
