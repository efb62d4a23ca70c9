"""`cuda.fp16` and `cuda.bf16`, under the names of CUDA C and those that Numba adds."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lab.base import dtypes as dt
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import conversions
from lab.sim.frontend.library.mathematics import HALF_UNARY
from lab.sim.frontend.library.overloads import overloaded
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import BOOL, Number

_ROUNDED = {"add": Op.ADD, "sub": Op.SUBTRACT, "mul": Op.MULTIPLY}
_BINARY = _ROUNDED | {"div": Op.DIVIDE, "max": Op.MAXIMUM, "min": Op.MINIMUM}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "ne": "eq"}
_IN_C = {dt.FLOAT16: "half", dt.BFLOAT16: "bfloat16", dt.FLOAT32: "float", dt.FLOAT64: "double"}
_IN_C |= dict(zip(dt.SIGNED, ("char", "short", "int", "ll"), strict=True))
_IN_C |= dict(zip(dt.UNSIGNED, ("uchar", "ushort", "uint", "ull"), strict=True))

Body = Callable[..., Value]


def _op(op: Op, attribute: str | None = None) -> Body:
    return lambda e, *given: e.op(op, *given, attribute=attribute)


def _then(first: Body, function: str) -> Body:
    return lambda e, to, *given: e.op(Op.MATH, to, first(e, to, *given), attribute=function)


def _negated(test: Body) -> Body:
    return lambda e, *given: e.op(Op.NOT, BOOL, test(e, *given))


def _add(half: dt.DType, name: str, signature: tuple[dt.DType, ...], body: Body) -> None:
    module = "fp16" if half == dt.FLOAT16 else "bf16"
    for spelling in (name, f"__{name}"):
        overloaded(f"cuda.{module}.{spelling}", [signature], body)


def _register_arithmetic(half: dt.DType) -> None:
    add, fma = partial(_add, half), _op(Op.FMA, "++")
    for name in (*HALF_UNARY, "tanh_approx"):
        add(f"h{name}", (half,) * 2, _op(Op.MATH, name.removesuffix("_approx")))
    add("hneg", (half,) * 2, _op(Op.NEGATE))
    add("habs", (half,) * 2, _op(Op.ABSOLUTE))
    for name, op in _BINARY.items():
        add(f"h{name}", (half,) * 3, _op(op))
    for name, op in _ROUNDED.items():
        add(f"h{name}_rn", (half,) * 3, _op(op, "rn"))
        add(f"h{name}_sat", (half,) * 3, _then(_op(op, "rn"), "saturate"))
    for name in ("max_nan", "min_nan"):
        add(f"h{name}", (half,) * 3, _op(Op.MATH, name))
    add("hfma", (half,) * 4, fma)
    add("hfma_sat", (half,) * 4, _then(fma, "saturate"))
    add("hfma_relu", (half,) * 4, _then(fma, "relu"))


def _register_tests(half: dt.DType) -> None:
    add, pair = partial(_add, half), (dt.BOOL, half, half)
    ordered = {name: _op(Op.COMPARE, name) for name in ("eq", "lt", "le", "gt", "ge")}
    ordered["ne"] = _op(Op.MATH, "ordered_ne")
    for name, test in ordered.items():
        add(f"h{name}", pair, test)
        add(f"h{name}u", pair, _negated(ordered[_OPPOSITES.get(name, "ne")]))  # true for NaN
    add("hisnan", (dt.BOOL, half), _op(Op.MATH, "isnan"))
    add("hisinf", (dt.INT32, half), _op(Op.MATH, "sign_of_infinity"))


def _converted(mode: str, e: Emitter, target: Number, x: Value) -> Value:
    if target.dtype in dt.INTEGERS:
        return conversions.round_to_integer(e, x, mode, target.dtype)
    return conversions.round_to_float(e, x, mode, target.dtype)


def _register_conversions(half: dt.DType) -> None:
    def add(source: Any, target: Any, words: tuple[str, str], suffix: str, body: Body) -> None:
        names = _IN_C[source] + words[0] + _IN_C[target], source.name + words[1] + target.name
        for name in names:
            _add(half, name + suffix, (target, source), body)

    def add_rounded(source: Any, target: Any, mode: str = "") -> None:
        add(source, target, ("2", "_to_"), mode and f"_{mode}", partial(_converted, mode or "rn"))

    for source, target in ((dt.FLOAT32, half), (dt.FLOAT64, half), (half, dt.FLOAT32)):
        add_rounded(source, target)
    for mode in conversions.ROUNDINGS:
        add_rounded(dt.FLOAT32, half, mode)
        for whole in (*dt.SIGNED[1:], *dt.UNSIGNED[1:]):
            add_rounded(whole, half, mode)
            add_rounded(half, whole, mode)
    for byte in (dt.INT8, dt.UINT8):
        add(half, byte, ("2", "_to_"), "_rz", _op(Op.MATH, f"saturate_to_{byte}"))
    for bits in (dt.INT16, dt.UINT16):
        add(half, bits, ("_as_", "_as_"), "", _op(Op.BITCAST))
        add(bits, half, ("_as_", "_as_"), "", _op(Op.BITCAST))


for _half in dt.HALVES:
    _register_arithmetic(_half)
    _register_tests(_half)
    _register_conversions(_half)
