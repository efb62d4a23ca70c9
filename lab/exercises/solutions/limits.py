"""Kernels that are right, but held back by something that they need not do."""

import numpy as np

from lab._numba import cuda


@cuda.jit
def polynomial(coefficients, x, out):
    i = cuda.grid(1)
    if i < x.size:
        value, total = x[i], np.float32(0)
        for k in range(coefficients.size - 1, -1, -1):
            total = total * value + coefficients[k]
        out[i] = total
