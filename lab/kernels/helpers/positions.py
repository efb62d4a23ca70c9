"""Finds an element of an array of any shape and strides from its position in C order, cheaply.

Stepping to the next position moves by the last axis's stride, and by a further jump each time that
an axis starts over. How often it has done so is a quotient. A GPU has no instruction that divides
integers, so the host works out a multiplication and a shift that give the same answer.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple, TypeAlias

import numpy as np

from lab.intrinsics import unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Number, device_function

POSITION_BITS = 31  # positions must be below 2**31, but not the offsets that they lead to
Route: TypeAlias = tuple[int, ...]  # start, stride, and then multiplier, shift and jump by turns


class Axis(NamedTuple):
    length: int
    stride: int  # in elements


@dataclass(frozen=True)
class Layout:
    """Where an array's elements lie in flat memory. No two of its axes could be merged."""

    start: int
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, start: int, axes: Iterable[tuple[int, int]]) -> "Layout":
        merged: list[Axis] = []
        for length, stride in axes:
            if merged and merged[-1].stride == length * stride:
                merged[-1] = Axis(merged[-1].length * length, stride)
            elif length != 1:
                merged.append(Axis(length, stride))
        return cls(start, tuple(merged) or (Axis(1, 0),))

    @property
    def size(self) -> int:
        return prod(axis.length for axis in self.axes)

    @property
    def last(self) -> Axis:
        return self.axes[-1]

    @property
    def alignment(self) -> int:
        """Each run along the last axis starts at a multiple of this."""
        return gcd(self.start, *(axis.stride for axis in self.axes[:-1]))

    def route(self, least_jumps: int = 0) -> Route:
        """What `locate` takes. Jumps of zero let one kernel serve arrays with fewer axes."""
        route, run = [self.start, self.last.stride], 1
        for inner, outer in pairwise(reversed(self.axes)):
            run *= max(inner.length, 1)
            shift = POSITION_BITS + (run - 1).bit_length()
            route += [-(-(1 << shift) // run), shift, outer.stride - inner.length * inner.stride]
        return (*route, *[0] * (2 + 3 * least_jumps - len(route)))


@cache
def make_locate(route_length: int) -> DeviceFunction:
    jumps = route_length // 3

    @device_function
    def locate(position: int, route: Route) -> Number:
        narrow = np.int64(np.uint32(position))  # tells the compiler that 32 bits will do
        offset = route[0] + narrow * route[1]
        for axis in unrolled(jumps):
            product = narrow * np.int64(np.uint32(route[3 * axis + 2]))
            offset += np.int64(np.uint32(product >> route[3 * axis + 3])) * route[3 * axis + 4]
        return offset

    return locate
