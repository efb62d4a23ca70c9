"""Contracts a product and a sum into one fused multiply-add, where NVIDIA's compilers do."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from lab.sim.compiler import ir
from lab.sim.library.fused import fused_multiply_add
from lab.sim.library.registry import Operation

_SUMS = ("add", "subtract")


def fuse(blocks: list[ir.Block]) -> None:
    producers = {i.target: i for i in ir.instructions_of(blocks)}
    for instruction in ir.instructions_of(blocks):
        if _role(instruction) not in _SUMS:
            continue
        for position, name in enumerate(instruction.arguments):
            product = producers.get(name)
            if product and _role(product) == "multiply":
                _contract(instruction, product, position, False)
                break


def _role(instruction: ir.Instruction) -> str:
    return instruction.callee.role if isinstance(instruction.callee, Operation) else ""


def _contract(total: ir.Instruction, product: ir.Instruction, position: int, negated: bool) -> None:
    subtracts = _role(total) == "subtract"
    negate_product = negated != (subtracts and position == 1)
    negate_addend = subtracts and position == 0
    fma = fused_multiply_add(total.callee.result.dtype)

    def signed(a: Any, b: Any, c: Any) -> Any:
        return fma(-a if negate_product else a, b, -c if negate_addend else c)

    run = signed if negate_product or negate_addend else fma
    total.callee = replace(total.callee, run=run, role="fused", flops=2)
    total.arguments = (*product.arguments, total.arguments[1 - position])
