"""`lab.machine_code`."""

import inspect
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from lab._numba import declared_signatures
from lab.base import arguments, hardware
from lab.base.hardware import Capability
from lab.base.views import Memory, View
from lab.gpu import launcher, listings
from lab.gpu.array import is_on_gpu, view_of
from lab.gpu.listings import MachineCode
from lab.intrinsics import TensorMap


def machine_code(
    kernel: Any, *args: Any, cc: Capability | str = hardware.DEFAULT_CAPABILITY
) -> MachineCode:
    """Compile a kernel for the types of `args`, and say what came out. It needs no GPU."""
    function = getattr(kernel, "py_func", kernel)
    if not inspect.isfunction(function):
        raise TypeError(f"machine_code takes a kernel, not {type(kernel).__name__}")
    if getattr(kernel, "targetoptions", {}).get("device"):
        raise TypeError(f"{function.__name__} is a device function; pass a kernel that calls it")
    try:
        inspect.signature(function).bind(*args)
    except TypeError as error:
        advice = "give the kernel's arguments, without a grid or a block"
        raise TypeError(f"{function.__name__}: {error}; {advice}") from None
    if hardware.capability(cc) < hardware.LEAST_CAPABILITY:
        raise ValueError(f"the compute capability must be (7, 5) or later, not {cc!r}")
    given = arguments.mapped(partial(_as_launched, kernel), arguments.on_host(args))
    kinds = launcher.kinds_for(kernel, given)
    return listings.compiled(kernel, kinds, hardware.capability(cc))


def _as_launched(kernel: Any, value: Any) -> Any:
    """`lab.launch` leaves a GPU array where it is, and makes a dense copy of any other."""
    if isinstance(value, View | TensorMap | Number | np.generic):
        return value
    if is_on_gpu(value):
        return view_of(value)
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        raise TypeError(f"a kernel takes arrays, numbers and tuples, not {type(value).__name__}")
    is_fortran = isinstance(value, np.ndarray) and np.isfortran(value)
    step = -1 if is_fortran and declared_signatures(kernel) else 1
    view = View.dense(Memory(0, None), np.dtype(value.dtype).newbyteorder("="), value.shape[::step])
    return view.transposed(range(view.ndim)[::step])
