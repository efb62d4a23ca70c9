"""`cuda.libdevice`. Numba declares its unsigned integers as signed."""

from functools import partial
from typing import Any

from lab.base import dtypes as dt
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library.conversions import (
    ROUNDINGS,
    bitcast,
    cast,
    round_to_float,
    round_to_integer,
)
from lab.sim.frontend.library.mathematics import BINARY, UNARY
from lab.sim.frontend.library.overloads import overloaded, simple
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import BOOL, INT32, Number, Tuple

_PREFIX = "cuda.libdevice."
_WHOLE = {"int": dt.INT32, "uint": dt.UINT32, "ll": dt.INT64, "ull": dt.UINT64}
_UNARY = (*UNARY, "cbrt", "rcbrt", "exp10", "rsqrt", "rint", "round", "sinpi", "cospi", "normcdf")
_UNARY += ("normcdfinv", "erfinv", "erfcinv", "erfcx", "j0", "j1", "y0", "y1", "logb")
_RENAMED = {"tgamma": "gamma", "nearbyint": "rint"}
# These exist to keep a product and a sum from fusing.
_ROUNDED = {"add": Op.ADD, "sub": Op.SUBTRACT, "mul": Op.MULTIPLY, "div": Op.DIVIDE}


def _add(name: str, signature: tuple[dt.DType, ...], op: Op, attribute: str | None = None) -> None:
    simple(_PREFIX + name, [signature], op, attribute)


def _math(e: Emitter, name: str, result: Any, *values: Value) -> Value:
    return e.op(Op.MATH, result, *values, attribute=name)


def _sine_and_cosine(e: Emitter, part: Number, x: Value, pi: str = "") -> Value:
    return e.pack(_math(e, name + pi, part, x) for name in ("sin", "cos"))


def _register_floats(name: str, suffix: str, dtype: dt.DType) -> None:
    for function in (*_UNARY, *_RENAMED):
        _add(function + suffix, (dtype,) * 2, Op.MATH, _RENAMED.get(function, function))
    for function in (*BINARY, "atan2", "hypot", "fdim"):
        _add(function + suffix, (dtype,) * 3, Op.MATH, function)
    for function, op in {"fmin": Op.MINIMUM, "fmax": Op.MAXIMUM, "pow": Op.POWER}.items():
        _add(function + suffix, (dtype,) * 3, op)
    _add(f"fma{suffix}", (dtype,) * 4, Op.FMA, "++")
    for function in ("ldexp", "scalbn"):
        _add(function + suffix, (dtype, dtype, dt.INT32), Op.MATH, "ldexp")
    _add(f"powi{suffix}", (dtype, dtype, dt.INT32), Op.POWER)
    _add(f"ilogb{suffix}", (dt.INT32, dtype), Op.MATH, "ilogb")
    _register_composed(suffix, dtype)
    _register_rounded(name[0], suffix, dtype)
    bits, as_name = (dt.INT32, "int") if dtype == dt.FLOAT32 else (dt.INT64, "longlong")
    _add(f"{name}_as_{as_name}", (bits, dtype), Op.BITCAST)
    _add(f"{as_name}_as_{name}", (dtype, bits), Op.BITCAST)
    for short, whole in _WHOLE.items():
        _register_conversions(name, dtype, short, whole)


def _register_composed(suffix: str, dtype: dt.DType) -> None:
    """Those that take several opcodes. What C returns through a pointer comes in a tuple."""

    def add(name: str, body: Any, *parameters: dt.DType, result: dt.DType = dtype) -> None:
        overloaded(_PREFIX + name, [(result, *(parameters or (dtype,)))], body)

    def bessel(name: str, e: Emitter, to: Number, order: Value, x: Value) -> Value:
        return _math(e, name, to, x, e.convert(order, to))

    def test(name: str, e: Emitter, to: Number, x: Value) -> Value:
        return e.convert(_math(e, name, BOOL, x), to)

    def nearest(name: str, e: Emitter, to: Number, x: Value) -> Value:
        return cast(e, _math(e, name, x.type, x), to.dtype)

    def remquo(e: Emitter, to: Number, *pair: Value) -> Value:
        return e.pack([_math(e, "remainder", to, *pair), _math(e, "quotient_bits", INT32, *pair)])

    add(f"sincos{suffix}", _sine_and_cosine)
    add(f"sincospi{suffix}", partial(_sine_and_cosine, pi="pi"))
    add(f"frexp{suffix}", lambda e, to, x: _math(e, "frexp", Tuple((to, INT32)), x))
    add(f"modf{suffix}", lambda e, to, x: _math(e, "modf", Tuple((to, to)), x))
    add(f"remquo{suffix}", remquo, dtype, dtype)
    for name in ("jn", "yn"):
        add(name + suffix, partial(bessel, name), dt.INT32, dtype)
    for name in ("rint", "round"):
        add(f"ll{name}{suffix}", partial(nearest, name), result=dt.INT64)
    for name in ("isnan", "isinf", "isfinite", "signbit"):
        spelling = (name + (suffix or "d")).replace("isfinitef", "finitef")
        add(spelling, partial(test, name), result=dt.INT32)


def _register_rounded(letter: str, suffix: str, dtype: dt.DType) -> None:
    spellings = {f"{letter}{name}": (name, 3, op, "rn") for name, op in _ROUNDED.items()}
    spellings |= {f"{letter}{name}": (name, 2, Op.MATH, name) for name in ("sqrt", "rcp")}
    spellings[f"fma{suffix}"] = "fma", 4, Op.FMA, "++"
    spellings.pop("dsub", None)  # libdevice has no such function
    for spelling, (name, count, op, attribute) in spellings.items():
        _add(f"{spelling}_rn", (dtype,) * count, op, attribute)
        for mode in ("rd", "ru", "rz"):
            _add(f"{spelling}_{mode}", (dtype,) * count, Op.MATH, f"{name}_{mode}")


def _register_conversions(name: str, dtype: dt.DType, short: str, whole: dt.DType) -> None:
    signed = dt.INT32 if whole.itemsize == 4 else dt.INT64
    for mode in ROUNDINGS:
        overloaded(
            f"{_PREFIX}{short}2{name}_{mode}",
            [(dtype, signed)],
            lambda e, _, x, mode=mode: round_to_float(e, bitcast(e, x, whole), mode, dtype),
        )
        overloaded(
            f"{_PREFIX}{name}2{short}_{mode}",
            [(signed, dtype)],
            lambda e, _, x, mode=mode: bitcast(e, round_to_integer(e, x, mode, whole), signed),
        )


def _register_between_floats() -> None:
    def word(shift: int, e: Emitter, to: Number, x: Value) -> Value:
        return e.convert(e.integer_op(Op.SHIFT_RIGHT, bitcast(e, x, dt.INT64), shift), to)

    def from_words(e: Emitter, to: Number, high: Value, low: Value) -> Value:
        parts = e.integer_op(Op.SHIFT_LEFT, high, 32), bitcast(e, low, dt.UINT32)
        return bitcast(e, e.integer_op(Op.OR, *parts), to.dtype)

    bodies: dict[tuple[Any, ...], Any] = {
        ("double2hiint", dt.INT32, dt.FLOAT64): partial(word, 32),
        ("double2loint", dt.INT32, dt.FLOAT64): partial(word, 0),
        ("hiloint2double", dt.FLOAT64, dt.INT32, dt.INT32): from_words,
        ("half2float", dt.FLOAT32, dt.INT16): (
            lambda e, to, x: e.convert(bitcast(e, x, dt.FLOAT16), to)
        ),
        ("float2half_rn", dt.INT16, dt.FLOAT32): (
            lambda e, _, x: bitcast(e, cast(e, x, dt.FLOAT16), dt.INT16)
        ),
    }
    for mode in ROUNDINGS:
        bodies[f"double2float_{mode}", dt.FLOAT32, dt.FLOAT64] = lambda e, to, x, mode=mode: (
            round_to_float(e, x, mode, to.dtype)
        )
    for (name, *signature), body in bodies.items():
        overloaded(_PREFIX + name, [tuple(signature)], body)


def _register_fast() -> None:
    single = (dt.FLOAT32,) * 3
    for name in ("sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10"):
        _add(f"fast_{name}f", single[:2], Op.MATH, name)
    overloaded(f"{_PREFIX}fast_sincosf", [single[:2]], _sine_and_cosine)
    _add("fast_powf", single, Op.POWER)
    _add("fast_fdividef", single, Op.DIVIDE)
    _add("frsqrt_rn", single[:2], Op.MATH, "rsqrt")
    _add("saturatef", single[:2], Op.MATH, "saturate")


def _on_unsigned(name: str, dtype: dt.DType, count: int, op: Op, attribute: str | None) -> None:
    unsigned = dt.UINT32 if dtype == dt.INT32 else dt.UINT64

    def body(e: Emitter, _: Number, *values: Value) -> Value:
        operands = (bitcast(e, value, unsigned) for value in values)
        return bitcast(e, e.op(op, Number(unsigned), *operands, attribute=attribute), dtype)

    overloaded(_PREFIX + name, [(dtype,) * (count + 1)], body)


def _signed_and_unsigned(
    name: str, dtype: dt.DType, op: Op, attribute: str | None = None, count: int = 2
) -> None:
    _add(name, (dtype,) * (count + 1), op, attribute)
    _on_unsigned(f"u{name}", dtype, count, op, attribute)


def _register_integers() -> None:
    for name in ("mul24", "mulhi", "hadd", "rhadd"):
        _signed_and_unsigned(name, dt.INT32, Op.BITS, name)
    _signed_and_unsigned("mul64hi", dt.INT64, Op.BITS, "mulhi")
    _signed_and_unsigned("sad", dt.INT32, Op.BITS, "sad", count=3)
    _add("byte_perm", (dt.INT32,) * 4, Op.BITS, "byte_perm")
    for long, dtype in (("", dt.INT32), ("ll", dt.INT64)):
        _signed_and_unsigned(f"{long}max", dtype, Op.MAXIMUM)
        _signed_and_unsigned(f"{long}min", dtype, Op.MINIMUM)
        _on_unsigned(f"brev{long}", dtype, 1, Op.BITS, "brev")
        _add(f"{long}abs", (dtype, dtype), Op.ABSOLUTE)
        for name in ("popc", "clz", "ffs"):
            _add(name + long, (dt.INT32, dtype), Op.BITS, name)


_register_floats("float", "f", dt.FLOAT32)
_register_floats("double", "", dt.FLOAT64)
_register_between_floats()
_register_fast()
_register_integers()
