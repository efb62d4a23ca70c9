"""Imports `numba.cuda` for the whole package, whichever distribution provides it."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

# numba-cuda 0.30 asks for this alias, which NumPy 2.5 removed.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = np.vstack

# Why numba-cuda could not be imported, if it is installed and could not.
IMPORT_FAILURE: str | None = None
try:
    cuda: Any = import_module("numba.cuda")
except Exception as error:  # a broken install fails in too many ways to list
    if (_redirector := sys.modules.get("_numba_cuda_redirector")) is None:
        raise
    # Stop it standing in for Numba's own `numba.cuda`, and forget what it had loaded.
    IMPORT_FAILURE = f"{type(error).__name__}: {error}".splitlines()[0]
    sys.meta_path.remove(_redirector.finder)
    for _name in [name for name in sys.modules if name.startswith("numba.cuda")]:
        del sys.modules[_name]
    cuda = import_module("numba.cuda")

# Plain Numba's `numba.cuda` can decorate kernels, which is all that the simulator needs.
# So can the stand-in that NUMBA_ENABLE_CUDASIM puts in its place.
HAS_NUMBA_CUDA = cuda.implementation == "NVIDIA" and hasattr(cuda, "threadIdx")

__all__ = [
    "HAS_NUMBA_CUDA",
    "IMPORT_FAILURE",
    "cuda",
    "declared_signatures",
    "jitable",
    "registration",
]


def declared_signatures(function: Any) -> list[Any]:
    if hasattr(function, "declared_signatures"):
        return list(function.declared_signatures)
    # A dispatcher that was given signatures compiles nothing else.
    if getattr(function, "_can_compile", True):
        return []
    return [overload.signature for overload in function.overloads.values()]


def jitable(function: Any) -> Any:
    """Let kernels call a function that stays plain Python for the host."""
    if HAS_NUMBA_CUDA:
        from numba.cuda.extending import register_jitable

        register_jitable(function)
    vars(function)["_is_jitable"] = True
    return function


def registration(function: Any) -> str | None:
    """How Numba was taught a plain function: "jitable", "extension", or not at all."""
    if vars(function).get("_is_jitable"):
        return "jitable"
    for name in ("numba.core.typing.templates", "numba.cuda.typing.templates"):
        for known, type_ in (
            sys.modules[name].builtin_registry.globals if name in sys.modules else ()
        ):
            if known is function:
                makers = [
                    getattr(t, "_overload_func", None) for t in getattr(type_, "templates", ())
                ]
                by_decorator = any("register_jitable" in repr(maker) for maker in makers)
                return "jitable" if by_decorator else "extension"
    return None
