"""Reduces each row of x. Every kernel takes x[row, i] and writes out[row, part].

If a launch leaves several parts of a row, those are reduced in turn. One kernel serves
every operation: it makes a `term` of each element and joins terms with `combine`, and `identity`
stands in where there is no element. For a sum they are the element itself, a + b and 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lab.base.dtypes import FLOAT32
from lab.base.hardware import ceil_div
from lab.kernels import auto
from lab.kernels.helpers.folds import Fold, make_fold
from lab.kernels.helpers.positions import Layout, Route
from lab.kernels.helpers.reducers import Reducer, make_reducer
from lab.kernels.rung import Family, Kernel, Launch, Problem

FLOAT32_SUM = make_reducer("sum", FLOAT32, FLOAT32)
Rows: TypeAlias = np.ndarray  # x[row, i], or out[row, part]


@dataclass(frozen=True, kw_only=True)
class Reduction(Problem):
    reducer: Reducer
    rows: int
    n: int
    packed: bool = True  # rows are contiguous and aligned for vector loads
    columnar: bool = False  # neighbouring rows are neighbours in memory
    # For the rungs that need one launch: where the rows lie, their elements, and their results.
    layouts: tuple[Layout, ...] = ()
    op: str = ""  # if it is more than the reducer's own total, as a mean is

    @property
    def fold(self) -> Fold:
        return make_fold(self.op, self.reducer, self.dtype)

    @property
    def routes(self) -> tuple[Route, ...]:
        kept, reduced, results = self.layouts
        jumps = max(1, len(kept.axes) - 1, len(results.axes) - 1)
        return kept.route(jumps), reduced.route(), results.route(jumps)


@dataclass(frozen=True)
class Pass(Launch):
    parts: int = 1
    adds_to_output: bool = False  # the output must start at zero


@dataclass(frozen=True)
class SinglePass(Launch):
    """A whole reduction. The gridDim.y blocks that share some rows share a ticket."""

    summaries: int = 0  # that the blocks leave for the last one


LADDER = Family(__name__, auto.for_reduction)


def tree_plan(make_kernel: Callable[..., Kernel], elements_a_thread: int) -> Callable[..., Pass]:
    """Each block reduces one stretch of a row, in a tree. blockIdx.y is the row."""

    def plan(problem: Reduction, block: int) -> Pass:
        parts = max(1, ceil_div(problem.n, block * elements_a_thread))
        depth = elements_a_thread - 1 + (block - 1).bit_length()
        kernel = make_kernel(problem.reducer, block)
        return Pass(kernel, (parts, problem.rows), (block,), depth=depth, parts=parts)

    return plan


def thread_pass(kernel: Kernel, problem: Reduction, block: int, depth: int) -> Pass:
    """Each thread reduces one whole row."""
    return Pass(kernel, (ceil_div(problem.rows, block),), (min(block, problem.rows),), depth=depth)


def only_sums(problem: Reduction) -> str | None:
    return None if problem.reducer.op == "sum" else "can only add, so it does sum, mean and var"
