"""The tiles of the last wave are shared out along k, so that no multiprocessor is left idle.

    tiles of the last wave   |---- 0 ----|---- 1 ----|---- 2 ----|     stages along k
    blocks that share them   |-- 0 --|-- 1 --|-- 2 --|-- 3 --|-4-|

Tiles that fill whole waves get a block each, as in `sliced`. The stages of all the others form one
stream, of which each further block takes an equal share. A share can end one tile and begin the
next. The blocks that met in a tile add up their parts in a fixed order, with no second launch.
"""

from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
from numba import cuda

from lab.base.hardware import ceil_div
from lab.kernels.helpers.copiers import Flat, flat
from lab.kernels.helpers.handover import make_hand_over
from lab.kernels.helpers.numbers import Number, accumulator, divided
from lab.kernels.helpers.products import Feed, make_multiply, make_write, shared_bytes, sources
from lab.kernels.helpers.schedules import TILES, Shares, Tile, best
from lab.kernels.matmul import Matmul, Matrices, Tiling, sliced
from lab.kernels.matmul.sliced import make_add_slices
from lab.kernels.rung import Kernel


@cache
def make_kernel(dtype: np.dtype, tile: Tile, a_source: Feed, b_source: Feed) -> Kernel:
    number, rows, columns, count = accumulator(dtype).type, *tile[:2], tile.tall * tile.wide
    multiply, depth = make_multiply(dtype, tile, a_source, b_source), tile.depth
    add_slices, write = make_add_slices(tile), make_write(dtype, tile)
    hand_over = make_hand_over(accumulator(dtype), tile.threads, 4 * tile.quads)

    @cuda.jit(launch_bounds=(tile.threads, tile.resident))
    def streamk(
        a: Flat,
        b: Flat,
        c: Matrices,
        slots: np.ndarray,
        tickets: np.ndarray,
        sizes: tuple[Number, ...],
    ) -> None:
        tiles = cuda.shared.array(0, number, alignment=128)
        totals = cuda.local.array(count, number, alignment=16)
        k, across, down, stages, whole, share, stream = sizes
        sharer = cuda.blockIdx.x - whole  # negative in the blocks that have a tile each
        start = np.uint32(max(sharer, 0) * share)
        stop = np.uint32(stages if sharer < 0 else min(start + share, stream))
        while start < stop:
            nth, skipped = divided(start, stages)
            taken = min(np.int64(stop - start), stages - skipped)
            rest, x = divided(cuda.blockIdx.x if sharer < 0 else whole + nth, across)
            batch, y = divided(rest, down)
            corner = batch, y * rows, x * columns
            steps = skipped * depth, min((skipped + taken) * depth, k)
            multiply(a, b, c, corner, steps, tiles, totals)
            add_slices(totals, tiles)
            first, last = divided(nth * stages, share)[0], divided((nth + 1) * stages - 1, share)[0]
            parts = 1 if sharer < 0 else last - first + 1
            # A new part begins with each block and with each tile, so their sum numbers the slots.
            if hand_over(totals, slots, tickets, first + nth, sharer - first, parts):
                write(totals, c, corner)
            cuda.syncthreads()  # everyone has added up the slices before the next stages arrive
            start = np.uint32(start + taken)

    return streamk


def scheduled(problem: Matmul, schedule: Shares) -> Tiling:
    name, whole, share, sharers, _ = schedule
    tile = TILES[name]
    layouts = sources(problem, tile)
    across, down, _ = grid = problem.grid(tile.rows, tile.columns)
    stages, left = ceil_div(problem.k, tile.depth), prod(grid) - whole
    sizes = problem.k, across, down, stages, whole, share, left * stages
    return Tiling(
        make_kernel(problem.dtype, tile, *layouts),
        (whole + sharers,),
        (tile.threads,),
        shared_bytes=shared_bytes(tile, *layouts),
        depth=problem.k,
        keeps_layout=True,
        whole_vectors=(layouts[0].width > 1, layouts[1].width > 1),
        workspace=((sharers + left) * tile.rows * tile.columns, sharers + left),
        arguments=lambda a, b, *rest: (flat(a), flat(b), *rest, sizes),
    )


RUNG = replace(
    sliced.RUNG,
    name="streamk",
    step=13,
    about=__doc__,
    plan=lambda problem, tile: scheduled(problem, best(problem, (tile,), splits=False)),
    parameters={
        "tile": replace(sliced.TILE, default=lambda problem: best(problem, splits=False).tile)
    },
)
