"""Infers one static type for every value, by Numba's method: propagate until nothing changes."""

from collections.abc import Callable
from typing import Any

from lab.sim.errors import CompileError, Refusal
from lab.sim.frontend.emitter import Dialect, Emitter, Value
from lab.sim.frontend.passes.ssa import variable_of
from lab.sim.ir import flow, graph, types
from lab.sim.ir.sites import Site
from lab.sim.ir.types import Number, Type

_MOST_PASSES = 50


class Inference:
    """`specialize(function, types)` compiles the device functions that turn up."""

    def __init__(
        self,
        blocks: list[graph.Block],
        arguments: dict[str, Type],
        specialize: Callable[[Any, tuple[Type, ...]], Any],
        dialect: Dialect,
        prunes_unsure: bool = True,
    ) -> None:
        self.prunes_unsure = prunes_unsure
        self.pruned_unsure: dict[Site, str] = {}  # branches of which Numba keeps both sides
        self.blocks = blocks
        self.types = dict(arguments)
        self.reached = {blocks[0]}
        self.result: Type | None = None
        self.specialize, self.dialect = specialize, dialect
        self._emitter = Emitter(specialize, dialect)
        self._settled: dict[graph.Instruction, list[Value]] = {}  # with these arguments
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
        for instruction in flow.instructions_of(b for b in self.blocks if b in self.reached):
            if instruction.target not in self.types:
                raise instruction.site.refuse(self._why_untyped(instruction))

    def taken_edges(self, block: graph.Block) -> tuple[graph.Edge, ...]:
        if isinstance(end := block.terminator, graph.Branch):
            match self.types.get(end.condition):
                case Number(_, int(value), True, unsure) if self.prunes_unsure or not unsure:
                    self.pruned_unsure |= {end.site: unsure} if unsure else {}
                    return (end.yes if value else end.no,)
        return block.edges

    def _visit(self, block: graph.Block) -> None:
        for instruction in block.instructions:
            if all(name in self.types for name in instruction.arguments):
                self._infer(instruction)
        end = block.terminator
        if isinstance(end, graph.Branch) and end.condition not in self.types:
            return
        if isinstance(end, graph.Return) and end.value in self.types:
            self.result = self.types[end.value]
        for edge in self.taken_edges(block):
            self.reached.add(edge.target)
            for parameter, name in zip(edge.target.parameters, edge.arguments, strict=True):
                if name in self.types:
                    self._widen(parameter, self.types[name], self._origin(edge, parameter))

    def _infer(self, instruction: graph.Instruction) -> None:
        values = [Value(name, self.types[name]) for name in instruction.arguments]
        if self._settled.get(instruction) == values:
            return
        errors = len(self._errors)
        try:
            result = self._emitter.translate(instruction, values).type
        except Refusal as reason:
            self._errors.append(instruction.site.refuse(reason))
        except CompileError as error:
            self._errors.append(error)
        else:
            # A recursive call has no result type until the function's other paths have one.
            if result is not None:
                self._widen(instruction.target, result, lambda: instruction.site)
                if instruction.callee is not graph.CALL and len(self._errors) == errors:
                    self._settled[instruction] = values

    def _widen(self, name: str, type_: Type, site: Callable[[], Site]) -> None:
        try:
            self.types[name] = types.unify(self.types.get(name, type_), type_)
        except Refusal as reason:
            variable = variable_of(name)
            about = "" if variable.startswith("$") else f"`{variable}`: "
            self._errors.append(site().refuse(f"{about}{reason}"))

    def _origin(self, edge: graph.Edge, parameter: str) -> Callable[[], Site]:
        def find() -> Site:
            onward = flow.instructions_of(
                self.blocks[self.blocks.index(edge.target) :] + self.blocks
            )
            return edge.assigned_at.get(parameter) or next(onward).site

        return find

    def _why_untyped(self, instruction: graph.Instruction) -> str:
        for name in instruction.arguments:
            if name not in self.types:
                return f"`{variable_of(name)}` is used before it is assigned"
        return "this recursive call has no path that returns without recursing"
