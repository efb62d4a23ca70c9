"""The less common functions of libdevice, `cuda.fp16` and `cuda.bf16`."""

import numpy as np
from numba import cuda
from numba.cuda import libdevice

from lab._numba import HAS_NUMBA_CUDA

if HAS_NUMBA_CUDA:
    import numba.cuda.bf16
    import numba.cuda.fp16  # noqa: F401

SIZE = 64


def floats(dtype):
    """Every pair of six edge values, and then ordinary ones."""
    limits, rng = np.finfo(dtype), np.random.default_rng(1)
    edges = np.array([0, -1, limits.max, -limits.smallest_subnormal, np.inf, np.nan], dtype)
    # `ldexp` is exact, whereas the last bit of a power depends on the processor.
    x, y, z = np.ldexp(rng.normal(size=(3, SIZE)), rng.integers(-3, 11, (3, SIZE))).astype(dtype)
    x[:36], y[:36] = np.repeat(edges, 6), np.tile(edges, 6)
    return x, y, z


def integers(dtype):
    limits = np.iinfo(dtype)
    drawn = np.random.default_rng(2).integers(limits.min, limits.max, (3, SIZE), dtype)
    drawn[:2, :4] = [limits.min, limits.max, 0, -1], [limits.min, -1, limits.max, limits.max]
    return tuple(drawn)


def shares():
    return tuple(np.random.default_rng(3).uniform(0.01, 0.99, (3, SIZE)))


def case_ok_directed_float32():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y, z = xs[i], ys[i], zs[i]
        out[0, i] = libdevice.fadd_rd(x, y)
        out[1, i] = libdevice.fadd_ru(x, y)
        out[2, i] = libdevice.fadd_rz(x, y)
        out[3, i] = libdevice.fsub_rd(x, y)
        out[4, i] = libdevice.fsub_ru(x, y)
        out[5, i] = libdevice.fsub_rz(x, y)
        out[6, i] = libdevice.fmul_rd(x, y)
        out[7, i] = libdevice.fmul_ru(x, y)
        out[8, i] = libdevice.fmul_rz(x, y)
        out[9, i] = libdevice.fdiv_rd(x, y)
        out[10, i] = libdevice.fdiv_ru(x, y)
        out[11, i] = libdevice.fdiv_rz(x, y)
        out[12, i] = libdevice.fsqrt_rd(x)
        out[13, i] = libdevice.fsqrt_ru(x)
        out[14, i] = libdevice.frcp_rd(x)
        out[15, i] = libdevice.frcp_ru(x)
        out[16, i] = libdevice.fmaf_rd(x, y, z)
        out[17, i] = libdevice.fmaf_ru(x, y, z)
        out[18, i] = libdevice.fmaf_rz(x, y, z)
        out[19, i] = libdevice.half2float(libdevice.float2half_rn(x))
        out[20, i] = libdevice.ilogbf(x)
        out[21, i] = libdevice.logbf(x)
        out[22, i] = libdevice.llroundf(z)
        out[23, i] = libdevice.signbitf(z)
        out[24, i] = libdevice.finitef(x)
        out[25, i] = libdevice.isinff(x)
        out[26, i] = libdevice.frexpf(z)[1]
        out[27, i] = libdevice.modff(z)[1]

    return kernel, 1, SIZE, 0, (*floats(np.float32), np.zeros((28, SIZE), np.float64))


def case_ok_directed_float64():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y, z = xs[i], ys[i], zs[i]
        out[0, i] = libdevice.dadd_rd(x, y)
        out[1, i] = libdevice.dadd_ru(x, y)
        out[2, i] = libdevice.dmul_rz(x, y)
        out[3, i] = libdevice.dmul_ru(x, y)
        out[4, i] = libdevice.ddiv_rd(x, y)
        out[5, i] = libdevice.ddiv_ru(x, y)
        out[6, i] = libdevice.dsqrt_ru(x)
        out[7, i] = libdevice.drcp_rz(x)
        out[8, i] = libdevice.fma_rd(x, y, z)
        out[9, i] = libdevice.double2float_rd(x)
        out[10, i] = libdevice.double2float_ru(x)
        out[11, i] = libdevice.double2float_rz(x)
        out[12, i] = libdevice.double2hiint(z)
        out[13, i] = libdevice.double2loint(z)
        out[14, i] = libdevice.hiloint2double(libdevice.double2hiint(z), -7)
        out[15, i] = libdevice.ilogb(x)
        out[16, i] = libdevice.llrint(z)
        out[17, i] = libdevice.remquo(z, 0.7)[0]
        out[18, i] = libdevice.remquo(z, -0.7)[1]
        out[19, i] = libdevice.scalbn(z, -3)

    return kernel, 1, SIZE, 0, (*floats(np.float64), np.zeros((20, SIZE), np.float64))


def case_ok_bits_of_int32():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y, z = xs[i], ys[i], zs[i]
        out[0, i] = libdevice.hadd(x, y)
        out[1, i] = libdevice.rhadd(x, y)
        out[2, i] = libdevice.uhadd(x, y)
        out[3, i] = libdevice.urhadd(x, y)
        out[4, i] = libdevice.sad(x, y, z)
        out[5, i] = libdevice.usad(x, y, z)
        out[6, i] = libdevice.byte_perm(x, y, z)
        out[7, i] = libdevice.brev(x)
        out[8, i] = libdevice.int2float_rd(x)
        out[9, i] = libdevice.uint2float_ru(x)

    return kernel, 1, SIZE, 0, (*integers(np.int32), np.zeros((10, SIZE), np.float64))


def case_ok_bits_of_int64():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y, z = xs[i], ys[i], zs[i]
        out[0, i] = libdevice.mul64hi(x, y)
        out[1, i] = libdevice.umul64hi(x, y)
        out[2, i] = libdevice.brevll(z)
        out[3, i] = libdevice.double_as_longlong(libdevice.ll2double_rz(x))
        out[4, i] = libdevice.double_as_longlong(libdevice.ull2double_ru(x))
        out[5, i] = libdevice.float_as_int(libdevice.ll2float_rd(x))

    return kernel, 1, SIZE, 0, (*integers(np.int64), np.zeros((6, SIZE), np.int64))


def case_ok_special_functions():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y, z = xs[i], ys[i], zs[i]
        out[0, i] = libdevice.erfinv(x)
        out[1, i] = libdevice.erfcinv(x)
        out[2, i] = libdevice.normcdfinv(x)
        out[3, i] = libdevice.erfcx(9 * y)
        out[4, i] = libdevice.j0(9 * y)
        out[5, i] = libdevice.j1(9 * y)
        out[6, i] = libdevice.y0(9 * y)
        out[7, i] = libdevice.y1(9 * y)
        out[8, i] = libdevice.jn(3, 9 * z)
        out[9, i] = libdevice.yn(2, 9 * z)
        out[10, i] = libdevice.sincospi(9 * x)[1]
        out[11, i] = libdevice.powi(x, -3)

    return kernel, 1, SIZE, 0, (*shares(), np.zeros((12, SIZE), np.float64))


def case_ok_rest_of_bf16():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y = cuda.bf16.float2bfloat16(xs[i]), cuda.bf16.float2bfloat16(ys[i])
        z = cuda.bf16.float2bfloat16(zs[i])
        out[0, i] = cuda.bf16.bfloat162float(cuda.bf16.float2bfloat16_rd(xs[i]))
        out[1, i] = cuda.bf16.bfloat162float(cuda.bf16.float2bfloat16_ru(xs[i]))
        out[2, i] = cuda.bf16.bfloat162float(cuda.bf16.float2bfloat16_rz(xs[i]))
        out[3, i] = cuda.bf16.bfloat162float(cuda.bf16.int2bfloat16_rz(np.int32(37 * zs[i])))
        out[4, i] = cuda.bf16.bfloat162float(
            cuda.bf16.ull2bfloat16_ru(np.uint64(i) * np.uint64(999))
        )
        out[5, i] = cuda.bf16.bfloat162float(cuda.bf16.hadd_sat(x, y))
        out[6, i] = cuda.bf16.bfloat162float(cuda.bf16.hmul_sat(x, z))
        out[7, i] = cuda.bf16.bfloat162float(cuda.bf16.hfma_sat(x, y, z))
        out[8, i] = cuda.bf16.bfloat162float(cuda.bf16.hfma_relu(x, y, z))
        out[9, i] = cuda.bf16.bfloat162float(cuda.bf16.hmax_nan(x, y))
        out[10, i] = cuda.bf16.hequ(x, y)
        out[11, i] = cuda.bf16.hneu(x, y)
        out[12, i] = cuda.bf16.hltu(x, y)
        out[13, i] = cuda.bf16.hgeu(x, y)
        out[14, i] = cuda.bf16.hisinf(x)
        out[15, i] = cuda.bf16.bfloat162char_rz(z)
        out[16, i] = cuda.bf16.bfloat162uchar_rz(z)
        out[17, i] = cuda.bf16.bfloat162int_rd(z)
        out[18, i] = cuda.bf16.bfloat162ushort_ru(z)

    return kernel, 1, SIZE, 0, (*floats(np.float32), np.zeros((19, SIZE), np.float64))


def case_ok_rest_of_fp16():
    @cuda.jit
    def kernel(xs, ys, zs, out):
        i = cuda.grid(1)
        x, y = cuda.fp16.__float2half(xs[i]), cuda.fp16.__float2half(ys[i])
        z = cuda.fp16.__float2half(zs[i])
        out[0, i] = cuda.fp16.__half2float(cuda.fp16.__float2half_rd(xs[i]))
        out[1, i] = cuda.fp16.__half2float(cuda.fp16.__float2half_ru(xs[i]))
        out[2, i] = cuda.fp16.__half2float(cuda.fp16.__float2half_rz(xs[i]))
        out[3, i] = cuda.fp16.__half2float(cuda.fp16.__int2half_rz(np.int32(37 * zs[i])))
        out[4, i] = cuda.fp16.__half2float(cuda.fp16.__ull2half_ru(np.uint64(i) * np.uint64(999)))
        out[5, i] = cuda.fp16.__half2float(cuda.fp16.__hadd_sat(x, y))
        out[6, i] = cuda.fp16.__half2float(cuda.fp16.__hmul_sat(x, z))
        out[7, i] = cuda.fp16.__half2float(cuda.fp16.__hfma_sat(x, y, z))
        out[8, i] = cuda.fp16.__half2float(cuda.fp16.__hfma_relu(x, y, z))
        out[9, i] = cuda.fp16.__half2float(cuda.fp16.__hmax_nan(x, y))
        out[10, i] = cuda.fp16.__hequ(x, y)
        out[11, i] = cuda.fp16.__hneu(x, y)
        out[12, i] = cuda.fp16.__hltu(x, y)
        out[13, i] = cuda.fp16.__hgeu(x, y)
        out[14, i] = cuda.fp16.__hisinf(x)
        out[15, i] = cuda.fp16.__half2char_rz(z)
        out[16, i] = cuda.fp16.__half2uchar_rz(z)
        out[17, i] = cuda.fp16.__half2int_rd(z)
        out[18, i] = cuda.fp16.__half2ushort_ru(z)

    return kernel, 1, SIZE, 0, (*floats(np.float32), np.zeros((19, SIZE), np.float64))
