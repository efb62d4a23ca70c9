"""Kernel Lab: Numba CUDA kernels, and a simulator that runs the same source without a GPU."""

from importlib import import_module
from typing import Any

from lab import intrinsics
from lab.base.hardware import occupancy
from lab.contests.comparison import compare_kernels
from lab.contests.program import profile_launches
from lab.gpu.array import GpuArray
from lab.gpu.driver import GpuError
from lab.gpu.timing import time_on_gpu
from lab.kernels.helpers.thread_sums import thread_sum, thread_sum_half2
from lab.operations.backends import Simulator, to_gpu
from lab.operations.comparison import add_assign, allclose, compare, isclose
from lab.operations.launch import launch
from lab.operations.machine_code import machine_code
from lab.operations.matmul import matmul
from lab.operations.predict import predict
from lab.operations.reduction import reduce
from lab.prediction.errors import PredictionError
from lab.prediction.launches import predict_kernel
from lab.prediction.result import Prediction
from lab.prediction.simulation import simulate
from lab.sim import (
    CompileError,
    Counters,
    Fault,
    Hint,
    LaunchError,
    Report,
    SimulationLimit,
)
from lab.tuning import tune, tune_kernel

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "Counters",
    "Fault",
    "GpuArray",
    "GpuError",
    "Hint",
    "LaunchError",
    "Prediction",
    "PredictionError",
    "Report",
    "SimulationLimit",
    "Simulator",
    "add_assign",
    "allclose",
    "compare",
    "compare_kernels",
    "intrinsics",
    "isclose",
    "launch",
    "machine_code",
    "matmul",
    "occupancy",
    "predict",
    "predict_kernel",
    "profile_launches",
    "reduce",
    "simulate",
    "thread_sum",
    "thread_sum_half2",
    "time_on_gpu",
    "to_gpu",
    "tune",
    "tune_kernel",
]
_ON_FIRST_USE = ("dropin", "exercises", "experiments", "plots", "recordings", "testing", "widgets")


def __getattr__(name: str) -> Any:
    """`lab.widgets` works after `import lab`, which itself loads no Jupyter and no matplotlib."""
    if name in _ON_FIRST_USE:
        return import_module(f"lab.{name}")
    raise AttributeError(f"module 'lab' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext lab`: unchanged Numba CUDA programs run without a GPU."""
    from lab import dropin

    def kernel_faults(mode: str) -> None:
        """`%kernel_faults warn` goes on after a kernel's faults, and `raise` stops at them."""
        dropin.enable(faults=mode.strip())

    dropin.enable()
    shell.register_magic_function(kernel_faults)


def unload_ipython_extension(shell: Any) -> None:
    from lab import dropin

    dropin.disable()
