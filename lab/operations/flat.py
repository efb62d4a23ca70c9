"""Hands a view to a kernel as flat memory, for the rungs that take strides as they are."""

from lab.base.views import View
from lab.intrinsics.vectors import VECTOR_BYTES


def flat_memory(view: View) -> tuple[View, int, tuple[int, ...]]:
    """All that a view spans, from an aligned address on; and its start and strides, in elements."""
    size = view.dtype.itemsize
    if not view.size:
        return view.laid_out((0,), (size,)), 0, (0,) * view.ndim
    reach = [(n - 1) * step for n, step in zip(view.shape, view.strides, strict=True)]
    before = -sum(min(r, 0) for r in reach)
    before += (view.address - before) % VECTOR_BYTES
    length = (before + sum(max(r, 0) for r in reach)) // size + 1
    flat = View(view.memory, view.dtype, (length,), (size,), view.offset - before)
    return flat, before // size, tuple(step // size for step in view.strides)
