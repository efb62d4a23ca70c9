"""How a sum's error grows with its length, and how one number is stored."""

from dataclasses import dataclass
from decimal import Context, Decimal, InvalidOperation
from math import fsum, inf, nextafter

import ml_dtypes
import numpy as np

from lab.base import dtypes as dt
from lab.base.choices import check_choice
from lab.experiments.speed import Progress
from lab.operations import inputs, tasks
from lab.operations.backends import Simulator
from lab.operations.trial import Trial

FLOATS = tuple(dtype.name for dtype in dt.FLOATS)
ORDERS = ("thread", "compensated", "tree", "vector")
VARIED = {"order": ORDERS, "accumulate": FLOATS, "dtype": FLOATS}
FINITE_PATTERNS = tuple(name for name in inputs.PATTERNS if name != "special")
TRIALS = 8


@dataclass(frozen=True)
class Curve:
    """The worst of several sums at each length, as a share of the sum of the terms' sizes."""

    lengths: np.ndarray
    errors: np.ndarray
    bounds: np.ndarray


@dataclass(frozen=True, repr=False)
class Precision:
    title: str
    vary: str
    curves: dict[str, Curve]

    def __repr__(self) -> str:
        return f"<precision: {self.title}>"


def precision(
    *,
    dtype: str = "float32",
    accumulate: str | None = None,
    order: str = "thread",
    vary: str = "order",
    pattern: str = "uniform",
    longest: int = 4096,
    progress: Progress = None,
) -> Precision:
    """Sum on the simulator at lengths up to `longest`, for each value of what is varied."""
    check_choice("thing to vary", vary, VARIED)
    check_choice("dtype", dtype, FLOATS)
    check_choice("order", order, ORDERS)
    check_choice("pattern", pattern, FINITE_PATTERNS)
    inputs.check_whole(4, longest=longest)
    lengths = sorted({*(4**n for n in range(1, 32) if 4**n < longest), longest})
    fixed = {"dtype": dtype, "accumulate": accumulate, "order": order}
    curves: dict[str, Curve] = {}

    def report(_: float = 0) -> None:
        if progress:
            progress(len(curves) / len(VARIED[vary]))

    for value in VARIED[vary]:
        points = []
        for n in lengths:
            report()
            chosen = fixed | {vary: value}
            points.append(_error(n, pattern, Simulator(progress=report), **chosen))  # type: ignore[arg-type]
        curves[value] = Curve(np.array(lengths), *np.array(points).T)
    held = ", ".join(
        f"{name}={value or 'default'}" for name, value in fixed.items() if name != vary
    )
    return Precision(f"Sums of {pattern} values, {held}", vary, curves)


def _error(
    n: int, pattern: str, simulator: Simulator, dtype: str, accumulate: str | None, order: str
) -> tuple[float, float]:
    task = tasks.named("sum", dtype, (TRIALS, n), axis=-1, accumulate=accumulate)
    (x,) = task.inputs(pattern)
    result, choice = Trial(task, [x], simulator).run(order, {})
    expected, terms = task.expect([x], choice), x.astype(float)
    # NumPy's own float64 sum rounds, which would hide the error of a float64 kernel.
    errors = [abs(fsum([*row, -total])) for row, total in zip(terms, result.tolist(), strict=True)]
    sizes = abs(terms).sum(axis=1)
    return float((errors / sizes).max()), float((expected.bound / sizes).max())


@dataclass(frozen=True)
class Bits:
    """`stored` is exact. `spacing` is the gap to the next number away from zero."""

    number: str
    dtype: str
    sign: str
    exponent: str
    mantissa: str
    stored: Decimal
    error: float
    spacing: float

    @property
    def formula(self) -> str:
        if not self.stored.is_finite():
            return "an exponent of all ones is infinity if the mantissa is zero, and otherwise NaN"
        field, bias = int(self.exponent, 2), 2 ** (len(self.exponent) - 1) - 1
        fraction = f"{int(field > 0)} + {int(self.mantissa, 2)}/2^{len(self.mantissa)}"
        kind = ", a subnormal number" if not field and self.stored else ""
        return f"{'+-'[int(self.sign)]}({fraction}) * 2^({max(field, 1)} - {bias}){kind}"


def bits(*, number: str | float = "0.1", dtype: str = "float32") -> Bits:
    """A number as `dtype` stores it. Give a string to start from an exact decimal."""
    stored_as = inputs.dtype_named(dtype, FLOATS)
    try:
        exact = Decimal(str(number))
        nearest = np.float64(float(exact))
    except (InvalidOperation, ValueError):
        raise ValueError(f"{number!r} is not a number; try 0.1, -3e-8, inf or nan") from None
    # Rounding twice can go the wrong way at a tie, unless the first rounding is to an odd number.
    is_rounded = np.isfinite(nearest) and Decimal(nearest) != exact
    if is_rounded and stored_as != dt.FLOAT64 and not nearest.view(np.uint64) % 2:
        nearest = np.float64(nextafter(nearest, inf if exact > Decimal(nearest) else -inf))
    with np.errstate(all="ignore"):
        value = np.asarray(dt.round_to(nearest, stored_as))
    digits = format(int(value.view(f"u{stored_as.itemsize}")), f"0{8 * stored_as.itemsize}b")
    split, stored = -int(ml_dtypes.finfo(stored_as).nmant), Decimal(float(value))
    error = float(Context(traps=[]).subtract(stored, exact)) if exact.is_finite() else 0.0
    power = max(int(digits[1:split], 2), 1) - (2 ** (len(digits[1:split]) - 1) - 1)
    spacing = float(np.ldexp(1.0, power + split)) if stored.is_finite() else np.nan
    parts = digits[0], digits[1:split], digits[split:]
    return Bits(str(number), dtype, *parts, stored, error, spacing)
