"""Maps the functions that kernels call to rules, which choose types and emit opcodes."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from types import FunctionType
from typing import Any, TypeAlias

from lab._numba import HOMES, MLIR, is_jitable
from lab.sim.ir.types import Method, Static


@dataclass(frozen=True)
class CudaName:
    """Something in `numba.cuda`, known by its path, because not every distribution has it."""

    path: str

    def __repr__(self) -> str:
        return self.path


Rule: TypeAlias = Callable[..., Any]  # (emitter, *values) gives the result's value

_BY_OBJECT: dict[int, Rule] = {}
_KEEP_ALIVE: list[Any] = []
_BY_PATH: dict[str, Rule] = {}
_NAMES: dict[str, CudaName] = {}
_RECOGNISED: dict[int, tuple[CudaName | None, Any]] = {}
# Generated modules, and the ones in which their functions get their public names.
_GENERATED = {"cuda_bf16": "bf16", "cuda_fp16": "fp16"}
METHODS: dict[tuple[type, str], Rule] = {}
REGISTERS: dict[str, Rule] = {}  # names that are values, such as cuda.threadIdx
# Each finds the rule for a whole family of callables, or returns None.
FINDERS: list[Callable[[Any], Rule | None]] = []


def rule(*callees: Any) -> Callable[[Rule], Rule]:
    """Register a rule for some objects, or for paths such as "cuda.shared.array"."""

    def register(function: Rule) -> Rule:
        for callee in callees:
            if isinstance(callee, str):
                _BY_PATH[callee] = function
                declare_name(callee)
            else:
                _BY_OBJECT[id(callee)] = function
                _KEEP_ALIVE.append(callee)
        return function

    return register


def primitive(function: Rule) -> Rule:
    """A rule that the front end calls by its own name."""
    return rule(function)(function)


def method(owner: type, *names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        METHODS.update({(owner, name): function for name in names})
        return function

    return register


def declare_name(path: str) -> None:
    while "." in path:
        _NAMES.setdefault(path, CudaName(path))
        path = path.rpartition(".")[0]


def name_at(path: str) -> CudaName | None:
    return _NAMES.get(path)


def name_of(value: Any) -> CudaName | None:
    """Recognise an object that was imported from `numba.cuda`, or its successor, directly."""
    module = getattr(value, "__module__", None) or getattr(value, "__name__", "")
    if isinstance(module, str) and module.startswith("numba") and not _is_dispatcher(value):
        if id(value) not in _RECOGNISED:
            if generated := _GENERATED.get(module.rpartition(".")[2]):
                import_module(f"{module.partition('._internal')[0]}.{generated}")
            homes = [home for home in HOMES if home in sys.modules]
            found = product(_NAMES.values(), homes)
            names = (name for name, home in found if _object_at(home, name.path) is value)
            _RECOGNISED[id(value)] = next(names, None), value  # kept alive, so its id stays its own
        return _RECOGNISED[id(value)][0]
    return None


def is_home(value: Any) -> bool:
    return any(value is sys.modules.get(home, home) for home in HOMES)


def _is_dispatcher(value: Any) -> bool:
    return isinstance(getattr(value, "py_func", None), FunctionType)


def _object_at(home: str, path: str) -> Any:
    parent, _, last = path.rpartition(".")
    module = sys.modules.get(home + path.removeprefix("cuda"))
    return module or getattr(_object_at(home, parent), last, None)


def rule_for(callee: Any) -> Rule | None:
    if isinstance(callee, Method):
        return METHODS[type(callee.owner), callee.name]
    if isinstance(callee, CudaName):
        return _BY_PATH.get(callee.path)
    if found := _BY_OBJECT.get(id(callee)):
        return found
    return next(filter(None, (find(callee) for find in FINDERS)), None)


_LIBRARIES = {"numpy", "numba", MLIR, "scipy", *sys.stdlib_module_names} - {"__main__", "test"}
_EXTERNAL = {
    "ExternFunction": "a function from linked CUDA C or PTX (`declare_device`)",
    "_Intrinsic": "a function that writes LLVM IR (`@intrinsic`)",
}
_ALLOCATORS = {"array", "asarray", "zeros", "ones", "empty", "full", "arange", "linspace", "copy"}
_ALLOCATORS |= {"zeros_like", "ones_like", "empty_like", "full_like", "list", "dict", "set"}


def why_not_callable(callee: Any) -> str | None:
    """None if it has a body to compile: it is jitted, or is a plain function of the user's."""
    if _is_dispatcher(callee) or (
        isinstance(callee, FunctionType)
        and ((callee.__module__ or "").partition(".")[0] not in _LIBRARIES or is_jitable(callee))
    ):
        return None
    if type(callee).__name__ in _EXTERNAL:
        return f"{_EXTERNAL[type(callee).__name__]} is not supported by the simulator"
    if (name := str(Static(callee))) in _ALLOCATORS:
        return f"{name}() allocates memory, which a kernel cannot; use cuda.local.array"
    return f"{name} cannot be called in a kernel, or the simulator does not support it"
