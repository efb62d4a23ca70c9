"""The instructions of lab.intrinsics. Whole numbers keep tensor cores exact, so layouts show."""

import itertools
from functools import partial

import numpy as np
from ml_dtypes import bfloat16
from numba import cuda, float32, uint16, uint64

from lab import intrinsics as ptx
from lab.intrinsics import TensorMap, load_vector, store_vector, unrolled


def whole(*shape, dtype, seed=0):
    return np.random.RandomState(seed).randint(-4, 5, shape).astype(dtype)


def _mma(instruction, dtype, a_count, b_count):
    @cuda.jit
    def kernel(a, b, c):
        t = cuda.threadIdx.x
        left, right = load_vector(a, (t, 0), a_count), load_vector(b, (t, 0), b_count)
        store_vector(c, (t, 0), instruction(left, right, load_vector(c, (t, 0), 4)))

    def registers(count, seed):
        if np.dtype(dtype).itemsize == 2:
            return whole(64, 2 * count, dtype=dtype, seed=seed).view(np.uint32)
        return whole(64, count, dtype=dtype, seed=seed)

    totals = whole(64, 4, dtype=np.float64 if dtype is np.float64 else np.float32, seed=3)
    return kernel, 1, 64, 0, (registers(a_count, 1), registers(b_count, 2), totals)


def case_ok_mma_float16_k8():
    return _mma(ptx.mma_float16_k8, np.float16, 2, 1)


def case_ok_mma_float16():
    return _mma(ptx.mma_float16, np.float16, 4, 2)


def case_ok_mma_bfloat16():
    return _mma(ptx.mma_bfloat16, bfloat16, 4, 2)


def case_ok_mma_tf32_drops_low_bits():
    kernel, grid, block, shared_bytes, (a, b, c) = _mma(ptx.mma_tf32, np.float32, 4, 2)
    return kernel, grid, block, shared_bytes, (a * np.float32(1 + 2**-13), b, c)


def case_ok_mma_float64():
    return _mma(ptx.mma_float64, np.float64, 4, 2)


def _matrices(pitch):
    @cuda.jit
    def kernel(x, out):
        tile = cuda.shared.array((16, pitch), uint16, alignment=16)
        t = cuda.threadIdx.x
        store_vector(tile, (t >> 1, (t & 1) * 8), load_vector(x, 8 * t, 8))
        cuda.syncthreads()
        row = t & 15, (t >> 4) * 8
        store_vector(out, (0, t, 0), ptx.load_matrices(tile, row))
        store_vector(out, (1, t, 0), ptx.load_matrices_transposed(tile, row))

    return kernel, 1, 32, 0, (np.arange(256, dtype=np.uint16), np.zeros((2, 32, 4), np.uint32))


def case_count_load_matrices_padded():
    return _matrices(24)


def case_count_load_matrices_in_conflict():
    return _matrices(64)


@cuda.jit
def copies(x, out):
    tile = cuda.shared.array((2, 256), float32, alignment=16)
    t = cuda.threadIdx.x
    for stage in unrolled(2):
        ptx.copy_async(tile, (stage, 4 * t), x, (stage, 252 - 4 * t))
        ptx.copy_commit()
    ptx.copy_wait(1)
    cuda.syncthreads()
    out[0, t] = ptx.round_to_half2(tile[0, t], tile[0, t + 64])
    ptx.copy_wait(0)
    out[1, t] = ptx.round_to_bfloat2(tile[1, 4 * t], tile[1, 4 * t + 1])


def case_ok_asynchronous_copies():
    x = np.random.RandomState(0).uniform(-9, 9, (2, 256)).astype(np.float32)
    return copies, 1, 64, 0, (x, np.zeros((2, 64), np.uint32))


@cuda.jit
def boxes(source, target, raw):
    tile = cuda.shared.array(1024, uint16, alignment=1024)
    ready = cuda.shared.array(1, uint64)
    t = cuda.threadIdx.x
    if t == 0:
        ptx.barrier_init(ready, 0, 2)
    cuda.syncthreads()
    if t == 0:
        ptx.barrier_expect(ready, 0, 2048)
        ptx.tma_load(tile, 0, source, (1, 8, 24), ready, 0)
    if t == 32:
        ptx.barrier_arrive(ready, 0)
    ptx.barrier_wait(ready, 0, 0)
    for i in range(t, 1024, 64):
        raw[i] = tile[i]
        tile[i] += 1
    ptx.fence_async()
    cuda.syncthreads()
    if t == 0:
        ptx.tma_store(target, (0, 2, 16), tile, 0)
        ptx.tma_store_wait(0)


def case_ok_tma_swizzles_and_clips():
    source = np.arange(2 * 20 * 72, dtype=np.uint16).reshape(2, 20, 72)
    maps = TensorMap(source, 16), TensorMap(np.zeros((1, 12, 56), np.uint16), 16)
    return boxes, 1, 64, 0, (*maps, np.zeros(1024, np.uint16))


def _wgmma(instruction, dtype):
    @cuda.jit
    def kernel(a, b, out):
        tiles = cuda.shared.array(12288, uint16, alignment=1024)
        ready = cuda.shared.array(1, uint64)
        totals = cuda.local.array(64, float32)
        t = cuda.threadIdx.x
        if t == 0:
            ptx.barrier_init(ready, 0, 1)
            ptx.barrier_expect(ready, 0, 3 * 8192)
            ptx.tma_load(tiles, 0, a, (0, 0, 0), ready, 0)
            ptx.tma_load(tiles, 4096, b, (0, 0, 0), ready, 0)
            ptx.tma_load(tiles, 8192, b, (0, 0, 64), ready, 0)
        cuda.syncthreads()
        ptx.barrier_wait(ready, 0, 0)
        ptx.wgmma_fence()
        instruction(totals, 64, tiles, 16, tiles, 4096 + 3 * 1024, False)
        ptx.wgmma_commit()
        instruction(totals, 64, tiles, 48, tiles, 4096, True)
        ptx.wgmma_commit()
        ptx.wgmma_wait(1)
        ptx.wgmma_finish(totals, 64)
        for i in unrolled(64):
            out[t, i] = totals[i]

    a, b = (whole(1, 64, n, dtype=dtype, seed=n).view(np.uint16) for n in (64, 128))
    return kernel, 1, 128, 0, (TensorMap(a, 64), TensorMap(b, 64), np.zeros((128, 64), np.float32))


def case_ok_wgmma_float16():
    return _wgmma(ptx.wgmma_float16, np.float16)


def case_ok_wgmma_bfloat16():
    return _wgmma(ptx.wgmma_bfloat16, bfloat16)


@cuda.jit
def words(x, out):
    tile = cuda.shared.array(64, float32)
    t = cuda.threadIdx.x
    ptx.copy_word_or_zero(tile, t ^ 5, x, 3 * t + 1, True)
    ptx.copy_commit()
    ptx.copy_wait(0)
    cuda.syncthreads()
    out[t] = tile[t]


def case_ok_copies_of_one_word():
    return words, 1, 64, 0, (np.arange(192, dtype=np.float32), np.zeros(64, np.float32))


@cuda.jit
def cached_vectors(x, out):
    tile = cuda.shared.array(256, float32, alignment=16)
    t = cuda.threadIdx.x
    ptx.copy_cached_or_zero(tile, 4 * (t ^ 5), x, 4 * t, t < 48 and t % 3 > 0)
    ptx.copy_commit()
    ptx.copy_wait(0)
    cuda.syncthreads()
    for i in range(t, 256, 64):
        out[cuda.blockIdx.x, i] = tile[i]


def case_ok_copies_through_l1():
    arrays = np.arange(1, 193, dtype=np.float32), np.ones((3, 256), np.float32)
    return cached_vectors, 3, 64, 0, arrays


def _stored_matrices(pitch):
    @cuda.jit
    def kernel(x, out):
        tile = cuda.shared.array((32, pitch), uint16, alignment=16)
        t = cuda.threadIdx.x
        row = 16 * (t >> 5) + (t & 15), (t >> 4 & 1) * 8
        ptx.store_matrices_transposed(tile, row, load_vector(x, 4 * t, 4))
        cuda.syncthreads()
        store_vector(out, 8 * t, load_vector(tile, (t >> 1, (t & 1) * 8), 8))

    registers = np.arange(512, dtype=np.uint16).view(np.uint32)
    return kernel, 1, 64, 0, (registers, np.zeros(512, np.uint16))


def case_count_store_matrices_padded():
    return _stored_matrices(24)


def case_count_store_matrices_in_conflict():
    return _stored_matrices(64)


def _laid_out(dtype, a_transposed, b_transposed, n):
    """Two steps along k. Any data fit any layout, so only the strides differ."""
    product, count = ptx.make_wgmma(dtype, a_transposed, b_transposed), n // 2
    a_step, b_step = 1024 if a_transposed else 16, 16 if b_transposed else 1024

    @cuda.jit
    def kernel(x, out):
        tiles = cuda.shared.array(20480, uint16, alignment=1024)
        totals = cuda.local.array(count, float32)
        t = cuda.threadIdx.x
        for i in range(8 * t, 20480, 1024):
            store_vector(tiles, i, load_vector(x, i % len(x), 8))
        ptx.fence_async()
        cuda.syncthreads()
        ptx.wgmma_fence()
        product(totals, count, tiles, a_step, tiles, 4096, False)
        product(totals, count, tiles, 2 * a_step, tiles, 4096 + 3 * b_step, True)
        ptx.wgmma_commit()
        ptx.wgmma_finish(totals, count)
        for i in unrolled(count):
            out[t, i] = totals[i]

    x = whole(8 * 211, dtype=dtype, seed=n).view(np.uint16)
    return kernel, 1, 128, 0, (x, np.zeros((128, count), np.int16))


for _dtype, _widths in ((np.float16, (8, 72, 256)), (bfloat16, (24, 136))):
    for _a, _b, _n in itertools.product((False, True), (False, True), _widths):
        _name = f"case_ok_wgmma_{np.dtype(_dtype)}{'_at' * _a}{'_bt' * _b}_n{_n}"
        globals()[_name] = partial(_laid_out, _dtype, _a, _b, _n)
