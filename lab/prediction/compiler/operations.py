"""What each opcode of the typed IR becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.intrinsics.instruction import MachineInstruction, Operand, Registers
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.prediction.compiler import arrays
from lab.prediction.compiler.arrays import Window
from lab.prediction.compiler.builder import Optimiser, limits
from lab.prediction.compiler.code import ALLOCATION_BITS, Kind, Node, Reach, Region, split
from lab.sim.ir import types
from lab.sim.ir.opcodes import Category, Declaration, Op, Operation, OuterArray, Scope, Space

SPACES: tuple[Space, ...] = ("global", "shared", "local", "constant")
FIRST_DECLARED = 1 << 10  # arguments take the allocations below it
_MOST_PROMOTED = 1024  # elements of a local array that the compiler tries to keep in registers
_STORES_LOOKED_PAST = 32


class NeedsMemoryError(Exception):
    """A local array has an index that is not a constant, so it cannot live in registers."""


@dataclass(slots=True)
class Path:
    """What is known along one way through the code."""

    region: Region
    names: dict[str, Any]
    writes: dict[Space, Node]  # the latest of each space
    cells: dict[int, Node] = field(default_factory=dict)  # local arrays in registers, by address
    lows: dict[Node, float] = field(default_factory=dict)
    condition: Node | None = None  # it leaves `region` if this equals `when`
    when: bool = True


class Operations:
    def __init__(self, builder: Optimiser, in_memory: set[Declaration]) -> None:
        self.b, self.in_memory = builder, in_memory
        self.numbers: dict[Any, int] = {}
        self.declared: dict[int, tuple[Space, int | None]] = {}
        self.outer_arrays: dict[int, Any] = {}
        self.promoted: dict[int | None, Declaration] = {}

    def evaluate(self, operation: Operation, args: list[Any], path: Path) -> Any:
        b, op, detail = self.b, operation.op, operation.attribute
        if op is Op.FLOOR_DIVIDE and path.lows.get(args[0], -1) >= 0 and args[1].is_constant:
            divisor = int(args[1].value)
            if args[1].dtype == dt.INT64 and divisor > 0 and divisor.bit_count() == 1:
                return b.on_integers(Op.SHIFT_RIGHT, args[0], b.integer(divisor.bit_length() - 1))
        if op.category is Category.ARITHMETIC and op is not Op.SELECT and op is not Op.PICK:
            return b.apply(operation, *args)
        if op.category is Category.MEMORY:
            return self._memory(operation, args, path)
        if op.category is Category.TEAM:
            return self._team(operation, args, path)
        match op:
            case Op.CONSTANT:
                return self._constant(detail)
            case Op.UNROLL:
                return b.integer(0)
            case Op.TUPLE:
                return tuple(args)
            case Op.ITEM:
                return args[0] and args[0][detail]
            case Op.SELECT:
                return self._either(*args)
            case Op.PICK:
                return self._pick(args[0], b.widened(args[1]))
            case Op.REGISTER:
                varies = detail[0] not in ("blockIdx", "blockDim", "gridDim", "gridsize", "rank")
                low, high = limits(operation.dtype)
                known = {"varies": varies, "low": low, "high": high}
                return b.once("register", operation.dtype, detail=detail, **known)
            case Op.SHAPE:
                return args[0].shape[detail]
            case Op.STRIDE:
                return args[0].strides[detail]
            case Op.TRANSPOSE:
                shape, strides = (
                    [of[n] for n in detail] for of in (args[0].shape, args[0].strides)
                )
                return replace(args[0], shape=(*shape,), strides=(*strides,))
            case Op.FIELD:
                return arrays.field(b, args[0], detail, operation.dtype)
            case Op.SUBSCRIPT:
                return arrays.subscript(b, args[0], detail, args[1:], path.lows)
            case Op.RESHAPE:
                return arrays.reshaped(b, args[0], args[1:])
            case Op.REINTERPRET:
                return arrays.reinterpreted(b, args[0], operation.dtype)
            case Op.REMOTE:
                return arrays.remote(b, args[0], args[1])
            case Op.DECLARE:
                return self._declare(detail, path)
            case Op.CONSTANT_ARRAY:
                return self._outer(detail)
        return None

    def _constant(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._constant, value))
        return self.b.constant(value[()]) if isinstance(value, np.generic | np.ndarray) else None

    def _either(self, condition: Node, yes: Any, no: Any) -> Any:
        return arrays.zipped([yes, no], lambda *two: self.b.select(condition, two[0], two[-1]))

    def _pick(self, items: Sequence[Any], index: Node) -> Any:
        if index.is_constant:
            return items[int(index.value) % len(items)]
        chosen = items[-1]
        for number, item in enumerate(items[:-1]):
            is_it = self.b.on_integers(Op.COMPARE, index, self.b.integer(number), detail="eq")
            chosen = self._either(is_it, item, chosen)
        return chosen

    def _window(self, key: Any, space: Space, dtype: Any, shape: Sequence[Node]) -> Window:
        home = self.numbers.setdefault(key, FIRST_DECLARED + len(self.numbers))
        strides = arrays.dense_strides(self.b, shape, dtype.itemsize)
        return Window(
            space, home, dtype, self.b.integer(home << ALLOCATION_BITS), (*shape,), strides
        )

    def _outer(self, outer: OuterArray) -> Window:
        data = getattr(outer.data, "elements", outer.data)
        space: Space = "constant" if data is outer.data else "global"
        window = self._window(id(data), space, data.dtype, [*map(self.b.integer, data.shape)])
        self.outer_arrays[self.numbers[id(data)]] = np.ascontiguousarray(data)
        return window

    def _declare(self, declaration: Declaration, path: Path) -> Window:
        b, dtype, space = self.b, declaration.dtype, declaration.space
        shape = [b.integer(extent) for extent in declaration.shape]
        key: Any = declaration if shape else "dynamic"
        if not shape:
            nbytes = b.once("register", dt.INT64, detail=("shared bytes", 0), low=0, high=2**20)
            shape = [b.on_integers(Op.FLOOR_DIVIDE, nbytes, b.integer(dtype.itemsize))]
        window = self._window(key, space, dtype, shape)
        is_small = prod(declaration.shape) <= _MOST_PROMOTED and not dtype.names
        if space == "local" and is_small and declaration not in self.in_memory:
            self.promoted[window.home] = declaration
            start, nothing = int(window.address.value), b.constant(np.zeros((), dtype)[()])
            cells = range(start, start + declaration.nbytes, dtype.itemsize)
            path.cells.update(dict.fromkeys(cells, nothing))
        else:
            self.declared[self.numbers[key]] = space, declaration.nbytes or None
        return window

    def _address(self, array: Window, indices: Sequence[Node], path: Path | None) -> Node:
        """Intrinsics give no path, since they do not wrap negative indices."""
        positions = [
            arrays.wrapped(self.b, index, extent, path.lows) if path else self.b.widened(index)
            for index, extent in zip(indices, array.shape, strict=True)
        ]
        return arrays.address_of(
            self.b, array.address, [*zip(positions, array.strides, strict=True)]
        )

    def _memory(self, operation: Operation, args: list[Any], path: Path) -> Any:
        b, op = self.b, operation.op
        if op in (Op.FENCE, Op.PRINT):
            return self._fence("fence", path, op=op, detail=operation.attribute)
        array, rank = args[0], len(args[0].shape)
        is_vector = op in (Op.LOAD_VECTOR, Op.STORE_VECTOR)
        address = self._address(array, args[1 : rank + 1], None if is_vector else path)
        count, size = operation.attribute if is_vector else 1, array.dtype.itemsize
        values = args[-1] if op is Op.STORE_VECTOR else args[rank + 1 :]
        if array.space == "local" and array.home not in self.declared:
            loaded = self._in_registers(array, address, count, values, path)
            return loaded if is_vector else loaded[0]
        each, loaded = min(count, max(VECTOR_BYTES // size, 1)), ()
        for first in range(0, count, each):
            at = b.add(address, b.integer(first * size))
            place = Reach(array.space, array.home, each * size, each, is_remote=array.is_remote)
            if op in (Op.LOAD, Op.LOAD_VECTOR):
                loaded += self._load(array.dtype, at, place, path)
                continue
            is_atomic = op is Op.ATOMIC
            node = path.writes[array.space] = b.emit(
                "atomic" if is_atomic else "store",
                array.dtype,
                at,
                *(values if is_atomic else values[first : first + each]),
                detail=operation.attribute if is_atomic else None,
                place=place,
                after=path.writes[array.space],
                varies=True,
            )
            loaded = (node,)
        return loaded if is_vector else loaded[0]

    def _in_registers(
        self, array: Window, address: Node, count: int, values: Sequence[Node], path: Path
    ) -> tuple[Node, ...]:
        declaration = self.promoted.get(array.home)
        if declaration is None:
            raise NeedsMemoryError(*self.promoted.values())
        if not address.is_constant or array.dtype != declaration.dtype:
            raise NeedsMemoryError(declaration)
        cells = [int(address.value) + n * array.dtype.itemsize for n in range(count)]
        path.cells.update(zip(cells, values, strict=False))
        return tuple(path.cells.get(cell) or self._zero(array.dtype) for cell in cells)

    def zero(self, type_: types.Type) -> Any:
        if isinstance(type_, types.Tuple | types.Compound):
            return tuple(map(self.zero, type_.items))
        return self._zero(type_.dtype) if isinstance(type_, types.Number) else None

    @staticmethod
    def home_of(address: int) -> int:
        return address >> ALLOCATION_BITS

    def _zero(self, dtype: Any) -> Node:
        return self.b.constant(np.zeros((), dtype)[()])

    def _load(self, dtype: Any, address: Node, place: Reach, path: Path) -> tuple[Node, ...]:
        """It may pass the stores that are sure to lie elsewhere, or take the value of one."""
        after, (base, offset) = path.writes[place.space], split(address)
        for _ in range(_STORES_LOOKED_PAST):
            if after.kind != "store" or not after.place or not after.after:
                break
            other, start = split(after.args[0])
            if after.args[0] is address and (after.dtype, after.place.count) == (
                dtype,
                place.count,
            ):
                return after.args[1:]
            apart = other is base and not -after.place.nbytes < start - offset < place.nbytes
            homes = {place.home, after.place.home}
            if not apart and (place.space == "global" or None in homes or len(homes) == 1):
                break
            after = after.after
        low, high = limits(dtype)
        known = {"place": place, "after": after, "low": low, "high": high}
        node = self.b.once("load", dtype, address, detail=place.count, **known)
        return (node,) if place.count == 1 else self.b.items(node, [dtype] * place.count)

    def _fence(self, kind: Kind, path: Path, *args: Node, dtype: Any = None, **fields: Any) -> Node:
        node = self.b.emit(kind, dtype, *args, **fields)
        path.writes = {**path.writes, "global": node, "shared": node}
        return node

    def _team(self, operation: Operation, args: list[Any], path: Path) -> Any:
        op, detail, dtype = operation.op, operation.attribute, operation.dtype
        if op is Op.INSTRUCTION:
            return self._intrinsic(operation, detail, args, path)
        if op is Op.BARRIER_VOTE or (op is Op.BARRIER and detail is not Scope.WARP):
            return self._fence("barrier", path, *args, dtype=dtype, op=op, detail=detail)
        if op in (Op.BARRIER, Op.SLEEP):
            return self._fence("fence", path, op=op, detail=detail)
        node = self.b.emit("exchange", dtype, *args[1:], op=op, detail=detail, varies=True)
        return node if dtype is not None else self.b.items(node, [dt.INT32, dt.BOOL])

    def _intrinsic(
        self, operation: Operation, spec: MachineInstruction, args: list[Any], path: Path
    ) -> Any:
        b, inputs, given = self.b, list[Node](), dict[Any, Any]()
        for operand, values in spec.split(args) or ():
            if operand in (Operand.SHARED, Operand.GLOBAL):
                inputs.append(self._address(*values, path=None))  # type: ignore[misc]
                given.setdefault(operand, (values[0], inputs[-1]))
            elif operand is Operand.TOTALS:
                length = int(values[1].value)
                if values[0].home in self.promoted:
                    inputs += self._in_registers(values[0], values[0].address, length, (), path)
                given[operand] = values[0], length
            else:
                given[operand] = values[0]
                if operand is not Operand.TENSOR_MAP:
                    inputs += values[0] if isinstance(operand, Registers) else values
        many = isinstance(spec.result, Registers)
        dtypes = [spec.result.dtype] * spec.result.length if many else []
        if spec.operands == (Operand.TENSOR_MAP,):  # a prefetch
            return None
        if spec.name == "cluster_arrive":  # it waits until the thread's stores are out
            self._fence("fence", path, op=Op.FENCE, detail=Scope.CLUSTER)
        if spec.role == "load":
            array, address = given[Operand.SHARED]
            return self._load(dt.UINT32, address, Reach("shared", array.home, 16, 4), path)
        if spec.role == "store":
            place = Reach("shared", given[Operand.SHARED][0].home, 16, 4)
            known = {"place": place, "after": path.writes["shared"], "varies": True}
            path.writes["shared"] = b.emit("store", dt.UINT32, *inputs, **known)
            return None
        if spec.name == "elect_one":
            lane = b.once("register", dt.INT64, detail=("laneid", 0), varies=True, low=0, high=31)
            is_first = b.on_integers(Op.COMPARE, lane, b.integer(0), detail="eq")
            return b.select(is_first, b.constant(np.uint32(1)), b.constant(np.uint32(0)))
        if spec.role == "arithmetic":
            detail = Intrinsic(spec, operation.flops)
            return b.items(b.emit("intrinsic", None, *inputs, detail=detail, varies=True), dtypes)
        if Operand.GLOBAL in given:  # a copy: a load and a store that nobody waits for
            for kind, operand in (("load", Operand.GLOBAL), ("store", Operand.SHARED)):
                array, address = given[operand]
                place = Reach(array.space, array.home, spec.nbytes, is_background=True)
                b.emit(kind, None, address, place=place, varies=True)  # type: ignore[arg-type]
            return None
        if tensor := given.get(Operand.TENSOR_MAP):
            (array, rows), corner = tensor, given[Registers(dt.INT32, 3)]
            place = Reach("global", array.home, VECTOR_BYTES, is_background=True)
            receivers = given.get(dt.UINT32, b.integer(1))  # a bit for each block
            box = *map(b.widened, (*corner, rows)), *array.shape, *array.strides, receivers
            direction: Kind = "store" if spec.writes_first_operand else "load"
            b.emit(direction, array.dtype, array.address, *box, detail="box", place=place)
            return None
        depth = 1
        if pending := given.get(Operand.CONSTANT):
            depth = int(pending.value) + 1
        elif spec.polls and (barriers := given[Operand.SHARED][0].shape[0]).is_constant:
            depth = int(barriers.value)
        node = self._fence(
            "intrinsic", path, *inputs, detail=Intrinsic(spec, operation.flops, depth)
        )
        totals, length = given.get(Operand.TOTALS, (None, 0))
        if totals and totals.home in self.promoted:
            self._in_registers(
                totals, totals.address, length, b.items(node, [dt.FLOAT32] * length), path
            )
        # The wait is priced, so the test itself may as well succeed at once.
        return b.constant(np.uint32(1)) if operation.result != types.NONE else None


@dataclass(frozen=True)
class Intrinsic:
    spec: MachineInstruction
    flops: int  # for each thread
    depth: int = 1  # of a wait: how many rounds ahead its copies were started

    @property
    def awaits_copy(self) -> bool:
        return self.spec.polls or self.spec.name == "copy_wait"
