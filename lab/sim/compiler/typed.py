"""Rewrites inferred blocks so that each callee is concrete and each conversion is spelled out."""

from dataclasses import dataclass, field, replace
from itertools import count
from operator import itemgetter
from typing import Any

from lab.sim import types
from lab.sim.compiler import ir
from lab.sim.compiler.inference import Inference, Operand
from lab.sim.errors import Refusal
from lab.sim.library import conversions, optional
from lab.sim.library.registry import Operation
from lab.sim.source import Site
from lab.sim.types import Type


@dataclass(eq=False)
class Function:
    """A kernel or device function, specialised for the types of its arguments."""

    site: Site
    parameters: dict[str, Type]
    result: Type | None = None
    blocks: list[ir.Block] = field(default_factory=list)  # empty while it is being compiled
    code: Any = None

    @property
    def operands(self) -> tuple[Type, ...]:
        return tuple(self.parameters.values())


def build(function: Function, inference: Inference) -> list[ir.Block]:
    return _Rewriter(function, inference).rewrite()


class _Rewriter:
    def __init__(self, function: Function, inference: Inference) -> None:
        self.function = function
        self.inference = inference
        self.types = inference.types
        self.blocks: list[ir.Block] = []
        self.aliases: dict[str, str] = {}
        self._numbers = count()

    def rewrite(self) -> list[ir.Block]:
        for block in self.inference.blocks:
            if block in self.inference.reached:
                self._rewrite_block(block)
        return self.blocks

    def _rewrite_block(self, block: ir.Block) -> None:
        instructions, end = block.instructions, block.terminator
        edges = self.inference.taken_edges(block)
        block.instructions = []
        self.blocks.append(block)
        site = self.function.site
        for instruction in instructions:
            site = instruction.site
            try:
                self._rewrite_instruction(instruction)
            except Refusal as reason:
                raise site.refuse(reason) from None
        if isinstance(end, ir.Branch):
            end.condition = self.aliases.get(end.condition, end.condition)
            end = end if len(edges) == 2 else ir.Jump(edges[0])
        elif isinstance(end, ir.Return) and end.value and self.function.result:
            try:
                end.value = self._convert(end.value, self.function.result, end.site)
            except Refusal as reason:
                raise end.site.refuse(reason) from None
        for edge in edges:
            edge.arguments = tuple(
                self._pass(name, parameter, site)
                for name, parameter in zip(edge.arguments, edge.target.parameters, strict=True)
            )
        self.blocks[-1].terminator = end

    def _pass(self, name: str | None, parameter: str, site: Site) -> str | None:
        if parameter not in self.types:
            return None
        if name not in self.types:
            # Numba fills a variable with zeros on a path that never assigns it.
            return self._emit(conversions.zero(self.types[parameter]), (), site)
        return self._convert(name, self.types[parameter], site)

    def _rewrite_instruction(self, instruction: ir.Instruction) -> None:
        resolved, site = self.inference.resolved[instruction], instruction.site
        callee = resolved.callee
        names = [self._fetch(operand, site) for operand in resolved.operands]
        if callee.operands is not None:
            pairs = zip(names, callee.operands, strict=True)
            names = [self._convert(name, type_, site) for name, type_ in pairs]
        if isinstance(callee, Function) and _is_straight_line(callee):
            result = self._inline(callee, names, site)
        else:
            result = self._emit(callee, tuple(names), site)
        target = instruction.target
        self.aliases[target] = self._convert(result, self.types[target], site)

    def _fetch(self, operand: Operand, site: Site) -> str:
        if operand.name is None:
            return self._emit(operand.default, (), site)
        name = self.aliases.get(operand.name, operand.name)
        if operand.item is not None:
            items: Any = self.types[name]
            pick = Operation(items.items[operand.item], itemgetter(operand.item))
            name = self._emit(pick, (name,), site)
        return self._unwrapped(name, operand.type, site)

    def _unwrapped(self, name: str, wanted: Type, site: Site) -> str:
        if types.is_optional(self.types[name]) and not types.is_optional(wanted):
            return self._emit(optional.unwrap(types.inside(self.types[name])), (name,), site)
        return name

    def _convert(self, name: str, type_: Type, site: Site) -> str:
        name = self._unwrapped(self.aliases.get(name, name), type_, site)
        operation = conversions.implicit(self.types[name], type_)
        return name if operation is None else self._emit(operation, (name,), site)

    def _emit(self, callee: Any, arguments: tuple[str, ...], site: Site) -> str:
        if isinstance(callee, Operation) and callee.role == "identity":
            return arguments[0]
        instruction = ir.Instruction(f"%{next(self._numbers)}", callee, arguments, site)
        self.types[instruction.target] = callee.result
        if isinstance(callee, Function) or callee.scope is not None:
            following = ir.Block()
            self.blocks[-1].terminator = ir.Suspend(instruction, ir.Edge(following))
            self.blocks.append(following)
        else:
            self.blocks[-1].instructions.append(instruction)
        return instruction.target

    def _inline(self, callee: Function, arguments: list[str], call: Site) -> str:
        """Inlining lets a product in a helper fuse with a sum in its caller, as on a GPU."""
        (body,) = callee.blocks
        names = dict(zip(callee.parameters, arguments, strict=True))
        for instruction in body.instructions:
            inner = tuple(names[name] for name in instruction.arguments)
            copy = replace(instruction, target=f"%{next(self._numbers)}", arguments=inner)
            if copy.site.line.file != call.line.file:
                copy.site = replace(copy.site, caller=call)
            self.types[copy.target] = copy.callee.result
            self.blocks[-1].instructions.append(copy)
            names[instruction.target] = copy.target
        assert isinstance(body.terminator, ir.Return)
        assert body.terminator.value
        return names[body.terminator.value]


def _is_straight_line(function: Function) -> bool:
    return len(function.blocks) == 1 and isinstance(function.blocks[0].terminator, ir.Return)
