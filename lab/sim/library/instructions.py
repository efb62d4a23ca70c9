"""`lab.intrinsics`: the instructions on numbers, vector accesses and `unrolled`."""

from dataclasses import replace
from typing import Any

import numpy as np

from lab import intrinsics
from lab.intrinsics.scalar import SCALAR_INSTRUCTIONS
from lab.intrinsics.vectors import VECTOR_BYTES, VECTOR_LENGTHS
from lab.sim import types
from lab.sim.access import check_alignment, load, store
from lab.sim.errors import Refusal
from lab.sim.group import Group, either
from lab.sim.library import indexing, iteration
from lab.sim.library.registry import Operation, literal_integer, mismatch, rule, simple
from lab.sim.memory import ArrayRef, Overrun
from lab.sim.types import INT64, Array, Number, Tuple, Type

for _meaning, _instruction in SCALAR_INSTRUCTIONS.items():
    simple(_meaning, [_instruction.signature], _meaning, _instruction.flops)


@rule(intrinsics.unrolled)
def unrolled(count: Type) -> Operation:
    if not types.is_integer(count):
        raise mismatch("unrolled", count)
    return iteration.make_range(INT64)


class Span:
    """`count` neighbouring elements along the last axis, moved at most 16 bytes at a time."""

    def __init__(self, name: str, array: Type, index: Type, count: int) -> None:
        if not isinstance(array, Array) or array.dtype.names or not array.ndim:
            raise Refusal(f"{name} needs an array of numbers, not {array}")
        if count not in VECTOR_LENGTHS:
            raise Refusal(
                f"{name} moves {', '.join(map(str, VECTOR_LENGTHS))} elements, not {count}"
            )
        self.name, self.array, self.count = name, array, count
        self.subscript = indexing.Subscript(array, index)
        if self.subscript.ndim:
            raise Refusal(f"{name} needs one index for each axis of a {array}")
        self.each = min(count, VECTOR_BYTES // array.dtype.itemsize)
        self.packed = np.dtype(f"V{self.each * array.dtype.itemsize}")

    def locate(
        self, group: Group, ref: ArrayRef, index: Any
    ) -> tuple[ArrayRef, list[Any], Overrun | None]:
        """The array as it is accessed, the address of each piece, and the lanes out of bounds."""
        size = self.packed.itemsize
        if self.count > 1 and np.any(ref.strides[-1] != ref.dtype.itemsize):
            raise group.site.refuse(f"{self.name} needs the last axis to be contiguous")
        address, overrun = self.subscript.locate(group, ref, index)
        parts = index if isinstance(index, tuple) else (index,)
        for axis, first in enumerate(parts):
            # Unlike a subscript, a negative index does not wrap.
            last = first.astype(np.int64) + (self.count - 1) * (axis == len(parts) - 1)
            if group.within(outside := (first < 0) | (last >= ref.shape[axis])).any():
                worst = np.where(first < 0, first, last)[()]
                found = Overrun(outside, axis, worst, ref.shape[axis], parts)
                overrun = either(overrun.lanes, overrun, found) if overrun else found
        check_alignment(group, ref, address, size)
        aligned = not group.within(np.asarray(address % size != 0)).any()
        pieces = [address + piece * size for piece in range(self.count // self.each)]
        return replace(ref, aligned=aligned), pieces, overrun


@rule(intrinsics.load_vector)
def load_vector(array: Type, index: Type, count: Type) -> Operation:
    span = Span("load_vector", array, index, literal_integer(count, "the length of a vector"))

    def run(group: Group, ref: ArrayRef, where: Any, _: Any) -> tuple[Any, ...]:
        ref, pieces, overrun = span.locate(group, ref, where)
        values: list[Any] = []
        for address in pieces:
            packed = np.asarray(load(group, ref, address, overrun, span.packed))
            elements = packed.reshape(-1).view(ref.dtype).reshape(*packed.shape, span.each)
            values += [elements[..., n][()] for n in range(span.each)]
        return tuple(values)

    result = Tuple((Number(span.array.dtype),) * span.count)
    return Operation(result, run, (array, span.subscript.type, count), "load", needs_group=True)


@rule(intrinsics.store_vector)
def store_vector(array: Type, index: Type, values: Type) -> Operation:
    if not isinstance(values, Tuple):
        raise mismatch("store_vector", array, index, values)
    span = Span("store_vector", array, index, len(values.items))
    indexing.require_writable(span.array)

    def run(group: Group, ref: ArrayRef, where: Any, items: tuple[Any, ...]) -> None:
        ref, pieces, overrun = span.locate(group, ref, where)
        for piece, address in enumerate(pieces):
            part = np.broadcast_arrays(*items[piece * span.each : (piece + 1) * span.each])
            store(group, ref, address, overrun, np.stack(part, axis=-1).view(span.packed)[..., 0])

    operands = (array, span.subscript.type, Tuple((Number(span.array.dtype),) * span.count))
    return Operation(types.NONE, run, operands, needs_group=True, writes=0)
