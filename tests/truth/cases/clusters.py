"""Clusters of blocks, and barriers for part of a block."""

import numpy as np
from numba import cuda, float32, int32, uint16, uint64

from lab import intrinsics as ptx
from lab.intrinsics import TensorMap, load_vector, store_vector


def _ranks(blocks, grid):
    @cuda.jit
    def kernel(out):
        ptx.cluster_dims(blocks)
        out[cuda.blockIdx.y, cuda.blockIdx.x, cuda.threadIdx.x] = ptx.cluster_rank()

    return kernel, grid, 2, 0, (np.full((*grid[::-1], 2), -1, np.int32),)


def case_ok_ranks_in_threes():
    return _ranks(3, (9, 2))


def case_ok_ranks_alone():
    return _ranks(1, (3, 1))


@cuda.jit
def add_up(x, out):
    """Each of four blocks adds up a quarter of all their parts."""
    ptx.cluster_dims(4)
    part = cuda.shared.array(1024, float32, alignment=16)
    t, block = cuda.threadIdx.x, cuda.blockIdx.x
    for i in range(t, 1024, 64):
        part[i] = x[block, i]
    ptx.cluster_sync()
    a = b = c = d = float32(0)
    for rank in range(4):
        p, q, r, s = load_vector(ptx.remote_shared(part, rank), 256 * ptx.cluster_rank() + 4 * t, 4)
        a, b, c, d = a + p, b + q, c + r, d + s
    ptx.cluster_arrive()
    store_vector(out, (block, 4 * t), (a, b, c, d))
    ptx.cluster_wait()


def case_ok_remote_vector_loads():
    x = np.random.RandomState(0).standard_normal((8, 1024)).astype(np.float32)
    return add_up, 8, 64, 0, (x, np.zeros((8, 256), np.float32))


@cuda.jit
def deal(out):
    """Each thread names another block, in dynamic shared memory and through a view."""
    ptx.cluster_dims(8)
    inbox = cuda.shared.array(0, int32)
    t, rank = cuda.threadIdx.x, ptx.cluster_rank()
    ptx.cluster_arrive_relaxed()
    ptx.cluster_wait()
    theirs = ptx.remote_shared(inbox[8:], t % 8)
    store_vector(theirs, 2 * (4 * rank + t // 8), (cuda.blockIdx.x, t))
    if t == 3:
        ptx.remote_shared(inbox, (rank + 1) % 8)[2] = 100 + rank
    ptx.cluster_sync()
    store_vector(out, (cuda.blockIdx.x, t, 0), (inbox[8 + 2 * t], inbox[9 + 2 * t], inbox[2], 0))


def case_ok_remote_stores():
    return deal, 16, 32, 288, (np.zeros((16, 32, 4), np.int32),)


@cuda.jit
def histogram(x, out):
    ptx.cluster_dims(2)
    bins = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    bins[t] = 0
    ptx.cluster_sync()
    for value in x[cuda.blockIdx.x, t]:
        cuda.atomic.add(ptx.remote_shared(bins, value // 32), value % 32, 1)
    ptx.cluster_sync()
    out[cuda.blockIdx.x, t] = bins[t]


def case_ok_remote_atomics():
    x = np.random.RandomState(1).randint(0, 64, (4, 32, 5)).astype(np.int32)
    return histogram, 4, 32, 0, (x, np.zeros((4, 32), np.int32))


@cuda.jit
def share_boxes(source, out):
    """Two blocks each load half of a tile for both, three times into the same place."""
    ptx.cluster_dims(2)
    tile = cuda.shared.array(1024, uint16, alignment=1024)
    full, empty = cuda.shared.array(1, uint64), cuda.shared.array(1, uint64)
    t, block, rank = cuda.threadIdx.x, cuda.blockIdx.x, ptx.cluster_rank()
    if t == 0:
        ptx.tma_prefetch_map(source)
        ptx.barrier_init(full, 0, 1)
        ptx.barrier_init(empty, 0, 2)
    ptx.cluster_arrive_relaxed()
    ptx.cluster_wait()
    for step in range(3):
        if t == 32:
            ptx.barrier_wait(empty, 0, step + 1 & 1)
            ptx.barrier_expect(full, 0, 2048)
            corner = block // 2, 8 * rank, 64 * step
            ptx.tma_load_multicast(tile, 512 * rank, source, corner, full, 0, 3)
        elif t < 32:
            ptx.barrier_wait(full, 0, step & 1)
            for i in range(t, 1024, 32):
                out[block, step, i] = tile[i]
            cuda.syncwarp()
            if t < 2:
                ptx.barrier_arrive_remote(empty, 0, t)
    ptx.cluster_sync()


def case_ok_multicast_ring():
    source = np.arange(2 * 14 * 168, dtype=np.uint16).reshape(2, 14, 168)
    return share_boxes, 4, 64, 0, (TensorMap(source, 8), np.zeros((4, 3, 1024), np.uint16))


@cuda.jit
def send_box(mask, source, out):
    """Rank 0 loads for some of the others, and not for itself."""
    ptx.cluster_dims(4)
    tile = cuda.shared.array(512, uint16, alignment=1024)
    full = cuda.shared.array(1, uint64)
    t, rank = cuda.threadIdx.x, ptx.cluster_rank()
    if t == 0:
        ptx.barrier_init(full, 0, 1)
    for i in range(t, 512, 32):
        tile[i] = rank
    ptx.fence_async()
    ptx.cluster_sync()
    if t == 0 and rank == 0:
        ptx.tma_load_multicast(tile, 0, source, (0, 0, 0), full, 0, mask)
    if mask >> rank & 1:
        if t == 0:
            ptx.barrier_expect(full, 0, 1024)
        ptx.barrier_wait(full, 0, 0)
    for i in range(t, 512, 32):
        out[cuda.blockIdx.x, i] = tile[i]
    ptx.cluster_sync()


def case_ok_multicast_to_some():
    source = TensorMap(np.arange(512, dtype=np.uint16).reshape(1, 8, 64), 8)
    return send_box, 4, 32, 0, (np.int32(0b1010), source, np.zeros((4, 512), np.uint16))


@cuda.jit
def halves(out):
    """Two pairs of warps swap at their own pace, and a fifth warp takes no part."""
    cells = cuda.shared.array(128, int32)
    t = cuda.threadIdx.x
    half, value = t // 64, t + cuda.blockIdx.x
    if half < 2:
        for step in range(2 + half):
            cells[t] = value
            ptx.sync_named(1 + half, 64)
            value = 3 * cells[t ^ 32 + step] + 1
            ptx.sync_named(1 + half, 64)
    out[cuda.blockIdx.x, t] = value


def case_ok_named_barriers():
    return halves, 2, 160, 0, (np.zeros((2, 160), np.int32),)


@cuda.jit
def hand_over(out):
    """Warps meet at one named barrier from different lines."""
    cells = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    if t < 32:
        cells[t] = t * t
        ptx.sync_named(15, 64)
    elif t >= 64:
        ptx.sync_named(15, 64)
        out[t - 64] = cells[95 - t]


def case_ok_named_barrier_from_two_lines():
    return hand_over, 1, 96, 0, (np.zeros(32, np.int32),)


@cuda.jit
def leave_early(out):
    """A cluster barrier stops waiting for a warp that has ended."""
    ptx.cluster_dims(2)
    cells = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    if t < 32:
        cells[t] = 100 * cuda.blockIdx.x + t
        ptx.cluster_sync()
        out[cuda.blockIdx.x, t] = ptx.remote_shared(cells, ptx.cluster_rank() ^ 1)[31 - t]
        ptx.cluster_sync()


def case_ok_cluster_barrier_without_an_ended_warp():
    return leave_early, 4, 64, 0, (np.zeros((4, 32), np.int32),)
