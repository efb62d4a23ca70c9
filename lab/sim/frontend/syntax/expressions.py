"""Translates expressions. Short circuits become branches, as they do on a GPU."""

import ast
import operator
from typing import Any

from lab.sim.errors import Refusal
from lab.sim.frontend.legality import construct
from lab.sim.frontend.library import markers
from lab.sim.frontend.syntax import closures
from lab.sim.frontend.syntax.builder import Builder
from lab.sim.ir import graph

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}

_NO_HEAP = "need memory from a heap, which a kernel lacks; use a tuple or cuda.local.array"
_REASONS = {
    ast.List: f"lists {_NO_HEAP}",
    ast.ListComp: f"lists {_NO_HEAP}",
    ast.Dict: f"dicts {_NO_HEAP}",
    ast.DictComp: f"dicts {_NO_HEAP}",
    ast.Set: f"sets {_NO_HEAP}",
    ast.SetComp: f"sets {_NO_HEAP}",
    ast.GeneratorExp: "generators are not supported in kernels; write a loop",
    ast.JoinedStr: "f-strings are not supported in kernels; give print several arguments",
    ast.Try: "`try` is not supported in kernels",
}


def unsupported(node: ast.AST) -> str:
    what = type(node).__name__.lower()
    return _REASONS.get(type(node), f"`{what}` is not supported in kernels")


class Expressions(Builder):
    def value(self, node: ast.expr, name: str = "") -> str:
        """Evaluate `node`. `name` is the variable that it is about to be assigned to."""
        if (folded := fold(node)) is not None:
            return self.constant(node, folded.value)
        match node:
            case ast.Name(variable):
                return self._variable(node, variable)
            case ast.Attribute(owner, attribute):
                parts = self.value(owner), self.constant(node, attribute)
                return self.emit(node, getattr, *parts, name=ast.unparse(owner))
            case ast.Subscript(owner, index):
                parts = self.value(owner), self.value(index)
                return self.emit(node, operator.getitem, *parts, name=ast.unparse(owner))
            case ast.Slice(lower, upper, step):
                bounds = [
                    self.value(n) if n else self.constant(node, None) for n in (lower, upper, step)
                ]
                return self.emit(node, slice, *bounds)
            case ast.Tuple(items):
                return self.tuple_of(node, items)
            case ast.BinOp(left, op, right):
                return self.binary(node, OPERATORS[type(op)], self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return self.emit(node, OPERATORS[type(op)], self.value(operand))
            case ast.Compare():
                return self._comparison(node)
            case ast.BoolOp():
                return self._short_circuit(node)
            case ast.IfExp():
                return self._conditional(node, name)
            case ast.Call():
                return self.call(node, name)
            case ast.Lambda():
                return self.function_value(node, node)
            case ast.NamedExpr(target, value) if target.id in self.variables:
                is_whole = node is self.assigned
                is_copy = isinstance(value, ast.Name) and value.id in self.variables
                if not (is_whole or is_copy or isinstance(value, ast.IfExp | ast.BoolOp)):
                    self.emit(node, construct, name="walrus")
                result = self.value(value, target.id)
                self.assign(node, self.variables[target.id], result)
                return result
        return self.emit(node, markers.refused, name=unsupported(node))

    def binary(self, node: Any, function: Any, left: str, right: str) -> str:
        return self.emit(node, function, left, right)

    def function_value(self, node: Any, definition: closures.Definition) -> str:
        try:
            return self.constant(node, closures.as_function(definition, self.source))
        except Refusal as reason:
            raise self.refuse(node, str(reason)) from None

    def test(self, node: ast.expr, yes: graph.Block, no: graph.Block) -> None:
        """Go to `yes` if `node` is true and to `no` otherwise."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self.test(operand, no, yes)
            case ast.BoolOp(op, [*leading, last]):
                for operand in leading:
                    undecided = graph.Block()
                    targets = (undecided, no) if isinstance(op, ast.And) else (yes, undecided)
                    self.test(operand, *targets)
                    self.start(undecided)
                self.test(last, yes, no)
            case _:
                self.branch(node, self.value(node), yes, no)

    def collection(self, node: ast.expr) -> str:
        """What follows `in`. Python itself turns a list that is written out there into a tuple."""
        return self.tuple_of(node, node.elts) if isinstance(node, ast.List) else self.value(node)

    def tuple_of(self, node: Any, items: list[ast.expr], names: Any = None) -> str:
        values, keywords = self._arguments(items, names)
        return self.emit(node, ast.Tuple, *values, keywords=keywords)

    def _arguments(
        self, nodes: list[ast.expr], names: Any = None
    ) -> tuple[list[str], tuple[str, ...]]:
        values, keywords = [], []
        for node, name in zip(nodes, names or [""] * len(nodes), strict=True):
            values.append(self.value(node.value if isinstance(node, ast.Starred) else node, name))
            keywords.append(graph.STAR if isinstance(node, ast.Starred) else "")
        return values, tuple(keywords)

    def _variable(self, node: ast.expr, variable: str) -> str:
        if variable in self.variables:
            # A copy, because `:=` further on in the expression may change the variable.
            return self.emit(node, graph.COPY, self.variables[variable], name=variable)
        try:
            return self.constant(node, self.source.look_up(variable), variable)
        except KeyError:
            return self.emit(node, markers.refused, name=f"the name `{variable}` is not defined")

    def call(self, node: ast.Call, name: str) -> str:
        function = self.value(node.func)
        values, keywords = self._arguments(node.args)
        for keyword in node.keywords:
            if keyword.arg is None:
                raise self.refuse(node, "`**` in a call is not supported in kernels")
            values.append(self.value(keyword.value))
            keywords += (keyword.arg,)
        return self.emit(node, graph.CALL, function, *values, name=name, keywords=keywords)

    def _comparison(self, node: ast.Compare) -> str:
        result, done = self.temporary(), graph.Block()
        left = self.value(node.left)
        for position, (op, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
            if isinstance(op, ast.In | ast.NotIn):
                right = self.collection(operand)
                holds = self.emit(node, operator.contains, right, left)
                if isinstance(op, ast.NotIn):
                    holds = self.emit(node, operator.not_, holds)
            else:
                right = self.value(operand)
                holds = self.emit(node, OPERATORS[type(op)], left, right)
            if len(node.ops) == 1:
                return holds
            self.assign(node, result, holds)
            if position < len(node.ops) - 1:
                undecided = graph.Block()
                self.branch(node, holds, undecided, done)
                self.start(undecided)
            left = right
        self.start(done)
        return result

    def _short_circuit(self, node: ast.BoolOp) -> str:
        result, done = self.temporary(), graph.Block()
        for operand in node.values[:-1]:
            undecided = graph.Block()
            self.assign(node, result, self.value(operand))
            targets = (undecided, done) if isinstance(node.op, ast.And) else (done, undecided)
            self.branch(operand, result, *targets)
            self.start(undecided)
        self.assign(node, result, self.value(node.values[-1]))
        self.start(done)
        return result

    def _conditional(self, node: ast.IfExp, name: str) -> str:
        result, yes, no, done = self.temporary(), graph.Block(), graph.Block(), graph.Block()
        self.test(node.test, yes, no)
        for block, outcome in ((yes, node.body), (no, node.orelse)):
            self.start(block)
            self.assign(node, result, self.value(outcome, name))
            self.jump(done)
        self.start(done)
        return result


def fold(node: ast.expr) -> graph.Constant | None:
    """Arithmetic on written-out numbers. Python does it, by its own rules, before Numba looks."""
    match node:
        case ast.Constant(value):
            return graph.Constant(value)
        case ast.UnaryOp(op, operand):
            return _apply(op, fold(operand))
        case ast.BinOp(left, op, right):
            return _apply(op, fold(left), fold(right))
    return None


def _apply(op: ast.AST, *operands: graph.Constant | None) -> graph.Constant | None:
    kinds: Any = (int, float, complex, *[str] * isinstance(op, ast.Add))
    values = [o.value for o in operands if o and isinstance(o.value, kinds)]
    if len(values) < len(operands):
        return None
    if isinstance(op, ast.Pow | ast.LShift) and all(isinstance(v, int) for v in values):
        base, exponent = (int(value.real) for value in values)
        bits = base.bit_length()
        if (bits * exponent if isinstance(op, ast.Pow) else bits + exponent) > 128:
            return None  # Python leaves huge results to run time
    if isinstance(op, ast.Invert) and isinstance(values[0], bool):
        values = [int(values[0])]
    try:
        return graph.Constant(OPERATORS[type(op)](*values))
    except (ArithmeticError, TypeError, ValueError):
        return None
