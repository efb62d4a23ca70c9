"""The tensor memory accelerator: one thread has a whole box of an array copied."""

from typing import Any, NamedTuple

import numpy as np

from lab.base import dtypes as dt
from lab.intrinsics.instruction import Machine, Operand, Queue, Registers, instruction

ROW_BYTES = 128
SWIZZLE_BYTES = 8 * ROW_BYTES  # the pattern repeats, so a box must start at a multiple of this
_HOPPER = (9, 0)
_CORNER = Registers(dt.INT32, 3)
_READS = Queue("tma_store_wait")
_WRITES = Queue("")  # only the end of the launch waits for these


class TensorMap(NamedTuple):
    """A kernel argument that describes boxes of `rows` x 128 bytes in a 3-d array.

    The last axis is contiguous, other strides are multiples of 16 bytes, and `rows` is a multiple
    of 8 up to 256. Past the array's edges, loads give zeros and stores do nothing.
    """

    array: Any
    rows: int


def layout_problem(shape: Any, strides: Any, itemsize: int, address: int, rows: int) -> str | None:
    if len(shape) != 3 or not all(shape):
        return f"a tensor map needs a non-empty 3-d array, not one of shape {tuple(shape)}"
    if rows % 8 or not 8 <= rows <= 256:
        return f"a box has 8, 16, ... 256 rows, not {rows}"
    steps = [step for n, step in zip(shape[:2], strides, strict=False) if n > 1]
    if strides[2] != itemsize or any(value % 16 or value < 0 for value in (address, *steps)):
        return "a tensor map needs contiguous rows that start at multiples of 16 bytes"
    return None


def swizzle(address: Any) -> Any:
    """Where a byte of a box lies in shared memory: row r's 16-byte pieces are XORed with r % 8."""
    return address ^ (address >> 3 & 0x70)


@instruction(
    "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
    " [$0], [$1, {$4, $3, $2}], [$5];",
    Operand.SHARED,
    Operand.TENSOR_MAP,
    _CORNER,
    Operand.SHARED,
    cc=_HOPPER,
)
def tma_load(machine: Machine, target: Any, tensor: Any, corner: Any, barrier: Any) -> None:
    """`tma_load(shared, index, tensor_map, (batch, row, column), barriers, index)`.

    The box's bytes count toward the barrier as they arrive.
    """
    barriers = machine.barriers(barrier)
    box = machine.read_box(barriers, tensor, corner)
    machine.write_async(barriers, target, box[:, swizzle(np.arange(box.shape[1]))])


@instruction(
    "{.reg .b16 m; cvt.u16.u32 m, $6;"
    " cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
    ".multicast::cluster [$0], [$1, {$4, $3, $2}], [$5], m;}",
    Operand.SHARED,
    Operand.TENSOR_MAP,
    _CORNER,
    Operand.SHARED,
    dt.UINT32,
    cc=_HOPPER,
)
def tma_load_multicast(
    machine: Machine, target: Any, tensor: Any, corner: Any, barrier: Any, mask: Any
) -> None:
    """`tma_load_multicast(shared, index, tensor_map, corner, barriers, index, mask)`.

    Reads the box once, for each block of the cluster whose rank's bit is set in `mask`. In each it
    lands at the same place, and counts toward that block's own barrier.
    """
    box = machine.read_box(machine.barriers(barrier), tensor, corner)
    machine.multicast(barrier, target, box[:, swizzle(np.arange(box.shape[1]))], mask)


@instruction("prefetch.tensormap [$0];", Operand.TENSOR_MAP, cc=_HOPPER)
def tma_prefetch_map(machine: Machine, tensor: Any) -> None:
    """`tma_prefetch_map(tensor_map)`: fetch the descriptor now, so that its first use need not."""


@instruction(
    "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [$0, {$3, $2, $1}], [$4];"
    " cp.async.bulk.commit_group;",
    Operand.TENSOR_MAP,
    _CORNER,
    Operand.SHARED,
    cc=_HOPPER,
)
def tma_store(machine: Machine, tensor: Any, corner: Any, source: Any) -> None:
    """`tma_store(tensor_map, (batch, row, column), shared, index)`, after `fence_async()`."""
    box = machine.read_async(_READS, source, source.addresses, machine.box_bytes(tensor))
    machine.write_box(_WRITES, tensor, corner, box[:, swizzle(np.arange(box.shape[1]))])
    machine.commit(_READS)


@instruction("cp.async.bulk.wait_group.read $0;", Operand.CONSTANT, cc=_HOPPER)
def tma_store_wait(machine: Machine, pending: int) -> None:
    """`tma_store_wait(n)`: wait until all but this thread's last n stores have read their boxes."""
    machine.wait(_READS, pending)


@instruction("fence.proxy.async.shared::cta;", cc=_HOPPER)
def fence_async(machine: Machine) -> None:
    """`fence_async()`: let `tma_store` and `wgmma` see what this thread stored in shared memory."""
    machine.fence("shared")
