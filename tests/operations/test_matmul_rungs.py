"""`lab.matmul` against NumPy. On the simulator, the `backend` fixture also fails on any fault."""

from math import prod

import numpy as np
import pytest
from operands import (
    assert_same,
    check_matmul,
    parameter_settings,
    precision_for,
    random,
    rung_cases,
    unchecked,
)

import lab
from lab import testing
from lab.base import dtypes as dt
from lab.base.hardware import MAX_GRID
from lab.kernels.helpers import piece_times, ring_times, schedules
from lab.kernels.matmul import LADDER, matvec, multicast, shallow
from lab.operations import matmul
from lab.operations.backends import Planner
from lab.operations.call import Call

EVERY_RUNG = pytest.mark.parametrize(("rung", "dtype"), rung_cases(LADDER))
BASIC_RUNGS = pytest.mark.parametrize(
    ("rung", "dtype"),
    [case for case in rung_cases(LADDER) if case.marks[1].args == (0,)],
)
FLOATS_AND_FLEX32 = pytest.mark.parametrize(
    ("dtype", "precision"),
    [
        *(
            pytest.param(t, None, id=str(t), marks=pytest.mark.level(int(t != dt.FLOAT32)))
            for t in testing.FLOATING
        ),
        pytest.param(dt.FLOAT32, "flex32", id="flex32", marks=pytest.mark.level(1)),
    ],
)
# (batch, m, k, n)
SHAPES = [
    (1, 64, 64, 64),
    (1, 1, 101, 255),
    (1, 256, 256, 256),
    (1, 60, 60, 60),
    (3, 64, 64, 64),
    (2, 23, 17, 1),
    (2, 100, 100, 100),
    (1, 1, 379, 635),
    (1, 379, 635, 1),
]
LARGE = (4, 379, 1147, 635)
EMPTY_SHAPES = [(0, 40, 2000, 40), (1, 0, 2000, 40), (1, 40, 0, 40), (2, 40, 2000, 0), (0, 0, 0, 0)]


def matrices(shape, dtype):
    batch, m, k, n = shape
    return random((batch, m, k), dtype, seed=1), random((batch, k, n), dtype, seed=2)


@FLOATS_AND_FLEX32
@pytest.mark.parametrize(
    "shape", [*SHAPES, pytest.param(LARGE, marks=pytest.mark.level(2))], ids=str
)
def test_shapes(shape, dtype, precision, backend):
    check_matmul(*matrices(shape, dtype), unchecked(backend), precision=precision)


@pytest.mark.level(2)
@BASIC_RUNGS
def test_shapes_on_every_rung(rung, dtype, backend):
    for shape in SHAPES:
        a, b = matrices(shape, dtype)
        check_matmul(a, b, unchecked(backend), rung.name, precision_for(rung, dtype))


@pytest.mark.gpu
@pytest.mark.level(2)
@pytest.mark.parametrize(("rung", "dtype"), rung_cases(LADDER, testing.FLOATING))
def test_every_shape_rung_and_float_on_a_gpu(rung, dtype):
    for shape in [*SHAPES, LARGE]:
        check_matmul(*matrices(shape, dtype), "gpu", rung.name, precision_for(rung, dtype))


@EVERY_RUNG
def test_edge_shapes(rung, dtype, backend):
    for shape in [(1, 1, 1, 1), (2, 17, 35, 9)]:
        check_matmul(*matrices(shape, dtype), backend, rung.name, precision_for(rung, dtype))


@BASIC_RUNGS
def test_small_whole_numbers_show_any_dropped_term(rung, dtype, backend):
    """No term is zero, and every partial sum is exact. There are two of the largest tiles."""
    rng = np.random.default_rng(0)
    for m, k, n in [(131, 67, 5), (3, 33, 261)]:
        a, b = rng.choice([-1, 1, 2], (m, k)), rng.choice([-1, 1], (k, n))
        options = {"kernel": rung.name, "precision": precision_for(rung, dtype)}
        result = lab.matmul(a.astype(dtype), b.astype(dtype), backend=backend, **options)
        assert_same(result, (a @ b).astype(dtype))


@pytest.mark.level(1)
@pytest.mark.parametrize(
    ("rung", "dtype", "tuning"),
    [
        pytest.param(*case.values, tuning, marks=case.marks, id=f"{case.id}-{tuning}")
        for case in BASIC_RUNGS.args[1]
        for tuning in parameter_settings(case.values[0])
    ],
)
def test_parameter_values(rung, dtype, tuning, backend):
    a, b = matrices((1, 5, 40, 35), dtype)
    check_matmul(a, b, backend, rung.name, precision_for(rung, dtype), **tuning)


@pytest.mark.parametrize(
    ("rung", "dtype"), [case for case in rung_cases(LADDER) if "split" in case.values[0].parameters]
)
def test_splitting_k(rung, dtype, backend):
    for shape in [(2, 5, 150, 7), (1, 8, 128, 8)]:
        a, b = matrices(shape, dtype)
        check_matmul(a, b, backend, rung.name, precision_for(rung, dtype), split=2)


@pytest.mark.level(1)
@BASIC_RUNGS
def test_transposed_sliced_reversed_and_repeated_operands(rung, dtype, backend):
    x, y = random((24, 24), dtype, 1), random((24, 24), dtype, 2)
    for a, b in [
        (x[:8].T, y[:, :8].T),
        (x[1::2, 3:14], y[2::2, 1:6]),
        (x[::-3, ::-1], y[::-1, ::-5]),
        (np.broadcast_to(x[0], (2, 3, 24)), np.broadcast_to(y[:, :1], (24, 4))),
    ]:
        check_matmul(a, b, backend, rung.name, precision_for(rung, dtype))


@pytest.mark.level(1)
@BASIC_RUNGS
def test_nan_and_infinity_reach_only_their_rows_and_columns(rung, dtype, backend):
    a, b = matrices((1, 9, 19, 7), dtype)
    a[0, 8, 18], a[0, 2, 0], b[0, 18, 6] = np.inf, np.nan, -np.inf
    check_matmul(a, b, backend, rung.name, precision_for(rung, dtype))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((4, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 2)),
        ((4, 5), (2, 3, 5, 1)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((4, 5), (5, 0)),
        ((0, 4, 5), (5, 3)),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_vectors_batches_and_empty_dimensions(left, right, backend):
    a, b = random(left, np.int32, 1), random(right, np.int32, 2)
    result = lab.matmul(a, b, backend=backend)
    assert type(result) is type(a @ b)
    assert_same(result, a @ b)


@EVERY_RUNG
def test_every_rung_takes_empty_operands(rung, dtype, backend):
    for shape in EMPTY_SHAPES:
        a, b = matrices(shape, dtype)
        precision = precision_for(rung, dtype)
        result = lab.matmul(a, b, kernel=rung.name, precision=precision, backend=backend)
        assert_same(result, np.zeros((*shape[:2], shape[3]), dtype))


@pytest.mark.parametrize("dtype", [dt.FLOAT32, dt.FLOAT16], ids=str)
@pytest.mark.parametrize("shape", EMPTY_SHAPES, ids=str)
def test_auto_multiplies_no_empty_operands_on_a_gpu(shape, dtype):
    call = Call(Planner((9, 0), 132), {})
    matmul.run(call, *matrices(shape, dtype), "auto", None, None)
    assert call.choice is None


@pytest.mark.parametrize(
    ("dtype", "answer"),
    [("int64", 2_882_176_000), ("int32", -1_412_791_296), ("int16", -31_744), ("uint8", 0)],
)
def test_integers_wrap(dtype, answer, backend):
    i = np.arange(2048)
    result = lab.matmul(i.astype(dtype), (i + 10).astype(dtype), backend=backend)
    assert_same(result, np.array(answer, dtype))


@pytest.mark.level(1)
@pytest.mark.dtypes(testing.ALL)
def test_mixed_operands_promote(dtype, backend):
    for other in testing.ALL:
        a, b = (random((3, 3), np.uint8, seed).astype(t) for seed, t in enumerate((dtype, other)))
        assert check_matmul(a, b, backend).dtype == np.add(a, b).dtype


@pytest.mark.dtypes(dt.HALVES)
def test_halves_accumulate_in_float32(dtype, backend):
    ones = np.ones(4096, dtype)
    assert_same(lab.matmul(ones, ones, kernel="tiled", backend=backend), np.array(4096, dtype))


def test_out_may_be_an_operand_or_strided_or_wider(backend):
    a, b = random((6, 6), np.int32, 1), random((6, 6), np.int32, 2)
    product, wide = a @ b, np.zeros((6, 12), np.int64)
    lab.matmul(a, b, out=wide[::-1, ::2], backend=backend)
    assert_same(wide[::-1, ::2], product.astype(np.int64))
    assert not wide[:, 1::2].any()
    assert_same(lab.matmul(a, b, out=a, backend=backend), product)


@pytest.mark.parametrize(
    ("shape", "kernel", "tuning"),
    [
        ((MAX_GRID[2] + 70, 1, 2, 2), "auto", {}),
        ((1, MAX_GRID[1] + 70, 2, 1), "naive", {"tile": 1}),
        ((1, 1, 2, MAX_GRID[1] + 70), "uncoalesced", {"tile": 1}),
    ],
    ids=["batches", "row blocks", "column blocks"],
)
def test_more_blocks_than_a_grid_holds(shape, kernel, tuning, backend):
    check_matmul(*matrices(shape, dt.INT32), unchecked(backend), kernel, **tuning)


@pytest.mark.gpu
@pytest.mark.level(2)
@BASIC_RUNGS
def test_every_rung_takes_more_blocks_than_a_grid_holds(rung, dtype):
    for shape in [(MAX_GRID[2] + 70, 2, 3, 2), (1, 128 * (MAX_GRID[1] + 2), 1, 1)]:
        check_matmul(*matrices(shape, dtype), "gpu", rung.name, precision_for(rung, dtype))


def stored_transposed(x):
    return np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2)


@BASIC_RUNGS
@pytest.mark.parametrize("transposed", ["a", "b", "ab"])
def test_transposed_operands(rung, dtype, transposed, backend):
    for shape in [(2, 72, 88, 40), (1, 3, 70, 67)]:
        a, b = matrices(shape, dtype)
        a, b = (stored_transposed(x) if n in transposed else x for n, x in (("a", a), ("b", b)))
        check_matmul(a, b, backend, rung.name, precision_for(rung, dtype))


@pytest.mark.level(1)
@pytest.mark.arch("sm_90")
@pytest.mark.parametrize(
    ("shape", "kernel", "tuning"),
    [
        ((1, 100, 70, 264), "multicast", {"rows": 32, "columns": 64, "cluster": "2x2"}),
        ((2, 70, 330, 131), "multicast", {"rows": 48, "cluster": "2x1", "split": 4}),
        ((1, 24, 1300, 64), "multicast", {"cluster": "1x2", "split": 128}),
        ((530, 16, 70, 64), "multicast", {"rows": 16, "columns": 64, "cluster": "1x1"}),
        ((1, 136, 130, 264), "multicast", {"rows": 48, "columns": 64, "cluster": "2x4"}),
        ((1, 100, 130, 72), "multicast", {"rows": 16, "cluster": "4x2", "split": 2}),
        ((1, 170, 300, 70), "cluster_split", {"rows": 160, "columns": 64, "blocks": 3}),
        ((1, 200, 130, 64), "cluster_split", {"rows": 224, "columns": 64, "blocks": 1}),
        ((2, 90, 700, 20), "cluster_split", {"rows": 24, "columns": 128, "blocks": 8}),
    ],
    ids=str,
)
def test_clusters_of_several_tiles_and_parts(shape, kernel, tuning, backend):
    check_matmul(*matrices(shape, dt.FLOAT16), backend, kernel, **tuning)


@pytest.mark.level(1)
@pytest.mark.arch("sm_90")
@pytest.mark.parametrize("k", [40, 330], ids=["shallow", "deep"])
@pytest.mark.parametrize(("rows", "columns"), [(80, 64), (256, 128), (144, 192)])
def test_a_tile_is_stored_during_the_next(rows, columns, k, backend):
    """Each block takes three tiles, of which the last has moved up."""
    if backend.name == "sim":
        backend.multiprocessors = 2
    m, n = 3 * rows - 40, columns * backend.multiprocessors - 8
    a, b = matrices((1, m, k, n), dt.BFLOAT16)
    tuning = {"rows": rows, "columns": columns, "cluster": "1x2", "split": 1}
    for left in (a, stored_transposed(a)):
        check_matmul(left, b, backend, "multicast", **tuning)


@pytest.mark.level(1)
@pytest.mark.arch("sm_90")
@pytest.mark.parametrize("transposed", ["", "ab"])
@pytest.mark.parametrize("k", [24, 136, 256, 840])
@pytest.mark.parametrize(
    ("small", "cluster"), [("a", "1x1"), ("a", "1x2"), ("b", "1x1"), ("b", "2x1")]
)
def test_a_small_operand_stays_in_the_ring(small, cluster, k, transposed, backend, monkeypatch):
    """Blocks go round their rings more than once. The deepest k has more steps than stages."""
    if backend.name == "sim":
        backend.multiprocessors = 2
    many = 64 * backend.multiprocessors * (20 if k < 200 else 4) - 24
    m, n = (24, many) if small == "a" else (many, 24)
    a, b = (stored_transposed(x) if transposed else x for x in matrices((1, m, k, n), dt.FLOAT16))
    layouts, make_kernel = [], multicast.make_kernel
    monkeypatch.setattr(
        multicast, "make_kernel", lambda *given: layouts.append(given[0]) or make_kernel(*given)
    )
    check_matmul(a, b, backend, "multicast", rows=64, columns=64, cluster=cluster, split=1)
    stays = small if k <= 64 * ring_times.MOST_STAGES else None
    assert {(ring.a.stays, ring.b.stays) for ring in layouts} == {(stays == "a", stays == "b")}


@pytest.mark.dtypes([dt.INT8, dt.FLOAT16, dt.FLOAT32])
@pytest.mark.parametrize("columns", [1, 33, 65, 129, 257, 1025])
def test_rows_of_any_length_are_copied_whole(columns, dtype, backend):
    a, b = random((139, 2 * columns), dtype, 1)[:, ::2], random((columns, 2), dtype, 2)
    check_matmul(a, b, backend, "shallow")


@pytest.mark.level(1)
@pytest.mark.arch("sm_80")
@pytest.mark.parametrize("transposed", ["", "ab"])
@pytest.mark.parametrize("size", [131, 134, 132, 136])
def test_unaligned_rows_are_read_in_place(size, transposed, backend):
    a, b = matrices((2, size, size, size), dt.FLOAT16)
    a, b = (stored_transposed(x) if transposed else x for x in (a, b))
    call = Call(backend, {"tile": "64x64", "split": 2})
    result = matmul.run(call, a, b, "unaligned", None, None)
    testing.assert_within_bound(result, testing.expect_matmul(a, b, depth=call.choice.depth))
    if backend.name == "sim":
        (report,) = backend.reports
        assert report.kernel == "unaligned"


@pytest.mark.arch("sm_80")
@pytest.mark.parametrize("kernel", ["sliced", "streamk"])
def test_crooked_rows_that_are_worth_a_straight_copy(kernel, backend, monkeypatch):
    monkeypatch.setattr(schedules, "copying", lambda *size: 1e-9)
    a, b = matrices((2, 129, 9, 131), dt.FLOAT32)
    call = Call(backend, {"tile": "64x64"})
    result = matmul.run(call, stored_transposed(a), b, kernel, None, None)
    assert call.choice.launches[0].whole_vectors == (True, True)
    testing.assert_within_bound(result, testing.expect_matmul(a, b, depth=call.choice.depth))


@pytest.mark.level(1)
@pytest.mark.arch("sm_80")
@pytest.mark.parametrize("tile", schedules.TILES)
def test_slices_of_brief_and_split_products(tile, backend):
    """Tiles overhang the operands, and a part ends at every place in the pipeline."""
    depth = schedules.TILES[tile].depth
    for stages, split in [(1, 1), (2, 1), (3, 1), (6, 1), (7, 1), (5, 3), (15, 2), (2, 512)]:
        a, b = matrices((2, 37, stages * depth - 3, 33), dt.FLOAT32)
        a = stored_transposed(a) if stages % 2 else a
        check_matmul(a, b, backend, "sliced", tile=tile, split=split)


@pytest.mark.dtypes([dt.FLOAT32, dt.FLOAT16])
@pytest.mark.parametrize("row_bytes", [134, 140, 192, 320])
def test_a_block_takes_more_of_short_lines(row_bytes, dtype, backend, monkeypatch):
    monkeypatch.setattr(matvec, "_MANY_LINES", 32)
    call, (a, b) = Call(backend, {}), matrices((1, 41, row_bytes // dtype.itemsize, 1), dtype)
    result = matmul.run(call, a, b, "matvec", None, None)
    assert call.choice.launches[0].grid == (3, 1, 1)
    testing.assert_within_bound(result, testing.expect_matmul(a, b, depth=call.choice.depth))


@pytest.mark.level(1)
@pytest.mark.arch("sm_80")
@pytest.mark.parametrize("tile", piece_times.TILES)
def test_half_a_stage_for_a_short_k(tile, backend):
    for m, k, n in [(131, 31, 133), (136, 32, 136), (131, 66, 133)]:
        a, b = matrices((1, m, k, n), dt.BFLOAT16)
        check_matmul(a, b, backend, "unaligned", tile=tile)
        check_matmul(stored_transposed(a), stored_transposed(b), backend, "unaligned", tile=tile)


@pytest.mark.dtypes([dt.FLOAT32, dt.FLOAT16, dt.FLOAT64, dt.INT8])
@pytest.mark.parametrize("k", [33, 130, 401, 1030])
def test_a_thread_makes_several_narrow_loads(k, dtype, backend):
    a, b = matrices((2, 11, k, 3), dtype)
    if dtype in dt.FLOATS:
        a[0, 0, -1] = np.inf  # it is fetched again, and must not count twice or meet a zero
    check_matmul(a, b, backend, "matvec", block=32, split=2)


@pytest.mark.dtypes([dt.FLOAT32, dt.FLOAT16, dt.FLOAT64, dt.INT8])
@pytest.mark.parametrize("n", [7, 33, 34, 70])
def test_a_lane_makes_several_narrow_loads(n, dtype, backend):
    check_matmul(*matrices((2, 3, 150, n), dtype), backend, "matvec_t", block=64, split=2)


@pytest.mark.dtypes([dt.FLOAT32, dt.FLOAT16, dt.FLOAT64, dt.INT8])
@pytest.mark.parametrize(("m", "n"), [(1, 2), (1, 5), (1, 8), (2, 3), (2, 13), (1, 16), (3, 24)])
@pytest.mark.parametrize("k", [31, 255, 1024, 1500])
def test_a_narrow_matrix_has_smaller_groups_of_lanes(m, k, n, dtype, backend):
    a, b = matrices((2, m, k, n), dtype)
    check_matmul(a, b, backend, "matvec_t", block=64, split=2)


@pytest.mark.parametrize("n", [4, 8, 16, 32])
def test_no_lane_repeats_a_load_of_a_narrow_matrix(n):
    simulator, k = lab.Simulator(count=True), 2048
    a, b = matrices((1, 1, k, n), dt.FLOAT32)
    lab.matmul(a, b, kernel="matvec_t", block=32, split=1, backend=simulator)
    assert simulator.reports[-1].counters.global_load_requests == k * n // (32 * 4) + k // 32


@pytest.mark.arch("sm_90")
@pytest.mark.parametrize("split", [1, 2])
def test_one_wave_goes_in_low_bands(split, backend):
    """Eight tiles down make two whole bands and a part of one."""
    a, b = matrices((1, 7 * 128 + 8, 72, 136), dt.BFLOAT16)
    check_matmul(a, b, backend, "multicast", rows=128, columns=64, cluster="1x1", split=split)


@pytest.mark.parametrize("shape", [(2, 37, 5, 300), (1, 70, 9, 131)], ids=str)
def test_blocks_go_down_a_wide_result(shape, backend, monkeypatch):
    monkeypatch.setattr(shallow, "CACHED_BYTES", 0)
    check_matmul(*matrices(shape, dt.FLOAT32), backend, "shallow", tall=4, wide=2)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=pytest.mark.level(min(n // 8, 2))) for n in range(64)]
)
def test_a_short_k_in_any_layout(seed, backend):
    rng = np.random.default_rng(seed)
    few, many = rng.choice([1, 2, 3, 8, 20, 70]), rng.choice([70, 131, 264, 1100])
    (m, n), k = rng.permutation([few, many]).tolist(), int(rng.choice([1, 3, 8, 18, 40]))
    dtype = testing.ALL[rng.integers(len(testing.ALL))]
    a, b = (
        stored_transposed(x) if rng.random() < 0.5 else x for x in matrices((2, m, k, n), dtype)
    )
    tall, wide = rng.choice([1, 2, 4, 8], 2).tolist()
    check_matmul(a, b, backend, "shallow", tall=tall, wide=wide)


def test_a_batch_that_shares_b_is_one_product(backend):
    a, b, call = random((16, 1, 20), dt.FLOAT32), random((20, 16), dt.FLOAT32), Call(backend)
    result = matmul.run(call, a, b, "auto", None, None)
    testing.assert_within_bound(result, testing.expect_matmul(a, b, depth=call.choice.depth))
    assert prod(call.choice.launches[0].grid) < 16
