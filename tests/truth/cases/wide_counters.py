"""Shared-memory wavefronts of 8- and 16-byte accesses, for many patterns of lanes."""

import numpy as np
from numba import cuda, float32

from lab.intrinsics import load_vector, store_vector

LANE = np.arange(32)
IDLE = -1
PATTERNS = {
    "consecutive": LANE,
    "broadcast": LANE * 0,
    "stride_two": LANE * 2,
    "stride_three": LANE * 3,
    "stride_eight": LANE * 8,
    "pairs": LANE // 2,
    "pairs_two_apart": LANE // 4 * 2 + LANE % 2,
    "quads": LANE // 4,
    "quarters": LANE // 8,
    "halves": LANE // 16,
    "repeats_of_four": LANE % 4,
    "repeats_of_eight": LANE % 8,
    "repeats_of_sixteen": LANE % 16,
    "pairs_in_conflict": LANE // 2 * 2,
    "quarters_in_conflict": LANE // 8 * 16,
    "pairs_in_first_half": np.where(LANE < 16, LANE // 2, LANE),
    "pairs_of_both_kinds": np.where(LANE < 16, LANE // 2, LANE // 4 * 2 + LANE % 2),
    "one_lane": np.where(LANE == 5, 3, IDLE),
    "first_quarter": np.where(LANE < 8, LANE, IDLE),
    "first_half": np.where(LANE < 16, LANE, IDLE),
    "even_lanes": np.where(LANE % 2 == 0, LANE // 2, IDLE),
    "ends": np.where((LANE < 4) | (LANE > 27), LANE, IDLE),
    "random": np.random.RandomState(0).randint(0, 256, 32),
    "random_few": np.random.RandomState(1).randint(0, 4, 32) * 8,
}


def _case(pattern, width, stores):
    def build():
        size = 256 * width

        @cuda.jit
        def load(x, where, out):
            s = cuda.shared.array(size, float32, alignment=16)
            t = cuda.threadIdx.x
            for i in range(t, size, 32):
                s[i] = x[i]
            cuda.syncthreads()
            at = where[t]
            if at >= 0:
                store_vector(out, t * width, load_vector(s, at * width, width))

        @cuda.jit
        def store(x, where, out):
            s = cuda.shared.array(size, float32, alignment=16)
            t = cuda.threadIdx.x
            at = where[t]
            if at >= 0:
                store_vector(s, at * width, load_vector(x, at * width, width))
            cuda.syncthreads()
            if at >= 0:
                out[t] = s[at * width]

        x = np.arange(size, dtype=np.float32)
        arguments = x, PATTERNS[pattern].astype(np.int32), np.zeros(32 * width, np.float32)
        return store if stores else load, 1, 32, 0, arguments

    return build


for _pattern in PATTERNS:
    for _width in (2, 4):
        for _verb in ("load", "store"):
            globals()[f"case_count_{_verb}_{4 * _width}_{_pattern}"] = _case(
                _pattern, _width, _verb == "store"
            )
