"""Follows a kernel's control flow: inlines calls, unrolls short loops, and decides what it can."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple, TypeAlias

from lab.base import dtypes as dt
from lab.prediction.compiler import arrays, selects
from lab.prediction.compiler.arrays import Window
from lab.prediction.compiler.builder import Optimiser, limits
from lab.prediction.compiler.code import Link, Node, RolledLoop, split
from lab.prediction.compiler.operations import SPACES, Operations, Path
from lab.prediction.errors import PredictionError
from lab.sim.ir import flow, graph
from lab.sim.ir.opcodes import Op, Operation, Space

# The compiler unrolls a loop with a constant count, unless that makes more than this.
_MOST_UNROLLED_ROUNDS = 128
_MOST_UNROLLED_INSTRUCTIONS = 700
# A loop is also judged by what Numba hands over, before any round is simplified. That limit
# is waived if unrolling may put a local array in registers.
_MOST_UNROLLED_WEIGHT = 850
# The same waiver holds for a nest whose inner `range` has another length in each round.
_MOST_UNEVEN_ROUNDS = 4
_WEIGHTS = {Op.CONSTANT: 0, Op.ITEM: 0, Op.TUPLE: 0, Op.COMPARE: 4, Op.MATH: 20}
_MOST_INSTRUCTIONS = 200_000
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

Arrivals: TypeAlias = dict[graph.Block | None, list[Path]]  # None collects those that return


class StaysRolledError(Exception):
    """A loop turned out not to be worth unrolling."""


class _Outline(NamedTuple):
    blocks: list[graph.Block]
    live: dict[graph.Block, list[str]]
    ends: dict[graph.Block, int]  # for each loop's first block, the number of its last


@lru_cache(maxsize=256)
def _outline(function: graph.Function) -> _Outline:
    blocks = function.blocks
    live = {block: sorted(names) for block, names in flow.live_names(blocks).items()}
    ends = {body[0]: blocks.index(body[-1]) for _, body in flow.loop_bodies(blocks)}
    return _Outline(blocks, live, ends)


class Walker:
    def __init__(self, builder: Optimiser, operations: Operations, rolled: set[graph.Loop]) -> None:
        self.b, self.operations, self.rolled = builder, operations, rolled
        self.loops: list[RolledLoop] = []
        self._calls: list[graph.Function] = []
        self._weight = self._loops_met = self._local_accesses = 0
        self._lengths: list[tuple[graph.Loop, int]] = []  # of the `range` loops unrolled so far
        self._file = builder.site.line.file

    def call(self, function: graph.Function, args: list[Any], path: Path) -> list[Path]:
        """Returns the paths that reach its end, each with the name "result"."""
        if function in self._calls:
            raise PredictionError(
                "The time of a recursive function cannot be predicted. Write it as a loop."
                f"\n  {function.site}"
            )
        self._calls.append(function)
        outline = _outline(function)
        arrivals: Arrivals = defaultdict(list)
        names = dict(zip(function.parameters, args, strict=True))
        arrivals[function.blocks[0]].append(replace(path, names=names))
        self._walk(outline, 0, len(function.blocks) - 1, arrivals)
        self._calls.pop()
        return arrivals[None]

    def _walk(self, outline: _Outline, number: int, last: int, arrivals: Arrivals) -> None:
        while number <= last:
            block = outline.blocks[number]
            end = outline.ends.get(block)
            paths = arrivals.pop(block, [])
            if end is None:
                paths = [path for path in paths if not self._passes_through(block, path, arrivals)]
            if paths:
                path = self._merged(paths, outline.live[block])
                if end is None:
                    self._block(block, path, arrivals)
                else:
                    self._loop(outline, number, end, path, arrivals)
            number = (number if end is None else end) + 1

    def _passes_through(self, block: graph.Block, path: Path, arrivals: Arrivals) -> bool:
        """A path need not meet others in a block that only sends it on, as `and` and `or` make."""
        if any(instruction.op is not Op.CONSTANT for instruction in block.all_instructions()):
            return False
        for instruction in block.instructions:
            path.names[instruction.target] = self.operations.evaluate(instruction.callee, [], path)
        match block.terminator:
            case graph.Jump(edge, repeats) if not repeats and not edge.target.starts:
                _follow(edge, path, arrivals)
            case graph.Branch(name, yes, no) if path.names[name].is_constant:
                _follow(yes if path.names[name].value else no, path, arrivals)
            case graph.Branch(name, yes, no) if path.names[name] is path.condition:
                _follow(yes if path.when else no, path, arrivals)
            case _:
                return False
        return True

    def _block(self, block: graph.Block, path: Path, arrivals: Arrivals) -> None:
        names = path.names
        for instruction in block.all_instructions():
            args, site = [names.get(name) for name in instruction.arguments], instruction.site
            if site.line.file == self._file or len(self._calls) == 1:
                self.b.site = site
            if isinstance(instruction.callee, graph.Function):
                if not (returning := self.call(instruction.callee, args, path)):
                    return
                path = self._merged(returning, ["result"])
                names[instruction.target], path.names = path.names.get("result"), names
            else:
                names[instruction.target] = self.operations.evaluate(instruction.callee, args, path)
                self._weigh(instruction.callee, args)
        match block.terminator:
            case graph.Jump(edge) | graph.Suspend(_, edge):
                _follow(edge, path, arrivals)
            case graph.Branch(name, yes, no) if names[name].is_constant:
                _follow(yes if names[name].value else no, path, arrivals)
            case graph.Branch(name, yes, no):
                for edge, when in ((yes, True), (no, False)):
                    lows = path.lows | _shown(names[name], when)
                    state = dict(names), dict(path.writes), dict(path.cells), lows
                    _follow(edge, Path(path.region, *state, names[name], when), arrivals)
            case graph.Return(value):
                arrivals[None].append(replace(path, names={"result": names.get(value or "")}))

    def _weigh(self, operation: Operation, args: list[Any]) -> None:
        if operation.op not in (Op.LOAD, Op.STORE, Op.ATOMIC):
            self._weight += _WEIGHTS.get(operation.op, 1)
        elif args[0].space == "local":
            self._local_accesses += 1
        else:
            self._weight += 4 + 4 * (len(args[0].shape) if args[0].space == "global" else 1)

    def _merged(self, paths: list[Path], live: list[str]) -> Path:
        b, first = self.b, paths[0]
        if len(paths) == 1 and first.condition is None and first.region is b.region:
            return first
        dominators = -1
        for path in paths:
            dominators &= path.region.dominators
        lows = {node: min(path.lows.get(node, -inf) for path in paths) for node in first.lows}
        top = b.regions[dominators.bit_length() - 1]
        if len(paths) > 1 and (flat := selects.flattened(b, paths, live, top)):
            return replace(flat, lows=lows)
        region = b.start_region(dominators)
        edges = [Link(region, path.condition, path.when) for path in paths]
        for path, edge in zip(paths, edges, strict=True):
            path.region.edges.append(edge)
        if len(paths) == 1:
            return replace(first, region=region, condition=None)

        def merge(values: list[Any]) -> Any:
            if all(value is values[0] for value in values):
                return values[0]
            ways = [edge for edge, value in zip(edges, values, strict=True) if value is not None]

            def join(*nodes: Node) -> Node:
                if all(node is nodes[0] for node in nodes):
                    return nodes[0]
                low, high = min(n.low for n in nodes), max(n.high for n in nodes)
                known = {"low": low, "high": high, "zeros": min(n.zeros for n in nodes)}
                merged = b.emit("merge", nodes[0].dtype, *nodes, varies=True, **known)
                for edge, node in zip(ways, nodes, strict=False):
                    edge.moves.append((merged, node))
                return merged

            return arrays.zipped(values, join)

        names = {name: merge([path.names.get(name) for path in paths]) for name in live}
        cells = {cell: merge([path.cells.get(cell) for path in paths]) for cell in first.cells}
        writes = {
            space: node if all(p.writes[space] is node for p in paths) else b.emit("memory", None)
            for space, node in first.writes.items()
        }
        return Path(region, names, writes, cells, lows)

    def _loop(
        self, outline: _Outline, first: int, last: int, path: Path, arrivals: Arrivals
    ) -> None:
        self._loops_met += 1
        header, start, earlier = outline.blocks[first], self.b.size, len(self._lengths)
        weight, local_accesses, met = self._weight, self._local_accesses, self._loops_met
        source, end = header.starts, header.terminator
        assert source is not None
        is_forced = isinstance(end, graph.Branch) and end.is_unrolled
        if source in self.rolled or not self._is_decided(header, path, is_forced):
            self._rolled(outline, first, last, path, arrivals)
            return
        for rounds in range(_MOST_INSTRUCTIONS):
            self._block(header, path, arrivals)
            self._walk(outline, first + 1, last, arrivals)
            if not (paths := arrivals.pop(header, None)):
                if _is_range(source) and not is_forced:
                    self._lengths.append((source, rounds))
                return
            path, size = self._merged(paths, outline.live[header]), self.b.size - start
            is_long = rounds >= _MOST_UNROLLED_ROUNDS or size > _MOST_UNROLLED_INSTRUCTIONS
            if self._local_accesses == local_accesses and (
                _is_range(source) or self._loops_met == met
            ):
                inner = set(self._lengths[earlier:])
                is_long |= self._weight - weight > _MOST_UNROLLED_WEIGHT
                is_long |= rounds >= _MOST_UNEVEN_ROUNDS and len(inner) > len(dict(inner))
            if (is_long and not is_forced) or size > _MOST_INSTRUCTIONS:
                break
            if not self._is_decided(header, path, is_forced):
                break
        raise StaysRolledError(source)

    def _is_decided(self, header: graph.Block, path: Path, is_forced: bool) -> bool:
        """Whether the compiler can tell if the loop goes round once more."""
        names, end = dict(path.names), header.terminator
        if isinstance(end, graph.Suspend) and end.instruction.op is Op.INSTRUCTION:
            return end.instruction.callee.polls
        if not isinstance(end, graph.Branch):
            return False
        for instruction in header.instructions:
            operation, args = instruction.callee, [names.get(n) for n in instruction.arguments]
            if instruction.op is Op.INSTRUCTION and operation.polls:
                return True
            if not instruction.op or not operation.is_pure:
                return False
            if operation.op is Op.COMPARE and instruction.target == end.condition:
                is_long = any(getattr(a, "low", 0) > _MOST_UNROLLED_ROUNDS for a in args[1:])
                if is_long and not is_forced and header.starts and _is_range(header.starts):
                    return False
            names[instruction.target] = self.operations.evaluate(operation, args, path)
        return names[end.condition].is_constant

    def _rolled(
        self, outline: _Outline, first: int, last: int, path: Path, arrivals: Arrivals
    ) -> None:
        b, header = self.b, outline.blocks[first]
        source = header.starts
        assert source is not None
        outer = b.open_loops[-1] if b.open_loops else None
        site = source.site if source.site.line.file == self._file else b.site
        loop = RolledLoop(site, outer, len(b.regions), source.open_ended)
        loop.is_range = _is_range(source)
        loop.may_unroll = loop.is_range and "range" in source.site.line.text
        b.open_loops.append(loop)
        self.loops.append(loop)
        entry = Link(b.start_region(path.region.dominators), None, True)
        path.region.edges.append(entry)

        def carry(value: Node) -> Node:
            low, high = limits(value.dtype)
            node = b.emit("merge", value.dtype, value, low=low, high=high)
            entry.moves.append((node, value))
            return node

        def carried(value: Any) -> Any:
            value = arrays.zipped([value], carry)
            if isinstance(value, Window) and value.space != "local":
                value.home = None  # a later round may bring another array
            return value

        producers, kept = flow.producers_in(outline.blocks[first : last + 1]), {}
        for name, type_ in _unset_parameters(outline, header, path, producers):
            path.names[name] = self.operations.zero(type_)
        for name in header.parameters:
            path.names[name] = kept[name] = carried(path.names.get(name))
        written = self._written(outline.blocks[first : last + 1], path)
        cells = {
            cell: carry(value)
            for cell, value in path.cells.items()
            if "local" in written or self.operations.home_of(cell) in written
        }
        writes = {space: b.emit("memory", None) for space in SPACES if space in written}
        inside = Path(b.region, path.names, path.writes | writes, path.cells | cells, path.lows)
        self._block(header, inside, arrivals)
        self._walk(outline, first + 1, last, arrivals)
        if paths := arrivals.pop(header, None):
            path, back = self._merged(paths, outline.live[header]), Link(entry.target, None, True)
            path.region.edges.append(back)

            def close(node: Node, value: Node | None = None) -> Node:
                back.moves.append((node, value or node))
                loop.carried[node] = node.args[0], value or node
                node.args, node.varies = loop.carried[node], node.varies or (value or node).varies
                return node

            for name, value in kept.items():
                if value is not None:
                    arrays.zipped([value, path.names.get(name)], close)
            for cell, node in cells.items():
                close(node, path.cells.get(cell))
        loop.last = len(b.regions) - 1
        b.open_loops.pop()

    def _written(self, body: list[graph.Block], path: Path) -> set[Space | int | None]:
        """The spaces that a loop may write, and the local arrays that it is seen to."""
        found: set[Space | int | None] = set()
        own = set(flow.instructions_of(body))
        for instruction in flow.operations_in(body):
            operation = instruction.callee
            array = path.names.get(instruction.arguments[0]) if operation.writes else None
            if instruction in own and isinstance(array, Window):
                is_promoted = array.home in self.operations.promoted
                found.add(array.home if is_promoted else array.space)
            elif operation.writes or operation.op is Op.INSTRUCTION:
                found |= {"global", "shared", "local"}
            elif operation.op in (Op.FENCE, Op.BARRIER, Op.BARRIER_VOTE, Op.SLEEP):
                found |= {"global", "shared"}
        return found


def _is_range(loop: graph.Loop) -> bool:
    return not loop.site.line.text.lstrip().startswith("while")


def _unset_parameters(
    outline: _Outline, header: graph.Block, path: Path, producers: dict[str, graph.Instruction]
) -> list[tuple[str, Any]]:
    """The variables that get their first value inside the loop, with their types."""
    sources = defaultdict(list)
    for block in outline.blocks:
        for edge in block.edges:
            for name, parameter in edge.moves():
                sources[parameter].append(name)
    found = []
    for parameter in header.parameters:
        names = [parameter] if path.names.get(parameter) is None else []
        for name in names:
            if name in producers:
                found.append((parameter, producers[name].callee.result))
                break
            names += [source for source in sources[name] if source not in names]
    return found


def _follow(edge: graph.Edge, path: Path, arrivals: Arrivals) -> None:
    values = [path.names.get(name or "") for name in edge.arguments]
    path.names.update(zip(edge.target.parameters, values, strict=True))
    arrivals[edge.target].append(path)


def _shown(condition: Node, when: bool) -> dict[Node, float]:
    """The lower bound that a comparison with a constant proves."""
    if condition.op is not Op.COMPARE or condition.detail not in _NEGATED:
        return {}
    (left, right), relation = (
        condition.args,
        condition.detail if when else _NEGATED[condition.detail],
    )
    if relation in ("lt", "le"):
        left, right, relation = right, left, _MIRRORED[relation]
    base, offset = split(left) if left.dtype == dt.INT64 else (None, 0)
    return {base: right.low + (relation == "gt") - offset} if base and right.low >= -1 else {}
