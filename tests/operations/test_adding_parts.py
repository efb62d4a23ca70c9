"""The second kernel of a split along k."""

import numpy as np
import pytest
from operands import assert_same

import lab
from lab.base import dtypes as dt
from lab.kernels.helpers import staging
from lab.operations.backends import Planner


def whole_numbers(seed, *shape, dtype):
    return np.random.default_rng(seed).integers(0, 2, shape).astype(dtype)


@pytest.mark.dtypes([dt.FLOAT32, dt.BFLOAT16, dt.FLOAT64, dt.INT8, dt.UINT32, dt.BOOL])
@pytest.mark.parametrize(
    "shape", [(1, 8, 200, 12), (3, 2, 200, 6), (1, 3, 64, 7), (1, 4, 1250, 4)], ids=str
)
def test_parts_are_added_in_vectors_where_they_allow(shape, dtype, backend, monkeypatch):
    monkeypatch.setattr(staging, "_WORTH_VECTORS", 1)
    batch, m, k, n = shape
    a, b = whole_numbers(1, batch, m, k, dtype=dtype), whole_numbers(2, batch, k, n, dtype=dtype)
    wanted = (a.astype(int) @ b.astype(int)).astype(dtype)
    assert_same(lab.matmul(a, b, kernel="warp", tile="64x64", split=32, backend=backend), wanted)


@pytest.mark.parametrize(("cc", "early"), [((8, 0), False), ((9, 0), True), ((12, 0), True)])
def test_only_the_second_launch_starts_early(cc, early):
    planner, x = Planner(cc, 100), np.empty((256, 256), np.float32)
    lab.matmul(x, x, kernel="warp", split=2, backend=planner)
    assert [launch.starts_early for launch, _ in planner.launches] == [False, early]


def test_an_early_launch_is_predicted_to_cost_less():
    x = np.empty((256, 256), np.float32)
    early, late = (
        lab.predict(lab.matmul, x, x, kernel="warp", split=2, gpu=gpu).launches[-1]
        for gpu in ("H100", "A100")
    )
    assert 0 < early.resources["launch"] < late.resources["launch"] / 4


@pytest.mark.gpu
@pytest.mark.parametrize(("kernel", "dtype"), [("auto", "f2"), ("warp", "f4")])
def test_an_early_launch_never_sees_the_last_calls_parts(kernel, dtype):
    a, b = (whole_numbers(n, *shape, dtype="f4") for n, shape in enumerate([(384, 4096)] * 2))
    lefts, right = [lab.to_gpu((sign * a).astype(dtype)) for sign in (1, -1)], b.T.astype(dtype)
    right, wanted = lab.to_gpu(right), (a @ b.T).astype(dtype)
    results = [lab.matmul(lefts[n % 2], right, kernel=kernel, split=8) for n in range(200)]
    for n, result in enumerate(results):
        assert_same(result.copy_to_host(), -wanted if n % 2 else wanted)
