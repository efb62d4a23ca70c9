"""How `teams` and `strips` share out a row, between threads and between blocks.

A thread takes a *batch* of loads at a time, which are all on their way at once. The fewer threads
share a row, the less there is to merge. So a row gets as few as will keep the GPU busy.
"""

from collections.abc import Callable
from dataclasses import replace

from lab.base.hardware import ceil_div, round_up_to_power_of_two
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels.helpers.positions import POSITION_BITS
from lab.kernels.reduction import Reduction
from lab.kernels.rung import BLOCK, Parameter

_BUSY, _FULL = 512, 1024  # threads on a multiprocessor
_MOST_BATCHES = 16  # or else the last threads to start would run on alone
_WORTH_A_TICKET = 5  # batches a thread: fewer take less time than a second round of merging


def loads_in_a_batch(problem: Reduction, width: int, in_a_row: int) -> int:
    most = 4 if width * problem.dtype.itemsize == VECTOR_BYTES else 8
    return min(most, round_up_to_power_of_two(in_a_row))


def threads_a_row(problem: Reduction, rows: int, batches: int, least: int = 1) -> int:
    to_keep_busy = ceil_div(_BUSY * problem.multiprocessors, max(rows, 1))
    return round_up_to_power_of_two(
        min(batches, max(least, to_keep_busy, batches // _MOST_BATCHES))
    )


def blocks_a_row(problem: Reduction, blocks: int, threads: int, batches_a_thread: int) -> int:
    """Given the blocks of `threads`, and the batches, that there would be with one."""
    if batches_a_thread < _WORTH_A_TICKET:
        return 1
    return max(1, min(batches_a_thread, _FULL // threads * problem.multiprocessors // blocks))


def block_for(threads: Callable[[Reduction], int]) -> Parameter:
    """By default a block is small, unless more threads than that want to merge with each other."""
    return replace(
        BLOCK,
        default=lambda problem: min(max(round_up_to_power_of_two(threads(problem)), 128), 512),
    )


def too_many_positions(problem: Reduction) -> str | None:
    if max(problem.rows, problem.n) >> POSITION_BITS:
        return f"takes fewer than 2**{POSITION_BITS} rows, and elements in each"
    return None
