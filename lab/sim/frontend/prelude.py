"""Library functions that are easiest to write as device functions. Python never calls them."""

import math
import operator
from typing import Any

import numpy as np


def broadcast(source: Any, index: Any) -> Any:
    """What an array, a tuple or a number gives for one element of a larger array. It has a rule."""


def apply_ufunc(ufunc: Any, inputs: Any, index: Any) -> Any:
    """The ufunc of each input's `broadcast`. It has a rule too."""


def assign(target: Any, source: Any) -> None:
    for index in np.ndindex(target.shape):
        target[index] = broadcast(source, index)


def ufunc_into(ufunc: Any, inputs: Any, out: Any) -> Any:
    for index in np.ndindex(out.shape):
        out[index] = apply_ufunc(ufunc, inputs, index)
    return out


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def largest(items: Any, best: Any) -> Any:
    for item in items:
        best = max(best, item)
    return best


def smallest(items: Any, best: Any) -> Any:
    for item in items:
        best = min(best, item)
    return best


def array_contains(array: Any, value: Any) -> bool:
    for item in array.flat:  # noqa: SIM110
        if item == value:
            return True
    return False


def range_contains(span: Any, value: Any) -> Any:
    rounds, rest = divmod(value - span.start, span.step)
    return rest == 0 and 0 <= rounds < len(span)


def array_sum(array: Any, start: Any) -> Any:
    return total(array.flat, start)


def array_mean(array: Any, start: Any) -> Any:
    return type(start)(total(array.flat, start) / np.float64(array.size))


def array_prod(array: Any, start: Any) -> Any:
    for item in array.flat:
        start *= item
    return start


def array_nansum(array: Any, start: Any) -> Any:
    for item in array.flat:
        if item == item:
            start += item
    return start


def array_nanprod(array: Any, start: Any) -> Any:
    for item in array.flat:
        if item == item:
            start *= item
    return start


def array_nanmean(array: Any) -> Any:
    count = 0
    for item in array.flat:
        count += item == item
    return array_nansum(array, 0.0) / count


def array_nanmax(array: Any) -> Any:
    return largest(array.flat, _first_number(array))


def array_nanmin(array: Any) -> Any:
    return smallest(array.flat, _first_number(array))


def _first_number(array: Any) -> Any:
    for item in array.flat:
        if item == item:
            return item
    return array.flat[0]


def array_count_nonzero(array: Any) -> int:
    count = 0
    for item in array.flat:
        count += item != 0
    return count


def array_any(array: Any) -> Any:
    found: Any = np.False_
    for item in array.flat:
        found |= bool(item)
    return found


def array_all(array: Any) -> Any:
    holds: Any = np.True_
    for item in array.flat:
        holds &= bool(item)
    return holds


def array_max(array: Any) -> Any:
    return _extreme(array, operator.gt)[0]


def array_min(array: Any) -> Any:
    return _extreme(array, operator.lt)[0]


def array_argmax(array: Any) -> int:
    return _extreme(array, operator.gt)[1]


def array_argmin(array: Any) -> int:
    return _extreme(array, operator.lt)[1]


def _extreme(array: Any, beats: Any) -> Any:
    best, where = array.flat[0], 0
    for position in range(1, array.size):
        item = array.flat[position]
        if beats(item, best) or (item != item and best == best):
            best, where = item, position
    return best, where


def array_var(array: Any) -> Any:
    mean, squares = array.mean(), 0
    for item in array.flat:
        squares += (item - mean) * (item - mean)
    return squares / array.size


def array_std(array: Any) -> Any:
    return math.sqrt(array_var(array))


def only_item(array: Any) -> Any:
    if array.size != 1:
        raise ValueError("item() needs an array of one element")
    return array.flat[0]
