"""One call of an operation: brings operands to a backend, and its result back to the caller."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import gcd, prod
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.dlpack import on_host
from lab.base.dtypes import DType
from lab.base.hardware import round_up
from lab.base.views import View, fewest_axes
from lab.gpu import array as gpu_array
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels import elementwise
from lab.kernels.rung import Launch, Rung
from lab.operations import backends
from lab.operations.backends import Backend

AnyArray = np.ndarray | View
_SUPPORTED = frozenset(dt.SUPPORTED)


@dataclass(frozen=True)
class Choice:
    """The rung that a call ran, with its settings and its launches."""

    rung: Rung
    settings: dict[str, Any]
    launches: tuple[Launch, ...]

    @property
    def depth(self) -> int:
        return sum(launch.depth for launch in self.launches)


class Call:
    def __init__(self, backend: str | Backend, tuning: Any = None, poison: bool = False) -> None:
        """With `poison`, fresh memory starts as NaN even if the result stays on the GPU."""
        self.tuning, self._poison = dict(tuning or {}), poison
        options = {name: self.tuning.pop(name) for name in ("cc", "limit") if name in self.tuning}
        self.backend = backends.choose(backend, **options)
        self.choice: Choice | None = None
        self._stays_on_gpu = False
        self._out: Any = None
        self._out_operand: AnyArray | None = None

    @property
    def target(self) -> dict[str, Any]:
        """The fields of a Problem that describe the backend."""
        backend = self.backend
        return {
            "cc": backend.cc,
            "simulated": backend.name == "sim",
            "multiprocessors": backend.multiprocessors,
        }

    def operand(self, value: Any, name: str, writing: bool = False) -> AnyArray:
        """Check an argument. Nothing is copied yet."""
        array: AnyArray
        if gpu_array.is_on_gpu(value):
            if self.backend.name == "sim":
                raise ValueError(
                    f"{name} is on a GPU, but the backend is the simulator; copy it to the host"
                )
            array, self._stays_on_gpu = gpu_array.view_of(value, writing), True
        elif isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, and kernels ignore masks; use .filled()")
        else:
            array = np.asarray(on_host(value))
            if not array.dtype.isnative and not writing:
                array = array.astype(array.dtype.newbyteorder("="))
        if array.dtype not in _SUPPORTED:
            raise TypeError(
                f"{name} has dtype {array.dtype}; choose from {', '.join(map(str, dt.SUPPORTED))}"
            )
        if isinstance(array, View) and gcd(array.address, *array.strides) % array.dtype.itemsize:
            raise ValueError(f"{name} is on a GPU, and not aligned to the size of its elements")
        return self._planned(array) if self.backend.name == "plan" else array

    def _planned(self, array: AnyArray) -> AnyArray:
        """As if it lay on the GPU already. A stand-in counts as dense, and nothing is copied."""
        if not array.ndim:
            return array.copy() if isinstance(array, np.ndarray) else np.zeros((), array.dtype)
        is_repeated = any(
            n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
        )
        order = sorted(range(array.ndim), key=lambda axis: is_repeated or -abs(array.strides[axis]))
        dense = self.empty(tuple(array.shape[axis] for axis in order), array.dtype)
        return dense.transposed(np.argsort(order))

    def expect_result(
        self, out: Any, shape: tuple[int, ...], dtype: DType, name: str = "out"
    ) -> None:
        """Check where the result is to go, before anything runs."""
        self._shape, self._dtype, self._out = shape, dtype, out
        if out is None:
            return
        if not gpu_array.is_on_gpu(out) and not isinstance(on_host(out), np.ndarray):
            raise TypeError(
                f"{name} must be a NumPy or GPU array or a tensor, not {type(out).__name__}"
            )
        self._out_operand = array = self.operand(out, name, writing=True)
        if array.shape != shape:
            raise ValueError(f"{name} has shape {array.shape}, but the result has shape {shape}")
        if dtype != array.dtype and not np.can_cast(dtype, array.dtype, "same_kind"):
            raise TypeError(
                f"a {dtype} result cannot be cast to {name}, which is {array.dtype}, "
                "under NumPy's 'same_kind' rule"
            )
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise ValueError(f"{name} is read-only")
        if 0 in array.strides and array.size:
            repeats = [n for n, step in zip(shape, array.strides, strict=True) if not step]
            if max(repeats) > 1:
                raise ValueError(f"{name} is a broadcast view, whose elements share memory")

    def put(self, array: AnyArray) -> View:
        """Bring an operand to the backend, keeping its layout if it has no gaps."""
        if isinstance(array, View):
            return array
        if array.flags.c_contiguous:
            return self._upload(array)
        single = array[(*(slice(None if step else 1) for step in array.strides), ...)]
        order = sorted(range(single.ndim), key=lambda axis: -abs(single.strides[axis]))
        view = self._upload(np.asarray(single.transpose(order), order="C"))
        return view.transposed(np.argsort(order)).broadcast(array.shape)

    def _upload(self, dense: np.ndarray) -> View:
        memory = self.backend.upload(dense.reshape(-1).view(np.uint8))
        return View.dense(memory, dense.dtype, dense.shape)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> View:
        poison = self._poison or not self._stays_on_gpu
        memory = self.backend.allocate(prod(shape) * dtype.itemsize, poison)
        return View.dense(memory, dtype, shape)

    def tickets(self, count: int) -> View:
        """int32 counters that are zero when a launch starts. The kernel must leave them at zero.

        No launch is spent on clearing them. On a GPU all tickets share memory, so a kernel that
        needs two sets takes parts of one.
        """
        return View.dense(self.backend.zeros(4 * count), dt.INT32, (count,))

    def output(self, *inputs: View, in_place: View | None = None) -> View:
        """A dense array for the result: `out` itself if kernels can safely write there."""
        out = self._out_operand
        if isinstance(out, View) and out.dtype == self._dtype and out.is_dense:
            shared = [view for view in inputs if view is not in_place and view.overlaps(out)]
            if not shared and (in_place or out.address % VECTOR_BYTES == 0):
                return out
        return self.empty(self._shape, self._dtype)

    def finish(self, result: View) -> Any:
        out = self._out_operand
        if isinstance(self.backend, backends.Planner):
            self.backend.choice = self.choice
            out, self._stays_on_gpu = out if isinstance(out, View) else None, False
        if isinstance(out, View):
            if result is not out:
                self.copy(result, out)
        elif out is not None:
            np.copyto(out, self.backend.download(result), casting="same_kind")
        elif self._stays_on_gpu:
            return gpu_array.GpuArray(result)
        else:
            return self.backend.download(result)[()]
        return self._out

    def map(self, compute: Any, out: View, *inputs: View) -> View:
        """Set each element of `out` from those of the inputs, which broadcast to it."""
        if out.size:
            target, *sources = fewest_axes([out, *(view.broadcast(out.shape) for view in inputs)])
            self.backend.launch(elementwise.plan(compute, target.shape), (tuple(sources), target))
        return out

    def copy(self, source: View, target: View) -> View:
        return self.map(elementwise.copy(source.dtype, target.dtype), target, source)

    def dense(self, view: View, dtype: DType | None = None) -> View:
        return self.copy(view, self.empty(view.shape, dtype or view.dtype))

    def zero(self, view: View) -> View:
        return self.map(elementwise.zero(view.dtype), view, view)

    def regrouped(self, view: View, *counts: int) -> View:
        merged = view.regrouped(*counts) or self.dense(view).regrouped(*counts)
        assert merged is not None
        return merged

    def aligned(self, view: View, width: int) -> View:
        """The same elements, in rows that vector loads of `width` can read."""
        if width <= 1 or view.has_aligned_rows(min(width * view.dtype.itemsize, VECTOR_BYTES)):
            return view
        pitched = self.empty((*view.shape[:-1], round_up(view.shape[-1], width)), view.dtype)
        return self.copy(view, replace(pitched, shape=view.shape))


_broadcast_shapes = lru_cache(maxsize=256)(np.broadcast_shapes)


def broadcast_shape(**operands: AnyArray) -> tuple[int, ...]:
    try:
        return _broadcast_shapes(*[array.shape for array in operands.values()])
    except ValueError:
        shapes = " and ".join(f"{name} {array.shape}" for name, array in operands.items())
        raise ValueError(
            f"the shapes {shapes} do not broadcast: from the right, lengths must be equal or 1"
        ) from None
