"""A kernel's host arguments, and copies of them that share memory wherever the originals do."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lab.base import dlpack
from lab.base.views import Memory, View


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Change everything inside nested tuples, named or not."""
    if not isinstance(value, tuple):
        return change(value)
    return getattr(value, "_make", tuple)(mapped(change, part) for part in value)


def on_host(args: Any) -> Any:
    """With each CPU tensor, or other host array with DLPack, as NumPy's view of its memory."""
    return mapped(dlpack.on_host, args)


def is_stand_in(value: Any) -> bool:
    """An array of one number repeated, which `np.broadcast_to` makes without using memory."""
    return isinstance(value, np.ndarray) and value.size > 1 and not any(value.strides)


def _leaves(args: Any) -> list[Any]:
    found: dict[int, Any] = {}
    mapped(lambda value: found.setdefault(id(value), value), tuple(args))
    return list(found.values())


def views_among(args: tuple[Any, ...]) -> list[View]:
    return [value for value in _leaves(args) if isinstance(value, View)]


def sharing_memory(args: tuple[Any, ...]) -> list[list[np.ndarray]]:
    """Each NumPy array among the arguments, once, in groups that overlap."""
    groups: list[list[np.ndarray]] = []
    for array in (value for value in _leaves(args) if isinstance(value, np.ndarray)):
        joined, apart = [array], []
        for group in groups:
            if any(np.shares_memory(array, other) for other in group):
                joined += group
            else:
                apart.append(group)
        groups = [*apart, joined]
    return groups


def _is_alone(group: list[np.ndarray]) -> bool:
    """Whether this is one array, none of whose elements can be written under two indices."""
    array, reach = group[0], group[0].itemsize
    for step, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and step < reach and array.size and array.flags.writeable:
            return False
        reach += step * (length - 1)
    return len(group) == 1


def packed(group: list[np.ndarray], keeps_fortran: bool = False) -> tuple[np.ndarray, list[View]]:
    """The bytes of a group in this computer's byte order, and where each array lies in them."""
    nowhere, dtypes = Memory(0, None), [array.dtype.newbyteorder("=") for array in group]
    if _is_alone(group):
        if keeps_fortran and np.isfortran(group[0]):
            raw, (view,) = packed([group[0].T])
            return raw, [view.transposed(range(view.ndim)[::-1])]
        dense = np.asarray(group[0], dtypes[0], order="C")
        return dense.reshape(-1).view(np.uint8), [View.dense(nowhere, dense.dtype, dense.shape)]
    swaps = {0 if array.dtype.isnative else array.itemsize for array in group}
    if len(swaps) > 1 or not all(array.flags.aligned for array in group):
        raise ValueError("arrays that overlap must be aligned, and agree in byte order; copy one")
    lows, highs = zip(*map(byte_bounds, group), strict=True)
    start = min(lows) - min(lows) % max(array.itemsize for array in group)
    raw, views = np.zeros(max(highs) - start, np.uint8), []
    for array, dtype in zip(group, dtypes, strict=True):
        views.append(View(nowhere, dtype, array.shape, array.strides, array.ctypes.data - start))
        elements(views[-1], raw)[...] = array
    return raw, views


def elements(view: View, raw: np.ndarray) -> np.ndarray:
    return np.ndarray(view.shape, view.dtype, raw, view.offset if view.size else 0, view.strides)


def copied(args: Any, keep: Callable[[Any], bool] = lambda value: False) -> Any:
    """Arguments for a launch that leaves the caller's as they are, except those to `keep`."""
    args = on_host(args)
    made = {id(value): value for value in _leaves(args) if keep(value)}
    for group in (group for group in sharing_memory(args) if not _is_alone(group)):
        raw, views = packed(group)
        made |= {id(array): elements(view, raw) for array, view in zip(group, views, strict=True)}
    return deepcopy(args, made)
