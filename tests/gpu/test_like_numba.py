"""On a GPU, `lab.launch` means what Numba's own launch means."""

import numpy as np
import pytest

import lab
from lab._numba import cuda
from lab.gpu import driver, launcher

pytestmark = pytest.mark.gpu


def launched(kernel, out, *rest, **options):
    lab.launch(kernel, 1, 1, out, *rest, backend="gpu", **options)
    return out.tolist()


def put(out, value):
    out[0] = value


@pytest.mark.parametrize(
    ("signatures", "value"),
    [
        ("void(float64[:], float32)", 0.1),
        ("void(float64[::1], float32)", 16_777_217),
        ("void(float64[:], int8)", 300),
        ("void(float64[:], boolean)", True),
        (["void(float64[:], int32)", "void(float64[:], float32)"], np.float32(0.1)),
    ],
)
def test_a_number_takes_its_declared_type(signatures, value):
    kernel, wanted = cuda.jit(signatures)(put), np.zeros(1)
    kernel[1, 1](wanted, value)
    assert launched(kernel, np.zeros(1), value) == wanted.tolist()


def test_an_array_of_another_type_than_declared_is_refused():
    with pytest.raises(TypeError, match="declares"):
        launched(cuda.jit("void(float64[:], float32)")(put), np.zeros(1, "f4"), 1)


def test_an_array_that_is_declared_in_fortran_order():
    @cuda.jit("void(float64[::1, :])")
    def mark(x):
        x[0, 1] = 1

    assert launched(mark, np.zeros((2, 3), order="F")) == [[0, 1, 0], [0, 0, 0]]


def test_debug_raises_and_the_next_launch_starts_clean():
    @cuda.jit(debug=True, opt=False)
    def insists(out):
        if out[0] != 1:
            raise ValueError("not one")

    with pytest.raises(ValueError, match=r"tid=\[0, 0, 0\].*not one"):
        launched(insists, np.zeros(1))
    assert launched(insists, np.ones(1)) == [1]
    with pytest.raises(ValueError, match="not one"):
        insists[1, 1](np.zeros(1))
    assert launched(insists, np.ones(1)) == [1]


def test_debug_raises_a_bare_assertion():
    exec(
        "def insists(out): assert out[0] == 1", made := {"__name__": "mine"}
    )  # pytest rewrites ours
    with pytest.raises(AssertionError):
        launched(cuda.jit(debug=True, opt=False)(made["insists"]), np.zeros(1))


def test_max_registers():
    def hungry(x):
        held = cuda.local.array(60, np.float32)
        for i in lab.intrinsics.unrolled(60):
            held[i] = x[i]
        cuda.syncthreads()
        for i in lab.intrinsics.unrolled(60):
            x[i] = held[59 - i]

    def registers(kernel):
        x = lab.to_gpu(np.arange(60, dtype="f4"))
        lab.launch(kernel, 1, 1, x)
        assert x.copy_to_host().tolist() == list(range(60))[::-1]
        which = driver.api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS
        function = launcher.compiled_for(kernel, (x._view,)).function
        return driver.call("cuFuncGetAttribute", which, function)

    assert registers(cuda.jit(max_registers=32)(hungry)) <= 32 < registers(cuda.jit(hungry))


def test_link(tmp_path):
    source = tmp_path / "twice.cu"
    source.write_text('extern "C" __device__ int twice(int *r, int x) { *r = 2 * x; return 0; }')
    twice = cuda.declare_device("twice", "int32(int32)")

    @cuda.jit(link=[str(source)])
    def doubles(x):
        x[0] = twice(x[0])

    assert launched(doubles, np.full(1, 21, "i4")) == [42]


def test_reshape():
    @cuda.jit
    def reshapes(x):
        x.reshape(2, 2)[0, 1] = 1

    assert launched(reshapes, np.zeros(4)) == [0, 1, 0, 0]


def test_a_grid_wide_barrier():
    @cuda.jit
    def passes_on(x):
        value = x[(cuda.blockIdx.x + 1) % 8]
        cuda.cg.this_grid().sync()
        x[cuda.blockIdx.x] = value

    x = np.arange(8)
    lab.launch(passes_on, 8, 1, x, backend="gpu")
    assert x.tolist() == [1, 2, 3, 4, 5, 6, 7, 0]


def test_static_and_dynamic_shared_memory_add_up():
    @cuda.jit
    def both(out, i):
        fixed, loose = cuda.shared.array(10240, np.float32), cuda.shared.array(0, np.float32)
        fixed[i], loose[i] = 1, 2
        cuda.syncthreads()
        out[0] = fixed[i] + loose[i]

    for kib in (4, 16, 20, 8):
        assert launched(both, np.zeros(1), 5, shared_bytes=kib << 10) == [3]
    with pytest.raises(lab.GpuError, match="40,960 static"):
        launched(both, np.zeros(1), 5, shared_bytes=1 << 20)
