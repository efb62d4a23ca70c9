"""A strided window on device memory, real or simulated. It moves no data."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

from lab.dtypes import DType


@dataclass(frozen=True, eq=False)
class Memory:
    """An allocation. `owner` keeps it alive, and is what its backend needs to reach it."""

    address: int
    owner: Any


@dataclass(frozen=True, eq=False)
class View:
    memory: Memory
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    offset: int = 0

    @classmethod
    def dense(cls, memory: Memory, dtype: DType, shape: tuple[int, ...]) -> "View":
        return cls(memory, dtype, shape, dense_strides(shape, dtype.itemsize))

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
        wanted = dense_strides(self.shape, self.dtype.itemsize)
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True)
        )

    def has_aligned_rows(self, nbytes: int) -> bool:
        """Whether the last axis is contiguous, and every row starts at a multiple of `nbytes`."""
        steps = [step for n, step in zip(self.shape[:-1], self.strides, strict=False) if n > 1]
        contiguous = self.strides[-1] == self.dtype.itemsize
        return contiguous and not any(value % nbytes for value in (self.address, *steps))

    def overlaps(self, other: "View") -> bool:
        if self.memory.address == 0 and self.memory is not other.memory:
            return False  # simulated allocations all start at zero
        (low, high), (other_low, other_high) = self._extent(), other._extent()
        return low < other_high and other_low < high

    def _extent(self) -> tuple[int, int]:
        reach = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(r for r in reach if r < 0)
        return low, low + (sum(map(abs, reach)) + self.dtype.itemsize if self.size else 0)

    def part(self, axis: int, start: int, stop: int) -> "View":
        shape = list(self.shape)
        shape[axis] = min(stop, shape[axis]) - start
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def transposed(self, order: Any) -> "View":
        shape, strides = (
            tuple(part[axis] for axis in order) for part in (self.shape, self.strides)
        )
        return replace(self, shape=shape, strides=strides)

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        own = [
            0 if n == 1 and n != wanted else step
            for n, wanted, step in zip(
                self.shape[::-1], shape[::-1], self.strides[::-1], strict=False
            )
        ]
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(own)) + tuple(own[::-1]))

    def regrouped(self, *counts: int) -> "View | None":
        """Merge the first `counts[0]` axes into one, then the next `counts[1]`, and so on.

        A count of zero makes an axis of length one. Returns None if the strides do not allow it.
        """
        axes = list(zip(self.shape, self.strides, strict=True))
        shape, strides = [], []
        for count in counts:
            group, axes = [axis for axis in axes[:count] if axis[0] != 1], axes[count:]
            pairs = zip(group, group[1:], strict=False)
            if self.size and any(outer != n * inner for (_, outer), (n, inner) in pairs):
                return None
            shape.append(prod(n for n, _ in group))
            strides.append(group[-1][1] if group else self.dtype.itemsize)
        return replace(self, shape=tuple(shape), strides=tuple(strides))


def dense_strides(shape: tuple[Any, ...], itemsize: int) -> tuple[Any, ...]:
    return tuple(prod(shape[axis + 1 :], start=itemsize) for axis in range(len(shape)))


def fewest_axes(views: list[View]) -> list[View]:
    """Views of one shape, with every two axes merged that all of them can merge."""
    counts = [0]
    for axis in range(views[0].ndim):
        longer = [*counts[:-1], counts[-1] + 1]
        rest = [1] * (views[0].ndim - axis - 1)
        counts = longer if all(view.regrouped(*longer, *rest) for view in views) else [*counts, 1]
    return [merged for view in views if (merged := view.regrouped(*counts))]
