"""Which rung `kernel="auto"` takes.

Each function names rungs for a problem, best first. The ladder takes the first one that has the
dtype, the architecture and the parameters that the caller gave. These are rules of thumb: on a
GPU they aim at speed, and on the simulator at a short wait, which favours simple kernels.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lab.base.dtypes import HALVES
from lab.kernels.helpers import piece_times, ring_times, schedules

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
        matrix_k_contiguous = not problem.a_transposed if m >= n else problem.b_transposed
        matvec = "matvec" if matrix_k_contiguous else "matvec_t"
        on_hopper = problem.dtype in HALVES and problem.cc == (9, 0)
        # With more vectors than this, their arithmetic takes longer than the matrix takes to read.
        is_skinny = min(m, n) <= (2 if problem.dtype in HALVES else 8)
        if k >= 32 and is_skinny and not (on_hopper and _is_read_faster_by_tiles(problem)):
            yield matvec
        if k >= 16 and max(m, n) >= 32 and on_hopper:
            rules = ring_times.best_multicast, ring_times.best_split, piece_times.best
            yield min(best(problem) for best in rules).rung
        if min(m, k, n) >= 32:
            yield from ("persistent", "mma")
        if k >= 16 and m * n >= 512:
            yield "streamk" if schedules.best(problem).sharers else "sliced"
        if k >= 128 and min(m, n) < 32:
            yield matvec
        if min(m, n) >= 48 and outputs * k >= 1 << 26:
            yield "warp"
        if min(m, k, n) >= 16:
            yield "tiled"
    yield "naive"
    yield from ("persistent", "mma", "warp", "dot")  # for parameters that those do not have


def _is_read_faster_by_tiles(problem: "Matmul") -> bool:
    """On a large matrix, `matvec` falls behind with single halves, and with a second vector."""
    alignments = problem.a_alignment, problem.b_alignment
    matrix, vectors = alignments if problem.m >= problem.n else alignments[::-1]
    is_large = problem.k * max(problem.m, problem.n) >= 1 << 22
    return is_large and (matrix == 2 or (min(problem.m, problem.n) == 2 and vectors == 16))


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
