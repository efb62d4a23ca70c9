"""Python's operators on numbers, typed as Numba types them: integers widen to 64 bits."""

import operator
from itertools import product
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library.overloads import (
    REALS,
    WIDE,
    Signatures,
    alike,
    choose,
    mismatch,
    overloaded,
)
from lab.sim.frontend.registry import Rule, rule
from lab.sim.ir import types
from lab.sim.ir.opcodes import Op
from lab.sim.ir.types import BOOL, Array, Compound, Number, Static, Tuple

_INTEGER_PAIRS = [
    (dt.UINT64 if a == b == dt.UINT64 else dt.INT64, a, b) for a, b in product(WIDE, WIDE)
]
_REAL_ARITHMETIC = _INTEGER_PAIRS + alike(REALS, 2)
_FRACTIONAL = alike((*REALS, *dt.COMPLEXES, *dt.HALVES), 2)
_ARITHMETIC = _INTEGER_PAIRS + _FRACTIONAL
_DIVISION = [(dt.FLOAT64, a, b) for _, a, b in _INTEGER_PAIRS] + _FRACTIONAL
_BITWISE = alike([dt.BOOL], 2) + _INTEGER_PAIRS
_WIDENED = [(dt.INT64 if t in dt.SIGNED else dt.UINT64, t) for t in dt.INTEGERS]
_SHIFTS = [(*pair, amount) for pair in _WIDENED for amount in WIDE[::-1]]
_POWERS = [
    *_INTEGER_PAIRS,
    *((base, base, exponent) for base in REALS for exponent in (dt.INT32, *WIDE)),
    *alike((*REALS, *dt.COMPLEXES), 2),
]
_ORDERED = [(dt.BOOL, t, t) for t in (dt.BOOL, *dt.INTEGERS, *REALS, *dt.HALVES)]
_EQUATABLE = _ORDERED + [(dt.BOOL, t, t) for t in dt.COMPLEXES]


def _choose(symbol: str, signatures: Signatures, *values: Value, unsafe: bool) -> list[Number]:
    if any(isinstance(value.type, Array) for value in values):
        reason = mismatch(f"`{symbol}`", *values)
        raise Refusal(f"{reason}: its result would need an allocation; loop over the elements")
    return choose(f"`{symbol}`", signatures, *values, unsafe=unsafe)


def _binary(symbol: str, op: Op, signatures: Signatures, unsafe: bool = True) -> Rule:
    """Both operands are converted to the result's type."""

    def resolve(e: Emitter, a: Value, b: Value) -> Value:
        if op is Op.ADD and isinstance(a.type, Tuple) and isinstance(b.type, Tuple):
            return e.pack(item.unsure("join") for item in e.items(a) + e.items(b))
        result, *_ = _choose(symbol, signatures, a, b, unsafe=unsafe)
        return e.op(op, result, e.convert(a, result), e.convert(b, result))

    return resolve


rule(operator.add)(_binary("+", Op.ADD, _ARITHMETIC))
rule(operator.sub)(_binary("-", Op.SUBTRACT, _ARITHMETIC))
rule(operator.mul)(_binary("*", Op.MULTIPLY, _ARITHMETIC))
rule(operator.truediv)(_binary("/", Op.DIVIDE, _DIVISION))
rule(operator.floordiv)(_binary("//", Op.FLOOR_DIVIDE, _REAL_ARITHMETIC))
rule(operator.mod)(_binary("%", Op.MODULO, _REAL_ARITHMETIC))
rule(operator.and_)(_binary("&", Op.AND, _BITWISE, unsafe=False))
rule(operator.or_)(_binary("|", Op.OR, _BITWISE, unsafe=False))
rule(operator.xor)(_binary("^", Op.XOR, _BITWISE, unsafe=False))
rule(operator.lshift)(_binary("<<", Op.SHIFT_LEFT, _SHIFTS, unsafe=False))
rule(operator.rshift)(_binary(">>", Op.SHIFT_RIGHT, _SHIFTS, unsafe=False))
overloaded(
    divmod,
    alike((*WIDE, *REALS), 2),
    lambda e, *given: e.pack([e.op(Op.FLOOR_DIVIDE, *given), e.op(Op.MODULO, *given)]),
)


@rule(operator.pow, pow)
def power(e: Emitter, a: Value, b: Value) -> Value:
    result, _, exponent = _choose("**", _POWERS, a, b, unsafe=True)
    base = e.convert(a, result)
    if not types.is_integer(exponent):
        return e.op(Op.POWER, result, base, e.convert(b, result))
    if not 2 <= (b.type.literal or 0) <= 64:
        return e.op(Op.POWER, result, base, e.convert(b, exponent))

    def multiplied_out(n: int) -> Value:
        if n == 1:
            return base
        top = 1 << n.bit_length() - 1
        if n == top:
            return e.op(Op.MULTIPLY, result, *[multiplied_out(n // 2)] * 2)
        return e.op(Op.MULTIPLY, result, multiplied_out(n - top), multiplied_out(top))

    return multiplied_out(b.type.literal)


def _unary(symbol: str, op: Op | None, signatures: Signatures) -> Rule:
    def resolve(e: Emitter, a: Value) -> Value:
        result, operand = _choose(symbol, signatures, a, unsafe=False)
        # A small integer is negated or inverted at its own width, and only then widened.
        value = e.convert(a, operand)
        return e.convert(e.op(op, operand, value) if op else value, result)

    return resolve


_SIGNS = [(dt.INT64, dt.INT64), *_WIDENED, *alike((*dt.FLOATS, *dt.COMPLEXES), 1)]
rule(operator.neg)(_unary("-", Op.NEGATE, _SIGNS))
rule(operator.pos)(_unary("+", None, _SIGNS))
rule(operator.invert)(_unary("~", Op.NOT, alike([dt.BOOL], 1) + _WIDENED))


def _comparison(symbol: str, function: Any, signatures: Signatures) -> None:
    @rule(function)
    def resolve(e: Emitter, a: Value, b: Value) -> Value:
        match a.type, b.type:
            case Number(_, x, True), Number(_, y, True):
                return e.constant(bool(function(x, y))).unsure(a.type.origin or b.type.origin)
            case Tuple(xs), Tuple(ys):
                # The first pair of items that differ decides; failing that, the lengths do.
                result = e.known(BOOL, np.bool_(function(len(xs), len(ys))))
                for pair in reversed(list(zip(e.items(a), e.items(b), strict=False))):
                    result = e.op(
                        Op.SELECT, BOOL, e.call(operator.eq, *pair), result, resolve(e, *pair)
                    )
                return result
            case (Static(), _) | (_, Static()) if signatures is _EQUATABLE:
                is_dtype = isinstance(getattr(a.type, "value", None), np.dtype)
                return e.constant(function(a.type, b.type)).unsure("dtype" if is_dtype else "")
        _, operand, _ = _choose(symbol, signatures, a, b, unsafe=True)
        operands = e.convert(a, operand), e.convert(b, operand)
        return e.op(Op.COMPARE, BOOL, *operands, attribute=function.__name__)


_comparison("<", operator.lt, _ORDERED)
_comparison("<=", operator.le, _ORDERED)
_comparison(">", operator.gt, _ORDERED)
_comparison(">=", operator.ge, _ORDERED)
_comparison("==", operator.eq, _EQUATABLE)
_comparison("!=", operator.ne, _EQUATABLE)


@rule(operator.is_)
def identical(e: Emitter, a: Value, b: Value) -> Value:
    x, y = a.type, b.type
    if isinstance(x, Number) and isinstance(y, Number) and x.dtype == y.dtype:
        if x.dtype == dt.BOOL and x.decides_branches and y.decides_branches:
            return e.call(operator.eq, a, b)
        return e.op(Op.COMPARE, BOOL, a, b, attribute="eq")
    if types.is_optional(x) or types.is_optional(y):
        if types.NONE not in (x, y):
            raise mismatch("`is`", a, b)
        return e.op(Op.NOT, BOOL, e.item(b if x == types.NONE else a, 0))
    if types.refers_to_memory(x) and types.refers_to_memory(y):
        raise mismatch("`is`", a, b)
    return e.constant(x == y)


@rule(bool)
def truth(e: Emitter, value: Value) -> Value:
    match value.type:
        case Number(_, known, True):
            return e.constant(bool(known)).unsure(value.type.origin)
        case Number():
            return e.convert(value, BOOL)
        case Tuple(items) | Static(None | str() as items):
            return e.constant(bool(items))
        case Compound(types.Optional):
            return e.op(Op.AND, BOOL, e.item(value, 0), truth(e, e.item(value, 1)))
    raise mismatch("a condition", value)


@rule(operator.not_)
def negation(e: Emitter, value: Value) -> Value:
    holds = truth(e, value)
    if holds.type.decides_branches:
        return e.constant(not holds.type.literal).unsure(holds.type.origin)
    return e.op(Op.NOT, BOOL, holds)


rule(operator.is_not)(lambda e, a, b: negation(e, identical(e, a, b)))
