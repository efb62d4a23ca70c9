"""Machine learning: a step of the Adam optimiser, into new arrays."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = 1000
RATE, BETA1, BETA2, EPSILON, STEP = 0.01, 0.9, 0.999, 1e-8, 50


@cuda.jit
def textbook(weights, gradients, m, v, step, new_m, new_v, out):
    i = cuda.grid(1)
    if i < out.size:
        new_m[i] = BETA1 * m[i] + (1 - BETA1) * gradients[i]
        new_v[i] = BETA2 * v[i] + (1 - BETA2) * gradients[i] ** 2
        m_hat, v_hat = new_m[i] / (1 - BETA1**step), new_v[i] / (1 - BETA2**step)
        out[i] = weights[i] - RATE * m_hat / (math.sqrt(v_hat) + EPSILON)


@cuda.jit(device=True)
def update(i, weights, gradients, m, v, rate, new_m, new_v, out):
    g = float32(gradients[i])
    mean = float32(BETA1) * m[i] + float32(1 - BETA1) * g
    square = float32(BETA2) * v[i] + float32(1 - BETA2) * g * g
    out[i] = weights[i] - rate * mean / (math.sqrt(square) + float32(EPSILON))
    new_m[i], new_v[i] = mean, square


@cuda.jit(fastmath=True)
def grid_stride(weights, gradients, m, v, rate, new_m, new_v, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        update(i, weights, gradients, m, v, rate, new_m, new_v, out)


@cuda.jit
def in_runs(weights, gradients, m, v, rate, new_m, new_v, out):
    first = 8 * cuda.grid(1)
    for i in range(first, min(first + 8, out.size)):
        update(i, weights, gradients, m, v, rate, new_m, new_v, out)


def family_adam(sizes=(200_000, 3_000_000, 12_000_000)):
    for n in sizes:
        halves = (noise(n, seed=1) - 0.5).astype(np.float16)
        weights, moments = noise(n), (noise(n, seed=2) - 0.5, noise(n, seed=3) + 0.01)
        rate = np.float32(RATE * math.sqrt(1 - BETA2**STEP) / (1 - BETA1**STEP))
        old, new = (weights, halves.astype(np.float32), *moments), (zeros(n), zeros(n), zeros(n))
        yield n, "Python floats", (textbook, up(n, 256), 256, 0, (*old, STEP, *new))
        yield n, "grid stride", (grid_stride, min(up(n, 256), 264), 256, 0, (*old, rate, *new))
        yield n, "runs of eight", (in_runs, up(n, 1024), 128, 0, (*old, rate, *new))
        args = weights, halves, *moments, rate, *new
        yield n, "float16 gradients", (grid_stride, up(n, 2048), 512, 0, args)
