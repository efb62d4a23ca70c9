"""Control flow, views and synchronisation beyond the basics."""

from collections import namedtuple
from enum import IntEnum

import numpy as np
from numba import cuda, float32, int32, int64, uint32

FULL = 0xFFFFFFFF
TABLE = np.arange(12, dtype=np.int16).reshape(3, 4) ** 2
Point = namedtuple("Point", "x y")
CELL = np.dtype([("flag", np.int8), ("position", np.float64, 3), ("count", np.int16)], align=True)
WIDE = False


class Mode(IntEnum):
    DOUBLE = 2
    TRIPLE = 3


def ints(*shape, seed=0, high=50):
    return np.random.RandomState(seed).randint(0, high, shape).astype(np.int32)


def zeros(*shape, dtype=np.int64):
    return np.zeros(shape, dtype)


@cuda.jit(device=True)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@cuda.jit
def recursion(out):
    i = cuda.grid(1)
    out[i] = fibonacci(i % 7)


def case_ok_recursion():
    return recursion, 1, 40, 0, (zeros(40),)


@cuda.jit
def loops(x, out):
    i = cuda.grid(1)
    total = 0
    for k, (a, b) in enumerate(zip(x[i], x[i, ::-1]), 3):
        if a % 5 == 0:
            continue
        gap = a - b
        if gap > 30:
            break
        total += k * gap
    else:
        total = -total
    n = x[i, 0]
    while n > 3:
        n = n // 2 if n % 2 == 0 else n - 3
        if n in (7, 9):
            break
    else:
        n += 100
    for k in range(x[i, 1], x[i, 2], -3):
        out[i, 2] += k
    out[i, 0], out[i, 1] = total, n
    out[i, 3] = (x[i, 3] % 3 and x[i, 4] % 2) or -1


def case_ok_loops_with_else_break_and_continue():
    return loops, 2, 24, 0, (ints(48, 6), zeros(48, 4))


@cuda.jit
def exceptions(x, out):
    i = cuda.grid(1)
    out[i, 0] = 1
    assert x[i] % 3
    out[i, 1] = 1
    if x[i] % 2:
        raise ValueError("odd")
    out[i, 2] = 1


def case_ok_exceptions_end_a_thread():
    return exceptions, 1, 32, 0, (ints(32), zeros(32, 3))


@cuda.jit
def choose_arrays(a, b, out):
    i = cuda.grid(1)
    source = a if i % 3 else b
    pair = (a, b)
    out[i, 0] = cuda.shfl_xor_sync(FULL, source[i], 1)
    cuda.syncthreads()
    out[i, 1] = pair[i % 2][i]
    window = source[i // 2 : i]
    for value in window:
        out[i, 2] += value
    out[i, 3] = len(window)


def case_ok_arrays_chosen_by_thread():
    return choose_arrays, 1, 64, 0, (ints(64), ints(64, seed=1), zeros(64, 4))


@cuda.jit
def views(x, out, cells):
    i = cuda.grid(1)
    table = cuda.const.array_like(TABLE)
    scratch = cuda.local.array((2, 3), int32)
    scratch[:] = i
    scratch[1, 1:] = 7
    out[i, 0] = scratch[0, 2] * 100 + scratch[1, 1]
    out[i, 1] = x.T[i % 6, i]
    out[i, 2] = table[i % 3, -1] + TABLE[1, 1]
    out[i, 3] = x[i].view(np.uint8)[4]
    out[i, 4] = float32(x[i, 0]).view(int32)
    out[i, 5] = x[i, 4:100:2].size + x[i, -2::-2][1]
    cells[i].position[1] = i / 4
    cells[i]["count"] += x[i, 0]
    cells[i].flag = -i


def case_ok_views_constants_and_records():
    return views, 1, 16, 0, (ints(16, 6), zeros(16, 6), np.zeros(16, CELL))


@cuda.jit(device=True)
def scaled(point, factor=2, shift=0):
    return Point(point.x * factor + shift, point.y * factor)


@cuda.jit
def aggregates(origin, out):
    i = cuda.grid(1)
    p = scaled(Point(origin[0] + i, origin[1]), shift=5)
    v = cuda.float32x4(cuda.float32x2(p.x, p.y), 0.5, i)
    out[i, 0] = v.x + v.y * v.z + v.w
    out[i, 1] = (i % 3, i % 2) < (1, 1)
    out[i, 2] = i * Mode.TRIPLE
    out[i, 3] = max((i, 5, 3))
    value = float32(i) / float32(7)
    if WIDE:
        value = value * 1.0
    out[i, 4] = value * value


def case_ok_named_tuples_vectors_and_constant_branches():
    return aggregates, 1, 8, 0, ((3, 4), zeros(8, 5, dtype=np.float64))


@cuda.jit
def partial_warps(x, out):
    i = cuda.grid(1)
    lane = cuda.laneid
    if lane < 16:
        out[i, 0] = cuda.shfl_xor_sync(0xFFFF, x[i], 3)
        out[i, 1] = uint32(cuda.ballot_sync(0xFFFF, x[i] > 20))
    else:
        out[i, 0] = cuda.shfl_sync(0xFFFF0000, x[i], 20)
        out[i, 1] = cuda.eq_sync(0xFFFF0000, x[i] >= 0)
    mask, same = cuda.match_all_sync(FULL, i // 32)
    out[i, 2], out[i, 3] = uint32(mask), same
    out[i, 4] = cuda.shfl_down_sync(FULL, int64(x[i]) << 40, 33)


def case_ok_parts_of_a_warp():
    return partial_warps, 1, 64, 0, (ints(64), zeros(64, 5))


@cuda.jit
def last_block(x, partial, ticket, out):
    is_last = cuda.shared.array(1, int32)
    t = cuda.threadIdx.x
    partial[cuda.grid(1)] = x[cuda.grid(1)] * 2
    cuda.threadfence()
    cuda.syncthreads()
    if t == 0:
        is_last[0] = cuda.atomic.add(ticket, 0, 1) == cuda.gridDim.x - 1
    cuda.syncthreads()
    if is_last[0]:
        for k in range(t, partial.size, cuda.blockDim.x):
            out[t] += partial[k]
        if t == 0:
            ticket[0] = 0


def case_ok_last_block_reduction():
    return last_block, 7, 64, 0, (ints(448), zeros(448), zeros(1, dtype=np.int32), zeros(64))


@cuda.jit
def chained_scan(x, ready, totals):
    block = cuda.blockIdx.x
    if cuda.threadIdx.x == 0:
        before = 0
        if block > 0:
            while cuda.atomic.add(ready, block - 1, 0) == 0:
                cuda.nanosleep(20)
            cuda.threadfence()
            before = totals[block - 1]
        totals[block] = before + x[block]
        cuda.threadfence()
        cuda.atomic.exch(ready, block, 1)


def case_ok_blocks_wait_in_a_chain():
    return chained_scan, 9, 32, 0, (ints(9), zeros(9, dtype=np.int32), zeros(9))


@cuda.jit
def grid_steps(rows):
    i = cuda.grid(1)
    grid = cuda.cg.this_grid()
    for step in range(1, rows.shape[0]):
        rows[step, i] = rows[step - 1, (i * 7 + 1) % rows.shape[1]] + step
        grid.sync()


def case_ok_grid_barrier():
    return grid_steps, 4, 32, 0, (ints(5, 128),)


@cuda.jit
def widening_in_a_loop(x, out):
    i = cuda.grid(1)
    h = uint32(x[i])
    for k in range(3):
        out[i, k] = (h + uint32(1)) / 2
        h = h * 3 - 100
    if i % 2:
        late = x[i]
    out[i, 3] = late


def case_ok_types_that_widen_in_a_loop():
    return widening_in_a_loop, 1, 8, 0, (ints(8), zeros(8, 4, dtype=np.float64))
