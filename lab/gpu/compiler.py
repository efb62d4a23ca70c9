"""Compiles a kernel for a compute capability. It needs numba-cuda, but no GPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from lab._numba import cuda
from lab.base.dtypes import DType
from lab.base.hardware import Capability
from lab.base.views import View
from lab.gpu import tensor_maps
from lab.intrinsics import TensorMap
from lab.intrinsics._compiler import numba_type

_lock = threading.RLock()


class ArrayKind(NamedTuple):
    dtype: DType
    ndim: int
    layout: str


def kind_of(argument: Any) -> Any:
    """What compilation depends on in an argument, in a form that is cheap to hash."""
    if isinstance(argument, View):
        return ArrayKind(argument.dtype, argument.ndim, "C" if argument.is_dense else "A")
    if isinstance(argument, TensorMap):
        return TensorMap  # a kernel sees only the descriptor
    if isinstance(argument, tuple):
        return tuple(map(kind_of, argument))
    return np.asarray(argument).dtype


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayKind):
        return cuda.types.Array(numba_type(kind.dtype), kind.ndim, kind.layout)
    if kind is TensorMap:
        return tensor_maps.numba_type()
    if isinstance(kind, tuple):
        return cuda.types.BaseTuple.from_types(tuple(map(_numba_type, kind)))
    return numba_type(kind)


@contextmanager
def targeting(cc: Capability) -> Iterator[tuple[Any, ...]]:
    """Device functions ask for the current device when compiled, so stand in for one."""
    dispatcher: Any = import_module("numba.cuda.dispatcher")
    with _lock:
        real = dispatcher.get_current_device
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=cc)
        try:
            yield (*cc, "a") if cc == (9, 0) else cc  # wgmma exists only in sm_90a
        finally:
            dispatcher.get_current_device = real


def _compile(
    compile_: Any, kernel: Any, kinds: tuple[Any, ...], cc: Capability, output: str, **more: Any
) -> Any:
    options = getattr(kernel, "targetoptions", {})
    chosen = {name: options.get(name) for name in ("launch_bounds", "fastmath")} | more
    with targeting(cc) as target:
        function, signature = getattr(kernel, "py_func", kernel), tuple(map(_numba_type, kinds))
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
        linker = _Linker(cc=target, lto=True)
        for piece in to_ltoir(kernel, kinds, cc):
            linker.add_ltoir(piece)
        return bytes(linker.complete().code)
