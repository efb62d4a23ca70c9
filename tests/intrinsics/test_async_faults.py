"""A missing wait, barrier or alignment is a fault. With them, the same kernel is clean."""

import numpy as np
import pytest
from numba import cuda, float32, uint16, uint64

import lab
from lab import intrinsics as ptx
from lab.intrinsics import TensorMap


def kinds(report):
    return sorted({fault.kind for fault in report.faults})


@pytest.mark.parametrize(
    ("copy", "width"),
    [(ptx.copy_or_zero, 4), (ptx.copy_cached_or_zero, 4), (ptx.copy_word_or_zero, 1)],
)
@pytest.mark.parametrize(("wanted", "expected"), [(0, []), (5, []), (6, ["out-of-bounds"])])
def test_a_copy_that_is_not_wanted_reads_nothing_and_writes_zeros(copy, width, wanted, expected):
    @cuda.jit
    def kernel(x, out):
        tile = cuda.shared.array(128, float32, alignment=16)
        t = cuda.threadIdx.x
        copy(tile, width * t, x, width * t, t < wanted)
        ptx.copy_commit()
        ptx.copy_wait(0)
        ptx.store_vector(out, width * t, ptx.load_vector(tile, width * t, width))

    x, out = np.arange(1, 5 * width + 1, dtype=np.float32), np.ones(32 * width, np.float32)
    assert kinds(lab.simulate(kernel, 1, 32, x, out)) == expected
    copied = x[: wanted * width]
    assert np.array_equal(out, np.pad(copied, (0, out.size - copied.size)))


def copier(waits, meets, neighbour):
    @cuda.jit
    def kernel(x, out):
        tile = cuda.shared.array(256, float32, alignment=16)
        t = cuda.threadIdx.x
        ptx.copy_async(tile, 4 * t, x, 4 * t)
        ptx.copy_commit()
        if waits:
            ptx.copy_wait(0)
        else:
            ptx.copy_wait(1)
        if meets:
            cuda.syncthreads()
        out[t] = tile[4 * (t ^ neighbour)]

    return kernel


@pytest.mark.parametrize(
    ("waits", "meets", "neighbour", "expected"),
    [
        (True, True, 33, []),
        (True, False, 0, []),
        (False, True, 33, ["shared-race"]),
        (False, False, 0, ["shared-race"]),
        (True, False, 33, ["shared-race"]),
    ],
)
def test_a_copy_must_be_awaited_and_then_shared(waits, meets, neighbour, expected):
    x, out = np.arange(256, dtype=np.float32), np.zeros(64, np.float32)
    report = lab.simulate(copier(waits, meets, neighbour), 1, 64, x, out)
    assert kinds(report) == expected
    if waits:
        np.testing.assert_array_equal(out, x[4 * (np.arange(64) ^ neighbour)])
    else:
        assert np.isnan(out).all()
        assert "copy_wait" in report.faults[0].fix
        assert len(report.faults[0].lines) == 2


def pipeline(skip):
    """Two rounds through one stage, with a producer thread and a consumer warpgroup."""

    @cuda.jit
    def kernel(a, b, out):
        tiles = cuda.shared.array(8192, uint16, alignment=1024)
        full, empty = cuda.shared.array(1, uint64), cuda.shared.array(1, uint64)
        totals = cuda.local.array(32, float32)
        t = cuda.threadIdx.x
        if t == 0:
            ptx.barrier_init(full, 0, 1)
            ptx.barrier_init(empty, 0, 4)
        cuda.syncthreads()
        if t == 128:
            for step in range(2):
                ptx.barrier_wait(empty, 0, 1 - step)
                ptx.barrier_expect(full, 0, 16384)
                ptx.tma_load(tiles, 0, a, (step, 0, 0), full, 0)
                ptx.tma_load(tiles, 4096, b, (step, 0, 0), full, 0)
        elif t < 128:
            for step in range(2):
                if skip != "full" or step == 0:
                    ptx.barrier_wait(full, 0, step)
                ptx.wgmma_fence()
                ptx.wgmma_float16(totals, 32, tiles, 0, tiles, 4096, step)
                ptx.wgmma_commit()
                if skip != "wgmma" and (skip != "finish" or step == 0):
                    ptx.wgmma_finish(totals, 32)
                if t % 32 == 0 and step == 0:
                    ptx.barrier_arrive(empty, 0)
            if skip == "wgmma":
                ptx.wgmma_finish(totals, 32)
            out[t] = totals[0]

    return kernel


def run_pipeline(skip, **options):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 2, 64, 64)).astype(np.float16)
    out = np.zeros(128, np.float32)
    report = lab.simulate(
        pipeline(skip), 1, 160, TensorMap(a, 64), TensorMap(b, 64), out, **options
    )
    t = np.arange(128)
    return (
        report,
        out,
        (a[:, :, :16] @ b[:, :16]).sum(axis=0)[t // 32 * 16 + t % 32 // 4, t % 4 * 2],
    )


def test_producer_and_consumer_are_ordered_by_mbarriers():
    report, out, expected = run_pipeline("nothing")
    assert report.faults == []
    np.testing.assert_array_equal(out, expected)
    assert report.counters.flops == report.counters.tensor_core_flops == 2 * 2 * 64 * 64 * 16
    assert report.counters.global_load_bytes == 2 * 16384


@pytest.mark.parametrize(
    ("skip", "kind", "cure"),
    [
        ("full", "shared-race", None),
        ("wgmma", "shared-race", "wgmma_wait"),
        ("finish", "uninitialized-read", "wgmma_finish"),
    ],
)
def test_each_missing_wait_is_a_fault(skip, kind, cure):
    fixes = [fault.fix for fault in run_pipeline(skip)[0].faults if fault.kind == kind]
    assert fixes
    assert cure is None or cure in fixes[0]


def by_hand(skip):
    """Threads fill the boxes themselves, multiply twice, and send a box back."""

    @cuda.jit
    def kernel(target, out):
        tiles = cuda.shared.array(8192, uint16, alignment=1024)
        totals = cuda.local.array(32, float32)
        t = cuda.threadIdx.x
        for j in range(t, 8192, 128):
            tiles[j] = 0
        if skip != "fence_async":
            ptx.fence_async()
        cuda.syncthreads()
        if skip != "first wgmma_fence":
            ptx.wgmma_fence()
        ptx.wgmma_float16(totals, 32, tiles, 0, tiles, 4096, skip == "keep=False")
        ptx.wgmma_commit()
        ptx.wgmma_finish(totals, 32)
        totals[0] += 1
        if skip != "second wgmma_fence":
            ptx.wgmma_fence()
        ptx.wgmma_float16(totals, 32, tiles, 0, tiles, 4096, True)
        ptx.wgmma_commit()
        ptx.wgmma_finish(totals, 32)
        out[t] = totals[0]
        if t == 0:
            ptx.tma_store(target, (0, 0, 0), tiles, 0)
            if skip != "tma_store_wait":
                ptx.tma_store_wait(0)
            if skip == "a second launch":
                out[0] = target.array[0, 0, 0]

    return kernel


@pytest.mark.parametrize(
    ("skip", "kind"),
    [
        ("nothing", None),
        ("fence_async", "shared-race"),
        ("first wgmma_fence", "register-race"),
        ("second wgmma_fence", "register-race"),
        ("keep=False", "uninitialized-read"),
        ("tma_store_wait", "shared-race"),
        ("a second launch", "global-race"),
    ],
)
def test_the_fix_names_what_is_missing(skip, kind):
    target, out = TensorMap(np.ones((1, 8, 64), np.uint16), 8), np.zeros(128, np.float32)
    faults = lab.simulate(by_hand(skip), 1, 128, target, out).faults
    assert [fault.kind for fault in faults] == [kind] * bool(kind)
    assert all(skip.split()[-1] in fault.fix for fault in faults)
    assert kind or (out == 1).all()


@pytest.mark.parametrize(
    ("sets_up", "waits", "expected", "cure"),
    [
        (True, True, [], None),
        (False, False, ["shared-race", "uninitialized-read"], "barrier_init"),
        (True, False, ["shared-race"], "barrier_wait"),
    ],
)
def test_an_mbarrier_must_be_set_up_and_its_copy_awaited(sets_up, waits, expected, cure):
    @cuda.jit
    def kernel(source):
        ready = cuda.shared.array(1, uint64)
        tile = cuda.shared.array(256, float32, alignment=1024)
        if sets_up:
            ptx.barrier_init(ready, 0, 1)
        ptx.barrier_expect(ready, 0, 1024)
        ptx.tma_load(tile, 0, source, (0, 0, 0), ready, 0)
        if waits:
            ptx.barrier_wait(ready, 0, 0)

    report = lab.simulate(kernel, 1, 1, TensorMap(np.ones((1, 8, 32), np.float32), 8))
    assert kinds(report) == expected
    assert cure is None or cure in report.faults[0].fix


def test_an_instruction_is_refused_on_an_older_gpu():
    with pytest.raises(
        lab.CompileError, match="barrier_init needs sm_90 or later, and this is sm_80"
    ):
        run_pipeline("nothing", cc=(8, 0))


@pytest.mark.parametrize(
    ("start", "expected"), [(4, []), (1, ["misaligned-access"]), (128, ["out-of-bounds"])]
)
def test_a_vector_load_must_be_aligned_and_inside(start, expected):
    @cuda.jit
    def kernel(x, out):
        out[0] = ptx.load_vector(x, start, 4)[3]

    x, out = np.arange(130, dtype=np.float32), np.zeros(1, np.float32)
    assert kinds(lab.simulate(kernel, 1, 1, x, out)) == expected
    assert expected or out[0] == start + 3


def test_a_shared_array_must_promise_its_alignment():
    @cuda.jit
    def kernel(x):
        tile = cuda.shared.array(4, float32)
        ptx.store_vector(tile, 0, ptx.load_vector(x, 0, 4))

    (fault,) = lab.simulate(kernel, 1, 1, np.zeros(4, np.float32)).faults
    assert fault.kind == "misaligned-access"
    assert "alignment=16" in fault.fix


def test_half_a_warp_cannot_use_a_tensor_core():
    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x < 48:
            out[cuda.threadIdx.x] = ptx.mma_tf32((1, 1, 1, 1), (1, 1), (0, 0, 0, 0))[0]

    out = np.zeros(64, np.float32)
    (fault,) = lab.simulate(kernel, 1, 64, out).faults
    assert (fault.kind, fault.count) == ("divergent-barrier", 16)
    assert (out[:32] == 8).all()


def test_a_lane_that_takes_a_ticket_is_not_left_behind_in_the_second_order():
    @cuda.jit
    def kernel(counter, out):
        if cuda.threadIdx.x == 0:
            counter[1] = cuda.atomic.add(counter, 0, 1)
        out[cuda.threadIdx.x] = ptx.mma_tf32((1, 1, 1, 1), (1, 1), (0, 0, 0, 0))[0]

    assert lab.simulate(kernel, 1, 32, np.zeros(2, np.int32), np.zeros(32)).faults == []


def test_a_tensor_map_needs_aligned_rows(backend):
    @cuda.jit
    def kernel(tensor):
        tile = cuda.shared.array(512, uint16, alignment=1024)
        ready = cuda.shared.array(1, uint64)
        ptx.tma_load(tile, 0, tensor, (0, 0, 0), ready, 0)

    with pytest.raises((ValueError, lab.CompileError), match="multiples of 16 bytes"):
        lab.launch(kernel, 1, 1, TensorMap(np.zeros((1, 8, 9), np.uint16), 8), backend=backend)


@pytest.mark.parametrize("tile", ["64x64", "128x192"])
def test_persistent_blocks_take_several_tiles(tile, backend):
    """More tiles than multiprocessors, so stages and outboxes are used again."""
    a, b = (
        np.random.default_rng(n).integers(-3, 4, (140, 8, n)).astype(np.float16) for n in (8, 136)
    )
    result = lab.matmul(a, b, kernel="persistent", tile=tile, backend=backend)
    np.testing.assert_array_equal(result, a @ b)


def test_reaching_the_limit_keeps_the_faults_found_before():
    @cuda.jit
    def kernel(x):
        ready = cuda.shared.array(1, uint64)
        ptx.barrier_init(ready, 0, 1)
        x[5] = 1
        ptx.barrier_wait(ready, 0, 0)

    with pytest.raises(lab.SimulationLimit, match="Found before that: out-of-bounds"):
        lab.simulate(kernel, 1, 1, np.zeros(2), limit=1e6)
