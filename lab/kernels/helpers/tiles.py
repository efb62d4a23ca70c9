"""Matmul tiles that have names, such as "128x256", and which of them is the default."""

from math import prod

from lab.base.hardware import ceil_div
from lab.kernels.matmul import Matmul
from lab.kernels.rung import Parameter

SPLITS = (1, 2, 4, 8, 16, 32, 64, 128)
_SHORTEST_SPLIT = 256


def tile_shape(tile: str) -> tuple[int, int]:
    rows, columns = tile.split("x")
    return int(rows), int(columns)


def tile_and_split(
    speeds: dict[str, float], resident: dict[str, int], split_steps: int
) -> dict[str, Parameter]:
    """Parameters that default to what finishes first.

    `speeds` are relative to the rung's best tile, once a multiprocessor has `resident` blocks.
    Large tiles are faster, but can leave multiprocessors idle. Splitting k makes more tiles, but
    adding up each part takes as long as `split_steps` steps along k.
    """

    def best(problem: Matmul) -> tuple[str, int]:
        def duration(choice: tuple[str, int]) -> float:
            tile, split = choice
            rows, columns = tile_shape(tile)
            blocks = ceil_div(prod(problem.grid(rows, columns)) * split, problem.multiprocessors)
            idle = max(resident.get(tile, 1) - blocks, 0) / 4
            steps = problem.k / split + (split_steps if split > 1 else 0)
            return (blocks + idle) * rows * columns * steps / speeds[tile]

        most = problem.k // _SHORTEST_SPLIT if problem.batch == 1 else 1
        splits = [split for split in SPLITS if split <= max(most, 1)]
        return min(((tile, split) for split in splits for tile in speeds), key=duration)

    tile = Parameter(tuple(speeds), lambda p: best(p)[0], "a tile must fit a block's registers")
    split = Parameter(SPLITS, lambda p: best(p)[1], "k is cut into a power of two of parts")
    return {"tile": tile, "split": split}


def square_if(cramped: bool, tile: str) -> dict[str, str]:
    """Where a wide tile does not fit, "128x256" runs as "128x128"."""
    return {"tile": "{0}x{0}".format(*tile_shape(tile))} if cramped else {}
