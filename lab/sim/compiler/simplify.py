"""Tidies typed blocks, so that the executor has less to do. Memory accesses are never touched."""

import operator
from collections import Counter
from dataclasses import replace

import numpy as np

from lab.sim import types
from lab.sim.compiler import ir
from lab.sim.library.registry import Operation


def join_blocks(blocks: list[ir.Block]) -> list[ir.Block]:
    """Append each block that has a single way in to the block before it."""
    ways_in = Counter(edge.target for block in blocks for edge in block.edges)
    joined = blocks[:1]
    aliases: dict[str, str] = {}
    for block in blocks[1:]:
        end = joined[-1].terminator
        follows = isinstance(end, ir.Jump) and end.edge.target is block and ways_in[block] == 1
        if isinstance(end, ir.Jump) and follows and not (block.starts or block.ends):
            pairs = zip(block.parameters, end.edge.arguments, strict=True)
            aliases |= {name: aliases.get(value, value) for name, value in pairs if value}
            joined[-1].instructions += block.instructions
            joined[-1].terminator = block.terminator
        else:
            joined.append(block)
    _substitute(joined, aliases)
    return joined


def fold_constants(blocks: list[ir.Block]) -> None:
    known: dict[str, object] = {}
    cast: set[str] = set()
    for block in blocks:
        for instruction in block.instructions:
            operation = instruction.callee
            if operation.is_pure and all(name in known for name in instruction.arguments):
                with np.errstate(all="ignore"):
                    value = operation.run(*(known[name] for name in instruction.arguments))
                known[instruction.target] = value
                instruction.callee = Operation.constant(operation.result, value)
                chosen = operation.role == "cast" or operation.from_cast
                chosen |= not cast.isdisjoint(instruction.arguments)
                if chosen and operation.result == types.FLOAT64:
                    cast.add(instruction.target)
                    instruction.callee = replace(instruction.callee, from_cast=True)
                instruction.arguments = ()


def share_repeats(blocks: list[ir.Block]) -> None:
    """Compute an expression that a block repeats only once. It also decides what can fuse."""
    aliases: dict[str, str] = {}
    for block in blocks:
        seen: dict[tuple[object, ...], str] = {}
        for instruction in block.instructions:
            operation = instruction.callee
            arguments = [aliases.get(name, name) for name in instruction.arguments]
            if operation.is_pure and arguments:
                ordered = sorted(arguments) if operation.run is operator.mul else arguments
                key = (operation.run, operation.result, *ordered)
                aliases[instruction.target] = seen.setdefault(key, instruction.target)
    _substitute(blocks, aliases)


def drop_unused(blocks: list[ir.Block]) -> None:
    used = {name for block in blocks for name in block.read_at_end()}
    for block in reversed(blocks):
        if isinstance(block.terminator, ir.Suspend):
            used.update(block.terminator.instruction.arguments)
        kept = []
        for instruction in reversed(block.instructions):
            if instruction.target in used or not instruction.callee.is_pure:
                used.update(instruction.arguments)
                kept.append(instruction)
        block.instructions = kept[::-1]


def _substitute(blocks: list[ir.Block], aliases: dict[str, str]) -> None:
    for block in blocks:
        for instruction in block.all_instructions():
            instruction.arguments = tuple(aliases.get(n, n) for n in instruction.arguments)
        for edge in block.edges:
            edge.arguments = tuple(name and aliases.get(name, name) for name in edge.arguments)
        match end := block.terminator:
            case ir.Branch(condition):
                end.condition = aliases.get(condition, condition)
            case ir.Return(str(value)):
                end.value = aliases.get(value, value)
