"""An error names the cause and the valid choices, and comes before anything runs or is written."""

import numpy as np
import pytest

import lab
from lab import testing
from lab.gpu import status


class NoLaunches(lab.Simulator):
    def launch(self, launch, arguments):
        pytest.fail("a kernel ran before the error was raised")


def square(dtype=np.float32):
    return np.arange(16).reshape(4, 4).astype(dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def assert_refused(error, message, operation, *arguments, **options):
    arrays = [x for x in (*arguments, *options.values()) if isinstance(x, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    with pytest.raises(error, match=message):
        operation(*arguments, **{"backend": NoLaunches()} | options)
    assert [array.tobytes() for array in arrays] == before


def multiply(x, **options):
    return lab.matmul(x, x, **options)


def less(x, **options):
    return lab.compare(x, x, "lt", **options)


def add_up(x, **options):
    return lab.reduce(x, "sum", **{"axis": ()} | options)


def close(x, **options):
    return lab.isclose(x, x, **options)


def all_close(x, **options):
    return lab.allclose(x, x, **options)


def double(x, **options):
    return lab.add_assign(x, x, **options)


WITH_RUNGS = pytest.mark.parametrize("operation", [multiply, less, add_up])
EVERY = pytest.mark.parametrize("operation", [multiply, less, add_up, close, all_close, double])


@EVERY
@pytest.mark.parametrize("dtype", [object, str, complex, "datetime64[s]"])
def test_unsupported_dtypes(operation, dtype):
    assert_refused(TypeError, "has dtype .*choose from bool, .*float64", operation, square(dtype))


@EVERY
def test_masked_arrays(operation):
    assert_refused(TypeError, "masked", operation, np.ma.masked_less(square(), 3))


@EVERY
def test_unknown_backend(operation, monkeypatch):
    assert_refused(
        ValueError, "'cpu'; choose from auto, gpu, sim", operation, square(), backend="cpu"
    )
    monkeypatch.setenv("KERNEL_LAB_BACKEND", "cuda")
    assert_refused(ValueError, "KERNEL_LAB_BACKEND 'cuda'", operation, square(), backend="auto")


@EVERY
def test_asking_for_a_gpu_never_falls_back(operation, monkeypatch):
    monkeypatch.setattr(status, "missing", lambda: "no driver was found")
    message = 'no driver was found.*"sim"'
    assert_refused(lab.GpuError, message, operation, square(), backend="gpu")
    monkeypatch.setenv("KERNEL_LAB_BACKEND", "gpu")
    assert_refused(lab.GpuError, message, operation, square(), backend="auto")


@EVERY
def test_work_past_the_limit(operation):
    assert_refused(lab.SimulationLimit, "limit=", operation, square(), backend="sim", limit=10)


@EVERY
def test_unknown_keyword(operation):
    assert_refused(TypeError, "colour", operation, square(), colour=3)


@EVERY
def test_unknown_compute_capability(operation):
    assert_refused(
        ValueError, r"choose from \(7, 5\)", operation, square(), backend="sim", cc=(3, 0)
    )


@WITH_RUNGS
@pytest.mark.parametrize("kernel", ["fastest", None, ["vector"]], ids=str)
def test_unknown_kernel(operation, kernel):
    message = "unknown kernel .*choose from auto, .*vector"
    assert_refused(ValueError, message, operation, square(), kernel=kernel, out=square())


@WITH_RUNGS
@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (read_only(square()), ValueError, "out is read-only"),
        (square()[:3], ValueError, r"out has shape \(3, 4\).*\(4, 4\)"),
        (square()[None], ValueError, r"out has shape \(1, 4, 4\)"),
        (np.lib.stride_tricks.as_strided(square(), strides=(0, 4)), ValueError, "share memory"),
        (square().tolist(), TypeError, "out must be a NumPy or GPU array or a tensor, not list"),
        (square(object), TypeError, "out has dtype object"),
    ],
    ids=["read-only", "short", "extra axis", "broadcast", "list", "object"],
)
def test_bad_out(operation, out, error, message):
    assert_refused(error, message, operation, square(), out=out)


@pytest.mark.parametrize("operation", [multiply, add_up])
@pytest.mark.dtypes(testing.FLOATING)
def test_floats_do_not_go_into_an_integer_out(operation, dtype):
    assert_refused(TypeError, "same_kind", operation, square(dtype), out=square(np.int64))


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ((4, 3), (4, 4), "3 columns must match b's 4 rows"),
        ((3,), (4,), "must match"),
        ((), (4, 4), "not scalars"),
        ((2, 4, 4), (3, 4, 4), "batch lengths must be equal or 1"),
    ],
)
def test_matmul_shapes(left, right, message):
    assert_refused(ValueError, message, lab.matmul, np.ones(left), np.ones(right), out=square())


@pytest.mark.parametrize("kernel", ["auto", "naive", "tiled"])
@pytest.mark.parametrize("tile", [33, 0, -16, 16.0, True, "big", None, np.array([8, 8])], ids=str)
def test_a_tile_that_no_block_can_hold(kernel, tile):
    message = "holds at most 1024; choose from 1 to 32"
    assert_refused(ValueError, message, multiply, square(), kernel=kernel, tile=tile, out=square())


@pytest.mark.parametrize("operation", [less, add_up])
def test_bad_block_or_width(operation):
    assert_refused(ValueError, "choose from 32, .*1024", operation, square(), block=2048)
    assert_refused(ValueError, "choose from 1, 2, 4", operation, square(), width=3)


def test_a_parameter_of_another_rung():
    message = "no parameter 'width'; it has: block"
    assert_refused(TypeError, message, less, square(), kernel="scalar", width=4)


def test_bad_precision():
    assert_refused(ValueError, "choose from None, 'flex32'", multiply, square(), precision="tf32")
    assert_refused(ValueError, "for float32", multiply, square(float), precision="flex32")


@pytest.mark.parametrize("op", ["<", "median", None, np.less])
def test_unknown_operation(op):
    assert_refused(ValueError, "choose from eq, ne, lt, le, gt, ge", lab.compare, 1, 2, op)
    assert_refused(ValueError, "choose from sum, prod, .*all", lab.reduce, square(), op)


def test_shapes_that_do_not_broadcast():
    a, b, message = square(), np.ones(3, np.float32), r"a \(4, 4\) and b \(3,\).* do not broadcast"
    assert_refused(ValueError, message, lab.compare, a, b, "lt")
    for operation in (lab.isclose, lab.allclose, lab.add_assign):
        assert_refused(ValueError, message, operation, a, b)


@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (2, np.exceptions.AxisError, "out of bounds for array of dimension 2"),
        (-3, np.exceptions.AxisError, "out of bounds"),
        ((0, -2), ValueError, "repeated axis"),
        (1.0, TypeError, "an integer or a tuple"),
        ([0], TypeError, "an integer or a tuple"),
        (True, TypeError, "an integer or a tuple"),
    ],
)
def test_bad_axis(axis, error, message):
    assert_refused(error, message, add_up, square(), axis=axis)


@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax"])
def test_the_extreme_of_nothing(op):
    assert_refused(ValueError, f"{op} of nothing", lab.reduce, np.ones(0), op)
    out = np.ones(3)
    assert_refused(ValueError, f"{op} of nothing", lab.reduce, np.ones((3, 0)), op, axis=1, out=out)


def test_bad_accumulator():
    for accumulate in ("int32", "float8", 3):
        assert_refused(ValueError, "choose from float16", add_up, square(), accumulate=accumulate)
    assert_refused(ValueError, "does not round", lab.reduce, square(), "max", accumulate="float64")


@pytest.mark.parametrize(
    ("kernel", "dtype", "op", "message"),
    [
        ("atomic", np.float32, "max", "can only add"),
        ("compensated", np.int32, "sum", "is for floats"),
        ("thread_half2", np.float32, "sum", "takes float16, not float32"),
        ("thread_half2", np.float16, "argmax", "can only add"),
    ],
)
def test_a_rung_that_cannot_do_the_job(kernel, dtype, op, message):
    message += ".*choose from auto, .*tree"
    assert_refused(ValueError, message, lab.reduce, square(dtype), op, kernel=kernel)


def test_add_assign_needs_somewhere_to_write():
    assert_refused(ValueError, "a is read-only", lab.add_assign, read_only(square()), 1)
    assert_refused(TypeError, "a must be a NumPy or GPU array", lab.add_assign, [1, 2], 1)
    assert_refused(ValueError, r"a has shape \(4,\)", lab.add_assign, square()[0], square())
    assert_refused(TypeError, "same_kind", lab.add_assign, square(np.int32), 0.5)
    assert_refused(OverflowError, "300 out of bounds", lab.add_assign, square(np.uint8), 300)


def test_a_gpu_array_is_not_for_the_simulator():
    class OnAGpu:
        __cuda_array_interface__ = None

    assert_refused(ValueError, "x is on a GPU", lab.reduce, OnAGpu(), "sum")
