"""Warps of one block with different jobs."""

import numpy as np
from numba import cuda, int32

from lab import intrinsics as ptx
from lab.intrinsics import TensorMap, unrolled


@cuda.jit
def elect(out):
    t = cuda.threadIdx.x
    if t // 32 != 1:
        out[t] = ptx.elect_one()


def case_ok_one_lane_of_each_warp():
    return elect, 1, 96, 0, (np.full(96, 7, np.int32),)


@cuda.jit(launch_bounds=(384, 1))
def trade(unused, x, out):
    """Two warpgroups each hold more values than an equal share of the registers would."""
    values = cuda.local.array(192, int32)
    t = cuda.threadIdx.x
    if t < 256:
        ptx.take_registers(232)
        for i in unrolled(192):
            values[i] = x[(t + i) % 64]
        ptx.sync_named(1, 256)
        for i in unrolled(192):
            out[t, i % 4] += values[i] * values[191 - i]
    else:
        ptx.give_registers(40)
        out[t, 0] = t


def case_ok_registers_change_hands():
    through_lab_launch = TensorMap(np.zeros((1, 8, 64), np.uint16), 8)  # it compiles for sm_90a
    x = np.arange(64, dtype=np.int32) - 20
    return trade, 1, 384, 0, (through_lab_launch, x, np.zeros((384, 4), np.int32))
