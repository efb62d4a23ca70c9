"""Shared, local and constant arrays, and loads and stores with cache hints."""

from lab.sim.errors import Refusal
from lab.sim.frontend.emitter import Emitter, Value
from lab.sim.frontend.library import conversions, indexing
from lab.sim.frontend.library.overloads import literal_integer, mismatch
from lab.sim.frontend.registry import rule
from lab.sim.ir.opcodes import Declaration, Op, Space
from lab.sim.ir.types import NONE, Array


def _declare(
    e: Emitter, space: Space, shape: Value, dtype: Value, alignment: Value | None
) -> Value:
    what = f"the shape of a {space} array"
    try:
        extents = tuple(literal_integer(part, what) for part in e.spread(shape))
    except Refusal as reason:
        advice = ". For a size chosen at launch, declare shape 0 and pass the bytes to the launch"
        raise Refusal(f"{reason}{advice if space == 'shared' else ''}") from None
    is_dynamic = space == "shared" and extents == (0,)
    if not is_dynamic and min(extents, default=0) <= 0:
        raise Refusal(f"{what} must be positive, not {extents}")
    element = conversions.dtype_argument(dtype)
    boundary = 16 if is_dynamic else element.alignment
    if alignment and alignment.type != NONE:
        boundary = literal_integer(alignment, "an alignment")
        if boundary < 8 or boundary & (boundary - 1):
            raise Refusal(f"an alignment must be a power of two from 8 up, not {boundary}")
    declaration = Declaration(space, element, () if is_dynamic else extents, boundary)
    return e.op(Op.DECLARE, Array(element, len(extents)), attribute=declaration)


@rule("cuda.shared.array", "cuda.shared_array")
def shared_array(e: Emitter, shape: Value, dtype: Value, alignment: Value | None = None) -> Value:
    return _declare(e, "shared", shape, dtype, alignment)


@rule("cuda.local.array", "cuda.local_array")
def local_array(e: Emitter, shape: Value, dtype: Value, alignment: Value | None = None) -> Value:
    return _declare(e, "local", shape, dtype, alignment)


@rule("cuda.const.array_like")
def constant_array(e: Emitter, ndarray: Value) -> Value:
    if not (isinstance(ndarray.type, Array) and ndarray.type.readonly):
        what = "cuda.const.array_like, which copies an array from outside the kernel,"
        raise mismatch(what, ndarray)
    e.op(Op.CHECK_CONSTANT_SIZE, NONE, ndarray)
    return ndarray


# The simulator has no caches, so the hints change nothing.
rule(*(f"cuda.ld{hint}" for hint in ("ca", "cg", "cs", "lu", "cv")))(indexing.get_item)
rule(*(f"cuda.st{hint}" for hint in ("cg", "cs", "wb", "wt")))(indexing.set_item)
