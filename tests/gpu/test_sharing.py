"""Memory shared with other libraries: who waits for whom, and who may write."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import lab
from lab._numba import cuda
from lab.gpu import driver
from lab.operations.backends import Gpu

pytestmark = pytest.mark.gpu
N = 1 << 16


@cuda.jit
def nap():
    for _ in range(300):
        cuda.nanosleep(100_000)


@cuda.jit
def first_of(x, out):
    out[0] = x[0]


def hold(stream=0):
    """Keep a stream busy for 30 ms, so that later work stays queued."""
    nap[1, 1, cuda.external_stream(stream) if stream else 0]()


class InterfaceOnly:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class DlpackOnly:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream):
        return self.array.__dlpack__(stream=stream)


@pytest.fixture(params=["torch", "cupy"])
def side(request):
    """A library, and a stream of its own that does not wait for the default one."""
    module = request.getfixturevalue(request.param)
    if request.param == "torch":
        stream = module.cuda.Stream()
        return SimpleNamespace(
            stream=stream.cuda_stream,
            using=lambda: module.cuda.stream(stream),
            full=lambda value: module.full((N,), value, device="cuda"),
            fill=lambda x, value: x.fill_(value),
            take=module.from_dlpack,
        )
    stream = module.cuda.Stream(non_blocking=True)
    return SimpleNamespace(
        stream=stream.ptr,
        using=lambda: stream,
        full=lambda value: module.full(N, value, "f4"),
        fill=lambda x, value: x.fill(value),
        take=module.from_dlpack,
    )


def by_launch(x):
    out = lab.to_gpu(np.zeros(1, "f4"))
    lab.launch(first_of, 1, 1, x, out)
    return out


@pytest.fixture(
    params=[
        lambda x: lab.reduce(x, "mean"),
        lambda x: lab.reduce(x, "mean", backend=Gpu()),
        lambda x: lab.reduce(DlpackOnly(x), "mean"),
        by_launch,
    ],
    ids=["replayed", "planned anew", "DLPack alone", "launch"],
)
def read(request):
    """Gives a GpuArray with the value that its operand is full of."""
    return request.param


def rounds():
    """The first compiles, which takes so long that nothing would still be queued."""
    return range(3)


def value_of(result):
    return result.copy_to_host().item()


@pytest.mark.parametrize("is_called_on_it", [True, False])
def test_a_temporary_outlives_our_kernels(side, read, is_called_on_it):
    for _ in rounds():
        with side.using():
            x = side.full(1.0)
        driver.synchronize()
        hold()
        with side.using() if is_called_on_it else nullcontext():
            result = read(x)
        del x
        with side.using():
            others = [side.full(7.0) for _ in range(4)]
        assert value_of(result) == 1
        del others


def test_a_temporary_of_jax_outlives_our_kernels(jax, read):
    zeros = jax.numpy.zeros(N, "f4")
    for _ in rounds():
        x = (zeros + 1).block_until_ready()
        hold()
        result = read(x)
        del x
        others = [(zeros + 7).block_until_ready() for _ in range(4)]
        assert value_of(result) == 1
        del others


def test_we_read_after_their_earlier_write_and_before_their_later_one(side, read):
    with side.using():
        x = side.full(0.0)
        for holding in (side.stream, 0) * 2:
            hold(holding)
            side.fill(x, 1)
            result = read(x)
            side.fill(x, 7)
            assert value_of(result) == 1


@pytest.mark.parametrize("exposed", [lambda x: x, DlpackOnly, InterfaceOnly])
def test_they_read_after_our_write(side, exposed):
    with side.using():
        for _ in rounds():
            x = side.full(1.0)
            driver.synchronize()
            hold()
            lab.add_assign(exposed(x), 2)
            assert float(x.mean()) == 3


def test_waiting_for_their_stream_is_waiting_for_our_write(cupy):
    on_host = cuda.mapped_array(N, np.float32)
    on_host[:] = 0
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for n in rounds():
            hold()
            lab.add_assign(InterfaceOnly(on_host, stream=stream.ptr), 1)
            stream.synchronize()
            assert on_host[-1] == n + 1


def test_a_result_outlives_their_kernels(side):
    ones, sevens = (lab.to_gpu(np.full((1, N), value, "f4")) for value in (1, 7))
    with side.using():
        for _ in rounds():
            theirs = side.take(lab.reduce(ones, "sum", axis=0))
            hold(side.stream)
            mean = theirs.mean()
            del theirs
            others = [lab.reduce(sevens, "sum", axis=0) for _ in range(10)]
            assert float(mean) == 1
            del others


def test_a_result_outlives_a_stream_that_took_it(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.from_dlpack(lab.to_gpu(np.ones(N, "f4")))
    del theirs
    assert value_of(lab.reduce(lab.to_gpu(np.ones(N, "f4")), "mean")) == 1


def test_a_lent_array_stays_ordered_both_ways(side):
    ours = lab.to_gpu(np.zeros(N, "f4"))
    with side.using():
        theirs = side.take(ours)
        for n in rounds():
            hold(side.stream)
            side.fill(theirs, n)
            assert ours.copy_to_host()[0] == n
            hold()
            lab.add_assign(ours, 10)
            assert float(theirs.mean()) == n + 10


def test_repeats_that_are_still_queued_keep_their_own_operands():
    operands = [lab.to_gpu(np.full((131, 131), n, "f2")) for n in range(8)]
    lab.matmul(operands[0], operands[0])
    hold()
    results = [lab.matmul(x, operands[1]) for x in operands]
    assert [set(result.copy_to_host().flat) for result in results] == [{131 * n} for n in range(8)]


def test_pinned_memory_is_read_before_to_gpu_returns():
    x = cuda.pinned_array(N, np.float32)
    x[:] = 1
    hold()
    ours = lab.to_gpu(x)
    x[:] = 7
    assert (ours.copy_to_host() == 1).all()


@pytest.fixture(params=["float32", "bfloat16", "interface", "both"])
def frozen(request):
    """Eight ones that nothing may write."""
    if request.param in ("interface", "both"):
        x = request.getfixturevalue("cupy").ones(8, "f4")
        marked = InterfaceOnly(x, data=(x.data.ptr, True))
        if request.param == "both":  # only the interface says so
            marked.__dlpack__, marked.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__
        return marked
    return request.getfixturevalue("jax").numpy.ones(8, request.param)


def test_an_immutable_array_is_read_but_never_written(frozen):
    twos = lab.to_gpu(np.full((1, 8), 2, "f4"))
    for write in (
        lambda: lab.add_assign(frozen, 1),
        lambda: lab.add_assign(b=frozen, a=frozen),
        lambda: lab.reduce(twos, "sum", axis=0, out=frozen),
        lambda: lab.launch(first_of, 1, 1, lab.reduce(frozen, "sum", keepdims=True), frozen),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert value_of(lab.reduce(frozen, "sum")) == 8
    out = lab.reduce(frozen, "sum", keepdims=True)
    lab.launch(first_of, 1, 1, frozen, out)
    assert value_of(out) == 1


def test_a_copy_is_a_copy(torch):
    x = lab.to_gpu(np.ones(8, "f4"))
    theirs = torch.from_dlpack(x, copy=True)
    assert theirs.sum().item() == 8
    theirs.zero_()
    lab.add_assign(copy.deepcopy(x), 1)
    np.from_dlpack(x, device="cpu")
    assert x.copy_to_host().sum() == 8
    torch.from_dlpack(x, copy=False).zero_()
    assert x.copy_to_host().sum() == 0


def test_what_needs_a_copy_is_refused_without_one():
    x = lab.to_gpu(np.arange(3))
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 99))


def test_a_negated_view_keeps_its_sign(torch):
    ones = torch.ones(8, device="cuda")
    negated = torch.complex(ones, ones).conj().imag
    for _ in rounds():
        assert value_of(lab.reduce(negated, "sum")) == -8
    assert value_of(by_launch(negated)) == -1
    with pytest.raises(ValueError, match="read-only"):
        lab.add_assign(negated, 1)


def test_tensors_that_are_not_plain_memory_are_refused(torch):
    x = torch.ones(4, 4, device="cuda")
    for tensor in (
        x.to_sparse(),
        x.clone().requires_grad_(),
        torch._efficientzerotensor(4, device="cuda"),
    ):
        with pytest.raises(BufferError):
            lab.reduce(tensor, "sum")
    with pytest.raises(TypeError, match="complex64"):
        lab.reduce(torch.complex(x, x).conj(), "sum")
    assert value_of(lab.reduce(torch.nn.Parameter(x, requires_grad=False), "sum")) == 16
