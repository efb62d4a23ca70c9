"""Whether a GPU can be used, and if not, what is missing."""

import sys
from functools import cache

from lab._numba import HAS_NUMBA_CUDA, cuda

INSTALL = 'in the project\'s folder, run: pip install ".[cu13]" (".[cu12]" for a CUDA 12 driver)'


@cache
def missing() -> str | None:
    """None if a GPU works."""
    if sys.platform == "darwin":
        return "CUDA does not run on macOS"
    if not HAS_NUMBA_CUDA:
        return f"numba-cuda is not installed; {INSTALL}"
    try:
        from numba.cuda.cudadrv import driver, nvvm

        if not driver.driver.is_available or not driver.driver.get_device_count():
            return "no NVIDIA driver or GPU was found"
        if not nvvm.is_available():
            return f"NVIDIA's compiler libraries are missing; {INSTALL}"
        if (cc := tuple(cuda.get_current_device().compute_capability)) < (7, 5):
            return f"the GPU has compute capability {cc}, and the lab needs (7, 5) or later"
    except Exception as error:  # a broken install fails in too many ways to list
        lines = str(error).strip().splitlines() or [type(error).__name__]
        return f"no NVIDIA driver or GPU works ({lines[0]})"
    return None
