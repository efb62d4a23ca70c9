"""Kernel Lab: Numba CUDA kernels, and a simulator that runs the same source without a GPU."""

from typing import Any

from lab import intrinsics
from lab.gpu.array import GpuArray
from lab.gpu.driver import GpuError
from lab.hardware import occupancy
from lab.kernels.reduction.sequential import thread_sum, thread_sum_half2
from lab.operations.backends import Simulator
from lab.operations.comparison import add_assign, allclose, compare, isclose
from lab.operations.matmul import matmul
from lab.operations.reduction import reduce
from lab.sim import CompileError, Counters, Fault, Hint, LaunchError, Report, SimulationLimit, simulate

__version__ = "0.1.0"
