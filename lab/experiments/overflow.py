"""Finds the results that are infinite or NaN because a number left its format's range."""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from lab.accuracy import Errors
from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.reductions import ARITHMETIC
from lab.operations.tasks import MatmulTask, ReductionTask, Task

# flex32 keeps 10 of float32's 23 mantissa bits, so anything smaller than this is cut to zero.
_LEAST_FLEX32 = float(np.finfo(np.float32).tiny) * dt.FLEX32_EPSILON


@dataclass(frozen=True)
class Overflow:
    """`where` marks the results that it has spoilt."""

    name: str
    where: np.ndarray
    explanation: str

    def counted_in(self, errors: Errors) -> Errors:
        """An error bound can excuse an overflow, but that does not make its error zero."""
        return replace(errors, absolute=np.where(self.where, np.inf, errors.absolute))


def _largest(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).max)


def _lost(errors: Errors) -> np.ndarray:
    """Where the result is infinite or NaN, and NumPy's is something else."""
    got, wanted = errors.result.astype(float), errors.expected.reference.astype(float)
    return np.asarray(~np.isfinite(got) & (got != wanted) & ~(np.isnan(got) & np.isnan(wanted)))


def _past_the_largest(where: np.ndarray, what: str, dtype: DType, cure: str) -> Overflow | None:
    explanation = (
        f"{what} went past {_largest(dtype):,.6g}, the largest {dtype}, and became infinite. "
        f"An infinity stays one, or turns into NaN. NumPy's result is worked out in float64. {cure}"
    )
    return Overflow("overflow", where, explanation) if where.any() else None


def of_result(errors: Errors) -> Overflow | None:
    """The right answer does not fit in the result's dtype, so no kernel could have given it."""
    if (dtype := errors.result.dtype) not in dt.FLOATS:
        return None
    where = _lost(errors) & errors.within
    return _past_the_largest(where, "The result", dtype, "Use a wider dtype, or smaller numbers.")


def of_task(task: Task, operands: Any, kernel: str, errors: Errors) -> Overflow | None:
    """Only numbers that are large enough explain an infinity. Any other stays a wrong result."""
    if errors.result.dtype not in dt.FLOATS or not (lost := _lost(errors)).any():
        return None
    with np.errstate(all="ignore"):
        if isinstance(task, MatmulTask) and task.precision:
            return _of_flex32(operands, lost) or of_result(errors)
        if isinstance(task, ReductionTask) and task.op in ARITHMETIC:
            total = task.rounding(kernel)
            reach = _reach(task, operands[0]) * (1 + dt.epsilon(total)) ** 2
            if total in dt.FLOATS and (where := lost & (reach > _largest(total))).any():
                wider = "accumulator and dtype" if total == errors.result.dtype else "accumulator"
                cure = "Use smaller numbers" if total == dt.FLOAT64 else f"Use a wider {wider}"
                return _past_the_largest(where, "A term or a running total", total, f"{cure}.")
    return of_result(errors)


def _reach(task: ReductionTask, x: np.ndarray) -> Any:
    """The most that a running total can come to, in any order."""
    sizes = np.nan_to_num(abs(x.astype(float)), posinf=0)
    if task.op == "prod":
        return np.maximum(sizes, 1).prod(task.axis)
    return (np.maximum(sizes, (2 * sizes) ** 2) if task.op == "var" else sizes).sum(task.axis)


def _of_flex32(operands: Any, lost: np.ndarray) -> Overflow | None:
    a, b = operands
    tiny_a, tiny_b = (1.0 * ((x != 0) & (abs(x) < _LEAST_FLEX32)) for x in operands)
    where = lost & (tiny_a @ np.isinf(b) + np.isinf(a) @ tiny_b > 0)
    explanation = (
        f"An operand below {_LEAST_FLEX32:.2g} is too small for flex32, and underflows to 0. Here "
        "it meets an infinity, and 0 * inf is NaN, where NumPy has an infinity. Use float32."
    )
    return Overflow("overflow or underflow", where, explanation) if where.any() else None
