"""Library functions that are easiest to write as device functions."""

import math
from typing import Any

from lab._numba import jitable


@jitable
def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@jitable
def largest(items: Any) -> Any:
    best = items[0]
    for item in items:
        best = max(best, item)
    return best


@jitable
def smallest(items: Any) -> Any:
    best = items[0]
    for item in items:
        best = min(best, item)
    return best


@jitable
def array_contains(array: Any, value: Any) -> bool:
    for item in array.flat:  # noqa: SIM110
        if item == value:
            return True
    return False


@jitable
def range_contains(span: Any, value: Any) -> Any:
    rounds, rest = divmod(value - span.start, span.step)
    return rest == 0 and 0 <= rounds < len(span)


@jitable
def argmax(array: Any) -> int:
    best, where = array.flat[0], 0
    for position, item in enumerate(array.flat):
        if item > best or (item != item and best == best):
            best, where = item, position
    return where


@jitable
def argmin(array: Any) -> int:
    best, where = array.flat[0], 0
    for position, item in enumerate(array.flat):
        if item < best or (item != item and best == best):
            best, where = item, position
    return where


@jitable
def var(array: Any) -> Any:
    mean, squares = array.mean(), 0
    for item in array.flat:
        squares += (item - mean) * (item - mean)
    return squares / array.size


@jitable
def std(array: Any) -> Any:
    return math.sqrt(var(array))


@jitable
def only_item(array: Any) -> Any:
    if array.size != 1:
        raise ValueError("item() needs an array of one element")
    return array.flat[0]
