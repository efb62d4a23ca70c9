"""A wave: the blocks that are simulated together, and how values are laid out over their threads.

A value is a NumPy scalar if all threads share it. Otherwise it is an array that broadcasts to
`Wave.shape`, which is (block z, y, x, thread z, y, x) without the axes of length one.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np

from lab.base.hardware import WARP_SIZE, ceil_div, round_up
from lab.base.views import dense_strides
from lab.sim.ir.opcodes import Declaration
from lab.sim.runtime.launch import Dim3, LaunchState
from lab.sim.runtime.memory import Buffer, Origin

LANES = np.arange(WARP_SIZE, dtype=np.uint32)
LANE_BITS = np.uint32(1) << LANES


def lane_bits(flags: np.ndarray) -> np.ndarray:
    """Pack a last axis of 32 flags into one uint32."""
    return np.packbits(flags, axis=-1, bitorder="little").view("<u4")


def flattened(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """One entry a thread."""
    value = np.asarray(value)
    if value.shape == shape:
        return value.ravel()
    full = np.empty(shape, value.dtype)
    full[...] = value
    return full.ravel()


@lru_cache(maxsize=4)
def _counting(first: int, count: int) -> np.ndarray:
    """Kept, since fresh memory costs more than a small kernel. Values never change in place."""
    return np.arange(first, first + count)


def boxes(grid: Dim3, most_blocks: int, cluster: int) -> Iterator[tuple[Dim3, Dim3]]:
    """Cut the grid into (corner, extent) boxes of consecutive blocks, in whole clusters."""
    steps, room, grid = [], most_blocks // cluster, (grid[0] // cluster, *grid[1:])
    for length in grid:
        steps.append(ceil_div(length, ceil_div(length, max(room, 1))))
        room //= length
    for z, y in product(range(0, grid[2], steps[2]), range(0, grid[1], steps[1])):
        for x in range(0, grid[0], steps[0]):
            ends = zip(steps, grid, (x, y, z), strict=True)
            nx, ny, nz = (min(step, length - start) for step, length, start in ends)
            yield (x * cluster, y, z), (nx * cluster, ny, nz)


class Lineup:
    """The threads that a value has entries for. `thread_ids` has their launch-wide numbers."""

    thread_ids: np.ndarray  # their bits are (block, warp, lane)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, prod(shape)
        self.spreads: dict[Any, Any] = {}  # recent subscripts, kept by `access.reach`
        self._copies: dict[tuple[Buffer, int], Any] = {}

    def take(self, value: Any) -> Any:
        """A value of the whole wave, as a value of these threads."""
        return value

    def copies(self, buffer: Buffer, unit: int) -> Any:
        """Where each thread's copy of a shared or local buffer starts, in units of `unit` bytes."""
        if (starts := self._copies.get((buffer, unit))) is None:
            starts = self._copies[buffer, unit] = self.take(buffer.base) // unit
        return starts


class Wave(Lineup):
    def __init__(self, launch: LaunchState, corner: Dim3, extent: Dim3) -> None:
        self.launch = launch
        self._corner = corner
        self._lengths = (*extent[::-1], *launch.block[::-1])
        super().__init__(tuple(length for length in self._lengths if length > 1))
        self.block_axes = sum(length > 1 for length in extent)
        self.blocks = prod(extent)
        self.block_size = prod(launch.block)
        gx, gy, _ = launch.grid
        self.first_block = corner[0] + gx * (corner[1] + gy * corner[2])
        # Counts that tell a waiting loop whether there is anything new.
        self.signals = 0  # atomics that changed memory, and work on mbarriers
        self.stores = 0
        self.strays = 0  # accesses out of bounds
        self.queues: dict[Any, Any] = {}  # see asynchrony.py
        self.mbarriers: dict[Buffer, Any] = {}
        self.cluster_arrivals: Any = np.int32(0)  # how often each thread has; see clusters.py
        self.cluster_waits: Any = np.int32(0)
        self._registers: dict[tuple[str, int], Any] = {}
        self.origins: dict[Any, Origin] = {}
        self._dynamic: Buffer | None = None

    def _along(self, axis: int, start: int) -> Any:
        if self._lengths[axis] == 1:
            return np.int32(start)
        shape = [n if a == axis else 1 for a, n in enumerate(self._lengths) if n > 1]
        return np.arange(start, start + self._lengths[axis], dtype=np.int32).reshape(shape)

    def register(self, name: str, axis: int) -> Any:
        """`cuda.threadIdx.x` and its kin."""
        if (value := self._registers.get((name, axis))) is None:
            value = self._registers[name, axis] = self._compute_register(name, axis)
        return value

    def _compute_register(self, name: str, axis: int) -> Any:
        blocks, threads = self.launch.grid[axis], self.launch.block[axis]
        match name:
            case "threadIdx":
                return self._along(5 - axis, 0)
            case "blockIdx":
                return self._along(2 - axis, self._corner[axis])
            case "blockDim" | "gridDim":
                return np.int32(threads if name == "blockDim" else blocks)
            case "grid" if self._lengths[2] * self._lengths[5] == self.size > 1 and not axis:
                return _counting(self._corner[0] * threads, self.size).reshape(self.shape)
            case "grid":
                first = self.register("blockIdx", axis) * np.int64(threads)
                return first + self.register("threadIdx", axis).astype(np.int64)
            case "rank":
                return self.register("blockIdx", 0) % np.int32(self.launch.program.cluster)
            case "gridsize":
                return np.int64(blocks * threads)
        shape = (1,) * self.block_axes + self.shape[self.block_axes :]
        lane = np.arange(self.block_size, dtype=np.int32).reshape(shape)[()] % np.int32(WARP_SIZE)
        return lane if name == "laneid" else LANE_BITS[lane] - np.uint32(1)

    @cached_property
    def thread_ids(self) -> np.ndarray:  # type: ignore[override]
        if self.block_size == 1 << self.launch.block_bits:
            return _counting(self.first_block * self.block_size, self.size)
        blocks = np.arange(self.first_block, self.first_block + self.blocks)
        return ((blocks[:, None] << self.launch.block_bits) + np.arange(self.block_size)).ravel()

    def per_block(self, values: np.ndarray) -> Any:
        """One value a block, as a value of the wave."""
        thread_axes = len(self.shape) - self.block_axes
        return values.reshape(self.shape[: self.block_axes] + (1,) * thread_axes)[()]

    def block_text(self, number: int) -> str:
        """For a block that is counted from the wave's first."""
        thread = self.launch.thread(self.first_block + int(number) << self.launch.block_bits)
        return str(thread).partition(" of ")[2]

    def by_cluster(self, value: Any) -> np.ndarray:
        return self.by_block(value).reshape(self.blocks // self.launch.program.cluster, -1)

    def by_block(self, value: Any) -> np.ndarray:
        return flattened(value, self.shape).reshape(self.blocks, self.block_size)

    def by_warp(self, value: Any) -> np.ndarray:
        """One row a warp. Lanes past the end of a block are zero."""
        rows = self.by_block(value)
        if missing := -self.block_size % WARP_SIZE:
            rows = np.concatenate([rows, np.zeros((self.blocks, missing), rows.dtype)], axis=1)
        return rows.reshape(-1, WARP_SIZE)

    def from_warps(self, rows: np.ndarray) -> Any:
        if rows.shape[1] == 1:
            rows = rows.repeat(WARP_SIZE, axis=1)
        return rows.reshape(self.blocks, -1)[:, : self.block_size].reshape(self.shape)[()]

    def declared(self, declaration: Declaration, name: str, depth: int) -> Origin:
        """The memory of a shared or local array. Each level of a recursion has its own locals."""
        key = declaration, depth if declaration.space == "local" else 0
        if key not in self.origins:
            itemsize = declaration.dtype.itemsize
            if shape := declaration.shape:
                buffer = self._allocate(declaration, declaration.nbytes)
            else:
                # Every dynamic shared array starts at the same address.
                nbytes = self.launch.shared_bytes
                buffer = self._dynamic = self._dynamic or self._allocate(declaration, nbytes)
                shape = (nbytes // itemsize,)
            layout = 0, shape, dense_strides(shape, itemsize), declaration.alignment
            self.origins[key] = Origin(name, buffer, declaration.dtype, *layout)
        return self.origins[key]

    def _allocate(self, declaration: Declaration, nbytes: int) -> Buffer:
        size = round_up(max(nbytes, 1), 16)
        if declaration.space == "shared":
            base = np.asarray(self.per_block(np.arange(self.blocks) * size))
        else:
            base = (np.arange(self.size) * size).reshape(self.shape)
        buffer = Buffer.fresh(declaration.space, size * base.size, base, self.launch.check)
        if buffer.unwritten:
            buffer.unwritten.raw.reshape(-1, size)[:, nbytes:] = 0
        return buffer


class Packed(Lineup):
    """A few of a wave's threads side by side, so that their work costs no more than they do."""

    def __init__(self, wave: Wave, positions: np.ndarray) -> None:
        super().__init__(positions.shape if len(positions) > 1 else ())
        self.positions = positions  # in the flattened wave, rising
        self.thread_ids = wave.thread_ids[positions]
        self._wave_shape = wave.shape
        self._taken: dict[int, Any] = {}  # the wave keeps these values, and so their ids

    def take(self, value: Any) -> Any:
        if value.ndim and id(value) not in self._taken:
            where = np.unravel_index(self.positions.reshape(self.shape), self._wave_shape)
            self._taken[id(value)] = np.broadcast_to(value, self._wave_shape)[where]
        return self._taken.get(id(value), value)
