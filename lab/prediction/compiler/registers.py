"""Estimates a thread's registers from the values that are alive at once."""

from typing import Any

import numpy as np

from lab.base import hardware
from lab.prediction.compiler.code import FlatKernel, Node
from lab.prediction.compiler.costs import words

_LEAST_REGISTERS = 16
_FIXED = 8  # the stack pointer, and room for the steps inside an instruction
_FOR_LOOPS = 10  # a range's counters, and the loads of unrolled rounds that are under way
# Under pressure, the compiler computes integers again rather than keep more than this many.
_MOST_INTEGERS = 40


def count(code: FlatKernel) -> None:
    nodes = list(code.nodes())
    born = {node: number for number, node in enumerate(nodes)}
    ends = np.cumsum([len(region.nodes) for region in code.regions])
    dies, outlives = dict(born), dict[Node, tuple[int, int]]()

    def use(node: Node, number: int, region: int) -> None:
        if node.is_free and node.args and not node.place:
            node = node.args[0]
        if node not in born:
            return
        own, loop = node.region.loop, code.regions[region].loop
        if own and node in own.carried and region > own.last:
            # Within its loop, the next round's value takes its place.
            outlives[node] = int(ends[own.last]), max(outlives.get(node, (0, 0))[1], number)
            return
        while loop and node.region.number < loop.first:
            number, loop = int(ends[loop.last]), loop.outer
        dies[node] = max(dies[node], number)

    for node in nodes:
        for arg in node.args if node.kind != "merge" else ():
            use(arg, born[node], node.region.number)
    for region in code.regions:
        for edge in region.edges:
            for _, value in edge.moves:
                use(value, int(ends[region.number]) - 1, region.number)
    changes = np.zeros((2, len(nodes) + 1))
    for node in nodes:
        is_whole = node.place is None or (node.kind != "store" and node.place.count == 1)
        if is_whole and words(node) and not node.is_free and not _is_uniform(node):
            is_recomputable = node.dtype.kind in "iu" and node.kind not in ("load", "item", "merge")
            for start, end in ((born[node], dies[node]), outlives.get(node, (0, 0))):
                changes[int(is_recomputable), start] += words(node)
                changes[int(is_recomputable), max(start, end)] -= words(node)
    held, integers = changes.cumsum(axis=1)
    extra = _FIXED + _FOR_LOOPS * bool(code.loops)
    code.held_registers = int(held.max()) + _FIXED
    most = _MOST_INTEGERS if code.loops else _MOST_INTEGERS / 2
    code.registers = int((held + np.minimum(integers, most)).max()) + extra


def _is_uniform(node: Node) -> bool:
    """Arguments stay in constant memory, and a warp has registers for its common integers."""
    is_common = not node.varies and node.dtype.kind in "iu" and node.kind not in ("load", "item")
    return is_common or node.kind == "argument"


def allocated(code: FlatKernel, threads: int, options: dict[str, Any]) -> tuple[int, int]:
    """A thread's registers and its spilled bytes, under the options of `cuda.jit`."""
    allowed = _allowed_registers(options, threads)
    registers = min(max(code.registers, _LEAST_REGISTERS), allowed)
    intrinsics = (node for node in code.nodes() if node.kind == "intrinsic")
    taken = [int(n.args[0].value) for n in intrinsics if n.detail.spec.name == "take_registers"]
    if taken:  # the block starts with all that it may have, and shares them out
        registers, allowed = allowed, max(taken)
    return registers, 4 * max(code.held_registers - allowed, 0)


def _allowed_registers(options: dict[str, Any], threads: int) -> int:
    """Without launch bounds, a kernel that takes more than this could not start at all."""
    fitting = hardware.most_registers(options.get("launch_bounds") or threads)
    return max(min(fitting, options.get("max_registers") or fitting), _LEAST_REGISTERS)
