from functools import cache
from typing import Any

from lab import dtypes as dt
from lab import hardware, intrinsics
from lab._numba import cuda
from lab.dtypes import DType
from lab.hardware import ceil_div
from lab.intrinsics import load_vector, store_vector, unrolled
from lab.kernels.matmul import Matmul, Pace, Tiling, tensor_core_depth, tile_and_split, tile_shape
from lab.kernels.numbers import device_function
from lab.kernels.rung import Rung

TILES = {"64x64": Pace(0.5, 4), "128x128": Pace(0.9, 2), "128x256": Pace(1.0)}
STAGES = 3
LEAST_CC = {dt.FLOAT16: (7, 5), dt.BFLOAT16: (8, 0), dt.FLOAT32: (8, 0), dt.FLOAT64: (9, 0)}


@device_function
def _two_short_steps(a: Any, b: Any, c: Any) -> Any:
    c = intrinsics.mma_float16_k8((a[0], a[1]), (b[0],), c)
    return intrinsics.mma_float16_k8((a[2], a[3]), (b[1],), c)


@cache
def make_fragments(halves: bool, a_pitch: int, b_pitch: int) -> tuple[Any, Any]:
    """Device functions that give a lane its part of 16 rows of a, and of 16 columns of b."""

    @device_function
    def a_halves(tiles: Any, corner: int, lane: int) -> Any:
        return intrinsics.load_matrices(tiles, corner + (lane & 15) * a_pitch + (lane >> 4) * 8)

    @device_function
    def b_halves(tiles: Any, corner: int, lane: int) -> Any:
        row = corner + (lane & 15) * b_pitch + (lane >> 4) * 8
        return intrinsics.load_matrices_transposed(tiles, row)

    @device_function
    def a_words(tiles: Any, corner: int, lane: int) -> Any:
        upper = corner + (lane >> 2) * a_pitch + (lane & 3)
        lower = upper + 8 * a_pitch
        first = load_vector(tiles, upper, 1) + load_vector(tiles, lower, 1)
        return first + load_vector(tiles, upper + 4, 1) + load_vector(tiles, lower + 4, 1)

    @device_function
    def b_words(tiles: Any, corner: int, lane: int) -> Any:
        early = corner + (lane & 3) * b_pitch + (lane >> 2)
        late = early + 4 * b_pitch
        first = load_vector(tiles, early, 1) + load_vector(tiles, late, 1)
        return first + load_vector(tiles, early + 8, 1) + load_vector(tiles, late + 8, 1)

    return (a_halves, b_halves) if halves else (a_words, b_words)


@cache
def make_copies(is_async: bool, vector: int) -> tuple[Any, Any, Any]:
    """`copy_async`, `copy_commit` and `copy_wait`, or before sm_80, a plain copy and no waiting."""
    if is_async:
        return intrinsics.copy_async, intrinsics.copy_commit, intrinsics.copy_wait

    @device_function
    def copy_now(tiles: Any, to: int, source: Any, at: Any) -> None:
        store_vector(tiles, to, load_vector(source, at, vector))

    return copy_now, device_function(lambda: None), device_function(lambda pending: None)


@cache
def make_kernel(
    dtype: DType, height: int, width: int, depth: int, modern: bool
) -> tuple[Any, int, int]:
    """Returns the kernel, its threads and its bytes of shared memory."""
    halves, vector = dtype in dt.HALVES, 16 // dtype.itemsize
    number, stored = dt.register_type(dtype).type, dt.FLOAT16.type if halves else dtype.type
    multiply = {
        dt.FLOAT16: intrinsics.mma_float16 if modern else _two_short_steps,
        dt.BFLOAT16: intrinsics.mma_bfloat16,
        dt.FLOAT32: intrinsics.mma_tf32,
        dt.FLOAT64: intrinsics.mma_float64,
    }[dtype]
    k_step, fragment = (16, dt.UINT32.type) if halves else (8, stored)
    # A block is two warps high. Each warp has `tall` x `wide` results of 16 x 8.
    across = max(2, width // (32 if dtype == dt.FLOAT64 else 64))
    threads, tall, wide = 64 * across, height // 32, width // (8 * across)
    # Padding the rows keeps a warp's fragments on different banks.
    a_pitch, b_pitch = depth + (8 if halves else 4), width + (4 if dtype == dt.FLOAT64 else 8)
    b_offset = height * a_pitch
    stage_size = b_offset + depth * b_pitch
    # A stage's copies are spread between the multiplications, in `parts`.
    a_lanes, b_lanes = depth // vector, width // vector
    parts = min(depth // k_step, height * a_lanes // threads)
    a_copies, b_copies = height * a_lanes // (threads * parts), depth * b_lanes // (threads * parts)
    a_fragment, b_fragment = make_fragments(halves, a_pitch, b_pitch)
    copy, commit, wait = make_copies(modern, vector)

    @device_function
    def fetch(a: Any, b: Any, tiles: Any, step: int, stage: int, part: int) -> None:
        # Past an edge, fetch the last row, columns or step again: nothing will use them.
        t, base = cuda.threadIdx.x & (threads - 1), stage * stage_size
        start = min(step * depth, a.shape[1] - depth)
        for own in unrolled(a_copies):
            row = t // a_lanes + (part * a_copies + own) * (threads // a_lanes)
            k = t % a_lanes * vector
            source = min(cuda.blockIdx.y * height + row, a.shape[0] - 1), start + k
            copy(tiles, base + row * a_pitch + k, a, source)
        for own in unrolled(b_copies):
            k = t // b_lanes + (part * b_copies + own) * (threads // b_lanes)
            column = t % b_lanes * vector
            source = start + k, min(cuda.blockIdx.x * width + column, b.shape[1] - vector)
            copy(tiles, base + b_offset + k * b_pitch + column, b, source)

    @cuda.jit(launch_bounds=threads)
    def mma(a: Any, b: Any, c: Any) -> None:
        tiles = cuda.shared.array(0, stored, alignment=16)
        totals = cuda.local.array((tall, wide, 4), number, alignment=16)
        rows = cuda.local.array((tall, 4), fragment, alignment=16)
        a, b, c = a[cuda.blockIdx.z], b[cuda.blockIdx.z], c[cuda.blockIdx.z]
        warp, lane = cuda.threadIdx.x >> 5 & (2 * across - 1), cuda.threadIdx.x & 31
        top, left = warp // across * 16 * tall, warp % across * 8 * wide
        steps = a.shape[1] // depth
        for i in unrolled(tall):
            for j in unrolled(wide):
                store_vector(totals, (i, j, 0), (0, 0, 0, 0))
        for step in unrolled(STAGES - 1):
            for part in unrolled(parts):
                fetch(a, b, tiles, step, step, part)
            commit()
        stage, free = 0, STAGES - 1
        for step in range(steps):
            wait(1)  # for all but the youngest batch
            cuda.syncthreads()  # everyone's copies are in, and everyone has left the free stage
            base = stage * stage_size
            for k in unrolled(depth // k_step):
                for i in unrolled(tall):
                    corner = base + (top + 16 * i) * a_pitch + k * k_step
                    store_vector(rows, (i, 0), a_fragment(tiles, corner, lane))
                for j in unrolled(wide // 2):
                    pair = b_fragment(
                        tiles, base + b_offset + k * k_step * b_pitch + left + 16 * j, lane
                    )
                    for i in unrolled(tall):
                        left_side = load_vector(rows, (i, 0), 4)
                        for h in unrolled(2):
                            at, columns = (i, 2 * j + h, 0), (pair[2 * h], pair[2 * h + 1])
                            store_vector(
                                totals, at, multiply(left_side, columns, load_vector(totals, at, 4))
                            )
                if k < parts:
                    fetch(a, b, tiles, step + STAGES - 1, free, k)
            commit()
            stage, free = (stage + 1 if stage + 1 < STAGES else 0), stage
        wait(0)
        for i in unrolled(2 * tall):
            for j in unrolled(wide):
                row = cuda.blockIdx.y * height + top + 8 * i + (lane >> 2)
                column = cuda.blockIdx.x * width + left + 8 * j + 2 * (lane & 3)
                if row < c.shape[0] and column < c.shape[1]:
                    store_vector(c, (row, column), load_vector(totals, (i >> 1, j, 2 * (i & 1)), 2))

    return mma, threads, STAGES * stage_size * dtype.itemsize


def plan(problem: Matmul, tile: str, split: int) -> Tiling:
    (height, width), dtype, modern = tile_shape(tile), problem.dtype, problem.cc >= (8, 0)
    if dtype == dt.FLOAT64 or not modern:
        width = height  # the wide tile needs more registers, or shared memory, than there are
    roomy = problem.cc in ((8, 0), (9, 0))  # others have about half the shared memory
    depth = (128 if roomy else 64) // dtype.itemsize
    kernel, threads, shared_bytes = make_kernel(dtype, height, width, depth, modern)
    grid = ceil_div(problem.n, width), ceil_div(problem.m, height), problem.batch
    rounding = tensor_core_depth(problem.k)
    return Tiling(kernel, grid, (threads,), shared_bytes, 16 // dtype.itemsize, rounding, depth)


def _objection(problem: Matmul) -> str | None:
    if problem.cc < (least := LEAST_CC[problem.dtype]):
        return f"needs {hardware.sm_name(least)} or later for {problem.dtype}, and this is {hardware.sm_name(problem.cc)}"
    if problem.dtype == dt.FLOAT32 and not problem.flex32:
        return 'keeps only 10 mantissa bits of float32, so it needs precision="flex32"'
    return None


RUNG = Rung(
    "mma",
    7,
    "Tensor cores multiply 16 x 8 pieces for a warp, while later tiles are already on their way.",
    plan,
    tile_and_split(TILES, split_steps=256),
    dtypes=tuple(LEAST_CC),
    uses_tensor_cores=True,
    objection=_objection,
    suits=lambda p: not p.simulated and min(p.m, p.n, p.k) >= 32,
)
