"""On the simulator, each microbenchmark does the work that calibration credits it with."""

import numpy as np
import pytest

import lab
from lab import intrinsics as ptx
from lab.prediction import calibration
from lab.prediction import microbenchmarks as kernels
from lab.prediction.microbenchmarks import ACCESSES, HOPS, PRODUCTS, STEPS


def in_a_turn(counter, kernel, block, *args):
    """What one more turn adds to a counter."""
    one, two = (lab.simulate(kernel, 1, block, *args, turns) for turns in (1, 2))
    assert one.faults == two.faults == []
    return getattr(two.counters, counter) - getattr(one.counters, counter)


@pytest.mark.parametrize("name", kernels.ARITHMETIC)
def test_arithmetic_runs_without_faults(name):
    dtype = kernels.ARITHMETIC[name].dtype
    args = np.ones(64, dtype), np.zeros((32, 8), dtype)
    assert in_a_turn("warp_operations", kernels.make_arithmetic(name, 8), 32, *args) >= STEPS


@pytest.mark.parametrize("chains", [1, 8])
def test_the_chains_share_the_steps_of_a_turn(chains):
    out = np.zeros((32, chains), np.float32)
    lab.simulate(kernels.make_arithmetic("float32", chains), 1, 32, np.ones(64, np.float32), out, 2)
    assert (out == 1 + 2 * STEPS // chains).all()


def test_the_loop_takes_as_many_turns_as_asked():
    out = np.zeros(32, np.float32)
    lab.simulate(kernels.count, 1, 32, out, np.float32(1), 37)
    assert (out == 37).all()


@pytest.mark.parametrize(
    ("where", "spacing", "counter", "for_each_load"),
    [
        ("shared", 1, "shared_wavefronts", 1),
        ("global", 1, "global_load_sectors", 4),
        ("global", 33, "global_load_sectors", 32),
    ],
)
def test_a_chase_makes_the_loads_that_it_should(where, spacing, counter, for_each_load):
    args = np.arange(2**14, dtype=np.uint32), spacing, np.uint32(0), np.zeros((32, 8), np.uint32)
    assert in_a_turn(counter, kernels.make_chase(where, 8), 32, *args) == for_each_load * HOPS


@pytest.mark.parametrize("where", ["global", "atomic"])
def test_a_chase_visits_every_line_of_the_ring_before_it_returns(where):
    links, ends = calibration.ring(3 * HOPS), []
    for turns in (1, 2, 3):
        out = np.ones((1, 1), np.uint32)
        lab.simulate(kernels.make_chase(where, 1), 1, 1, links, 1, np.uint32(0), out, turns)
        ends.append(out[0, 0])
    assert [end == 0 for end in ends] == [False, False, True]


def test_a_stream_wraps_round_and_moves_whole_rows():
    source = np.arange(3 * 32 * ACCESSES * 4, dtype=np.float32)
    args = source, np.zeros_like(source), np.uint32(3), np.zeros(1, np.float32)
    assert lab.simulate(kernels.make_stream(True, True), 1, 32, *args, 5).faults == []
    assert (args[1] == source).all()
    for writes, counter in enumerate(("global_load_bytes", "global_store_bytes")):
        stream = kernels.make_stream(not writes, bool(writes))
        assert in_a_turn(counter, stream, 32, *args) == 32 * ACCESSES * 16


def test_scattered_lanes_touch_sectors_of_their_own():
    words, out = np.zeros(2**18, np.float32), np.zeros(256, np.float32)
    sectors = in_a_turn("global_load_sectors", kernels.make_scatter("read"), 256, words, out)
    assert sectors > 0.99 * 256 * ACCESSES
    lab.simulate(kernels.make_scatter("add"), 1, 256, words, out, 3)
    assert words.sum() == 3 * 256 * ACCESSES
    assert (words.reshape(8, -1).sum(1) > words.sum() / 10).all()


@pytest.mark.parametrize(("mask", "addresses"), [(0, 1), (31, 32), (-32, 2), (-1, 64)])
def test_the_mask_chooses_who_shares_an_address(mask, addresses):
    for kernel in (kernels.global_atomics, kernels.make_shared_atomics(np.float32)):
        out = np.zeros(64, np.float32)
        assert lab.simulate(kernel, 1, 64, out, mask, np.float32(1), 2).faults == []
        assert out[out > 0].tolist() == [2 * ACCESSES * 64 / addresses] * addresses


def test_tensor_cores_do_the_flops_that_are_counted():
    args = np.zeros((32, 8), np.uint32), np.zeros((32, 16), np.float32)
    mma = kernels.make_mma(ptx.mma_float16, 4, np.float32, 4)
    assert in_a_turn("flops", mma, 32, *args) == PRODUCTS * 2 * 16 * 8 * 16
    args = np.zeros(kernels.WGMMA_ELEMENTS, np.uint16), np.zeros(256, np.float32)
    assert in_a_turn("flops", kernels.wgmma, 256, *args) == 2 * (2 * 64 * 64 * 256)
