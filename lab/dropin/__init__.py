"""Drop-in mode: an unchanged Numba CUDA program runs on the simulator."""

from lab.dropin.kernels import KernelFault, KernelWarning
from lab.dropin.switch import disable, enable, is_enabled, run_script

__all__ = ["KernelFault", "KernelWarning", "disable", "enable", "is_enabled", "run_script"]
