"""Machine learning: for each 256-bit descriptor, the fewest bits by which a known one differs."""

import numpy as np
from numba import cuda, uint64
from timed_inputs import integers, up

SMALL = (40, 128)


@cuda.jit
def direct(queries, known, out):
    i = cuda.grid(1)
    if i < out.size:
        least = 256
        for j in range(len(known)):
            bits = 0
            for word in range(known.shape[1]):
                bits += cuda.popc(queries[i, word] ^ known[j, word])
            least = min(least, bits)
        out[i] = least


@cuda.jit(device=True)
def differing(query, row):
    a, b, c, d = query
    first = cuda.popc(a ^ row[0]) + cuda.popc(b ^ row[1])
    return np.int32(first + cuda.popc(c ^ row[2]) + cuda.popc(d ^ row[3]))


@cuda.jit
def tiled(queries, known, out):
    tile, t, least = cuda.shared.array((128, 4), uint64), cuda.threadIdx.x, np.int32(256)
    own = queries[min(cuda.grid(1), out.size - 1)]
    query = own[0], own[1], own[2], own[3]
    for start in range(0, len(known), 128):
        for word in range(4):
            tile[t, word] = known[start + t, word]
        cuda.syncthreads()
        for j in range(128):
            least = min(least, differing(query, tile[j]))
        cuda.syncthreads()
    if cuda.grid(1) < out.size:
        out[cuda.grid(1)] = least


@cuda.jit
def by_block(queries, known, out):
    own, least = queries[cuda.blockIdx.x], np.int32(256)
    for j in range(cuda.threadIdx.x, len(known), cuda.blockDim.x):
        least = min(least, differing((own[0], own[1], own[2], own[3]), known[j]))
    cuda.atomic.min(out, cuda.blockIdx.x, least)


def family_hamming(sizes=((500, 512), (10_000, 10_240), (200_000, 1024))):
    for n, count in sizes:
        both = (integers(2**63, rows, 4, dtype=np.uint64, seed=rows) for rows in (n, count))
        args, size = (*both, np.full(n, 256, np.int32)), f"{n} among {count}"
        yield size, "direct", (direct, up(n, 128), 128, 0, args)
        yield size, "shared tiles", (tiled, up(n, 128), 128, 0, args)
        yield size, "a block a query", (by_block, n, 128, 0, args)
