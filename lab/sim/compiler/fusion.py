"""Contracts a product and a sum into one fused multiply-add, where NVIDIA's compilers do.

Recordings give the rule. A product fuses only if sums are its only use, and not into a loop that
leaves it unchanged. Of two products in one sum, the first that can fuse does.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from lab.sim.compiler import analysis, ir
from lab.sim.library.fused import fused_multiply_add

_SUMS = ("add", "subtract")


def fuse(blocks: list[ir.Block]) -> None:
    producers = {i.target: i for i in ir.instructions_of(blocks)}
    users: dict[str, list[ir.Instruction]] = defaultdict(list)
    for instruction in producers.values():
        for name in instruction.arguments:
            users[name].append(instruction)
    escaping = {name for block in blocks for name in block.read_at_end()}
    loops = [_varying(body) for body in _rolled_loops(blocks, producers)]

    def only_summed(name: str) -> bool:
        return name not in escaping and all(
            _role(user) in (*_SUMS, "trace")
            or (_role(user) == "negate" and only_summed(user.target))
            for user in users[name]
        )

    def is_hoisted(product: ir.Instruction, total: ir.Instruction) -> bool:
        return any(total.target in varying and product.target not in varying for varying in loops)

    chosen = []
    for total in producers.values():
        for position, name in enumerate(total.arguments if _role(total) in _SUMS else ()):
            product, negated = producers.get(name), False
            while product and _role(product) == "negate":
                product, negated = producers.get(product.arguments[0]), not negated
            if (
                product
                and _role(product) == "multiply"
                and only_summed(product.target)
                and not is_hoisted(product, total)
            ):
                chosen.append((total, product, position, negated))
                break
    for contraction in chosen:
        _contract(*contraction)


def _role(instruction: ir.Instruction) -> str:
    return getattr(instruction.callee, "role", "")


def _rolled_loops(
    blocks: list[ir.Block], producers: dict[str, ir.Instruction]
) -> list[list[ir.Block]]:
    """A `for` loop with a constant count is unrolled, and then has nothing to hoist."""

    def is_unrolled(loop: ir.Loop, header: ir.Block) -> bool:
        if loop.open_ended or not header.instructions:
            return False
        rounds = producers.get(next(reversed(header.instructions[-1].arguments), ""))
        return rounds is not None and _role(rounds) == "constant"

    return [body for loop, body in analysis.loop_bodies(blocks) if not is_unrolled(loop, body[0])]


def _varying(body: list[ir.Block]) -> set[str]:
    """The names that can change from one round of a loop to the next."""
    inside = list(ir.instructions_of(body))
    seeds = [name for block in body for name in block.parameters]
    seeds += [i.target for i in inside if not getattr(i.callee, "is_pure", False)]
    return ir.derived_from(seeds, body, lambda instruction: True)


def _contract(total: ir.Instruction, product: ir.Instruction, position: int, negated: bool) -> None:
    subtracts = _role(total) == "subtract"
    negate_product = negated != (subtracts and position == 1)
    negate_addend = subtracts and position == 0
    fma, factors = fused_multiply_add(total.callee.result.dtype), product.callee.factors

    def general(x: Any, y: Any, c: Any) -> Any:
        a, b = factors(x, y) if factors else (x, y)
        return fma(-a if negate_product else a, b, -c if negate_addend else c)

    run = general if negate_product or negate_addend or factors else fma
    total.callee = replace(total.callee, run=run, role="fused", flops=2)
    total.arguments = (*product.arguments, total.arguments[1 - position])
