"""The data behind every panel, in plain Python."""

from lab.experiments.own import own_kernel
from lab.experiments.results import Run, Time
from lab.experiments.tasks import comparison, matmul, reduction

__all__ = ["Run", "Time", "comparison", "matmul", "own_kernel", "reduction"]
