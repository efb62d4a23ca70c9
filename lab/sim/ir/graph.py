"""Functions as basic blocks in source order. A value has one name, and is set in one place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lab.sim.ir.opcodes import Declaration, Op, Scope
from lab.sim.ir.sites import Remark, Site
from lab.sim.ir.types import Type


@dataclass(eq=False)
class Instruction:
    """`target = callee(*arguments)`. The last arguments are passed under `keywords`.

    Before types are known, the callee is a Python object or one of the markers below. Afterwards
    it is an Operation or a Function.
    """

    target: str
    callee: Any
    arguments: tuple[str, ...]
    site: Site
    keywords: tuple[str, ...] = ()

    @property
    def op(self) -> Op | None:
        return getattr(self.callee, "op", None)


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any


COPY = "copy"  # an assignment, which SSA form removes
CALL = "call"  # the first argument is the function
STAR = "*"  # as a keyword: the argument is a tuple to spread


@dataclass(eq=False)
class Loop:
    site: Site
    last_line: int
    open_ended: bool  # a while loop, or one that can be left early
    assigned: set[str] = field(default_factory=set)
    reads_memory: bool = False
    polls: bool = False
    needs_team: bool = False
    # The values carried from round to round that decide when it ends, apart from plain counters.
    deciding: tuple[str, ...] = ()
    ends_by: set[str] = field(default_factory=set)  # "memory" or "votes", if they decide it too


@dataclass(eq=False)
class Edge:
    """Sets the target's parameters. An argument is None where the variable is unassigned."""

    target: "Block"
    arguments: tuple[str | None, ...] = ()
    assigned_at: dict[str | None, Site] = field(default_factory=dict)  # by parameter, for errors

    def moves(self) -> list[tuple[str, str]]:
        """(argument, parameter) pairs."""
        pairs = zip(self.arguments, self.target.parameters, strict=True)
        return [(argument, parameter) for argument, parameter in pairs if argument]


@dataclass(eq=False)
class Jump:
    edge: Edge
    repeats: Loop | None = None


@dataclass(eq=False)
class Branch:
    condition: str
    yes: Edge
    no: Edge
    site: Site
    is_unrolled: bool = False  # a GPU's compiler decides it, so no thread does


@dataclass(eq=False)
class Return:
    value: str | None
    site: Site


@dataclass(eq=False)
class Raise:
    exception: BaseException
    site: Site


@dataclass(eq=False)
class Suspend:
    """An instruction that needs the scheduler: a device function, a barrier, a warp operation."""

    instruction: Instruction
    edge: Edge


Terminator: TypeAlias = Jump | Branch | Return | Raise | Suspend


@dataclass(eq=False)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    terminator: Terminator | None = None
    parameters: tuple[str, ...] = ()
    starts: Loop | None = None

    @property
    def edges(self) -> tuple[Edge, ...]:
        match self.terminator:
            case Jump(edge) | Suspend(_, edge):
                return (edge,)
            case Branch(_, yes, no):
                return yes, no
        return ()

    def all_instructions(self) -> Iterator[Instruction]:
        yield from self.instructions
        if isinstance(self.terminator, Suspend):
            yield self.terminator.instruction

    def read_at_end(self) -> set[str]:
        """The names that the branch condition, the return value and the edges read."""
        names = {name for edge in self.edges for name in edge.arguments}
        match self.terminator:
            case Branch(name) | Return(name):
                names.add(name)
        return {name for name in names if name is not None}


@dataclass(eq=False)
class Function:
    """A kernel or device function, specialised for the types of its arguments."""

    site: Site
    parameters: dict[str, Type]
    result: Type | None = None
    blocks: list[Block] = field(default_factory=list)  # empty while it is being compiled
    remarks: list[tuple[Site, Remark]] = field(default_factory=list)
    code: Any = None  # what the executor has lowered it to

    @property
    def operands(self) -> tuple[Type, ...]:
        return tuple(self.parameters.values())


@dataclass(frozen=True)
class Program:
    """A compiled kernel, and what a launch must know about it."""

    kernel: Function
    written: tuple[bool, ...]  # for each argument
    outer_arrays: tuple[Any, ...]
    declarations: dict[Declaration, Site]
    ops: frozenset[Op]
    operations: int  # how many it has, with those of the functions that it calls
    barriers: frozenset[Scope]
    instructions: frozenset[Any]  # of lab.intrinsics
    polls: bool
    listening_atomics: frozenset[Site]  # those whose result is used
    gathers: frozenset[Site]  # accesses whose indices each thread has loaded for itself
    has_uneven_loops: bool  # such an access is in a loop, which may go on for a few threads only
    remarks: tuple[tuple[Site, Remark], ...]
    cluster: int  # blocks
    needs_clusters: Site | None  # the first operation that a GPU without them lacks

    @property
    def is_asynchronous(self) -> bool:
        return any(instruction.is_asynchronous for instruction in self.instructions)

    def declared_bytes(self, space: str) -> int:
        return sum(d.nbytes for d in self.declarations if d.space == space)
