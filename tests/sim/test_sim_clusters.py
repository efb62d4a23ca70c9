"""Each mistake with clusters, mbarriers and named barriers, beside the kernel that is right."""

import numpy as np
import pytest
from simtools import function, kinds

import lab
from lab import intrinsics as ptx

OPENING = """\
ptx.cluster_dims(BLOCKS)
cells, ready = cuda.shared.array(64, int32), cuda.shared.array(2, uint64)
tile = cuda.shared.array(512, uint16, alignment=1024)
t, block, rank = cuda.threadIdx.x, cuda.blockIdx.x, ptx.cluster_rank()
theirs = ptx.remote_shared(cells, rank ^ 1)
"""
FIRST_LINE = 7
SYNC, RELAXED = "ptx.cluster_sync()", "ptx.cluster_arrive_relaxed(); ptx.cluster_wait()"
LOCAL_SYNC, GRID_SYNC = "cuda.syncthreads()", "cuda.cg.this_grid().sync()"
WRITE, READ = "cells[t] = 100 * block + t", "out[block, t] = theirs[t]"
INIT = "if t < 2: ptx.barrier_init(ready, t, 1 + t)"
EXPECT = "if t == 0: ptx.barrier_expect(ready, 0, 1024)"
SEND = "if t == rank == 0: ptx.tma_load_multicast(tile, 0, box, (0, 0, 0), ready, 0, 0b11)"
WAIT, USE = "ptx.barrier_wait(ready, 0, 0)", "out[block, t] = tile[t]"
RELEASE = f"{LOCAL_SYNC}\nif t == 0: ptx.barrier_arrive_remote(ready, 1, 0)"
AWAIT_RELEASE = "if rank == 0: ptx.barrier_wait(ready, 1, 0)"
FIRST_ROUND = INIT, RELAXED, EXPECT, SEND, WAIT, USE
SECOND_ROUND = EXPECT, SEND, "ptx.barrier_wait(ready, 0, 1)"


def run(*lines, blocks=2, grid=4, **options):
    kernel = function("out, box", OPENING + "\n".join(lines), ptx=ptx, BLOCKS=blocks)
    out = np.zeros((2 * np.prod(grid), 64), np.int32)
    box = ptx.TensorMap(np.arange(512, dtype=np.uint16).reshape(1, 8, 64), 8)
    return lab.simulate(kernel, grid, 64, out, box, **options), out


@pytest.mark.parametrize("barrier", [SYNC, GRID_SYNC])
def test_blocks_read_each_other(barrier):
    report, out = run(WRITE, barrier, READ, barrier)
    assert report.faults == []
    np.testing.assert_array_equal(out[:4], np.add.outer([100, 0, 300, 200], range(64)))
    counters = report.counters
    assert (counters.remote_requests, counters.remote_bytes) == (8, 1024)
    assert counters.shared_requests == 8


@pytest.mark.parametrize("blocks", [2, 6, 8])
def test_a_cluster_is_never_cut_between_waves(blocks):
    report, out = run(WRITE, SYNC, READ, SYNC, blocks=blocks, grid=1224)
    assert report.faults == []
    np.testing.assert_array_equal(out[:1224, 0], 100 * (np.arange(1224) ^ 1))


def test_a_multicast_may_follow_the_release_of_every_reader():
    report, out = run(*FIRST_ROUND, RELEASE, AWAIT_RELEASE, *SECOND_ROUND)
    assert report.faults == []
    np.testing.assert_array_equal(out[:4], np.tile(range(64), (4, 1)))
    assert report.counters.global_load_bytes == 2 * 2 * 1024  # a box is read once for both


@pytest.mark.parametrize("ending", [SYNC, AWAIT_RELEASE, f"if t == 40 and {AWAIT_RELEASE[3:]}"])
def test_a_block_may_end_once_it_knows_of_every_arrival(ending):
    assert run(INIT, RELAXED, RELEASE, ending)[0].faults == []


# name: (the lines, the kind, words in the message or the fix)
MISTAKES = {
    "a block's barrier": ((SYNC, WRITE, LOCAL_SYNC, READ, SYNC), "shared-race", "`cluster_sync()`"),
    "relaxed before a load": ((WRITE, RELAXED, READ, SYNC), "shared-race", "neither loads nor"),
    "written over": ((WRITE, SYNC, READ, "cells[t] = 0", SYNC), "shared-race", "of block 1"),
    "never written": ((SYNC, READ, SYNC), "uninitialized-read", "`cells[0]` of block 1"),
    "not started": (("theirs[t] = 1", SYNC), "absent-block", "may not have started"),
    "load after the end": ((WRITE, SYNC, READ), "absent-block", "may have ended"),
    "store after the end": ((SYNC, "theirs[t] = 1"), "absent-block", "may have ended"),
    "atomic after the end": (
        (WRITE, SYNC, "cuda.atomic.add(theirs, t, 1)"),
        "absent-block",
        "may have ended",
    ),
    "relaxed at the end": ((WRITE, SYNC, READ, RELAXED), "absent-block", "relaxed"),
    "no wait at the end": ((WRITE, SYNC, READ, "ptx.cluster_arrive()"), "absent-block", "ended"),
    "arrival after the end": ((INIT, RELAXED, RELEASE), "absent-block", "arrives at an mbarrier"),
    "relaxed after an arrival": (
        (INIT, RELAXED, RELEASE, RELAXED),
        "absent-block",
        "A relaxed arrival is not enough",
    ),
    "a block for a rank": (
        (SYNC, "ptx.remote_shared(cells, block)[t] = 1", SYNC),
        "out-of-bounds",
        "rank 2, but the ranks of its cluster are 0 to 1",
    ),
    "past the array": ((SYNC, "theirs[t + 1] = 1", SYNC), "out-of-bounds", "index 64"),
    "arrival outside": (
        (INIT, RELAXED, "ptx.barrier_arrive_remote(ready, 0, -1)"),
        "out-of-bounds",
        "rank -1",
    ),
    "mask too wide": (
        (INIT, RELAXED, EXPECT, SEND.replace("0b11", "0b111"), WAIT),
        "out-of-bounds",
        "rank 2",
    ),
    "another cluster": (
        ("out[block, t] = t", SYNC, "out[4 + block, t] = out[block ^ 2, t]"),
        "global-race",
        "second launch",
    ),
    "a box that nobody awaits": (
        (INIT, RELAXED, EXPECT, SEND, f"if rank == 0: {WAIT}", SYNC),
        "shared-race",
        "that block ends first",
    ),
    "a box that only the sender awaits": (
        (INIT, RELAXED, EXPECT, SEND, f"if rank == 0: {WAIT}", SYNC, USE, WAIT),
        "shared-race",
        "in each block",
    ),
    "a slot that is still read": (
        (*FIRST_ROUND, LOCAL_SYNC, *SECOND_ROUND),
        "shared-race",
        "A multicast overwrites",
    ),
    "a release before the read": (
        (*FIRST_ROUND[:-1], RELEASE, USE, LOCAL_SYNC, AWAIT_RELEASE, *SECOND_ROUND),
        "shared-race",
        "A multicast overwrites",
    ),
    "a release for a store": (
        (INIT, RELAXED, WRITE, RELEASE, AWAIT_RELEASE, f"if rank == 0: {READ}", SYNC),
        "shared-race",
        "hands over no stores",
    ),
    "two arrivals": (("ptx.cluster_arrive()", SYNC), "divergent-barrier", "arrives twice"),
    "no arrival": (("ptx.cluster_wait()",), "divergent-barrier", "no `cluster_arrive()`"),
    "a block that leaves": (
        ("if rank == 1: return", SYNC),
        "divergent-barrier",
        f"waits at line {FIRST_LINE + 1}",
    ),
    "two kinds of barrier": (
        (f"if t < 32: {SYNC}", f"else: {LOCAL_SYNC}"),
        "divergent-barrier",
        f"waits at line {FIRST_LINE}.",
    ),
    "too few named": (("if t < 32: ptx.sync_named(1, 64)",), "divergent-barrier", "32 come"),
    "too many named": (("ptx.sync_named(1, 32)",), "divergent-barrier", "64 come"),
    "part of a warp named": (("ptx.sync_named(1, 48)",), "divergent-barrier", "multiple of 32"),
    "number 0": (("ptx.sync_named(0, 64)",), "divergent-barrier", "from 1 to 15"),
    "number 16": (("ptx.sync_named(16, 64)",), "divergent-barrier", "from 1 to 15"),
    "another team": (
        (WRITE, "ptx.sync_named(1 + t // 32, 32)", "out[block, t] = cells[63 - t]"),
        "shared-race",
        "thread 63",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_reported_in_its_own_words(name):
    lines, kind, words = MISTAKES[name]
    faults = run(*lines)[0].faults
    assert kinds(faults) == [kind]
    assert words in faults[0].message + faults[0].fix


def test_a_multicast_needs_the_others_barriers_set_up():
    faults = run(INIT, LOCAL_SYNC, EXPECT, SEND, WAIT, SYNC)[0].faults
    assert kinds(faults) == ["absent-block", "shared-race"]
    assert any("`barrier_init`" in fault.fix for fault in faults)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ((EXPECT, SEND.replace("0b11", "0b01")), "block 1 waits for `ready.0.`: 1,024 announced"),
        ((SEND,), "lacks 1 of its 1 arrivals, and 1,024 more bytes came"),
    ],
)
def test_a_hang_says_what_the_mbarrier_lacks(lines, words):
    with pytest.raises(
        lab.SimulationLimit, match=f"{words}.*\n.*line {FIRST_LINE + 2 + len(lines)},"
    ):
        run(INIT, RELAXED, *lines, WAIT)


@pytest.mark.parametrize(
    ("line", "options", "error", "words"),
    [
        ("", {"grid": 3}, lab.LaunchError, "no multiple of the cluster's 2; round it up to 4"),
        ("", {"grid": (1, 2)}, lab.LaunchError, "1 blocks along x"),
        ("", {"blocks": 9}, lab.CompileError, "1 to 8 blocks, not 9"),
        ("", {"cc": (8, 0)}, lab.CompileError, "clusters need sm_90"),
        ("ptx.cluster_dims(4)", {}, lab.CompileError, "not both 2 and 4"),
        ("ptx.remote_shared(out, 1)[0, 0] = 1", {}, lab.CompileError, "`out` in shared memory"),
        ("ptx.copy_async(theirs, 0, out, (0, 0))", {}, lab.CompileError, "this block's own"),
    ],
)
def test_what_a_gpu_cannot_do_is_refused(line, options, error, words):
    with pytest.raises(error, match=words):
        run(line, **options)
