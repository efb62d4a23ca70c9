"""`lab.reduce`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf, prod
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.choices import check_choice
from lab.base.dtypes import DType
from lab.base.hardware import MAX_GRID
from lab.base.reductions import accumulator_dtype, reduced_axes, result_dtype
from lab.base.views import View, dense_strides
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels import elementwise
from lab.kernels.helpers import reducers
from lab.kernels.helpers.positions import Layout
from lab.kernels.helpers.reducers import Reducer, make_reducer
from lab.kernels.reduction import LADDER, Pass, Reduction, SinglePass
from lab.kernels.rung import Launch
from lab.operations.backends import Backend
from lab.operations.call import Call, Choice
from lab.operations.flat import flat_memory
from lab.operations.replay import replayed

OPERATIONS = ("sum", "prod", "min", "max", "argmin", "argmax", "mean", "var", "any", "all")
_NEED_AN_ELEMENT = ("min", "max", "argmin", "argmax")


@replayed()
def reduce(
    x: Any,
    op: str,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    accumulate: Any = None,
    kernel: str = "auto",
    backend: str | Backend = "auto",
    out: Any = None,
    **tuning: Any,
) -> Any:
    """`np.sum` and its kin, in kernels.

    `op` is sum, prod, min, max, argmin, argmax, mean, var, any or all. `accumulate` is the dtype
    that each step rounds to; half types default to float32. It does not change the result's dtype.
    """
    return run(Call(backend, tuning), x, op, axis, keepdims, accumulate, kernel, out)


def rounding_of(op: str, dtype: DType, accumulate: Any, kernel: str) -> DType:
    """The dtype that each step rounds to. One rung has no other than float16."""
    if accumulate is None and kernel == "thread_half2":
        return dt.FLOAT16
    return accumulator_dtype(op, dtype, accumulate)


def run(
    call: Call, x: Any, op: str, axis: Any, keepdims: bool, accumulate: Any, kernel: str, out: Any
) -> Any:
    check_choice("operation", op, OPERATIONS)
    x = call.operand(x, "x")
    axes = reduced_axes(axis, x.ndim)
    if op in _NEED_AN_ELEMENT and not prod(x.shape[a] for a in axes):
        raise ValueError(
            f"the {op} of nothing is undefined: x has shape {x.shape}, and a reduced axis is empty"
        )
    rounding = rounding_of(op, x.dtype, accumulate, kernel)
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept)
    call.expect_result(out, shape, result_dtype(op, x.dtype))
    call.backend.expect(x.size, f"a reduction of {x.size:,} elements")

    view = call.put(x)
    result = call.output(view)
    _reduce(call, kernel, op, view, axes, rounding, result)
    return call.finish(result)


def reduce_view(call: Call, view: View, op: str) -> View:
    """Reduce all of an intermediate result."""
    result, rounding = (
        call.empty((), result_dtype(op, view.dtype)),
        accumulator_dtype(op, view.dtype, None),
    )
    _reduce(call, "auto", op, view, tuple(range(view.ndim)), rounding, result)
    return result


def _reduce(
    call: Call, kernel: str, op: str, x: View, axes: tuple[int, ...], rounding: DType, result: View
) -> None:
    if result.size and (reducer := _reducer_for_one_launch(op, x.dtype, rounding)):
        problem = problem_of(op, reducer, x, axes, call.target)
        rung, settings = LADDER.select(kernel, problem, call.tuning)
        if isinstance(single := rung.plan(problem, **settings), SinglePass):
            call.choice = Choice(rung, settings, (single,))
            _launch_once(call, single, problem, x, result)
            return
    kept = [a for a in range(x.ndim) if a not in axes]
    x = x.transposed([*kept, *(_in_order(op, x, axes) if kernel == "auto" else axes)])
    rows, column = call.regrouped(x, len(kept), len(axes)), call.regrouped(result, result.ndim, 0)
    _Rows(call, kernel, op).reduce(rows, rounding, column)


def _by_stride(x: View, axes: Iterable[int]) -> list[int]:
    return sorted(axes, key=lambda a: -abs(x.strides[a] or inf))


def _in_order(op: str, x: View, axes: tuple[int, ...]) -> Sequence[int]:
    """Only an index depends on the order of the elements. Anything else can follow memory."""
    return axes if op.startswith("arg") else _by_stride(x, axes)


def _reducer_for_one_launch(op: str, dtype: DType, rounding: DType) -> Reducer | None:
    """An index must fit in 64 bits beside its value, and a one-pass variance needs float32."""
    if (op.startswith("arg") and dtype.itemsize > 4) or (op == "var" and rounding in dt.HALVES):
        return None
    return make_reducer("sum" if op in ("mean", "var") else op, dtype, rounding)


def problem_of(
    op: str, reducer: Reducer, x: View, axes: tuple[int, ...], target: dict[str, Any]
) -> Reduction:
    """The whole reduction, on x as it lies."""
    _, start, strides = flat_memory(x)
    kept = [a for a in range(x.ndim) if a not in axes]
    places = dict(zip(kept, dense_strides(tuple(x.shape[a] for a in kept), 1), strict=True))
    rows = Layout.of(start, ((x.shape[a], strides[a]) for a in _by_stride(x, kept)))
    results = Layout.of(0, ((x.shape[a], places[a]) for a in _by_stride(x, kept)))
    elements = Layout.of(0, ((x.shape[a], strides[a]) for a in _in_order(op, x, axes)))
    return Reduction(
        dtype=x.dtype,
        op=op,
        reducer=reducer,
        rows=rows.size,
        n=elements.size,
        columnar=0 < abs(rows.last.stride) < abs(elements.last.stride or inf),
        layouts=(rows, elements, results),
        **target,
    )


def _launch_once(call: Call, single: SinglePass, problem: Reduction, x: View, result: View) -> None:
    blocks, shares = single.grid
    size = single.summaries * len(problem.fold.nothing) if shares > 1 else 0
    parts = call.empty((size,), problem.reducer.identity.dtype)
    arrays = flat_memory(x)[0], call.regrouped(result, result.ndim), parts
    tickets = call.tickets(blocks if size else 0)
    call.backend.launch(single, (*arrays, tickets, problem.n, *problem.routes))


class _Rows:
    """Reduces each row of a 2-d view into a column, in as many passes as that takes."""

    def __init__(self, call: Call, kernel: str, op: str) -> None:
        self.call, self.kernel, self.op = call, kernel, op

    def reduce(self, x: View, rounding: DType, result: View) -> None:
        if self.op in ("mean", "var"):
            self._moment(x, rounding, result)
        elif self.op.startswith("arg"):
            self._position(x, result)
        else:
            self._fold(x, make_reducer(self.op, x.dtype, rounding), result)

    def _moment(self, x: View, rounding: DType, result: View) -> None:
        """Variance takes two passes, as in NumPy: squares about zero would cancel badly."""
        call, held = self.call, dt.register_type(rounding)
        count = call.put(np.array(float(x.shape[1])))
        total = self._fold(x, make_reducer("sum", x.dtype, rounding))
        if self.op == "var":
            mean = call.map(elementwise.quotient, call.empty(total.shape, held), total, count)
            squares = call.empty(x.shape, rounding)
            call.map(elementwise.squared_deviation(x.dtype, rounding), squares, x, mean)
            total = self._fold(squares, make_reducer("sum", rounding, rounding))
        call.map(elementwise.quotient, result, total, count)

    def _position(self, x: View, result: View) -> None:
        call = self.call
        if x.dtype.itemsize <= 4 and x.shape[1] <= reducers.INDEX_MASK:
            packed = self._fold(x, make_reducer(self.op, x.dtype, dt.INT64))
            call.map(reducers.unpack_index, result, packed)
            return
        # A value and its index do not fit in 64 bits together: find the value, then look for it.
        best = self._fold(x, make_reducer(self.op.removeprefix("arg"), x.dtype, x.dtype))
        matches = call.map(
            elementwise.equals_or_nan(x.dtype), call.empty(x.shape, dt.BOOL), x, best
        )
        self._fold(matches, make_reducer("first", dt.BOOL, dt.INT64), result)

    def _fold(self, x: View, reducer: Reducer, result: View | None = None) -> View:
        """Each pass leaves some parts of every row, which the next pass reduces."""
        call, partial_dtype = self.call, reducer.identity.dtype
        result = result or call.empty((x.shape[0], 1), partial_dtype)
        problem = self._problem(x, reducer)
        rung, settings = first = LADDER.select(self.kernel, problem, call.tuning)
        if not result.size:
            return result
        passes: list[Launch] = []
        while True:
            step = rung.plan(problem, **settings)
            passes.append(step)
            call.choice = Choice(*first, tuple(passes))
            if isinstance(step, SinglePass):
                _launch_once(call, step, problem, x, result)
                return result
            is_direct = step.parts == 1 and not step.adds_to_output
            out = result if is_direct else call.empty((x.shape[0], step.parts), partial_dtype)
            if step.adds_to_output:
                call.zero(out)
            self._launch(step, call.aligned(x, step.width), out)
            if step.parts == 1:
                return result if is_direct else call.copy(out, result)
            x, reducer = out, reducer.for_partials()
            problem = self._problem(x, reducer)
            rung, settings = LADDER.select(self.kernel, problem, call.tuning)

    def _problem(self, x: View, reducer: Reducer) -> Reduction:
        problem = problem_of("", reducer, x, (1,), self.call.target)
        return replace(problem, packed=x.has_aligned_rows(VECTOR_BYTES))

    def _launch(self, step: Pass, x: View, out: View) -> None:
        if len(step.grid) == 1 or x.shape[0] <= MAX_GRID[1]:
            self.call.backend.launch(step, (x, out))
            return
        for start in range(0, x.shape[0], MAX_GRID[1]):  # blockIdx.y is the row, and has a limit
            rows, results = (view.part(0, start, start + MAX_GRID[1]) for view in (x, out))
            self.call.backend.launch(
                replace(step, grid=(step.grid[0], rows.shape[0])), (rows, results)
            )
