"""Adds up what several blocks have for the same outputs, in a fixed order, within one launch.

Each block leaves its totals in a slot in global memory, and draws a ticket. Whoever draws the last
ticket adds the slots in order, so nobody waits, and the result does not depend on who is last.
Many blocks do so in groups of GROUP, whose sums then meet in the same way.
"""

from functools import cache
from math import gcd

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Registers, device_function

GROUP = 8


def depth_of(parts: int) -> int:
    """The most additions that a part goes through."""
    return min(parts, GROUP) + depth_of(ceil_div(parts, GROUP)) if parts > 1 else 0


def levels_of(parts: int) -> int:
    """How many tickets the last block draws."""
    return 1 + levels_of(ceil_div(parts, GROUP)) if parts > 1 else 0


@device_function
def is_last_of(members: int, tickets: np.ndarray, at: int) -> bool:
    cuda.syncthreads()
    is_last = False
    if cuda.threadIdx.x == 0:
        cuda.threadfence()  # the block's totals are out before its ticket is drawn,
        is_last = cuda.atomic.add(tickets, at, 1) == members - 1
        if is_last:
            tickets[at] = 0
            cuda.threadfence()  # and the others' are read only afterwards
    return cuda.syncthreads_or(np.int32(is_last)) != 0


@cache
def make_hand_over(dtype: np.dtype, threads: int, count: int) -> DeviceFunction:
    """A thread has `count` totals. Each part needs a slot for those of a block, and a ticket."""
    number, width = dtype.type, gcd(count, 4)
    vectors, slot_size = count // width, threads * count
    together = min(max(64 // count, 1), GROUP)  # slots whose loads are in flight at once

    @device_function
    def add_up(totals: Registers, slots: np.ndarray, at: int, step: int, members: int) -> None:
        for i in unrolled(count):
            totals[i] = 0
        for start in range(0, members, together):
            for member in unrolled(together):
                slot = at + min(start + member, members - 1) * step
                for i in unrolled(vectors):
                    values = load_vector(slots, slot + i * threads * width, width)
                    for v in unrolled(width):
                        is_there = member == 0 or start + member < members
                        totals[i * width + v] += values[v] if is_there else number(0)

    @device_function
    def hand_over(
        totals: Registers, slots: np.ndarray, tickets: np.ndarray, first: int, part: int, parts: int
    ) -> bool:
        """The parts have the slots from `first` on. True in the block that ends up with the sum."""
        own, apart, level = (cuda.threadIdx.x & 1023) * width, 1, 0
        while parts > 1:
            eldest = part & -GROUP
            leader, members = first + eldest * apart, min(parts - eldest, GROUP)
            if members > 1:
                at = (first + part * apart) * slot_size + own
                for i in unrolled(vectors):
                    values = load_vector(totals, i * width, width)
                    store_vector(slots, at + i * threads * width, values)
                if not is_last_of(members, tickets, leader + level):
                    return False
                add_up(totals, slots, leader * slot_size + own, apart * slot_size, members)
            part, parts = part // GROUP, (parts + GROUP - 1) // GROUP
            apart, level = apart * GROUP, level + 1
        return True

    return hand_over
