"""`lab.matmul`."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lab import dtypes as dt
from lab.hardware import MAX_GRID, round_up
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.matmul import LADDER, Matmul, Tiling
from lab.kernels.rung import Rung
from lab.operations.backends import Backend
from lab.operations.call import Call, Choice, Operand
from lab.views import View


def matmul(
    a: Any,
    b: Any,
    *,
    kernel: str = "auto",
    backend: str | Backend = "auto",
    precision: str | None = None,
    out: Any = None,
    **tuning: Any,
) -> Any:
    """`np.matmul`, in a kernel. The result's dtype is `np.result_type(a, b)`.

    `precision="flex32"` lets float32 arithmetic keep as few as 10 mantissa bits. `tuning` sets
    the kernel's parameters, such as `tile=16`, and on the simulator `cc=` and `limit=`.
    """
    return run(Call(backend, tuning), a, b, kernel, precision, out)


def run(call: Call, a: Any, b: Any, kernel: str, precision: str | None, out: Any) -> Any:
    a, b = call.operand(a, "a"), call.operand(b, "b")
    batch, (m, k, n), shape = _shapes(a, b)
    dtype = dt.promote(a.dtype, b.dtype)
    if precision not in (None, "flex32"):
        raise ValueError(f"unknown precision {precision!r}; choose from None, 'flex32'")
    if precision and dtype != dt.FLOAT32:
        raise ValueError(f"precision='flex32' is for float32 operands, not {dtype}")
    problem = Matmul(
        dtype=dtype, batch=prod(batch), m=m, k=k, n=n, flex32=bool(precision), **call.target
    )
    rung = LADDER.choose(kernel, problem, call.tuning)
    settings = rung.settings(problem, call.tuning)
    call.expect_result(out, shape, dtype)
    call.backend.expect(prod(batch) * m * n * (4 + k), f"a {m}x{k} by {k}x{n} matmul")

    left, right = call.put(a), call.put(b)
    result = call.output(left, right)
    if not result.size or not k:
        return call.finish(call.zero(result))
    tiling = rung.plan(problem, **settings)
    call.choice = Choice(rung, settings, (tiling,))
    padded = replace(problem, k=round_up(k, tiling.k_step), n=round_up(n, tiling.width or 1))
    left = _stacked(call, left, (*batch, m, k), (m, padded.k), dtype, tiling)
    right = call.regrouped(right, 1, 0) if right.ndim == 1 else right
    right = _stacked(call, right, (*batch, k, n), (padded.k, padded.n), dtype, tiling)
    stack = View.dense(result.memory, dtype, (problem.batch, m, n))
    stack = replace(stack, offset=result.offset)
    wide = stack if padded.n == n else call.empty((problem.batch, m, padded.n), dtype)
    _launch(call, rung, settings, padded, left, right, wide)
    if wide is not stack:
        call.copy(wide.part(2, 0, n), stack)
    return call.finish(result)


def _shapes(
    a: Operand, b: Operand
) -> tuple[tuple[int, ...], tuple[int, int, int], tuple[int, ...]]:
    """The batch's shape, (m, k, n), and the result's shape."""
    given = f"a has shape {a.shape} and b has shape {b.shape}"
    if not a.ndim or not b.ndim:
        raise ValueError(f"matmul needs vectors or matrices, not scalars: {given}")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    k, other_k = a.shape[-1], b.shape[-2:][0]
    if k != other_k:
        raise ValueError(f"{given}: a's {k} columns must match b's {other_k} rows")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"{given}: their batch lengths must be equal or 1") from None
    return batch, (prod(rows), k, prod(columns)), (*batch, *rows, *columns)


def _stacked(
    call: Call,
    view: View,
    shape: tuple[int, ...],
    padded: tuple[int, int],
    dtype: dt.DType,
    tiling: Tiling,
) -> View:
    """An operand as a 3-d stack of the dtype, size and alignment that the kernel needs."""
    view = view.broadcast((*view.shape[:-2], *shape[-2:]))
    nbytes = min(tiling.width * dtype.itemsize, VECTOR_BYTES)
    packed = not tiling.width or view.has_aligned_rows(nbytes)
    if view.dtype != dtype or padded != shape[-2:] or not packed:
        for axis in range(view.ndim - 2):
            view = view if view.strides[axis] else view.part(axis, 0, 1)  # copy a repeat once
        whole = call.empty((*view.shape[:-2], *padded), dtype)
        rows, columns = shape[-2:]
        call.copy(view, replace(whole, shape=view.shape))
        call.zero(whole.part(-2, rows, padded[0]))
        call.zero(whole.part(-2, 0, rows).part(-1, columns, padded[1]))
        view = whole
    return call.regrouped(view.broadcast((*shape[:-2], *padded)), len(shape) - 2, 1, 1)


def _launch(
    call: Call, rung: Rung, settings: dict[str, Any], problem: Matmul, a: View, b: View, c: View
) -> None:
    """A grid has at most 65,535 blocks along y and z, so larger problems go in halves."""
    problem = replace(problem, batch=c.shape[0], m=c.shape[1], n=c.shape[2])
    tiling = rung.plan(problem, **settings)
    _, grid_y, grid_z = (*tiling.grid, 1, 1)[:3]
    if grid_y <= MAX_GRID[1] and grid_z <= MAX_GRID[2]:
        call.backend.launch(tiling, (a, b, c))
        return
    axis = 0 if grid_z > MAX_GRID[2] else 1 if problem.m > problem.n else 2
    half = round_up(c.shape[axis] // 2, 256)
    for start, stop in ((0, half), (half, c.shape[axis])):
        left = a if axis == 2 else a.part(axis, start, stop)
        right = b if axis == 1 else b.part(axis, start, stop)
        _launch(call, rung, settings, problem, left, right, c.part(axis, start, stop))
