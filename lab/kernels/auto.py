"""Which rung `kernel="auto"` takes.

Each function names rungs for a problem, best first. The ladder takes the first one that has the
dtype, the architecture and the parameters that the caller gave. These are rules of thumb: on a
GPU they aim at speed, and on the simulator at a short wait, which favours simple kernels.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lab.base.dtypes import HALVES
from lab.kernels.helpers import ring_times

if TYPE_CHECKING:
    from lab.kernels.comparison import Comparison
    from lab.kernels.matmul import Matmul
    from lab.kernels.reduction import Reduction


def for_matmul(problem: "Matmul") -> Iterator[str]:
    m, k, n = problem.m, problem.k, problem.n
    outputs = problem.batch * m * n
    if problem.simulated:
        if k >= 96 and outputs <= min(4 * k, 2048):
            yield "dot"
    else:
        if k >= 256 and (outputs <= 256 or n <= 2):  # a thread an output would leave the GPU idle
            yield "dot"
        if k >= 16 and max(m, n) >= 32 and problem.dtype in HALVES:
            yield from _on_the_ring(problem)
        if min(m, k, n) >= 32:
            yield from ("persistent", "mma")
        if min(m, n) >= 48 and outputs * k >= 1 << 26:
            yield "warp"
        if min(m, k, n) >= 16:
            yield "tiled"
    yield "naive"


def _on_the_ring(problem: "Matmul") -> Iterator[str]:
    both = ring_times.best_multicast(problem), ring_times.best_split(problem)
    best = min(both, key=lambda estimate: estimate.microseconds)
    if 2 * best.blocks < problem.multiprocessors and best.microseconds > 40 and problem.batch == 1:
        yield "persistent"  # it can cut a very long k into more parts than a cluster has blocks
    yield best.rung


def for_comparison(problem: "Comparison") -> Iterator[str]:
    if not problem.simulated:
        if problem.packed and not any(problem.scalars):
            yield "vector"
        yield "patches" if problem.pitch >= 32 else "broadcast"
        if problem.packed:
            yield "vector"
    yield "scalar"


def for_reduction(problem: "Reduction") -> Iterator[str]:
    if not problem.simulated:
        yield "strips" if problem.columnar else "teams"
    if problem.rows > 1 and (problem.simulated or problem.columnar or problem.n <= 32):
        yield "columns"
    yield "vector"
