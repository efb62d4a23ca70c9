"""`kernel="auto"` beside PyTorch, on shapes that are drawn by class from a seed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import prod
from statistics import geometric_mean
from typing import Any

import ml_dtypes
import numpy as np

import lab
from lab.bench import array_shapes, compiling, matmul_shapes
from lab.bench.array_shapes import Shape
from lab.gpu import driver
from lab.gpu.timing import time_on_gpu
from lab.kernels.comparison import OPERATORS
from lab.operations.inputs import dtype_named
from lab.operations.trial import WrongResultError

DTYPES = ("float32", "float16", "bfloat16")
_DRAWS = 8  # of each class, in each dtype
_SCALAR = 0.25
# Sums may stray by this share of their usual size, beyond one rounding. That is less than one term.
_STRAY = {"float32": 1e-4, "float16": 1e-3, "bfloat16": 1e-3}


@dataclass(frozen=True)
class DrawnCall:
    group: str
    op: str
    dtype: str
    shapes: tuple[Shape, ...]
    transposed: str = ""
    axes: Shape = ()

    def __str__(self) -> str:
        marks = [".T" * (name in self.transposed) for name in "ab"]
        shapes = ("x".join(map(str, shape)) or "scalar" for shape in self.shapes)
        over = f" over {self.axes}" if self.axes else ""
        return f"{self.op} {self.dtype} {', '.join(map(str.__add__, shapes, marks))}{over}"

    def operands(self, make: Callable[[Shape], Any]) -> Iterator[Any]:
        for name, shape in zip("ab", self.shapes, strict=False):
            if name in self.transposed:
                yield make((*shape[:-2], shape[-1], shape[-2])).swapaxes(-1, -2)
            else:
                yield make(shape) if shape else _SCALAR

    def ours(self, operands: list[Any], backend: Any = "gpu") -> Any:
        if self.op == "matmul":
            return lab.matmul(*operands, backend=backend)
        if self.op in OPERATORS:
            return lab.compare(operands[0], operands[1], self.op, backend=backend)
        return lab.reduce(operands[0], self.op, axis=self._axis, backend=backend)

    def theirs(self, operands: list[Any]) -> Any:
        if not self.axes:
            return getattr(operands[0], self.op)(operands[1])
        method = getattr(operands[0], {"max": "amax", "min": "amin"}.get(self.op, self.op))
        return method(self._axis, correction=0) if self.op == "var" else method(self._axis)

    def plan(self, backend: Any) -> None:
        self.ours(list(self.operands(partial(np.empty, dtype=dtype_named(self.dtype)))), backend)

    def is_right(self, got: Any, wanted: Any) -> bool:
        """`wanted` was computed in float64."""
        terms = prod(self.shapes[0][axis] for axis in self.axes or (-1,))
        usual = terms ** {"matmul": 0.5, "sum": 0.5, "mean": -0.5}.get(self.op, 0)
        is_rounded = self.op in ("matmul", "sum", "mean", "var")
        rounding = float(ml_dtypes.finfo(dtype_named(self.dtype)).eps) * abs(wanted)
        allowed = (rounding + _STRAY[self.dtype] * usual) * is_rounded
        return got.shape == wanted.shape and bool((abs(got - wanted) <= allowed).all())

    @property
    def _axis(self) -> int | Shape:
        return self.axes[0] if len(self.axes) == 1 else self.axes


def cases(seed: int) -> Iterator[DrawnCall]:
    rng = np.random.default_rng(seed)
    for dtype in DTYPES * _DRAWS:
        for group, draw in matmul_shapes.CLASSES.items():
            batch, m, k, n, transposed = draw(rng)
            shapes = tuple((batch, *size) if batch > 1 else size for size in ((m, k), (k, n)))
            yield DrawnCall(group, "matmul", dtype, shapes, transposed)
        op, shape, axes = array_shapes.reductions(rng)
        yield DrawnCall("Reductions", op, dtype, (shape,), axes=axes)
        op, *both = array_shapes.comparisons(rng)
        yield DrawnCall("Comparisons", op, dtype, tuple(both))


def _microseconds(case: DrawnCall, torch: Any) -> tuple[float, float]:
    """Ours and PyTorch's, once our result is known to be right."""

    def random(shape: Shape) -> Any:
        values = torch.randn(shape, device="cuda")
        if case.op == "prod":  # of a million other factors, the roundings would hide a lost one
            values = torch.ones_like(values).copysign(values)
        return values.to(getattr(torch, case.dtype))

    operands = list(case.operands(random))
    wanted = case.theirs([x.double() if torch.is_tensor(x) else x for x in operands]).double()
    if not case.is_right(torch.from_dlpack(case.ours(operands)).double(), wanted):
        raise WrongResultError(f"{case} differs from PyTorch's result in float64")
    ours, theirs = (time_on_gpu(partial(work, operands)) for work in (case.ours, case.theirs))
    return 1e6 * ours.median, 1e6 * theirs.median


def summary(ratios: dict[DrawnCall, float]) -> Iterator[str]:
    groups = defaultdict(list)
    for case in ratios:
        groups[case.group].append(case)
    yield f"{'class':<22}{''.join(f'{dtype:>10}' for dtype in DTYPES)}{'all':>7}  worst"
    for name, own in (*groups.items(), ("All", list(ratios))):
        means = [geometric_mean(ratios[c] for c in own if c.dtype == dtype) for dtype in DTYPES]
        worst, whole = min(own, key=ratios.__getitem__), geometric_mean(ratios[c] for c in own)
        columns = "".join(f"{mean:>10.2f}" for mean in means)
        yield f"{name:<22}{columns}{whole:>7.2f}  {ratios[worst]:.2f}: {worst}"


def run(seed: int) -> None:
    torch, drawn, ratios = import_module("torch"), list(cases(seed)), {}
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.manual_seed(seed)
    compiling.ahead([case.plan for case in drawn])
    print(f"{driver.device().name}, seed {seed}.\n{'work':<64}{'µs':>9}{'PyTorch':>9}{'ratio':>7}")
    for case in drawn:
        ours, theirs = _microseconds(case, torch)
        ratios[case] = theirs / ours
        print(f"{case!s:<64}{ours:>9.1f}{theirs:>9.1f}{ratios[case]:>7.2f}", flush=True)
    print("\nGeometric means of PyTorch's time over the lab's:", *summary(ratios), sep="\n")
