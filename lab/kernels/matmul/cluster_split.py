"""The blocks of a cluster share one tile's k, and add up their totals in each other's memory.

    block 0: first third of k   --+-->  adds and stores rows 0-7, 24-31, ...
    block 1: second third       --+-->  rows 8-15, 32-39, ...
    block 2: last third         --+-->  rows 16-23, 40-47, ...

This fills the GPU when c has few tiles, with no second kernel and in a fixed order. It multiplies
on the ring of `helpers/ring.py`, whose tiles can be as low as 8 rows, but no narrower than 64
columns. So if c is narrower than that, it computes c's transpose.
a and b are TensorMaps of 16-bit floats, in either layout. c may have any size.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base.hardware import ceil_div, round_up
from lab.base.views import View
from lab.intrinsics import TensorMap, load_vector, store_vector, unrolled
from lab.kernels.helpers import ring_times
from lab.kernels.helpers.estimates import parameters_by
from lab.kernels.helpers.ring import (
    Limits,
    Ring,
    first_turn,
    limits,
    make_consumer,
    make_producer,
    set_up,
    sides,
    warp_number,
)
from lab.kernels.matmul import Matmul, Matrices, Tiling, tensor_core_depth, wgmma
from lab.kernels.matmul.wgmma import DEPTH
from lab.kernels.rung import Kernel


@cache
def make_kernel(layout: Ring, blocks: int) -> Kernel:
    rows, columns, stages = layout.a.length, layout.b.length, layout.stages
    produce, (multiply, finish) = make_producer(layout), make_consumer(layout)
    count, consumers = rows // 2, 2 * columns
    groups = rows // 8  # of 8 rows, in which each thread has four totals
    has_room, letter = layout.other_bytes > 0, 4 * consumers  # a letter is one group's totals
    first = layout.size // 2 if has_room else 0  # the inbox lies after the stages, or over them

    @cuda.jit(launch_bounds=(consumers + 32, 1))
    def cluster_split(a: TensorMap, b: TensorMap, c: Matrices, steps: int, last: Limits) -> None:
        ptx.cluster_dims(blocks)
        tiles = cuda.shared.array(0, np.uint16, alignment=1024)
        inbox = cuda.shared.array(0, np.float32, alignment=1024)
        full, empty = cuda.shared.array(stages, np.uint64), cuda.shared.array(stages, np.uint64)
        totals = cuda.local.array(count, np.float32, alignment=16)
        t, (tile, rank) = cuda.threadIdx.x, divmod(np.uint32(cuda.blockIdx.x), np.uint32(blocks))
        batch, top, left = cuda.blockIdx.z, cuda.blockIdx.y * rows, tile * columns
        if t == consumers:
            ptx.tma_prefetch_map(a)
            ptx.tma_prefetch_map(b)
        ring, warp = (tiles, full, empty), warp_number()
        set_up(ring, consumers // 32)
        cuda.syncthreads()  # the barriers are ready
        if has_room and blocks > 1:
            ptx.cluster_arrive_relaxed()
        if warp < consumers // 32:
            turn, step = first_turn(), np.int32(0)
            while step < steps:
                turn, step = multiply(totals, warp >> 2, step, ring, turn), np.int32(step + 1)
            finish(totals, ring, turn)
        elif ptx.elect_one():
            my_steps = np.int32(rank * steps * DEPTH), steps, np.int32(DEPTH), True
            produce(a, b, (batch, top, left), last, my_steps, ring, first_turn())

        if not has_room:
            ptx.cluster_sync()  # every block has finished with its stages
        elif blocks > 1:
            ptx.cluster_wait()  # every block has started, so its memory is there
        if t < consumers:
            for group in unrolled(groups):
                theirs = ptx.remote_shared(inbox, group % blocks) if blocks > 1 else inbox
                place = first + (group - group % blocks + rank) * letter + 4 * t
                store_vector(theirs, place, load_vector(totals, 4 * group, 4))
        if blocks > 1:
            ptx.cluster_sync()  # everyone's totals have come
        if t < consumers:
            for group in range(rank, groups, blocks):
                place = first + (group - rank) * letter + 4 * t
                w, x, y, z = load_vector(inbox, place, 4)
                for sender in unrolled(blocks - 1):
                    more = load_vector(inbox, place + (sender + 1) * letter, 4)
                    w, x, y, z = w + more[0], x + more[1], y + more[2], z + more[3]
                for i in unrolled(4):
                    row = min(top, last[0]) + 8 * group + 2 * (t & 3) + (i & 1)
                    column = left + 16 * (t >> 5) + ((t >> 2) & 7) + 8 * (i >> 1)
                    if top <= row < c.shape[1] and column < c.shape[2]:
                        store_vector(c, (batch, row, column), ((w, x, y, z)[i],))

    return cluster_split


def layout_of(problem: Matmul, rows: int, columns: int, blocks: int) -> Ring:
    a, b = sides(problem, rows, columns, 1, 1)
    inbox = round_up(rows, 8 * blocks) * columns * 4
    return Ring(problem.dtype, a, b, other_bytes=inbox if rows <= ring_times.ROOMY_ROWS else 0)


def plan(problem: Matmul, rows: int, columns: int, blocks: int) -> Tiling:
    is_turned = ring_times.is_narrow(problem)
    problem = ring_times.turned(problem) if is_turned else problem
    layout, steps = layout_of(problem, rows, columns, blocks), ceil_div(problem.k, DEPTH * blocks)
    across, down, batches = problem.grid(rows, columns)

    def arguments(a: View, b: View, c: View) -> tuple[Any, ...]:
        a, b, c = (b, a, c.transposed((0, 2, 1))) if is_turned else (a, b, c)
        return layout.a.mapped(a), layout.b.mapped(b), c, np.int32(steps), limits(problem, rows, 8)

    return Tiling(
        make_kernel(layout, blocks),
        (across * blocks, down, batches),
        (2 * columns + 32,),
        shared_bytes=layout.shared_bytes,
        depth=tensor_core_depth(min(problem.k, steps * DEPTH)) + blocks - 1,
        keeps_layout=True,
        alignment=16,
        arguments=arguments,
    )


PARAMETERS = parameters_by(
    ring_times.best_split,
    rows=(ring_times.SPLIT_ROWS, "the totals pass through shared memory"),
    columns=(ring_times.SPLIT_COLUMNS, "each warpgroup takes 64"),
    blocks=(ring_times.SPLIT_BLOCKS, "a cluster has at most 8 blocks"),
)
RUNG = replace(  # with the same limits
    wgmma.RUNG, name="cluster_split", step=11, about=__doc__, plan=plan, parameters=PARAMETERS
)
