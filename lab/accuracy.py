"""What a result should be, how far rounding may take it from that, and how far it is.

Bounds follow from the standard model: each rounding changes a value by at most half an epsilon,
so a term that passes through `depth` of them changes by at most (1 + epsilon / 2)^depth - 1.
"""

import warnings
from dataclasses import dataclass
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from lab.base import dtypes as dt
from lab.base.dlpack import on_host
from lab.base.dtypes import DType
from lab.base.reductions import accumulator_dtype, reduced_axes, result_dtype


@dataclass(frozen=True)
class Expected:
    """NumPy's answer (in float64 if it is a float), the result's dtype, and the error allowed."""

    reference: np.ndarray
    dtype: DType
    bound: np.ndarray


def growth(depth: float, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        return float(np.expm1(depth * np.log1p(dt.epsilon(dtype) / 2)))


def expect_exactly(reference: Any) -> Expected:
    reference = np.asarray(on_host(reference))
    return Expected(reference, reference.dtype, np.zeros(reference.shape))


def _stored(reference: Any, error: Any, dtype: DType, accumulate: DType, steps: int) -> Expected:
    """Add the rounding to `dtype`, and what `steps` operations can lose by underflowing."""
    # A GPU's float32 atomics flush subnormal numbers to zero.
    tiny = (
        np.finfo(np.float32).tiny if accumulate == dt.FLOAT32 else dt.smallest_subnormal(accumulate)
    )
    error = error + steps * float(tiny)
    if dtype != accumulate:
        error = (
            error + (abs(reference) + error) * dt.epsilon(dtype) / 2 + dt.smallest_subnormal(dtype)
        )
    return Expected(np.asarray(reference), dtype, np.asarray(error))


def expect_matmul(
    a: Any, b: Any, *, depth: int | None = None, precision: str | None = None
) -> Expected:
    """`depth` is the most roundings that a product goes through; left to right, that is k."""
    a, b = np.asarray(on_host(a)), np.asarray(on_host(b))
    dtype = dt.promote(a.dtype, b.dtype)
    if dtype not in dt.FLOATS:
        return expect_exactly(np.matmul(a, b))
    k, accumulate = a.shape[-1], dt.register_type(dtype)
    relative = growth(k if depth is None else depth, accumulate) + growth(k, dt.FLOAT64)
    if precision == "flex32":  # each operand may be cut to 10 mantissa bits
        relative = (1 + relative) * (1 + dt.FLEX32_EPSILON) ** 2 - 1
    with np.errstate(all="ignore"):
        a, b = a.astype(float), b.astype(float)
        return _stored(a @ b, relative * (abs(a) @ abs(b)), dtype, accumulate, k)


def expect_reduction(
    x: Any,
    op: str,
    *,
    axis: Any = None,
    keepdims: bool = False,
    accumulate: Any = None,
    depth: int | None = None,
) -> Expected:
    """`depth` is the most additions that an element goes through; left to right, that is all."""
    x = np.asarray(on_host(x))
    axes, dtype = reduced_axes(axis, x.ndim), result_dtype(op, x.dtype)
    n, rounding = prod(x.shape[a] for a in axes), accumulator_dtype(op, x.dtype, accumulate)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # the mean of nothing is NaN
        wide = x.astype(float) if x.dtype in dt.FLOATS else x
        if op.startswith("arg"):
            return expect_exactly(_position(wide, op, axes, keepdims))
        over = {"axis": axes, "keepdims": keepdims}
        if dtype not in dt.FLOATS or op in ("min", "max"):
            wraps = {"dtype": rounding} if op in ("sum", "prod") else {}
            return expect_exactly(np.asarray(getattr(np, op)(wide, **over, **wraps)).astype(dtype))
        wide = wide.astype(float)
        reference = getattr(np, op)(wide, **over)
        narrows = not np.can_cast(x.dtype, rounding) or x.dtype in (dt.INT64, dt.UINT64)
        steps = (n if depth is None else depth) + narrows + (op != "sum")
        # NumPy's own float64 sum is pairwise only along a contiguous axis.
        relative = growth(steps, rounding) + growth(n, dt.FLOAT64)
        if op == "prod":
            error = (growth(n * (1 + narrows), rounding) + growth(n, dt.FLOAT64)) * abs(reference)
        elif op == "var":
            slip = narrows * dt.epsilon(rounding) / 2 * abs(wide)
            slip = slip + relative * abs(wide).mean(axes, keepdims=True)
            spread = 2 * narrows * abs(wide - wide.mean(axes, keepdims=True)) * slip
            moved = (spread + slip**2).mean(**over)
            error = moved + (relative + growth(4, rounding)) * (reference + moved)
        else:
            error = relative * getattr(np, op)(abs(wide), **over)
        return _stored(reference, error, dtype, rounding, n + 1)


def _position(x: np.ndarray, op: str, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Over several axes, the index counts through them in C order."""
    kept = [a for a in range(x.ndim) if a not in axes]
    rows = x.transpose(*kept, *axes).reshape(
        *(x.shape[a] for a in kept), prod(x.shape[a] for a in axes)
    )
    found = np.asarray(getattr(np, op)(rows, axis=-1))
    return np.expand_dims(found, axes) if keepdims else found


@dataclass(frozen=True)
class Errors:
    """A result's error, element by element."""

    result: np.ndarray
    expected: Expected
    absolute: np.ndarray
    within: np.ndarray

    @property
    def ok(self) -> bool:
        return bool(self.within.all())

    @property
    def relative(self) -> np.ndarray:
        return _ratio(self.absolute, abs(self.expected.reference.astype(float)))

    @property
    def ulp(self) -> np.ndarray:
        """In gaps between neighbouring numbers of the result's dtype, at the reference."""
        return _ratio(self.absolute, _spacing(self.expected))

    @property
    def of_bound(self) -> np.ndarray:
        return _ratio(self.absolute, self.expected.bound)

    def largest(self) -> dict[str, tuple[float, float]]:
        """For absolute, relative and ULP error: the largest, and the bound at that element."""
        scales = {
            "absolute": 1.0,
            "relative": abs(self.expected.reference.astype(float)),
            "ULP": _spacing(self.expected),
        }
        found = {}
        for name, scale in scales.items():
            errors, bounds = (
                _ratio(part, scale).ravel() for part in (self.absolute, self.expected.bound)
            )
            worst = int(errors.argmax()) if errors.size else None
            found[name] = (
                (0.0, 0.0) if worst is None else (float(errors[worst]), float(bounds[worst]))
            )
        return found


def _spacing(expected: Expected) -> Any:
    if expected.dtype not in dt.FLOATS:
        return 1.0
    size = np.maximum(
        abs(expected.reference.astype(float)), float(ml_dtypes.finfo(expected.dtype).tiny)
    )
    return np.ldexp(dt.epsilon(expected.dtype), np.frexp(size)[1] - 1)


def _ratio(error: Any, scale: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(error == 0, 0.0, np.where(np.isinf(error), np.inf, error / scale))


def measure(result: Any, expected: Expected) -> Errors:
    """NaN and infinities must be where the reference has them; elsewhere the error is infinite."""
    result, reference = np.asarray(result), expected.reference
    if result.shape != reference.shape:
        raise ValueError(f"the result has shape {result.shape}, and should have {reference.shape}")
    with np.errstate(all="ignore"):
        if expected.dtype not in dt.FLOATS:
            wrong, absolute = np.asarray(result != reference), np.zeros(result.shape)
            absolute[wrong] = np.fmax(abs(result[wrong].astype(float) - reference[wrong]), 1)
            return Errors(result, expected, absolute, np.asarray(~wrong))
        got, wanted = result.astype(float), reference.astype(float)
        absolute = abs(got - wanted)
        # A result overflows rightly if something within the bound does.
        furthest = (
            (wanted + np.copysign(expected.bound, wanted)).astype(expected.dtype).astype(float)
        )
        same = (
            (got == wanted)
            | (np.isnan(got) & np.isnan(wanted))
            | (np.isinf(got) & (got == furthest))
        )
        absolute = np.where(same, 0, np.where(np.isfinite(absolute), absolute, np.inf))
        within = same | (np.isfinite(absolute) & (absolute <= expected.bound))
    return Errors(result, expected, absolute, np.asarray(within))
