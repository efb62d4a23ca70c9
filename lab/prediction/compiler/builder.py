"""Makes instructions as an optimiser leaves them: folded, never repeated, and out of loops."""

import operator
from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.prediction.compiler.code import Kind, Node, Region, RolledLoop, split
from lab.sim import numerics
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op, Operation
from lab.sim.ir.sites import Site

_ALL_BITS = 32
_ROUNDED_ONCE = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE)
_COMMUTATIVE = (Op.ADD, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR)


class Optimiser:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.region = Region(0, None, 1)
        self.regions = [self.region]
        self.open_loops: list[RolledLoop] = []
        self.size = 0
        self._known: dict[Any, Node] = {}

    def start_region(self, dominators: int) -> Region:
        number, loop = len(self.regions), self.open_loops[-1] if self.open_loops else None
        self.region = Region(number, loop, dominators | 1 << number)
        self.regions.append(self.region)
        return self.region

    def emit(self, kind: Kind, dtype: Any, *args: Node, **fields: Any) -> Node:
        region = fields.pop("region", self.region)
        fields.setdefault("varies", any(arg.varies for arg in args))
        node = Node(kind, dtype, args, region, self.site, **fields)
        region.nodes.append(node)
        self.size += 1
        return node

    def once(self, kind: Kind, dtype: Any, *args: Node, **fields: Any) -> Node:
        """An instruction whose result follows from its operands."""
        after = fields.get("after")
        key = kind, dtype, args, fields.get("op"), fields.get("detail"), after
        known = self._known.get(key)
        if known and self.region.dominators >> known.region.number & 1:
            return known
        latest = max((arg.region.number for arg in (*args, after) if arg), default=0)
        loop = next((loop for loop in self.open_loops if latest < loop.first), None)
        # A load is moved only if every round would make it.
        if loop and (kind != "load" or self.region.number <= loop.first + 1):
            fields["region"] = self.regions[loop.first - 1]
        node = self._known[key] = self.emit(kind, dtype, *args, **fields)
        if kind == "arithmetic" and dtype in dt.INTEGERS:
            _find_range(node)
        return node

    def constant(self, value: Any) -> Node:
        key = value.dtype, value.tobytes()
        if (node := self._known.get(key)) is None:
            node = Node("constant", value.dtype, (), self.regions[0], self.site, value=value)
            if value.dtype.kind in "iub":
                node.low = node.high = whole = int(value)
                node.zeros = (whole & -whole).bit_length() - 1 if whole else _ALL_BITS
            self._known[key] = node
        return node

    def integer(self, value: int) -> Node:
        return self.constant(np.int64((value + 2**63) % 2**64 - 2**63))

    def apply(self, operation: Operation, *args: Node) -> Any:
        op, dtype = operation.op, operation.dtype
        if all(arg.kind == "constant" for arg in args):
            value = _meaning(operation)(*(arg.value for arg in args))
            if isinstance(value, tuple):
                return tuple(self.constant(np.asarray(part)[()]) for part in value)
            return self.constant(np.asarray(value)[()])
        if dtype == dt.INT64 and all(arg.dtype == dt.INT64 for arg in args):
            last = args[-1]
            if op is Op.ADD:
                return self.add(*args)
            if op is Op.SUBTRACT and last.is_constant:
                return self.add(args[0], self.integer(-int(last.value)))
            if op is Op.SUBTRACT and split(args[0])[0] is split(last)[0]:
                return self.integer(split(args[0])[1] - split(last)[1])
            if op is Op.MULTIPLY:
                return self.multiply(*args)
        if op is Op.CONVERT and args[0].dtype == dtype:
            return args[0]
        if op is Op.CONVERT and args[0].op is Op.CONVERT and dtype in dt.INTEGERS:
            source = args[0].args[0]
            if source.dtype == dtype and args[0].dtype in (dt.INT64, dt.UINT64):
                return source
        if narrow := self._in_float32(operation, args):
            return narrow
        detail = None if op is Op.CONVERT else operation.attribute
        node = self._arithmetic(op, dtype, args, _meaning(operation), detail)
        if isinstance(operation.result, types.Tuple):
            return self.items(node, [getattr(t, "dtype", None) for t in operation.result.items])
        return node

    def _in_float32(self, operation: Operation, args: tuple[Node, ...]) -> Node | None:
        """The compiler undoes a widening to float64 that cannot change the result."""
        op, detail, single = operation.op, operation.attribute, types.Number(dt.FLOAT32)
        if op is Op.CONVERT and operation.result == single and args[0].op in _ROUNDED_ONCE:
            op, detail, args = args[0].op, None, args[0].args
        elif op is not Op.COMPARE:
            return None
        narrow = []
        for arg in args:
            if arg.dtype != dt.FLOAT64:
                return None
            if arg.is_constant and np.float32(arg.value) == arg.value:
                narrow.append(self.constant(np.float32(arg.value)))
            elif arg.op is Op.CONVERT and arg.args[0].dtype == dt.FLOAT32:
                narrow.append(arg.args[0])
            else:
                return None
        return self.apply(Operation(op, operation.result, (single, single), detail), *narrow)

    def items(self, node: Node, dtypes: list[Any]) -> tuple[Node, ...]:
        return tuple(self.once("item", dtype, node, detail=n) for n, dtype in enumerate(dtypes))

    def _arithmetic(
        self, op: Op, dtype: Any, args: tuple[Node, ...], run: Any, detail: Any = None
    ) -> Node:
        if op in _COMMUTATIVE and _rank(args[0]) > _rank(args[1]):
            args = args[::-1]
        return self.once("arithmetic", dtype, *args, op=op, detail=detail, run=run)

    def on_integers(self, op: Op, *args: Node, detail: Any = None) -> Node:
        result = types.BOOL if op is Op.COMPARE else types.INT64
        return self.apply(Operation(op, result, (types.INT64,) * len(args), detail), *args)

    def widened(self, node: Node) -> Node:
        return self.apply(Operation(Op.CONVERT, types.INT64, (types.Number(node.dtype),)), node)

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        if condition.is_constant or yes is no:
            return no if condition.is_constant and not condition.value else yes
        return self._arithmetic(Op.SELECT, yes.dtype, (condition, yes, no), np.where)

    def add(self, first: Node, second: Node) -> Node:
        """Constants gather at the end of a sum, where an access can take them as its offset."""
        (a, a_offset), (b, b_offset) = split(first), split(second)
        base = self._arithmetic(Op.ADD, dt.INT64, (a, b), operator.add) if a and b else a or b
        return self.offset(base, a_offset + b_offset)

    def offset(self, base: Node | None, amount: int) -> Node:
        if base is None or not amount:
            return base or self.integer(amount)
        args = base, self.integer(amount)
        return self._arithmetic(Op.ADD, dt.INT64, args, operator.add, "offset")

    def multiply(self, first: Node, second: Node) -> Node:
        if first.is_constant:
            first, second = second, first
        if not second.is_constant:
            return self._arithmetic(Op.MULTIPLY, dt.INT64, (first, second), operator.mul)
        (base, amount), factor = split(first), int(second.value)
        if base and factor != 1:
            args = base, second
            base = self._arithmetic(Op.MULTIPLY, dt.INT64, args, operator.mul) if factor else None
        return self.offset(base, amount * factor)


def _rank(node: Node) -> tuple[bool, int]:
    return node.kind == "constant", node.region.number


@cache
def _meaning(operation: Operation) -> Callable[..., Any]:
    return numerics.meaning(operation)


@cache
def limits(dtype: Any) -> tuple[float, float]:
    """Of a type. Signed 64-bit arithmetic is taken not to overflow, and so has none."""
    if dtype == dt.INT64 or dtype not in dt.INTEGERS:
        return (0, 1) if dtype == dt.BOOL else (-inf, inf)
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _find_range(node: Node) -> None:
    ranges = [
        (max(arg.low, limits(arg.dtype)[0]), min(arg.high, limits(arg.dtype)[1]))
        for arg in node.args
    ]
    (a, b), (c, d), low, high = ranges[0], ranges[-1], -inf, inf
    zeros, divisor = [arg.zeros for arg in node.args], c if c == d and 0 <= c < inf else None
    match node.op:
        case Op.CONVERT if node.args[0].dtype.kind in "iub":
            low, high, node.zeros = a, b, zeros[0]
        case Op.ADD:
            low, high, node.zeros = a + c, b + d, min(zeros)
        case Op.SUBTRACT:
            low, high, node.zeros = a - d, b - c, min(zeros)
        case Op.MULTIPLY:
            node.zeros = min(sum(zeros), _ALL_BITS)
            if max(-a, b, -c, d) < inf:
                low, high = min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
        case Op.SHIFT_LEFT if divisor is not None and divisor < 64:
            low, high, node.zeros = a * 2**divisor, b * 2**divisor, zeros[0] + int(divisor)
        case Op.SHIFT_RIGHT if divisor is not None and divisor < 64:
            low, high = a / 2**divisor, b / 2**divisor
        case Op.FLOOR_DIVIDE if divisor:
            low, high = a / divisor, b / divisor
        case Op.MODULO if divisor and a >= 0:  # otherwise the compiler cannot tell its sign
            low, high = 0, divisor - 1
        case Op.AND:
            node.zeros = max(zeros)
            if a >= 0 or c >= 0:
                low, high = 0, min(b if a >= 0 else inf, d if c >= 0 else inf)
        case Op.OR | Op.XOR if a >= 0 and c >= 0:
            low, high, node.zeros = 0, b + d, min(zeros)
        case Op.MINIMUM:
            low, high = min(a, c), min(b, d)
        case Op.MAXIMUM:
            low, high = max(a, c), max(b, d)
        case Op.SELECT:
            low, high = min(ranges[1][0], c), max(ranges[1][1], d)
        case Op.ABSOLUTE:
            low = 0
    least, most = limits(node.dtype)
    node.low, node.high = (low, high) if least <= low and high <= most else (least, most)
