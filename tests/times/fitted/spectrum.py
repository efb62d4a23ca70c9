"""Signals: the power spectrum of each frame of 256 samples."""

import math

import numpy as np
from numba import cuda, float32, uint32
from timed_inputs import noise, zeros

SMALL = 2
N, BITS = 256, 8


@cuda.jit
def direct(frames, cosines, sines, out):
    frame, k = cuda.blockIdx.x, cuda.threadIdx.x
    re = im = float32(0)
    for i in range(N):
        re += frames[frame, i] * cosines[i * k % N]
        im += frames[frame, i] * sines[i * k % N]
    out[frame, k] = (re * re + im * im) / float32(N)


@cuda.jit
def butterflies(frames, out):
    re, im = cuda.shared.array(N, float32), cuda.shared.array(N, float32)
    frame, t = cuda.blockIdx.x, cuda.threadIdx.x
    for i in range(t, N, N // 2):
        j = cuda.brev(uint32(i)) >> (32 - BITS)
        re[j], im[j] = frames[frame, i], 0
    half = 1
    while half < N:
        cuda.syncthreads()
        a = t // half * 2 * half + t % half
        b, angle = a + half, float32(-math.pi) * float32(t % half) / float32(half)
        c, s = math.cos(angle), math.sin(angle)
        x, y = c * re[b] - s * im[b], c * im[b] + s * re[b]
        re[a], im[a], re[b], im[b] = re[a] + x, im[a] + y, re[a] - x, im[a] - y
        half *= 2
    cuda.syncthreads()
    for i in range(t, N, N // 2):
        out[frame, i] = (re[i] * re[i] + im[i] * im[i]) / float32(N)


@cuda.jit
def stockham(frames, cosines, sines, out):
    re, im = cuda.shared.array((2, N), float32), cuda.shared.array((2, N), float32)
    frame, t = cuda.blockIdx.x, cuda.threadIdx.x
    for i in range(t, N, N // 2):
        re[0, i], im[0, i] = frames[frame, i], 0
    for stage in range(BITS):
        cuda.syncthreads()
        old, half = stage & 1, 1 << stage
        k = t & (half - 1)
        c, s = cosines[k << (BITS - 1 - stage)], sines[k << (BITS - 1 - stage)]
        u, v = re[old, t + N // 2], im[old, t + N // 2]
        x, y, a = c * u - s * v, c * v + s * u, 2 * t - k
        u, v = re[old, t], im[old, t]
        re[1 - old, a], im[1 - old, a] = u + x, v + y
        re[1 - old, a + half], im[1 - old, a + half] = u - x, v - y
    cuda.syncthreads()
    for i in range(t, N, N // 2):
        out[frame, i] = (re[0, i] * re[0, i] + im[0, i] * im[0, i]) / float32(N)


@cuda.jit
def goertzel(frames, out):
    samples, frame, k = cuda.shared.array(N, float32), cuda.blockIdx.x, cuda.threadIdx.x
    samples[k] = frames[frame, k]
    cuda.syncthreads()
    factor, last, before = 2 * math.cos(2 * math.pi * k / N), 0.0, 0.0
    for i in range(N):
        last, before = samples[i] + factor * last - before, last
    out[frame, k] = (last * last + before * before - factor * last * before) / N


def family_spectrum(sizes=(100, 8000, 60_000)):
    angles = -2 * np.pi * np.arange(N) / N
    tables = np.float32(np.cos(angles)), np.float32(np.sin(angles))
    for n in sizes:
        frames, out = noise(n, N) - 0.5, zeros(n, N)
        yield n, "direct", (direct, n, N, 0, (frames, *tables, out))
        yield n, "butterflies", (butterflies, n, N // 2, 0, (frames, out))
        yield n, "Stockham, tables", (stockham, n, N // 2, 0, (frames, *tables, out))
        yield n, "Goertzel, float64", (goertzel, n, N, 0, (frames, out))
