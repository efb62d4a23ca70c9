"""c[batch] = a[batch] @ b[batch], where a is m x k, b is k x n and c is m x n.

One kernel serves every dtype: `number` is the type that sums are kept in, and
`multiply_add(x, y, total)` is x * y + total in that type. The fast rungs write `t >> 5` and
`t & 31` for t // 32 and t % 32, which Numba must compile to allow for a negative t.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd
from typing import Any, TypeAlias

import numpy as np

from lab.base.hardware import ceil_div
from lab.intrinsics.vectors import VECTOR_BYTES
from lab.kernels import auto
from lab.kernels.rung import Family, Launch, Parameter, Problem

LADDER = Family(__name__, auto.for_matmul)
Matrices: TypeAlias = np.ndarray  # a[batch, row, k], b[batch, k, column] or c[batch, row, column]
Matrix: TypeAlias = np.ndarray  # one of the batch
TILE = Parameter(range(1, 33), 16, "a block has tile x tile threads, and holds at most 1024")


@dataclass(frozen=True, kw_only=True)
class Matmul(Problem):
    batch: int
    m: int
    k: int
    n: int
    flex32: bool = False
    partial: bool = False  # c takes unrounded totals, for one part of a split along k
    a_transposed: bool = False  # its columns lie contiguous in memory, and not its rows
    b_transposed: bool = False
    a_alignment: int = VECTOR_BYTES  # those rows or columns start at multiples of so many bytes
    b_alignment: int = VECTOR_BYTES

    @property
    def is_aligned(self) -> bool:
        """Whether TMA and the widest loads can read both operands where they lie."""
        return min(self.a_alignment, self.b_alignment) == VECTOR_BYTES

    @property
    def widths(self) -> tuple[int, int]:
        """The most elements that one load of a and of b can take, in the contiguous direction."""
        size = self.dtype.itemsize
        a = gcd(self.a_alignment // size, self.m if self.a_transposed else self.k, 8)
        return a, gcd(self.b_alignment // size, self.k if self.b_transposed else self.n, 8)

    def grid(self, rows: int, columns: int) -> tuple[int, int, int]:
        """A block for each tile of c: x counts across, y down, and z through the batch."""
        return ceil_div(self.n, columns), ceil_div(self.m, rows), self.batch


@dataclass(frozen=True)
class Tiling(Launch):
    """Operands are padded with zeros, until k is a multiple of `k_step` and n of `width`.

    With `keeps_layout` only c is padded, and a transposed operand comes as it lies in memory:
    a as [batch, k, row], or b as [batch, column, k].
    """

    k_step: int = 1
    keeps_layout: bool = False
    alignment: int = 0  # bytes that the rows of a and b must start at, if `width` does not say
    b_alignment: int = 0  # likewise, if it pays to copy b into rows aligned beyond a vector
    whole_vectors: tuple[bool, bool] = False, False  # a's and b's rows are padded to such
    splits_itself: bool = False  # otherwise a `split` runs as a batch, which a second kernel adds
    parts: int = 1  # if more, the kernel's c has unrounded totals for each, [part * batch, m, n]
    # The lengths of two more arguments: room for unrounded totals, and `Call.tickets`.
    workspace: tuple[int, int] | None = None
    arguments: Callable[..., tuple[Any, ...]] = lambda *arrays: arrays


def tensor_core_depth(k: int) -> int:
    """Tensor cores cut terms and sums short where others round, which at most doubles the error."""
    return 2 * k + 16
