"""What each arithmetic opcode computes, in NumPy. Constant folding and the executor both use it."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.sim.ir.opcodes import Category, Op, Operation
from lab.sim.numerics import arithmetic, directed, functions
from lab.sim.numerics.conversions import converter

_ON_ANY_TYPE: dict[Op, Callable[..., Any]] = {
    Op.TUPLE: lambda *values: values,
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.FLOOR_DIVIDE: arithmetic.floor_divide,
    Op.MODULO: operator.mod,
    Op.POWER: arithmetic.power,
    Op.NEGATE: operator.neg,
    Op.ABSOLUTE: abs,
    Op.MINIMUM: np.fmin,
    Op.MAXIMUM: np.fmax,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHIFT_LEFT: operator.lshift,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.SELECT: arithmetic.choose,
    Op.PICK: arithmetic.pick,
    Op.COMPLEX: arithmetic.make_complex,
}
_ON_FLOATS: dict[Op, Callable[..., Any]] = {
    Op.FLOOR_DIVIDE: lambda x, y: arithmetic.float_divmod(x, y)[0],
    Op.MODULO: lambda x, y: arithmetic.float_divmod(x, y)[1],
}
_ON_COMPLEXES: dict[Op, Callable[..., Any]] = {
    Op.MULTIPLY: arithmetic.complex_multiply,
    Op.DIVIDE: arithmetic.complex_divide,
    Op.POWER: np.power,
}


def has_meaning(operation: Operation) -> bool:
    """Whether its result follows from its operands' values alone."""
    is_arithmetic = operation.op.category is Category.ARITHMETIC and operation.is_pure
    return is_arithmetic or operation.op in (Op.TUPLE, Op.ITEM)


def meaning(operation: Operation) -> Callable[..., Any]:
    op, detail, dtype = operation.op, operation.attribute, operation.dtype
    given: Any = getattr(operation.operands[0], "dtype", None) if operation.operands else None
    match op:
        case Op.ITEM:
            return operator.itemgetter(detail)
        case Op.CONVERT:
            return converter(given, dtype)
        case Op.BITCAST:
            return operator.methodcaller("view", dtype)
        case Op.COMPARE:
            return getattr(operator, detail)
        case Op.PART:
            return operator.attrgetter(detail)
        case Op.FMA:
            fma = arithmetic.fused_multiply_add(dtype)
            return fma if detail == "++" else partial(_signed, fma, detail)
        case Op.MATH:
            table = functions.OF_COMPLEXES if given.kind == "c" else functions.OF_REALS
            return directed.meaning(detail, dtype) or table[detail]
        case Op.BITS:
            return lambda *values: functions.OF_INTEGERS[detail](*values).astype(dtype)
        case Op.UFUNC:
            rounds = dtype == dt.FLOAT32 == given and detail is not np.nextafter
            return arithmetic.in_float64(detail) if rounds else detail
        case Op.PTX:
            return detail.meaning
    special = {"f": _ON_FLOATS, "c": _ON_COMPLEXES}.get(getattr(dtype, "kind", ""), {})
    return special.get(op) or _ON_ANY_TYPE[op]


def _signed(fma: Callable[..., Any], signs: str, a: Any, b: Any, c: Any) -> Any:
    return fma(-a if signs[0] == "-" else a, b, -c if signs[1] == "-" else c)
