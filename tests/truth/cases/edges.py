"""Arithmetic at its edges: conversions that overflow, division by zero, wide shifts, powers."""

import math

import numpy as np
from ml_dtypes import bfloat16
from numba import cuda, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64

from lab.intrinsics import add_half2, high_half, low_half, pack_half2

FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.9, -0.9, -1.5, 127.5, 200, 300, -200, 40000, -40000]
FLOATS += [70000, 3e9, -3e9, 5e9, 1e19, -1e19, 2e19, 2.5, 3.5, -2.5]


@cuda.jit
def to_integers(x, out):
    i = cuda.grid(1)
    out[0, i] = int8(x[i])
    # Out of range, this conversion is undefined, and a GPU leaks more than eight bits.
    out[1, i] = uint8(x[i]) if 0 <= x[i] < 256 else 0
    out[2, i] = int16(x[i])
    out[3, i] = uint16(x[i])
    out[4, i] = int32(x[i])
    out[5, i] = uint32(x[i])
    out[6, i] = int64(x[i])
    out[7, i] = uint64(x[i])
    out[8, i] = round(x[i])


@cuda.jit
def stored_as_integers(x, a, b, c, d):
    i = cuda.grid(1)
    a[i] = b[i] = c[i] = d[i] = x[i]


def _conversion(dtype):
    with np.errstate(over="ignore"):
        x = np.array(FLOATS).astype(dtype)
    return to_integers, 1, len(x), 0, (x, np.zeros((9, len(x)), np.int64))


def case_ok_float16_to_integers():
    return _conversion(np.float16)


def case_ok_float32_to_integers():
    return _conversion(np.float32)


def case_ok_float64_to_integers():
    return _conversion(np.float64)


def case_ok_floats_stored_in_small_integers():
    outs = [np.zeros(len(FLOATS), t) for t in (np.int8, np.uint8, np.int16, np.uint16)]
    return stored_as_integers, 1, len(FLOATS), 0, (np.array(FLOATS, np.float32), *outs)


@cuda.jit
def float_division(a, b, out):
    j, i = cuda.grid(2)
    out[0, i, j] = a[i] % b[j]
    out[1, i, j] = a[i] // b[j]
    out[2, i, j] = math.fmod(a[i], b[j])
    out[3, i, j] = max(a[i], b[j], a[0])
    out[4, i, j] = min(a[i], j)
    out[5, i, j] = math.remainder(a[i], b[j])


def _division(dtype):
    a = np.array(
        [1, 7.3, -7.3, 1e6 + 0.1, 123456.789, 0.3, -0.0, 1e20, np.inf, np.nan, 6, 0.9], dtype
    )
    b = np.array([0.1, -0.1, 3, 2 * np.pi, 1e-3, 0, np.inf, -np.inf, np.nan, 0.3], dtype)
    return float_division, 1, (len(b), len(a)), 0, (a, b, np.zeros((6, len(a), len(b)), dtype))


def case_ok_float32_remainders():
    return _division(np.float32)


def case_ok_float64_remainders():
    return _division(np.float64)


@cuda.jit
def integer_edges(a, b, out):
    j, i = cuda.grid(2)
    out[0, i, j] = a[i] // b[j]
    out[1, i, j] = a[i] % b[j]
    out[2, i, j] = a[i] << b[j]
    out[3, i, j] = a[i] >> b[j]
    out[4, i, j] = a[i] ** b[j]
    out[5, i, j] = -a[i]
    out[6, i, j] = ~a[i]
    out[7, i, j] = abs(a[i])


def _integers(dtype):
    limits = np.iinfo(dtype)
    a = np.array([0, 1, 2, 7, 100, limits.max, limits.min, limits.min + 1, limits.min // 2], dtype)
    b = np.array([0, 1, 2, 3, 31, 32, 33, 63, 64, 65, -1, -2], np.int64).astype(dtype)
    return integer_edges, 1, (len(b), len(a)), 0, (a, b, np.zeros((8, len(a), len(b)), np.int64))


def case_ok_int8_edges():
    return _integers(np.int8)


def case_ok_int32_edges():
    return _integers(np.int32)


def case_ok_int64_edges():
    return _integers(np.int64)


def case_ok_uint8_edges():
    return _integers(np.uint8)


@cuda.jit
def powers(x, n, out):
    i = cuda.grid(1)
    out[0, i] = x[i] ** 3
    out[1, i] = x[i] ** -2
    out[2, i] = x[i] ** n[i]
    out[3, i] = math.pow(x[i], int32(n[i]))
    out[4, i] = round(x[i], n[i])
    out[5, i] = math.degrees(x[i])
    out[6, i] = math.ldexp(x[i], n[i])
    out[7, i] = math.sqrt(abs(x[i])) / x[i]


def _powers(dtype):
    x = np.random.RandomState(3).uniform(-30, 30, 32).astype(dtype)
    return powers, 1, 32, 0, (x, np.arange(32) % 11 - 4, np.zeros((8, 32)))


def case_ok_float32_powers():
    return _powers(np.float32)


def case_ok_float64_powers():
    return _powers(np.float64)


@cuda.jit
def atomics_on_specials(start, values, out):
    j, i = cuda.grid(2)
    staged = cuda.shared.array((8, 8), float32)
    for row in range(7):
        out[row, i, j] = start[i]
    staged[i, j] = start[i]
    cuda.atomic.add(out, (0, i, j), values[j])
    cuda.atomic.sub(out, (1, i, j), values[j])
    cuda.atomic.max(out, (2, i, j), values[j])
    cuda.atomic.min(out, (3, i, j), values[j])
    cuda.atomic.nanmax(out, (4, i, j), values[j])
    cuda.atomic.nanmin(out, (5, i, j), values[j])
    cuda.atomic.add(staged, (i, j), values[j])
    out[6, i, j] = staged[i, j]


def case_ok_atomics_on_nan_and_subnormals():
    v = np.array([np.nan, np.inf, 0, 1e-40, -3e-39, 1.2e-38, 1, -1], np.float32)
    return atomics_on_specials, 1, (8, 8), 0, (v, v.copy(), np.zeros((7, 8, 8), np.float32))


@cuda.jit
def half_functions(a, b, out):
    j, i = cuda.grid(2)
    x, y = a[i], b[j]
    out[0, i, j] = x / y
    out[1, i, j] = x != y
    out[2, i, j] = cuda.fp16.hne(x, y)
    out[3, i, j] = cuda.fp16.hmax(x, y)
    out[4, i, j] = max(x, y)
    out[5, i, j] = cuda.fp16.hrint(x)
    out[6, i, j] = math.sqrt(x)
    out[7, i, j] = x * 3
    pair = add_half2(pack_half2(x, y), pack_half2(y, y))
    out[8, i, j] = low_half(pair)
    out[9, i, j] = high_half(pair)


def case_ok_half_functions():
    v = np.array([np.nan, np.inf, 0, 6e-8, 0.1, 2.5, -3.7, 60000, 1000, 7], np.float16)
    return half_functions, 1, (10, 10), 0, (v, v.copy(), np.zeros((10, 10, 10)))


@cuda.jit
def brain_floats(x, out):
    i = cuda.grid(1)
    a, b = bfloat16(x[0, i]), bfloat16(float32(x[1, i]))
    out[0, i] = float32(a)
    out[1, i] = float32(a + b)
    out[2, i] = float32(a * b)
    out[3, i] = float32(a / b)
    out[4, i] = a < b
    out[5, i] = a * float32(x[1, i])
    out[6, i] = float64(bfloat16(int32(i * 1000003)))


def case_ok_bfloat16():
    x = np.random.RandomState(4).uniform(-9, 9, (2, 32))
    x[0, :2] = 1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40  # these round wrongly through float32
    return brain_floats, 1, 32, 0, (x, np.zeros((7, 32)))
