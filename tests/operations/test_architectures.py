"""Whatever `auto` takes fits, compiles and is right on every architecture from sm_75 up."""

from math import prod

import numpy as np
import pytest

import lab
from lab._numba import HAS_NUMBA_CUDA
from lab.base import dtypes as dt
from lab.base import hardware
from lab.bench import shapes
from lab.gpu import compiler
from lab.intrinsics import wgmma_fence
from lab.operations.backends import Planner
from lab.testing.targets import StrictSimulator

UNLISTED = (13, 0)
EVERY = pytest.mark.parametrize("cc", [*hardware.ARCHITECTURES, UNLISTED], ids=hardware.sm_name)
# One for each branch of `auto`: (m, k, n).
SIZES = [(8, 8, 8), (16, 16, 16), (1, 512, 512), (512, 512, 4), (24, 4096, 24), (32, 32, 32)]
SIZES += [(200, 8192, 200), (1000, 1000, 1000), (4096, 4096, 4096)]
KINDS = [(dtype, None) for dtype in (*dt.FLOATS, dt.INT32, dt.INT64)] + [(dt.FLOAT32, "flex32")]


def planned(cc, sizes=SIZES):
    planner = Planner(cc, hardware.architecture(cc).multiprocessors)
    for dtype, precision in KINDS:
        for m, k, n in sizes:
            a, b = np.empty((m, k), dtype), np.empty((k, n), dtype)
            lab.matmul(a, b, precision=precision, backend=planner)
    x = np.empty((300, 512), np.float32)
    for axis in (None, 0, 1):
        lab.reduce(x, "sum", axis=axis, backend=planner)
    for other in (x, x[:, :1], np.asfortranarray(x)):
        lab.compare(x, other, "lt", backend=planner)
    return planner


@EVERY
def test_every_choice_fits_in_a_multiprocessor(cc):
    planner = planned(cc)
    for case in shapes.cases(seed=sum(cc)):
        case.plan(planner)
    for launch, _ in planner.launches:
        assert hardware.occupancy(prod(launch.block), launch.shared_bytes, cc=cc).blocks >= 1


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
@pytest.mark.level(1)
def test_every_choice_compiles(level):
    """Below level 2, each only for the oldest architecture that takes it and for the newest."""
    takers = {}
    for cc in hardware.ARCHITECTURES:
        for launch, arguments in planned(cc).launches:
            takers.setdefault((launch.kernel, compiler.kind_of(arguments)), []).append(cc)
    for (kernel, kinds), architectures in takers.items():
        for cc in set(architectures) if level > 1 else {architectures[0], architectures[-1]}:
            assert compiler.to_cubin(kernel, kinds, cc).startswith(b"\x7fELF")


@EVERY
@pytest.mark.parametrize("tile", ["64x64", "128x256"])
@pytest.mark.parametrize("dtype", [dt.FLOAT16, dt.FLOAT64], ids=str)
def test_tensor_cores_are_right_wherever_they_exist(cc, tile, dtype):
    a = (np.arange(40 * 72).reshape(40, 72) % 5).astype(dtype)
    options = {"kernel": "mma", "tile": tile, "backend": StrictSimulator(cc=cc)}
    if dtype == dt.FLOAT64 and cc < (9, 0):
        with pytest.raises(ValueError, match="needs sm_90 or later"):
            lab.matmul(a, a.T, **options)
    else:
        assert np.array_equal(lab.matmul(a, a.T, **options), a @ a.T)


@pytest.mark.parametrize(
    ("cc", "blocks"), [((8, 7), 16), ((10, 0), 32), ((11, 0), 24), ((12, 0), 24), (UNLISTED, 16)]
)
def test_occupancy_of_newer_gpus(cc, blocks):
    assert lab.occupancy(32, cc=cc).blocks == blocks


def test_older_gpus_are_refused():
    with pytest.raises(ValueError, match="unknown compute capability"):
        lab.occupancy(32, cc=(7, 0))


def test_wgmma_did_not_outlive_sm_90():
    def fence():
        wgmma_fence()

    assert not lab.simulate(fence, 1, 128).faults
    with pytest.raises(lab.CompileError, match="exists only on sm_90, and this is sm_100"):
        lab.simulate(fence, 1, 128, cc=(10, 0))
