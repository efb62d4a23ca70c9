"""`lab.matmul`."""

from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any, cast

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.hardware import LINE_BYTES, MAX_GRID, round_up
from lab.base.views import View, dense_strides
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers import staging
from lab.kernels.helpers.numbers import accumulator
from lab.kernels.matmul import LADDER, Matmul, Tiling
from lab.kernels.rung import Rung
from lab.operations.backends import Backend
from lab.operations.call import AnyArray, Call, Choice
from lab.operations.replay import replayed

_SPLIT_STEP = 64  # a multiple of every rung's step along k


@replayed()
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
    batch, (m, k, n), shape = shapes(a, b)
    dtype = dt.promote(a.dtype, b.dtype)
    if precision not in (None, "flex32"):
        raise ValueError(f"unknown precision {precision!r}; choose from None, 'flex32'")
    if precision and dtype != dt.FLOAT32:
        raise ValueError(f"precision='flex32' is for float32 operands, not {dtype}")
    # The rules that choose a rung divide by these lengths. An empty product runs no rung.
    lengths: dict[str, Any] = {"batch": prod(batch) or 1, "m": m or 1, "k": k or 1, "n": n or 1}
    problem = Matmul(dtype=dtype, flex32=bool(precision), **lengths, **call.target)
    LADDER.select(kernel, problem, call.tuning)  # a bad choice is refused before anything runs
    call.expect_result(out, shape, dtype)
    call.backend.expect(prod(batch) * m * n * (4 + k), f"a {m}x{k} by {k}x{n} matmul")

    left, right = call.put(a), call.put(b)
    result = call.output(left, right)
    if not result.size or not k:
        return call.finish(call.zero(result))
    right = call.regrouped(right, 1, 0) if right.ndim == 1 else right
    left, right = _stacked(call, left, (*batch, m, k)), _stacked(call, right, (*batch, k, n))
    if kernel == "auto" and not right.strides[0] and (tall := left.regrouped(0, 2, 1)):
        left, right = tall, right.part(0, 0, 1)  # one b for the whole batch: a single product
    problem = with_operands(problem, left, right)
    _Multiplier(call, *LADDER.select(kernel, problem, call.tuning), problem).run(
        left, right, result
    )
    return call.finish(result)


def shapes(
    a: AnyArray, b: AnyArray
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


def _stacked(call: Call, view: View, shape: tuple[int, ...]) -> View:
    return call.regrouped(view.broadcast(shape), len(shape) - 2, 1, 1)


def with_operands(problem: Matmul, a: View, b: View) -> Matmul:
    """The problem that these stacks set, by their shapes and by how they lie in memory."""
    facts: dict[str, Any] = {"batch": a.shape[0], "m": a.shape[1]}
    for name, stack in (("a", a), ("b", b)):
        down, across = (abs(stack.strides[i]) if stack.shape[i] > 1 else inf for i in (1, 2))
        stored = _turned(stack, down < across)
        alignments = (n for n in (16, 8, 4, 2, 1) if _is_ready(stored, problem.dtype, n))
        facts[f"{name}_transposed"] = down < across
        facts[f"{name}_alignment"] = next(alignments, VECTOR_BYTES)  # which a copy will have
    return replace(problem, **facts)


def _turned(stack: View, if_so: bool) -> View:
    return stack.transposed((0, 2, 1)) if if_so else stack


def _is_ready(stack: View, dtype: DType, alignment: int) -> bool:
    """Whether it has the dtype, and contiguous rows with the alignment, if one is asked for."""
    packed = not alignment or (stack.has_aligned_rows(alignment) and min(stack.strides) >= 0)
    return packed and stack.dtype == dtype


def _fitted(
    call: Call,
    stack: View,
    size: tuple[int, ...],
    dtype: DType,
    alignment: int,
    whole_lines: bool = False,
) -> View:
    """A stack of matrices in the dtype, size and alignment that the kernel needs.

    With `whole_lines`, the long rows of a copy start on cache lines, from which they load fastest.
    """
    if stack.shape[1:] == size and _is_ready(stack, dtype, alignment):
        return stack
    distinct = stack if stack.strides[0] else stack.part(0, 0, 1)  # copy a repeated matrix once
    if whole_lines and size[1] * dtype.itemsize >= 4 * LINE_BYTES:
        alignment = LINE_BYTES
    pitch = round_up(size[1], max(alignment // dtype.itemsize, 1))
    copy = call.empty((distinct.shape[0], size[0], pitch), dtype)
    call.backend.launch(*staging.resize(distinct, copy))
    return copy.part(2, 0, size[1]).broadcast((stack.shape[0], *size))


@dataclass
class _Multiplier:
    call: Call
    rung: Rung
    settings: dict[str, Any]
    problem: Matmul

    def run(self, a: View, b: View, result: View) -> None:
        call, problem = self.call, self.problem
        tiling = cast(Tiling, self.rung.plan(problem, **self.settings))
        split = 1 if tiling.splits_itself else self.settings.get("split", 1)
        depth = tiling.depth + (split if split > 1 else 0)
        call.choice = Choice(self.rung, self.settings, (replace(tiling, depth=depth),))
        shape, padded_n = (
            (problem.batch, problem.m, problem.n),
            round_up(problem.n, tiling.width or 1),
        )
        a, b = self.prepared(tiling, a, b, padded_n)
        stack = result.laid_out(shape, dense_strides(shape, result.dtype.itemsize))
        c = stack if padded_n == problem.n else call.empty((*shape[:2], padded_n), result.dtype)
        if split == 1:
            self.launch(a, b, c)
        else:
            for i in range(problem.batch):
                self.launch_split(*(view.part(0, i, i + 1) for view in (a, b, c)))
        if c is not stack:
            call.backend.launch(*staging.resize(c, stack))

    def prepared(self, tiling: Tiling, a: View, b: View, padded_n: int) -> tuple[View, View]:
        """The operands themselves if the kernel can read them, and otherwise copies."""
        call, problem, dtype = self.call, self.problem, self.problem.dtype
        if not tiling.keeps_layout:
            k, alignment = round_up(problem.k, tiling.k_step), tiling.width * dtype.itemsize
            alignment = min(alignment, VECTOR_BYTES)
            a = _fitted(call, a, (problem.m, k), dtype, alignment)
            return a, _fitted(call, b, (k, padded_n), dtype, tiling.b_alignment or alignment)

        def kept(stack: View, transposed: bool, promised: int, padded: bool) -> View:
            stored, step = _turned(stack, transposed), VECTOR_BYTES if padded else dtype.itemsize
            size = stored.shape[1], round_up(stored.shape[2], step // dtype.itemsize)
            alignment = max(tiling.alignment, promised, step)
            ready = _fitted(call, stored, size, dtype, alignment, whole_lines=True)
            return _turned(ready, transposed)

        a = kept(a, problem.a_transposed, problem.a_alignment, tiling.whole_vectors[0])
        return a, kept(b, problem.b_transposed, problem.b_alignment, tiling.whole_vectors[1])

    def launch(self, a: View, b: View, c: View, partial: bool = False) -> None:
        """A grid has at most 65,535 blocks along y and z, so larger problems go in halves."""
        batch, m, n = c.shape
        problem = replace(self.problem, batch=batch, m=m, k=a.shape[2], n=n, partial=partial)
        tiling = cast(Tiling, self.rung.plan(problem, **self.settings))
        if tiling.parts > 1:
            parts = self.call.empty((tiling.parts * batch, m, n), accumulator(c.dtype))
            self.call.backend.launch(tiling, self.arguments(tiling, a, b, parts))
            self.add_up(parts, c)
            return
        _, grid_y, grid_z = (*tiling.grid, 1, 1)[:3]
        if grid_y <= MAX_GRID[1] and grid_z <= MAX_GRID[2]:
            self.call.backend.launch(tiling, self.arguments(tiling, a, b, c))
            return
        axis = 0 if grid_z > MAX_GRID[2] else 1 if m > n else 2
        half = round_up(c.shape[axis] // 2, 256)
        for start, stop in ((0, half), (half, c.shape[axis])):
            left = a if axis == 2 else a.part(axis, start, stop)
            right = b if axis == 1 else b.part(axis, start, stop)
            self.launch(left, right, c.part(axis, start, stop), partial)

    def arguments(self, tiling: Tiling, a: View, b: View, c: View) -> tuple[Any, ...]:
        if tiling.keeps_layout:
            a, b = _turned(a, self.problem.a_transposed), _turned(b, self.problem.b_transposed)
        if tiling.workspace is None:
            return tiling.arguments(a, b, c)
        totals, tickets = tiling.workspace
        parts = self.call.empty((max(totals, 1),), accumulator(self.problem.dtype))
        return tiling.arguments(a, b, c, parts, self.call.tickets(max(tickets, 1)))

    def launch_split(self, a: View, b: View, c: View) -> None:
        """Stretches of k become a batch, whose unrounded results are then added up."""
        (_, m, k), n = a.shape, c.shape[2]
        length = max(k // self.settings["split"] // _SPLIT_STEP, 1) * _SPLIT_STEP
        whole, rest = divmod(k, length)
        parts = self.call.empty((whole + bool(rest), m, n), accumulator(c.dtype))
        if whole:
            lefts = a.laid_out((whole, m, length), (length * a.strides[2], *a.strides[1:]))
            rights = b.laid_out((whole, length, n), (length * b.strides[1], *b.strides[1:]))
            self.launch(lefts, rights, parts.part(0, 0, whole), partial=True)
        if rest:
            last = parts.part(0, whole, whole + 1)
            self.launch(a.part(2, k - rest, k), b.part(1, k - rest, k), last, partial=True)
        self.add_up(parts, c)

    def add_up(self, parts: View, c: View) -> None:
        shape = parts.size // c.size, c.size
        rows = parts.laid_out(shape, dense_strides(shape, parts.dtype.itemsize))
        out = self.call.regrouped(c, 3)
        self.call.backend.launch(*staging.add_parts(rows, out, self.problem.cc))
