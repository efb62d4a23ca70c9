"""Translates a function's statements into basic blocks."""

import ast
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from lab.sim.frontend.legality import construct
from lab.sim.frontend.library import iteration, markers, tuples
from lab.sim.frontend.source import Source
from lab.sim.frontend.syntax import closures
from lab.sim.frontend.syntax.expressions import OPERATORS, Expressions, fold, unsupported
from lab.sim.ir import graph
from lab.sim.ir.sites import ENTERED, RETURNED

_RESULT = "$result"
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)


@dataclass(frozen=True)
class Manner:
    is_kernel: bool
    traced: bool
    debug: bool
    unrolled: dict[int, int]  # for the line of a loop that is to be written out, its rounds


def translate(source: Source, parameters: list[str], manner: Manner) -> list[graph.Block]:
    return _Statements(source, manner).function(parameters)


@dataclass
class _Inlined:
    """A call of a function that the kernel defines."""

    definition: closures.Definition
    result: str
    exit: graph.Block
    outer_loops: int


@dataclass
class _LoopTargets:
    next_round: graph.Block
    after: graph.Block


class _Statements(Expressions):
    def __init__(self, source: Source, manner: Manner) -> None:
        super().__init__(source)
        self._traced = manner.traced and not source.site(source.definition).is_builtin
        self._is_kernel, self._manner = manner.is_kernel, manner
        self._exit = graph.Block()
        self._targets: list[_LoopTargets] = []
        self._closures: dict[str, tuple[closures.Definition, dict[str, str], list[str]]] = {}
        self._inlined: list[_Inlined] = []

    def function(self, parameters: list[str]) -> list[graph.Block]:
        definition = self.source.definition
        times_set = closures.local_names(definition)
        self._unchanged = {name for name in parameters if times_set[name] == 1}
        if rest := definition.args.vararg:
            self._unchanged |= {rest.arg} - times_set.keys()
            items = [name for name in parameters if name.startswith(f"{rest.arg}[")]
            self.assign(definition, rest.arg, self.emit(definition, ast.Tuple, *items))
        if self._traced and not self._is_kernel:
            self.emit(definition, markers.statement, name=ENTERED)
            for name in parameters:
                self.emit(definition, markers.assigned, name, name=name)
        self._function_body(definition)
        if not self._is_kernel:
            # One exit, so that threads reconverge before they go back to the caller.
            self.start(self._exit)
            if self._traced:
                self.emit(definition, markers.assigned, _RESULT, name=RETURNED)
            self.end(graph.Return(_RESULT, self.source.site(definition)))
        return self.blocks

    def _function_body(self, definition: closures.Definition) -> None:
        if isinstance(definition, ast.Lambda):
            self._return(definition, definition.body)
        else:
            self._body(definition.body)
            self._return(definition.body[-1], None)

    def _define(self, node: ast.stmt, name: str, definition: closures.Definition) -> None:
        owner = self._inlined[-1].definition if self._inlined else self.source.definition
        if closures.is_passed_on(name, owner):
            self.assign(node, self.variables[name], self.function_value(node, definition))
            return
        if problem := closures.why_not_inlined(definition, name, owner):
            raise self.refuse(node, problem)
        defaults = [self.value(default) for default in definition.args.defaults]
        self._closures[self.variables[name]] = definition, self.variables, defaults

    def binary(self, node: Any, function: Any, left: str, right: str) -> str:
        """With `debug=True`, Numba checks each division."""
        if self._manner.debug and function in _DIVISIONS:
            fails, holds = graph.Block(), graph.Block()
            self.branch(node, self.emit(node, markers.divides_by_zero, left, right), fails, holds)
            self.start(fails)
            self._raise(node, ZeroDivisionError, [ast.Constant("division by zero")])
            self.start(holds)
        return super().binary(node, function, left, right)

    def call(self, node: ast.Call, name: str) -> str:
        """A function that the kernel defines is inlined, as it is by Numba."""
        if self._manner.debug and ast.unparse(node.func) == "divmod" and len(node.args) == 2:
            return self.binary(node, divmod, self.value(node.args[0]), self.value(node.args[1]))
        variable = self.variables.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if variable not in self._closures:
            result, argument = super().call(node, name), getattr((*node.args, None)[0], "id", "")
            is_known = ast.unparse(node.func) == "len" and argument in self._unchanged
            return self.emit(node, iteration.length_of_parameter, result) if is_known else result
        definition, outer, defaults = self._closures[variable]
        if any(call.definition is definition for call in self._inlined):
            raise self.refuse(node, "a function inside a kernel cannot call itself")
        positional = [self.value(argument) for argument in node.args]
        for keyword in node.keywords:
            self.value(keyword.value)
            self.emit(node, markers.dropped_keyword, name=keyword.arg or "**")
        try:
            arguments = closures.bind(definition, defaults, positional)
        except TypeError as problem:
            raise self.refuse(node, f"wrong positional arguments: {problem}") from None
        call = _Inlined(definition, self.temporary(), graph.Block(), len(self.open_loops))
        own = {local: f"{local}@{call.result}" for local in closures.local_names(definition)}
        callers, self.variables = self.variables, outer | own
        self._inlined.append(call)
        for parameter, value in arguments.items():
            self.assign(node, own[parameter], value)
        self._function_body(definition)
        self._inlined.pop()
        self.variables = callers
        self.start(call.exit)
        return call.result

    def _body(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self._traced:
                self.emit(statement, markers.statement)
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        is_plain = isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign)
        self.assigned = getattr(node, "value", None) if is_plain else None
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Global() | ast.Nonlocal():
                pass  # only assigning to such a name is refused
            case ast.FunctionDef(name):
                self._define(node, name, node)
            case ast.Assign([ast.Name(name)], ast.Lambda() as definition) if name in self.variables:
                self._define(node, name, definition)
            case ast.Expr(ast.Name() | ast.Attribute() as value):
                self.emit(node, markers.unused_name, self.value(value), name=ast.unparse(value))
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                result = self._named_value(targets[0], value)
                for target in targets:
                    self._store(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._store(target, self._named_value(target, value))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                self._if(node)
            case ast.Match():
                self._match(node)
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Break():
                self._leave_loops(len(self.open_loops) - 1)
                self.jump(self._targets[-1].after)
            case ast.Continue():
                self.jump(self._targets[-1].next_round)
            case ast.Return(value):
                self._return(node, value)
            case ast.Assert(test, message):
                holds, fails = graph.Block(), graph.Block()
                self.test(test, holds, fails)
                self.start(fails)
                self._raise(node, AssertionError, [message] if message else [])
                self.start(holds)
            case ast.Raise(None):
                self._raise(node, RuntimeError, [])
            case ast.Raise(ast.Call(kind, arguments, keywords)):
                self._raise(node, self._exception_class(kind), [*arguments, *keywords])
            case ast.Raise(ast.expr() as kind):
                self._raise(node, self._exception_class(kind), [])
            case _:
                raise self.refuse(node, unsupported(node))

    def _named_value(self, target: ast.expr, value: ast.expr) -> str:
        """Evaluate the right-hand side, telling arrays declared there what they will be called."""
        match target, value:
            case ast.Tuple(names), ast.Tuple(items) if len(names) == len(items):
                return self.tuple_of(value, items, [ast.unparse(name) for name in names])
        return self.value(value, ast.unparse(target))

    def _store(self, target: ast.expr, value: str) -> None:
        match target:
            case ast.Name(variable):
                if variable not in self.variables:
                    raise self.refuse(target, f"a kernel cannot change the outer name `{variable}`")
                self.assign(target, self.variables[variable], value)
                if self._traced:
                    self.emit(target, markers.assigned, value, name=variable)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.emit(target, tuples.unpack, value, self.constant(target, len(parts)))
                for position, part in enumerate(parts):
                    index = self.constant(target, position)
                    self._store(part, self.emit(target, operator.getitem, items, index))
            case _:
                _, write, owner, key, name = self._place(target)
                self.emit(target, write, owner, key, value, name=name)

    def _place(self, target: ast.expr) -> tuple[Any, Any, str, str, str]:
        """For `a[i]` or `a.x`: how to read it, how to write it, `a`, the key and a's name."""
        match target:
            case ast.Subscript(owner, index):
                parts = self.value(owner), self.value(index), ast.unparse(owner)
                return operator.getitem, operator.setitem, *parts
            case ast.Attribute(owner, attribute):
                parts = self.value(owner), self.constant(target, attribute), ast.unparse(owner)
                return getattr, setattr, *parts
        raise self.refuse(target, unsupported(target))

    def _update(self, node: ast.AugAssign) -> None:
        combine = OPERATORS[type(node.op)]
        if isinstance(node.target, ast.Name):
            old = self.value(node.target)
            self._store(node.target, self.binary(node, combine, old, self.value(node.value)))
            return
        read, write, owner, key, name = self._place(node.target)
        old = self.emit(node, read, owner, key, name=name)
        new = self.binary(node, combine, old, self.value(node.value))
        self.emit(node, write, owner, key, new, name=name)

    def _if(self, node: ast.If) -> None:
        yes, after = graph.Block(), graph.Block()
        no = graph.Block() if node.orelse else after
        self.test(node.test, yes, no)
        self.start(yes)
        self._body(node.body)
        if node.orelse:
            self.jump(after)
            self.start(no)
            self._body(node.orelse)
        self.start(after)

    def _match(self, node: ast.Match) -> None:
        subject, after = self.value(node.subject), graph.Block()
        for case in node.cases:
            matches, chosen, next_case = graph.Block(), graph.Block(), graph.Block()
            for pattern in (
                case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
            ):
                otherwise = graph.Block()
                if isinstance(pattern, ast.MatchValue):
                    equal = self.emit(pattern, operator.eq, subject, self.value(pattern.value))
                    self.branch(pattern, equal, matches, otherwise)
                elif isinstance(pattern, ast.MatchAs) and not pattern.pattern:
                    if pattern.name:
                        self.assign(pattern, self.variables[pattern.name], subject)
                    self.jump(matches)
                else:
                    raise self.refuse(pattern, "a `case` in a kernel takes values, a name or `_`")
                self.start(otherwise)
            self.jump(next_case)
            self.start(matches)
            if case.guard:
                self.test(case.guard, chosen, next_case)
            self.start(chosen)
            self._body(case.body)
            self.jump(after)
            self.start(next_case)
        self.start(after)

    def _while(self, node: ast.While) -> None:
        header, body, finished = self._open_loop(node, open_ended=True)
        self.test(node.test, body, finished)
        self.start(body)
        self._loop_body(node)
        self._close_loop(node, header, finished)

    def _for(self, node: ast.For) -> None:
        """Every iterable has a length and items, so a loop counts rounds, alike in all threads."""
        iterable = self.collection(node.iter)
        if node.lineno in self._manner.unrolled:
            return self._written_out(node, iterable)
        if isinstance(node.iter, ast.Call) and "literal_unroll" in ast.unparse(node.iter.func):
            iterable = self.emit(node, tuples.loop_over_one_type, iterable)
        rounds = self.emit(node, iteration.length, iterable)
        leaves = ast.Break | ast.Return | ast.Raise | ast.Assert
        if not any(isinstance(part, leaves) for part in ast.walk(node)):
            self.emit(node, iteration.expect_rounds, rounds)
        counter = self.temporary()
        self.assign(node, counter, self.emit(node, iteration.first_round, iterable))
        header, body, finished = self._open_loop(node, open_ended=False)
        self.branch(node, self.emit(node, operator.lt, counter, rounds), body, finished)
        self.start(body)
        item = self.emit(node, iteration.item, iterable, counter, name=ast.unparse(node.iter))
        self._store(node.target, item)
        self._loop_body(node)
        self.assign(node, counter, self.emit(node, operator.add, counter, self.constant(node, 1)))
        self._close_loop(node, header, finished)

    def _written_out(self, node: ast.For, items: str) -> None:
        after = graph.Block()
        for position in range(self._manner.unrolled[node.lineno]):
            index = self.constant(node, position)
            self._store(node.target, self.emit(node, operator.getitem, items, index))
            self._targets.append(_LoopTargets(graph.Block(), after))
            self._loop_body(node)
            self._targets.pop()
        self._body(node.orelse)
        self.start(after)

    def _open_loop(
        self, node: ast.While | ast.For, open_ended: bool
    ) -> tuple[graph.Block, graph.Block, graph.Block]:
        loop = graph.Loop(self.source.site(node), node.body[-1].end_lineno or 0, open_ended)
        header = graph.Block(starts=loop)
        self.start(header)
        self.open_loops.append(loop)
        self._targets.append(_LoopTargets(graph.Block(), graph.Block()))
        has_else = bool(getattr(node, "orelse", ()))
        return header, graph.Block(), graph.Block() if has_else else self._targets[-1].after

    def _loop_body(self, node: ast.While | ast.For) -> None:
        self._body(node.body)
        self.start(self._targets[-1].next_round)

    def _close_loop(
        self, node: ast.While | ast.For, header: graph.Block, finished: graph.Block
    ) -> None:
        self.jump(header, repeats=self.open_loops.pop())
        after = self._targets.pop().after
        if node.orelse:
            self.start(finished)
            self._body(node.orelse)
        self.start(after)

    def _return(self, node: Any, value: ast.expr | None) -> None:
        result = self.value(value) if value else self.constant(node, None)
        self._leave_loops(self._inlined[-1].outer_loops if self._inlined else 0)
        if self._inlined:
            self.assign(node, self._inlined[-1].result, result)
            self.jump(self._inlined[-1].exit)
        elif self._is_kernel:
            self.end(graph.Return(result, self.source.site(node)))
        else:
            options = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
            if any(getattr(option, "id", "") not in self._unchanged for option in options):
                self.emit(node, construct, result, name="return")
            self.assign(node, _RESULT, result)
            self.jump(self._exit)

    def _require_constant(self, node: ast.expr) -> None:
        """Numba builds an exception while it compiles."""
        name, *attributes = ast.unparse(node).split(".")
        code, is_path = self.source.function.__code__, isinstance(node, ast.Name | ast.Attribute)
        is_outer = name in code.co_freevars or name in self.source.function.__globals__
        if isinstance(node, ast.Tuple | ast.JoinedStr):
            for part in node.elts if isinstance(node, ast.Tuple) else node.values:
                self._require_constant(part)
        elif name in self.variables and not attributes and name not in self._unchanged:
            self.emit(node, construct, self.value(node), name="raise")
        elif not (fold(node) or (is_path and is_outer and name not in self.variables)):
            self.emit(node, construct, name="raise")

    def _exception_class(self, node: ast.expr) -> type[BaseException]:
        first, *attributes = (name := ast.unparse(node)).split(".")
        try:
            kind = reduce(getattr, attributes, self.source.look_up(first))
        except (KeyError, AttributeError):
            kind = None
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise self.refuse(node, f"`{name}` is not an exception class")
        return kind

    def _raise(self, node: Any, kind: type[BaseException], arguments: list[Any]) -> None:
        for argument in arguments:
            self._require_constant(argument)
        if getattr(node, "cause", None):
            self.emit(node, construct, name="raise")
        shown = [a.value if isinstance(a, ast.Constant) else ast.unparse(a) for a in arguments]
        self._leave_loops()
        error = kind.__new__(kind)  # a class of the user's may want other arguments
        error.args = tuple(shown)
        self.end(graph.Raise(error, self.source.site(node)))

    def _leave_loops(self, outermost: int = 0) -> None:
        for loop in self.open_loops[outermost:]:
            loop.open_ended = True
