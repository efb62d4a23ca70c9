"""Kernels that are written with `from numba_cuda_mlir import cuda` work all over the lab."""

import math

import numpy as np
import pytest
from numba_cuda_mlir import cuda, types
from numba_cuda_mlir.cuda import grid, random

import lab
from lab import dropin, exercises, experiments, widgets


@cuda.jit(device=True)
def square(x):
    return x * x


@cuda.jit
def reversed_squares(x, out):
    tile = cuda.shared_array(32, types.float32)
    tile[cuda.threadIdx.x] = square(x[grid(1)])
    cuda.syncthreads()
    out[grid(1)] = tile[math.floor(31.5) - cuda.laneid]


X = np.arange(32, dtype=np.float32)
WANTED = X[::-1] ** 2


def test_simulate_and_predict():
    report = lab.simulate(reversed_squares, 1, 32, X, out := np.zeros_like(X))
    assert (report.faults, report.hints, out.tolist()) == ([], [], WANTED.tolist())
    assert lab.predict_kernel(reversed_squares, 1, 32, X, out).limited_by == "launch"
    assert lab.simulate(reversed_squares, 1, 32, X, out[:31]).faults[0].kind == "out-of-bounds"


def test_a_math_function_of_an_integer_gets_a_hint():
    kernel = cuda.jit(lambda out: out.fill(math.sqrt(out.size)))
    report = lab.simulate(kernel, 1, 1, out := np.zeros(2))
    assert (out[0], [hint.kind for hint in report.hints]) == (1, ["truncated-math"])


def test_the_panels():
    options = {"inputs": (X, 0 * X), "launch": (1, 32), "reference": lambda x, out: WANTED}
    assert experiments.own_kernel(reversed_squares, **options).ok
    assert "square(x" in str(experiments.own_kernel(reversed_squares, **options).source)
    assert widgets.inspector(reversed_squares, 1, 32, X, 0 * X)._repr_mimebundle_()


def test_the_grader():
    def add(a, b, out):
        if (i := cuda.grid(1)) < out.size:  # numba-cuda would refuse the `:=`
            out[i] = a[i] + b[i]

    def unguarded(a, b, out):
        out[grid(1)] = a[grid(1)] + b[grid(1)]

    assert exercises.check("add_vectors", cuda.jit(add)).passed
    assert "out-of-bounds" in exercises.check("add_vectors", cuda.jit(unguarded)).kinds


def test_machine_code_names_the_reason():
    with pytest.raises((TypeError, lab.GpuError), match="numba-cuda"):
        lab.machine_code(reversed_squares, X, X)


@pytest.fixture
def on():
    dropin.enable(force=True)
    yield
    dropin.disable()


@pytest.mark.usefixtures("on")
class TestDropIn:
    def test_launches_and_arrays(self):
        x, out = cuda.to_device(X), cuda.device_array_like(X)
        reversed_squares[1, 32, cuda.stream()](x, out)
        assert isinstance(out, cuda.DeviceNDArray)
        assert out.copy_to_host().tolist() == WANTED.tolist()
        assert (types.float32[::1],) * 2 in reversed_squares.signatures

    def test_signatures_in_strings_and_in_annotations(self):
        def annotated(x: types.float32[:], n: types.int8):
            x[0] += n

        cuda.jit(annotated)[1, 1](x := np.zeros(1, np.float32), 257)
        cuda.jit("void(float32[:], int8)")(lambda x, n: x.fill(x[0] + n)).forall(1, 1)(x, 258)
        assert x[0] == 3

    def test_random_numbers_and_reduce(self):
        @cuda.jit
        def draw(states, out):
            out[grid(1)] = random.xoroshiro128p_uniform_float32(states, grid(1))

        draw[1, 32](random.create_xoroshiro128p_states(32, seed=1), out := np.zeros(32))
        assert len(set(out)) == 32
        assert 0 <= out.min() < out.max() < 1
        assert cuda.reduce(lambda a, b: a + b)(np.arange(200)) == 19900


def test_its_own_functions_come_back():
    before = cuda.jit, cuda.to_device, cuda.DeviceNDArray, cuda.gpus
    dropin.enable(force=True)
    dropin.disable()
    after = cuda.jit, cuda.to_device, cuda.DeviceNDArray, cuda.gpus
    assert all(old is new for old, new in zip(before, after))
