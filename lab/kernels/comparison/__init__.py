"""out = a < b and its five kin. The first two rungs take three arrays of one shape."""

import operator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import TypeAlias

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.hardware import ceil_div
from lab.kernels import auto
from lab.kernels.helpers.numbers import DeviceFunction, Number, device_function
from lab.kernels.helpers.positions import POSITION_BITS, Layout, Route
from lab.kernels.rung import Family, Launch, Problem

Operand: TypeAlias = np.ndarray | Number
OPERATORS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@dataclass(frozen=True, kw_only=True)
class Comparison(Problem):
    """`dtype` is that of a. `packed` says that a, b and out are flat, contiguous and aligned."""

    other: DType
    op: str
    shape: tuple[int, ...]
    packed: bool
    # Whether a and b are each a single value, repeated.
    scalars: tuple[bool, bool] = (False, False)
    # Of a and b, broadcast to the output. A number on the host has none.
    layouts: tuple[Layout | None, ...] = ()

    @property
    def routes(self) -> tuple[Route, ...]:
        layouts = [layout or Layout.of(0, ()) for layout in self.layouts]
        jumps = max(len(layout.axes) - 1 for layout in layouts)
        return tuple(layout.route(jumps) for layout in layouts)

    @property
    def pitch(self) -> int:
        """How far apart in the output the neighbours in a transposed operand are, or else zero."""
        for layout in filter(None, self.layouts):
            steps = [abs(axis.stride) or np.inf for axis in layout.axes]
            if min(steps) < steps[-1] < np.inf:
                return prod(axis.length for axis in layout.axes[steps.index(min(steps)) + 1 :])
        return 0

    def grid(self, elements_a_block: int) -> tuple[int]:
        return (ceil_div(prod(self.shape), elements_a_block),)


@dataclass(frozen=True)
class Strided(Launch):
    """Its kernel takes a, b and out as flat memory, the routes through a and b, and `numbers`."""

    numbers: tuple[int, ...] = ()


def too_many_positions(problem: Comparison) -> str | None:
    return (
        f"makes fewer than 2**{POSITION_BITS} flags"
        if prod(problem.shape) >> POSITION_BITS
        else None
    )


LADDER = Family(__name__, auto.for_comparison)


@cache
def make_test(op: str, first: DType, second: DType) -> DeviceFunction:
    """The comparison of two elements, in a type that holds both as NumPy's promotion does."""
    relation = OPERATORS[op]
    left, right = dt.register_type(first).type, dt.register_type(second).type
    if {first.kind, second.kind} == {"i", "u"} and dt.UINT64 in (first, second):
        # No type holds both, but a negative number is below every unsigned one.
        if_negative = relation(-1, 0) if first.kind == "i" else relation(0, -1)

        @device_function
        def mixed_signs(a: Number, b: Number) -> bool:
            return (
                if_negative if left(a) < 0 or right(b) < 0 else relation(np.uint64(a), np.uint64(b))
            )

        return mixed_signs
    promoted = np.promote_types(*(dt.FLOAT32 if t in dt.HALVES else t for t in (first, second)))
    common = dt.register_type(promoted).type
    return device_function(lambda a, b: relation(common(left(a)), common(right(b))))
