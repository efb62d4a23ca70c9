"""Arrays as Numba compiles them: an address, a shape and strides, and arithmetic on those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.prediction.compiler.builder import Optimiser
from lab.prediction.compiler.code import ALLOCATION_BITS, RANK_BITS, Node, split
from lab.sim.ir.opcodes import Op, Space


@dataclass(slots=True)
class Window:
    """An array or a view in the kernel."""

    space: Space
    home: int | None
    dtype: Any
    address: Node
    shape: tuple[Node, ...]
    strides: tuple[Node, ...]
    is_remote: bool = False


def zipped(values: Sequence[Any], join: Callable[..., Node]) -> Any:
    """Values of one type as one, with `join` applied to each set of matching numbers."""
    values = [value for value in values if value is not None] or [None]
    first = values[0]
    if isinstance(first, Node):
        return join(*values)
    if isinstance(first, tuple):
        return tuple(zipped(parts, join) for parts in zip(*values, strict=False))
    if isinstance(first, Window):
        layout = zipped([(v.address, v.shape, v.strides) for v in values], join)
        home = first.home if all(v.home == first.home for v in values) else None
        address, shape, strides = layout
        is_remote = any(v.is_remote for v in values)
        return Window(first.space, home, first.dtype, address, shape, strides, is_remote)
    return None


def dense_strides(b: Optimiser, shape: Sequence[Node], itemsize: int) -> tuple[Node, ...]:
    strides = [b.integer(itemsize)]
    for extent in shape[:0:-1]:
        strides.append(b.multiply(strides[-1], extent))
        strides[-1].is_free = True  # Numba multiplies the index instead
    return tuple(strides[::-1][: len(shape)])


def _wrap(index: Any, extent: Any) -> Any:
    return np.where(index < 0, index + extent, index)


def _step(address: Any, index: Any, stride: Any) -> Any:
    return address + index * stride


def wrapped(b: Optimiser, index: Node, extent: Node, lows: dict[Node, float]) -> Node:
    """`lows` has what the branches that led here have shown."""
    is_unsigned, index = index.dtype.kind in "ub", b.widened(index)
    base, amount = split(index)
    if base is None:
        return index if amount >= 0 else b.add(extent, index)
    if is_unsigned or index.low >= 0 or lows.get(base, -inf) + amount >= 0:
        return index
    return b.once("wrap", dt.INT64, index, extent, run=_wrap, zeros=min(index.zeros, extent.zeros))


def address_of(b: Optimiser, start: Node, terms: Sequence[tuple[Node, Node]]) -> Node:
    """`start` plus each index times its stride. What changes least often is added first."""
    address, amount = split(start)
    moving = []
    for index, stride in terms:
        base, part = split(index)
        if stride.is_constant:
            amount += part * int(stride.value)
            moving += [(base, stride)] if base and stride.value else []
        elif base or part:
            moving.append((index, stride))
    for index, stride in sorted(moving, key=lambda term: term[0].region.number):
        address = address or b.integer(0)
        zeros = min(address.zeros, index.zeros + stride.zeros)
        address = b.once("address", dt.INT64, address, index, stride, run=_step, zeros=zeros)
    return b.offset(address, amount)


def subscript(
    b: Optimiser,
    array: Window,
    kinds: Sequence[str],
    values: Sequence[Any],
    lows: dict[Node, float],
) -> Window:
    given, axes = iter(values), iter(zip(array.shape, array.strides, strict=True))
    terms, shape, strides = [], [], []
    for kind in kinds:
        extent, stride = (b.integer(1), b.integer(0)) if kind == "new" else next(axes)
        if kind == "index":
            terms.append((wrapped(b, next(given), extent, lows), stride))
            continue
        if kind == "slice":
            start, extent, step = _slice(b, extent, next(given), next(given), next(given), lows)
            terms.append((start, stride))
            stride = b.multiply(stride, step)
        shape.append(extent)
        strides.append(stride)
    address = address_of(b, array.address, terms)
    return replace(array, address=address, shape=(*shape,), strides=(*strides,))


def _slice(
    b: Optimiser, extent: Node, start: Any, stop: Any, step: Any, lows: dict[Node, float]
) -> tuple[Node, Node, Node]:
    """The first index, the length and the step."""
    zero, step = b.integer(0), b.widened(step) if step else b.integer(1)
    backward = b.on_integers(Op.COMPARE, step, zero, detail="lt")
    low = b.select(backward, b.integer(-1), zero)
    high = b.add(extent, low)

    def clipped(bound: Node | None, default: Node) -> Node:
        if bound is None:
            return default
        inside = b.on_integers(Op.MAXIMUM, wrapped(b, bound, extent, lows), low)
        return b.on_integers(Op.MINIMUM, inside, high)

    first = clipped(start, b.select(backward, high, low))
    last = clipped(stop, b.select(backward, low, high))
    short = b.on_integers(Op.SUBTRACT, first, last)
    if step is not b.integer(1):
        short = b.on_integers(Op.FLOOR_DIVIDE, short, step)
    return first, b.on_integers(Op.MAXIMUM, b.on_integers(Op.NEGATE, short), zero), step


def field(b: Optimiser, array: Window, name: str, part: Any) -> Window:
    if array.dtype.fields is None:
        moved = b.add(array.address, b.integer(part.itemsize * (name == "imag")))
        return replace(array, dtype=part, address=moved)
    dtype, offset = array.dtype.fields[name][:2]
    inner = tuple(map(b.integer, dtype.shape))
    return replace(
        array,
        dtype=part,
        address=b.add(array.address, b.integer(offset)),
        shape=array.shape + inner,
        strides=array.strides + dense_strides(b, inner, part.itemsize),
    )


def reshaped(b: Optimiser, array: Window, extents: Sequence[Node]) -> Window:
    shape, size, known = [b.widened(extent) for extent in extents], b.integer(1), b.integer(1)
    for extent in array.shape:
        size = b.multiply(size, extent)
    for extent in shape:
        known = known if extent.high < 0 else b.multiply(known, extent)
    shape = [b.on_integers(Op.FLOOR_DIVIDE, size, known) if n.high < 0 else n for n in shape]
    return replace(array, shape=(*shape,), strides=dense_strides(b, shape, array.dtype.itemsize))


def reinterpreted(b: Optimiser, array: Window, dtype: Any) -> Window:
    if dtype.itemsize == array.dtype.itemsize:
        return replace(array, dtype=dtype)
    nbytes, size = b.multiply(array.shape[-1], b.integer(array.dtype.itemsize)), dtype.itemsize
    shape = *array.shape[:-1], b.on_integers(Op.FLOOR_DIVIDE, nbytes, b.integer(size))
    return replace(array, dtype=dtype, shape=shape, strides=(*array.strides[:-1], b.integer(size)))


def remote(b: Optimiser, array: Window, rank: Node) -> Window:
    address = array.address
    if array.is_remote:
        others = ~((1 << ALLOCATION_BITS) - (1 << RANK_BITS))
        address = b.on_integers(Op.AND, address, b.integer(others))
    moved = b.multiply(b.add(b.widened(rank), b.integer(1)), b.integer(1 << RANK_BITS))
    return replace(array, address=b.add(address, moved), is_remote=True)
