"""What the matrix-vector rungs share.

They see a product as a *matrix*, [batch, line, k], times a few *vectors*, [batch, vector, k], which
gives [batch, vector, line]. The matrix is a if c is tall, and b if c is wide.
"""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div, round_up_to_power_of_two
from lab.base.views import View
from lab.intrinsics import unrolled
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers.handover import depth_of, levels_of, make_hand_over
from lab.kernels.helpers.numbers import DeviceFunction, Number, Shared, device_function, divided
from lab.kernels.helpers.tiles import SPLITS
from lab.kernels.matmul import Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel

MOST_VECTORS = 8  # that a block takes
ACROSS = 8  # lanes side by side, where they lie across the lines
RESIDENT = 512  # threads on a multiprocessor. So few have the registers for many loads at once
BLOCKS = (32, 64, 128, 256, 512)
MOST_ROUNDS = 32  # of a block, along k; or else the last blocks to start run on alone for long
_HANDOVER_ROUNDS = 3  # each level of adding up a split takes about as long as so many rounds


class Lines(NamedTuple):
    number: int  # of lines, or of vectors
    k_contiguous: bool
    width: int  # the most elements that one load can take, in the direction that is contiguous


def operands(problem: Matmul) -> tuple[Lines, Lines]:
    """The matrix, and the vectors."""
    a_width, b_width = problem.widths
    a = Lines(problem.m, not problem.a_transposed, a_width)
    b = Lines(problem.n, problem.b_transposed, b_width)
    return (a, b) if problem.m >= problem.n else (b, a)


def vectors_in_a_block(problem: Matmul) -> int:
    return min(round_up_to_power_of_two(min(problem.m, problem.n)), MOST_VECTORS)


def blocks(problem: Matmul, lines: int) -> tuple[int, int, int]:
    many, few = max(problem.m, problem.n), min(problem.m, problem.n)
    return ceil_div(many, lines), ceil_div(few, MOST_VECTORS), problem.batch


def loads_of(problem: Matmul, width: int) -> int:
    """Narrow loads go several at a time, to take four elements or a whole vector."""
    return max(min(4, VECTOR_BYTES // problem.dtype.itemsize) // width, 1)


def power_of_two(wanted: float, least: int, most: int) -> int:
    """The largest that is no more than `wanted`, within limits."""
    return 1 << int(min(max(wanted, least), most)).bit_length() - 1


def room(problem: Matmul, lines: int) -> float:
    """The threads that a full GPU has for each `lines` lines."""
    return problem.multiprocessors * RESIDENT / prod(blocks(problem, lines))


def split_for(to_fill: float, rounds: int) -> int:
    """The parts that end `rounds` along k soonest, and are no more than fill the GPU."""
    splits = [split for split in SPLITS if split <= max(to_fill, 1)]
    return min(splits, key=lambda n: ceil_div(rounds, n) + _HANDOVER_ROUNDS * levels_of(n))


def _turned(stack: View, if_so: bool) -> View:
    return stack.transposed((0, 2, 1)) if if_so else stack


def tiling(
    problem: Matmul,
    kernel: Kernel,
    lines: int,
    block: int,
    split: int,
    step: int,
    turned: bool = False,
) -> Tiling:
    """A block takes `lines` lines, and a stretch of k that is a multiple of `step`.

    If `turned`, the kernel gets the matrix as [batch, k, line].
    """
    length = ceil_div(problem.k, split * step) * step
    parts, (across, down, batch) = ceil_div(problem.k, length), blocks(problem, lines)
    slots = across * down * batch * parts * (parts > 1)
    slot_size = ceil_div(lines * vectors_in_a_block(problem), block) * block
    terms = ceil_div(length, block * 8) * 8 * (ACROSS if turned else 1)  # that a thread adds
    depth = terms + ACROSS + 5 + block // 32 + depth_of(parts)

    def arguments(a: View, b: View, c: View, *workspace: View) -> tuple[Any, ...]:
        a, b = _turned(a, problem.a_transposed), _turned(b, not problem.b_transposed)
        is_tall = problem.m >= problem.n
        matrix, vectors = (a, b) if is_tall else (b, a)
        return _turned(matrix, turned), vectors, _turned(c, is_tall), *workspace, length, parts

    return Tiling(
        kernel,
        (across * parts, down, batch),
        (block,),
        depth=min(depth, problem.k),
        keeps_layout=True,
        splits_itself=True,
        workspace=(slots * slot_size, slots),
        arguments=arguments,
    )


@device_function
def own_share(parts: int) -> tuple[Number, Number]:
    """Which lines this block takes, and which part of k. Neighbours take neighbouring lines."""
    part, nth = divided(cuda.blockIdx.x, divided(cuda.gridDim.x, parts)[0])
    return nth, part


@cache
def make_finish(dtype: np.dtype, block: int, lines: int, few: int) -> DeviceFunction:
    """A device function that adds up [warp, vector * lines + line], then the parts, and stores."""
    number, outputs, warps = dtype.type, lines * few, block // 32
    count = ceil_div(outputs, block)
    hand_over = make_hand_over(dtype, block, count)

    @device_function
    def finish(
        by_warp: Shared, out: Matrices, slots: np.ndarray, tickets: np.ndarray, parts: int
    ) -> None:
        totals = cuda.local.array(count, number, alignment=16)
        t, (nth, part) = cuda.threadIdx.x & (block - 1), own_share(parts)
        cuda.syncthreads()  # every warp's totals are there
        for i in unrolled(count):
            totals[i] = 0
            if t + i * block < outputs:
                for warp in unrolled(warps):
                    totals[i] += by_warp[warp, t + i * block]
        first = (cuda.blockIdx.z * cuda.gridDim.y + cuda.blockIdx.y) * cuda.gridDim.x + nth * parts
        if hand_over(totals, slots, tickets, first, part, parts):
            for i in unrolled(count):
                v, line = divmod(t + i * block, lines)
                vector, line = cuda.blockIdx.y * few + v, nth * lines + line
                if v < few and vector < out.shape[1] and line < out.shape[2]:
                    out[cuda.blockIdx.z, vector, line] = totals[i]

    return finish
