"""What only a GPU can show: the simulator's bits, other libraries' arrays, and huge sizes."""

import numpy as np
import pytest
from numba import cuda
from operands import assert_same, random, reduction_cases, rung_cases, special_values

import lab
from lab import testing
from lab.base import dtypes as dt
from lab.kernels import comparison as comparison_kernels
from lab.kernels import matmul as matmul_kernels
from lab.kernels import reduction as reduction_kernels
from lab.operations import comparison, matmul, reduction
from lab.operations.call import Call

pytestmark = pytest.mark.gpu


def repeatable(cases):
    return pytest.mark.parametrize(
        ("rung", "dtype"),
        [c for c in cases if c.values[0].deterministic and not c.values[0].uses_tensor_cores],
    )


def assert_same_bits(run):
    """`run(call)` on the GPU, then on a simulator of that GPU."""
    on_gpu = Call("gpu")
    simulator = lab.Simulator()
    simulator.cc, simulator.multiprocessors = on_gpu.backend.cc, on_gpu.backend.multiprocessors
    simulated = Call(simulator)
    assert run(on_gpu).tobytes() == run(simulated).tobytes()
    real, imitated = (
        [(launch.grid, launch.block) for launch in call.choice.launches]
        for call in (on_gpu, simulated)
    )
    assert real == imitated


@repeatable(rung_cases(matmul_kernels.LADDER))
def test_matmul_has_the_simulators_bits(rung, dtype):
    a, b = random((2, 70, 131), dtype, 1), random((2, 131, 37), dtype, 2)
    assert_same_bits(lambda call: matmul.run(call, a, b, rung.name, None, None))


@repeatable(rung_cases(comparison_kernels.LADDER))
def test_comparison_has_the_simulators_bits(rung, dtype):
    a, b = (x.ravel() for x in np.meshgrid(*[special_values(dtype)] * 2))
    assert_same_bits(lambda call: comparison.run(call, a, b, "le", rung.name, None))


@repeatable(reduction_cases(reduction_kernels.LADDER))
def test_reduction_has_the_simulators_bits(rung, dtype):
    x = random((3, 301 if rung.step < 0 else 20_011), dtype)
    for op in ("sum", "var") if dtype == dt.FLOAT32 else ("sum",):
        assert_same_bits(
            lambda call, op=op: reduction.run(call, x, op, 1, False, None, rung.name, None)
        )


class InterfaceOnly:
    """Hides DLPack, so that the CUDA array interface is used."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@pytest.fixture(params=["lab", "numba", "cupy", "torch"])
def library(request):
    """How a library copies an array to the GPU, and back."""
    if request.param == "torch":
        torch = request.getfixturevalue("torch")
        return lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy()
    if request.param == "cupy":
        return request.getfixturevalue("cupy").asarray, lambda x: x.get()
    return lab.to_gpu if request.param == "lab" else cuda.to_device, lambda x: x.copy_to_host()


@pytest.fixture(params=["dlpack", "interface"])
def exposed(request):
    return InterfaceOnly if request.param == "interface" else lambda array: array


def whole_numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def test_gpu_arrays_in_give_a_gpu_array_out(library):
    a, b = whole_numbers((33, 33), 1), whole_numbers((33, 33), 2)
    x, y = map(library[0], (a, b))
    for result, wanted in [
        (lab.matmul(x, y), a @ b),
        (lab.matmul(x, b), a @ b),
        (lab.compare(x, y, "lt"), a < b),
        (lab.compare(x, 0.5, "lt"), a < 0.5),
        (lab.isclose(x, y), np.isclose(a, b)),
        (lab.reduce(x, "sum", axis=0), a.sum(0)),
        (lab.reduce(x, "argmax"), a.argmax()),
    ]:
        assert isinstance(result, lab.GpuArray)
        assert_same(result.copy_to_host(), wanted)
    assert lab.allclose(x, a) is True
    assert_same(library[1](x), a)


def test_out_on_the_gpu(library):
    to_gpu, to_host = library
    a, b = whole_numbers((33, 33), 1), whole_numbers((33, 33), 2)
    x, y = to_gpu(a), to_gpu(b)
    for operation, wanted in [
        (lambda out: lab.matmul(x, y, out=out), a @ b),
        (lambda out: lab.matmul(a, b, out=out), (a @ b).astype(np.float64)),
        (lambda out: lab.compare(x, y, "lt", out=out), a < b),
        (lambda out: lab.reduce(x, "sum", axis=1, out=out), a.sum(1)),
    ]:
        out = to_gpu(~wanted if wanted.dtype == bool else np.full_like(wanted, np.nan))
        assert operation(out) is out
        assert_same(to_host(out), wanted)
    assert lab.add_assign(x, y) is x
    assert_same(to_host(x), a + b)
    lab.matmul(x, y, out=x)
    assert_same(to_host(x), (a + b) @ b)


def test_other_libraries_take_a_result_without_a_copy(cupy, torch):
    a = whole_numbers((5, 5))
    result = lab.matmul(lab.to_gpu(a), a)
    taken = [
        cupy.from_dlpack(result),
        cupy.asarray(result),
        torch.from_dlpack(result),
        cuda.as_cuda_array(result),
    ]
    addresses = {x.__cuda_array_interface__["data"][0] for x in (result, *taken)}
    assert len(addresses) == 1
    del result, taken[1:]
    lab.to_gpu(np.zeros_like(a))  # would reuse the memory, had it been freed
    assert_same(taken[0].get(), a @ a)


@pytest.mark.dtypes(testing.ALL)
def test_every_dtype_goes_to_pytorch_and_back(dtype, torch):
    x = random(50, dtype)
    tensor = torch.from_dlpack(lab.to_gpu(x))
    assert tensor.dtype == getattr(torch, dtype.name)
    assert_same(lab.reduce(tensor, "max").copy_to_host(), x.max())


VIEWS = {
    "transposed": lambda x: x[:32, :32].T,
    "strided": lambda x: x[::2, 1::2],
    "reversed": lambda x: x[31::-1, :31:-1],
    "unaligned": lambda x: x.reshape(-1)[1:1025].reshape(32, 32),
}


@pytest.mark.parametrize("layout", VIEWS)
def test_views_as_operands(layout, exposed, cupy):
    whole = whole_numbers((64, 64))
    a, x = VIEWS[layout](whole), exposed(VIEWS[layout](cupy.asarray(whole)))
    for kernel in ("auto", "vector"):
        assert_same(lab.matmul(x, x, kernel=kernel), a @ a)
        assert_same(lab.compare(x, a.T, "lt", kernel=kernel), a < a.T)
        assert_same(lab.reduce(x, "sum", axis=1, kernel=kernel), a.sum(1))
        assert_same(lab.reduce(x, "argmax", kernel=kernel), a.argmax())


@pytest.mark.parametrize("layout", VIEWS)
def test_views_as_out_leave_their_neighbours_alone(layout, exposed, cupy):
    a, view = whole_numbers((32, 32)), VIEWS[layout]
    for operation, result in [
        (lambda out: lab.matmul(a, a, kernel="vector", out=out), a @ a),
        (lambda out: lab.compare(a, 0, "lt", kernel="vector", out=out), a < 0),
        (lambda out: lab.reduce(np.stack([a, a]), "sum", axis=0, out=out), a + a),
        (lambda out: lab.add_assign(out, a), 1 + a),
    ]:
        wanted = np.ones((64, 64), result.dtype)
        whole = cupy.asarray(wanted)
        view(wanted)[...] = result
        operation(exposed(view(whole)))
        assert_same(whole.get(), wanted)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x, x[::-1]),
        lambda x: (x, x.T),
        lambda x: (x, x[0]),
    ],
    ids=["itself", "shifted", "reversed", "transposed", "own row"],
)
def test_add_assign_with_overlap(views, exposed, cupy):
    wanted = whole_numbers((1024, 1024))  # more blocks than run at once
    x = cupy.asarray(wanted)
    target, other = views(wanted)
    target += other.copy()
    lab.add_assign(*map(exposed, views(x)))
    assert_same(x.get(), wanted)


def test_a_reduction_into_its_own_input(cupy):
    a = whole_numbers((512, 512))
    x = cupy.asarray(a)
    lab.reduce(x, "sum", axis=1, out=x[-1])
    assert_same(x[-1].get(), a.sum(1))


def test_work_on_another_stream_is_awaited(torch):
    x = torch.zeros(1000, device="cuda")
    assert lab.reduce(x, "sum").copy_to_host() == 0  # compiles, so that the next call is prompt
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x += 1
        total = lab.reduce(x, "sum")
    assert total.copy_to_host() == 1000


def test_bad_gpu_arrays(cupy):
    x = cupy.ones((4, 4), np.float32)
    frozen = InterfaceOnly(x)
    frozen.__cuda_array_interface__["data"] = (x.data.ptr, True)
    with pytest.raises(ValueError, match="read-only"):
        lab.matmul(x, x, out=frozen)
    with pytest.raises(ValueError, match="out has shape"):
        lab.matmul(x, x, out=x[:2])
    with pytest.raises(TypeError, match="complex64"):
        lab.reduce(x.astype(np.complex64), "sum")
    with pytest.raises(ValueError, match="is on a GPU"):
        lab.add_assign(x, 1, backend="sim")
    assert_same(x.get(), np.ones((4, 4), np.float32))


def needs_gigabytes(cupy, count):
    if cupy.cuda.Device().mem_info[0] < count << 30:
        pytest.skip(f"needs {count} GiB of free GPU memory")


@pytest.mark.level(2)
def test_elementwise_and_reductions_past_2_to_the_31(cupy):
    needs_gigabytes(cupy, 8)
    n = 2**31 + 1003
    x = cupy.ones(n, np.uint8)
    x[n - 2] = 7
    for kernel in ("auto", "tree", "shuffle", "atomic"):
        assert_same(lab.reduce(x, "sum", kernel=kernel), np.uint64(n + 6))
    assert_same(lab.reduce(x, "argmax"), np.int64(n - 2))
    lab.add_assign(x, 1)
    for kernel in ("auto", "scalar", "vector"):  # the others refuse so many flags
        flags = cupy.zeros(n, bool)
        lab.compare(x, 2, "eq", kernel=kernel, out=flags)
        assert_same(lab.reduce(flags, "sum"), np.int64(n - 1))
        assert flags[-3:].get().tolist() == [True, False, True]
    del x, flags
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.level(2)
@pytest.mark.parametrize("large", ["result", "operand"])
def test_matmul_past_2_to_the_31(large, cupy):
    """One test for all rungs, so that parallel workers do not each hold the memory."""
    needs_gigabytes(cupy, 12)
    side = 46_592
    m, k, n = (side, 64, side) if large == "result" else (side, side, 64)
    # a is zero but for its first and last column, and every row of it differs from its neighbours.
    edge, b = whole_numbers((m, 2), 1), whole_numbers((k, n), 2)
    x, y = cupy.zeros((m, k), np.float16), cupy.asarray(b.astype(np.float16))
    x[:, :: k - 1] = cupy.asarray(edge.astype(np.float16))
    rows = [0, 1, m // 2, m - 129, m - 2, m - 1]
    wanted = (edge[rows] @ b[:: k - 1]).astype(np.float16)
    out = cupy.empty((m, n), np.float16)
    for rung in matmul_kernels.LADDER.rungs.values():
        is_able = np.float16 in rung.dtypes and not testing.unmet_gate(rung.least_cc, "gpu")
        if is_able and rung.name != "dot":
            out.fill(np.nan)
            lab.matmul(x, y, kernel=rung.name, out=out)
            assert np.array_equal([out[row].get() for row in rows], wanted), rung.name
    del x, y, out
    cupy.get_default_memory_pool().free_all_blocks()
