"""Compiles the few loops that NumPy cannot vectorise."""

from collections.abc import Callable
from typing import Any

import numba


def cached(decorator: Callable[..., Any], function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return decorator(*arguments, cache=True, **options)(function)
    except RuntimeError:  # Numba found no writable folder for its cache
        return decorator(*arguments, **options)(function)


def native(function: Callable[..., Any]) -> Any:
    return cached(numba.njit, function, nogil=True, error_model="numpy")
