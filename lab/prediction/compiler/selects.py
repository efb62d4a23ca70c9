"""A branch that only chooses between cheap values becomes a selection, with no jump."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lab.prediction.compiler import arrays
from lab.prediction.compiler.builder import Optimiser
from lab.prediction.compiler.code import Node, Region
from lab.prediction.compiler.operations import Path
from lab.sim.ir.opcodes import Op

_MOST_SPECULATED = 4  # operations that every lane then does, whether it needs them or not
_CHEAP = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE, Op.AND, Op.OR, Op.XOR, Op.COMPARE, Op.SELECT)


def flattened(b: Optimiser, paths: list[Path], live: list[str], top: Region) -> Path | None:
    """One path in `top`, if all the ways from there meet in these, and do next to nothing."""
    inner = b.regions[top.number + 1 :]
    nodes = [node for region in inner for node in region.nodes]
    work = [node for node in nodes if node.op is not Op.CONVERT]
    if len(work) > _MOST_SPECULATED or not all(node.op in _CHEAP for node in work):
        return None
    ways = {region: list(_ways_on(region, paths)) for region in (top, *inner)}
    is_closed = all(len(own) == (2 if own and own[0][0] else 1) for own in ways.values())
    is_level = all(r.loop is top.loop and r.dominators >> top.number & 1 for r in inner)
    is_forward = all(
        isinstance(to, Path) or to.number > region.number
        for region, own in ways.items()
        for *_, to in own
    )
    if not (is_closed and is_level and is_forward) or any(
        p.writes != paths[0].writes for p in paths
    ):
        return None
    for node in nodes:
        node.region = top
    top.nodes += nodes
    top.edges.clear()
    del b.regions[top.number + 1 :]
    b.region = top

    def chosen(values: list[Any], at: Region | Path) -> Any:
        if isinstance(at, Path):
            return next(value for path, value in zip(paths, values, strict=True) if path is at)
        (condition, when, first), *others = ways[at]
        both = [chosen(values, to) for to in (first, *(way[2] for way in others))]
        if condition is None or both[0] is both[1]:
            return both[0]
        return arrays.zipped(
            both if when else both[::-1], lambda *two: b.select(condition, two[0], two[-1])
        )

    names = {name: chosen([path.names.get(name) for path in paths], top) for name in live}
    cells = {cell: chosen([path.cells.get(cell) for path in paths], top) for cell in paths[0].cells}
    return replace(paths[0], region=top, names=names, cells=cells, condition=None, when=True)


def _ways_on(
    region: Region, paths: list[Path]
) -> Iterator[tuple[Node | None, bool, Region | Path]]:
    yield from ((edge.condition, edge.when, edge.target) for edge in region.edges)
    yield from ((path.condition, path.when, path) for path in paths if path.region is region)
