"""Closures, optional values, array helpers and libdevice."""

import numpy as np
from numba import cuda, int32
from numba.cuda import libdevice


@cuda.jit(device=True)
def positive_part(x):
    if x > 0:
        return x


@cuda.jit(device=True)
def add_all(*terms):
    return sum(terms)


@cuda.jit
def helpers(table, out):
    i = cuda.grid(1)
    row = table[i]

    def scaled(k, by=2):
        return row[k] * by

    part = positive_part(row[0])
    out[0, i] = -1 if part is None else part
    out[1, i] = scaled(1) - scaled(2, by=4)
    out[2, i] = add_all(row[0], row[1], row[2])
    out[3, i] = row.argmax() + 10 * row.argmin()
    out[4, i] = max(row) - min(row)
    out[5, i] = row.var()
    out[6, i] = table.T.flat[i]
    out[7, i] = i in range(3, 20, 4)


def case_ok_closures_optionals_and_array_helpers():
    table = np.random.RandomState(0).randint(-9, 9, (32, 4)).astype(np.float32)
    return helpers, 1, 32, 0, (table, np.zeros((8, 32)))


@cuda.jit
def device_library(a, b, x, whole, real):
    i = cuda.grid(1)
    whole[0, i] = libdevice.mul24(a[i], b[i])
    whole[1, i] = libdevice.umul24(a[i], b[i])
    whole[2, i] = libdevice.mulhi(a[i], b[i])
    whole[3, i] = libdevice.umulhi(a[i], b[i])
    whole[4, i] = libdevice.umax(a[i], b[i])
    whole[5, i] = libdevice.clz(a[i]) + 100 * libdevice.ffs(a[i]) + 10000 * libdevice.popc(a[i])
    whole[6, i] = libdevice.float2int_rd(x[i])
    whole[7, i] = libdevice.float2uint_ru(x[i])
    whole[8, i] = libdevice.float2ll_rn(x[i])
    real[0, i] = libdevice.roundf(x[i])
    real[1, i] = libdevice.fdimf(x[i], 1)
    real[2, i] = libdevice.uint2float_rn(a[i])
    real[3, i] = libdevice.frcp_rn(x[i])
    real[4, i] = libdevice.ldexpf(x[i], int32(i - 16))


def case_ok_libdevice():
    a, b = np.random.RandomState(1).randint(-(2**31), 2**31, (2, 32)).astype(np.int32)
    x = np.arange(-16, 16, dtype=np.float32) / 4
    outputs = np.zeros((9, 32), np.int64), np.zeros((5, 32), np.float32)
    return device_library, 1, 32, 0, (a, b, x, *outputs)
