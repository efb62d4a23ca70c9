"""Rewrites blocks whose types are known into opcodes, with each conversion spelled out."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from lab.sim.errors import Refusal
from lab.sim.frontend import legality
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.inference import Inference
from lab.sim.ir import graph
from lab.sim.ir.graph import Function
from lab.sim.ir.opcodes import Operation
from lab.sim.ir.sites import Remark, Site


def build(source: Any, function: Function, inference: Inference) -> list[graph.Block]:
    rewriter = _Rewriter(source, function, inference)
    for block in inference.blocks:
        if block in inference.reached:
            try:
                rewriter.rewrite(block)
            except Refusal as reason:
                raise rewriter.site.refuse(reason) from None
    return rewriter.blocks


class _Rewriter(Emitter):
    def __init__(self, source: Any, function: Function, inference: Inference) -> None:
        super().__init__(inference.specialize, inference.dialect)
        self.function, self.inference, self.types = function, inference, inference.types
        self.source, self.site = source, function.site  # the jitted or plain Python function
        self.blocks: list[graph.Block] = []
        self._results: dict[str, Value] = {}
        self._names = (f"%{number}" for number in count())

    def _value(self, name: str) -> Value:
        return self._results.get(name) or Value(name, self.types[name])

    def rewrite(self, block: graph.Block) -> None:
        instructions, end = block.instructions, block.terminator
        edges = self.inference.taken_edges(block)
        block.instructions = []
        self.blocks.append(block)
        for instruction in instructions:
            result = self.translate(instruction, list(map(self._value, instruction.arguments)))
            self._results[instruction.target] = self.convert(result, self.types[instruction.target])
        if isinstance(end, graph.Branch):
            end.condition = self._value(end.condition).name
            end = end if len(edges) == 2 else graph.Jump(edges[0])
        elif isinstance(end, graph.Return) and end.value and self.function.result:
            self.site = end.site
            end.value = self.convert(self._value(end.value), self.function.result).name
        for edge in edges:
            edge.arguments = tuple(map(self._pass, edge.arguments, edge.target.parameters))
        self.blocks[-1].terminator = end

    def _pass(self, name: str | None, parameter: str) -> str | None:
        if parameter not in self.types:
            return None
        if name not in self.types:
            # Numba fills a variable with zeros on a path that never assigns it.
            return self.zero(self.types[parameter]).name
        return self.convert(self._value(name), self.types[parameter]).name

    def remark(self, remark: Remark) -> None:
        if not self.site.is_builtin:
            self.function.remarks.append((self.site, remark))

    def review(self, instruction: graph.Instruction, callee: Any, *arguments: Any) -> None:
        legality.review(self, instruction, callee, *arguments)

    def append(self, callee: Operation | Function, values: Iterable[Value]) -> Value:
        arguments = tuple(value.name for value in values)
        if isinstance(callee, Function) and callee is not self.function:
            if not callee.blocks:
                self.object_to(*legality.RECURSION)
            self.function.remarks += [(self._seen_here(at), said) for at, said in callee.remarks]
            if len(callee.blocks) == 1 and isinstance(callee.blocks[0].terminator, graph.Return):
                return Value(self._inline(callee, arguments), callee.result)
        instruction = graph.Instruction(next(self._names), callee, arguments, self.site)
        if isinstance(callee, Function) or callee.scope is not None or callee.splits_threads:
            following = graph.Block()
            self.blocks[-1].terminator = graph.Suspend(instruction, graph.Edge(following))
            self.blocks.append(following)
        else:
            self.blocks[-1].instructions.append(instruction)
        return Value(instruction.target, callee.result)

    def _seen_here(self, site: Site) -> Site:
        """A site of a function that is called from the present one."""
        if site.is_builtin:
            return self.site
        return site if site.line.file == self.site.line.file else replace(site, caller=self.site)

    def _inline(self, callee: Function, arguments: tuple[str, ...]) -> str:
        """Inlining lets a product in a helper fuse with a sum in its caller, as on a GPU."""
        (body,) = callee.blocks
        names = dict(zip(callee.parameters, arguments, strict=True))
        for instruction in body.instructions:
            inner = tuple(names[name] for name in instruction.arguments)
            names[instruction.target] = target = next(self._names)
            copy = graph.Instruction(
                target, instruction.callee, inner, self._seen_here(instruction.site)
            )
            self.blocks[-1].instructions.append(copy)
        assert isinstance(body.terminator, graph.Return)
        assert body.terminator.value
        return names[body.terminator.value]
