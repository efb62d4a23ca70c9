"""One source sums N values on the host, inside any kernel, and through `lab.reduce`."""

import numpy as np
import pytest
from numba import cuda
from operands import assert_same, random

import lab
from lab import thread_sum, thread_sum_half2

LENGTHS = pytest.mark.parametrize("n", [1, 16, 31])


@cuda.jit
def left_to_right(x, out):
    out[0] = thread_sum(x, out[0])


@cuda.jit
def in_pairs(x, out):
    out[0] = thread_sum_half2(x)


def in_a_kernel(kernel, x, backend):
    out = np.zeros(1, x.dtype)
    if backend.name == "sim":
        assert lab.simulate(kernel, 1, 1, x, out).faults == []
        return out[0]
    on_gpu = cuda.to_device(out)
    kernel[1, 1](cuda.to_device(x), on_gpu)
    return on_gpu.copy_to_host()[0]


def sums_from_the_left(x, backend):
    return (
        thread_sum(x, x.dtype.type(0)),
        in_a_kernel(left_to_right, x, backend),
        lab.reduce(x, "sum", kernel="thread", accumulate=x.dtype, backend=backend),
    )


def sums_in_pairs(x, backend):
    return (
        thread_sum_half2(x),
        in_a_kernel(in_pairs, x, backend),
        lab.reduce(x, "sum", kernel="thread_half2", backend=backend),
    )


@LENGTHS
@pytest.mark.dtypes([np.float16, np.float32])
def test_left_to_right(n, dtype, backend):
    x = random(n, dtype)
    for found in sums_from_the_left(x, backend):
        assert_same(found, np.cumsum(x)[-1])


@LENGTHS
def test_pairs_then_lanes_then_the_tail(n, backend):
    x = random(n, np.float16)
    lanes = np.zeros(2, np.float16)
    for pair in x[: n - n % 2].reshape(-1, 2):
        lanes += pair
    for found in sums_in_pairs(x, backend):
        assert_same(found, lanes[0] + lanes[1] + (x[-1] if n % 2 else 0))


@pytest.mark.parametrize(("n", "paired"), [(1, 2048), (16, 2056), (31, 2064)])
def test_order_shows_with_2048_followed_by_ones(n, paired, backend):
    x = np.array([2048] + [1] * (n - 1), np.float16)
    assert sums_from_the_left(x, backend) == (2048,) * 3
    assert sums_in_pairs(x, backend) == (paired,) * 3
