"""Tensor cores for a warpgroup, four warps that start at a multiple of 128 threads.

They read swizzled boxes straight from shared memory, as `tma_load` leaves them, while the threads
go on. Each warp's 16 rows of the totals lie in its lanes as for `mma`, eight columns at a time.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product, starmap
from typing import Any, TypeAlias

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.intrinsics.instruction import Machine, Operand, Queue, instruction
from lab.intrinsics.mma import accumulate, c_places
from lab.intrinsics.tma import ROW_BYTES, SWIZZLE_BYTES, swizzle

WARPGROUP = 128
BOX_BYTES = 64 * ROW_BYTES  # 64 steps along k by 64 columns
_QUEUE = Queue("wgmma_wait", by_warp=True)
Product: TypeAlias = Callable[..., Any]
for_a_warpgroup = partial(instruction, cc=(9, 0), is_exclusive=True, team=WARPGROUP)


def _descriptor(name: str, operand: int, along_k: bool) -> str:
    """An address with its layout: the swizzle, and the strides between groups and boxes."""
    leading_bytes = 16 if along_k else BOX_BYTES
    low, high = leading_bytes >> 4 << 16, 1 << 30 | SWIZZLE_BYTES >> 4
    return f"shr.u32 t, ${operand}, 4; add.u32 t, t, {low}; mov.b64 {name}, {{t, {high}}};"


def make_wgmma(dtype: Any, a_transposed: bool = False, b_transposed: bool = False) -> Product:
    """`wgmma_float16` or `wgmma_bfloat16`, or their like for operands that lie the other way.

    A transposed a lies as b usually does, with a row for each step along k. A transposed b lies as
    a usually does, in one box whose rows run along k. Call this outside the kernel.
    """
    if np.dtype(dtype) not in dt.HALVES:
        raise TypeError(f"wgmma multiplies float16 or bfloat16, not {np.dtype(dtype)}")
    return _wgmma(np.dtype(dtype), bool(a_transposed), bool(b_transposed))


@cache
def _wgmma(dtype: DType, a_transposed: bool, b_transposed: bool) -> Product:
    name = f"wgmma_{dtype}" + "_at" * a_transposed + "_bt" * b_transposed
    kind = "f16" if dtype == dt.FLOAT16 else "bf16"
    a_along_k, b_along_k = not a_transposed, b_transposed

    def ptx(count: int) -> str:
        totals = ",".join(f"${n}" for n in range(count))
        return (
            f"{{.reg .pred p; .reg .b32 t; .reg .b64 a, b; setp.ne.b32 p, ${count + 2}, 0; "
            f"{_descriptor('a', count, a_along_k)} {_descriptor('b', count + 1, b_along_k)} "
            f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{kind}.{kind} "
            f"{{{totals}}}, a, b, p, 1, 1, {not a_along_k:d}, {not b_along_k:d};}}"
        )

    def meaning(machine: Machine, totals: Any, a: Any, b: Any, keep: np.ndarray) -> None:
        t = np.arange(len(keep)) % WARPGROUP

        def matrix(place: Any, along_k: bool, length: int) -> np.ndarray:
            """As [warpgroup, row of a or column of b, k]. A thread reads 16 bytes of each 64."""
            parts = []
            for first in range(0, length, 64):
                if along_k:
                    offsets = np.minimum(first + t // 2, length - 1) * ROW_BYTES + t % 2 * 16
                else:
                    piece = np.minimum(t % 8, (length - first) // 8 - 1)
                    offsets = first // 64 * BOX_BYTES + t // 8 * ROW_BYTES + piece * 16
                read = machine.read_async(_QUEUE, place, swizzle(place.addresses + offsets), 16)
                part = (
                    read.view(dtype).astype(float).reshape(-1, *(64, 16)[:: 1 if along_k else -1])
                )
                parts.append(part if along_k else part.swapaxes(1, 2))
            return np.hstack(parts)[:, :length]

        def update(old: np.ndarray) -> np.ndarray:
            count = old.shape[1]
            left, right = matrix(a, a_along_k, 64), matrix(b, b_along_k, 2 * count)
            by_warp = (left @ right.swapaxes(1, 2)).reshape(-1, 16, 2 * count)
            kept = np.where(keep[:, None] != 0, old, np.float32(0))
            return accumulate(by_warp[:, *c_places(count)].reshape(old.shape), kept)

        machine.totals(_QUEUE, totals, keep, update)

    meaning.__name__ = meaning.__qualname__ = name
    meaning.__doc__ = f"""`{name}(totals, n // 2, shared, a_index, shared, b_index, keep)`.

    Starts totals = a @ b, plus the old totals if `keep`, for n = 8, 16, ... 256. a is 64 x 16,
    in a box whose rows run along k. b is 16 x n, in boxes of 64 x 64 that follow each other.
    """
    operands = Operand.TOTALS, Operand.SHARED, Operand.SHARED, dt.UINT32
    return for_a_warpgroup(ptx, *operands, flops=lambda count: 32 * count)(meaning)


wgmma_float16, wgmma_bfloat16 = make_wgmma(dt.FLOAT16), make_wgmma(dt.BFLOAT16)
# All are made now: the simulator learns of instructions once, and pasted kernels import them.
for _made in starmap(_wgmma, product(dt.HALVES, (False, True), (False, True))):
    globals()[_made.__name__] = _made


@for_a_warpgroup("wgmma.fence.sync.aligned;")
def wgmma_fence(machine: Machine) -> None:
    """`wgmma_fence()`: hand the totals' registers to the tensor cores, before a batch."""
    machine.fence("totals")


@for_a_warpgroup("wgmma.commit_group.sync.aligned;")
def wgmma_commit(machine: Machine) -> None:
    """`wgmma_commit()`: close a batch."""
    machine.commit(_QUEUE)


@for_a_warpgroup("wgmma.wait_group.sync.aligned $0;", Operand.CONSTANT)
def wgmma_wait(machine: Machine, pending: int) -> None:
    """`wgmma_wait(n)`: wait until all but the last n batches are done with shared memory."""
    machine.wait(_QUEUE, pending)


@for_a_warpgroup("wgmma.wait_group.sync.aligned 0;", Operand.TOTALS)
def wgmma_finish(machine: Machine, totals: Any) -> None:
    """`wgmma_finish(totals, n // 2)`: wait for every batch. Only then may the totals be read."""
    machine.wait(_QUEUE, 0)
