"""For each family of operations: its inputs, its reference and error bound, and its work.

The panels, the benchmarks and the tuner all know an operation through these alone.
"""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from lab import accuracy
from lab.accuracy import Expected
from lab.base import dtypes as dt
from lab.base.dlpack import on_host
from lab.base.dtypes import DType
from lab.base.reductions import ARITHMETIC, accumulator_dtype, reduced_axes
from lab.base.views import Memory, View
from lab.gpu.array import is_on_gpu
from lab.kernels import comparison as comparisons
from lab.kernels import matmul as matmuls
from lab.kernels import reduction as reductions
from lab.kernels.helpers.reducers import make_reducer
from lab.kernels.rung import Family, Problem
from lab.operations import comparison, inputs, matmul, reduction
from lab.operations.call import Call, Choice, broadcast_shape

_SAMPLED_ROWS = 32


@dataclass(frozen=True)
class Task(ABC):
    """What to compute. It holds no data, and no rung or backend is chosen for it yet."""

    op: str
    dtype: DType
    shape: tuple[int, ...]  # as in a recording: (batch, m, k, n) for matmul
    ladder: ClassVar[Family]

    @property
    def dtype_name(self) -> str:
        return self.dtype.name

    @property
    def terms(self) -> int:
        """The multiply-adds, the comparisons, or the elements to reduce."""
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """What must be read and written at least once."""
        return self.terms * self.dtype.itemsize

    @abstractmethod
    def inputs(self, pattern: str) -> tuple[np.ndarray, ...]: ...

    def stand_ins(self) -> tuple[np.ndarray, ...]:
        """Operands that take no memory, for a prediction."""
        return tuple(np.broadcast_to(np.zeros((), self.dtype), s) for s in self.operand_shapes)

    @property
    def operand_shapes(self) -> list[tuple[int, ...]]:
        return [self.shape]

    @abstractmethod
    def problem(self, kernel: str, **target: Any) -> Problem:
        """As a rung is asked it, for dense operands."""

    @abstractmethod
    def run(self, call: Call, operands: Any, kernel: str, out: Any) -> Any: ...

    @abstractmethod
    def expect(self, operands: Any, choice: Choice) -> Expected: ...

    def sample(self, operands: Any, result: np.ndarray) -> tuple[Any, np.ndarray]:
        """A part to check, if the reference for the whole would take too long."""
        return operands, result


@dataclass(frozen=True)
class MatmulTask(Task):
    precision: str | None = None
    ladder = matmuls.LADDER

    @property
    def dtype_name(self) -> str:
        return self.precision or self.dtype.name

    @property
    def nbytes(self) -> int:
        batch, m, k, n = self.shape
        return batch * (m * k + k * n + m * n) * self.dtype.itemsize

    @property
    def operand_shapes(self) -> list[tuple[int, ...]]:
        batch, m, k, n = self.shape
        return [(batch, *size) if batch > 1 else size for size in ((m, k), (k, n))]

    def inputs(self, pattern: str) -> tuple[np.ndarray, ...]:
        shapes = self.operand_shapes
        return tuple(inputs.make(pattern, s, self.dtype, seed) for seed, s in enumerate(shapes))

    def problem(self, kernel: str, **target: Any) -> Problem:
        (batch, m, k, n), flex32 = self.shape, bool(self.precision)
        sizes: dict[str, Any] = {"batch": batch, "m": m, "k": k, "n": n}
        stacks = (View.dense(Memory(0, None), self.dtype, (batch, *s)) for s in ((m, k), (k, n)))
        problem = matmuls.Matmul(dtype=self.dtype, flex32=flex32, **sizes, **target)
        return matmul.with_operands(problem, *stacks)

    def run(self, call: Call, operands: Any, kernel: str, out: Any) -> Any:
        return matmul.run(call, operands[0], operands[1], kernel, self.precision, out)

    def expect(self, operands: Any, choice: Choice) -> Expected:
        return accuracy.expect_matmul(*operands, depth=choice.depth, precision=self.precision)

    def sample(self, operands: Any, result: np.ndarray) -> tuple[Any, np.ndarray]:
        """Rows from top to bottom, of the first and the last matrix."""
        rows = np.linspace(0, self.shape[1] - 1, _SAMPLED_ROWS).astype(int)
        a, b, c = (x[[0, -1]] if x.ndim > 2 else x for x in (*operands, result))
        return (a[..., rows, :], b), c[..., rows, :]


@dataclass(frozen=True)
class ComparisonTask(Task):
    ladder = comparisons.LADDER

    @property
    def nbytes(self) -> int:
        return self.terms * (2 * self.dtype.itemsize + 1)

    @property
    def operand_shapes(self) -> list[tuple[int, ...]]:
        return [self.shape, self.shape]

    def inputs(self, pattern: str) -> tuple[np.ndarray, ...]:
        a, b = (inputs.make(pattern, self.shape, self.dtype, seed) for seed in (0, 1))
        if pattern != "ramp":
            b[::5] = a[::5]  # without ties, < could not be told from <=
        return a, b

    def problem(self, kernel: str, **target: Any) -> Problem:
        x, flags = (View.dense(Memory(0, None), t, self.shape) for t in (self.dtype, dt.BOOL))
        return comparison.problem_of(self.op, [x, x], flags, target)

    def run(self, call: Call, operands: Any, kernel: str, out: Any) -> Any:
        return comparison.run(call, operands[0], operands[1], self.op, kernel, out)

    def expect(self, operands: Any, choice: Choice) -> Expected:
        with np.errstate(invalid="ignore"):
            return accuracy.expect_exactly(comparisons.OPERATORS[self.op](*operands))


@dataclass(frozen=True)
class ReductionTask(Task):
    axis: Any = None
    keepdims: bool = False
    accumulate: Any = None
    ladder = reductions.LADDER

    def inputs(self, pattern: str) -> tuple[np.ndarray, ...]:
        return (inputs.make(pattern, self.shape, self.dtype),)

    def rounding(self, kernel: str) -> DType:
        return reduction.rounding_of(self.op, self.dtype, self.accumulate, kernel)

    @property
    def rounds_as_usual(self) -> bool:
        return self.rounding("auto") == accumulator_dtype(self.op, self.dtype, None)

    def problem(self, kernel: str, **target: Any) -> Problem:
        op = "sum" if self.op in ("mean", "var") else self.op
        reducer = make_reducer(op, self.dtype, self.rounding(kernel))
        x = View.dense(Memory(0, None), self.dtype, self.shape)
        return reduction.problem_of(self.op, reducer, x, reduced_axes(self.axis, x.ndim), target)

    def run(self, call: Call, operands: Any, kernel: str, out: Any) -> Any:
        options = self.axis, self.keepdims, self.accumulate
        return reduction.run(call, operands[0], self.op, *options, kernel, out)

    def expect(self, operands: Any, choice: Choice) -> Expected:
        rounding = self.rounding(choice.rung.name) if self.op in ARITHMETIC else None
        over = {"axis": self.axis, "keepdims": self.keepdims, "accumulate": rounding}
        return accuracy.expect_reduction(operands[0], self.op, depth=choice.depth, **over)


# The operation that stands for each family in a recording.
LADDERS = {"matmul": MatmulTask.ladder, "lt": ComparisonTask.ladder, "sum": ReductionTask.ladder}


def named(op: str, dtype: str, shape: tuple[int, ...], **options: Any) -> Task:
    """The task of a recording's entry. `options` are those of a reduction."""
    if (op, dtype) == ("matmul", "flex32"):
        return MatmulTask(op, dt.FLOAT32, shape, "flex32")
    families = {"matmul": MatmulTask} | dict.fromkeys(comparisons.OPERATORS, ComparisonTask)
    return families.get(op, ReductionTask)(op, inputs.dtype_named(dtype), shape, **options)


def of_call(
    operation: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Task, tuple[Any, ...], dict[str, Any]]:
    """The task that `operation(*args, **options)` sets, its operands, and its rung's settings."""
    if operation not in (matmul.matmul, comparison.compare, reduction.reduce):
        raise TypeError("the operation must be lab.matmul, lab.compare or lab.reduce")
    bound = inspect.signature(operation).bind(*args, **options)
    bound.apply_defaults()
    given = bound.arguments
    operands = {name: on_host(given[name]) for name in ("a", "b", "x") if name in given}
    call = Call("gpu" if any(map(is_on_gpu, operands.values())) else "sim")
    a, *rest = (call.operand(value, name) for name, value in operands.items())
    task: Task
    if operation is matmul.matmul:
        batch, sizes, _ = matmul.shapes(a, rest[0])
        dtype = dt.promote(a.dtype, rest[0].dtype)
        task = MatmulTask("matmul", dtype, (prod(batch), *sizes), given["precision"])
    elif operation is comparison.compare:
        task = ComparisonTask(given["op"], a.dtype, broadcast_shape(a=a, b=rest[0]))
    else:
        over = given["axis"], given["keepdims"], given["accumulate"]
        task = ReductionTask(given["op"], a.dtype, a.shape, *over)
    return task, tuple(operands.values()), given["tuning"]
