"""Defines an instruction that involves memory or a whole warp: its PTX, and its meaning.

A meaning is a function of a `Machine` and of the operands. It sees one array entry for each thread
that takes part, in the order of the threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from llvmlite import ir

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.hardware import Capability, sm_name
from lab.intrinsics import _compiler
from lab.intrinsics._compiler import I32, I64, CallSite
from lab.intrinsics.vectors import VECTOR_BYTES, indexes_one_element

# At a "meeting", threads wait for each other. Its meaning is in the simulator's scheduler.
Role = Literal["arithmetic", "load", "store", "asynchronous", "poll", "arrival", "meeting"]
TENSOR_MAP_TYPE = "TensorMap"  # the name of its type in Numba; see `gpu/tensor_maps.py`
REGISTER_CLASSES = {
    dt.FLOAT16: "h",
    dt.INT32: "r",
    dt.UINT32: "r",
    dt.FLOAT32: "f",
    dt.FLOAT64: "d",
}


class Operand(Enum):
    SHARED = auto()  # two arguments, an array and an index: the address of that element
    GLOBAL = auto()  # likewise
    TOTALS = auto()  # two arguments, a local float32 array and its constant length
    CONSTANT = auto()
    TENSOR_MAP = auto()

    @property
    def arguments(self) -> int:
        return 1 if self in (Operand.CONSTANT, Operand.TENSOR_MAP) else 2


class Registers(NamedTuple):
    """A tuple of numbers. A meaning sees it as an array with one column for each."""

    dtype: DType
    length: int


class Queue(NamedTuple):
    """A thread's asynchronous work of one kind, which ends in the order that it started."""

    awaited_by: str  # the instruction that waits for it, if there is one
    needs_fence: bool = True  # it sees ordinary stores to shared memory only after `fence_async`
    by_warp: bool = False  # the work is a whole warp's, so one lane's wait covers it


class Machine(Protocol):
    """What the simulator offers to a meaning. Data are bytes, with one row for each thread.

    A `place` is an element of an array, with its byte `addresses`.
    """

    thread_count: int

    def load(self, place: Any, nbytes: int) -> np.ndarray: ...
    def store(self, place: Any, data: np.ndarray) -> None: ...
    def read_async(self, queue: Queue, place: Any, addresses: Any, nbytes: int) -> np.ndarray: ...
    def read_async_if(self, queue: Queue, place: Any, nbytes: int, wanted: Any) -> np.ndarray: ...
    def write_async(self, when: Any, place: Any, data: np.ndarray) -> None: ...
    def totals(self, queue: Queue, place: Any, keep: Any, update: Callable[..., Any]) -> None: ...
    def commit(self, queue: Queue) -> None: ...
    def wait(self, queue: Queue, pending: int) -> None: ...
    def fence(self, what: Literal["shared", "totals"]) -> None: ...
    def set_registers(self, count: int, takes: bool) -> None: ...
    def barriers(self, place: Any, resetting: bool = False) -> Any: ...
    def arrive_remote(self, place: Any, ranks: np.ndarray) -> None: ...
    def arrive_in_cluster(self, relaxed: bool) -> None: ...
    def multicast(self, barrier: Any, target: Any, data: np.ndarray, masks: Any) -> None: ...
    def read_box(self, barriers: Any, tensor: Any, corner: np.ndarray) -> np.ndarray: ...
    def write_box(self, queue: Queue, tensor: Any, corner: np.ndarray, data: Any) -> None: ...
    def box_bytes(self, tensor: Any) -> int: ...


@dataclass(frozen=True)
class MachineInstruction:
    name: str
    ptx: Any  # text, or a function of the length of TOTALS
    operands: tuple[Any, ...]
    result: Any
    meaning: Callable[..., Any]
    least_cc: Capability
    is_exclusive: bool  # later compute capabilities lack it
    team: int  # this many neighbouring threads must run it together
    flops: Any  # for each thread; like `ptx`, it may depend on the length of TOTALS
    role: Role
    nbytes: int  # that each thread loads or copies

    def __str__(self) -> str:
        return self.name

    def objection(self, cc: Capability) -> str | None:
        """Why a GPU of this compute capability cannot run it."""
        if cc < self.least_cc:
            return f"{self.name} needs {sm_name(self.least_cc)} or later"
        if self.is_exclusive and cc != self.least_cc:
            return f"{self.name} exists only on {sm_name(self.least_cc)}"
        return None

    @property
    def polls(self) -> bool:
        return self.role == "poll"

    @property
    def is_asynchronous(self) -> bool:
        return self.role in ("asynchronous", "poll")

    @property
    def writes_first_operand(self) -> bool:
        return self.operands[:1] == (Operand.TENSOR_MAP,) and Operand.SHARED in self.operands

    def flops_for(self, constants: Sequence[Any]) -> int:
        """Given the value of each argument that is a constant."""
        return self.flops(constants[1]) if callable(self.flops) else self.flops

    def split(self, arguments: Sequence[Any]) -> list[tuple[Any, Sequence[Any]]] | None:
        """Each operand with its own arguments, or None if there are too many or too few."""
        parts, used = [], 0
        for operand in self.operands:
            count = operand.arguments if isinstance(operand, Operand) else 1
            parts.append((operand, arguments[used : used + count]))
            used += count
        return parts if used == len(arguments) else None


INSTRUCTIONS: dict[Any, MachineInstruction] = {}


def instruction(
    ptx: Any,
    *operands: Any,
    cc: Capability,
    is_exclusive: bool = False,
    result: Any = None,
    team: int = 1,
    flops: Any = 0,
    role: Role = "asynchronous",
    nbytes: int = VECTOR_BYTES,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a meaning into the function that kernels call. In `ptx`, results are numbered first."""

    def define(meaning: Callable[..., Any]) -> Callable[..., Any]:
        def in_kernels_only(*arguments: Any) -> Any:
            raise TypeError(f"{meaning.__name__} can only be called inside a kernel")

        for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(in_kernels_only, attribute, getattr(meaning, attribute))
        spec = MachineInstruction(
            meaning.__name__,
            ptx,
            operands,
            result,
            meaning,
            cc,
            is_exclusive,
            team,
            flops,
            role,
            nbytes,
        )
        INSTRUCTIONS[in_kernels_only] = spec
        _compiler.register(
            in_kernels_only,
            lambda types, *given: _result_type(spec, types, given),
            lambda call: _emit(spec, call),
        )
        return in_kernels_only

    return define


def _result_type(spec: MachineInstruction, types: Any, given: Sequence[Any]) -> Any:
    parts = spec.split(given)
    if parts is None or not all(_accepts(types, *part) for part in parts):
        return None
    if isinstance(spec.result, Registers):
        return types.UniTuple(_compiler.numba_type(spec.result.dtype), spec.result.length)
    return types.none if spec.result is None else _compiler.numba_type(spec.result)


def _accepts(types: Any, operand: Any, given: Sequence[Any]) -> bool:
    if operand in (Operand.SHARED, Operand.GLOBAL):
        return indexes_one_element(types, *given)
    if operand in (Operand.CONSTANT, Operand.TOTALS):
        return isinstance(given[-1], types.IntegerLiteral)
    if isinstance(operand, Registers):
        return isinstance(given[0], types.BaseTuple) and len(given[0]) == operand.length
    if operand is Operand.TENSOR_MAP:
        return bool(given[0].name == TENSOR_MAP_TYPE)
    return isinstance(given[0], types.Number | types.Boolean)


def _shared_address(builder: Any, pointer: Any) -> Any:
    generic = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    return builder.ptrtoint(builder.addrspacecast(generic, ir.IntType(8).as_pointer(3)), I32)


def _matrix_address(call: CallSite, at: int) -> Any:
    """Without the bits that name a block in its cluster. They are cleared once for the array."""
    builder = call.builder
    start, element = (_shared_address(builder, p) for p in (call.array(at).data, call.pointer(at)))
    return builder.sub(
        element, call.asm("and.b32 $0, $1, 0xFFFC0000;", "=r,r", [start], I32, pure=True)
    )


def _emit(spec: MachineInstruction, call: CallSite) -> Any:
    builder, context = call.builder, call.context
    inputs: list[tuple[str, Any]] = []
    cells: list[Any] = []
    for operand, (at, *_) in spec.split(range(len(call.values))) or ():
        if operand is Operand.SHARED and cells:  # beside totals, it is a matrix for `wgmma`
            inputs.append(("r", _matrix_address(call, at)))
        elif operand is Operand.SHARED:
            inputs.append(("r", _shared_address(builder, call.pointer(at))))
        elif operand in (Operand.GLOBAL, Operand.TENSOR_MAP):
            pointer = call.pointer(at) if operand is Operand.GLOBAL else call.values[at]
            inputs.append(("l", builder.ptrtoint(pointer, I64)))
        elif operand is Operand.CONSTANT:
            inputs.append(("n", I32(call.types[at].literal_value)))
        elif operand is Operand.TOTALS:
            cells = [
                builder.gep(call.array(at).data, [I64(n)])
                for n in range(call.types[at + 1].literal_value)
            ]
        elif isinstance(operand, Registers):
            wanted = _compiler.numba_type(operand.dtype)
            for kind, value in zip(call.types[at], call.items(at), strict=True):
                inputs.append(
                    (REGISTER_CLASSES[operand.dtype], context.cast(builder, value, kind, wanted))
                )
        else:
            inputs.append((REGISTER_CLASSES[operand], call.cast(at, operand)))

    # The totals are outputs, tied to inputs that follow all others.
    inputs += [(str(n), builder.load(cell)) for n, cell in enumerate(cells)]
    dtype, count = spec.result if isinstance(spec.result, Registers) else (spec.result, 1)
    outputs = [dt.FLOAT32] * len(cells) if dtype is None else [dtype] * count
    kinds = [context.get_value_type(_compiler.numba_type(output)) for output in outputs]
    constraints = [f"={REGISTER_CLASSES[output]}" for output in outputs] + [c for c, _ in inputs]
    constraints += [] if spec.role == "arithmetic" else ["~{memory}"]
    text = spec.ptx(len(cells)) if callable(spec.ptx) else spec.ptx
    result = ir.LiteralStructType(kinds) if len(kinds) > 1 else kinds[0] if kinds else None
    value = call.asm(text, ",".join(constraints), [v for _, v in inputs], result)
    if len(kinds) <= 1:
        return value
    values = [builder.extract_value(value, n) for n in range(len(kinds))]
    for cell, total in zip(cells, values, strict=False):
        builder.store(total, cell)
    return None if cells else call.pack(values)
