"""Compiles a kernel for a compute capability. It needs numba-cuda, but no GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from lab._numba import cuda, declared_signatures, is_mlir
from lab.base.dtypes import DType
from lab.base.hardware import Capability
from lab.base.mistakes import compiling
from lab.base.views import View
from lab.gpu import tensor_maps
from lab.intrinsics import TensorMap
from lab.intrinsics._compiler import numba_type


class ArrayKind(NamedTuple):
    dtype: DType
    ndim: int
    layout: str  # "C", "F", "CF" if it is both, or "A" for any strides


class _NamedKind(NamedTuple):
    named_tuple: type
    parts: tuple[Any, ...]


def kind_of(argument: Any, minds_fortran: bool = False) -> Any:
    """What compilation depends on in an argument, in a form that is cheap to hash."""
    if isinstance(argument, View):
        is_fortran = minds_fortran and argument.transposed(range(argument.ndim)[::-1]).is_dense
        layout = "C" * argument.is_dense + "F" * is_fortran
        return ArrayKind(argument.dtype, argument.ndim, layout or "A")
    if isinstance(argument, TensorMap):
        return TensorMap  # a kernel sees only the descriptor
    if isinstance(argument, tuple):
        parts = tuple([kind_of(part, minds_fortran) for part in argument])
        return _NamedKind(type(argument), parts) if hasattr(argument, "_fields") else parts
    return np.asarray(argument).dtype


def _numba_type(kind: Any, either: str = "C") -> Any:
    if isinstance(kind, ArrayKind):
        layout = either if kind.layout == "CF" else kind.layout
        return cuda.types.Array(numba_type(kind.dtype), kind.ndim, layout)
    if isinstance(kind, cuda.types.Type):
        return kind
    if kind is TensorMap:
        return tensor_maps.numba_type()
    if isinstance(kind, tuple):
        named, parts = kind if isinstance(kind, _NamedKind) else (None, kind)
        return cuda.types.BaseTuple.from_types([_numba_type(part, either) for part in parts], named)
    return numba_type(kind)


def declared_types(kernel: Any) -> list[tuple[Any, ...]]:
    """The parameter types of each signature that `cuda.jit` was given."""
    from numba.cuda.core.sigutils import normalize_signature

    return [tuple(normalize_signature(each)[0]) for each in declared_signatures(kernel)]


def parameter_types(kernel: Any, kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    """Those of the arguments, or else the declared ones that they convert to best."""
    if is_mlir(kernel):
        raise TypeError(
            f"{kernel.__name__} is a kernel of numba-cuda-mlir, which the lab only simulates and "
            "predicts; for a GPU, use its own launch and its `inspect_asm`"
        )
    with _compiler_lock():
        given = [tuple(_numba_type(kind, either) for kind in kinds) for either in "CF"]
        if not (declared := declared_types(kernel)):
            return given[0]
        signatures = [cuda.types.void(*types) for types in declared]
        for types in given:
            if best := kernel.typingctx.resolve_overload(
                kernel, signatures, types, {}, allow_ambiguous=False
            ):
                return tuple(best.args)
    choices = " or ".join(map(str, declared))
    raise TypeError(f"{kernel.__name__} declares {choices}, but was given {given[0]}")


def _compiler_lock() -> Any:
    return import_module("numba.cuda.core.compiler_lock").global_compiler_lock


@contextmanager
def targeting(cc: Capability) -> Iterator[tuple[Any, ...]]:
    """Device functions ask for the current device when compiled, so stand in for one."""
    dispatcher: Any = import_module("numba.cuda.dispatcher")
    with _compiler_lock():  # no other thread's compilation may meet the stand-in
        real = dispatcher.get_current_device
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=cc)
        try:
            yield (*cc, "a") if cc == (9, 0) else cc  # wgmma exists only in sm_90a
        finally:
            dispatcher.get_current_device = real


@compiling()
def _compile(
    compile_: Any, kernel: Any, kinds: tuple[Any, ...], cc: Capability, output: str, **more: Any
) -> Any:
    options = getattr(kernel, "targetoptions", {})
    chosen = {name: options.get(name) for name in ("launch_bounds", "fastmath", "opt")} | more
    with targeting(cc) as target:
        function, signature = getattr(kernel, "py_func", kernel), parameter_types(kernel, kinds)
        return compile_(
            function, signature, device=False, cc=target, abi="numba", output=output, **chosen
        )[0]


def to_ptx(kernel: Any, kinds: tuple[Any, ...], cc: Capability) -> str:
    return str(_compile(cuda.compile, kernel, kinds, cc, "ptx"))


def to_ltoir(kernel: Any, kinds: tuple[Any, ...], cc: Capability, **options: Any) -> list[bytes]:
    """The kernel and the helpers that it calls, ready to be linked."""
    pieces = _compile(cuda.compile_all, kernel, kinds, cc, "ltoir", **options)
    return [getattr(piece, "code", piece) for piece in pieces]


def to_cubin(kernel: Any, kinds: tuple[Any, ...], cc: Capability) -> bytes:
    """Link-time optimisation inlines the C++ helpers behind Numba's half-precision types."""
    from numba.cuda.cudadrv.driver import _Linker

    with targeting(cc) as target:
        most = getattr(kernel, "targetoptions", {}).get("max_registers")
        linker = _Linker(max_registers=most, cc=target, lto=True)
        for piece in to_ltoir(kernel, kinds, cc):
            linker.add_ltoir(piece)
        return bytes(linker.complete().code)
