"""Tensor cores multiply 16 x 8 pieces for a warp, while later tiles are already on their way.

    global memory --fetch--> shared memory --read--> registers --multiply--> totals --write--> c
                             three stages            two sets

A stage holds `depth` steps along k of a's tile and of b's. While one is multiplied, the next two
are being fetched; and while one set of fragments, the tensor cores' operands, is multiplied, the
next is being read. A block is two warps high, and a warp has `tall` x `wide` fragments of totals.
Rows of a, b and c are contiguous and aligned to 16 bytes. k is a multiple of `depth`, and n of 4
elements and of 16 bytes; `lab.matmul` pads with zeros to make them so.
"""

from functools import cache

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.hardware import architecture, ceil_div, sm_name
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.helpers.copiers import Cursors, Flat, flat, kept, make_copier, too_deep
from lab.kernels.helpers.fragments import Fragment, make_fragments, make_layout, make_write
from lab.kernels.helpers.numbers import DeviceFunction, Number, Registers, Shared, device_function
from lab.kernels.helpers.tiles import square_if, tile_and_split, tile_shape
from lab.kernels.matmul import Matmul, Matrices, Tiling, tensor_core_depth
from lab.kernels.rung import Kernel, Rung

SPEEDS = {"64x64": 0.5, "128x128": 1.0, "128x256": 1.04}
STAGES = 3
LEAST_CC = {dt.FLOAT16: (7, 5), dt.BFLOAT16: (8, 0), dt.FLOAT32: (8, 0), dt.FLOAT64: (9, 0)}


@device_function
def two_short_steps(a: Fragment, b: Fragment, totals: Fragment) -> Fragment:
    totals = ptx.mma_float16_k8((a[0], a[1]), (b[0],), totals)
    return ptx.mma_float16_k8((a[2], a[3]), (b[1],), totals)


@device_function
def copy_at_once(tiles: Shared, at: int, raw: np.ndarray, source: int, wanted: bool) -> None:
    """Nothing uses what is not wanted, so any bytes will do."""
    store_vector(tiles, at, load_vector(raw, source if wanted else 0, 16))


def instructions(dtype: np.dtype, modern: bool) -> tuple[DeviceFunction, ...]:
    """Multiply, copy, commit and wait. sm_75 has only a shorter multiply, and plain copies."""
    if not modern:
        commit = device_function(lambda: None)
        return two_short_steps, copy_at_once, commit, device_function(lambda pending: None)
    multiply = {
        dt.FLOAT16: ptx.mma_float16,
        dt.BFLOAT16: ptx.mma_bfloat16,
        dt.FLOAT32: ptx.mma_tf32,
        dt.FLOAT64: ptx.mma_float64,
    }[dtype]
    return multiply, ptx.copy_or_zero, ptx.copy_commit, ptx.copy_wait


def warps_across(dtype: np.dtype, columns: int) -> int:
    """A warp takes at most 64 columns, or 32 in float64, so that its totals fit in registers."""
    return max(2, columns // (32 if dtype == dt.FLOAT64 else 64))


@cache
def make_kernel(dtype: np.dtype, rows: int, columns: int, depth: int, modern: bool) -> Kernel:
    halves, number = dtype in dt.HALVES, dt.register_type(dtype).type
    stored = np.uint8 if halves else number  # in shared memory
    word = np.uint32 if halves else number  # a register of a fragment; it holds two halves
    across = warps_across(dtype, columns)  # warps side by side
    threads = 2 * across * 32
    tall = rows // 2 // 16  # fragments of totals down a warp's part of the tile
    wide = columns // across // 8  # fragments across it
    b_words = 2 * wide  # a lane has two registers for each fragment of b, and four for one of a
    slice_depth = 16 if halves else 8  # steps along k in one multiply
    slices = depth // slice_depth  # in a stage

    multiply, copy, commit, wait = instructions(dtype, modern)
    a_at, b_at, b_start, stage_size = layout = make_layout(dtype, rows, columns, depth)
    vector = 16 // dtype.itemsize  # elements in a piece, which is what one copy moves
    a_across, b_across = depth // vector, columns // vector  # threads along a row
    if dtype == dt.FLOAT64:  # a thread has no registers for the cursors of several rows
        a_across = threads // rows
    aim_a, fetch_a, a_pieces, a_cursor_words = make_copier(
        (rows, depth), (threads // a_across, a_across), vector, dtype.itemsize, True, a_at, copy
    )
    aim_b, fetch_b, b_pieces, b_cursor_words = make_copier(
        (depth, columns), (threads // b_across, b_across), vector, dtype.itemsize, False, b_at, copy
    )
    pieces = a_pieces + b_pieces
    few = ceil_div(pieces, slices - 1)  # pieces fetched beside each slice but the last
    (a_fragment, b_fragment), write = make_fragments(halves, layout), make_write(tall, wide)

    @device_function
    def read(
        tiles: Shared, stage: int, k: int, top: int, left: int, a_set: Registers, b_set: Registers
    ) -> None:
        lane = cuda.threadIdx.x & 31
        for i in unrolled(tall):
            store_vector(a_set, (i, 0), a_fragment(tiles, stage + a_at(top, 0), 16 * i, k, lane))
        for j in unrolled(wide // 2):  # two fragments at a time
            store_vector(b_set, 4 * j, b_fragment(tiles, stage + b_start, k, left + 16 * j, lane))

    @device_function
    def fetch(a: Flat, b: Flat, cursors: Cursors, tiles: Shared, stage: int, piece: int) -> None:
        """A thread's first pieces of a stage are of a, and the rest of b."""
        if piece < a_pieces:
            fetch_a(cursors[0], a, tiles, stage, piece)
        elif piece < pieces:
            fetch_b(cursors[1], b, tiles, stage, piece - a_pieces)
        if piece == pieces - 1:
            commit()

    @cuda.jit(launch_bounds=threads)
    def mma(a: Flat, b: Flat, c: Matrices, k: int) -> None:
        tiles = cuda.shared.array(0, stored, alignment=128)
        totals = cuda.local.array((tall, wide, 4), number, alignment=16)
        a_sets = cuda.local.array((2, tall, 4), word, alignment=16)
        b_sets = cuda.local.array((2, b_words), word, alignment=16)
        a_cursor = cuda.local.array(a_cursor_words, np.int64)
        b_cursor = cuda.local.array(b_cursor_words, np.int64)
        batch, y, x = cuda.blockIdx.z, cuda.blockIdx.y * rows, cuda.blockIdx.x * columns
        aim_a(a_cursor, a, batch, (y, c.shape[1]), (0, k), 0)
        aim_b(b_cursor, b, batch, (x, c.shape[2]), (0, k), b_start)
        a_cursor[0], b_cursor[0] = kept(a_cursor[0]), kept(b_cursor[0])
        warp = (cuda.threadIdx.x >> 5) & (2 * across - 1)
        top, left = warp // across * 16 * tall, warp % across * 8 * wide  # within the tile
        for i in unrolled(tall):
            for j in unrolled(wide):
                store_vector(totals, (i, j, 0), (0, 0, 0, 0))

        for step in unrolled(STAGES - 1):  # fill the pipeline
            for piece in unrolled(pieces):
                fetch(a, b, (a_cursor, b_cursor), tiles, step * stage_size, piece)
        wait(1)  # for all but the youngest batch
        cuda.syncthreads()  # everyone's copies for the first stage are in
        read(tiles, 0, 0, top, left, a_sets[0], b_sets[0])

        stage: Number = 0
        free = (STAGES - 1) * stage_size
        for _ in range(np.int32(k // depth)):
            for part in unrolled(slices):
                if part == slices - 1:
                    wait(1)
                    cuda.syncthreads()  # the next stage is in, and everyone has left this one
                    free, stage = stage, np.int32(stage + stage_size)
                    stage = 0 if stage == STAGES * stage_size else stage
                now, later, next_k = part & 1, ~part & 1, (part + 1) % slices * slice_depth
                read(tiles, stage, next_k, top, left, a_sets[later], b_sets[later])
                for piece in unrolled(few):
                    fetch(a, b, (a_cursor, b_cursor), tiles, free, part * few + piece)
                for turn in unrolled(tall * wide):
                    j, i = divmod(turn, tall)
                    i = tall - 1 - i if j & 1 else i  # down, then up: each turn keeps an operand
                    of_a = load_vector(a_sets, (now, i, 0), 4)
                    of_b = load_vector(b_sets, (now, 2 * j), 2)
                    so_far = load_vector(totals, (i, j, 0), 4)
                    store_vector(totals, (i, j, 0), multiply(of_a, of_b, so_far))
        write(totals, c[batch], y + top, x + left)
        wait(0)  # shared memory must outlive the copies

    return mma


def _is_roomy(problem: Matmul) -> bool:
    """GPUs for data centres have about twice the shared memory of the others."""
    return architecture(problem.cc).shared_bytes > 128 * 1024


def _fitting(problem: Matmul, tile: str, split: int) -> dict[str, str]:
    if problem.dtype == dt.FLOAT64 and not _is_roomy(problem):
        return {"tile": "64x64"}
    # The wide tile needs too many registers in float64, and too much shared memory on sm_75.
    return square_if(problem.dtype == dt.FLOAT64 or problem.cc < (8, 0), tile)


def plan(problem: Matmul, tile: str, split: int) -> Tiling:
    (rows, columns), dtype = tile_shape(tile), problem.dtype
    depth = (128 if _is_roomy(problem) or dtype == dt.FLOAT64 else 64) // dtype.itemsize
    stage_size = make_layout(dtype, rows, columns, depth).stage_size
    return Tiling(
        make_kernel(dtype, rows, columns, depth, problem.cc >= (8, 0)),
        problem.grid(rows, columns),
        (2 * warps_across(dtype, columns) * 32,),
        shared_bytes=STAGES * stage_size * (1 if dtype in dt.HALVES else dtype.itemsize),
        width=max(16 // dtype.itemsize, 4),
        depth=tensor_core_depth(problem.k),
        k_step=depth,
        arguments=lambda a, b, c: (flat(a), flat(b), c, problem.k),
    )


def _objection(problem: Matmul) -> str | None:
    if problem.cc < (least := LEAST_CC[problem.dtype]):
        needed, actual = sm_name(least), sm_name(problem.cc)
        return f"needs {needed} or later for {problem.dtype}, and this is {actual}"
    if problem.dtype == dt.FLOAT32 and not problem.flex32:
        return 'keeps only 10 mantissa bits of float32, so it needs precision="flex32"'
    return too_deep(problem.k, 2**31 - 64)


RUNG = Rung(
    "mma",
    7,
    __doc__,
    plan,
    tile_and_split(SPEEDS, resident={"64x64": 4, "128x128": 2}, split_steps=256),
    dtypes=tuple(LEAST_CC),
    uses_tensor_cores=True,
    objection=_objection,
    substitutes=_fitting,
)
