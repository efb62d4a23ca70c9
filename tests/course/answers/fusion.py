"""Answers to the exercises on fusion and attention. `basics.py` explains the tables."""

REPAIRS = {}

TILES = "range(0, 64 * (cuda.blockIdx.x + 1), 32)"
MISTAKES = [
    ("add_and_norm", "output", "np.float32(width)", "np.float32(256)"),
    ("add_and_norm", "output", " + np.float32(1e-5)", ""),
    ("add_and_norm", "widened-to-float64", "np.float32(1e-5)", "1e-5"),
    (
        "add_and_norm",
        "global_load_bytes",
        "(mine[k] - mean) * scale",
        "(summed[row, i] - mean) * scale",
    ),
    (
        "add_and_norm",
        "output",
        *("(mine[k] - mean) * (mine[k] - mean)", "mine[k] * mine[k]"),
        *("(squares) / np.float32(width)", "(squares) / np.float32(width) - mean * mean"),
    ),
    ("log_sum_exp", "output", "total * math.exp(best - new)", "total"),
    ("log_sum_exp", "output", "total * math.exp(best - common)", "total"),
    ("log_sum_exp", "output", "np.float32(-math.inf)", "np.float32(0)"),
    ("log_sum_exp", "output", "max(best, score)", "score"),
    (
        "log_sum_exp",
        "global_load_requests",
        "    for i in range(lane",
        "    for score in x[row, lane::32]: best = max(best, score)\n    for i in range(lane",
    ),
    ("causal_attention", "tensor_core_flops", TILES, "range(0, len(k), 32)"),
    ("causal_attention", "output", "% 2 > row", "% 2 >= row"),
    ("causal_attention", "output", "scores[n, e] = -math.inf", "scores[n, e] = 0"),
    ("causal_attention", "output", "mixed[n, e] *= shrink", "pass"),
    ("causal_attention", "shared-race", "mixed, m)\n        cuda.syncthreads()", "mixed, m)"),
]

ALTERNATIVES = [
    ("add_and_norm", "unrolled(8)", "range(-(-width // 32))"),
    (
        "add_and_norm",
        *("cuda.local.array(8,", "cuda.shared.array(256,"),
        *("mine[k]", "mine[32 * k + lane]"),
    ),
    ("log_sum_exp", "np.float32(-math.inf)", "x[row, 0]"),
    (
        "log_sum_exp",  # it rescales only when it must
        "best, total = new, total * math.exp(best - new) + math.exp(score - new)",
        "if new > best: best, total = new, total * math.exp(best - new)\n"
        "        total += math.exp(score - best)",
    ),
    ("causal_attention", "scores[n, e] = -math.inf", "scores[n, e] = -1e30"),
    (
        "causal_attention",  # the longest blocks start first
        "cuda.blockIdx.x",
        "(cuda.gridDim.x - 1 - cuda.blockIdx.x)",
    ),
    (
        "causal_attention",  # a warp also skips the tiles that only the others need
        "        for n in unrolled(4):  # mixed",
        "        for n in range(4 * (start <= row)):  # mixed",
    ),
]

SERIAL = {
    "add_and_norm": """
for row in EACH(len(x)):
    n, mean, squares = x.shape[1], np.float64(0), np.float64(0)
    for i in range(n): summed[row, i] = x[row, i] + residual[row, i]; mean += summed[row, i]
    mean /= n
    for i in range(n): squares += (summed[row, i] - mean) ** 2
    scale = 1 / math.sqrt(squares / n + 1e-5)
    for i in range(n): out[row, i] = (summed[row, i] - mean) * scale * gain[i] + bias[i]""",
    "log_sum_exp": """
for row in EACH(len(x)):
    best, total = np.float32(-math.inf), np.float32(0)
    for score in x[row]:
        new = max(best, score)
        best, total = new, total * math.exp(best - new) + math.exp(score - new)
    out[row] = best + math.log(total)""",
    "causal_attention": """
for row in EACH(len(q)):
    best, total = np.float32(-math.inf), np.float32(0)
    query, mixed = cuda.local.array(32, np.float32), cuda.local.array(32, np.float32)
    for d in range(32): query[d], mixed[d] = q[row, d], 0
    for j in range(row + 1):
        score = np.float32(0)
        for d in range(32): score += query[d] * np.float32(k[j, d])
        score /= np.float32(math.sqrt(32))
        new = max(best, score)
        shrink, power = math.exp(best - new), math.exp(score - new)
        best, total = new, total * shrink + power
        for d in range(32): mixed[d] = mixed[d] * shrink + power * np.float32(v[j, d])
    for d in range(32): out[row, d] = mixed[d] / total""",
}
