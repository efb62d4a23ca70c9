"""Turns typed blocks into closures over a list of registers, ready for the executor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeAlias

from lab.sim.compiler import ir
from lab.sim.library.registry import Operation
from lab.sim.source import Site

Step: TypeAlias = Callable[[list[Any], Any], None]  # (registers, group)


@dataclass(eq=False, slots=True)
class Route:
    """An edge: the block to go to, and the registers to copy on the way."""

    block: int
    sources: tuple[int, ...]
    targets: tuple[int, ...]


@dataclass(eq=False, slots=True)
class CodeBlock:
    source: ir.Block
    end: Any  # the terminator
    steps: list[Step]
    sites: list[Site]  # one for each step
    routes: list[Route]
    inputs: tuple[int, ...]  # the registers that the terminator reads
    output: int  # the register that a suspended instruction sets
    live: tuple[int, ...]  # the registers that matter when groups meet here


@dataclass(eq=False)
class Code:
    registers: list[Any] = field(default_factory=list)  # constants are already in place
    blocks: list[CodeBlock] = field(default_factory=list)


def assemble(parameters: list[str], blocks: list[ir.Block]) -> Code:
    """The parameters take the first registers."""
    code = Code()
    slots: dict[str, int] = {}

    def allocate(name: str, value: Any = None) -> None:
        slots[name] = len(code.registers)
        code.registers.append(value)

    for name in parameters:
        allocate(name)
    constants = {i.target: i.callee.run() for i in ir.instructions_of(blocks) if _is_constant(i)}
    for name, value in constants.items():
        allocate(name, value)
    live = ir.live_names(blocks)
    lasting = set().union(*live.values(), *(b.read_at_end() | {*b.parameters} for b in blocks))
    for block in blocks:
        if isinstance(block.terminator, ir.Suspend):
            lasting |= {
                block.terminator.instruction.target,
                *block.terminator.instruction.arguments,
            }
    for name in sorted(lasting - slots.keys()):
        allocate(name)

    # Temporaries share registers, which frees their arrays while the memory is still in cache.
    keep, spare = set(slots), list[int]()
    numbers = {block: number for number, block in enumerate(blocks)}
    for block in blocks:
        instructions = [i for i in block.instructions if not _is_constant(i)]
        last_use = {name: i for i in instructions for name in i.arguments}
        for instruction in instructions:
            dying = {n for n in instruction.arguments if last_use[n] is instruction} - keep
            spare += sorted(slots[name] for name in dying)
            if (target := instruction.target) not in keep:
                if spare:
                    slots[target] = spare.pop()
                else:
                    allocate(target)
                if target not in last_use:
                    spare.append(slots[target])
        code.blocks.append(
            CodeBlock(
                block,
                block.terminator,
                [_step(instruction, slots) for instruction in instructions],
                [instruction.site for instruction in instructions],
                [_route(edge, numbers[edge.target], slots) for edge in block.edges],
                *_terminator_registers(block.terminator, slots),
                live=tuple(slots[name] for name in sorted(live[block] - constants.keys())),
            )
        )
    return code


def _is_constant(instruction: ir.Instruction) -> bool:
    return isinstance(instruction.callee, Operation) and instruction.callee.role == "constant"


def _route(edge: ir.Edge, number: int, slots: dict[str, int]) -> Route:
    pairs = zip(edge.arguments, edge.target.parameters, strict=True)
    moves = [(slots[source], slots[target]) for source, target in pairs if source]
    return Route(number, tuple(move[0] for move in moves), tuple(move[1] for move in moves))


def _terminator_registers(end: Any, slots: dict[str, int]) -> tuple[tuple[int, ...], int]:
    match end:
        case ir.Branch(name) | ir.Return(str(name)):
            return (slots[name],), -1
        case ir.Suspend(instruction):
            return tuple(slots[name] for name in instruction.arguments), slots[instruction.target]
    return (), -1


def _step(instruction: ir.Instruction, slots: dict[str, int]) -> Step:
    """One closure for each number of arguments: this is the simulator's innermost loop."""
    run, site, target = instruction.callee.run, instruction.site, slots[instruction.target]
    sources = [slots[name] for name in instruction.arguments]
    a, b = [*sources, 0, 0][:2]
    fetch = itemgetter(*sources) if len(sources) > 1 else lambda r: [r[s] for s in sources]

    def with_group(registers: list[Any], group: Any) -> None:
        group.site = site
        registers[target] = run(group, *fetch(registers))

    def unary(registers: list[Any], group: Any) -> None:
        registers[target] = run(registers[a])

    def binary(registers: list[Any], group: Any) -> None:
        registers[target] = run(registers[a], registers[b])

    def general(registers: list[Any], group: Any) -> None:
        registers[target] = run(*fetch(registers))

    if instruction.callee.needs_group:
        return with_group
    return {1: unary, 2: binary}.get(len(sources), general)
