"""Convolutions and stencils: halos, two arrays, and coarsening."""

import numpy as np

from lab._numba import cuda


@cuda.jit
def blur(image, out):
    patch = cuda.shared.array((18, 18), np.float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = 16 * cuda.blockIdx.y, 16 * cuda.blockIdx.x
    height, width = image.shape
    for i in range(ty, 18, 16):
        for j in range(tx, 18, 16):
            row, column = top + i - 1, left + j - 1
            is_inside = 0 <= row < height and 0 <= column < width
            patch[i, j] = image[row, column] if is_inside else np.float32(0)
    cuda.syncthreads()
    total = np.float32(0)
    for i in range(3):
        for j in range(3):
            total += patch[ty + i, tx + j]
    if top + ty < height and left + tx < width:
        out[top + ty, left + tx] = total


@cuda.jit
def dilate(image, radius, out):
    patch, span = cuda.shared.array(0, np.float32), 16 + 2 * radius
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = 16 * cuda.blockIdx.y, 16 * cuda.blockIdx.x
    height, width = image.shape
    ghost = np.float32(-np.inf)
    for i in range(ty, span, 16):
        for j in range(tx, span, 16):
            row, column = top + i - radius, left + j - radius
            is_inside = 0 <= row < height and 0 <= column < width
            patch[i * span + j] = image[row, column] if is_inside else ghost
    cuda.syncthreads()
    best = ghost
    for i in range(2 * radius + 1):
        for j in range(2 * radius + 1):
            best = max(best, patch[(ty + i) * span + tx + j])
    if top + ty < height and left + tx < width:
        out[top + ty, left + tx] = best


@cuda.jit
def copy_plate(u, out):
    x, y = cuda.grid(2)
    if y < u.shape[0] and x < u.shape[1]:
        out[y, x] = u[y, x]


@cuda.jit
def relax(u, out):
    x, y = cuda.grid(2)
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        out[y, x] = (u[y, x - 1] + u[y, x + 1] + u[y - 1, x] + u[y + 1, x]) / np.float32(4)


def plate(u, steps, out, spare):
    grid = -(-u.shape[1] // 32), -(-u.shape[0] // 8)
    copy_plate[grid, (32, 8)](u, out)
    copy_plate[grid, (32, 8)](u, spare)
    old, new = (spare, out) if steps % 2 else (out, spare)
    for _ in range(steps):
        relax[grid, (32, 8)](old, new)
        old, new = new, old


@cuda.jit
def slopes(x, out):
    column, first = cuda.grid(1), 16 * cuda.blockIdx.y
    if column < out.shape[1]:
        a, b = x[first, column], x[first + 1, column]
        c, d = x[first + 2, column], x[first + 3, column]
        for row in range(first, min(first + 16, out.shape[0])):
            e = x[row + 4, column]
            out[row, column] = np.float32(8) * (d - b) - (e - a)
            a, b, c, d = b, c, d, e
