"""Sorting: the eight largest values of each row, in order."""

from numba import cuda, float32, int32
from timed_inputs import FULL, noise, zeros

SMALL = (64, 48)
K = 8


@cuda.jit(device=True)
def collect(values, first, step, best):
    for k in range(K):
        best[k] = -1
    for i in range(first, values.size, step):
        value = values[i]
        if value > best[K - 1]:
            k = K - 1
            while k > 0 and best[k - 1] < value:
                best[k] = best[k - 1]
                k -= 1
            best[k] = value


@cuda.jit
def insertion(x, out):
    best, row = cuda.local.array(K, float32), cuda.grid(1)
    collect(x[row], 0, 1, best)
    for k in range(K):
        out[row, k] = best[k]


@cuda.jit
def exchanges(columns, out):
    best, row = cuda.local.array(K, float32), cuda.grid(1)
    for k in range(K):
        best[k] = -1
    for i in range(columns.shape[0]):
        value = columns[i, row]
        for k in range(K):
            best[k], value = max(best[k], value), min(best[k], value)
    for k in range(K):
        out[row, k] = best[k]


@cuda.jit
def by_warp(x, out):
    best, row, taken = cuda.local.array(K, float32), cuda.grid(1) // 32, 0
    collect(x[row], cuda.laneid, 32, best)
    for k in range(K):
        top = best[taken]
        for step in (16, 8, 4, 2, 1):
            top = max(top, cuda.shfl_xor_sync(FULL, top, step))
        if cuda.laneid == cuda.ffs(cuda.ballot_sync(FULL, best[taken] == top)) - 1:
            out[row, k] = top
            taken += 1


@cuda.jit
def repeated_maximum(x, out):
    values, tops = cuda.shared.array(0, float32), cuda.shared.array(128, float32)
    places, row, t = cuda.shared.array(128, int32), cuda.blockIdx.x, cuda.threadIdx.x
    for i in range(t, x.shape[1], 128):
        values[i] = x[row, i]
    for k in range(K):
        top, place = float32(-1), 0
        for i in range(t, x.shape[1], 128):
            if values[i] > top:
                top, place = values[i], i
        tops[t], places[t] = top, place
        step = 64
        while step > 0:
            cuda.syncthreads()
            if t < step and tops[t + step] > tops[t]:
                tops[t], places[t] = tops[t + step], places[t + step]
            step //= 2
        if t == 0:
            out[row, k], values[places[0]] = tops[0], -1
        cuda.syncthreads()


def family_top_k(sizes=((1024, 64), (16384, 2000), (2**17, 256))):
    for rows, columns in sizes:
        x, out, size = noise(rows, columns), zeros(rows, K), f"{rows}x{columns}"
        yield size, "insertion", (insertion, rows // 64, 64, 0, (x, out))
        yield size, "exchanges, transposed", (exchanges, rows // 64, 64, 0, (x.T.copy(), out))
        yield size, "a warp a row", (by_warp, rows // 4, 128, 0, (x, out))
        yield size, "repeated maximum", (repeated_maximum, rows, 128, 4 * columns, (x, out))
