"""What a prediction says, refuses and leaves alone. tests/times holds it to measured times."""

import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numba import cuda, float32, int32

import lab
from lab import intrinsics as ptx
from lab.base.views import Memory, View
from lab.bench import prediction as recorded
from lab.prediction import gpus
from lab.prediction.result import LIMITS


def stand_in(*shape, dtype=np.float32):
    return np.broadcast_to(np.zeros((), dtype), shape)


@cuda.jit
def copy(x, out):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = x[i]


@cuda.jit
def total(x, out):
    cuda.atomic.add(out, 0, x[cuda.grid(1)])


@cuda.jit
def gather(table, index, out):
    i = cuda.grid(1)
    out[i] = table[index[i]]


@cuda.jit
def count_down(rounds, out):
    i = cuda.grid(1)
    left, value = rounds[i], float32(1)
    while left > 0:
        value = math.sin(value)
        left -= 1
    out[i] = value


@cuda.jit
def transpose(a, out):
    x, y = cuda.grid(2)
    out[x, y] = a[y, x]


def through_shared(pitch):
    @cuda.jit
    def kernel(out):
        tile = cuda.shared.array((32, pitch), float32)
        lane, value = cuda.laneid, float32(0)
        tile[lane, 0] = lane
        cuda.syncthreads()
        for k in range(32):
            value += tile[lane, k]
            cuda.syncwarp()
        out[cuda.grid(1)] = value

    return kernel


N = 2**26
LONG, HALVES = stand_in(N), stand_in(4096, 4096, dtype=np.float16)
SQUARE = stand_in(4096, 4096)
LIMITED = {
    "launch": lambda: lab.predict_kernel(copy, 1, 32, stand_in(32), stand_in(32)),
    "blocks": lambda: lab.predict_kernel(copy, N // 32, 32, LONG, LONG),
    "latency": lambda: lab.predict_kernel(copy, 8, 256, LONG, LONG),
    "dram": lambda: lab.predict_kernel(copy, 1056, 256, LONG, LONG),
    "atomics": lambda: lab.predict_kernel(total, N // 256, 256, LONG, stand_in(1)),
    "l2": lambda: lab.predict_kernel(transpose, (128, 512), (32, 8), SQUARE, SQUARE),
    "l1": lambda: lab.predict_kernel(through_shared(32), N // 256, 256, LONG),
    "instructions": lambda: lab.predict(lab.matmul, SQUARE, SQUARE, kernel="naive"),
    "tensor-cores": lambda: lab.predict(lab.matmul, HALVES, HALVES, kernel="persistent"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit_is_named_and_explained(limit):
    found = LIMITED[limit]()
    assert found.limited_by == limit
    assert list(found.resources) == list(LIMITS)
    assert found.seconds >= 0.999 * found.resources[limit]
    for shown in (str(found), found._repr_html_()):
        assert "predicted" in shown
        assert LIMITS[limit] in shown
        assert f"{found.typical_error:.0%}" in shown


def test_it_points_at_the_line_and_the_cure():
    scattered = LIMITED["l2"]()
    assert scattered.lines[0].line.text == "out[x, y] = a[y, x]"
    assert "Coalesce the store" in scattered.advice[0]
    assert "32 sectors" in scattered.advice[0]
    conflicted, padded = (
        LIMITED["l1"](),
        lab.predict_kernel(through_shared(33), N // 256, 256, LONG),
    )
    assert conflicted.lines[0].line.text == "value += tile[lane, k]"
    assert "bank conflicts" in conflicted.advice[0]
    assert conflicted.seconds > 10 * padded.seconds


def test_rich_output_escapes_source():
    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = x[cuda.grid(1)] < 1  # <b>

    html = lab.predict_kernel(kernel, 2**16, 256, LONG)._repr_html_()
    assert "&lt; 1  # &lt;b&gt;" in html


def test_a_stand_in_is_priced_as_the_dense_array():
    real, spare = np.zeros((2, 1024, 1024), np.float32), stand_in(1024, 1024)
    row = np.broadcast_to(real[0, 0], (1024, 1024))
    launch = transpose, (32, 128), (32, 8)
    wanted = lab.predict_kernel(*launch, *real)
    assert lab.predict_kernel(*launch, spare, spare) == wanted
    assert lab.predict_kernel(*launch, row, spare) == wanted
    assert lab.predict_kernel(*launch, real[0], real[1].T).seconds < 0.6 * wanted.seconds
    assert lab.predict(lab.matmul, spare, spare) == lab.predict(lab.matmul, *real)


def test_an_array_on_a_gpu_is_never_read():
    def unreachable(*shape):
        return lab.GpuArray(View.dense(Memory(1 << 40, None), np.dtype(np.float32), shape))

    far, launch = unreachable(4096, 4096), (transpose, (128, 512), (32, 8))
    assert lab.predict_kernel(*launch, far, far) == lab.predict_kernel(*launch, SQUARE, SQUARE)
    assert lab.predict(lab.reduce, far, "sum") == lab.predict(lab.reduce, SQUARE, "sum")


def test_a_problem_too_large_for_this_computer_takes_little_memory():
    huge = stand_in(2**36)
    lab.predict_kernel(copy, 1, 32, LONG, LONG)
    tracemalloc.start()
    found = lab.predict_kernel(copy, 1056, 256, huge, huge), lab.predict(lab.reduce, huge, "sum")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert found[0].dram_bytes == pytest.approx(2 * huge.nbytes, rel=0.02)
    assert found[1].dram_bytes == pytest.approx(huge.nbytes, rel=0.02)


def test_it_follows_the_data():
    n, table = 2**20, stand_in(2**26)
    index = np.random.default_rng(3).integers(table.size, size=n)
    shuffled, neighbouring = (
        lab.predict_kernel(gather, n // 256, 256, table, order, stand_in(n))
        for order in (index, np.arange(n))
    )
    assert shuffled.seconds > 3 * neighbouring.seconds
    # A warp takes as long as its slowest lane.
    one_in_each, together = np.tile([3200] + [0] * 31, n // 32), np.full(n, 100)
    divergent, even = (
        lab.predict_kernel(count_down, n // 256, 256, rounds, stand_in(n))
        for rounds in (one_in_each, together)
    )
    assert divergent.instructions == pytest.approx(32 * even.instructions, rel=0.05)


def test_atomics_on_sorted_input_queue():
    @cuda.jit
    def deposit(cells, out):
        cuda.atomic.add(out, cells[cuda.grid(1)], float32(1))

    cells = np.random.default_rng(4).integers(4096, size=2**22)
    shuffled, in_order = (
        lab.predict_kernel(deposit, cells.size // 256, 256, order, stand_in(4096))
        for order in (cells, np.sort(cells))
    )
    assert in_order.limited_by == "atomics"
    assert in_order.seconds > 3 * shuffled.seconds


@cuda.jit
def merge(a, b, out):
    i = j = 0
    while i < a.size and j < b.size:
        if a[i] < b[j]:
            i += 1
        else:
            j += 1
    out[cuda.grid(1)] = i


def test_long_loops_are_extrapolated():
    def counted(rounds):
        return lab.predict_kernel(count_down, 1, 32, stand_in(32, dtype=int) + rounds, stand_in(32))

    def merged(n):
        return lab.predict_kernel(merge, 1, 32, np.arange(n), np.arange(n), stand_in(32))

    assert counted(10**9).instructions == pytest.approx(1e7 * counted(100).instructions, rel=0.03)
    assert merged(10**6).instructions == pytest.approx(1e4 * merged(100).instructions, rel=0.25)


@cuda.jit
def first_zero(x, starts, out):
    for i in range(cuda.grid(1), starts.size, cuda.gridsize(1)):
        is_missing = True
        for k in range(starts[i], x.size):
            if x[k] == 0:
                is_missing = False
                break
        out[i] = is_missing


@cuda.jit
def first_zero_by_while(x, starts, out):
    for i in range(cuda.grid(1), starts.size, cuda.gridsize(1)):
        k = starts[i]
        while x[k] != 0:
            k += 1
        out[i] = k


@pytest.mark.parametrize("spacing", [3, 20, 100, 500])
def test_a_search_that_breaks_early_is_not_charged_its_whole_range(spacing):
    rng = np.random.default_rng(spacing)
    x, starts = rng.integers(spacing, size=2**22), rng.integers(2**21, size=2**18)
    breaking, looping = (
        lab.predict_kernel(kernel, 256, 256, x, starts, stand_in(starts.size))
        for kernel in (first_zero, first_zero_by_while)
    )
    assert looping.instructions < breaking.instructions < 3 * looping.instructions


def test_leaving_a_loop_by_return_costs_what_break_does():
    def first_free(returns):
        @cuda.jit
        def kernel(taken, out):
            i = cuda.grid(1)
            for colour in range(taken.shape[1]):
                clashes = 0
                for k in range(taken.shape[2]):
                    clashes += taken[i, colour, k]
                if not clashes:
                    out[i] = colour
                    if returns:
                        return
                    break
            out[i] += 1

        taken = np.random.default_rng(0).random((1024, 200, 8)) < 0.1
        return lab.predict_kernel(kernel, 8, 128, taken, np.zeros(1024, np.int32)).instructions

    assert first_free(True) == pytest.approx(first_free(False), rel=0.1)


def test_gathers_from_two_tables_share_the_l2_cache():
    @cuda.jit
    def twice(first, second, index, out):
        i = cuda.grid(1)
        out[i] = first[index[i]] + second[index[i]]

    n = 6_000_000  # either table would fit alone
    index = np.random.default_rng(0).integers(n, size=n, dtype=np.int32)
    found = lab.predict_kernel(twice, n // 128, 128, stand_in(n), stand_in(n), index, stand_in(n))
    assert found.dram_bytes > 3 * (4 * 4 * n)


def test_a_flag_that_a_loop_carries_is_no_counter():
    @cuda.jit
    def first_absent(x, out):
        for value in range(out.size):
            is_absent = True
            for k in range(x.size):
                if x[k] == value:
                    is_absent = False
                    break
            if is_absent:
                out[cuda.grid(1)] = value
                return

    few, many = (
        lab.predict_kernel(first_absent, 1, 32, np.arange(n), stand_in(99)) for n in (20, 40)
    )
    assert many.instructions == pytest.approx(3.7 * few.instructions, rel=0.15)


def test_a_task_of_the_last_block_alone_is_seen():
    @cuda.jit
    def finish(x):
        if cuda.blockIdx.x == cuda.gridDim.x - 1:
            for i in range(x.size):
                x[i] += 1

    alone, last = (lab.predict_kernel(finish, grid, 32, stand_in(10**5)) for grid in (1, 1000))
    assert last.seconds == pytest.approx(alone.seconds, rel=0.2)


def test_no_round_is_skipped_if_what_it_stores_ends_a_loop():
    @cuda.jit
    def bubble_sort(rows):
        row, swapped = rows[cuda.grid(1)], True
        while swapped:
            swapped = False
            for i in range(row.size - 1):
                if row[i] > row[i + 1]:
                    row[i], row[i + 1] = row[i + 1], row[i]
                    swapped = True

    def instructions(length):
        falling = np.tile(np.arange(length, 0, -1), (2048, 1))
        return lab.predict_kernel(bubble_sort, 16, 128, falling).instructions

    assert instructions(40) == pytest.approx(4 * instructions(20), rel=0.1)


def test_arguments_stay_untouched_and_the_answer_is_the_same():
    @cuda.jit
    def meddle(keys, counter, out):
        i = cuda.grid(1)
        keys[i] += 1
        if keys[i - 1] > 3:
            out[cuda.atomic.add(counter, 0, 1)] = i
        print(i)

    args = np.arange(4096) % 7, np.zeros(1, np.int32), np.zeros(4096)
    before = [arg.copy() for arg in args]
    first, second = (lab.predict_kernel(meddle, 16, 256, *args) for _ in range(2))
    assert first == second
    a = np.ones((64, 64), np.float32)
    for operation in (lab.add_assign, lab.isclose, lab.allclose):
        assert lab.predict(operation, a, a).seconds > 0
    lab.predict(lab.matmul, a, a, out=a)
    np.testing.assert_equal([*args, a], [*before, np.ones((64, 64))])


def test_another_process_gives_the_same_answer():
    program = (
        "import lab, numpy as np; x = np.broadcast_to(np.float32(0), (5000, 3000));"
        "print(lab.predict(lab.reduce, x, 'max', axis=0).seconds)"
    )
    theirs = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert (
        float(theirs.stdout) == lab.predict(lab.reduce, stand_in(5000, 3000), "max", axis=0).seconds
    )


def test_an_operation_has_all_its_launches_and_the_gpus_rung():
    found = lab.predict(lab.reduce, LONG, "sum", kernel="tree", block=64)
    assert len(found.launches) == 5
    assert found.seconds == pytest.approx(sum(launch.seconds for launch in found.launches))
    assert (found.kernel, found.settings) == ("tree", {"block": 64})
    kernels = [lab.predict(lab.matmul, HALVES, HALVES, gpu=gpu).kernel for gpu in ("H100", "A100")]
    assert kernels == ["multicast", "mma"]


def test_other_gpus_differ_and_say_that_they_are_not_validated():
    found = {gpu: lab.predict_kernel(copy, 4096, 256, LONG, LONG, gpu=gpu) for gpu in gpus.NAMES}
    assert found["H200"].seconds < found["H100"].seconds < found["A100"].seconds
    assert found["A100"].seconds < found["T4"].seconds
    for name, prediction in found.items():
        is_measured = name in ("H100", "H200")
        assert ("not validated" not in str(prediction)) == is_measured
        assert (prediction.typical_error is not None) == is_measured


def test_a_spill_is_foreseen():
    def holding(count, **options):
        @cuda.jit(**options)
        def kernel(x):
            totals = cuda.local.array(count, float32)
            for k in range(x.shape[0]):
                for i in lab.intrinsics.unrolled(count):
                    totals[i] += x[k, i]
            for i in lab.intrinsics.unrolled(count):
                x[cuda.grid(1), i] = totals[i]

        return lab.predict_kernel(kernel, 32, 128, SQUARE)

    assert holding(64).spilled_bytes == 0
    assert 64 < holding(64).registers < 128
    assert holding(64, max_registers=32).spilled_bytes >= 4 * 32
    too_many = holding(400)
    assert (too_many.registers, too_many.occupancy.limited_by) == (255, "registers")
    assert too_many.spilled_bytes >= 4 * (400 - 255)
    assert "registers" in too_many.advice[0]


@cuda.jit
def spin_lock(flags):
    while cuda.atomic.cas(flags, 0, 0, 1) != 0:
        pass
    flags[1] += 1
    cuda.atomic.exch(flags, 0, 0)


@cuda.jit
def wait_for_block(flags):
    while cuda.atomic.add(flags, cuda.blockIdx.x, 0) == 0:
        cuda.nanosleep(10)
    cuda.atomic.exch(flags, cuda.blockIdx.x + 1, 1)


@cuda.jit
def watch(flags):
    while flags[cuda.blockIdx.x] == 0:
        pass
    flags[cuda.blockIdx.x + 1] = 1


@cuda.jit
def share_a_queue(flags):
    mine = cuda.shared.array(1, int32)
    while True:
        if cuda.threadIdx.x == 0:
            mine[0] = cuda.atomic.add(flags, 0, 1)
        cuda.syncthreads()
        if mine[0] >= 100:
            break
        cuda.syncthreads()


@cuda.jit
def whole_grid(flags):
    cuda.cg.this_grid().sync()


@cuda.jit
def endless(flags):
    value = flags[0]
    while value != 1:
        value = value * value


@pytest.mark.parametrize(
    ("kernel", "cause", "line"),
    [
        (spin_lock, "spin lock", "while cuda.atomic.cas"),
        (wait_for_block, "waits for a flag", "while cuda.atomic.add"),
        (watch, "other threads or blocks must write", "while flags"),
        (share_a_queue, "takes its work from a counter", "while True"),
        (whole_grid, "grid barrier", "this_grid"),
        (endless, "did not leave this loop", "while value"),
    ],
)
def test_what_it_cannot_judge_is_refused_with_the_cause(kernel, cause, line):
    with pytest.raises(lab.PredictionError, match=f"(?s){cause}.*{line}"):
        lab.predict_kernel(kernel, 4, 32, np.zeros(8, np.int32))


def test_trying_an_atomic_again_is_no_wait():
    @cuda.jit
    def largest(x, out):
        old, mine = out[0], x[cuda.grid(1)]
        while old < mine:
            seen = cuda.atomic.cas(out, 0, old, mine)
            old = mine if seen == old else seen

    x = np.random.default_rng(0).integers(1000, size=2**16, dtype=np.int32)
    assert lab.predict_kernel(largest, 256, 256, x, np.zeros(1, np.int32)).limited_by == "atomics"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lab.predict_kernel(copy, 1, 32, LONG, LONG, gpu="B9"), ValueError, "unknown GPU"),
        (lambda: lab.predict_kernel(copy, 1, 2048, LONG, LONG), lab.LaunchError, "at most 1,024"),
        (lambda: lab.predict_kernel(copy, 0, 32, LONG, LONG), lab.LaunchError, "positive"),
        (lambda: lab.predict_kernel(copy, 1, 32, LONG), TypeError, "takes 2 arguments"),
        (lambda: lab.predict_kernel(copy, 1, 32, LONG, [1]), lab.CompileError, "argument `out`"),
        (
            lambda: lab.predict_kernel(copy, 1, 32, LONG, LONG, shared_bytes=10**5, gpu="T4"),
            lab.LaunchError,
            "shared memory",
        ),
        (lambda: lab.predict(copy, LONG, LONG), TypeError, "use predict_kernel"),
        (lambda: lab.predict(lab.matmul, LONG, SQUARE), ValueError, "must match"),
        (lambda: lab.predict(lab.reduce, LONG, "sum", backend="sim"), TypeError, "no backend="),
        (
            lambda: lab.predict(lab.matmul, HALVES, HALVES, kernel="wgmma", gpu="T4"),
            ValueError,
            "sm_",
        ),
        (lambda: lab.predict(lab.compare, LONG[:0], 1, "lt"), lab.PredictionError, "no kernel"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_progress_can_cancel():
    def cancel(fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.predict(lab.matmul, SQUARE, SQUARE, kernel="naive", progress=cancel)


def test_some_recorded_rungs_are_predicted():
    chosen = [entries[0] for entries in recorded.questions()[::37]]
    assert {"wgmma", "persistent", "mma"} & {entry.kernel for entry in chosen}
    assert np.median([forecast.error for forecast in recorded.forecasts(chosen)]) <= 0.15


def sharing_boxes(mask):
    @cuda.jit
    def kernel(source):
        ptx.cluster_dims(4)
        tile, full = cuda.shared.array(16384, np.uint16, 1024), cuda.shared.array(1, np.uint64)
        ptx.barrier_init(full, 0, 1)
        ptx.cluster_sync()
        for step in range(64):
            corner = 0, 256 * (cuda.blockIdx.x // 4), 64 * step
            ptx.barrier_expect(full, 0, 32768)
            if not mask:
                ptx.tma_load(tile, 0, source, corner, full, 0)
            elif ptx.cluster_rank() == 0:
                ptx.tma_load_multicast(tile, 0, source, corner, full, 0, mask)
            ptx.barrier_wait(full, 0, step & 1)
            ptx.cluster_sync()

    source = ptx.TensorMap(stand_in(1, 8192, 4096, dtype=np.uint16), 256)
    return lab.predict_kernel(kernel, 128, 1, source).resources


def test_a_multicast_spares_l2_and_nothing_else():
    each, shared = sharing_boxes(0), sharing_boxes(0b1111)
    assert shared["l2"] < 0.9 * each["l2"]
    for limit in ("dram", "l1"):
        assert shared[limit] == pytest.approx(each[limit], rel=0.15)


def test_an_elected_lane_does_its_work():
    @cuda.jit
    def elected(x):
        if ptx.elect_one():
            x[cuda.grid(1)] = 1

    @cuda.jit
    def first(x):
        if cuda.laneid == 0:
            x[cuda.grid(1)] = 1

    found, wanted = (lab.predict_kernel(k, 4096, 256, LONG).resources for k in (elected, first))
    assert found["l2"] == wanted["l2"] > 0


def test_registers_that_are_taken_do_not_spill():
    found = lab.predict(lab.matmul, HALVES, HALVES, kernel="multicast", rows=256, columns=128)
    (launch,) = found.launches
    assert (launch.occupancy.registers, launch.spilled_bytes) == (168, 0)


def test_stmatrix_pays_for_its_bank_conflicts():
    def seconds_in_l1(pitch):
        @cuda.jit
        def kernel():
            tile = cuda.shared.array((32, pitch), np.uint16, 16)
            for i in range(100):
                ptx.store_matrices_transposed(tile, (cuda.laneid, 0), (i, i, i, i))
                cuda.syncwarp()

        return lab.predict_kernel(kernel, 2**16, 32).resources["l1"]

    assert seconds_in_l1(64) == pytest.approx(8 * seconds_in_l1(72), rel=0.05)
