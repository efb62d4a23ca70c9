"""`lab.intrinsics`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lab import intrinsics
from lab.base import dtypes as dt
from lab.intrinsics.instruction import INSTRUCTIONS, MachineInstruction, Operand, Registers
from lab.intrinsics.scalar import SCALAR_INSTRUCTIONS
from lab.intrinsics.vectors import VECTOR_LENGTHS
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import indexing, iteration
from lab.sim.frontend.library.overloads import literal_integer, mismatch, simple
from lab.sim.frontend.registry import rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import INT64, NONE, Array, Number, Tuple, Type


@rule(intrinsics.unrolled)
def unrolled(e: Emitter, count: Value) -> Value:
    if not types.is_integer(count.type):
        raise mismatch("unrolled", count)
    bounds = e.items(iteration.make_range(e, e.convert(count, INT64)))
    return e.pack([*bounds, e.static(iteration.UNROLLED)], kind=range)


def _vector(
    e: Emitter, name: str, array: Value, index: Value, count: int
) -> tuple[Tuple, list[Value]]:
    """The type of `count` neighbouring elements, and the indices of the first."""
    if not isinstance(array.type, Array) or array.type.dtype.names or not array.type.ndim:
        raise Refusal(f"{name} needs an array of numbers, not {array.type}")
    if count not in VECTOR_LENGTHS:
        raise Refusal(f"{name} moves {', '.join(map(str, VECTOR_LENGTHS))} elements, not {count}")
    return Tuple((Number(array.type.dtype),) * count), indexing.one_element(e, name, array, index)


@rule(intrinsics.load_vector)
def load_vector(e: Emitter, array: Value, index: Value, count: Value) -> Value:
    length = literal_integer(count, "the length of a vector")
    result, indices = _vector(e, "load_vector", array, index, length)
    return e.op(Op.LOAD_VECTOR, result, array, *indices, attribute=length)


@rule(intrinsics.store_vector)
def store_vector(e: Emitter, array: Value, index: Value, values: Value) -> Value:
    if not isinstance(values.type, Tuple):
        raise mismatch("store_vector", array, index, values)
    wanted, indices = _vector(e, "store_vector", array, index, len(values.type.items))
    indexing.require_writable(array)
    operands = array, *indices, e.convert(values, wanted)
    return e.op(Op.STORE_VECTOR, NONE, *operands, attribute=len(wanted.items))


def _type_of(registers: Any) -> Type:
    if isinstance(registers, Registers):
        return Tuple((Number(registers.dtype),) * registers.length)
    return NONE if registers is None else Number(registers)


def _operand(e: Emitter, name: str, operand: Any, given: Sequence[Value]) -> Sequence[Value]:
    """An operand's arguments, converted. An element's indices become a tuple."""
    first = given[0].type
    if operand in (Operand.SHARED, Operand.GLOBAL) and isinstance(first, Array):
        return given[0], e.pack(indexing.one_element(e, name, *given))
    is_totals = types.as_argument(first, keep_layout=False) == Array(dt.FLOAT32, 1, layout="A")
    if operand is Operand.CONSTANT or (operand is Operand.TOTALS and is_totals):
        literal_integer(given[-1], f"the {'length' if given[1:] else 'argument'} of {name}")
        return given
    if operand is Operand.TENSOR_MAP and getattr(first, "names", ()) == ("array", "rows"):
        return given
    if isinstance(operand, np.dtype) or (
        isinstance(operand, Registers) and isinstance(first, Tuple)
    ):
        return [e.convert(given[0], _type_of(operand))]
    raise mismatch(name, *given)


def _register(function: Any, spec: MachineInstruction) -> None:
    @rule(function)
    def resolve(e: Emitter, *given: Value) -> Value:
        if (parts := spec.split(given)) is None:
            raise mismatch(spec.name, *given)
        operands = [value for part in parts for value in _operand(e, spec.name, *part)]
        return e.op(Op.INSTRUCTION, _type_of(spec.result), *operands, attribute=spec)


for _function, _scalar in SCALAR_INSTRUCTIONS.items():
    simple(_function, [_scalar.signature], Op.PTX, _scalar)
for _function, _spec in INSTRUCTIONS.items():
    if _spec.role != "meeting":
        _register(_function, _spec)
