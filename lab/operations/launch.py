"""`lab.launch`: anyone's kernel, on either backend."""

import warnings
from contextvars import Context
from dataclasses import replace
from typing import Any

import numpy as np

from lab._numba import declared_signatures
from lab.base import arguments, hardware
from lab.base import dtypes as dt
from lab.base.views import View
from lab.gpu.array import GpuArray, is_on_gpu, is_writable
from lab.kernels.rung import Launch
from lab.operations import backends
from lab.operations.backends import Backend, Simulator
from lab.operations.call import Call
from lab.operations.comparison import compare
from lab.operations.reduction import reduce
from lab.sim import Report
from lab.sim.runtime.launch import dimensions

_NUMBERS = (int, float, np.number, np.bool_, dt.BFLOAT16.type)
_READ_ONLY = "the kernel wrote to a read-only array; pass a copy of it"


class KernelWarning(UserWarning):
    """The simulator ran a kernel, but found a fault in it or code that a GPU would not compile."""


def launch(
    kernel: Any,
    grid: Any,
    block: Any,
    *args: Any,
    shared_bytes: int = 0,
    backend: str | Backend = "auto",
) -> None:
    """`kernel[grid, block, 0, shared_bytes](*args)` on the GPU or the simulator.

    Unlike Numba's own launch, it takes a `TensorMap` and more than 48 KiB of shared memory. NumPy
    arrays are changed in place. With GPU arrays only, it just queues the kernel. The simulator
    gives a `KernelWarning` for each fault, unless `backend` is a `Simulator` that does not check.
    """
    chosen = backends.choose(backend)
    if isinstance(backend, str) and isinstance(chosen, Simulator):
        chosen.check = True
    prepared = PreparedLaunch(chosen, args, kernel, grid, block, shared_bytes)
    report = prepared.run()
    prepared.write_back()
    if report:
        refusals = [hint for hint in report.hints if hint.kind == "will-not-compile"]
        for finding in (*report.faults, *refusals):
            warnings.warn(f"in kernel {report.kernel}: {finding}", KernelWarning, stacklevel=2)


class PreparedLaunch:
    """A user's kernel with its arguments on a backend, ready to run any number of times."""

    def __init__(
        self, backend: Backend, args: Any, kernel: Any, grid: Any, block: Any, shared_bytes: int = 0
    ) -> None:
        grid = dimensions(grid, "grid", hardware.MAX_GRID)
        block = dimensions(block, "block", hardware.MAX_BLOCK)
        self._backend, self._launch = backend, Launch(kernel, grid, block, shared_bytes)
        self._copies: list[tuple[list[np.ndarray], View]] = []
        self._views: dict[int, View] = {}
        self._protected: list[tuple[View, View]] = []
        args = arguments.mapped(self._checked, arguments.on_host(args))
        for group in arguments.sharing_memory(args):
            if backend.name == "sim" and all(array.dtype.isnative for array in group):
                continue  # it works in place
            raw, views = arguments.packed(group, keeps_fortran=bool(declared_signatures(kernel)))
            memory = backend.upload(raw)
            self._copies.append((group, View.dense(memory, raw.dtype, raw.shape)))
            for array, view in zip(group, views, strict=True):
                self._views[id(array)] = replace(view, memory=memory)
        self._values = arguments.mapped(lambda value: self._views.get(id(value), value), args)

    def _checked(self, value: Any) -> Any:
        if isinstance(value, _NUMBERS):
            return value
        if not isinstance(value, np.ndarray) and not is_on_gpu(value):
            kind = type(value).__name__
            raise TypeError(f"a kernel takes arrays, numbers and tuples, not {kind}")
        array = Call(self._backend).operand(value, "an argument")
        if not isinstance(array, View):
            return value
        if is_writable(array):
            return array
        # Nothing says which arguments a kernel writes, so it gets a copy, which is checked later.
        # An empty context hides our own launches from `profile_launches`.
        copy = Context().run(Call(self._backend).dense, array)
        self._protected.append((array, copy))
        return copy

    def run(self) -> Report | None:
        return self._backend.launch(self._launch, self._values)

    def write_back(self) -> None:
        """Bring the NumPy arguments up to date."""
        if any(Context().run(self._differ, *pair) for pair in self._protected):
            raise ValueError(_READ_ONLY)
        pairs = []
        for group, whole in self._copies:
            raw = self._backend.download(whole)
            pairs += [(array, arguments.elements(self._views[id(array)], raw)) for array in group]
        # Read-only arrays come last, since a writable view of their memory may change them.
        for array, now in sorted(pairs, key=lambda pair: not pair[0].flags.writeable):
            if array.flags.writeable:
                array[...] = now
            elif array.astype(now.dtype, copy=False).tobytes() != now.tobytes():
                raise ValueError(_READ_ONLY)

    def _differ(self, *pair: View) -> bool:
        a, b = (GpuArray(replace(x, dtype=np.dtype(f"u{x.dtype.itemsize}"))) for x in pair)
        flags = compare(a, b, "ne", backend=self._backend)
        return bool(np.asarray(reduce(flags, "any", backend=self._backend)))
