"""Images: for each pixel, the shift at which a 5x5 window best matches in a second picture."""

import numpy as np
from numba import cuda, float32, int32
from timed_inputs import FULL, integers, zeros

SMALL = (8, 32, 6)
WINDOW, MOST = 5, 64


@cuda.jit(device=True)
def mismatch(left, right, y, x, shift):
    cost = 0
    for i in range(WINDOW):
        for j in range(WINDOW):
            cost += abs(int32(left[y + i, x + j]) - int32(right[y + i, x + j + shift]))
    return cost


@cuda.jit(device=True)
def best_shift(left, right, y, x, shifts):
    least, best = 1 << 30, 0
    for shift in range(shifts):
        cost = mismatch(left, right, y, x, shift)
        if cost < least:
            least, best = cost, shift
    return best


@cuda.jit
def direct(left, right, shifts, out):
    x, y = cuda.grid(2)
    out[y, x] = best_shift(left, right, y, x, shifts)


@cuda.jit
def tiled(left, right, shifts, out):
    a, b = cuda.shared.array((12, 36), int32), cuda.shared.array((12, 100), int32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    x0, y0 = cuda.blockIdx.x * 32, cuda.blockIdx.y * 8
    for i in range(ty, 12, 8):
        for j in range(tx, 36, 32):
            a[i, j] = left[y0 + i, x0 + j]
        for j in range(tx, 36 + shifts, 32):
            b[i, j] = right[y0 + i, x0 + j]
    cuda.syncthreads()
    out[y0 + ty, x0 + tx] = best_shift(a, b, ty, tx, shifts)


@cuda.jit
def by_warp(left, right, shifts, out):
    x, y = cuda.grid(1) // 32, cuda.blockIdx.y
    best = 1 << 30
    for shift in range(cuda.laneid, shifts, 32):
        best = min(best, mismatch(left, right, y, x, shift) * MOST + shift)
    for step in (16, 8, 4, 2, 1):
        best = min(best, cuda.shfl_down_sync(FULL, best, step))
    if cuda.laneid == 0:
        out[y, x] = best % MOST


@cuda.jit
def in_floats(left, right, shifts, out):
    x, y = cuda.grid(2)
    least, best = float32(1e30), 0
    for shift in range(shifts):
        cost = float32(0)
        for i in range(WINDOW):
            for j in range(WINDOW):
                cost += abs(left[y + i, x + j] - right[y + i, x + j + shift])
        if cost < least:
            least, best = cost, shift
    out[y, x] = best


def family_stereo(sizes=((96, 128, 16), (720, 1280, 64), (1440, 2560, 32))):
    for h, w, shifts in sizes:
        left = integers(256, h + 4, w + 4, dtype=np.uint8)
        right = integers(256, h + 4, w + 4 + shifts, dtype=np.uint8, seed=2)
        args = left, right, shifts, zeros(h, w, dtype=np.uint8)
        floats = left.astype(np.float32), right.astype(np.float32), *args[2:]
        size, grid = f"{h}x{w}, {shifts} shifts", (w // 32, h // 8)
        yield size, "direct", (direct, grid, (32, 8), 0, args)
        yield size, "shared tiles", (tiled, grid, (32, 8), 0, args)
        yield size, "a warp a pixel", (by_warp, (w // 4, h), 128, 0, args)
        yield size, "float32", (in_floats, grid, (32, 8), 0, floats)
