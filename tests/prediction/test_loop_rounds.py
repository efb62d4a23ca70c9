"""What a round of a loop is predicted to cost, against instructions counted in machine code.

The counts are for sm_90, from numba-cuda 0.30.4 with CUDA 13.5.
"""

import numpy as np
import pytest
from numba import cuda, float32, uint64

import lab

VECTOR, CUBE = np.zeros(4096, np.float32), np.zeros((8, 8, 4096), np.float32)


def instructions(kernel, *args):
    return lab.predict_kernel(kernel, 1, 32, *args).instructions


def over_tiles(rounds):
    @cuda.jit
    def kernel(x):
        tile = cuda.shared.array((100, 100), float32)
        column, row = cuda.threadIdx.x, cuda.threadIdx.y
        total = tile[row, column] = x[column]
        cuda.syncthreads()
        for k in range(rounds):
            total += tile[row, k] * tile[k, column]
        x[column] = total

    return instructions(kernel, VECTOR)


def test_32_rounds_over_tiles_are_unrolled_and_64_are_not():
    assert (over_tiles(32) - over_tiles(16)) / 16 == pytest.approx(2.25, rel=0.1)
    assert (over_tiles(96) - over_tiles(64)) / 32 == pytest.approx(19.9, rel=0.1)


@cuda.jit
def between_starts(starts, x):
    i, total = cuda.grid(1), float32(0)
    for k in range(starts[0], starts[1]):
        total += x[k]
    x[i] = total


@cuda.jit
def by_channel(image, out):
    x, y = cuda.grid(2)
    for c in range(out.shape[2]):
        vertical = image[y - 1, x, c] + image[y + 1, x, c]
        out[y, x, c] = vertical + image[y, x - 1, c] + image[y, x + 1, c]


@cuda.jit
def into_local_array(a, rounds):
    i, totals = cuda.grid(1), cuda.local.array(64, float32)
    for k in range(64):
        totals[k] = 0
    for n in range(rounds):
        for k in range(64):
            totals[k] += a[n, k] * a[i, n]
    for k in range(64):
        a[i, k] = totals[k]


@pytest.mark.parametrize(
    ("kernel", "arguments", "counted"),
    [
        (between_starts, lambda n: (np.int32([0, n]), VECTOR), 15),
        (by_channel, lambda n: (CUBE, CUBE[..., :n]), 53),
        (into_local_array, lambda n: (CUBE.reshape(512, 512), n), 166),
    ],
    ids=["int32 bounds", "three axes", "local array"],
)
def test_instructions_of_a_round(kernel, arguments, counted):
    few, many = (instructions(kernel, *arguments(n)) for n in (100, 500))
    assert (many - few) / 400 == pytest.approx(counted, rel=0.1)


def stirs(other):
    @cuda.jit
    def kernel(state, noise, rounds):
        i = cuda.grid(1)
        for _ in range(rounds):
            s = state[i] + (noise[i] if other else uint64(1))
            state[i] = s << uint64(7) | s >> uint64(57)

    state = np.broadcast_to(np.uint64(1), 2**24)
    return [lab.predict_kernel(kernel, 2**16, 256, state, state.copy(), n) for n in (100, 200)]


def test_a_state_stays_in_registers_unless_another_array_may_overlap_it():
    few, many = stirs(other=False)
    assert many.resources["l2"] == pytest.approx(few.resources["l2"])
    assert many.dram_bytes == pytest.approx(2 * 8 * 2**24, rel=0.1)
    few, many = stirs(other=True)
    assert many.resources["l2"] == pytest.approx(2 * few.resources["l2"], rel=0.1)


@cuda.jit
def wrapped_around(x):
    x[cuda.grid(1)] = x[cuda.grid(1) % 256]


@cuda.jit
def in_place(x):
    x[cuda.grid(1)] += x[cuda.grid(1)]


def test_a_remainder_of_a_signed_number_is_no_single_instruction():
    assert 9 <= instructions(wrapped_around, VECTOR) - instructions(in_place, VECTOR) <= 18


@cuda.jit
def uneven_nest(x):
    value = x[cuda.grid(1)]
    for stage in range(1, 6):
        for bit in range(stage):
            value = max(value, cuda.shfl_xor_sync(-1, value, 1 << bit))
    x[cuda.grid(1)] = value


def test_an_uneven_nest_stays_rolled():
    assert instructions(uneven_nest, VECTOR) > 145  # its machine code's length; unrolled, 58
