"""Moves a stage of a 16-bit operand through registers, in pieces as wide as its rows allow.

An operand has *lines*, the rows of a or the columns of b, each of k steps. Shared memory keeps a
stage as it lies in global memory, and `ldmatrix` turns it if need be. Rows are 16 bytes longer
there, which puts eight of them on different banks.
"""

from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base.dtypes import DType
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.copiers import Flat, Span
from lab.kernels.helpers.fragments import Fragment
from lab.kernels.helpers.numbers import DeviceFunction, Registers, device_function
from lab.kernels.matmul import Matmul

THREADS = 256  # in a block


class Stage(NamedTuple):
    """One operand's part of it."""

    lines: int  # in a tile
    depth: int  # steps along k
    k_contiguous: bool
    width: int  # elements in a piece

    @property
    def shape(self) -> tuple[int, int]:
        return (self.lines, self.depth) if self.k_contiguous else (self.depth, self.lines)

    @property
    def word(self) -> DType:
        """What a register holds."""
        return np.dtype(np.uint32 if self.width > 1 else np.uint16)

    @property
    def words(self) -> int:
        """That a thread has of a stage."""
        return 2 * self.lines * self.depth // THREADS // self.word.itemsize

    @property
    def shared_bytes(self) -> int:
        return 2 * self.shape[0] * (self.shape[1] + 8)


def operands(problem: Matmul, rows: int, columns: int, depth: int) -> tuple[Stage, Stage]:
    """A piece is no wider than a thread's share of the stage."""
    a_width, b_width = problem.widths
    a = Stage(rows, depth, not problem.a_transposed, gcd(a_width, rows * depth // THREADS))
    return a, Stage(columns, depth, problem.b_transposed, gcd(b_width, columns * depth // THREADS))


@cache
def make_mover(operand: Stage, first_byte: int, is_b: bool) -> tuple[DeviceFunction, ...]:
    """Device functions to fetch a thread's pieces, to deposit them, and to read a fragment."""
    (rows, columns), (_, _, k_contiguous, width) = operand.shape, operand
    word, halves = operand.word.type, operand.word.itemsize // 2  # in a word
    vector, pitch, first = width // halves, (columns + 8) // halves, first_byte // (2 * halves)
    across = min(columns // width, 32)  # threads side by side
    down, in_a_row = THREADS // across, columns // width // across
    load_matrices = ptx.load_matrices if k_contiguous else ptx.load_matrices_transposed

    @device_function
    def seat() -> tuple[int, int]:
        t = cuda.threadIdx.x & (THREADS - 1)
        return t // across, t % across * width

    @device_function
    def fetch(pieces: Registers, x: Flat, batch: int, among: Span, steps: Span) -> None:
        """Each span runs from the stage's start to the operand's edge. Past it, pieces are zero."""
        (top, bottom), (left, right) = (among, steps) if k_contiguous else (steps, among)
        (words, matrix_stride, stride), (row, column) = x, seat()
        at = batch * matrix_stride + (top + row) * stride + ((left + column) >> (halves - 1))
        below, beyond = np.int32(min(bottom - top, rows)), np.int32(min(right - left, columns))
        for i in unrolled(rows // down):
            for j in unrolled(in_a_row):
                own = (i * in_a_row + j) * vector
                for v in unrolled(vector):
                    pieces[own + v] = 0
                if (i * down < np.int32(below - row)) & (
                    j * across * width < np.int32(beyond - column)
                ):
                    store_vector(pieces, own, load_vector(words, at + j * across * vector, vector))
            at += down * stride

    @device_function
    def deposit(pieces: Registers) -> None:
        stage, (row, column) = cuda.shared.array(0, word, alignment=16), seat()
        for piece in unrolled(rows // down * in_a_row):
            i, j = divmod(piece, in_a_row)
            at = first + (row + i * down) * pitch + column // halves + j * across * vector
            store_vector(stage, at, load_vector(pieces, piece * vector, vector))

    @device_function
    def read(line: int, k: int) -> Fragment:
        """16 lines by 16 steps, as four registers in the order that `mma` takes them."""
        stage, lane = cuda.shared.array(0, word, alignment=16), cuda.threadIdx.x & 31
        inner, outer = lane & 8, 8 * (lane >> 4)
        line, k = (line + outer, k + inner) if is_b else (line + inner, k + outer)
        row, column = (line, k) if k_contiguous else (k, line)
        return load_matrices(stage, first + (row + (lane & 7)) * pitch + column // halves)

    return fetch, deposit, read
