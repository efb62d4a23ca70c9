"""NaN, dtypes and rounding."""

import math

import numpy as np

from lab._numba import cuda


@cuda.jit
def maximum(a, b, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] if a[i] > b[i] or math.isnan(a[i]) else b[i]


@cuda.jit
def within(a, b, tolerance, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] == b[i] or abs(a[i] - b[i]) <= tolerance


@cuda.jit
def fahrenheit(celsius, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = np.float32(1.8) * celsius[i] + np.float32(32)


@cuda.jit
def careful_sums(x, out):
    row = cuda.grid(1)
    if row < x.shape[0]:
        total = lost = np.float32(0)
        for i in range(x.shape[1]):
            term = x[row, i] + lost
            new = total + term
            lost = term - (new - total)
            total = new
        out[row] = total


@cuda.jit
def variances(x, out):
    row, n = cuda.grid(1), x.shape[1]
    if row < x.shape[0]:
        total = squares = np.float32(0)
        for i in range(n):
            total += x[row, i]
        mean = total / np.float32(n)
        for i in range(n):
            distance = x[row, i] - mean
            squares += distance * distance
        out[row] = squares / np.float32(n)


@cuda.jit
def softmax(x, out):
    row, n = cuda.grid(1), x.shape[1]
    if row < x.shape[0]:
        largest, total = x[row, 0], np.float32(0)
        for i in range(n):
            largest = max(largest, x[row, i])
        for i in range(n):
            total += math.exp(x[row, i] - largest)
        for i in range(n):
            out[row, i] = math.exp(x[row, i] - largest) / total
