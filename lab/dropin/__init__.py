"""Drop-in mode: an unchanged Numba CUDA program runs on the simulator."""

from lab.dropin.findings import KernelFault
from lab.dropin.switch import disable, enable, is_enabled, run_script
from lab.operations.launch import KernelWarning

__all__ = ["KernelFault", "KernelWarning", "disable", "enable", "is_enabled", "run_script"]
