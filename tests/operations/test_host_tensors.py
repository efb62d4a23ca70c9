"""Arrays in host memory that speak DLPack, as CPU tensors do, are used in place."""

import gc
import weakref

import numba
import numpy as np
import pytest

import lab
from lab import dropin, experiments
from lab._numba import cuda
from lab.base import dlpack
from lab.base.dtypes import BFLOAT16


class Tensor:
    """It has DLPack and nothing else, so that nothing can read it in another way."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return dlpack.CPU, 0

    def __dlpack__(self, **options):
        if self._array.dtype != BFLOAT16:
            return self._array.__dlpack__(**options)
        capsule = self._array.view(np.uint16).__dlpack__(**options)
        dlpack._contents(capsule)[0].code = 4
        return capsule


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@cuda.jit
def double(x, out):
    i, j = cuda.grid(2)
    out[i, j] = x[i, j] + x[i, j]


def by_simulate(*args):
    assert not lab.simulate(double, 1, (2, 3), *args).faults


def by_launch(*args):
    lab.launch(double, 1, (2, 3), *args, backend="sim")


def by_drop_in(*args):
    dropin.enable(force=True)
    try:
        double[1, (2, 3)](cuda.as_cuda_array(args[0]), args[1])
    finally:
        dropin.disable()


@pytest.mark.parametrize("run", [by_simulate, by_launch, by_drop_in])
@pytest.mark.parametrize("kind", [Tensor, OldTensor])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, BFLOAT16, np.float64])
def test_a_kernel_writes_into_a_strided_tensor(run, kind, dtype):
    x, whole = np.arange(6).reshape(3, 2).astype(dtype).T[:, ::-1], np.zeros((2, 6), dtype)
    run(kind(x), kind(whole[:, 1::2]))
    assert whole.tolist() == [[0, 8, 0, 4, 0, 0], [0, 10, 0, 6, 0, 2]]


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_operations_take_tensors_and_write_into_them(dtype):
    a, out = np.arange(6).reshape(2, 3).astype(dtype), np.zeros((2, 2), dtype)
    target = Tensor(out)
    assert lab.matmul(Tensor(a), Tensor(a.T), out=target) is target
    assert out.tolist() == [[5, 14], [14, 50]]
    assert lab.add_assign(target, Tensor(out[0])) is target
    assert out.tolist() == [[10, 28], [19, 64]]
    assert lab.reduce(target, "max").dtype == dtype
    flags = np.zeros((2, 2), bool)
    lab.compare(target, 19, "le", out=Tensor(flags))
    assert flags.tolist() == [[True, False], [True, False]]


def test_a_ufunc_takes_tensors_as_host_arrays():
    dropin.enable(force=True)
    try:

        @numba.vectorize(["float64(float64)"], target="cuda")
        def halve(x):
            return x / 2

        assert halve(Tensor(np.ones(2))).tolist() == [0.5, 0.5]
        halve(Tensor(np.ones(2)), out=Tensor(out := np.zeros(2)))
    finally:
        dropin.disable()
    assert out.tolist() == [0.5, 0.5]


def test_complex_tensors():
    x = np.full((2, 3), 1 + 2j, np.complex64)
    by_simulate(Tensor(x), Tensor(x))
    assert (x == 2 + 4j).all()


def test_two_tensors_on_one_memory_race():
    x = np.zeros((3, 3))
    report = lab.simulate(double, 1, (2, 3), Tensor(x[1:]), Tensor(x[:2]))
    assert [fault.kind for fault in report.faults] == ["global-race"]


def test_a_read_only_tensor_is_never_written():
    frozen = np.zeros((2, 3))
    frozen.flags.writeable = False
    with pytest.raises(lab.CompileError, match="read-only"):
        by_simulate(np.ones((2, 3)), Tensor(frozen))
    with pytest.raises(ValueError, match="read-only"):
        lab.add_assign(Tensor(frozen), 1)
    assert not frozen.any()


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_tensors_without_axes_or_elements(shape):
    assert lab.reduce(Tensor(np.full(shape, 2.0)), "sum") == (2 if not shape else 0)


def test_a_view_keeps_its_tensor_alive_and_no_longer():
    array = np.ones(4)
    alive, view = weakref.ref(array), dlpack.on_host(Tensor(array))
    del array
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_what_only_looks_at_a_launch_leaves_tensors_as_they_are():
    x, out = np.ones((2, 3), BFLOAT16), np.zeros((2, 3), BFLOAT16)
    launch, tensors = (double, 1, (2, 3)), (Tensor(x), Tensor(out))
    seconds = lab.predict_kernel(*launch, x, out).seconds
    assert lab.predict_kernel(*launch, *tensors).seconds == seconds
    assert experiments.trace(*launch, *tensors).steps
    run = experiments.own_kernel(
        double, inputs=tensors, launch=launch[1:], reference=lambda x, out: Tensor(x + x)
    )
    assert run.ok
    table = lab.compare_kernels([launch], *tensors, check=lambda x, out: (out == 2).all())
    assert table.rows[0]["right"]
    assert not out.any()


def test_pytorch_itself():
    torch = pytest.importorskip("torch")
    x, out = torch.arange(6.0).reshape(3, 2).bfloat16().T, torch.zeros(2, 3, dtype=torch.bfloat16)
    for run in (by_simulate, by_launch, by_drop_in):
        run(x, out.zero_())
        assert torch.equal(out, 2 * x)
    square = torch.zeros(2, 2, dtype=torch.bfloat16)
    assert torch.equal(lab.matmul(x, x.T, out=square), x @ x.T)
    negated = torch.tensor([1 + 2j]).conj().imag
    assert lab.reduce(negated, "sum") == -2
    with pytest.raises(ValueError, match="read-only"):
        lab.add_assign(negated, 1)
    with pytest.raises(BufferError, match="detach"):
        lab.reduce(torch.ones(2, requires_grad=True), "sum")
