"""The descriptors that the tensor memory accelerator reads.

Each travels by value among the kernel's parameters, as a `__grid_constant__` does in CUDA C++.
There nothing can rewrite it under a running kernel, so it needs no fence.
"""

import ctypes
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from llvmlite import ir

from lab.gpu import driver
from lab.intrinsics import _compiler, tma
from lab.intrinsics.instruction import TENSOR_MAP_TYPE

_BYTES, _ALIGNMENT = 128, 64


class _ByValue(ir.values.ArgumentAttributes):
    """NVVM reads an older dialect than llvmlite writes, in which `byval` names no type."""

    def _expand(self, name: str, typ: Any) -> str:
        return name


@cache
def numba_type() -> Any:
    """A pointer to the descriptor. Only a kernel's own parameter holds the bytes themselves."""
    from numba.cuda import types
    from numba.cuda.extending import models, register_model

    pointer = ir.LiteralStructType([ir.ArrayType(ir.IntType(8), _BYTES)]).as_pointer()

    class TensorMapType(types.Type):
        pass

    register_model(TensorMapType)(lambda *given: models.PrimitiveModel(*given, pointer))
    # Numba compiles kernels and device functions alike, until it marks the kernel.
    nvvm: Any = import_module("numba.cuda.cudadrv.nvvm")
    mark_kernel = nvvm.set_cuda_kernel

    def mark_descriptors_too(kernel: ir.Function) -> None:
        mark_kernel(kernel)
        numbers = []
        for number, parameter in enumerate(kernel.args, 1):
            if parameter.type is pointer:
                parameter.attributes = _ByValue("byval")
                parameter.attributes.align = _ALIGNMENT
                numbers.append(_compiler.I32(number))
        if numbers:
            _compiler.annotate(kernel, "grid_constant", kernel.module.add_metadata(numbers))

    nvvm.set_cuda_kernel = mark_descriptors_too
    return TensorMapType(TENSOR_MAP_TYPE)


def descriptor(tensor: tma.TensorMap) -> bytes:
    view = tensor.array
    return _encode(view.address, view.shape, view.strides, view.dtype.itemsize, tensor.rows)


@lru_cache(maxsize=4096)
def _encode(address: int, shape: Any, strides: Any, itemsize: int, rows: int) -> bytes:
    if problem := tma.layout_problem(shape, strides, itemsize, address, rows):
        raise ValueError(problem)
    api = driver.api()
    steps = [step if n > 1 else 16 for n, step in zip(shape[:2], strides, strict=False)]
    encoded = driver.call(
        "cuTensorMapEncodeTiled",
        getattr(api.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}"),
        3,
        address,
        [api.cuuint64_t(length) for length in shape[::-1]],
        [api.cuuint64_t(step) for step in steps[::-1]],
        [api.cuuint32_t(length) for length in (tma.ROW_BYTES // itemsize, rows, 1)],
        [api.cuuint32_t(1)] * 3,
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        api.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), _BYTES)
