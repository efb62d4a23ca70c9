"""What the memory system makes of each warp's request: sectors, and wavefronts over the banks.

Both take addresses and active flags with one row for each block.
"""

from typing import Any

import numpy as np

from lab.sim.native import native

SECTOR_BYTES = 32
BANKS = 32


@native
def count_sectors(addresses: Any, active: Any, size: int) -> tuple[int, int, int]:
    """Requests, the sectors that they touch, and the sectors that packed lanes would touch."""
    requests = sectors = packed = 0
    touched = np.empty(32, np.int64)
    for row in range(addresses.shape[0]):
        for start in range(0, addresses.shape[1], 32):
            lanes = distinct = 0
            highest = -1
            for thread in range(start, min(start + 32, addresses.shape[1])):
                if active[row, thread]:
                    lanes += 1
                    sector = addresses[row, thread] >> 5
                    earlier = 0 if sector > highest else distinct
                    while earlier and touched[earlier - 1] != sector:
                        earlier -= 1
                    if not earlier:
                        touched[distinct] = sector
                        distinct += 1
                        highest = max(highest, sector)
            requests += lanes > 0
            sectors += distinct
            packed += (lanes * size + SECTOR_BYTES - 1) // SECTOR_BYTES
    return requests, sectors, packed


@native
def _in_pairs(addresses: Any, active: Any, start: int, end: int) -> bool:
    """Whether each lane shares its address with the lane next to it, or with the next but one."""
    for partner in (1, 2):
        paired = True
        for thread in range(start, end):
            other = thread ^ partner
            if other < end and active[thread] and active[other]:
                paired &= addresses[thread] == addresses[other]
        if paired:
            return True
    return False


@native
def count_wavefronts(addresses: Any, active: Any, size: int, loads: bool) -> tuple[int, int, int]:
    """Requests, the wavefronts that they take, and those that they would take without conflicts.

    8-byte accesses are served half a warp at a time, and 16-byte ones a quarter. Two such phases
    of a load become one if their lanes come in pairs.
    """
    requests = wavefronts = ideal = 0
    unit = max(size, 4)  # a wide element spans neighbouring banks, which then act as one
    banks = 4 * BANKS // unit
    depth, words = np.empty(BANKS, np.int64), np.empty((BANKS, 32), np.int64)
    for row in range(addresses.shape[0]):
        for start in range(0, addresses.shape[1], 32):
            first, end = start, min(start + 32, addresses.shape[1])
            lanes = taken = 0
            while first < end:
                last = min(first + banks, end)
                if loads and size > 4 and first % (2 * banks) == 0:
                    both = min(first + 2 * banks, end)
                    last = both if _in_pairs(addresses[row], active[row], first, both) else last
                depth[:] = 0
                deepest = 0
                for thread in range(first, last):
                    if active[row, thread]:
                        lanes += 1
                        word = addresses[row, thread] >> (2 + unit // 8)
                        bank = word & (banks - 1)
                        earlier = depth[bank]
                        while earlier and words[bank, earlier - 1] != word:
                            earlier -= 1
                        if not earlier:
                            words[bank, depth[bank]] = word
                            depth[bank] += 1
                            deepest = max(deepest, depth[bank])
                taken, first = taken + deepest, last
            requests += lanes > 0
            wavefronts += taken
            ideal += min(taken, (lanes + banks - 1) // banks)
    return requests, wavefronts, ideal
