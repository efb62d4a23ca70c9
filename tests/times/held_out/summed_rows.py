"""Images: running sums along each row, the first half of a summed-area table."""

import numpy as np
from numba import cuda, int32
from timed_inputs import FULL, integers, up, zeros

SMALL = (32, 64)


@cuda.jit
def by_thread(image, out):
    y, total = cuda.grid(1), 0
    if y < len(image):
        for x in range(image.shape[1]):
            total += image[y, x]
            out[y, x] = total


@cuda.jit
def by_warp(image, out):
    y, lane, carried = cuda.grid(1) // 32, cuda.laneid, int32(0)
    for x in range(lane, image.shape[1], 32):
        total = int32(image[y, x])
        for step in (1, 2, 4, 8, 16):
            earlier = cuda.shfl_up_sync(FULL, total, step)
            if lane >= step:
                total = int32(total + earlier)
        out[y, x] = carried + total
        carried = int32(carried + cuda.shfl_sync(FULL, total, 31))


@cuda.jit
def through_tiles(image, out):
    tile, total = cuda.shared.array((32, 33), int32), 0
    tx, ty, top = cuda.threadIdx.x, cuda.threadIdx.y, 32 * cuda.blockIdx.x
    for left in range(0, image.shape[1], 32):
        for i in range(ty, 32, 8):
            tile[i, tx] = image[top + i, left + tx]
        cuda.syncthreads()
        if ty == 0:
            for j in range(32):
                total += tile[tx, j]
                tile[tx, j] = total
        cuda.syncthreads()
        for i in range(ty, 32, 8):
            out[top + i, left + tx] = tile[i, tx]


def family_summed_rows(sizes=((480, 640), (4096, 4096), (65536, 256))):
    for h, w in sizes:
        args, size = (integers(256, h, w, dtype=np.uint8), zeros(h, w, dtype=np.int32)), f"{h}x{w}"
        yield size, "a thread a row", (by_thread, up(h, 64), 64, 0, args)
        yield size, "a warp a row", (by_warp, h // 4, 128, 0, args)
        yield size, "shared tiles", (through_tiles, h // 32, (32, 8), 0, args)
