"""Stand-ins for what `kernel[grid, block]` and `forall` give, and for the launch itself."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lab.base import hardware
from lab.base.arguments import mapped
from lab.base.mistakes import briefly
from lab.dropin import arrays, findings, forms
from lab.kernels.rung import Launch
from lab.operations import watching
from lab.sim.errors import Refusal
from lab.sim.frontend import signatures
from lab.sim.ir.types import Array, Type
from lab.sim.runtime.arguments import type_of
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.sim.runtime.device_array import DeviceArray
from lab.sim.runtime.launch import dimensions

AfterLaunch = list[Callable[[], Any]]


@dataclass(eq=False)
class Configured:
    dispatcher: Any
    griddim: Any
    blockdim: Any
    stream: Any = 0
    sharedmem: int = 0
    pre_launch_callbacks: list[Callable[..., None]] = field(default_factory=list)

    @briefly
    def __call__(self, *args: Any) -> None:
        kernel, raises = self.dispatcher, findings.mode() == "raise"
        afterwards: AfterLaunch = []
        values = _as_declared(kernel, _on_device(kernel, args, afterwards))
        launch = Launch(kernel, self.griddim, self.blockdim, self.sharedmem or 0)
        with findings.errors_for_programs():
            for callback in self.pre_launch_callbacks:
                callback(_form(kernel, values), self)
            report = watching.simulated(launch, values, count=False, limit=_limit())
        with suppress(Refusal):  # Numba has no type for some arguments, such as plain bfloat16
            _form(kernel, values)
        for copy_back in afterwards:
            copy_back()
        findings.tell(kernel, report, raises)


@dataclass(eq=False)
class ForAll:
    dispatcher: Any
    ntasks: int
    thread_per_block: int
    stream: Any
    sharedmem: int

    def __call__(self, *args: Any) -> None:
        # The driver suggests the largest block for a kernel with few registers.
        threads = self.thread_per_block or forms.most_threads(self.dispatcher)
        if blocks := hardware.ceil_div(self.ntasks, threads):
            configure(self.dispatcher, blocks, threads, self.stream, self.sharedmem)(*args)


def configure(
    kernel: Any,
    griddim: Any,
    blockdim: Any,
    stream: Any = 0,
    sharedmem: int = 0,
    cluster: Any = None,
) -> Configured:
    if cluster is not None:
        raise NotImplementedError("drop-in mode does not support a launch with a cluster")
    grid = dimensions(griddim, "grid", hardware.MAX_GRID)
    block = dimensions(blockdim, "block", hardware.MAX_BLOCK)
    return Configured(kernel, grid, block, stream, sharedmem)


def forall(kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> ForAll:
    if ntasks < 0:
        raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
    return ForAll(kernel, ntasks, tpb, stream, sharedmem)


def specialize(kernel: Any, *args: Any) -> Any:
    if kernel.specialized:
        return kernel
    special = type(kernel)(kernel.py_func, kernel.targetoptions)
    with findings.errors_for_programs():
        kinds = _form(special, _on_device(kernel, args, [])).argument_types
    special.declared_signatures, special._specialized = [kinds], True
    forms.compile_(special, kinds)
    return kernel.specializations.setdefault((hardware.DEFAULT_CAPABILITY, kinds), special)


def _form(kernel: Any, values: tuple[Any, ...]) -> forms.Form:
    return forms.form_for(kernel, tuple(type_of(v, str(n)) for n, v in enumerate(values)))


def _limit() -> float:
    text = os.environ.get("KERNEL_LAB_LIMIT")
    try:
        return float(text) if text else DEFAULT_LIMIT
    except ValueError:
        raise ValueError(f"KERNEL_LAB_LIMIT must be a number such as 1e12, not {text!r}") from None


def _on_device(kernel: Any, args: tuple[Any, ...], afterwards: AfterLaunch) -> Any:
    """As in Numba, a host array is copied to the device for the launch, and back after it."""

    def prepared(value: Any) -> Any:
        if extensions := kernel.targetoptions.get("extensions"):
            kind = kernel.typeof_pyval(value)
            for extension in reversed(extensions):
                kind, value = extension.prepare_args(kind, value, stream=0, retr=afterwards)
        return mapped(placed, value)

    def placed(argument: Any) -> Any:
        hint = type(argument).__name__ if hasattr(argument, "to_device") else ""
        value = argument.value if hint in ("In", "Out", "InOut") else argument
        if arrays.is_used_in_place(value):
            return arrays.as_cuda_array(value)
        if isinstance(value, np.void) and hint == "In":
            return value.copy()
        if not isinstance(value, np.ndarray) or not value.flags.writeable or value.dtype.hasobject:
            return value
        copy = arrays.to_device(value, copy=hint != "Out")
        if hint != "In":
            afterwards.append(lambda: copy.copy_to_host(value))
        return copy

    return tuple(map(prepared, args))


def _as_declared(kernel: Any, values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba takes a lone signature on trust. That is harmless only if just the sign differs."""
    declared = getattr(kernel, "declared_signatures", [])
    if len(declared) != 1 or len(wanted := signatures.read(declared[0])[0]) != len(values):
        return values

    def viewed(value: Any, type_: Type) -> Any:
        if isinstance(value, DeviceArray) and isinstance(type_, Array):
            have, want = value.dtype, type_.dtype
            if {have.kind, want.kind} == {"i", "u"} and have.itemsize == want.itemsize:
                return value.view(want)
        return value

    return tuple(map(viewed, values, wanted))


METHODS = {"configure": configure, "forall": forall, "specialize": specialize}
