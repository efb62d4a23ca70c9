"""What the front end adds to a kernel for the simulator's own use."""

from lab.base.dtypes import HALVES
from lab.sim.errors import Refusal
from lab.sim.frontend import registry
from lab.sim.frontend.emitter import TAKE_OPTIONALS, Emitter, Value
from lab.sim.frontend.registry import primitive
from lab.sim.ir.opcodes import Op
from lab.sim.ir.sites import Remark
from lab.sim.ir.types import BOOL, NONE, Method, Number, Static


@primitive
def statement(e: Emitter) -> Value:
    return e.op(Op.STATEMENT, NONE)


@primitive
def assigned(e: Emitter, value: Value) -> Value:
    return e.op(Op.ASSIGNED, NONE, value)


@primitive
def check_assigned(e: Emitter, flag: Value) -> Value:
    return e.op(Op.CHECK_ASSIGNED, NONE, flag)


@primitive
def refused(e: Emitter) -> Value:
    """For the reason that its site names. Like Numba, it is silent where a constant prunes it."""
    raise Refusal(e.site.name)


@primitive
def divides_by_zero(e: Emitter, dividend: Value, divisor: Value) -> Value:
    """Division in 16 bits is left to CUDA's own functions, which never raise."""
    numbers = [value.type.dtype for value in (dividend, divisor) if isinstance(value.type, Number)]
    if len(numbers) < 2 or set(numbers) <= set(HALVES):
        return e.constant(False)
    return e.op(Op.COMPARE, BOOL, divisor, e.zero(Number(numbers[1])), attribute="eq")


@primitive
def dropped_keyword(e: Emitter) -> Value:
    """When Numba inlines a function that the kernel defines, it loses keywords without a word."""
    message = f"Numba ignores `{e.site.name}=` in a call to a function that the kernel defines."
    e.remark(
        Remark(
            "ignored-keyword",
            message,
            "Pass it by position, or make the function a device function.",
        )
    )
    return e.static(None)


@primitive
def unused_name(e: Emitter, value: Value) -> Value:
    """A statement that is only a name, such as `cuda.syncthreads`."""
    named = value.type.value if isinstance(value.type, Static) else None
    if isinstance(value.type, Method) or callable(named) or registry.rule_for(named):
        message = f"`{e.site.name}` is named here but not called, so this line does nothing."
        e.remark(Remark("missing-call", message, f"Add the brackets: `{e.site.name}()`."))
    return value


TAKE_OPTIONALS += [assigned, unused_name]
