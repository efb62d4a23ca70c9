"""Signals: filter complex samples, and keep every fourth result."""

import numpy as np
from numba import complex64, cuda, float32
from timed_inputs import FULL, noise, zeros

SMALL = (256, 9)
KEPT, STAGED = 4, 768  # the samples of a block, and of up to 256 taps more


@cuda.jit
def direct(signal, taps, out):
    i, total = cuda.grid(1), complex64(0)
    for j in range(taps.size):
        total += signal[KEPT * i + j] * taps[j]
    out[i] = total


@cuda.jit
def staged(signal, taps, out):
    parts = cuda.shared.array((2, STAGED), float32)
    t, first = cuda.threadIdx.x, KEPT * 128 * cuda.blockIdx.x
    for j in range(t, KEPT * 128 + taps.size, 128):
        parts[0, j], parts[1, j] = signal[first + j].real, signal[first + j].imag
    cuda.syncthreads()
    real = imaginary = float32(0)
    for j, tap in enumerate(taps):
        real += parts[0, KEPT * t + j] * tap
        imaginary += parts[1, KEPT * t + j] * tap
    out[cuda.grid(1)] = complex(real, imaginary)


@cuda.jit
def by_warp(signal, taps, out):
    i = cuda.grid(1) // 32
    real = imaginary = float32(0)
    for j in range(cuda.laneid, taps.size, 32):
        real += signal[KEPT * i + j].real * taps[j]
        imaginary += signal[KEPT * i + j].imag * taps[j]
    for step in (16, 8, 4, 2, 1):
        real += cuda.shfl_down_sync(FULL, real, step)
        imaginary += cuda.shfl_down_sync(FULL, imaginary, step)
    if cuda.laneid == 0:
        out[i] = complex(real, imaginary)


def family_fir_filter(sizes=((16_384, 63), (1 << 19, 255), (1 << 22, 15))):
    for n, count in sizes:
        signal, size = noise(2 * (KEPT * n + count)).view(np.complex64), f"{n} by {count} taps"
        args = signal, noise(count, seed=1), zeros(n, dtype=np.complex64)
        yield size, "direct", (direct, n // 256, 256, 0, args)
        yield size, "shared samples", (staged, n // 128, 128, 0, args)
        yield size, "a warp a result", (by_warp, n // 8, 256, 0, args)
