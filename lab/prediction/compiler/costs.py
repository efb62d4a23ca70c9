"""The instructions that Numba and NVIDIA's compilers emit for each operation, by pipe.

The counts were read from machine code for sm_90, along the path that ordinary operands take.
"""

import re

from lab.base import dtypes as dt
from lab.prediction.compiler.code import Cost, Node, split
from lab.sim.ir.opcodes import Op

# Numba keeps a `range` as 64-bit counters, and tests in each round whether any round is left.
RANGE_SETUP = Cost(integer=11, control=2, multiply=3)
UNROLLED_SETUP = Cost(integer=17, control=3, multiply=6)  # to deal with the rounds left over
RANGE_ROUND = Cost(integer=4.3, multiply=1.2)
RANGE_ITEM = Cost(integer=5.5, multiply=2)
NARROW_RANGE_ROUND = Cost(integer=2.5, multiply=2)  # with its item, if all bounds are int32
STEPPED_ITEM = Cost(integer=2, multiply=1)  # if the step is not 1, most of that is shared
RANGE_CHAIN = 4.4  # instructions of a round that each need the one before
# A short loop with a count known only at run time is unrolled: (most instructions, factor).
PARTIAL_UNROLLING = ((72, 4), (115, 2))
START = Cost(control=3)  # the stack pointer, a memory descriptor, and the exit
FLAT_INDEX = Cost(integer=1, multiply=1)
# Instructions under a condition: so many if predicate registers are left, and so many in any case.
MOST_PREDICATED, ALWAYS_PREDICATED = 15, 7
PREDICATES = 7
BRANCH = 1.0
RECONVERGENCE = 1.0  # after a branch that may part a warp

_WIDE_DIVISION = Cost(integer=17, special=1, conversion=2, control=5, multiply=17)
_NARROW_DIVISION = Cost(integer=8, special=1, conversion=2, multiply=9)
# By a power of two, in 32 and in 64 bits: it rounds towards zero, and then corrects negative ones.
_SIGNED_SHIFT = Cost(integer=5, multiply=1.5), Cost(integer=7.5, multiply=2.5)
_DIVIDE = Cost(float32=6, special=1, control=3), Cost(2, 3, 8, 1, control=3)
_POWER = Cost(14, 48, 0, 2, 2, control=4), Cost(45, 4, 95, 1, 2, 0, 14, 35)
_ROUND = Cost(conversion=1), Cost(conversion=1)
_SINE = Cost(8, 14, 0, 0, 2, control=3), Cost(16, 0, 17, 0, 2, 3, 4)
_LOGARITHM = Cost(7, 17, 0, 0, 1), Cost(22, 1, 29, 1, 0, 0, 5)
_EXPONENTIAL = Cost(1, 6.5, 0, 1), Cost(16, 2, 15, control=3)
_ARC = Cost(6, 18, 0, 1), Cost(24, 2, 30, 1, control=4)
_SMALL = Cost(float32=1), Cost(float64=1)
_OTHER = Cost(10, 26, 0, 2, 0, 0, 3), Cost(35, 3, 48, 2, 0, 0, 6)
# In float32, and in float64.
_FUNCTIONS = {
    "sqrt": (Cost(2, 4, 0, 1, control=3), Cost(4, 0, 8, 1, control=3)),
    "rsqrt": (Cost(1, 2, 0, 1), Cost(3, 0, 5, 1, control=3)),
    "rcp": _DIVIDE,
    "exp2": (Cost(1, 2, 0, 1), _EXPONENTIAL[1]),
    "tan": (Cost(8, 18, 0, 1, 2, control=3), _OTHER[1]),
    "tanh": (Cost(4, 11, 0, 2), Cost(22, 2, 24, 2, control=4)),
    "erf": (Cost(9, 13, 0, 1), _OTHER[1]),
    "hypot": (Cost(9, 10, 0, 1, control=3), Cost(16, 0, 14, 1)),
    **dict.fromkeys(("exp", "exp10"), _EXPONENTIAL),
    **dict.fromkeys(("log", "log2", "log10", "log1p"), _LOGARITHM),
    **dict.fromkeys(("sin", "cos"), _SINE),
    **dict.fromkeys(("asin", "acos", "atan", "sinh", "cosh", "expm1"), _ARC),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "round", "nearbyint"), _ROUND),
    **dict.fromkeys(("pow", "power", "lgamma", "gamma"), _POWER),
    **dict.fromkeys(("fabs", "absolute", "copysign", "degrees", "radians", "saturate"), _SMALL),
    **dict.fromkeys(("isnan", "isinf", "isfinite", "signbit", "fmin", "fmax"), _SMALL),
    **dict.fromkeys(("minimum", "maximum", "add", "subtract", "multiply", "square"), _SMALL),
    **dict.fromkeys(("sub", "mul", "fma", "convert", "relu"), _SMALL),
    "div": _DIVIDE,
}
_APPROXIMATE = Cost(float32=1, special=1)  # with fastmath=True, or one of libdevice's fast_*
_HAS_APPROXIMATION = ("sqrt", "rsqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos", "tanh")
_COMPLEX_PARTS = {Op.COMPLEX: 0, Op.PART: 0, Op.MULTIPLY: 4, Op.DIVIDE: 30, Op.ABSOLUTE: 20}


def plus(*costs: Cost) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))


def words(node: Node) -> int:
    """The 32-bit registers that a value takes."""
    if node.dtype is None or node.dtype.kind == "b":
        return 0
    if node.dtype.kind in "iu":
        return 2 if node.is_wide else 1
    return max(node.dtype.itemsize // 4, 1)


def cost_of(node: Node, fastmath: bool) -> Cost:
    if node.is_free:
        is_operand = node.place is not None and node.place.space == "constant"
        return Cost(control=float(is_operand))
    match node.kind:
        case "arithmetic":
            return _arithmetic(node, fastmath)
        case "wrap":
            return Cost(integer=4.5, multiply=1) if node.is_wide else Cost(integer=2)
        case "address":
            if not node.is_wide:
                return Cost(integer=0.7, multiply=0.3)
            return Cost(integer=2) if node.args[2].is_constant else Cost(multiply=4)
        case "argument":
            return Cost(control=0.7)
        case "register":
            is_global = node.detail[0] == "grid"
            return Cost(integer=1, control=3, multiply=1) if is_global else Cost(control=1)
        case "merge":
            is_carried = node.region.loop and node.region.loop.first == node.region.number
            return Cost() if is_carried else Cost(integer=words(node) / 2, multiply=words(node) / 4)
        case "load" | "store" | "atomic":
            assert node.place is not None
            if node.detail == "box":
                return Cost(control=12)
            is_second_half = node.place.is_background and node.kind == "store"
            return Cost(memory=float(node.place.nbytes > 0 and not is_second_half))
        case "exchange":
            if node.op is Op.SHUFFLE:
                return Cost(memory=max(node.dtype.itemsize // 4, 1), control=0.5)
            return Cost(integer=1, control=1)
        case "barrier" | "fence":
            return Cost(control=1)
        case "intrinsic":
            return Cost(control=1 if node.detail.spec.role == "arithmetic" else 4)
    return Cost()


def _arithmetic(node: Node, fastmath: bool) -> Cost:
    op, given = node.op, node.args[-1].dtype
    if op is Op.CONVERT:
        return _conversion(node, given, node.dtype)
    if op is Op.BITCAST:
        return Cost()
    if op is Op.SELECT:
        _, yes, no = node.args
        if node.dtype.kind in "iu" and not yes.is_constant and split(yes)[0] is split(no)[0]:
            return Cost(integer=0.5)  # the addition takes the condition as its carry
        return Cost(integer=words(node))  # a comparison can combine its result with another
    given = node.args[0].dtype
    if given.kind == "c" or op is Op.COMPLEX:
        count = _COMPLEX_PARTS.get(op, 90 if op in (Op.MATH, Op.POWER) else 2)  # type: ignore[arg-type]
        return Cost(float64=count) if given.itemsize == 16 else Cost(float32=count)
    if op is Op.PTX:
        return Cost(float32=1) if node.detail.flops else Cost(integer=0.5)
    if given.kind in "iub":
        return _on_integers(node)
    return _on_floats(node, given == dt.FLOAT64, fastmath)


def _conversion(node: Node, source: dt.DType, target: dt.DType) -> Cost:
    if source.kind in "iub" and target.kind in "iub":
        is_signed_widening = node.is_wide and source.itemsize < 8 and node.args[0].low < 0
        return Cost(integer=float(is_signed_widening or target.kind == "b" or source.kind == "b"))
    if {source, target} <= {dt.FLOAT32, *dt.HALVES}:
        return Cost(float32=1) if target == dt.FLOAT32 else Cost(integer=1)
    is_short = source.kind in "iu" and not node.args[0].is_wide
    if "b" in (source.kind, target.kind) or (is_short and target == dt.FLOAT32):
        return Cost(integer=1)
    return Cost() if target.kind == "c" else Cost(conversion=1)


def _on_integers(node: Node) -> Cost:
    op, first, last = node.op, node.args[0], node.args[-1]
    size = 2 if node.is_wide else 1
    known = abs(int(last.value)) if last.is_constant else None
    is_power_of_two = known is not None and not known & known - 1
    match op:
        case Op.COMPARE:
            return Cost(integer=2 if first.is_wide or last.is_wide else 1)
        case Op.MULTIPLY:
            is_full = node.is_wide and first.is_wide and not is_power_of_two
            return Cost(multiply=(3 if known else 4) if is_full else 1 + first.is_wide * (size - 1))
        case Op.ADD | Op.SUBTRACT:
            return Cost(integer=size * 0.6, multiply=size * 0.4)
        case Op.FLOOR_DIVIDE | Op.MODULO:
            if is_power_of_two:
                return Cost(integer=size) if first.low >= 0 else _SIGNED_SHIFT[node.is_wide]
            if known is not None:
                return Cost(integer=8 if first.low < 0 else 1, multiply=11 if first.is_wide else 2)
            return _WIDE_DIVISION if first.is_wide or last.is_wide else _NARROW_DIVISION
        case Op.MINIMUM | Op.MAXIMUM | Op.ABSOLUTE:
            return Cost(integer=4 if first.is_wide or last.is_wide else 1)
        case Op.POWER:
            return Cost(multiply=4 * (known.bit_length() - 1 if known else 8))
        case Op.BITS:
            return Cost(integer=size - 1, conversion=1 + first.is_wide)
    return Cost(integer=size)


def _on_floats(node: Node, is_double: bool, fastmath: bool) -> Cost:
    op, last = node.op, node.args[-1]
    is_rough = fastmath and not is_double
    match op:
        case Op.NEGATE | Op.ABSOLUTE:
            return Cost()  # the instruction that uses it does it
        case Op.COMPARE:
            return Cost(float64=1) if is_double else Cost(integer=1)
        case Op.MINIMUM | Op.MAXIMUM:
            return Cost(integer=4, float64=1) if is_double else Cost(integer=1)
        case Op.DIVIDE:
            if last.is_constant and _is_power_of_two(float(last.value)):
                return _SMALL[is_double]
            return _APPROXIMATE if is_rough else _DIVIDE[is_double]
        case Op.FLOOR_DIVIDE | Op.MODULO:
            return plus(_DIVIDE[is_double], _OTHER[is_double])
        case Op.POWER:
            if last.is_constant and float(last.value) in (2, 3, 4):
                return _SMALL[is_double] if last.value == 2 else plus(*[_SMALL[is_double]] * 2)
            if last.dtype.kind in "iu":
                return plus(Cost(integer=44, control=10), *[_SMALL[is_double]] * 10)
            return plus(_APPROXIMATE, _APPROXIMATE) if is_rough else _POWER[is_double]
        case Op.MATH | Op.UFUNC:
            name = str(getattr(node.detail, "__name__", node.detail)).replace("arc", "a")
            name = re.sub(r"_r[duz]$", "", name)  # an instruction can round in any direction
            if name.startswith("fast_") or (is_rough and name in _HAS_APPROXIMATION):
                return _APPROXIMATE
            return _FUNCTIONS.get(name, _OTHER)[is_double]
    return _SMALL[is_double]


def _is_power_of_two(number: float) -> bool:
    return abs(number).hex().startswith("0x1.0000000000000p")
