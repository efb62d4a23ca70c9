"""A whole reduction, from its elements to its result, for the rungs that need only one launch.

What a thread knows of the elements that it has seen is a tuple, its *summary*. For most operations
that is one number, such as their sum. For the variance it is four.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from lab._numba import cuda
from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.reductions import result_dtype
from lab.intrinsics import unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Number, Registers, device_function
from lab.kernels.helpers.reducers import INDEX_MASK, Reducer

Summary: TypeAlias = tuple[Number, ...]


@dataclass(frozen=True, eq=False)
class Fold:
    reducer: Reducer
    element: Any  # the type that holds an element in a register
    result: Any  # and a result
    nothing: Summary  # of no elements
    merge: DeviceFunction  # two summaries into one
    finish: DeviceFunction  # the result, from the summary of all n elements and n

    @property
    def number(self) -> Any:
        return self.reducer.number

    @property
    def roundings(self) -> int:
        """That a merge costs each term."""
        return 1 if len(self.nothing) == 1 else 2


@cache
def make_fold(op: str, reducer: Reducer, source: DType) -> Fold:
    element, result, combine = dt.register_type(source).type, reducer.number, reducer.combine
    if op == "var":
        return _variance(reducer, element)
    merge = device_function(lambda a, b: (combine(a[0], b[0]),))
    if op == "mean":
        result = np.promote_types(reducer.number, dt.register_type(result_dtype(op, source))).type
        finish = device_function(lambda total, n: result(total[0]) / result(n))
    elif op in ("argmin", "argmax"):
        finish = device_function(lambda total, n: total[0] & INDEX_MASK ^ INDEX_MASK)
    else:
        finish = device_function(lambda total, n: total[0])
    return Fold(reducer, element, result, (reducer.identity,), merge, finish)


@cache
def make_absorb(fold: Fold, loads: int, width: int) -> DeviceFunction:
    """A device function that adds a batch of elements to a summary.

    `held[load, column + k]` is the element with index `first + load * step + k`, for k below
    `width`. A load that starts at `end` or later is there only to keep the code free of branches.
    """
    term, combine = fold.reducer.term, fold.reducer.combine
    if len(fold.nothing) > 1:
        return _make_absorb_deviations(fold.reducer, loads, width)

    @device_function
    def absorb(
        summary: Summary, held: Registers, column: int, first: int, step: int, end: int
    ) -> Summary:
        total = summary[0]
        for load in unrolled(loads):
            i = first + load * step
            part = term(held[load, column], i)
            for k in unrolled(width - 1):
                part = combine(part, term(held[load, column + k + 1], i + k + 1))
            total = cuda.selp(np.uint32(i) < np.uint32(end), combine(total, part), total)
        return (total,)

    return absorb


# The variance in one pass. A summary is (count, centre, sum of deviations, sum of their squares),
# where a deviation is an element minus the centre. Squares about zero would cancel under a large
# mean, so the centre follows the mean. It need not be the mean exactly, as it must in Welford's
# method: the sum of deviations says how far off it is, and so its rounding does no harm.


@device_function
def recentred(summary: Summary, centre: Number) -> Summary:
    count, old, deviations, squares = summary
    moved = deviations + count * (old - centre)
    return count, centre, moved, squares + (old - centre) * (deviations + moved)


def _variance(reducer: Reducer, element: Any) -> Fold:
    number, zero, one = reducer.number, reducer.number(0), reducer.number(1)

    @device_function
    def merge(a: Summary, b: Summary) -> Summary:
        count = a[0] + b[0]
        centre = a[1] + (b[1] - a[1]) * (b[0] / max(count, one))
        a, b = recentred(a, centre), recentred(b, centre)
        return count, centre, a[2] + b[2], a[3] + b[3]

    @device_function
    def finish(total: Summary, n: int) -> Number:
        squares = total[3] - total[2] * (total[2] / number(n))
        return cuda.selp(squares < zero, zero, squares) / number(n)

    return Fold(reducer, element, number, (zero,) * 4, merge, finish)


def _make_absorb_deviations(reducer: Reducer, loads: int, width: int) -> DeviceFunction:
    term, zero, one, many = reducer.term, *map(reducer.number, (0, 1, width))

    @device_function
    def absorb(
        summary: Summary, held: Registers, column: int, first: int, step: int, end: int
    ) -> Summary:
        """Two passes over the registers: one moves the centre, and one adds the deviations."""
        added = total = zero
        for load in unrolled(loads):
            part = term(held[load, column], 0)
            for k in unrolled(width - 1):
                part += term(held[load, column + k + 1], 0)
            added += cuda.selp(np.uint32(first + load * step) < np.uint32(end), many, zero)
            total += cuda.selp(np.uint32(first + load * step) < np.uint32(end), part, zero)
        count = summary[0] + added
        centre = summary[1] + (total - added * summary[1]) / max(count, one)
        _, _, deviations, squares = recentred(summary, centre)
        for load in unrolled(loads):
            part = part_squares = zero
            for k in unrolled(width):
                deviation = term(held[load, column + k], 0) - centre
                part += deviation
                part_squares += deviation * deviation
            deviations += cuda.selp(np.uint32(first + load * step) < np.uint32(end), part, zero)
            squares += cuda.selp(
                np.uint32(first + load * step) < np.uint32(end), part_squares, zero
            )
        return count, centre, deviations, squares

    return absorb


@device_function
def is_last_block(tickets: np.ndarray) -> bool:
    """Whether all others with this blockIdx.x have been here. Their stores are then visible."""
    cuda.syncthreads()  # the whole block has stored its part
    is_last = False
    if cuda.threadIdx.x + cuda.threadIdx.y == 0:
        cuda.threadfence()
        is_last = cuda.atomic.add(tickets, cuda.blockIdx.x, 1) == cuda.gridDim.y - 1
        if is_last:
            tickets[cuda.blockIdx.x] = 0  # for the next launch
            cuda.threadfence()
    return cuda.syncthreads_or(np.int32(is_last)) != 0
