"""Appends blocks and instructions in source order."""

from itertools import count
from typing import Any

from lab.sim.compiler import ir
from lab.sim.source import Source


class Builder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.block = ir.Block()
        self.blocks = [self.block]
        self.open_loops: list[ir.Loop] = []
        self._numbers = count()
        code = source.function.__code__
        # A function defined inside the kernel is inlined, with its variables renamed.
        self.variables = {name: name for name in (*code.co_varnames, *code.co_cellvars)}

    def temporary(self) -> str:
        return f"${next(self._numbers)}"

    def emit(
        self, node: Any, callee: Any, *arguments: str, name: str = "", keywords: Any = ()
    ) -> str:
        target = self.temporary()
        site = self.source.site(node, name)
        self.block.instructions.append(ir.Instruction(target, callee, arguments, site, keywords))
        return target

    def constant(self, node: Any, value: Any, name: str = "") -> str:
        return self.emit(node, ir.Constant(value), name=name)

    def assign(self, node: Any, variable: str, value: str) -> None:
        self.block.instructions.append(
            ir.Instruction(variable, ir.COPY, (value,), self.source.site(node))
        )
        for loop in self.open_loops:
            loop.assigned.add(variable)

    def end(self, terminator: ir.Terminator) -> None:
        """End the current block. Code up to the next `start` is unreachable, and is dropped."""
        self.block.terminator = terminator
        self.block = ir.Block()

    def jump(self, target: ir.Block, repeats: ir.Loop | None = None) -> None:
        self.end(ir.Jump(ir.Edge(target), repeats))

    def branch(self, node: Any, value: str, yes: ir.Block, no: ir.Block) -> None:
        condition = self.emit(node, bool, value)
        self.end(ir.Branch(condition, ir.Edge(yes), ir.Edge(no), self.source.site(node)))

    def start(self, block: ir.Block) -> None:
        """Continue in `block`, falling through from the current one."""
        self.jump(block)
        self.blocks.append(block)
        self.block = block

    def refuse(self, node: Any, reason: str) -> Exception:
        return self.source.site(node).refuse(reason)
