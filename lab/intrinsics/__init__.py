"""GPU instructions that Numba lacks. Each runs on a GPU and on the simulator."""

from ml_dtypes import bfloat16

from lab.intrinsics.loops import unrolled
from lab.intrinsics.scalar import add_half2, high_half, low_half, pack_half2
from lab.intrinsics.vectors import load_vector, store_vector

__all__ = [
    "add_half2",
    "bfloat16",
    "high_half",
    "load_vector",
    "low_half",
    "pack_half2",
    "store_vector",
    "unrolled",
]
