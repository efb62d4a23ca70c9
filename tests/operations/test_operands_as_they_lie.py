"""The rungs that take any strides without a copy: `teams`, `strips`, `broadcast` and `patches`."""

import numpy as np
import pytest
from operands import assert_same, check_reduction, random, special_values

import lab
from lab import testing
from lab.base import dtypes as dt
from lab.base.views import View
from lab.kernels.comparison import OPERATORS
from lab.kernels.helpers.positions import POSITION_BITS, Layout, make_locate
from lab.operations import comparison, reduction
from lab.operations.backends import Planner
from lab.operations.call import Call
from lab.operations.reduction import OPERATIONS

SWEEPS = pytest.mark.parametrize("kernel", ["teams", "strips"])
DTYPES = (*dt.FLOATS, dt.INT8, dt.UINT16, dt.INT64, dt.BOOL)
SEEDS = [pytest.param(seed, marks=pytest.mark.level(min(seed // 5, 2))) for seed in range(40)]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def some_shape(rng):
    while True:
        shape = tuple(rng.choice([1, 2, 3, 8, 16, 33, 70, 257], rng.integers(1, 5)).tolist())
        if np.prod(shape) < 20_000:
            return shape


def laid_out_somehow(values, rng, backend):
    """The same values on the backend, with their axes in any order, gaps, and any start."""
    order = rng.permutation(values.ndim) if rng.random() < 0.5 else np.arange(values.ndim)
    steps = rng.choice([1, 1, 1, 1, -1, 2], values.ndim).tolist()
    spare = rng.choice([0, 0, 1, 8], values.ndim).tolist()
    lengths = [values.shape[a] * abs(steps[a]) + spare[a] for a in order]
    memory = random(lengths, values.dtype, 5)
    view = memory.transpose(np.argsort(order))
    view = view[tuple(slice(n, None) for n in spare)][tuple(slice(None, None, s) for s in steps)]
    view[...] = values
    whole = Call(backend).put(memory)
    offset = view.ctypes.data - memory.ctypes.data
    return View(whole.memory, values.dtype, view.shape, view.strides, offset)


class AsItLies(Call):
    """Only a GPU's arrays keep their gaps, since an upload drops them. Here the simulator's do."""

    def operand(self, value, name, writing=False):
        return value if isinstance(value, View) else super().operand(value, name, writing)


@SWEEPS
@pytest.mark.parametrize("seed", SEEDS)
def test_a_reduction_of_any_view_over_any_axes(seed, kernel, backend):
    rng = np.random.default_rng(seed)
    op, dtype, shape = pick(rng, OPERATIONS), pick(rng, DTYPES), some_shape(rng)
    x = random(shape, dtype, seed)
    if op == "prod" and dtype in dt.FLOATS:
        x = (1 + x.astype(float) / 256).astype(dtype)
    call = AsItLies(backend, {"block": pick(rng, (32, 128, 1024))})
    for _ in range(4):
        axes = tuple(rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist())
        view = laid_out_somehow(x, rng, backend)
        result = reduction.run(call, view, op, axes, False, None, kernel, None)
        expected = testing.expect_reduction(x, op, axis=axes, depth=call.choice.depth)
        testing.assert_within_bound(result, expected)


@pytest.mark.parametrize("kernel", ["broadcast", "patches"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_comparison_of_any_views_that_broadcast(seed, kernel, backend):
    rng = np.random.default_rng(seed)
    op, dtypes = pick(rng, list(OPERATORS)), (pick(rng, DTYPES), pick(rng, DTYPES))
    for _ in range(4):
        shape = some_shape(rng)
        a, b = (
            rng.choice(special_values(dtype), np.where(rng.random(len(shape)) < 0.3, 1, shape))
            for dtype in dtypes
        )
        views = (laid_out_somehow(x, rng, backend) for x in (a, b))
        with np.errstate(invalid="ignore"):
            wanted = OPERATORS[op](a, b)
        assert_same(comparison.run(AsItLies(backend), *views, op, kernel, None), wanted)


@pytest.mark.parametrize("op", ["sum", "var", "argmin", "all"])
@pytest.mark.parametrize(("kernel", "shape"), [("teams", (2, 5003)), ("strips", (12, 403))])
def test_blocks_that_share_a_row(kernel, shape, op, backend):
    x, call = random(shape, dt.FLOAT32), Call(backend, {"block": 32})
    x = x if kernel == "teams" else np.asfortranarray(x)
    x[1, -1] = 0
    reduction.run(call, x, op, 1, False, None, kernel, None)
    (launch,) = call.choice.launches
    assert launch.grid[1] > 1
    check_reduction(x, op, backend, kernel, axis=1, block=32)


def awkward_rows(n):
    noise, ramp = random(n, float), np.arange(n)
    first, last = np.zeros(n), np.zeros(n)
    first[0] = last[-1] = 1e6
    means = [noise + 1e4, noise / 1e3 - 1e3, noise + 1e5 * (ramp > n / 2), noise * 1e-15]
    return np.array([*means, noise + first, noise + last, ramp, ramp + 1e7, 0 * ramp + 0.1])


@SWEEPS
@pytest.mark.parametrize("n", [2, 37, 4000])
def test_one_pass_is_as_good_as_two_where_squares_would_cancel(n, kernel, backend):
    x = awkward_rows(n).astype(np.float32)
    x = x if kernel == "teams" else np.asfortranarray(x)
    check_reduction(x, "var", backend, kernel, axis=1, block=32)
    result = lab.reduce(x, "var", axis=1, kernel=kernel, block=32, backend=backend)
    np.testing.assert_allclose(result, x.astype(float).var(1), rtol=2e-6)


@SWEEPS
@pytest.mark.parametrize("op", ["sum", "min", "max", "argmax", "mean", "var"])
def test_nan_and_infinities_count_as_in_numpy(op, kernel, backend):
    x = np.ones((5, 300), np.float32)
    x[0, 0] = x[1, -1] = np.nan
    x[2, 7], x[3, [0, 299]] = np.inf, (-np.inf, np.inf)
    check_reduction(x, op, backend, kernel, axis=1)


@SWEEPS
@pytest.mark.parametrize("op", ["sum", "prod", "mean", "var", "any", "all"])
def test_empty_input(op, kernel, backend):
    for axis in (None, 0, 1):
        check_reduction(np.ones((0, 3), np.float32), op, backend, kernel, axis=axis)


@pytest.mark.parametrize("shape", [(1 << 31,), (1 << 31, 2), (2, 1 << 31)], ids=str)
def test_auto_goes_on_past_the_limit_on_positions(shape):
    x, planner = np.broadcast_to(np.int8(0), shape), Planner((9, 0), 132)
    lab.reduce(x, "max", axis=-1, backend=planner)
    assert planner.choice.rung.name in ("columns", "vector")
    with pytest.raises(ValueError, match=r"fewer than 2\*\*31"):
        lab.reduce(x, "max", axis=-1, kernel="teams", backend=planner)
    lab.compare(x, 1, "lt", backend=planner)
    assert planner.choice.rung.name == "vector"


def test_positions_up_to_the_limit_are_found():
    rng = np.random.default_rng(0)
    for _ in range(300):
        inner, middle = (int(2 ** rng.uniform(1, 15)) for _ in range(2))
        shape = ((1 << POSITION_BITS) - 1) // (inner * middle), middle, inner
        strides = rng.integers(-(10**6), 10**6, 3).tolist()
        route = Layout.of(7, zip(shape, strides, strict=True)).route()
        locate, end = make_locate(len(route)).py_func, int(np.prod(shape))
        for position in (0, end - 1, end - inner, end - inner - 1, int(rng.integers(end))):
            assert locate(position, route) == 7 + np.dot(np.unravel_index(position, shape), strides)


def traffic(operation, *arguments, **options):
    simulator = lab.Simulator(count=True)
    operation(*arguments, backend=simulator, **options)
    return [report.counters for report in simulator.reports]


@pytest.mark.parametrize("op", ["sum", "var", "argmax"])
@pytest.mark.parametrize(("kernel", "axis"), [("teams", 2), ("strips", 1), ("strips", 0)])
def test_one_launch_reads_each_sector_once(kernel, axis, op):
    x = random((32, 32, 128), dt.FLOAT16)
    (counters,) = traffic(lab.reduce, x, op, axis=axis, kernel=kernel)
    assert counters.global_load_sectors == x.nbytes // 32


def test_a_column_against_a_row_needs_few_requests():
    column, row = random((64, 1), dt.FLOAT32), random(256, dt.FLOAT32)
    (scalar,), (broadcast,) = (
        traffic(lab.compare, column, row, "lt", kernel=kernel) for kernel in ("scalar", "broadcast")
    )
    assert scalar.global_store_requests == 8 * broadcast.global_store_requests
    assert scalar.global_load_requests > 4 * broadcast.global_load_requests


def test_patches_read_a_transposed_operand_in_whole_sectors():
    x = random((128, 128), dt.FLOAT32)
    (broadcast,), (patches,) = (
        traffic(lab.compare, x.T, 0, "lt", kernel=kernel) for kernel in ("broadcast", "patches")
    )
    assert patches.global_load_sectors == x.nbytes // 32 < broadcast.global_load_sectors / 3
