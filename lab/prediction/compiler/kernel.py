"""From a kernel's typed IR to its FlatKernel."""

from collections.abc import Iterator
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lab.base import dtypes as dt
from lab.prediction.compiler import arrays, passes, registers
from lab.prediction.compiler.builder import Optimiser, limits
from lab.prediction.compiler.code import FlatKernel, Node
from lab.prediction.compiler.control import StaysRolledError, Walker
from lab.prediction.compiler.operations import SPACES, NeedsMemoryError, Operations, Path
from lab.sim.ir import graph, types

_MOST_KEPT = 64  # kernels. The lab's own rungs live as long as the process, and number far more
_compiled: WeakKeyDictionary[graph.Function, dict[Any, FlatKernel]] = WeakKeyDictionary()


def compile_code(kernel: graph.Function, layouts: tuple[str, ...], fastmath: bool) -> FlatKernel:
    """`layouts` has Numba's "C", "F" or "A" for each array among the arguments."""
    if kernel not in _compiled and len(_compiled) >= _MOST_KEPT:
        _compiled.clear()
    known = _compiled.setdefault(kernel, {})
    rolled: set[graph.Loop] = set()
    in_memory: set[Any] = set()
    while (layouts, fastmath) not in known:
        try:
            with np.errstate(all="ignore"):
                known[layouts, fastmath] = _attempt(kernel, layouts, fastmath, rolled, in_memory)
        except StaysRolledError as error:
            rolled.update(error.args)
        except NeedsMemoryError as error:
            in_memory.update(error.args)
    return known[layouts, fastmath]


def _attempt(
    kernel: graph.Function,
    layouts: tuple[str, ...],
    fastmath: bool,
    rolled: set[graph.Loop],
    in_memory: set[Any],
) -> FlatKernel:
    b = Optimiser(kernel.site)
    operations = Operations(b, in_memory)
    walker, places, homes = Walker(b, operations, rolled), count(), enumerate(layouts)
    args = [_parameter(b, type_, places, homes) for type_ in kernel.operands]
    walker.call(kernel, args, Path(b.region, {}, {s: b.emit("memory", None) for s in SPACES}))
    code = FlatKernel(
        kernel.site, b.regions, walker.loops, operations.declared, operations.outer_arrays
    )
    passes.finish(code, fastmath)
    registers.count(code)
    return code


def _parameter(
    b: Optimiser, type_: types.Type, places: Iterator[int], homes: Iterator[tuple[int, str]]
) -> Any:
    """An array arrives as its address, its shape and its strides."""

    def number(dtype: Any = dt.INT64) -> Node:
        low, high = limits(dtype)
        return b.emit("argument", dtype, detail=next(places), low=low, high=high)

    if isinstance(type_, types.Tuple):
        return tuple(_parameter(b, item, places, homes) for item in type_.items)
    if isinstance(type_, types.Number):
        return number(type_.dtype)
    assert isinstance(type_, types.Array | types.Record)
    (home, layout), address, axes = next(homes), number(), range(getattr(type_, "ndim", 0))
    shape, strides = [number() for _ in axes], [number() for _ in axes]
    if axes and layout != "A":
        strides[-1 if layout == "C" else 0] = b.integer(type_.dtype.itemsize)
    return arrays.Window("global", home, type_.dtype, address, (*shape,), (*strides,))
