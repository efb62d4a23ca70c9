"""Wide stores whatever the operands' strides, and each operand read in the cheapest way it allows.

A thread makes `width` neighbouring flags of the flat output, so a row of odd length is no obstacle.
For those it reads one vector of an operand, or one element that they all share, or elements a
stride apart. Only where they may lie in two rows does it look for each. A number is not read.
a and b are numbers or flat memory, in which `locate` finds an element. out is flat and aligned.
"""

from functools import cache
from math import gcd

import numpy as np
from numba import cuda

from lab.base.dtypes import DType
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.comparison import Comparison, Operand, Strided, make_test, too_many_positions
from lab.kernels.helpers.numbers import DeviceFunction, device_function, make_as_tuple
from lab.kernels.helpers.positions import Layout, Route, make_locate
from lab.kernels.rung import BLOCK, Kernel, Rung

_COST = {"number": 0, "shared": 0, "vector": 0, "strided": 1, "gathered": 3}


@cache
def make_strided(count: int) -> DeviceFunction:
    """A device function that gives `x[i::step][:count]`, as a tuple."""
    if count == 1:
        return device_function(lambda x, i, step: load_vector(x, i, 1))
    half, read = count // 2, make_strided(count // 2)
    return device_function(lambda x, i, step: read(x, i, step) + read(x, i + half * step, step))


@cache
def make_reader(way: str, width: int, route_length: int) -> DeviceFunction:
    """A device function that gives an operand's values from a position on: `width`, or just one."""
    if way == "number":
        return device_function(lambda x, route, start: (x,))
    if way == "gathered" and width > 1:
        half, read = width // 2, make_reader(way, width // 2, route_length)
        return device_function(lambda x, route, i: read(x, route, i) + read(x, route, i + half))
    locate, count = make_locate(route_length), width if way == "vector" else 1
    if way == "strided":
        strided = make_strided(width)
        return device_function(lambda x, route, start: strided(x, locate(start, route), route[1]))
    return device_function(lambda x, route, start: load_vector(x, locate(start, route), count))


@cache
def make_compare(
    holds: DeviceFunction, width: int, ways: tuple[str, ...], route_length: int
) -> DeviceFunction:
    """A device function that sets the flags from `start` on: `width`, or all that remain."""
    read_a, read_b = (make_reader(way, width, route_length) for way in ways)
    one_a, one_b = (make_reader(w if w == "number" else "shared", 1, route_length) for w in ways)
    as_tuple = make_as_tuple(width)

    @device_function
    def compare(
        a: Operand, b: Operand, out: np.ndarray, to_a: Route, to_b: Route, start: int
    ) -> None:
        if start + width <= out.size:
            xs, ys = read_a(a, to_a, start), read_b(b, to_b, start)
            flags = cuda.local.array(width, np.bool_)
            for k in unrolled(width):
                flags[k] = holds(xs[k % len(xs)], ys[k % len(ys)])
            store_vector(out, start, as_tuple(flags, 0))
        else:
            while start < out.size:
                out[start] = holds(one_a(a, to_a, start)[0], one_b(b, to_b, start)[0])
                start += 1

    return compare


@cache
def make_kernel(compare: DeviceFunction, width: int) -> Kernel:
    @cuda.jit
    def broadcast(a: Operand, b: Operand, out: np.ndarray, to_a: Route, to_b: Route) -> None:
        compare(a, b, out, to_a, to_b, cuda.grid(1) * width)

    return broadcast


def _way(layout: Layout | None, dtype: DType, width: int) -> str:
    if layout is None:
        return "number"
    if len(layout.axes) > 1 and layout.last.length % width:  # some threads are in two rows
        return "gathered"
    if layout.last.stride == 0:
        return "shared"
    is_aligned = layout.alignment % gcd(width, VECTOR_BYTES // dtype.itemsize) == 0
    return "vector" if layout.last.stride == 1 and is_aligned else "strided"


def _ways(problem: Comparison, width: int) -> tuple[str, ...]:
    return tuple(map(_way, problem.layouts, (problem.dtype, problem.other), (width, width)))


def compare_for(problem: Comparison, width: int) -> DeviceFunction:
    holds = make_test(problem.op, problem.dtype, problem.other)
    return make_compare(holds, width, _ways(problem, width), len(problem.routes[0]))


def plan(problem: Comparison, block: int) -> Strided:
    widths = (16, 8, 4) if max(problem.dtype.itemsize, problem.other.itemsize) <= 2 else (8, 4)
    width = min(widths, key=lambda width: sum(_COST[way] for way in _ways(problem, width)))
    kernel = make_kernel(compare_for(problem, width), width)
    return Strided(kernel, problem.grid(block * width), (block,))


RUNG = Rung("broadcast", 3, __doc__, plan, {"block": BLOCK}, objection=too_many_positions)
