"""Turns the arguments of a launch into typed kernel values."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lab.sim.errors import CompileError, Refusal
from lab.sim.ir import types
from lab.sim.ir.types import Number, Record, Tuple, Type
from lab.sim.numerics.conversions import converter
from lab.sim.runtime.device_array import DeviceArray, origin_in
from lab.sim.runtime.memory import ArrayRef, Buffer


def type_of(value: Any, name: str) -> Type:
    try:
        if (scalar := types.scalar_of(value)) is not None:
            return Number(scalar.dtype)
        if isinstance(value, tuple):
            return Tuple(
                tuple(type_of(part, name) for part in value), getattr(value, "_fields", ())
            )
        if isinstance(value, np.ndarray | np.void | DeviceArray):
            types.element_type(value.dtype)
            if value.dtype.hasobject:
                raise Refusal("a kernel cannot use Python objects")
            readonly = not isinstance(value, DeviceArray) and not value.flags.writeable
            if isinstance(value, np.void):
                return Record(value.dtype, readonly)
            return types.array_type(value, readonly)
        raise Refusal(f"expected a NumPy array, a number or a tuple, not {type(value).__name__}")
    except Refusal as reason:
        raise CompileError(f"argument `{name}`: {reason}") from None


def values_of(
    arguments: Sequence[Any], names: Sequence[str], declared: Sequence[Type]
) -> list[Any]:
    """Arrays are used in place. Those that overlap share a buffer, so their races show."""
    buffers = _host_buffers([np.asarray(a) for a in _leaves(tuple(arguments)) if _is_host_array(a)])

    def convert(value: Any, name: str, type_: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(
                convert(part, f"{name}[{i}]", type_.items[i]) for i, part in enumerate(value)
            )
        if isinstance(value, DeviceArray):
            return value.origin(name).ref()
        if not _is_host_array(value):
            number = types.scalar_of(value)
            return (
                number
                if number.dtype == type_.dtype
                else converter(number.dtype, type_.dtype)(number)
            )
        array = np.asarray(value)
        if not array.size:
            return origin_in(Buffer("global", np.empty(0, np.uint8)), array, name).ref()
        low, _ = byte_bounds(array)
        buffer = next(buffer for start, buffer in reversed(buffers) if start <= low)
        return origin_in(buffer, array, name, owns_buffer=array.nbytes == buffer.size).ref()

    return list(map(convert, arguments, names, declared))


def on_device(array: np.ndarray) -> DeviceArray:
    """The same memory."""
    buffers = _host_buffers([array]) or [(0, Buffer("global", np.empty(0, np.uint8)))]
    return DeviceArray.over(buffers[0][1], np.asarray(array))


def buffers_in(value: Any) -> set[Buffer]:
    return {leaf.origin.buffer for leaf in _leaves(value) if isinstance(leaf, ArrayRef)}


def _is_host_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value


def _host_buffers(arrays: list[np.ndarray]) -> list[tuple[int, Buffer]]:
    """(first address, buffer) for each stretch of host memory that the arrays cover, in order."""
    spans: list[list[int]] = []
    for low, high in sorted(byte_bounds(array) for array in arrays if array.size):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    buffers = []
    for low, high in spans:
        interface = {"data": (low, False), "shape": (high - low,), "typestr": "|u1", "version": 3}
        raw = np.asarray(SimpleNamespace(__array_interface__=interface, keep_alive=arrays))
        buffers.append((low, Buffer("global", raw)))
    return buffers
