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

MLIR = "numba_cuda_mlir"  # numba-cuda's successor, which need not be installed
# The modules that a kernel may know as `cuda`.
HOMES = ("numba.cuda", f"{MLIR}.cuda", f"{MLIR}.numba_cuda")


def is_mlir(kernel: Any) -> bool:
    return type(kernel).__module__.startswith(MLIR)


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
    return mark_jitable(function)


def mark_jitable(function: Any) -> Any:
    vars(function)["_is_jitable"] = True
    return function


def is_jitable(function: Any) -> bool:
    """Whether Numba compiles this plain function's own body for a kernel that calls it."""
    if vars(function).get("_is_jitable") or function.__module__ == f"{MLIR}.numba_cuda.random":
        return True
    return any("register_jitable" in repr(t._overload_func) for t in _templates_of(function))


def overloads_of(function: Any) -> list[Any]:
    """The templates that `@overload` has made for it, but for Numba's own."""
    return [t for t in _templates_of(function) if not _is_in_numba(t._overload_func)]


def overloads_of_attribute(name: str) -> list[Any]:
    """Likewise for `@overload_method` and `@overload_attribute`, whatever their type."""
    templates = (template for registry in _registries() for template in registry.attributes)
    return [
        template
        for template in templates
        if getattr(template, "_attr", None) == name and not _is_in_numba(template._overload_func)
    ]


def _is_in_numba(function: Any) -> bool:
    package, *inner = (getattr(function, "__module__", None) or "").split(".")
    return package in ("numba", MLIR) and "tests" not in inner


def _templates_of(function: Any) -> list[Any]:
    types = (kind for r in _registries() for known, kind in r.globals if known is function)
    templates = (template for kind in types for template in getattr(kind, "templates", ()))
    return [template for template in templates if hasattr(template, "_overload_func")]


def _registries() -> list[Any]:
    places = [(f"{home}.typing.templates", "builtin_registry") for home in ("numba.core", *HOMES)]
    places.append((f"{MLIR}.extending", "typing_registry"))
    return [getattr(sys.modules[module], name) for module, name in places if module in sys.modules]
