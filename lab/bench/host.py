"""What a repeated call costs the host, beside PyTorch's own call on the same tensors."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from operator import iadd
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import lab
from lab.base import dtypes as dt
from lab.gpu import driver
from lab.gpu.array import GpuArray, view_of

_CALLS, _ROUNDS = 100, 15  # so few calls that the GPU's queue never fills and holds the host up
_OPERAND_SETS = 4
METHOD = (
    f"Microseconds of the host's time for one call: the median of {_ROUNDS} rounds of {_CALLS}, "
    f"on {_OPERAND_SETS} sets of operands in turn, with a new result each time"
)


class HostCase(NamedTuple):
    name: str
    dtype: dt.DType
    shapes: tuple[tuple[int, ...], ...]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]  # it works on NumPy arrays too, which gives the reference


class HostCost(NamedTuple):
    """Microseconds for the lab with its own arrays and with tensors, and for PyTorch."""

    name: str
    own_arrays: float
    tensors: float | None = None
    pytorch: float | None = None


def cases(seed: int) -> Iterator[HostCase]:
    random = np.random.default_rng(seed)
    for dtype in (dt.FLOAT32, *dt.HALVES):
        m, k, n = (int(side) for side in 64 * random.integers(2, 17, 3))
        for shapes in (((m, k), (k, n)), ((1, k), (k, n)), ((4, m + 3, k + 5), (4, k + 5, n + 1))):
            yield HostCase("matmul", dtype, shapes, lab.matmul, lambda a, b: a @ b)
        x = ((m, n),)
        yield HostCase("sum", dtype, x, lambda x: lab.reduce(x, "sum"), lambda x: x.sum())
        for op, axis in (("mean", 0), ("argmax", 1), ("var", 1)):
            ours = partial(_reduce, op, axis)
            yield HostCase(f"{op} over axis {axis}", dtype, x, ours, partial(_method, op, axis))
        less = lambda a, b: lab.compare(a, b, "lt")  # noqa: E731
        for shapes in (((m, n), (m, n)), ((m, 1), (1, n))):
            yield HostCase("a < b", dtype, shapes, less, lambda a, b: a < b)
        yield HostCase("a < 0.5", dtype, x, lambda a: lab.compare(a, 0.5, "lt"), lambda a: a < 0.5)
        yield HostCase("isclose", dtype, 2 * x, lab.isclose, _isclose)
        yield HostCase("a += b", dtype, 2 * x, lab.add_assign, iadd)
    for dtype in (dt.FLOAT64, dt.INT64):  # a value and its index take several launches
        yield HostCase("argmax", dtype, x, partial(lab.reduce, op="argmax"), lambda x: x.argmax())


def _isclose(a: Any, b: Any) -> Any:
    return np.isclose(a, b) if isinstance(a, np.ndarray) else a.isclose(b)


def _reduce(op: str, axis: int, x: Any) -> Any:
    return lab.reduce(x, op, axis=axis)


def _method(op: str, axis: int, x: Any) -> Any:
    return getattr(x, op)(axis)


def _microseconds(function: Callable[..., Any], sets: list[list[Any]]) -> float:
    calls = sets * (_CALLS // len(sets))
    driver.synchronize()
    function(*sets[-1])  # wakes the driver, and refills the pool that the wait has shrunk
    started = time.perf_counter()
    for operands in calls:
        function(*operands)
    return 1e6 * (time.perf_counter() - started) / len(calls)


def checked_operands(case: HostCase, torch: Any) -> tuple[list[list[Any]], list[list[Any]]]:
    """Sets of GpuArrays and of tensors, on each of which the call has given the right result."""
    random, own, tensors = np.random.default_rng(0), [], []
    for _ in range(_OPERAND_SETS):
        arrays = [random.integers(-2, 3, shape).astype(case.dtype) for shape in case.shapes]
        wanted = case.theirs(*(array.astype(np.float64) for array in arrays))
        own.append([lab.to_gpu(array) for array in arrays])
        if torch:
            tensors.append([torch.from_dlpack(lab.to_gpu(array)).clone() for array in arrays])
        for operands in (own[-1], *tensors[-1:]):
            got = np.asarray(GpuArray(view_of(case.ours(*operands))), np.float64)
            np.testing.assert_allclose(got, wanted, rtol=2**-7, atol=1e-6, err_msg=case.name)
    return own, tensors


def cost_of(case: HostCase, own: list[list[Any]], tensors: list[list[Any]]) -> HostCost:
    name = f"{case.name}, {case.dtype} {' '.join('x'.join(map(str, s)) for s in case.shapes)}"
    entrants = [(case.ours, own), *[(case.ours, tensors), (case.theirs, tensors)] * bool(tensors)]
    rounds = [[_microseconds(*entrant) for entrant in entrants] for _ in range(_ROUNDS)]
    return HostCost(name, *map(median, zip(*rounds, strict=True)))


def run(seed: int = 0) -> list[HostCost]:
    torch = import_module("torch") if find_spec("torch") else None
    torch = torch if torch and torch.cuda.is_available() else None
    print(f"{driver.device().name}. {METHOD}.")
    print(f"{'call':<48}{'GpuArray':>9}{'tensors':>9}{'PyTorch':>9}{'ratio':>7}")
    costs = []
    for case in cases(seed):
        costs.append(cost := cost_of(case, *checked_operands(case, torch)))
        line = f"{cost.name:<48}{cost.own_arrays:>9.1f}"
        if cost.tensors and cost.pytorch:
            line += f"{cost.tensors:>9.1f}{cost.pytorch:>9.1f}{cost.tensors / cost.pytorch:>7.1f}"
        print(line, flush=True)
    ratios = [cost.tensors / cost.pytorch for cost in costs if cost.tensors and cost.pytorch]
    peer = f"{max(ratios):.1f} times PyTorch's with tensors" if ratios else "PyTorch is missing"
    print(f"At worst {max(cost.own_arrays for cost in costs):.1f} with GpuArray, and {peer}.")
    return costs
