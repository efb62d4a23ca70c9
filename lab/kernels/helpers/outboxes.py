"""How a tile's totals get from the ring's warpgroups into c, partly during the next tile.

    totals --round--> parcel --stmatrix--> one of two outboxes --TMA--> c
                      registers            shared memory, 64 rows each

An outbox is slow to empty when all blocks send at once, and the tensor cores should not wait for
that. So rounded totals stay in a *parcel*, and 64 rows leave with each step along k.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import cuda

from lab import intrinsics as ptx
from lab.base import dtypes as dt
from lab.base.hardware import ceil_div, round_up
from lab.intrinsics import TensorMap, load_vector, store_vector, unrolled
from lab.kernels.helpers.numbers import DeviceFunction, Registers, device_function
from lab.kernels.matmul import Matrices
from lab.kernels.matmul.wgmma import BOX, Corner

STRIP = 16  # rows of c in one `stmatrix` of each warp, and in one box that TMA stores
WARPGROUP_BYTES = 2 * BOX * 2
# A parcel's label: where its first row belongs, from which row on c is this block's to store, how
# many strips are left, and which outbox is next.
BATCH, TOP, LEFT, OWN_TOP, STRIPS, OUTBOX = LABEL = range(6)
Parcel = tuple[Registers, Registers]  # pairs of rounded totals, and the label


class Sender(NamedTuple):
    store: DeviceFunction  # takes a tile's totals; one that starts below row `last` moved up to it
    send_some: DeviceFunction  # of what `store` has kept
    send_rest: DeviceFunction


def parcel_words(rows: int) -> int:
    return round_up(rows, 64) // 4


@cache
def make_sender(dtype: np.dtype, rows: int, first: int, keeps: bool) -> Sender:
    """The outboxes start at element `first`. Unless it `keeps` some, all rows leave at once."""
    pack = ptx.round_to_half2 if dtype == dt.FLOAT16 else ptx.round_to_bfloat2
    length, at_once = parcel_words(rows), 1 if keeps else ceil_div(rows, 64)

    @device_function
    def send(parcel: Parcel, c: TensorMap, warp: int) -> None:
        shared = cuda.shared.array(0, np.uint16, alignment=1024)
        words, label = parcel
        warpgroup, member, lane = warp >> 2, warp & 3, cuda.threadIdx.x & 31
        row = (lane & 7) + 8 * (lane >> 4)  # of the strip; each lane names 16 bytes of one
        piece = (2 * member + ((lane >> 3) & 1)) ^ (lane & 7)  # TMA wants them XORed with the row
        outbox = first + (2 * warpgroup + label[OUTBOX]) * BOX
        for strip in unrolled(4):
            index = outbox + 64 * (STRIP * strip + row) + 8 * piece
            ptx.store_matrices_transposed(shared, index, load_vector(words, 4 * strip, 4))
        ptx.fence_async()
        if lane == 0:
            ptx.tma_store_wait(0)
        ptx.sync_named(1 + warpgroup, 128)  # this outbox is full, and the other one is free
        top = np.int32(label[TOP] + STRIP * member)  # each warp sends a strip
        if (lane == 0) & (member < label[STRIPS]) & (top >= label[OWN_TOP]):
            at = label[BATCH], top, label[LEFT] + 64 * warpgroup
            ptx.tma_store(c, at, shared, outbox + 64 * STRIP * member)
        for i in unrolled(length):  # the rest moves up, since registers cannot be indexed
            words[i] = words[i + 16] if i + 16 < length else np.uint32(0)
        label[TOP] += 64
        label[STRIPS] -= 4
        label[OUTBOX] ^= 1

    @device_function
    def store(
        totals: Registers, parcel: Parcel, c: TensorMap, at: Corner, last: int, warp: int
    ) -> None:
        words, label = parcel
        label[BATCH], label[OWN_TOP], label[LEFT] = at
        label[TOP], label[STRIPS] = min(label[OWN_TOP], last), rows // STRIP
        for i in unrolled(length):
            words[i] = pack(totals[2 * i], totals[2 * i + 1]) if 4 * i < rows else np.uint32(0)
        for _ in unrolled(at_once):
            send(parcel, c, warp)

    @device_function
    def send_some(parcel: Parcel, c: TensorMap, warp: int) -> None:
        if keeps and parcel[1][STRIPS] > 0:
            send(parcel, c, warp)

    @device_function
    def send_rest(parcel: Parcel, c: TensorMap, warp: int) -> None:
        while keeps and parcel[1][STRIPS] > 0:
            send(parcel, c, warp)

    return Sender(store, send_some, send_rest)


@cache
def make_part_sender(rows: int) -> Sender:
    """For a part of k: its totals go into a float32 array as they are."""

    @device_function
    def store(
        totals: Registers, parcel: Parcel, c: Matrices, at: Corner, last: int, warp: int
    ) -> None:
        (batch, top, left), lane = at, cuda.threadIdx.x & 31
        for i in unrolled(rows // 2):
            row = min(top, last) + 8 * (i >> 2) + 2 * (lane & 3) + (i & 1)
            column = left + 16 * warp + (lane >> 2) + 4 * (i & 2)
            if top <= row < c.shape[1] and column < c.shape[2]:
                store_vector(c, (batch, row, column), (totals[i],))

    nothing = device_function(lambda parcel, c, warp: None)
    return Sender(store, nothing, nothing)
