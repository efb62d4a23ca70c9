"""Infers one static type for every value, by Numba's method: propagate until nothing changes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lab.sim import types
from lab.sim.compiler import ir
from lab.sim.compiler.ssa import variable_of
from lab.sim.errors import CompileError, Refusal
from lab.sim.library import constants, optional, registry
from lab.sim.library.registry import Operation
from lab.sim.source import Site
from lab.sim.types import Method, Number, Static, Tuple, Type

_MOST_PASSES = 50


@dataclass(frozen=True)
class Operand:
    """A value given to a call: a name, one item of a spread tuple, or a parameter's default."""

    type: Type
    name: str | None = None
    item: int | None = None
    default: Operation | None = None


@dataclass(frozen=True)
class Resolved:
    """What an instruction calls (an Operation or a Function), with operands in its own order."""

    callee: Any
    operands: list[Operand]


class Inference:
    """`specialize(function, types)` compiles the device functions that turn up."""

    def __init__(
        self,
        blocks: list[ir.Block],
        arguments: dict[str, Type],
        specialize: Callable[[Any, tuple[Type, ...]], Any],
    ) -> None:
        self.blocks = blocks
        self.types = dict(arguments)
        self.resolved: dict[ir.Instruction, Resolved] = {}
        self.reached = {blocks[0]}
        self.result: Type | None = None
        self._specialize = specialize
        self._errors: list[CompileError] = []

    def run(self) -> None:
        for _ in range(_MOST_PASSES):
            before = (dict(self.types), len(self.reached), self.result)
            # Types only widen, so an error counts only if it is still there in the last pass.
            self._errors = []
            for block in self.blocks:
                if block in self.reached:
                    self._visit(block)
            if before == (self.types, len(self.reached), self.result):
                break
        if self._errors:
            raise self._errors[0]
        for instruction in ir.instructions_of(b for b in self.blocks if b in self.reached):
            if instruction.target not in self.types:
                raise instruction.site.refuse(self._why_untyped(instruction))

    def taken_edges(self, block: ir.Block) -> tuple[ir.Edge, ...]:
        if isinstance(end := block.terminator, ir.Branch):
            match self.types.get(end.condition):
                case Number(literal=int(value), decides_branches=True):
                    return (end.yes if value else end.no,)
        return block.edges

    def _visit(self, block: ir.Block) -> None:
        for instruction in block.instructions:
            if all(name in self.types for name in instruction.arguments):
                self._infer(instruction)
        end = block.terminator
        if isinstance(end, ir.Branch) and end.condition not in self.types:
            return
        if isinstance(end, ir.Return) and end.value in self.types:
            self.result = self.types[end.value]
        for edge in self.taken_edges(block):
            self.reached.add(edge.target)
            for parameter, name in zip(edge.target.parameters, edge.arguments, strict=True):
                if name in self.types:
                    self._widen(parameter, self.types[name], self._origin(edge, parameter))

    def _infer(self, instruction: ir.Instruction) -> None:
        try:
            resolved = self._resolve(instruction)
        except Refusal as reason:
            self._errors.append(instruction.site.refuse(reason))
        except CompileError as error:
            self._errors.append(error)
        else:
            self.resolved[instruction] = resolved
            # A recursive call has no result type until the function's other paths have one.
            if resolved.callee.result is not None:
                self._widen(instruction.target, resolved.callee.result, lambda: instruction.site)

    def _widen(self, name: str, type_: Type, site: Callable[[], Site]) -> None:
        try:
            self.types[name] = types.unify(self.types.get(name, type_), type_)
        except Refusal as reason:
            variable = variable_of(name)
            about = "" if variable.startswith("$") else f"`{variable}`: "
            self._errors.append(site().refuse(f"{about}{reason}"))

    def _origin(self, edge: ir.Edge, parameter: str) -> Callable[[], Site]:
        def find() -> Site:
            onward = ir.instructions_of(self.blocks[self.blocks.index(edge.target) :] + self.blocks)
            return edge.assigned_at.get(parameter) or next(onward).site

        return find

    def _why_untyped(self, instruction: ir.Instruction) -> str:
        for name in instruction.arguments:
            if name not in self.types:
                return f"`{variable_of(name)}` is used before it is assigned"
        return "this recursive call has no path that returns without recursing"

    def _resolve(self, instruction: ir.Instruction) -> Resolved:
        callee, names = instruction.callee, instruction.arguments
        if isinstance(callee, ir.Constant):
            return Resolved(constants.constant(callee.value, instruction.site.name), [])
        leading: list[Operand] = []
        if callee is ir.CALL:
            callee_type, first, names = self.types[names[0]], names[0], names[1:]
            if isinstance(callee_type, Method):
                leading = [Operand(callee_type.owner, first)]
                callee = callee_type
            elif isinstance(callee_type, Static):
                callee = callee_type.value
            else:
                raise Refusal(f"{callee_type} cannot be called")
        positional, named = self._operands(names, instruction.keywords)
        if rule := registry.rule_for(callee):
            operands = _bind(rule, callee, leading + positional, named, fill_defaults=False)
            if not any(callee is taker for taker in optional.TAKERS):
                operands = [replace(o, type=types.inside(o.type)) for o in operands]
            callee = rule(*(operand.type for operand in operands))
            if isinstance(callee, Operation):
                return Resolved(callee, operands)
            positional, named = operands, {}
        function = getattr(callee, "py_func", callee)
        if not constants.is_device_function(callee):
            raise Refusal(constants.why_not_callable(callee))
        operands = _bind(function, function, positional, named, fill_defaults=True)
        return Resolved(self._specialize(callee, tuple(o.type for o in operands)), operands)

    def _operands(
        self, names: tuple[str, ...], keywords: tuple[str, ...]
    ) -> tuple[list[Operand], dict[str, Operand]]:
        positional, named = [], {}
        for name, keyword in zip(names, keywords or [""] * len(names), strict=True):
            type_ = self.types[name]
            if keyword == ir.STAR:
                if not isinstance(type_, Tuple):
                    raise Refusal(f"only a tuple can be spread with `*`, not {type_}")
                positional += [Operand(t, name, item) for item, t in enumerate(type_.items)]
            elif keyword:
                named[keyword] = Operand(type_, name)
            else:
                positional.append(Operand(type_, name))
        return positional, named


def _bind(
    function: Callable[..., Any],
    callee: Any,
    positional: list[Operand],
    named: dict[str, Operand],
    fill_defaults: bool,
) -> list[Operand]:
    try:
        bound = inspect.signature(function).bind(*positional, **named)
    except TypeError as problem:
        raise Refusal(f"wrong arguments for {Static(callee)}: {problem}") from None
    if fill_defaults:
        bound.apply_defaults()
    if bound.kwargs and not fill_defaults:
        raise Refusal(f"wrong arguments for {Static(callee)}: an earlier one is missing")
    operands = []
    for value in (*bound.args, *bound.kwargs.values()):
        if not isinstance(value, Operand):
            default = constants.constant(value)
            value = Operand(default.result, default=default)
        operands.append(value)
    return operands
