"""A block takes a strip of neighbouring outputs, with wide loads across it and threads down it.

This is `columns` in one launch. A thread loads `width` neighbours at once, each for another output.
The blockDim.y threads of a column merge what they found in shared memory. If there are too few
strips to fill the GPU, gridDim.y blocks share each, and the last merges their parts, as in `teams`.

x is flat memory, in which `locate` finds the elements. If `width` is more than one, that many
outputs are neighbours, and aligned, both in x and in out.
"""

from functools import cache
from math import gcd, prod

import numpy as np
from numba import cuda

from lab.base.hardware import LINE_BYTES, SECTOR_BYTES, ceil_div, round_up_to_power_of_two
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.intrinsics.vectors import VECTOR_BYTES, VECTOR_LENGTHS
from lab.kernels.helpers.folds import Fold, Summary, is_last_block, make_absorb
from lab.kernels.helpers.numbers import Registers, device_function, make_as_tuple
from lab.kernels.helpers.positions import Route, make_locate
from lab.kernels.reduction import Reduction, SinglePass, sharing
from lab.kernels.rung import Kernel, Rung

SHARED_BYTES = 32 * 1024
_CACHED_BYTES = 32 << 20  # of more, L2 loses what neighbouring strips share before both have it


@cache
def make_kernel(fold: Fold, width: int, loads: int, routes: tuple[int, ...]) -> Kernel:
    nothing, merge, finish, number = fold.nothing, fold.merge, fold.finish, fold.number
    element, result = fold.element, fold.result
    size, numbers = len(nothing), width * len(nothing)  # in one summary, and in all of a thread's
    absorb, one = make_absorb(fold, loads, 1), make_as_tuple(size)
    all_totals, all_results = make_as_tuple(numbers), make_as_tuple(width)
    locate_row, locate_element, locate_result = map(make_locate, routes)

    @device_function
    def put(totals: Registers, column: int, summary: Summary) -> None:
        for k in unrolled(size):
            totals[column * size + k] = summary[k]

    @device_function
    def merge_from(totals: Registers, array: np.ndarray, place: int) -> None:
        others = load_vector(array, place * numbers, numbers)
        for column in unrolled(width):
            put(totals, column, merge(one(totals, column * size), one(others, column * size)))

    @device_function
    def merge_down(totals: Registers) -> None:
        """Folds the block in half until its first row of threads has everything."""
        cells = cuda.shared.array(0, number, alignment=16)
        y, half = cuda.threadIdx.y, cuda.blockDim.y >> 1
        t = y * cuda.blockDim.x + cuda.threadIdx.x
        while half > 0:
            if half <= y < 2 * half:
                store_vector(cells, t * numbers, all_totals(totals, 0))
            cuda.syncthreads()  # the lower half has stored
            if y < half:
                merge_from(totals, cells, t + half * cuda.blockDim.x)
            half >>= 1

    @cuda.jit(launch_bounds=(1024, 1))
    def strips(
        x: np.ndarray,
        out: np.ndarray,
        parts: np.ndarray,
        tickets: np.ndarray,
        n: int,
        to_row: Route,
        to_element: Route,
        to_result: Route,
    ) -> None:
        y, down = cuda.threadIdx.y, cuda.blockDim.y
        me, across = cuda.grid(1), cuda.gridsize(1)
        start = locate_row(min(me * width, out.size - width), to_row)  # spare threads repeat

        totals, held = cuda.local.array(numbers, number), cuda.local.array((loads, width), element)
        for column in unrolled(width):
            put(totals, column, nothing)
        i, step = cuda.blockIdx.y * down + y, cuda.gridDim.y * down
        while np.uint32(i) < np.uint32(n):
            for load in unrolled(loads):
                place = locate_element(
                    min(np.uint32(i + load * step), np.uint32(n - 1)), to_element
                )
                values = load_vector(x, start + place, width)
                for column in unrolled(width):
                    held[load, column] = element(values[column])
            for column in unrolled(width):
                put(totals, column, absorb(one(totals, column * size), held, column, i, step, n))
            i += loads * step
        merge_down(totals)

        if cuda.gridDim.y > 1:
            if y == 0:
                place = cuda.blockIdx.y * across + me
                store_vector(parts, place * numbers, all_totals(totals, 0))
            if not is_last_block(tickets):
                return
            for column in unrolled(width):
                put(totals, column, nothing)
            part = y
            while part < cuda.gridDim.y:
                merge_from(totals, parts, part * across + me)
                part += down
            merge_down(totals)
        if y == 0 and me * width < out.size:
            results = cuda.local.array(width, result)
            for column in unrolled(width):
                results[column] = finish(one(totals, column * size), n)
            store_vector(out, locate_result(me * width, to_result), all_results(results, 0))

    return strips


def _width(problem: Reduction, block: int) -> int:
    kept, reduced, results = problem.layouts
    if kept.last.stride != 1 or results.last.stride != 1:
        return 1
    # A thread's summaries travel as one vector, through shared memory.
    room = min(VECTOR_LENGTHS[-1], SHARED_BYTES // (block * problem.reducer.identity.nbytes))
    runs = kept.last.length, kept.alignment, results.last.length, results.alignment
    widest = min(VECTOR_BYTES // problem.dtype.itemsize, room // len(problem.fold.nothing))
    return gcd(widest, *runs, reduced.alignment, reduced.last.stride)


def _loads(problem: Reduction, width: int) -> tuple[int, int]:
    """In a batch, and the batches in a column."""
    loads = sharing.loads_in_a_batch(problem, width, problem.n)
    return loads, ceil_div(problem.n, loads)


def _threads(problem: Reduction, width: int) -> tuple[int, int]:
    """The fewest across a strip that waste few bytes, and as many down it as are of use."""
    size = problem.dtype.itemsize
    strip = LINE_BYTES if problem.rows * problem.n * size > _CACHED_BYTES else SECTOR_BYTES
    across = min(max(strip // (width * size), 8), 32)
    down = sharing.threads_a_row(problem, problem.rows // width, _loads(problem, width)[1])
    return min(across, max(problem.layouts[0].last.length // width, 1)), down


def plan(problem: Reduction, block: int) -> SinglePass:
    width, fold = _width(problem, block), problem.fold
    across, down = _threads(problem, width)
    down = min(down, round_up_to_power_of_two(block // across + 1) // 2)
    across *= block // (across * down)
    (loads, batches), blocks = _loads(problem, width), ceil_div(problem.rows, across * width)
    parts = sharing.blocks_a_row(problem, blocks, across * down, batches // down)
    steps = ceil_div(problem.n, down * parts) + down.bit_length() * min(parts, 2) + parts // down
    return SinglePass(
        make_kernel(fold, width, loads, tuple(map(len, problem.routes))),
        (blocks, parts),
        (across, down),
        shared_bytes=across * down * width * np.array(fold.nothing).nbytes,
        depth=steps * fold.roundings,
        summaries=blocks * across * width * parts,
    )


PARAMETERS = {
    "block": sharing.block_for(lambda problem: prod(_threads(problem, _width(problem, 512))))
}
RUNG = Rung("strips", 10, __doc__, plan, PARAMETERS, objection=sharing.too_many_positions)
