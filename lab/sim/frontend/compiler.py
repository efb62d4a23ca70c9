"""Compiles a kernel once for each set of argument types, and keeps the result on the kernel."""

from contextlib import suppress
from dataclasses import dataclass, field
from inspect import CO_VARARGS
from types import FunctionType
from typing import Any

from lab._numba import is_jitable, is_mlir
from lab.sim.errors import CompileError, Refusal
from lab.sim.frontend import mlir, prelude, typed
from lab.sim.frontend.emitter import WILL_NOT_COMPILE
from lab.sim.frontend.inference import Inference
from lab.sim.frontend.library.tuples import NeedsUnrolling
from lab.sim.frontend.passes import analysis, fusion, loops, simplify, ssa, unassigned
from lab.sim.frontend.signatures import apply_signature
from lab.sim.frontend.source import Source
from lab.sim.frontend.syntax.statements import Manner, translate
from lab.sim.ir import graph, types
from lab.sim.ir.graph import Function, Program
from lab.sim.ir.sites import Remark
from lab.sim.ir.types import Type

_DEEPEST_CALL = 32


def python_function(kernel: Any) -> FunctionType:
    function = getattr(kernel, "py_func", kernel)
    if not isinstance(function, FunctionType):
        raise CompileError(f"expected a @cuda.jit kernel or a plain function, not {kernel!r}")
    return function


def compile_kernel(kernel: Any, arguments: tuple[Type, ...], traced: bool = False) -> Program:
    """Like Numba, this freezes the values of globals when it first sees these argument types."""
    function = python_function(kernel)
    cache = _cache(kernel)
    with suppress(Refusal):  # compiling says why, with the line
        arguments, _ = apply_signature(kernel, arguments, is_kernel=True)
    key = (function.__code__, "kernel", arguments, traced)
    if key not in cache:
        compiler = _Compiler(traced, kernel is function, is_mlir(kernel))
        try:
            cache[key] = analysis.describe(compiler.compile(kernel, arguments, is_kernel=True))
        except RecursionError:
            raise CompileError(f"{function.__name__} is nested too deeply to compile") from None
    program: Program = cache[key]
    return program


def compile_device_function(function: Any, arguments: tuple[Type, ...]) -> Function:
    return _Compiler(False, False, is_mlir(function)).specialize(function, arguments)


def forget(function: Any) -> None:
    """The next launch reads the values of its globals anew."""
    vars(function).pop("_simulator_cache", None)


def _cache(function: Any) -> dict[Any, Any]:
    # Kept on the function, it dies with it, and a redefined kernel starts afresh.
    cache: dict[Any, Any] = vars(function).get("_simulator_cache", {})
    if cache.get("owner") is not function:  # a decorator copies the attributes of what it wraps
        cache = vars(function)["_simulator_cache"] = {"owner": function}
    return cache


@dataclass
class _Compiler:
    traced: bool
    takes_plain_functions: bool  # only a kernel that is itself plain Python may call them
    is_mlir: bool
    in_progress: dict[Any, tuple[Function, Inference]] = field(default_factory=dict)

    def specialize(self, callee: Any, arguments: tuple[Type, ...]) -> Function:
        if isinstance(callee, FunctionType) and callee.__module__ != prelude.__name__:
            self._check_plain(callee)
        is_same = (callee, tuple(map(types.as_argument, arguments))) in self.in_progress
        recursive = not is_same and any(known is callee for known, _ in self.in_progress)
        arguments = tuple(types.as_argument(a, keep_literals=not recursive) for a in arguments)
        if (callee, arguments) in self.in_progress:
            function, inference = self.in_progress[callee, arguments]
            function.result = inference.result if function.result is None else function.result
            return function
        if len(self.in_progress) > _DEEPEST_CALL:
            raise Refusal("a recursive call must keep the types of its arguments")
        cache, code = _cache(callee), python_function(callee).__code__
        key = code, "device", arguments, self.traced, self.takes_plain_functions, self.is_mlir
        if key not in cache:
            cache[key] = self.compile(callee, arguments, is_kernel=False)
        compiled: Function = cache[key]
        return compiled

    def _check_plain(self, function: FunctionType) -> None:
        if not (self.takes_plain_functions or is_jitable(function)):
            advice = "decorate it with `@cuda.jit(device=True)`"
            raise Refusal(f"{function.__name__} is plain Python; {advice}")

    def compile(
        self, callee: Any, arguments: tuple[Type, ...], is_kernel: bool, prunes_unsure: bool = True
    ) -> Function:
        unrolled: dict[int, int] = {}
        while True:
            try:
                return self._attempt(callee, arguments, is_kernel, prunes_unsure, unrolled)
            except NeedsUnrolling as loop:
                unrolled[loop.args[0]] = loop.args[1]

    def _attempt(
        self,
        callee: Any,
        arguments: tuple[Type, ...],
        is_kernel: bool,
        prunes_unsure: bool,
        unrolled: dict[int, int],
    ) -> Function:
        source = Source(python_function(callee))
        site = source.site(source.definition)
        if source.definition.args.kwarg:
            raise site.refuse("`**kwargs` is not supported in kernels; name each parameter")
        names = parameter_names(source.function, len(arguments))
        try:
            parameters, declared_result = apply_signature(callee, arguments, is_kernel)
        except Refusal as reason:
            raise site.refuse(reason) from None
        function = Function(site, dict(zip(names, parameters, strict=True)), declared_result)
        is_debug = bool(getattr(callee, "targetoptions", {}).get("debug"))
        manner = Manner(is_kernel, self.traced, is_debug, unrolled)
        blocks = translate(source, names, manner)
        unassigned.add_checks(blocks, names)
        blocks = ssa.rename(blocks, names)
        dialect = mlir.call if self.is_mlir and not site.is_builtin else None
        inference = Inference(blocks, function.parameters, self.specialize, dialect, prunes_unsure)
        self.in_progress[callee, arguments] = function, inference
        try:
            inference.run()
            if is_kernel:
                _refuse_returned_values(inference)
            function.result = declared_result or inference.result or types.NONE
            blocks = typed.build(callee, function, inference)
        finally:
            del self.in_progress[callee, arguments]
        function.blocks = blocks = simplify.join_blocks(blocks)
        simplify.fold(blocks)
        simplify.share_repeats(blocks)
        simplify.drop_unused(blocks)
        fusion.fuse(blocks)
        simplify.drop_unused(blocks)
        loops.describe(blocks)
        function.remarks += analysis.silent_widenings(blocks)
        if (pruned := inference.pruned_unsure) and not dialect:  # Numba keeps both sides
            try:
                remarks = self.compile(callee, arguments, is_kernel, prunes_unsure=False).remarks
                if "isinstance" not in pruned.values():  # whose dead side only has to have types
                    function.remarks += [r for r in remarks if r[1].kind == WILL_NOT_COMPILE]
            except CompileError as error:
                why = f"For a GPU, numba-cuda also compiles the side that is never taken: {error}"
                fix = "Make both sides valid for these types, or test a parameter's `ndim`."
                function.remarks.append((next(iter(pruned)), Remark(WILL_NOT_COMPILE, why, fix)))
        return function


def parameter_names(function: FunctionType, count: int) -> list[str]:
    """`*args` becomes a parameter for each of `count` arguments that it takes: `args[0]`, ..."""
    code = function.__code__
    names, named = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
    extra = count - named if code.co_flags & CO_VARARGS else 0
    rest = [f"{names[named]}[{n}]" for n in range(extra)]
    return [*names[: code.co_argcount], *rest, *names[code.co_argcount : named]]


def _refuse_returned_values(inference: Inference) -> None:
    for block in inference.blocks:
        end = block.terminator
        if (
            block in inference.reached
            and isinstance(end, graph.Return)
            and end.value
            and inference.types.get(end.value) != types.NONE
        ):
            raise end.site.refuse("a kernel cannot return a value; write it to an array")
