"""Every kernel compiles for a GPU. That takes numba-cuda, but no GPU."""

import re

import numpy as np
import pytest
from operands import least_cc, operations_of, precision_for, reduction_cases, rung_cases

import lab
from lab import testing
from lab._numba import HAS_NUMBA_CUDA
from lab.base import dtypes as dt
from lab.gpu import compiler
from lab.kernels import comparison, matmul, reduction
from lab.operations.reduction import OPERATIONS

pytestmark = pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
COMPILED = {}
SIXTEEN_BYTES = r"\.(v4\.[fbu]32|v2\.[fbu]64)"


class Compiler(lab.Simulator):
    """A backend that compiles each kernel instead of running it."""

    ptx = ""

    def launch(self, launch, arguments):
        key = launch.kernel, compiler.kind_of(arguments), self.cc
        if key not in COMPILED:
            COMPILED[key] = compiler.to_ptx(*key)
        assert ".entry" in COMPILED[key]
        self.ptx += COMPILED[key]


def ptx_of(operation, *arguments, cc=(9, 0), **options):
    backend = Compiler(cc=cc)
    operation(*arguments, backend=backend, **options)
    return backend.ptx


@pytest.mark.level(1)
@pytest.mark.parametrize(("rung", "dtype"), rung_cases(matmul.LADDER))
def test_matmul_rungs(rung, dtype):
    x = np.ones((64, 64), dtype)
    options = {"kernel": rung.name, "precision": precision_for(rung, dtype)}
    ptx = ptx_of(lab.matmul, x, x, cc=least_cc(rung, dtype), **options)
    assert bool(re.search(r"\b(wg)?mma\.", ptx)) == rung.uses_tensor_cores


@pytest.mark.parametrize(("rung", "dtype"), rung_cases(comparison.LADDER))
def test_comparison_rungs(rung, dtype):
    x = np.ones(64, dtype)
    options = {"kernel": rung.name, "cc": rung.least_cc}
    assert "st.global" in ptx_of(lab.compare, x, x, "le", **options)


@pytest.mark.parametrize(("rung", "dtype"), reduction_cases(reduction.LADDER))
def test_reduction_rungs(rung, dtype):
    options = {"kernel": rung.name, "cc": rung.least_cc}
    assert "ld.global" in ptx_of(lab.reduce, np.ones(9, dtype), "sum", **options)


@pytest.mark.level(2)
@pytest.mark.parametrize("kernel", reduction.LADDER.rungs)
def test_every_operation_on_every_reduction_rung(kernel):
    for op in operations_of(reduction.LADDER.rungs[kernel]):
        assert "ld.global" in ptx_of(lab.reduce, np.ones(9, np.float16), op, kernel=kernel)


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param(dtype, marks=pytest.mark.level(1 if dtype == dt.INT64 else 2))
        for dtype in (dt.BOOL, dt.INT8, dt.UINT32, dt.INT64, dt.UINT64, dt.BFLOAT16, dt.FLOAT64)
    ],
    ids=str,
)
@pytest.mark.parametrize(("kernel", "axis"), [("teams", 1), ("strips", 0)])
def test_every_operation_in_one_launch(kernel, axis, dtype):
    for op in OPERATIONS:
        x = np.ones((9, 16), dtype)
        assert "ld.global" in ptx_of(lab.reduce, x, op, axis=axis, kernel=kernel)


@pytest.mark.level(2)
@pytest.mark.dtypes(testing.ALL)
def test_every_way_to_read_an_operand(dtype):
    x = np.ones((32, 48), dtype)
    for a, b in [(x, 1), (x.T, x.T[0]), (x[:, :1], x[0, :5]), (x, x[:, :1]), (x[0, 0], True)]:
        assert "st.global" in ptx_of(lab.compare, a, b, "lt", kernel="broadcast")


@pytest.mark.level(1)
@pytest.mark.dtypes(testing.ALL)
def test_every_operation_and_elementwise_kernel(dtype):
    x = np.ones(9, dtype)
    for op in OPERATIONS:
        assert "ld.global" in ptx_of(lab.reduce, x, op, kernel="thread")
    assert "ld.global" in ptx_of(lab.isclose, x, x)
    assert "ld.global" in ptx_of(lab.add_assign, x, x)
    assert "st.global" in ptx_of(lab.matmul, x[:0], x[:0])  # fills with zero


@pytest.mark.level(1)
@pytest.mark.dtypes([dt.BOOL, dt.UINT8, dt.BFLOAT16])
def test_matmul_staging_and_splitting(dtype):
    x = np.ones((3, 200), dtype)
    ptx = ptx_of(lab.matmul, x, x.T.astype(bool), kernel="warp", tile="64x64", split=2)
    assert ptx.count(".entry") >= 3


def test_a_kernel_that_starts_early_waits_before_it_reads():
    x = np.ones((256, 256), np.float32)
    new, old = (
        ptx_of(lab.matmul, x, x, kernel="warp", tile="64x64", split=2, cc=cc).rpartition(".entry")[
            2
        ]
        for cc in ((9, 0), (8, 0))
    )
    assert new.index("griddepcontrol.wait") < new.index("ld.global")
    assert "griddepcontrol" not in old


@pytest.mark.level(2)
@pytest.mark.parametrize("other", [dt.BOOL, dt.UINT64, *dt.HALVES], ids=str)
@pytest.mark.dtypes(testing.ALL)
def test_mixed_dtypes(dtype, other):
    x, y = np.ones(9, dtype), np.ones(9, other)
    assert "ld.global" in ptx_of(lab.compare, x, y, "lt")
    assert "ld.global" in ptx_of(lab.isclose, x, y)
    assert "ld.global" in ptx_of(lab.add_assign, x.astype(dt.promote(dtype, other)), y)


def test_half2_is_a_real_instruction():
    x = np.ones(31, np.float16)
    assert "add.rn.f16x2" in ptx_of(lab.reduce, x, "sum", kernel="thread_half2")
    assert "f16x2" not in ptx_of(lab.reduce, x, "sum", kernel="thread", accumulate="float16")


@pytest.mark.parametrize(
    ("kernel", "wide"),
    [("tiled", False), ("vector", True), pytest.param("warp", True, marks=pytest.mark.level(1))],
)
def test_matmul_loads_16_bytes(kernel, wide):
    x = np.ones((64, 64), np.float32)
    ptx = ptx_of(lab.matmul, x, x, kernel=kernel)
    for space in ("global", "shared"):
        assert bool(re.search(rf"ld\.{space}(\.nc)?{SIXTEEN_BYTES}", ptx)) == wide


@pytest.mark.dtypes([dt.UINT8, dt.FLOAT16, dt.FLOAT32, dt.FLOAT64])
def test_comparison_and_reduction_load_16_bytes(dtype):
    x, wide_load = np.ones(64, dtype), rf"ld\.global(\.nc)?{SIXTEEN_BYTES}"
    assert re.search(wide_load, ptx_of(lab.compare, x, x, "le", kernel="vector"))
    ptx = ptx_of(lab.reduce, x, "sum", kernel="vector")
    assert re.search(wide_load, ptx)
    assert "shfl.sync.down" in ptx
