"""A team of threads as large as the row needs, and the last block to finish adds up the parts.

A team is blockDim.x threads, from one to a whole block, so short rows leave no lane idle. If there
are too few rows to fill the GPU, gridDim.y teams share each. Their blocks store a part and take a
ticket, and whichever comes last merges the parts, in a fixed order. So one launch does it all.

x is flat memory. `locate` finds a row in it, and an element in a row, so any axes can be reduced
where they lie. If `width` is more than one, a row is contiguous, or is made of aligned pieces.
"""

from functools import cache
from math import gcd

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers.folds import Fold, Summary, is_last_block, make_absorb
from lab.kernels.helpers.numbers import DeviceFunction, accumulator, device_function, make_as_tuple
from lab.kernels.helpers.positions import Route, make_locate
from lab.kernels.reduction import Reduction, SinglePass, sharing
from lab.kernels.reduction.shuffle import ALL_LANES
from lab.kernels.rung import Kernel, Rung


@cache
def make_team_total(fold: Fold) -> DeviceFunction:
    """A device function that merges the summaries of a team's threads."""
    number, merge, size = fold.number, fold.merge, len(fold.nothing)
    signed, as_tuple = accumulator(np.dtype(number)).type, make_as_tuple(size)

    @device_function
    def across_lanes(total: Summary, lanes: int) -> Summary:
        other = cuda.local.array(size, number)
        while lanes > 1:
            lanes >>= 1
            for k in unrolled(size):
                other[k] = cuda.shfl_xor_sync(ALL_LANES, signed(total[k]), lanes)
            total = merge(total, as_tuple(other, 0))
        return total

    @device_function
    def team_total(total: Summary) -> Summary:
        of_warp = cuda.shared.array((32, size), number, alignment=16)
        lane, warps = cuda.threadIdx.x, cuda.blockDim.x >> 5
        total = across_lanes(total, min(cuda.blockDim.x, 32))
        if warps > 1:
            first = cuda.threadIdx.y * warps
            if lane & 31 == 0:
                store_vector(of_warp, (first + (lane >> 5), 0), total)
            cuda.syncthreads()  # every warp has reported
            total = load_vector(of_warp, (first + (lane & warps - 1), 0), size)
            total = across_lanes(total, warps)
        return total

    return team_total


@cache
def make_kernel(fold: Fold, width: int, loads: int, routes: tuple[int, ...]) -> Kernel:
    nothing, merge, finish, size = fold.nothing, fold.merge, fold.finish, len(fold.nothing)
    absorb, absorb_one = make_absorb(fold, loads, width), make_absorb(fold, 1, 1)
    locate_row, locate_element, locate_result = map(make_locate, routes)
    team_total, element = make_team_total(fold), fold.element

    @cuda.jit(launch_bounds=(1024, 1))
    def teams(
        x: np.ndarray,
        out: np.ndarray,
        parts: np.ndarray,
        tickets: np.ndarray,
        n: int,
        to_row: Route,
        to_element: Route,
        to_result: Route,
    ) -> None:
        lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
        row = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        start = locate_row(min(row, out.size - 1), to_row)  # a spare team repeats the last row
        head = min(-start & width - 1, n)  # whole, aligned vectors lie from here to `end`
        end = head + (n - head & -width)
        me, threads = cuda.blockIdx.y * lanes + lane, cuda.gridDim.y * lanes

        total, held = nothing, cuda.local.array((loads, width), element)
        i, step = head + me * width, threads * width
        while np.uint32(i) < np.uint32(end):
            for load in unrolled(loads):
                place = locate_element(
                    min(np.uint32(i + load * step), np.uint32(end - width)), to_element
                )
                values = load_vector(x, start + place, width)
                for k in unrolled(width):
                    held[load, k] = element(values[k])
            total = absorb(total, held, 0, i, step, end)
            i += loads * step
        while me < head + n - end:  # the few elements on either side
            i = me if me < head else me - head + end
            held[0, 0] = element(x[start + i])
            total = absorb_one(total, held, 0, i, 0, n)
            me += threads
        total = team_total(total)

        if cuda.gridDim.y > 1:
            first = row * cuda.gridDim.y
            if lane == 0:
                store_vector(parts, (first + cuda.blockIdx.y) * size, total)
            if not is_last_block(tickets):
                return
            total, part = nothing, lane
            while part < cuda.gridDim.y:
                total = merge(total, load_vector(parts, (first + part) * size, size))
                part += lanes
            total = team_total(total)
        if lane == 0 and row < out.size:
            out[locate_result(row, to_result)] = finish(total, n)

    return teams


def _width(problem: Reduction) -> int:
    kept, reduced, _ = problem.layouts
    widest = VECTOR_BYTES // problem.dtype.itemsize
    if reduced.last.stride != 1:
        return 1
    if len(reduced.axes) == 1 and problem.n >= 8 * widest:  # long enough to have ragged ends
        return widest
    return gcd(widest, reduced.last.length, reduced.alignment, kept.alignment, kept.last.stride)


def _loads(problem: Reduction) -> tuple[int, int]:
    """In a batch, and the batches in a row."""
    width = _width(problem)
    loads = sharing.loads_in_a_batch(problem, width, ceil_div(problem.n, width))
    return loads, ceil_div(problem.n, width * loads)


def _lanes(problem: Reduction) -> int:
    """Eight vectors fill a line of the cache."""
    return sharing.threads_a_row(problem, problem.rows, _loads(problem)[1], least=8)


def plan(problem: Reduction, block: int) -> SinglePass:
    width, fold, lanes = _width(problem), problem.fold, min(_lanes(problem), block)
    (loads, batches), blocks = _loads(problem), ceil_div(problem.rows, block // lanes)
    parts = sharing.blocks_a_row(problem, blocks, block, batches // lanes)
    steps = ceil_div(problem.n, lanes * parts * width) + ceil_div(2 * width, lanes * parts)
    steps += lanes.bit_length() * min(parts, 2) + parts // lanes
    return SinglePass(
        make_kernel(fold, width, loads, tuple(map(len, problem.routes))),
        (blocks, parts),
        (lanes, block // lanes),
        depth=width + steps * fold.roundings,
        summaries=blocks * (block // lanes) * parts,
    )


PARAMETERS = {"block": sharing.block_for(_lanes)}
RUNG = Rung("teams", 9, __doc__, plan, PARAMETERS, objection=sharing.too_many_positions)
