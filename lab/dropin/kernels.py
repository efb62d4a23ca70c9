"""Stand-ins for `cuda.jit` and for the methods with which a kernel is launched."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numba.core.errors import TypingError
from numba.core.sigutils import normalize_signature
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.vectorizers import CUDAVectorize

from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.base import hardware
from lab.base.mistakes import briefly, cause
from lab.dropin import arrays
from lab.kernels.rung import Launch
from lab.operations import watching
from lab.operations.launch import KernelWarning
from lab.sim import CompileError, Report, SimulationLimit
from lab.sim.errors import Refusal
from lab.sim.frontend import signatures
from lab.sim.frontend.compiler import compile_device_function, compile_kernel
from lab.sim.ir.types import NONE, Array, Type
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.sim.runtime.device_array import DeviceArray

_numba_jit = cuda.jit


class KernelFault(RuntimeError):  # noqa: N818
    """A launch had faults. The message shows them, and `report` holds them."""

    def __init__(self, report: Report) -> None:
        super().__init__("\n\n".join(map(str, [f"in kernel {report.kernel}", *report.faults])))
        self.report = report

    def __reduce__(self) -> Any:
        return type(self), (self.report,)


class KernelTypingError(CompileError, TypingError):
    """A CompileError that programs written for Numba catch too."""


@contextmanager
def _errors_for_programs() -> Iterator[None]:
    """Without the simulator's own frames, which would bury the line at fault."""
    try:
        yield
    except CompileError as error:
        translated = KernelTypingError(str(error))
        translated.line = error.line
        raise translated from None
    except SimulationLimit as error:
        advice = "In drop-in mode, the environment variable KERNEL_LAB_LIMIT sets the limit."
        raise SimulationLimit(f"{cause(error)}\n{advice}") from None


def jit(func_or_sig: Any = None, *args: Any, **options: Any) -> Any:
    """Numba compiles declared signatures at once, for a GPU. Here the simulator does."""
    options.pop("cache", None)  # there is no machine code to keep
    if not (isinstance(func_or_sig, str | tuple | list) or hasattr(func_or_sig, "return_type")):
        return _numba_jit(func_or_sig, *args, **options)

    @briefly
    def decorate(function: Any) -> Any:
        kernel = _numba_jit(function, *args, **options)
        declared = func_or_sig if isinstance(func_or_sig, list) else [func_or_sig]
        kernel.declared_signatures = declared
        for signature in declared:
            try:
                parameters, result = signatures.read(signature)
            except Refusal as reason:
                raise KernelTypingError(f"{function.__name__}: {reason}") from None
            is_device, code = kernel.targetoptions["device"], function.__code__
            if not is_device and result not in (None, NONE):
                raise TypeError("CUDA kernel must have void return type.")
            # The name of a recursive function is not bound yet, so it must wait for a call.
            waits = code.co_name in (*code.co_names, *code.co_freevars)
            if not is_device:
                with _errors_for_programs():
                    compile_kernel(kernel, parameters)
            elif not waits and len(parameters) == code.co_argcount:
                try:
                    compile_device_function(kernel, parameters)
                except CompileError as error:  # the program may never call it
                    message = f"Numba compiles {code.co_name} here, for its signature: {error}"
                    warnings.warn(message, KernelWarning, stacklevel=3)
        return kernel

    return decorate


def _limit() -> float:
    text = os.environ.get("KERNEL_LAB_LIMIT")
    try:
        return float(text) if text else DEFAULT_LIMIT
    except ValueError:
        raise ValueError(f"KERNEL_LAB_LIMIT must be a number such as 1e12, not {text!r}") from None


def _on_device(argument: Any, copies: list[tuple[Any, Any]]) -> Any:
    """As in Numba, a host array is copied to the device for the launch, and back after it."""
    if isinstance(argument, tuple):
        parts = [_on_device(part, copies) for part in argument]
        return getattr(argument, "_make", tuple)(parts)
    hint = type(argument) if isinstance(argument, cuda.In | cuda.Out | cuda.InOut) else cuda.InOut
    value = argument.value if isinstance(argument, hint) else argument
    if not isinstance(value, np.ndarray) or arrays.is_cuda_array(value):
        return value
    if not value.flags.writeable or value.dtype.hasobject:
        return value
    copy = arrays.to_device(value, copy=hint is not cuda.Out)
    if hint is not cuda.In:
        copies.append((copy, value))
    return copy


def _as_declared(kernel: Any, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba takes a lone signature on trust. That is harmless only if just the sign differs."""
    declared = getattr(kernel, "declared_signatures", [])
    if len(declared) != 1 or len(wanted := signatures.read(declared[0])[0]) != len(values):
        return values

    def viewed(value: Any, type_: Type) -> Any:
        if isinstance(value, DeviceArray) and isinstance(type_, Array):
            have, want = value.dtype, type_.dtype
            if {have.kind, want.kind} == {"i", "u"} and have.itemsize == want.itemsize:
                return value.view(want)
        return value

    return tuple(map(viewed, values, wanted))


def _warn_if_it_will_not_compile(kernel: Any, report: Report) -> None:
    """Once for each place in the kernel, however often and from wherever it is launched."""
    warned = vars(kernel).setdefault("_warned_places", set())
    for hint in report.hints:
        if hint.kind == "will-not-compile" and hint.source not in warned:
            warnings.warn(f"in kernel {report.kernel}: {hint}", KernelWarning, stacklevel=4)
            warned.add(hint.source)


@briefly
def _launch(kernel: Any, grid: Any, block: Any, shared_bytes: int, *args: Any) -> None:
    copies: list[tuple[Any, Any]] = []
    values = _as_declared(kernel, _on_device(args, copies))
    with _errors_for_programs():
        launch = Launch(kernel, grid, block, shared_bytes)
        report = watching.simulated(launch, values, count=False, limit=_limit())
    for copy, host in copies:
        copy.copy_to_host(host)
    _warn_if_it_will_not_compile(kernel, report)
    if any(fault.severity == "error" for fault in report.faults):
        raise KernelFault(report)
    for fault in report.faults:
        warnings.warn(f"in kernel {report.kernel}: {fault}", KernelWarning, stacklevel=3)


def configure(
    kernel: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Callable[..., None]:
    return partial(_launch, kernel, griddim, blockdim, sharedmem)


def forall(
    kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
) -> Callable[..., None]:
    if ntasks < 0:
        raise ValueError(f"forall needs a number of tasks from 0 up, not {ntasks}")
    if not ntasks:
        return lambda *args: None
    # The driver suggests the largest block for a kernel with few registers.
    threads = tpb or hardware.MAX_THREADS_PER_BLOCK
    return configure(kernel, hardware.ceil_div(ntasks, threads), threads, stream, sharedmem)


def inspect_asm(kernel: Any, signature: Any = None) -> Any:
    """The PTX for one signature, or for each declared one. NVIDIA's compiler needs no GPU."""
    if not HAS_NUMBA_CUDA:
        raise NotImplementedError("PTX comes from numba-cuda, which is not installed")
    if signature is None:
        if not hasattr(kernel, "declared_signatures"):
            raise TypeError("in drop-in mode, inspect_asm needs a signature, given or declared")
        declared = [normalize_signature(each)[0] for each in kernel.declared_signatures]
        return {parameters: inspect_asm(kernel, parameters) for parameters in declared}
    options = {name: kernel.targetoptions.get(name) for name in ("device", "fastmath")}
    ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=hardware.DEFAULT_CAPABILITY, **options)
    return ptx


def _compile_core(vectorizer: Any, signature: Any) -> tuple[Any, Any]:
    """`@vectorize(target="cuda")` asks for its scalar function, and that function's result type."""
    return jit(signature, device=True)(vectorizer.pyfunc), signature.return_type


METHODS: dict[tuple[type, str], Any] = {
    (CUDADispatcher, "configure"): configure,
    (CUDADispatcher, "forall"): forall,
    (CUDADispatcher, "inspect_asm"): inspect_asm,
    (CUDADispatcher, "specialize"): lambda kernel, *args: kernel,
    (CUDAVectorize, "_compile_core"): _compile_core,
}
