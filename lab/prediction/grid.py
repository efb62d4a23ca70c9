"""Chooses the blocks that stand for a grid."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from lab.base.hardware import WARP_SIZE, round_up
from lab.sim.runtime.launch import Dim3, LaunchState

# Multiples of these spread evenly over a cube, and fall in with no pattern of a kernel's.
SCATTER = 0.6180339887498949, 0.7548776662466927, 0.5698402909980532


@dataclass(frozen=True)
class Blocks:
    """The sampled blocks of a launch. Each stands for `weights` of the grid's."""

    grid: Dim3
    block: Dim3
    shared_bytes: int
    numbers: np.ndarray
    weights: np.ndarray
    cluster: int = 1  # blocks in each; a sample has whole ones

    def as_clusters(self) -> "Blocks":
        """The same sample, with each cluster taken as one block."""
        size, (x, y, z) = self.cluster, self.grid
        numbers, weights = self.numbers[::size] // size, self.weights[::size]
        return replace(self, grid=(x // size, y, z), numbers=numbers, weights=weights, cluster=1)

    @property
    def threads(self) -> int:
        return prod(self.block)

    @property
    def positions(self) -> tuple[np.ndarray, ...]:
        return np.unravel_index(self.numbers, self.grid, order="F")

    def neighbours(self, axis: int) -> list[tuple[int, int]]:
        """The pairs in the sample that lie side by side along an axis of the grid."""
        rows, step = {int(n): row for row, n in enumerate(self.numbers)}, prod(self.grid[:axis])
        has_next = self.positions[axis] + 1 < self.grid[axis]
        return [
            (row, rows[n + step]) for n, row in rows.items() if has_next[row] and n + step in rows
        ]

    def register(self, name: str, axis: int) -> Any:
        """`cuda.threadIdx.x` and its kin, with a row for each block and whole warps in a row."""
        thread = np.arange(round_up(self.threads, WARP_SIZE))[None]
        own = thread // prod(self.block[:axis]) % self.block[axis]
        first, width = self.positions[axis][:, None], np.int64(self.block[axis])
        return {
            "threadIdx": own,
            "blockIdx": first,
            "rank": first % self.cluster,
            "blockDim": width,
            "gridDim": np.int64(self.grid[axis]),
            "grid": first * width + own if name == "grid" else None,
            "gridsize": width * self.grid[axis],
            "shared bytes": np.int64(self.shared_bytes),
            "laneid": thread % WARP_SIZE,
        }.get(name, (1 << thread % WARP_SIZE) - 1)


def choose(launch: LaunchState, wanted: int, in_pairs: bool) -> Blocks:
    """About `wanted` blocks. In pairs they have neighbours, to show what those share."""
    size, (x, y, z) = launch.program.cluster, launch.grid
    clusters, weights = _spread((x // size, y, z), max(wanted // size, 2), in_pairs)
    numbers = (size * clusters[:, None] + np.arange(size)).ravel()
    return Blocks(
        launch.grid, launch.block, launch.shared_bytes, numbers, weights.repeat(size), size
    )


def _spread(grid: Dim3, wanted: int, in_pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    total = prod(grid)
    if total <= wanted + 2:
        return np.arange(total), np.ones(total)
    axes = [axis for axis in range(3) if grid[axis] > 1]
    count, chosen = max(wanted // (1 + len(axes)), 2) if in_pairs else wanted, set()
    for n in range(count):
        fractions = [(n + 0.5) * step % 1 for step in SCATTER]
        fractions[axes[-1]] = (n + 0.25 + fractions[2] / 2) / count
        number = sum(int(fractions[axis] * grid[axis]) * prod(grid[:axis]) for axis in axes)
        chosen.add(number)
        for axis in axes if in_pairs else ():
            step = prod(grid[:axis])
            chosen.add(number + (step if number // step % grid[axis] + 1 < grid[axis] else -step))
    # The first and the last block often have tasks of their own, so they stand for no others.
    numbers = np.array(sorted(chosen | {0, total - 1}))
    weights = np.full(len(numbers), (total - 2) / (len(numbers) - 2))
    weights[[0, -1]] = 1
    return numbers, weights
