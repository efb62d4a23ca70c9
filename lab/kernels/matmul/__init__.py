"""c[batch] = a[batch] @ b[batch]. Every kernel takes three 3-d arrays, with blockIdx.z the batch."""

from dataclasses import dataclass

from lab.hardware import ceil_div
from lab.kernels.rung import Ladder, Launch, Problem

LADDER = Ladder(__name__)


@dataclass(frozen=True, kw_only=True)
class Matmul(Problem):
    batch: int
    m: int
    k: int
    n: int
    flex32: bool = False


@dataclass(frozen=True)
class Tiling(Launch):
    """Operands are padded with zeros, until k is a multiple of `k_step` and n of `width`."""

    k_step: int = 1


def fullest_tile(problem: Matmul, speeds: dict[str, float]) -> str:
    """The tile that finishes first. Large ones are faster, but can leave multiprocessors idle."""

    def duration(tile: str) -> float:
        rows, columns = map(int, tile.split("x"))
        blocks = problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns)
        return ceil_div(blocks, problem.multiprocessors) * rows * columns / speeds[tile]

    return min(speeds, key=duration)
