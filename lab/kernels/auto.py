"""Which rung `kernel="auto"` takes.

Each function names rungs for a problem, best first. The ladder takes the first one that has the
dtype, the architecture and the parameters that the caller gave. These are rules of thumb: on a
GPU they aim at speed, and on the simulator at a short wait, which favours simple kernels.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lab.base.dtypes import HALVES
from lab.kernels.helpers import piece_times, schedules, shallow_times
from lab.kernels.helpers.estimates import Pick
from lab.kernels.helpers.ring_times import best_multicast, best_split

if TYPE_CHECKING:
    from lab.kernels.comparison import Comparison
    from lab.kernels.matmul import Matmul
    from lab.kernels.reduction import Reduction


_MARGIN = 1.05  # by which `shallow` must win, since its rule of thumb is the least sure
_SHORT_K = 320  # up to here, a simple kernel can finish before a pipeline pays off


def for_matmul(problem: "Matmul") -> Iterator[str]:
    m, k, n = problem.m, problem.k, problem.n
    outputs = problem.batch * m * n
    if problem.simulated:
        if k >= 96 and outputs <= min(4 * k, 2048):
            yield "dot"
    else:
        along_k = not problem.a_transposed if m >= n else problem.b_transposed
        matvec = "matvec" if along_k else "matvec_t"
        if _suits_matvec(problem, along_k):
            yield matvec
        if _suits_shallow(problem):
            yield "shallow"
        if _is_on_hopper(problem) and (max(m, n) >= 32 or k >= 1024):
            yield _best_on_hopper(problem).rung
        if min(m, k, n) >= 32:
            yield from ("persistent", "mma")
        if m * n >= 512 or k >= 1024:
            yield "streamk" if schedules.best(problem).sharers else "sliced"
        if k >= 128 and min(m, n) < 32:
            yield matvec
        if min(m, n) >= 48 and outputs * k >= 1 << 26:
            yield "warp"
        if min(m, k, n) >= 16:
            yield "tiled"
    yield "naive"
    yield from ("persistent", "mma", "warp", "dot")  # for parameters that those do not have


def _is_on_hopper(problem: "Matmul") -> bool:
    return problem.dtype in HALVES and problem.cc == (9, 0)


def _best_on_hopper(problem: "Matmul") -> Pick:
    on_the_ring = min(best_multicast(problem), best_split(problem))
    if problem.is_aligned and problem.k > _SHORT_K:
        return on_the_ring  # TMA reads both where they lie, and has time to fill the ring
    return min(on_the_ring, piece_times.best(problem))


def _suits_matvec(problem: "Matmul", along_k: bool) -> bool:
    """Whether `matvec` or `matvec_t` is the fastest. `along_k` is how the matrix lies."""
    (few, lines), k = sorted((problem.m, problem.n)), problem.k
    alignments = problem.a_alignment, problem.b_alignment
    size, is_aligned = k * lines, problem.is_aligned
    tiles_are_fast = is_aligned and problem.dtype in HALVES
    is_tiny = few <= 4 and few * lines <= 96 and k >= 4096  # so a tile would be nearly empty
    if is_tiny and (along_k or few == 1 or not tiles_are_fast):
        return True
    if few > (2 if problem.dtype in HALVES else 8):  # their arithmetic outlasts the reading
        return False
    least_k = 320 // problem.dtype.itemsize
    if few == 1:
        least_k = 200 if not along_k else 120 if tiles_are_fast else 65
    if k < (least_k if lines >= 4096 else 32):  # lanes would stand idle
        return False
    if _is_on_hopper(problem):
        if is_aligned:  # so TMA reads both where they lie
            return size < 1 << 19 or (few == 1 and (along_k or size >= 1 << 25))
        return size < 1 << 26 or alignments[problem.m < problem.n] > 4
    if few > 4 and along_k and size >= 1 << 19 and problem.dtype.itemsize == 4:
        # It loads more of so many vectors than of the matrix, so those loads must be wide.
        return is_aligned and k >= 256 and problem.b_transposed and not problem.a_transposed
    return True


def _suits_shallow(problem: "Matmul") -> bool:
    few, k = min(problem.m, problem.n), problem.k
    if k > (_SHORT_K if few <= 64 else 32) or problem.m * problem.n < 512:
        return False
    time = shallow_times.best(problem).microseconds * _MARGIN
    if _is_on_hopper(problem):
        return time < _best_on_hopper(problem).microseconds
    if problem.dtype.itemsize == 4 and problem.cc >= (8, 0) and not (problem.flex32 and few >= 32):
        return time < schedules.microseconds(problem, schedules.best(problem))
    return min(few, k) < 32  # otherwise tiles are full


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
