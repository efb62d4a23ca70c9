"""A kernel as a GPU runs it: calls inlined, short loops unrolled, and subscripts as arithmetic."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple, TypeAlias

from lab.sim.ir.opcodes import Op, Space
from lab.sim.ir.sites import Site

# An address is the number of an allocation, shifted by this, plus an offset in bytes.
ALLOCATION_BITS = 48
# In the shared memory of a cluster, the offset has one more than the rank, shifted by this.
RANK_BITS = 32

Kind: TypeAlias = Literal[
    "constant",
    "argument",  # `detail` is its place among the launch's numbers
    "register",  # threadIdx and its kin
    "merge",  # set by the edges that lead to its region
    "arithmetic",
    "wrap",  # (index, extent): a negative index counts from the end
    "address",  # (address, index, stride)
    "item",  # of a result that has several
    "load",
    "store",
    "atomic",
    "barrier",
    "fence",
    "exchange",  # a shuffle or a vote
    "intrinsic",
    "memory",  # the state of memory where paths meet
]
ACCESSES = ("load", "store", "atomic")


class Cost(NamedTuple):
    """Warp instructions by pipe."""

    integer: float = 0
    float32: float = 0
    float64: float = 0
    special: float = 0
    conversion: float = 0
    memory: float = 0
    control: float = 0
    multiply: float = 0  # integers again; the compiler also gives this pipe carries and moves


@dataclass(eq=False, repr=False, slots=True)
class Reach:
    """What an access reaches. `home` is the allocation, if it can be only one."""

    space: Space
    home: int | None
    nbytes: int  # for each thread; zero once a neighbouring access has taken it over
    count: int = 1
    is_background: bool = False  # the thread does not wait for it
    is_remote: bool = False  # in another block's shared memory


@dataclass(eq=False, repr=False, slots=True)
class Node:
    kind: Kind
    dtype: Any
    args: tuple["Node", ...]
    region: "Region"
    site: Site
    op: Op | None = None
    detail: Any = None
    run: Callable[..., Any] | None = None
    value: Any = None  # of a constant
    low: float = -inf  # what the compiler can prove of an integer
    high: float = inf
    zeros: int = 0  # how many of its lowest bits are zero
    varies: bool = False  # between the lanes of a warp
    is_wide: bool = False  # its upper 32 bits are needed
    is_free: bool = False  # its work is charged elsewhere
    place: Reach | None = None
    after: "Node | None" = None  # the latest write or barrier that an access must follow
    cost: Cost = Cost()  # noqa: RUF009

    @property
    def is_global(self) -> bool:
        return self.place is not None and self.place.space == "global"

    @property
    def is_background(self) -> bool:
        return self.place is not None and self.place.is_background

    @property
    def may_jump(self) -> bool:
        """Around the rare cases of a division or a function, or for a warp that has parted."""
        return self.kind == "exchange" or (self.kind == "arithmetic" and self.cost.control >= 3)

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"


@dataclass(eq=False, repr=False, slots=True)
class Link:
    """Taken by the threads whose `condition` equals `when`."""

    target: "Region"
    condition: Node | None
    when: bool
    moves: list[tuple[Node, Node]] = field(default_factory=list)  # (merge, value)


@dataclass(eq=False, repr=False, slots=True)
class Region:
    """Instructions that run one after another, with no branch between them."""

    number: int
    loop: "RolledLoop | None"
    dominators: int  # a bit for each region that every thread here has passed
    nodes: list[Node] = field(default_factory=list)
    edges: list[Link] = field(default_factory=list)
    is_predicated: bool = False  # no jump leads around it; the lanes that skip it are switched off


@dataclass(eq=False, repr=False)
class RolledLoop:
    """One that is left after unrolling. Its regions are those from `first` to `last`."""

    site: Site
    outer: "RolledLoop | None"
    first: int
    is_open_ended: bool
    last: int = 0
    carried: dict[Node, tuple[Node, Node]] = field(default_factory=dict)  # first and next values
    counters: list[Node] = field(default_factory=list)  # those that move by a fixed step
    bound: tuple[Node, Node] | None = None  # a counter, and the limit that ends the loop
    creeping: list[Node] = field(default_factory=list)  # counters that need not move each round
    is_range: bool = False
    may_unroll: bool = False  # a loop over an array's elements never is
    unroll: int = 1


@dataclass(eq=False, repr=False)
class FlatKernel:
    site: Site
    regions: list[Region]
    loops: list[RolledLoop]
    declared: dict[int, tuple[Space, int | None]]  # by allocation: its bytes, unless dynamic
    outer_arrays: dict[int, Any]
    registers: int = 0  # that it would take if it could have any number
    held_registers: int = 0  # those among them that cannot be computed again

    def nodes(self, loop: RolledLoop | None = None) -> Iterator[Node]:
        regions = self.regions[loop.first : loop.last + 1] if loop else self.regions
        return (node for region in regions for node in region.nodes)

    def needed_for(self, roots: Iterable[Node]) -> set[Node]:
        found, pending = set[Node](), list(roots)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += node.args
        return found

    def conditions(self) -> list[Node]:
        return [e.condition for region in self.regions for e in region.edges if e.condition]


def is_inside(node: Node, loop: RolledLoop) -> bool:
    return loop.first <= node.region.number <= loop.last


def split(node: Node) -> tuple[Node | None, int]:
    """An integer as a variable part and a constant."""
    if node.kind == "constant":
        return None, int(node.value)
    if node.op is Op.ADD and node.detail == "offset":
        return node.args[0], int(node.args[1].value)
    return node, 0
