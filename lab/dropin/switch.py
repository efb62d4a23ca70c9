"""Puts the stand-ins in the place of Numba's own, and takes them out again."""

import os
import runpy
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial, reduce, wraps
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import spawn
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from lab._numba import MLIR
from lab.base.choices import check_choice
from lab.dropin import arrays, decorator, device, findings, forms, launches, ufuncs
from lab.gpu import status
from lab.operations.backends import requested
from lab.sim.frontend.emitter import ADAPTERS
from lab.sim.frontend.source import remember_compiled_text

_BACKEND = "KERNEL_LAB_BACKEND"
_undo: ExitStack | None = None


def is_enabled() -> bool:
    return _undo is not None


def enable(force: bool = False, faults: str | None = None) -> bool:
    """Send Numba's launches to the simulator, and say whether they now go there.

    If a GPU works, nothing changes unless `force` is true or KERNEL_LAB_BACKEND is "sim".
    `faults` is "raise" or "warn". Without it, the last choice holds, or else KERNEL_LAB_FAULTS.
    """
    global _undo
    if faults is not None:
        check_choice("faults", faults, findings.MODES)
    if _undo is None:
        has_gpu = status.missing() is None  # asked first, so that no stand-in answers
        if has_gpu and not force and requested("auto") != "sim":
            return False
        _undo = _stand_in(has_gpu)
    findings.chosen_mode = faults or findings.chosen_mode
    return True


def disable() -> None:
    global _undo
    if _undo is not None:
        _undo.close()
        _undo = findings.chosen_mode = None


def _stand_in(has_gpu: bool) -> ExitStack:
    remember_compiled_text()
    # A program may import its compiler later, so every one that is installed is loaded now.
    packages = {"numba.cuda": ("numba.cuda", "numba.cuda.dispatcher", "CUDADispatcher")}
    if find_spec(MLIR):
        packages[f"{MLIR}.cuda"] = f"{MLIR}.numba_cuda", f"{MLIR}.descriptor", "MLIRDispatcher"
    with ExitStack() as undo:
        if has_gpu and requested("auto") == "auto":
            os.environ[_BACKEND] = "sim"
            undo.callback(os.environ.pop, _BACKEND, None)
        undo.callback(forms.hide_all)
        ADAPTERS.append(arrays.captured)
        undo.callback(ADAPTERS.remove, arrays.captured)
        changes = [(spawn, "get_preparation_data", _for_children(spawn.get_preparation_data))]
        pairs: list[tuple[Any, Any]] = []
        for name, (inner, module, dispatcher) in packages.items():
            pairs += _functions(import_module(name), import_module(inner))
            changes += _methods(inner, getattr(import_module(module), dispatcher))
            driver = import_module(f"{inner}.cudadrv.driver").Driver
            changes += [(driver, *pair) for pair in device.DRIVER_METHODS.items() if not has_gpu]
        for owner, name, new in changes:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, new)
        # What is imported meanwhile gets stand-ins too. An older module may hold one of our
        # classes in its own right, so there only the functions are looked for.
        back = [(new, old) for old, new in reversed(pairs)]
        undo.callback(_rebind, back, set(sys.modules))
        undo.callback(_rebind, [pair for pair in back if not isinstance(pair[0], type)])
        for namespace, key, old in _rebind(pairs):
            undo.callback(namespace.__setitem__, key, old)
        return undo.pop_all()


def _functions(cuda: ModuleType, inner: Any) -> Iterator[tuple[Any, Any]]:
    """Each of a package's functions and classes, with its stand-in."""
    for numbas in {cuda.jit, inner.jit}:
        yield numbas, decorator.jit_like(cuda.jit)
    for path, new in (arrays.STAND_INS | device.STAND_INS).items():
        old = reduce(lambda owner, name: getattr(owner, name, None), path.split("."), inner)
        if old is not None:
            yield old, _copy_of(new, old) if isinstance(new, FunctionType) else new


def _copy_of(function: Any, numbas: Any) -> Any:
    """An object of its own, so that `disable` can tell what it stood in for."""
    return wraps(numbas, updated=())(lambda *args, **options: function(*args, **options))


def _methods(package: str, dispatcher: Any) -> Iterator[tuple[Any, str, Any]]:
    for name, method in (launches.METHODS | forms.METHODS).items():
        if hasattr(dispatcher, name):
            yield dispatcher, name, method
    yield dispatcher, "compile_device", forms.hidden_from(dispatcher.compile_device)
    runtime = import_module(f"{package}.cudadrv.devices")._Runtime
    yield runtime, "ensure_context", lambda runtime: nullcontext()
    if package == "numba.cuda":
        vectorizers = import_module(f"{package}.vectorizers")
        mechanism = vectorizers.CUDAUFuncMechanism
        yield vectorizers.CUDAVectorize, "_compile_core", ufuncs.compile_core
        yield mechanism, "_broadcast", ufuncs.with_a_warning(mechanism._broadcast)
        for ufunc in (vectorizers.CUDAUFuncDispatcher, vectorizers.CUDAGeneralizedUFunc):
            yield ufunc, "__call__", ufuncs.taking_tensors(ufunc.__call__)


class _EnablesWhenUnpickled:
    def __reduce__(self) -> Any:
        return partial(enable, True, findings.chosen_mode), ()


def _for_children(preparation: Any) -> Any:
    """A process that `multiprocessing` starts afresh reads this before it imports the program."""
    return lambda name: preparation(name) | {"kernel_lab": _EnablesWhenUnpickled()}


def _rebind(
    pairs: list[tuple[Any, Any]], skipped: Container[str] = ()
) -> list[tuple[dict[str, Any], str, Any]]:
    """In every module, since `from numba.cuda import to_device` may have come first."""
    replacements, changed = {id(old): new for old, new in pairs}, []
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name not in skipped and name[:4] != "lab.":
            namespace = object.__getattribute__(module, "__dict__")  # a lazy module stays unloaded
            for key, value in list(namespace.items()):
                if id(value) in replacements:
                    namespace[key] = replacements[id(value)]
                    changed.append((namespace, key, value))
    return changed


def run_script(
    path: str | os.PathLike[str],
    argv: Sequence[str] = (),
    force: bool = False,
    faults: str | None = None,
) -> None:
    """As `python path *argv`, in drop-in mode. Its exceptions pass through, SystemExit too."""
    script = Path(path)
    if not script.is_file():
        raise FileNotFoundError(f"there is no script at {script}")
    was_enabled, old_argv, old_path = is_enabled(), sys.argv, sys.path[:]
    old_mode = findings.chosen_mode
    enable(force, faults)
    sys.argv = [str(script), *argv]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.argv, sys.path[:], findings.chosen_mode = old_argv, old_path, old_mode
        if not was_enabled:
            disable()
