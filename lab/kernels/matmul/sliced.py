"""Small tiles fill the GPU on a small problem, and a block's warps share out k among themselves.

A small tile with a thread for every few outputs would spend its time reading shared memory. So a
thread keeps its 8 x 8 totals, and the block gets more threads another way: each *slice*, a warp or
two, covers the whole tile, and takes its own steps of every stage. At the end the slices add up
their totals through shared memory. The largest tiles have only one slice.
Operands are read where they lie, transposed or not. If c has too few tiles even so, k is split,
and c has a batch for each part, which a second kernel adds up.
"""

from functools import cache
from math import prod

import numpy as np
from numba import cuda

from lab.base import dtypes as dt
from lab.base.hardware import MAX_GRID, ceil_div, round_up
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.copiers import Flat, flat, too_deep
from lab.kernels.helpers.numbers import (
    DeviceFunction,
    Registers,
    Shared,
    accumulator,
    device_function,
    divided,
)
from lab.kernels.helpers.products import Feed, make_multiply, make_write, shared_bytes, sources
from lab.kernels.helpers.schedules import BRIEF_STAGES, SPLITS, TILES, Tile, best
from lab.kernels.matmul import Matmul, Matrices, Tiling
from lab.kernels.rung import Kernel, Parameter, Rung


@cache
def make_add_slices(tile: Tile) -> DeviceFunction:
    team, slices, quads = tile.team, tile.slices, tile.quads

    @device_function
    def add_slices(totals: Registers, tiles: Shared) -> None:
        """Everyone lays out its quads. Each slice then adds up an equal share of them."""
        if slices > 1:
            own, t = divmod(cuda.threadIdx.x & 1023, team)
            for quad in unrolled(slices * quads):
                at = 4 * ((own * slices * quads + quad) * team + t)
                store_vector(tiles, at, load_vector(totals, 4 * quad, 4))
            cuda.syncthreads()  # all of them are there
            for quad in unrolled(quads):
                store_vector(totals, 4 * quad, (0, 0, 0, 0))
                for other in unrolled(slices):
                    at = 4 * (((other * slices + own) * quads + quad) * team + t)
                    values = load_vector(tiles, at, 4)
                    for v in unrolled(4):
                        totals[4 * quad + v] += values[v]

    return add_slices


@cache
def make_kernel(
    dtype: np.dtype, tile: Tile, a_source: Feed, b_source: Feed, is_split: bool, is_brief: bool
) -> Kernel:
    number, rows, columns, count = accumulator(dtype).type, *tile[:2], tile.tall * tile.wide
    multiply = make_multiply(dtype, tile, a_source, b_source, is_brief)
    add_slices, write = make_add_slices(tile), make_write(dtype, tile)

    @cuda.jit(launch_bounds=(tile.threads, tile.resident))
    def sliced(a: Flat, b: Flat, c: Matrices, k: int, length: int, batches: int) -> None:
        tiles = cuda.shared.array(0, number, alignment=128)
        totals = cuda.local.array(count, number, alignment=16)
        corner = np.int64(cuda.blockIdx.z), cuda.blockIdx.y * rows, cuda.blockIdx.x * columns
        batch, start, stop = corner[0], 0, k
        if is_split:
            part, batch = divided(batch, batches)
            start, stop = part * length, min((part + 1) * length, k)
        multiply(a, b, c, (batch, corner[1], corner[2]), (start, stop), tiles, totals)
        add_slices(totals, tiles)
        write(totals, c, corner)

    return sliced


def plan(problem: Matmul, tile: str, split: int) -> Tiling:
    shape = TILES[tile]
    layouts = sources(problem, shape)
    across, down, batches = grid = problem.grid(shape.rows, shape.columns)
    split = max(min(split, MAX_GRID[2] // prod(grid)), 1)  # so many tiles need none
    length = round_up(ceil_div(problem.k, split), shape.depth)
    parts = ceil_div(problem.k, length)
    return Tiling(
        make_kernel(
            problem.dtype, shape, *layouts, parts > 1, length <= BRIEF_STAGES * shape.depth
        ),
        (across, down, parts * batches),
        (shape.threads,),
        shared_bytes=shared_bytes(shape, *layouts),
        depth=problem.k,
        keeps_layout=True,
        splits_itself=True,
        parts=parts,
        whole_vectors=(layouts[0].width > 1, layouts[1].width > 1),
        arguments=lambda a, b, c: (flat(a), flat(b), c, problem.k, length, batches),
    )


TILE = Parameter(
    tuple(TILES), lambda p: best(p, shares=False).tile, "a tile must fit a block's registers"
)
_SPLIT = Parameter(
    SPLITS, lambda p: best(p, shares=False).split, "each part of k takes room for all of c"
)
RUNG = Rung(
    "sliced",
    12,
    __doc__,
    plan,
    {"tile": TILE, "split": _SPLIT},
    dtypes=(dt.FLOAT32, dt.INT32, dt.UINT32),  # one element is one copy
    least_cc=(8, 0),
    objection=lambda problem: too_deep(problem.k, 1 << 26),
)
