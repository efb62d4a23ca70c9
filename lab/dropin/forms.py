"""A kernel's compiled forms: what Numba keeps in `overloads`, one for each set of types."""

from collections.abc import Callable
from functools import cached_property, wraps
from importlib import import_module
from math import prod
from operator import attrgetter, methodcaller
from typing import Any
from weakref import WeakSet

import numpy as np

from lab._numba import MLIR, is_mlir
from lab.base import hardware
from lab.dropin.device import unsupported
from lab.dropin.findings import errors_for_programs
from lab.gpu import compiler, listings, status
from lab.sim.errors import Refusal
from lab.sim.frontend import signatures
from lab.sim.frontend.compiler import compile_device_function, compile_kernel, forget
from lab.sim.ir.graph import Program
from lab.sim.ir.numba_types import TYPES, to_numba
from lab.sim.ir.opcodes import Scope
from lab.sim.ir.types import NONE, Type
from lab.sim.runtime.launch import dimensions

_CC = hardware.DEFAULT_CAPABILITY
_owners: WeakSet[Any] = WeakSet()


def most_threads(kernel: Any) -> int:
    return hardware.most_threads(kernel.targetoptions.get("launch_bounds"))


class Form:
    """The simulator's code answers what it can, and NVIDIA's compiler the rest. It needs no GPU."""

    is_simulated, objectmode = True, False

    def __init__(self, kernel: Any, parameters: tuple[Type, ...]) -> None:
        self._kernel, self._parameters = kernel, parameters
        result: Type = NONE
        self._is_device = bool(kernel.targetoptions.get("device"))
        if self._is_device:
            result = compile_device_function(kernel, parameters).result or NONE
        among = import_module(f"{MLIR}.types") if is_mlir(kernel) else TYPES
        self.argument_types = tuple(to_numba(type_, among) for type_ in parameters)
        self.signature = to_numba(result, among)(*self.argument_types)

    @property
    def _program(self) -> Program:
        return compile_kernel(self._kernel, self._parameters)

    @property
    def cooperative(self) -> bool:
        return Scope.GRID in self._program.barriers

    @property
    def shared_mem_per_block(self) -> int:
        return self._program.declared_bytes("shared")

    @property
    def const_mem_size(self) -> int:
        return sum(a.nbytes for a in self._program.outer_arrays if isinstance(a, np.ndarray))

    @property
    def max_threads_per_block(self) -> int:
        return most_threads(self._kernel)

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        """As many as the simulator launches. A GPU may take fewer, for want of registers."""
        threads = prod(dimensions(blockdim, "block", hardware.MAX_BLOCK))
        return hardware.resident_blocks(threads, self.shared_mem_per_block + dynsmemsize, _CC)

    @property
    def regs_per_thread(self) -> int:
        return self._machine_code("get_regs_per_thread").registers

    @property
    def local_mem_per_thread(self) -> int:
        return self._machine_code("get_local_mem_per_thread").local_bytes

    def inspect_sass(self) -> str:
        return self._machine_code("inspect_sass").sass

    def inspect_asm(self, cc: Any = None) -> str:
        return self._built("inspect_asm").library.get_asm_str(_CC)

    def inspect_lto_ptx(self, cc: Any = None) -> str:
        return self._machine_code("inspect_lto_ptx").ptx

    def inspect_llvm(self) -> str:
        return self._built("inspect_llvm").library.get_llvm_str()

    def inspect_types(self, file: Any = None) -> None:
        built = self._built("inspect_types")
        if self._is_device:
            print(built.type_annotation, file=file)
        else:
            built.inspect_types(file)

    def inspect_sass_cfg(self) -> str:
        raise NotImplementedError("drop-in mode does not support inspect_sass_cfg")

    def __getattr__(self, name: str) -> Any:
        if name in ("library", "_codelibrary", "entry_name", "bind", "launch", "metadata"):
            raise unsupported(f"A compiled kernel's {name}")
        raise AttributeError(f"a compiled kernel has no attribute {name!r}")

    def _require_compiler(self, asker: str) -> None:
        if is_mlir(self._kernel):
            raise NotImplementedError(f"drop-in mode does not support {asker} for numba-cuda-mlir")
        if reason := status.compiler_missing():
            raise NotImplementedError(f"{asker} needs NVIDIA's compiler but no GPU, and {reason}")

    def _machine_code(self, asker: str) -> listings.MachineCode:
        self._require_compiler(asker)
        return self._listing

    def _built(self, asker: str) -> Any:
        self._require_compiler(asker)
        return self._by_numba

    @cached_property
    def _listing(self) -> listings.MachineCode:
        return listings.compiled(self._kernel, self.argument_types, _CC)

    @cached_property
    def _by_numba(self) -> Any:
        function, options = self._kernel.py_func, self._kernel.targetoptions
        with compiler.targeting(_CC):
            if self._is_device:
                twin = type(self._kernel)(function, options)
                return twin.compile_device(self.argument_types, self.signature.return_type)
            numbas = import_module("numba.cuda.dispatcher")._Kernel
            return numbas(function, self.argument_types, **options)


def form_for(kernel: Any, parameters: tuple[Type, ...]) -> Form:
    parameters, _ = signatures.apply_signature(kernel, parameters, is_kernel=False)
    known: dict[Any, Form] = vars(kernel).setdefault("_simulated_forms", {})
    if parameters not in known:
        known[parameters] = Form(kernel, parameters)
    form = known[parameters]
    kernel.overloads.setdefault(form.argument_types, form)
    _owners.add(kernel)
    return form


def compile_(kernel: Any, sig: Any, *unused: Any) -> Form:
    try:
        parameters, _ = signatures.read(tuple(sig) if isinstance(sig, list) else sig)
    except Refusal as reason:
        raise TypeError(f"{kernel.__name__}: {reason}") from None
    with errors_for_programs():
        if not kernel.targetoptions.get("device"):
            compile_kernel(kernel, parameters)
        return form_for(kernel, parameters)


def asking(name: str, question: Callable[[Form], Any], is_lone: bool = False) -> Any:
    """A dispatcher's method. With `is_lone`, a specialized one answers without a dict."""

    def method(kernel: Any, signature: Any = None) -> Any:
        if signature is not None:
            return question(compile_(kernel, signature))
        for declared in getattr(kernel, "declared_signatures", ()):
            compile_(kernel, declared)
        if not (forms := _forms_of(kernel)):
            raise TypeError(f"{name} needs a signature, given or declared, or a launch first")
        answers = {form.argument_types: question(form) for form in forms}
        return answers.popitem()[1] if is_lone and kernel.specialized else answers

    return method


def _forms_of(kernel: Any) -> list[Form]:
    return list(vars(kernel).get("_simulated_forms", {}).values())


def _hide(kernel: Any) -> None:
    for key in [key for key, form in kernel.overloads.items() if isinstance(form, Form)]:
        del kernel.overloads[key]


def hidden_from(compile_device: Any) -> Any:
    """NVIDIA's compiler must not take a Form for its own work."""

    @wraps(compile_device)
    def method(kernel: Any, *args: Any, **options: Any) -> Any:
        _hide(kernel)
        return compile_device(kernel, *args, **options)

    return method


def hide_all() -> None:
    for kernel in list(_owners):
        _hide(kernel)
        if not kernel.overloads:  # a GPU can compile it afresh
            kernel._specialized, kernel._can_compile = False, True


_SIZES = ("regs_per_thread", "const_mem_size", "shared_mem_per_block", "local_mem_per_thread")
_LISTINGS = ("asm", "lto_ptx", "llvm", "sass", "sass_cfg")
METHODS: dict[str, Any] = {
    "compile": compile_,
    "recompile": forget,
    **{
        f"get_{size}": asking(f"get_{size}", attrgetter(size), is_lone=True)
        for size in (*_SIZES, "max_threads_per_block")
    },
    **{f"inspect_{x}": asking(f"inspect_{x}", methodcaller(f"inspect_{x}")) for x in _LISTINGS},
}
