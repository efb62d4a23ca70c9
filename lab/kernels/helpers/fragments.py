"""How the `mma` rung keeps tiles in shared memory, and gets them in and out of a warp's registers.

A tensor core's operands, its fragments, are spread over a warp in a pattern that the hardware
fixes. Lanes form eight groups of four members. In a and in the totals, a group has rows `group` and
`group + 8`; in b, column `group`. The members share out the other axis.
"""

from functools import cache
from typing import NamedTuple

from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Number, Registers, Shared, device_function
from lab.kernels.matmul import Matrix

ALL_LANES = 0xFFFFFFFF
Fragment = tuple[Number, ...]  # one lane's registers of it


class StageLayout(NamedTuple):
    """Where a stage keeps each element, such that a fragment lies on different banks."""

    a_at: DeviceFunction  # (row, k)
    b_at: DeviceFunction  # (k, column), counted from `b_start`
    b_start: int
    stage_size: int


@cache
def make_layout(dtype: DType, rows: int, columns: int, depth: int) -> StageLayout:
    unit = 2 if dtype in dt.HALVES else 1  # halves are never used singly, so they count in bytes

    def place(length: int, padding: int) -> DeviceFunction:
        if padding:
            return device_function(lambda row, column: (row * (length + padding) + column) * unit)
        # XOR shuffles a row's 16-byte pieces instead: copies are faster into whole, aligned lines.
        return device_function(lambda row, column: (row * length + (column ^ (row & 7) * 8)) * unit)

    if dtype in dt.HALVES:
        a_padding, b_padding = 0 if depth == 64 else 8, 0  # XOR needs rows of eight pieces
    else:
        a_padding, b_padding = 4, 32 // dtype.itemsize
    b_start = rows * (depth + a_padding) * unit
    stage_size = b_start + depth * (columns + b_padding) * unit
    return StageLayout(place(depth, a_padding), place(columns, b_padding), b_start, stage_size)


@cache
def make_fragments(halves: bool, layout: StageLayout) -> tuple[DeviceFunction, DeviceFunction]:
    """Device functions that give a lane its part of 16 rows of a, and of 16 columns of b."""
    a_at, b_at = layout.a_at, layout.b_at

    # One instruction deals out 16 x 16 halves. Each lane names half of one row.
    @device_function
    def a_halves(tiles: Shared, base: int, row: int, k: int, lane: int) -> Fragment:
        return ptx.load_matrices(tiles, base + a_at(lane & 15, k + (lane >> 4) * 8) + a_at(row, 0))

    @device_function
    def b_halves(tiles: Shared, base: int, k: int, column: int, lane: int) -> Fragment:
        start = base + b_at(lane & 15, column + (lane >> 4) * 8) + b_at(k, 0)
        return ptx.load_matrices_transposed(tiles, start)

    # Wider elements come one by one. Unlike a subscript, load_vector has no test for negatives.
    @device_function
    def a_words(tiles: Shared, base: int, row: int, k: int, lane: int) -> Fragment:
        group, member = lane >> 2, lane & 3
        upper = base + a_at(row + group, k + member)
        lower = upper + a_at(8, 0)
        first = load_vector(tiles, upper, 1) + load_vector(tiles, lower, 1)
        return first + load_vector(tiles, upper + 4, 1) + load_vector(tiles, lower + 4, 1)

    @device_function
    def b_words(tiles: Shared, base: int, k: int, column: int, lane: int) -> Fragment:
        group, member = lane >> 2, lane & 3
        early = base + b_at(k + member, column + group)
        late = early + b_at(4, 0)
        first = load_vector(tiles, early, 1) + load_vector(tiles, late, 1)
        return first + load_vector(tiles, early + 8, 1) + load_vector(tiles, late + 8, 1)

    return (a_halves, b_halves) if halves else (a_words, b_words)


@cache
def make_write(tall: int, wide: int) -> DeviceFunction:
    """A device function that stores a warp's tall x wide fragments of totals."""

    @device_function
    def write(totals: Registers, c: Matrix, top: int, left: int) -> None:
        lane = cuda.threadIdx.x & 31
        group, member, odd = lane >> 2, lane & 3, lane & 1
        for eight_rows in unrolled(2 * tall):
            i, half = eight_rows >> 1, eight_rows & 1
            for j in unrolled(wide // 2):
                # A lane has two outputs in each of two fragments, side by side. It swaps a pair
                # with its neighbour, so that each has four in a row to store.
                first = load_vector(totals, (i, 2 * j, 2 * half), 2)
                second = load_vector(totals, (i, 2 * j + 1, 2 * half), 2)
                x, y = first if odd else second
                got = cuda.shfl_xor_sync(ALL_LANES, x, 1), cuda.shfl_xor_sync(ALL_LANES, y, 1)
                row = top + 8 * eight_rows + group
                column = left + 16 * j + 8 * odd + 2 * (member & 2)
                values = got + second if odd else first + got
                if row < c.shape[0] and column < c.shape[1]:
                    store_vector(c, (row, column), values)

    return write
