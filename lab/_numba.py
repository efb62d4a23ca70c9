"""Imports `numba.cuda` for the whole package, whichever distribution provides it."""

from typing import Any

import numpy as np

# numba-cuda 0.30 asks for this alias, which NumPy 2.5 removed.
if "row_stack" not in vars(np):
    vars(np)["row_stack"] = np.vstack

from numba import cuda

# Plain Numba's `numba.cuda` can decorate kernels, which is all that the simulator needs.
HAS_NUMBA_CUDA = cuda.implementation == "NVIDIA"

__all__ = ["HAS_NUMBA_CUDA", "cuda", "jitable"]


def jitable(function: Any) -> Any:
    """Let kernels call a function that stays plain Python for the host."""
    if HAS_NUMBA_CUDA:
        from numba.cuda.extending import register_jitable

        register_jitable(function)
    return function
