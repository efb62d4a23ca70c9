"""Graphs: which vertices reach which in two hops, a step towards the transitive closure."""

import numpy as np
from numba import cuda, uint32
from timed_inputs import noise, zeros

SMALL = (64, 0.1)


@cuda.jit
def first_path(linked, out):
    j, i = cuda.grid(2)
    found = 0
    for k in range(linked.shape[0]):
        if linked[i, k] and linked[k, j]:
            found = 1
            break
    out[i, j] = found


@cuda.jit
def bits(rows, columns, out):
    j, i = cuda.grid(2)
    common = uint32(0)
    for word in range(rows.shape[1]):
        common |= rows[i, word] & columns[word, j]
    out[i, j] = common != 0


@cuda.jit
def union_of_rows(starts, targets, rows, out):
    reached, i, t = cuda.shared.array(0, uint32), cuda.blockIdx.x, cuda.threadIdx.x
    for word in range(t, rows.shape[1], cuda.blockDim.x):
        union = uint32(0)
        for k in range(starts[i], starts[i + 1]):
            union |= rows[targets[k], word]
        reached[word] = union
    cuda.syncthreads()
    for j in range(t, out.shape[1], cuda.blockDim.x):
        out[i, j] = (reached[j >> 5] >> (j & 31)) & 1


@cuda.jit
def follow_lists(starts, targets, out):
    i = cuda.blockIdx.x
    for k in range(starts[i] + cuda.threadIdx.y, starts[i + 1], cuda.blockDim.y):
        middle = targets[k]
        for m in range(starts[middle] + cuda.threadIdx.x, starts[middle + 1], 32):
            out[i, targets[m]] = 1


def packed(linked):
    return np.packbits(linked, axis=1, bitorder="little").view(np.uint32)


def family_two_hops(sizes=((192, 0.05), (1536, 0.02), (4096, 0.1))):
    for n, density in sizes:
        linked = noise(n, n) < density
        rows, columns = packed(linked), packed(linked.T.copy()).T.copy()
        starts = np.concatenate([[0], np.cumsum(linked.sum(axis=1))]).astype(np.int32)
        lists = starts, np.nonzero(linked)[1].astype(np.int32)
        size, grid = f"{n}, density {density}", (n // 32, n // 8)
        a, b, c, d = (zeros(n, n, dtype=np.uint8) for _ in range(4))
        yield size, "first path", (first_path, grid, (32, 8), 0, (linked.astype(np.uint8), a))
        yield size, "bits", (bits, grid, (32, 8), 0, (rows, columns, b))
        yield size, "union of rows", (union_of_rows, n, 128, n // 8, (*lists, rows, c))
        yield size, "follow lists", (follow_lists, n, (32, 4), 0, (*lists, d))
