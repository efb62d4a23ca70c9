"""The stand-in for `cuda.jit`. Numba compiles declared signatures at once, for a GPU."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from lab._numba import MLIR
from lab.base.mistakes import briefly
from lab.dropin import forms
from lab.dropin.findings import KernelTypingError, warn
from lab.sim import CompileError
from lab.sim.errors import Refusal
from lab.sim.frontend import signatures
from lab.sim.ir.types import NONE


def jit_like(numbas: Callable[..., Any]) -> Callable[..., Any]:
    reads_annotations = numbas.__module__.startswith(MLIR)

    def jit(func_or_sig: Any = None, *args: Any, **options: Any) -> Any:
        options.pop("cache", None)  # there is no machine code to keep
        is_annotated = reads_annotations and options.get("annotations_as_signatures", True)
        options |= {"annotations_as_signatures": False} if reads_annotations else {}
        is_signature = isinstance(func_or_sig, str | tuple) or hasattr(func_or_sig, "return_type")

        @briefly
        def decorate(function: Any) -> Any:
            kernel = numbas(function, *args, **options)
            if is_signature or isinstance(func_or_sig, list):
                _declare(kernel, [func_or_sig] if is_signature else func_or_sig)
                kernel._specialized = is_signature
            elif is_annotated and (annotated := _signature_in_annotations(function)):
                _declare(kernel, [annotated])
            return kernel

        is_function = not (func_or_sig is None or is_signature or isinstance(func_or_sig, list))
        return decorate(func_or_sig) if is_function else decorate

    return jit


def _signature_in_annotations(function: Any) -> Any:
    """numba-cuda-mlir takes the result's type from the body, whatever is declared."""
    signature = import_module(f"{MLIR}.decorators")._extract_signature_from_annotations(function)
    return signature and signature.args


def _declare(kernel: Any, declared: list[Any]) -> None:
    kernel.declared_signatures, code = declared, kernel.py_func.__code__
    for signature in declared:
        try:
            parameters, result = signatures.read(signature)
        except Refusal as reason:
            raise KernelTypingError(f"{code.co_name}: {reason}") from None
        if not kernel.targetoptions["device"]:
            if result not in (None, NONE):
                raise TypeError("CUDA kernel must have void return type.")
            forms.compile_(kernel, signature)
        # The name of a recursive function is not bound yet, so it must wait for a call.
        elif code.co_name not in (*code.co_names, *code.co_freevars):
            try:
                if len(parameters) == code.co_argcount:
                    forms.compile_(kernel, signature)
            except CompileError as error:  # the program may never call it
                warn(f"Numba compiles {code.co_name} here, for its signature: {error}")
