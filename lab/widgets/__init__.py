"""Live panels for a notebook. Each is one call, and keeps its result in `.data`."""

from lab.widgets.explorers import (
    comparison_explorer,
    kernel_explorer,
    matmul_explorer,
    reduction_explorer,
)
from lab.widgets.panel import Panel

__all__ = [
    "Panel",
    "comparison_explorer",
    "kernel_explorer",
    "matmul_explorer",
    "reduction_explorer",
]
