"""Copies an operand into shared memory, stage after stage along k, with little arithmetic.

An operand has *lines*, the rows of a or the columns of b, each of k steps. Working out an address
from a line and a step takes longer than the copy, so a thread does it once, and keeps a *cursor*:

    cursor[0]    where in a stage its first piece goes
    cursor[1]    how many steps along k are left from there; past them, it writes zeros
    cursor[2]    how many bytes it has moved along k
    cursor[3:]   at which byte of the operand each of its lines starts
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import cuda

from lab.base.dtypes import UINT8, DType
from lab.base.views import View
from lab.intrinsics import unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Registers, Shared, device_function

# A stack of matrices as one run of bytes or words; then its strides between matrices and rows.
Flat: TypeAlias = tuple[np.ndarray, int, int]
Span: TypeAlias = tuple[int, int]
Cursors: TypeAlias = tuple[Registers, Registers]  # of a, and of b


def flat(stack: View, unit: DType = UINT8) -> tuple[View, int, int]:
    """For a stack whose rows are contiguous, and whose strides are not negative."""
    strides = [step * (n > 1) for n, step in zip(stack.shape, stack.strides, strict=True)]
    last = sum((n - 1) * step for n, step in zip(stack.shape, strides, strict=True))
    size = unit.itemsize
    raw = replace(
        stack, dtype=unit, shape=((last + stack.dtype.itemsize) // size,), strides=(size,)
    )
    return raw, strides[0] // size, strides[1] // size


def too_deep(k: int, most: int) -> str | None:
    """A rung's objection, since steps are counted in 32 bits."""
    return f"takes a k of at most {most:,}, not {k:,}" if k > most else None


@device_function
def kept(value: int) -> int:
    """The same value, by way of a shuffle: the compiler would work it out anew in every round."""
    return cuda.shfl_sync(0xFFFFFFFF, np.int32(value), cuda.threadIdx.x & 31)


class Copier(NamedTuple):
    aim: DeviceFunction
    fetch: DeviceFunction
    pieces: int  # that a thread copies for a stage
    words: int  # in a cursor


@cache
def make_copier(
    tile: tuple[int, int],
    team: tuple[int, int],
    width: int,
    size: int,
    k_contiguous: bool,
    place: DeviceFunction,
    copy: DeviceFunction,
) -> Copier:
    """`tile` and the `team` of threads that sweeps it are rows by columns, as they lie in memory.

    A piece is `width` elements of a row, each of `size` bytes. `place(row, column)` says where
    shared memory keeps it. Every thread's place must move equally far when the team moves on.
    """
    down, across = team
    rounds_down, rounds_across = tile[0] // down, tile[1] // (across * width)
    lines, depth = (rounds_down, tile[1]) if k_contiguous else (rounds_across, tile[0])
    pieces = rounds_down * rounds_across

    @device_function
    def aim(cursor: Registers, x: Flat, batch: int, among: Span, steps: Span, base: int) -> None:
        """`among` is the tile's first line, and how many the operand has.

        `base` is where a stage keeps the operand.
        """
        _, matrix_stride, stride = x
        t = cuda.threadIdx.x & 1023  # changes nothing, but tells the compiler its range
        row, column = t // across, t % across * width
        k = steps[0] + (column if k_contiguous else row)
        first = among[0] + (row if k_contiguous else column)
        # Lanes that copy from one address take turns. So past the edge, a thread takes its own
        # first line again, or zeros if that is outside too. Nothing will use them.
        left = steps[1] - k if first < among[1] else 0
        cursor[0], cursor[1], cursor[2] = base + place(row, column), left, 0
        for i in unrolled(lines):
            line = first + i * (down if k_contiguous else across * width)
            line = line if line < among[1] else first
            start = line * stride + k * size if k_contiguous else k * stride + line * size
            cursor[3 + i] = batch * matrix_stride + start

    @device_function
    def fetch(cursor: Registers, x: Flat, tiles: Shared, stage: int, piece: int) -> None:
        """Call it for each piece in turn. After the last, the cursor is at the next stage."""
        raw, _, stride = x
        later, i = divmod(piece, lines)
        k = later * (across * width if k_contiguous else down)
        to = place(i * down, k) if k_contiguous else place(k, i * across * width)
        source = cursor[3 + i] + cursor[2] + (k * size if k_contiguous else 0)
        copy(tiles, stage + cursor[0] + to, raw, source, np.int32(k) < np.int32(cursor[1]))
        if i == lines - 1 and not k_contiguous:
            cursor[2] += down * stride
        if piece == pieces - 1:
            cursor[1] -= depth
            cursor[2] += depth * size if k_contiguous else 0

    return Copier(aim, fetch, pieces, 3 + lines)
