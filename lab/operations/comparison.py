"""`lab.compare`, `lab.isclose`, `lab.allclose` and `lab.add_assign`."""

from math import prod
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.choices import check_choice
from lab.base.views import View, fewest_axes
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels import elementwise
from lab.kernels.comparison import LADDER, OPERATORS, Comparison, Strided
from lab.kernels.helpers.positions import Layout
from lab.kernels.rung import Launch
from lab.operations.backends import Backend
from lab.operations.call import AnyArray, Call, Choice, broadcast_shape
from lab.operations.flat import flat_memory
from lab.operations.reduction import reduce_view
from lab.operations.replay import replayed


@replayed()
def compare(
    a: Any,
    b: Any,
    op: str,
    *,
    kernel: str = "auto",
    backend: str | Backend = "auto",
    out: Any = None,
    **tuning: Any,
) -> Any:
    """`a < b` and so on, in a kernel, for `op` in eq, ne, lt, le, gt and ge."""
    return run(Call(backend, tuning), a, b, op, kernel, out)


def run(call: Call, a: Any, b: Any, op: str, kernel: str, out: Any) -> Any:
    check_choice("operation", op, OPERATORS)
    a, b = _comparable(call, a, b)
    shape = broadcast_shape(a=a, b=b)
    call.expect_result(out, shape, dt.BOOL)
    call.backend.expect(4 * prod(shape), f"a comparison of {prod(shape):,} elements")
    inputs = [x if isinstance(x, np.ndarray) and not x.ndim else call.put(x) for x in (a, b)]
    result = call.output(*(x for x in inputs if isinstance(x, View)))
    problem = problem_of(op, inputs, result, call.target)
    rung, settings = LADDER.select(kernel, problem, call.tuning)
    if result.size:
        launch = rung.plan(problem, **settings)
        call.choice = Choice(rung, settings, (launch,))
        call.backend.launch(launch, _arguments(call, problem, launch, inputs, result))
    return call.finish(result)


def problem_of(op: str, inputs: list[AnyArray], result: View, target: dict[str, Any]) -> Comparison:
    """An input that is not a View is a single number, still on the host."""
    views = [x.broadcast(result.shape) if isinstance(x, View) else None for x in inputs]
    flags, *merged = fewest_axes([result, *filter(None, views)])
    wide = [view for view in merged if any(view.strides)]
    left, right = (view is None or view.size == 1 or not any(view.strides) for view in views)
    return Comparison(
        dtype=inputs[0].dtype,
        other=inputs[1].dtype,
        op=op,
        shape=flags.shape,
        packed=flags.ndim == 1 and all(view.has_aligned_rows(VECTOR_BYTES) for view in wide),
        scalars=(left, right),
        layouts=tuple(_layout(view) if view else None for view in views),
        **target,
    )


def _layout(view: View) -> Layout:
    _, start, strides = flat_memory(view)
    return Layout.of(start, zip(view.shape, strides, strict=True))


def _arguments(
    call: Call, problem: Comparison, launch: Launch, inputs: list[AnyArray], result: View
) -> tuple[Any, ...]:
    if isinstance(launch, Strided):
        operands = [
            flat_memory(x)[0] if isinstance(x, View) else x.astype(dt.register_type(x.dtype))[()]
            for x in (*inputs, result)
        ]
        return (*operands, *problem.routes, *launch.numbers)
    flags, left, right = fewest_axes(
        [result, *(call.put(x).broadcast(result.shape) for x in inputs)]
    )
    if launch.width and not problem.packed:
        return (
            _flat(call, left, 0 if problem.scalars[0] else launch.width),
            _flat(call, right, 0 if problem.scalars[1] else launch.width),
            _flat(call, flags, 0),
        )
    return left, right, flags


def _flat(call: Call, view: View, width: int) -> View:
    return call.aligned(call.regrouped(view, view.ndim), width)


def _is_weak(value: Any) -> bool:
    """NumPy lets the other operand decide the type of a Python number."""
    return type(value) in (int, float)


def _rank(number: int | float) -> int:
    return -1 if isinstance(number, float) else number.bit_length()


def _comparable(call: Call, a: Any, b: Any) -> tuple[AnyArray, AnyArray]:
    # Of two Python numbers, a float decides the type, or else the smaller integer.
    if _is_weak(b) and not (_is_weak(a) and _rank(b) < _rank(a)):
        a = call.operand(a, "a")
        return a, _compared_with(b, a.dtype)
    b = call.operand(b, "b")
    return _compared_with(a, b.dtype) if _is_weak(a) else call.operand(a, "a"), b


def _compared_with(number: int | float, dtype: dt.DType) -> np.ndarray:
    common = np.less.resolve_dtypes((dtype, type(number), None))[1]
    if common.kind in "iu" and not np.iinfo(common).min <= number <= np.iinfo(common).max:
        return np.array(np.inf if number > 0 else -np.inf)  # beyond every element, as it is
    return _as_array(number, common)


def _as_array(number: int | float, dtype: dt.DType) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(float(number) if dtype in dt.FLOATS else number, dtype)


@replayed()
def isclose(
    a: Any,
    b: Any,
    *,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
    backend: str | Backend = "auto",
    **simulator_options: Any,
) -> Any:
    """`np.isclose`, in a kernel."""
    call = _untuned(backend, simulator_options)
    return call.finish(_close(call, {"a": a, "b": b, "rtol": rtol, "atol": atol}, equal_nan))


def allclose(
    a: Any,
    b: Any,
    *,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
    backend: str | Backend = "auto",
    **simulator_options: Any,
) -> bool:
    """`np.allclose`, in kernels."""
    verdict = _all_close(a, b, rtol, atol, equal_nan, backend=backend, **simulator_options)
    return bool(np.asarray(verdict))


@replayed()
def _all_close(
    a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool, /, backend: str | Backend, **options: Any
) -> Any:
    call = _untuned(backend, options)
    flags = _close(call, {"a": a, "b": b, "rtol": rtol, "atol": atol}, equal_nan)
    call.expect_result(None, (), dt.BOOL)
    return call.finish(reduce_view(call, flags, "all"))


def _untuned(backend: str | Backend, options: dict[str, Any]) -> Call:
    call = Call(backend, options)
    if call.tuning:
        raise TypeError(
            f"unknown arguments: {', '.join(call.tuning)}; the simulator takes cc and limit"
        )
    return call


def _close(call: Call, given: dict[str, Any], equal_nan: bool) -> View:
    if type(given["b"]) is int:
        given["b"] = float(given["b"])
    arrays = {name: call.operand(v, name) for name, v in given.items() if not _is_weak(v)}
    # NumPy's own formula, on empty arrays, says which type each side is computed in.
    x, y, rtol, atol = (
        np.empty(0, arrays[name].dtype) if name in arrays else given[name] for name in given
    )
    y = y if _is_weak(y) else y.astype(np.result_type(y, 1.0))
    with np.errstate(all="ignore"):
        gap, allowed = np.asarray(x - y).dtype, atol + rtol * abs(y)
    if _is_weak(allowed):  # a tolerance made of Python numbers alone takes the gap's type
        given |= {"rtol": 0.0, "atol": allowed}
    allowed = gap if _is_weak(allowed) else allowed.dtype
    for name, dtype in zip(given, (gap, gap, allowed, allowed), strict=True):
        arrays[name] = arrays.pop(name) if name in arrays else _as_array(given[name], dtype)
    shape = broadcast_shape(**arrays)
    call.expect_result(None, shape, dt.BOOL)
    call.backend.expect(20 * prod(shape), f"isclose of {prod(shape):,} elements")
    views = [call.put(array) for array in arrays.values()]
    compute = elementwise.is_close(tuple(v.dtype for v in views), gap, allowed, bool(equal_nan))
    return call.map(compute, call.output(), *views)


@replayed(writes=(0, "a"))
def add_assign(a: Any, b: Any, *, backend: str | Backend = "auto", **simulator_options: Any) -> Any:
    """`a += b`, in a kernel, as if b were read before a is written. Returns a."""
    call = _untuned(backend, simulator_options)
    target = call.operand(a, "a")
    other = None if _is_weak(b) else call.operand(b, "b")
    kind = type(b) if other is None else other.dtype
    *_, common = np.add.resolve_dtypes((target.dtype, kind, None))
    other = _as_array(b, common) if other is None else other
    if not np.can_cast(common, target.dtype, "same_kind"):
        raise TypeError(
            f"a + b is {common}, which NumPy's 'same_kind' rule does not cast to a's {target.dtype}"
        )
    call.expect_result(a, broadcast_shape(a=target, b=other), target.dtype, name="a")
    call.backend.expect(4 * target.size, f"an addition of {target.size:,} elements")
    left, right = call.put(target), call.put(other)
    result = call.output(left, right, in_place=left)
    return call.finish(
        call.map(elementwise.add(left.dtype, right.dtype, common), result, left, right)
    )
