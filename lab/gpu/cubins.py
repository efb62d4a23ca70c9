"""Keeps the lab's compiled kernels on disk, so that a second process does not compile again."""

import hashlib
import os
import sys
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from lab.base import storage
from lab.base.fingerprints import fingerprint
from lab.base.hardware import Capability
from lab.gpu import compiler

_FORMAT = b"kernel-lab cubin 1\n"
_PACKAGE = Path(__file__).parent.parent
# Numba's settings that change the code. A file or a program can set them too, not only a variable.
_SETTINGS = ("OPT", "BOUNDSCHECK", "CUDA_DEBUGINFO_DEFAULT", "CUDA_INCLUDE_PATH", "FORCE_CUDA_CC")
_VARIABLES = ("NUMBA_", "NVVM_", "NVRTC_", "PTXAS_", "CUDA_HOME", "CUDA_PATH")


def is_of_the_lab(kernel: Any) -> bool:
    return str(getattr(kernel, "py_func", kernel).__module__).startswith("lab.")


def cubin(kernel: Any, kinds: tuple[Any, ...], cc: Capability) -> bytes:
    key = repr((_sources(), _versions(), _settings(), _identity(kernel), kinds, cc))
    path = storage.cache_folder() / "kernels" / hashlib.sha256(key.encode()).hexdigest()
    stored = storage.read_cached(path) or b""
    code = stored[len(_FORMAT) + hashlib.sha256().digest_size :]
    if stored != _sealed(code):  # absent or damaged
        code = compiler.to_cubin(kernel, kinds, cc)
        storage.write_cached(path, _sealed(code))
    return code


def _sealed(code: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(code).digest() + code


@cache
def _sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _versions() -> tuple[Any, ...]:
    """Those of the packages, and of the libraries that were loaded, which may be a toolkit's."""
    from cuda.bindings import nvjitlink
    from numba.cuda.cudadrv import nvrtc, nvvm

    words = ("numba", "numpy", "llvm", "dtypes", "cuda", "nvvm", "nvjitlink")
    named = ((str(d.name), d) for d in distributions())
    packages = {f"{name} {d.version}" for name, d in named if any(w in name for w in words)}
    loaded = nvvm.NVVM().get_version(), nvrtc._get_nvrtc_version(), nvjitlink.version()
    return sys.version, sys.flags.optimize, sorted(packages), loaded


def _settings() -> tuple[Any, ...]:
    config = import_module("numba.cuda.core.config")
    variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES))
    return variables, [getattr(config, name, None) for name in _SETTINGS]


def _identity(value: Any) -> Any:
    """Tells apart the kernels that one factory makes, by their options and what they close over.

    The fingerprint adds what the files do not show: globals and functions changed since import.
    """
    function = getattr(value, "py_func", value)
    if isinstance(function, FunctionType):
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        return function.__qualname__, fingerprint(value), _identity(captured)
    if isinstance(value, tuple | list):
        return [_identity(part) for part in value]
    if is_dataclass(value) and not isinstance(value, type):
        return type(value), _identity(list(vars(value).items()))
    return type(value), value.tobytes() if isinstance(value, np.ndarray | np.generic) else value
