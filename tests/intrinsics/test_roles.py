"""Electing a lane, and trading registers."""

import numpy as np
import pytest
from numba import cuda

import lab
from lab import intrinsics as ptx


def trader(taken, kept, bounds=(384, 1), takers=256):
    @cuda.jit(launch_bounds=bounds)
    def kernel(out):
        if cuda.threadIdx.x < takers:
            ptx.take_registers(taken)
        else:
            ptx.give_registers(kept)
        out[cuda.grid(1)] = 1

    return kernel


def faults_of(kernel, **options):
    return lab.simulate(kernel, 2, 384, np.zeros(768), **options).faults


@pytest.mark.parametrize(("taken", "kept"), [(232, 40), (240, 24), (168, 168), (176, 24)])
def test_a_trade_within_what_the_block_has_is_clean(taken, kept):
    assert faults_of(trader(taken, kept)) == []


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (trader(240, 40), "would wait for ever: its block lacks 2,048 registers"),
        (trader(232, 40, bounds=(384, 2)), "its block lacks 33,792 registers"),
        (trader(160, 40), "has 168 registers, so it cannot go up to 160"),
        (trader(168, 176), "has 168 registers, so it cannot go down to 176"),
        (trader(228, 40), "asks for 228 registers"),
        (trader(168, 16), "asks for 16 registers"),
        (trader(232, 40, bounds=None), "without knowing how many it has"),
    ],
)
def test_a_trade_that_cannot_work_is_a_fault(kernel, words):
    faults = faults_of(kernel)
    assert {fault.kind for fault in faults} == {"register-count"}
    assert words in faults[0].message


def test_part_of_a_warpgroup_cannot_trade():
    assert "divergent-barrier" in {f.kind for f in faults_of(trader(176, 40, takers=288))}


@pytest.mark.parametrize("cc", ["sm_80", "sm_120"])
def test_only_sm_90_trades(cc):
    with pytest.raises(lab.CompileError, match="sm_90"):
        faults_of(trader(232, 40), cc=cc)


def test_part_of_a_warp_cannot_elect():
    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x < 40:
            out[cuda.threadIdx.x] = ptx.elect_one()

    (fault,) = lab.simulate(kernel, 1, 64, np.zeros(64)).faults
    assert fault.kind == "divergent-barrier"
