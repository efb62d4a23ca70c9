"""Library functions by name. Results are correctly rounded, where a GPU's may be a few ULP off."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.native.arithmetic import SPECIAL_FUNCTIONS, special_values
from lab.sim.numerics.arithmetic import in_float64, make_complex
from lab.sim.numerics.conversions import saturate

Table = dict[str, Callable[..., Any]]


def _special(which: int, x: Any) -> Any:
    out = np.empty(x.size)
    special_values(which, np.ascontiguousarray(x).reshape(-1), out)
    return out.reshape(x.shape)[()]


def _ieee_remainder(x: Any, y: Any) -> Any:
    """x - n * y for the nearest n, ties to even; every step is exact."""
    y = abs(y)
    rest = np.fmod(abs(x), y + y)
    rest = np.where(rest > y / 2, np.where(rest - y >= y / 2, rest - y - y, rest - y), rest)
    return np.where(np.signbit(x), -rest, rest)[()]


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)[()]


def _round_to_digits(x: Any, digits: Any) -> Any:
    wide = x.astype(float)
    up = 10.0 ** np.clip(digits, 0, 22).astype(float)
    further = 10.0 ** np.maximum(digits - 22, 0).astype(float)
    down = 10.0 ** np.maximum(-digits, 0).astype(float)
    scaled = wide * further * up / down
    rounded = np.where(np.isfinite(scaled), np.rint(scaled) / up / further * down, wide)
    return rounded.astype(x.dtype)[()]


def _sin_pi(x: Any) -> Any:
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))


def _from_scipy(name: str, *values: Any) -> Any:
    return getattr(import_module("scipy.special"), name)(*values)  # it is slow to import


def _exponent(x: Any) -> Any:
    """floor(log2(abs(x))), exactly."""
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x)))[()]


def _quotient_bits(x: Any, y: Any) -> Any:
    """The sign and the three lowest bits of the n of `_ieee_remainder`."""
    x, y = x.astype(float), y.astype(float)
    rest = np.fmod(abs(x), 8 * abs(y))
    bits = np.nan_to_num(np.rint((rest - _ieee_remainder(rest, y)) / abs(y))).astype(dt.INT32) & 7
    return np.where(np.signbit(x) == np.signbit(y), bits, -bits)[()]


def _rect(r: Any, angle: Any) -> Any:
    def scaled(part: Any) -> Any:
        return np.where(np.isinf(r) & (part == 0), part / r, part * r)

    cases = [np.isfinite(angle), r == 0, np.isinf(r)]
    real = np.select(cases, [scaled(np.cos(angle)), abs(r), r], r * np.nan)
    return make_complex(real, np.select(cases, [scaled(np.sin(angle)), abs(r), angle], r * np.nan))


def _complex_exp(z: Any) -> Any:
    return np.where(np.isneginf(z.real) & ~np.isfinite(z.imag), 0, np.exp(z))[()]


_IN_SCIPY = ("erfinv", "erfcinv", "erfcx", "j0", "j1", "y0", "y1")
_ANGULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_EXPONENTIAL = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
_ANALYTIC: Table = {name: getattr(np, name) for name in (*_ANGULAR, *_EXPONENTIAL)}
_ANALYTIC |= {f"a{name}": getattr(np, f"arc{name}") for name in _ANGULAR}
_TESTS: Table = {name: getattr(np, name) for name in ("isnan", "isinf", "isfinite")}
_INEXACT: Table = {
    **_ANALYTIC,
    **{name: partial(_special, which) for which, name in enumerate(SPECIAL_FUNCTIONS)},
    **{name: partial(_from_scipy, name) for name in _IN_SCIPY},
    "normcdfinv": partial(_from_scipy, "ndtri"),
    "jn": lambda x, order: _from_scipy("jv", np.where(order < 0, np.nan, order), x),
    "yn": lambda x, order: _from_scipy("yv", np.where(order < 0, np.nan, order), x),
    "logb": _exponent,
    "cbrt": np.cbrt,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10.0**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcp": lambda x: 1 / x,
    "sinpi": _sin_pi,
    "cospi": lambda x: _sin_pi(0.5 - abs(x) % 2),
    "normcdf": lambda x: _special(1, -x / np.sqrt(2)) / 2,
    "atan2": np.arctan2,
    "hypot": np.hypot,
}
_EXACT = ("sqrt", "floor", "ceil", "trunc", "fabs", "rint", "copysign", "fmod", "nextafter")
OF_REALS: Table = {
    **_TESTS,
    **{name: in_float64(function) for name, function in _INEXACT.items()},
    **{name: getattr(np, name) for name in (*_EXACT, "ldexp", "frexp", "modf")},
    "degrees": lambda x: x * x.dtype.type(180 / math.pi),
    "radians": lambda x: x * x.dtype.type(math.pi / 180),
    "remainder": _ieee_remainder,
    "round": _round_away,
    "round_to_digits": _round_to_digits,
    "saturate": lambda x: np.fmin(np.fmax(x, x.dtype.type(0)), x.dtype.type(1)),
    "saturate_to_int8": lambda x: saturate(x, dt.INT8),
    "saturate_to_uint8": lambda x: saturate(x, dt.UINT8),
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "signbit": np.signbit,
    "sign_of_infinity": lambda x: (x == np.inf).astype(dt.INT32) - (x == -np.inf),
    "ilogb": lambda x: saturate(np.where(np.isnan(x), -np.inf, _exponent(x)), dt.INT32),
    "quotient_bits": _quotient_bits,
    "fdim": lambda x, y: np.where(x <= y, x.dtype.type(0), x - y)[()],
    "max_nan": np.maximum,
    "min_nan": np.minimum,
    "ordered_ne": lambda a, b: (a < b) | (a > b),
    "rect": _rect,
}
OF_COMPLEXES: Table = {
    **_TESTS,
    **_ANALYTIC,
    "exp": _complex_exp,
    "sqrt": np.sqrt,
    "phase": lambda z: np.arctan2(z.imag, z.real),
}


def _unsigned(value: Any) -> Any:
    return value.view(f"u{value.dtype.itemsize}")


def _leading_zeros(value: Any) -> Any:
    bits = _unsigned(value)
    for step in range((8 * value.dtype.itemsize).bit_length() - 1):
        bits = bits | bits >> (1 << step)
    return np.bitwise_count(~bits)


def _first_set(value: Any) -> Any:
    bits = _unsigned(value)
    return np.bitwise_count(bits ^ (bits - 1)) * (bits != 0)


def _reverse_bits(value: Any) -> Any:
    every = int(np.iinfo(value.dtype).max)
    for step in range((8 * value.dtype.itemsize).bit_length() - 1):
        shift = 1 << step
        low_halves = every // ((1 << shift) + 1)
        value = (value & low_halves) << shift | (value >> shift) & low_halves
    return value


def _high_product(x: Any, y: Any) -> Any:
    wide = f"{x.dtype.kind}8" if x.dtype.itemsize == 4 else object
    product = np.asarray(x).astype(wide) * np.asarray(y).astype(wide)
    return np.asarray(product >> 8 * x.dtype.itemsize, x.dtype)[()]


def _permute_bytes(x: Any, y: Any, selectors: Any) -> Any:
    both = _unsigned(y).astype(dt.UINT64) << 32 | _unsigned(x)
    places = (_unsigned(selectors) >> 4 * n & 7 for n in range(4))
    return sum((both >> 8 * place & 255) << 8 * n for n, place in enumerate(places))


OF_INTEGERS: Table = {
    "popc": lambda value: np.bitwise_count(_unsigned(value)),
    "clz": _leading_zeros,
    "ffs": _first_set,
    "brev": _reverse_bits,
    "mul24": lambda x, y: (x << 8 >> 8) * (y << 8 >> 8),
    "mulhi": _high_product,
    "hadd": lambda x, y: (x & y) + ((x ^ y) >> 1),
    "rhadd": lambda x, y: (x | y) - ((x ^ y) >> 1),
    "sad": lambda x, y, z: np.maximum(x, y) - np.minimum(x, y) + z,
    "byte_perm": _permute_bytes,
}
