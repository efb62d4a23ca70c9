"""The kernels around a matmul: padding an operand, cropping a result, and adding up a split."""

from dataclasses import replace
from functools import cache
from typing import Any

from lab._numba import cuda
from lab.base.dtypes import INT64, DType, register_type
from lab.base.hardware import ceil_div
from lab.base.views import View
from lab.intrinsics import load_vector, unrolled
from lab.kernels import elementwise
from lab.kernels.helpers.numbers import DeviceFunction, Number, device_function, make_rounding
from lab.kernels.matmul import Matrices
from lab.kernels.rung import Kernel, Launch

ROWS, EACH = 8, 8  # a block takes ROWS rows, and each of its threads EACH elements, 32 apart


@cache
def make_resize(source: DType, target: DType) -> Kernel:
    convert, number = make_rounding(source, target), register_type(target).type

    @cuda.jit
    def resize(old: Matrices, new: Matrices, down: int, across: int) -> None:
        rest, left = divmod(cuda.blockIdx.x, across)
        batch, top = divmod(rest, down)
        row = top * ROWS + cuda.threadIdx.y
        values = cuda.local.array(EACH, number)
        for i in unrolled(EACH):
            column = (left * EACH + i) * 32 + cuda.threadIdx.x
            inside = row < old.shape[1] and column < old.shape[2]
            values[i] = convert(old[batch, row, column]) if inside else number(0)
        for i in unrolled(EACH):
            column = (left * EACH + i) * 32 + cuda.threadIdx.x
            if row < new.shape[1] and column < new.shape[2]:
                new[batch, row, column] = values[i]

    return resize


def resize(old: View, new: View) -> tuple[Launch, tuple[Any, ...]]:
    """Copy a stack of matrices into one of another size, with zeros where it is larger."""
    if old.dtype == new.dtype and (words := _as_words(old)) and (new_words := _as_words(new)):
        old, new = words, new_words
    down, across = ceil_div(new.shape[1], ROWS), ceil_div(new.shape[2], 32 * EACH)
    launch = Launch(make_resize(old.dtype, new.dtype), (new.shape[0] * down * across,), (32, ROWS))
    return launch, (old, new, down, across)


def _as_words(stack: View) -> View | None:
    """The same bytes, eight at a time, if every row is made of such words."""
    words, rest = divmod(stack.shape[2] * stack.dtype.itemsize, INT64.itemsize)
    if rest or not stack.has_aligned_rows(INT64.itemsize):
        return None
    strides = (*(stack.strides[axis] * (stack.shape[axis] > 1) for axis in (0, 1)), INT64.itemsize)
    return replace(stack, dtype=INT64, shape=(*stack.shape[:2], words), strides=strides)


@cache
def _make_total(dtype: DType, together: int) -> DeviceFunction:
    number = dtype.type

    @device_function
    def total_of_parts(inputs: elementwise.Inputs, index: elementwise.Index) -> Number:
        parts, total, held = inputs[0], number(0), cuda.local.array(together, number)
        for first in range(0, len(parts), together):
            for i in unrolled(together):  # all are on their way before the first is used
                held[i] = load_vector(parts, (min(first + i, len(parts) - 1), index[0]), 1)[0]
            for i in unrolled(together):
                total = number(total + held[i]) if first + i < len(parts) else total
        return total

    return total_of_parts


def add_parts(parts: View, out: View) -> tuple[Launch, tuple[Any, ...]]:
    """out[i] = parts[0, i] + parts[1, i] + ..."""
    together = min(1 << (parts.shape[0] - 1).bit_length(), 16)
    return elementwise.plan(_make_total(parts.dtype, together), out.shape), ((parts,), out)
