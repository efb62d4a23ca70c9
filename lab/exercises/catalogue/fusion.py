"""The fused kernels of a transformer."""

import numpy as np

from lab.base.hardware import ceil_div
from lab.exercises.assignment import Case
from lab.exercises.budgets import Budget
from lab.exercises.catalogue.inputs import Rng, whole
from lab.exercises.grader import Exercise


def _add_and_norm(rng: Rng, rows: int, width: int, mean: int) -> Case:
    x, residual = rng.normal(mean, 1, (2, rows, width)).astype(np.float32)
    gain, bias, summed = whole(rng, width), whole(rng, width), x + residual
    centred = summed - summed.mean(axis=1, keepdims=True, dtype=float)
    standard = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5)
    return Case(
        rows,
        32,
        [x, residual, gain, bias],
        {"summed": summed, "out": (standard * gain + bias).astype(np.float32)},
        tolerance={"out": 1e-3 * abs(gain) * (1 + abs(standard))},
        budget={"global_load_bytes": 4 * x.nbytes, "global_store_bytes": 2 * x.nbytes},
    )


ADD_AND_NORM = Exercise(
    "add_and_norm",
    "Set `summed = x + residual`, and `out` to its layer norm, in one pass. One warp takes a row.",
    _add_and_norm,
    [(3, 256, 0), (5, 70, 500), (2, 1, 3)],
    hints=[
        "Start from `layer_norm`, with a `count` of 8, and guard each element by `i < width`.",
        "Store the sum as you load it, and keep it in `mine` too.",
        "An element past the end adds nothing to the mean. It must add nothing to `squares`.",
    ],
    forbid=["widened-to-float64"],
)


def _log_sum_exp(rng: Rng, rows: int, n: int, mean: int, spread: int) -> Case:
    x = rng.normal(mean, spread, (rows, n)).astype(np.float32)
    expected = np.logaddexp.reduce(x.astype(float), axis=1).astype(np.float32)
    requests = rows * (ceil_div(n, 32) + 1)  # one to spare, for a first value to start from
    budget = {"shared_requests": 0, "global_load_requests": requests}
    return Case(rows, 32, [x], expected, tolerance=1e-3, budget=budget)


LOG_SUM_EXP = Exercise(
    "log_sum_exp",
    "Set `out[row] = log(sum(exp(x[row])))`, and load each score once. One warp takes a row.",
    _log_sum_exp,
    [(4, 64, 0, 2), (2, 300, 1000, 2), (3, 70, 0, 500), (5, 3, -1000, 2)],
    hints=[
        "Each lane runs `online` over every 32nd score. The answer is `best + log(total)`.",
        "Find the warp's best first. Rescale each lane's total to that, and then add them up.",
        "A lane with no score has a best of minus infinity. Never subtract that from itself.",
    ],
    forbid=["widened-to-float64"],
)


def _causal_attention(rng: Rng, n: int, spread: int) -> Case:
    q, k, v = (rng.normal(0, size, (n, 32)).astype(np.float16) for size in (spread, spread, 1))
    scores = q.astype(float) @ k.T.astype(float) / np.sqrt(32)
    scores[np.triu_indices(n, 1)] = -np.inf
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    expected = (powers / powers.sum(axis=1, keepdims=True) @ v).astype(np.float32)
    keys = sum(range(64, n + 1, 64))  # that the blocks need between them
    budget: Budget = {
        "tensor_core_flops": (2 * 32 * n * n, 4 * 32 * 64 * keys),
        "global_load_bytes": q.nbytes + 2 * 64 * keys,
    }
    return Case(n // 64, 128, [q, k, v], expected, tolerance=5e-3, budget=budget)


CAUSAL_ATTENTION = Exercise(
    "causal_attention",
    "Attend from each query to the keys up to its own, on tensor cores. Skip the masked tiles.",
    _causal_attention,
    [(64, 1), (128, 8)],
    hints=[
        "The block's last query is `64 * cuda.blockIdx.x + 63`. End the loop over the tiles there.",
        "Mask before `soften`, so that the maximum ignores it. Which score has a power of zero?",
        "`scores[n, e]` is of the key `start + 8 * n + pair + e % 2` and the query "
        "`row + 8 * (e // 2)`. If the key is later, set it to `-math.inf`.",
    ],
)
