"""Whether a GPU can be used, and if not, what is missing."""

import json
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution

from lab._numba import HAS_NUMBA_CUDA, IMPORT_FAILURE
from lab.base.hardware import LEAST_CAPABILITY
from lab.gpu import devices

_NO_GPU = "no NVIDIA driver or GPU was found; `nvidia-smi` must list one"
_lock = threading.RLock()


def _install_advice() -> str:
    """The package is not on an index, so name the place that it was installed from."""
    source = "numba-cuda[cu13]>=0.30.4,<0.31"
    with suppress(PackageNotFoundError, ValueError, KeyError):
        origin = json.loads(distribution("kernel-lab").read_text("direct_url.json") or "")
        if not origin.get("dir_info", {}).get("editable"):
            source = f"kernel-lab[cu13] @ {'git+' * ('vcs_info' in origin)}{origin['url']}"
    return f'run: {sys.executable} -m pip install "{source}" (cu12 for a CUDA 12 driver)'


def compiler_missing(when: str = "") -> str | None:
    """None if kernels can be compiled, which takes no GPU."""
    if sys.platform == "darwin":
        return "CUDA does not run on macOS"
    if IMPORT_FAILURE:
        return f"numba-cuda does not import ({IMPORT_FAILURE}); {_install_advice()}"
    if not HAS_NUMBA_CUDA:
        return f"numba-cuda is missing or switched off; {when}{_install_advice()}"
    from numba.cuda.cudadrv import nvvm

    if not nvvm.is_available():
        return f"NVIDIA's compiler libraries are missing; {_install_advice()}"
    return None


@cache
def missing() -> str | None:
    """None if a GPU works."""
    with _lock:  # Numba's first look for the driver is not safe from several threads
        return _missing()


def _missing() -> str | None:
    if sys.platform == "darwin" or IMPORT_FAILURE or not HAS_NUMBA_CUDA:
        return compiler_missing(when="with an NVIDIA GPU, ")
    try:
        from numba.cuda.cudadrv import driver

        if not driver.driver.is_available or not driver.driver.get_device_count():
            return _NO_GPU
        version = driver.driver.get_version()
        return _too_old(version) or compiler_missing() or _mismatch(version) or _unfit()
    except Exception as error:  # a broken install fails in too many ways to list
        lines = str(error).strip().splitlines() or [type(error).__name__]
        return f"CUDA does not work here ({lines[0]})"


def _too_old(driver_version: tuple[int, int]) -> str | None:
    if driver_version >= (12, 4):  # which brought cuModuleEnumerateFunctions and cuFuncLoad
        return None
    return (
        f"the driver is for CUDA {driver_version[0]}.{driver_version[1]}, and the lab needs 12.4 "
        "or later; install NVIDIA's driver 550 or a newer one"
    )


def _unfit() -> str | None:
    device = devices.device()
    if device.cc < LEAST_CAPABILITY:
        return f"the GPU has compute capability {device.cc}, and the lab needs (7, 5) or later"
    if not device.has_pools:
        return (
            f"{device.name} has no memory pools here, and the lab needs them; they are missing "
            "in Windows' TCC mode, and on some virtual GPUs"
        )
    return None


@cache
def announce_fallback() -> None:
    """Having no GPU is normal. A CUDA install that does not work deserves one line."""
    if (IMPORT_FAILURE or HAS_NUMBA_CUDA) and missing() not in (None, _NO_GPU):
        print(f"Kernel Lab uses the simulator, because {missing()}", file=sys.stderr)


def _mismatch(driver_version: tuple[int, int]) -> str | None:
    """A driver loads code from compilers of its own major version, and of earlier ones."""
    from numba.cuda.cudadrv import nvrtc

    libraries, driver = nvrtc._get_nvrtc_version()[0], driver_version[0]
    if libraries <= driver:
        return None
    advice = _install_advice().replace("cu13", f"cu{driver}").partition(" (")[0]
    return f"the driver is for CUDA {driver} and the libraries for CUDA {libraries}; {advice}"
