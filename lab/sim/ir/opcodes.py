"""Every operation that a compiled kernel is made of. A comment names an opcode's attribute."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from math import prod
from typing import Any, Literal, TypeAlias

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.sim.ir.types import Type, refers_to_memory

Space: TypeAlias = Literal["global", "shared", "local", "constant"]


class Scope(IntEnum):
    """A team of threads. Each lies inside the next."""

    WARP = 0
    NAMED = 1  # the warps of a block that meet at one of its numbered barriers
    BLOCK = 2
    CLUSTER = 3
    GRID = 4


class Category(Enum):
    VALUE = auto()  # names a value, and costs a GPU nothing
    ARITHMETIC = auto()
    LAYOUT = auto()  # reads where a thread or an array is
    VIEW = auto()  # makes an array, and may be refused or reported
    MEMORY = auto()
    TEAM = auto()  # involves other threads
    MARKER = auto()  # for the simulator alone


class Op(Enum):
    def __init__(self, category: Category, _: int) -> None:
        self.category = category

    CONSTANT = Category.VALUE, auto()  # the value
    CONSTANT_ARRAY = Category.VALUE, auto()  # an OuterArray
    TUPLE = Category.VALUE, auto()
    ITEM = Category.VALUE, auto()  # its position in the tuple
    UNROLL = Category.VALUE, auto()  # no attribute: the zero that an unrolled loop counts from

    CONVERT = Category.ARITHMETIC, auto()  # "cast" if the source spells it out
    BITCAST = Category.ARITHMETIC, auto()
    ADD = Category.ARITHMETIC, auto()  # for these three, "rn" forbids fusing
    SUBTRACT = Category.ARITHMETIC, auto()
    MULTIPLY = Category.ARITHMETIC, auto()
    FMA = Category.ARITHMETIC, auto()  # the signs of the product and the addend, such as "+-"
    DIVIDE = Category.ARITHMETIC, auto()
    FLOOR_DIVIDE = Category.ARITHMETIC, auto()
    MODULO = Category.ARITHMETIC, auto()
    POWER = Category.ARITHMETIC, auto()
    NEGATE = Category.ARITHMETIC, auto()
    ABSOLUTE = Category.ARITHMETIC, auto()
    MINIMUM = Category.ARITHMETIC, auto()  # these two prefer a number to NaN
    MAXIMUM = Category.ARITHMETIC, auto()
    AND = Category.ARITHMETIC, auto()
    OR = Category.ARITHMETIC, auto()
    XOR = Category.ARITHMETIC, auto()
    NOT = Category.ARITHMETIC, auto()
    SHIFT_LEFT = Category.ARITHMETIC, auto()
    SHIFT_RIGHT = Category.ARITHMETIC, auto()
    COMPARE = Category.ARITHMETIC, auto()  # "lt", "le", "gt", "ge", "eq" or "ne"
    SELECT = Category.ARITHMETIC, auto()
    PICK = Category.ARITHMETIC, auto()  # no attribute: a tuple's item, by a run-time index
    COMPLEX = Category.ARITHMETIC, auto()
    PART = Category.ARITHMETIC, auto()  # "real" or "imag"
    MATH = Category.ARITHMETIC, auto()  # the function's name
    BITS = Category.ARITHMETIC, auto()  # likewise, for functions of integers
    UFUNC = Category.ARITHMETIC, auto()  # NumPy's ufunc
    PTX = Category.ARITHMETIC, auto()  # a ScalarInstruction of lab.intrinsics

    REGISTER = Category.LAYOUT, auto()  # (name, axis), such as ("threadIdx", 0)
    SHAPE = Category.LAYOUT, auto()  # the axis
    STRIDE = Category.LAYOUT, auto()  # the axis
    TRANSPOSE = Category.LAYOUT, auto()  # the order of the axes
    FIELD = Category.LAYOUT, auto()  # its name; a complex number has "real" and "imag"

    DECLARE = Category.VIEW, auto()  # a Declaration
    SUBSCRIPT = Category.VIEW, auto()  # for each part: "index", "slice", "whole" or "new"
    RESHAPE = Category.VIEW, auto()
    REINTERPRET = Category.VIEW, auto()
    REMOTE = Category.VIEW, auto()  # no attribute: a shared array in the block of a rank

    # The array comes first, then an index for each axis, then any values.
    LOAD = Category.MEMORY, auto()
    STORE = Category.MEMORY, auto()
    LOAD_VECTOR = Category.MEMORY, auto()  # the number of elements
    STORE_VECTOR = Category.MEMORY, auto()  # likewise
    ATOMIC = Category.MEMORY, auto()  # its name in cuda.atomic
    FENCE = Category.MEMORY, auto()  # its Scope
    PRINT = Category.MEMORY, auto()

    BARRIER = Category.TEAM, auto()  # its Scope; a cluster's threads have arrived before
    BARRIER_VOTE = Category.TEAM, auto()  # "count", "or" or "and"
    SHUFFLE = Category.TEAM, auto()  # "index", "up", "down" or "xor"
    VOTE = Category.TEAM, auto()  # "ballot", "any", "all" or "eq"
    MATCH = Category.TEAM, auto()  # "any" or "all"
    ACTIVE_MASK = Category.TEAM, auto()
    SLEEP = Category.TEAM, auto()
    INSTRUCTION = Category.TEAM, auto()  # a MachineInstruction of lab.intrinsics

    CLUSTER_DIMS = Category.MARKER, auto()  # the blocks in a cluster
    EXPECT_ROUNDS = Category.MARKER, auto()
    REQUIRE = Category.MARKER, auto()  # why the kernel is refused if the operand is false
    CHECK_CONSTANT_SIZE = Category.MARKER, auto()
    CHECK_TUPLE_INDEX = Category.MARKER, auto()  # the tuple's length
    CHECK_ASSIGNED = Category.MARKER, auto()
    STATEMENT = Category.MARKER, auto()  # these two appear only in a traced kernel
    ASSIGNED = Category.MARKER, auto()


@dataclass(frozen=True, eq=False)
class Declaration:
    """A `cuda.shared.array` or `cuda.local.array` in the source. No shape means dynamic."""

    space: Space
    dtype: DType
    shape: tuple[int, ...]
    alignment: int

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize if self.shape else 0

    def __str__(self) -> str:
        return f"{self.space} {self.shape or 'dynamic'}"


@dataclass(frozen=True, eq=False)
class OuterArray:
    """An array that the kernel names from outside: a copy of a host array, or a device array."""

    name: str
    data: Any

    def __str__(self) -> str:
        return self.name


_PURE = (Category.VALUE, Category.ARITHMETIC, Category.LAYOUT)
_ONE_FLOP = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.FLOOR_DIVIDE, Op.MODULO, Op.POWER)
_REAL_FLOPS = dict.fromkeys((*_ONE_FLOP, Op.MATH, Op.UFUNC), 1) | {Op.FMA: 2}
_COMPLEX_FLOPS = {Op.ADD: 2, Op.SUBTRACT: 2, Op.MULTIPLY: 6, Op.DIVIDE: 9, Op.POWER: 6, Op.MATH: 6}
_MEETINGS = dict.fromkeys((Op.SHUFFLE, Op.VOTE, Op.MATCH), Scope.WARP)
_MEETINGS[Op.BARRIER_VOTE] = Scope.BLOCK


@dataclass(frozen=True)
class Operation:
    """An opcode for given types."""

    op: Op
    result: Type
    operands: tuple[Type, ...] = ()
    attribute: Any = None
    from_cast: bool = False  # of a constant: the source chose float64

    @property
    def dtype(self) -> Any:
        """That of the result, if it has one."""
        return getattr(self.result, "dtype", None)

    @property
    def is_pure(self) -> bool:
        """Whether it may be dropped if unused, or done once if repeated."""
        return self.op.category in _PURE and not self.splits_threads

    @property
    def splits_threads(self) -> bool:
        """Threads that pick different arrays from a tuple cannot go on together."""
        return self.op is Op.PICK and refers_to_memory(self.result)

    @property
    def scope(self) -> Scope | None:
        """The threads that must wait for each other here."""
        return self.attribute if self.op is Op.BARRIER else _MEETINGS.get(self.op)

    @property
    def polls(self) -> bool:
        """Whether a loop around it may be waiting for another thread."""
        if self.op is Op.INSTRUCTION:
            return self.attribute.polls
        return self.op in (Op.ATOMIC, Op.FENCE, Op.SLEEP)

    @property
    def writes(self) -> bool:
        """Whether it writes through its first operand."""
        if self.op is Op.INSTRUCTION:
            return self.attribute.writes_first_operand
        return self.op in (Op.STORE, Op.STORE_VECTOR, Op.ATOMIC)

    @property
    def flops(self) -> int:
        """For each thread."""
        if self.op is Op.INSTRUCTION:
            return self.attribute.flops_for([getattr(t, "literal", None) for t in self.operands])
        if self.op is Op.PTX:
            return self.attribute.flops
        if self.dtype is None or self.dtype not in (*dt.FLOATS, *dt.COMPLEXES):
            return 0
        return (_REAL_FLOPS if self.dtype in dt.FLOATS else _COMPLEX_FLOPS).get(self.op, 0)
