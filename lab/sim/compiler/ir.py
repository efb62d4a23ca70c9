"""The intermediate form: basic blocks in source order, whose instructions are all calls."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lab.sim.source import Site


@dataclass(eq=False)
class Instruction:
    """`target = callee(*arguments)`. The last arguments are passed under `keywords`.

    The front end's callee is a Python object or one of the markers below. Inference replaces
    it with an Operation or a typed Function.
    """

    target: str
    callee: Any
    arguments: tuple[str, ...]
    site: Site
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any


COPY = "copy"  # an assignment, which SSA form removes
CALL = "call"  # the first argument is the function
STAR = "*"  # as a keyword: the argument is a tuple to spread


@dataclass(eq=False)
class Loop:
    site: Site
    open_ended: bool  # a while loop, or one that can be left early
    assigned: set[str] = field(default_factory=set)
    reads_memory: bool = False
    polls: bool = False


@dataclass(eq=False)
class Edge:
    """Sets the target's parameters. An argument is None where the variable is unassigned."""

    target: "Block"
    arguments: tuple[str | None, ...] = ()
    assigned_at: dict[str | None, Site] = field(default_factory=dict)  # by parameter, for errors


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
    ends: Loop | None = None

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


def instructions_of(blocks: Iterable[Block]) -> Iterator[Instruction]:
    return (instruction for block in blocks for instruction in block.all_instructions())


def live_names(blocks: Sequence[Block]) -> dict[Block, set[str]]:
    """For each block, the names that are needed once its parameters have been set."""
    live: dict[Block, set[str]] = {block: set() for block in blocks}
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            names = block.read_at_end()
            for edge in block.edges:
                names |= live[edge.target].difference(edge.target.parameters)
            for instruction in reversed([*block.all_instructions()]):
                names.discard(instruction.target)
                names.update(instruction.arguments)
            changed |= names != live[block]
            live[block] = names
    return live


def derived_from(
    seeds: Iterable[str], blocks: Sequence[Block], passes_on: Callable[[Instruction], bool]
) -> set[str]:
    """The seeds, and every name that they flow into along edges and the chosen instructions."""
    flows = [(i.arguments, i.target) for i in instructions_of(blocks) if passes_on(i)]
    for block in blocks:
        for edge in block.edges:
            pairs = zip(edge.arguments, edge.target.parameters, strict=True)
            flows += [((source,), target) for source, target in pairs if source]
    found = set(seeds)
    while new := {to for sources, to in flows if not found.isdisjoint(sources)} - found:
        found |= new
    return found
