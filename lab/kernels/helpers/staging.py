"""The kernels around a matmul: padding an operand, cropping a result, and adding up a split."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.dtypes import INT16, INT32, INT64, DType, register_type
from lab.base.hardware import Capability, ceil_div, round_up_to_power_of_two
from lab.base.views import View
from lab.intrinsics import launches, load_vector, store_vector, unrolled
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers.numbers import Number, device_function, divided, make_rounding
from lab.kernels.matmul import Matrices
from lab.kernels.rung import Kernel, Launch

WARPS = 8  # of a block, each in a row of its own
_WORTH_VECTORS = 1 << 16  # outputs; fewer need a thread each, to keep the memory busy


def _each(dtype: DType) -> int:
    """The elements of a thread: enough to keep the memory busy."""
    return 16 if dtype.itemsize < 4 else 8


@device_function
def _remaining(stack: Matrices, row: int, column: int) -> tuple[Number, Number]:
    """The rows and columns from there on, as far as a block can reach."""
    rows, columns = stack.shape[1] - row, stack.shape[2] - column
    return np.int32(max(min(rows, 1024), 0)), np.int32(max(min(columns, 1024), 0))


@cache
def make_resize(source: DType, target: DType, wide: int) -> Kernel:
    """A thread takes `wide` elements of a row, 32 apart, from as many rows as make its share."""
    convert, number = make_rounding(source, target), register_type(target).type
    each, tall = _each(source), _each(source) // wide

    @cuda.jit
    def resize(old: Matrices, new: Matrices, down: int, across: int) -> None:
        rest, left = divided(cuda.blockIdx.x, across)
        batch, top = divided(rest, down)
        row, first = top * tall * WARPS + cuda.threadIdx.y, left * wide * 32 + cuda.threadIdx.x
        had, has = _remaining(old, row, first), _remaining(new, row, first)
        values = cuda.local.array(each, number)
        for i in unrolled(each):
            y, x = i // wide * WARPS, i % wide * 32
            values[i] = number(0)
            if (y < had[0]) & (x < had[1]):
                values[i] = convert(load_vector(old, (batch, row + y, first + x), 1)[0])
        for i in unrolled(each):
            y, x = i // wide * WARPS, i % wide * 32
            if (y < has[0]) & (x < has[1]):
                store_vector(new, (batch, row + y, first + x), (values[i],))

    return resize


def resize(old: View, new: View) -> tuple[Launch, tuple[Any, ...]]:
    """Copy a stack of matrices into one of another size, with zeros where it is larger."""
    for word in (INT64, INT32, INT16) if old.dtype == new.dtype else ():
        if (words := _as_words(old, word)) and (new_words := _as_words(new, word)):
            old, new = words, new_words
            break
    (batch, rows, columns), each = new.shape, _each(old.dtype)
    wide = min(round_up_to_power_of_two(ceil_div(columns, 32)), each)
    down, across = ceil_div(rows, each // wide * WARPS), ceil_div(columns, 32 * wide)
    launch = Launch(make_resize(old.dtype, new.dtype, wide), (batch * down * across,), (32, WARPS))
    return launch, (old, new, down, across)


def _as_words(stack: View, word: DType) -> View | None:
    """The same bytes, a word at a time, if every row is made of such words."""
    words, rest = divmod(stack.shape[2] * stack.dtype.itemsize, word.itemsize)
    if rest or not stack.has_aligned_rows(word.itemsize):
        return None
    strides = (*(stack.strides[axis] * (stack.shape[axis] > 1) for axis in (0, 1)), word.itemsize)
    return replace(stack, dtype=word, shape=(*stack.shape[:2], words), strides=strides)


@cache
def make_add_parts(dtype: DType, together: int, width: int, starts_early: bool) -> Kernel:
    number = dtype.type
    begin = launches.await_launch_ahead if starts_early else device_function(lambda: None)

    @cuda.jit
    def add_parts(parts: np.ndarray, out: np.ndarray) -> None:
        totals = cuda.local.array(width, number, alignment=16)
        held = cuda.local.array((together, width), number, alignment=16)
        at = cuda.grid(1) * width
        begin()
        if at < len(out):
            for j in unrolled(width):
                totals[j] = 0
            for first in range(0, len(parts), together):
                for i in unrolled(together):  # all are on their way before the first is used
                    values = load_vector(parts, (min(first + i, len(parts) - 1), at), width)
                    store_vector(held, (i, 0), values)
                for i in unrolled(together):
                    for j in unrolled(width):
                        totals[j] += held[i, j] if first + i < len(parts) else number(0)
            store_vector(out, at, load_vector(totals, 0, width))

    return add_parts


def add_parts(parts: View, out: View, cc: Capability) -> tuple[Launch, tuple[Any, ...]]:
    """out[i] = parts[0, i] + parts[1, i] + ..."""
    together, width = min(round_up_to_power_of_two(parts.shape[0]), 16), 4
    is_aligned = parts.has_aligned_rows(VECTOR_BYTES) and out.has_aligned_rows(VECTOR_BYTES)
    if out.size < _WORTH_VECTORS or out.size % 4 or parts.dtype.itemsize != 4 or not is_aligned:
        width = 1
    starts_early = cc >= launches.LEAST_CC
    kernel = make_add_parts(parts.dtype, together, width, starts_early)
    grid = (ceil_div(out.size, 128 * width),)
    return Launch(kernel, grid, (128,), starts_early=starts_early), (parts, out)
