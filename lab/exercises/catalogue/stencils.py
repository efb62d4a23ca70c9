"""Convolutions and stencils: halos, two arrays, and coarsening."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lab.base.hardware import ceil_div
from lab.exercises.assignment import Case
from lab.exercises.catalogue.inputs import Rng, cover, whole
from lab.exercises.grader import Exercise


def _windows(image: np.ndarray, radius: int, ghost: float) -> np.ndarray:
    side = 2 * radius + 1
    return sliding_window_view(np.pad(image, radius, constant_values=ghost), (side, side))


def _patch_bytes(radius: int) -> int:
    return 4 * (16 + 2 * radius) ** 2


def _blur(rng: Rng, rows: int, columns: int) -> Case:
    image, grid = whole(rng, rows, columns), cover(rows, columns, 16)
    budget = {"global_load_bytes": grid[0] * grid[1] * _patch_bytes(1)}
    return Case(grid, (16, 16), [image], _windows(image, 1, 0).sum(axis=(2, 3)), budget=budget)


BLUR = Exercise(
    "blur",
    "Set each pixel to the sum of its 3 x 3 neighbourhood, from a shared patch. Ghost cells are 0.",
    _blur,
    [(16, 32), (19, 21), (1, 2)],
    hints=[
        "Four outputs of each tile are wrong. Which cells of the patch do only they read?",
        "The halo has four sides, and four corners.",
        "Let the threads stride over the whole patch: `for i in range(ty, 18, 16)`, and so for j.",
    ],
)


def _dilate(rng: Rng, rows: int, columns: int, radius: int) -> Case:
    image = rng.integers(-9000, 10, (rows, columns)).astype(np.float32)
    expected = _windows(image, radius, -np.inf).max(axis=(2, 3))
    grid, patch = cover(rows, columns, 16), _patch_bytes(radius)
    budget = {"global_load_bytes": grid[0] * grid[1] * patch}
    return Case(grid, (16, 16), [image, radius], expected, budget=budget, shared_bytes=patch)


DILATE = Exercise(
    "dilate",
    "Set each pixel to the largest within `radius` of it, from a patch in dynamic shared memory.",
    _dilate,
    [(16, 32, 1), (18, 19, 2), (2, 5, 9)],
    hints=[
        "Start from `tiled`. The patch is `span = 16 + 2 * radius` cells wide, and flat.",
        "A ghost cell must never be the largest, and zero can be.",
        "Fill `patch[i * span + j]`, with `-np.inf` for ghosts. Start the search from that too.",
    ],
)


def _plate(rng: Rng, rows: int, columns: int, steps: int) -> Case:
    start = whole(rng, rows, columns)
    u = start.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]) / 4
    spare, budget = np.full_like(u, np.nan), {"launches": steps + 3}
    return Case(None, None, [start, steps], u, scratch=[spare], budget=budget)


PLATE = Exercise(
    "plate",
    "Leave `u` in `out` after `steps` steps, in which inner cells become their neighbours' mean.",
    _plate,
    [(10, 35, 2), (5, 6, 5), (4, 3, 0)],
    hints=[
        "A cell needs its neighbours' old values. Read one array, write the other, and swap them.",
        "`relax` never writes the rim, so both arrays need a copy of it first.",
        "The last step must write `out`. If `steps` is odd, let the first step read `spare`.",
    ],
)


def _slopes(rng: Rng, rows: int, columns: int) -> Case:
    x, stretches = whole(rng, rows + 4, columns), ceil_div(rows, 16)
    expected = 8 * (x[3:-1] - x[1:-3]) - (x[4:] - x[:-4])
    budget = {"global_load_bytes": 4 * columns * (rows + 4 * stretches)}
    return Case((ceil_div(columns, 64), stretches), 64, [x], expected, budget=budget)


SLOPES = Exercise(
    "slopes",
    "March down 16 rows of a column with a five-point stencil, and load each reading once.",
    _slopes,
    [(16, 64), (21, 70), (1, 3)],
    hints=[
        "Of the five readings that one round spans, how many did the round before span too?",
        "Load four readings into variables before the loop, and only the fifth inside it.",
        "End each round by passing them down: `a, b, c, d = b, c, d, e`.",
    ],
)
