"""Answers to the exercises of notebooks 01 to 12."""

# What the starter of each repair is faulted for. The other starters are unfinished.
REPAIRS = {
    "differences": {"out-of-bounds", "negative-index", "output"},
    "maximum": {"output"},
    "fahrenheit": {"widened-to-float64"},
    "careful_sums": {"output"},
    "variances": {"output"},
    "softmax": {"output"},
    "negate": {"global_load_sectors", "global_store_sectors"},
    "halve": {"global_load_sectors", "global_store_sectors"},
    "transpose": {"bank_conflicts"},
    "two_by_two": {"global_load_bytes"},
    "racy_matmul": {"shared-race"},
    "reverse_blocks": {"divergent-barrier"},
    "running_sums": {"shared-race"},
    "histogram": {"global-race", "output"},
    "block_sums": {"divergent_branches", "shared_requests"},
    "polynomial": {"flops", "global_store_bytes", "global_store_requests"},
}

BARRIER = "cuda.syncthreads()"
OWN_TURN = "for i in range({}.size):\n        if i != cuda.grid(1): continue"
# (exercise, a kind of failure that must be reported, text of the solution, its replacement, ...)
MISTAKES = [
    ("add_vectors", "out-of-bounds", "i < out.size", "True"),
    ("add_vectors", "out-of-bounds", "i < out.size", "i <= out.size"),
    ("add_vectors", "output", "cuda.grid(1)", "cuda.threadIdx.x"),
    ("add_vectors", "output", "out[i] =", "out[i] +="),
    ("add_vectors", "input", "out[i] = a[i] + b[i]", "a[i] += b[i]; out[i] = a[i]"),
    ("add_vectors", "sharing", "if i < out.size:", "for i in range(min(i + 1, out.size)):"),
    ("add_vectors", "sharing", "if i < out.size:", "for i in range(i, out.size, 32):"),
    ("add_vectors", "sharing", "if i < out.size:", OWN_TURN.format("out")),
    ("histogram", "sharing", "if i < digits.size:", OWN_TURN.format("digits")),
    (
        "running_sums",
        "sharing",
        *(
            "(1, 2, 4, 8, 16, 32)",
            "range(1, 64)",
            "sums[t - stride] if t >= stride",
            "sums[t - 1] if t",
        ),
        *("sums[t] += earlier", "if t == stride: sums[t] += earlier"),
    ),
    ("times_table", "output", "column, row =", "row, column ="),
    ("times_table", "out-of-bounds", " and column < out.shape[1]", ""),
    ("square_all", "output", "cuda.gridsize(1)", "x.size"),
    ("square_all", "global_store_bytes", "cuda.gridsize(1)", "cuda.blockDim.x"),
    ("square_all", "global_store_bytes", "cuda.grid(1), x.size, cuda.gridsize(1)", "x.size"),
    ("differences", "negative-index", " if i > 0 else x[i]", ""),
    ("differences", "output", "if i < x.size", "if 0 < i < x.size"),
    ("maximum", "output", " or math.isnan(a[i])", ""),
    ("maximum", "output", "math.isnan(a[i])", "a[i] == math.nan"),
    ("within", "output", "a[i] == b[i] or ", ""),
    ("within", "output", "abs(a[i] - b[i]) <= tolerance", "not abs(a[i] - b[i]) > tolerance"),
    ("within", "output", "<= tolerance", "< tolerance"),
    ("fahrenheit", "widened-to-float64", "np.float32(32)", "32"),
    ("fahrenheit", "widened-to-float64", "np.float32(1.8)", "1.8"),
    ("careful_sums", "output", "x[row, i] + lost", "x[row, i] - lost"),
    ("careful_sums", "widened-to-float64", "np.float32(0)", "0.0"),
    ("variances", "output", "squares / np.float32(n)", "squares / np.float32(n - 1)"),
    ("softmax", "output", "x[row, 0], np", "np.float32(0), np"),
    ("softmax", "output", "max(largest, x[row, i])", "np.float32(88)"),
    ("negate", "out-of-bounds", " and column < x.shape[1]", ""),
    ("negate", "output", "-x[row, column]", "-x[column, row]"),
    ("halve", "global_load_sectors", "cuda.gridsize(1)", "cuda.blockDim.x"),
    ("wide_copy", "out-of-bounds", "start + 4 <= x.size", "start < x.size"),
    ("wide_copy", "output", "range(start, x.size)", "range(0)"),
    ("wide_copy", "misaligned-access", "4 * cuda.grid(1)", "cuda.grid(1)"),
    (
        "wide_copy",
        "global_load_requests",
        "start + 4 <= x.size",
        "False",
        "x.size)",
        "min(start + 4, x.size))",
    ),
    ("transpose", "bank_conflicts", "(32, 33)", "(33, 32)"),
    ("transpose", "bank_conflicts", "(32, 33)", "(32, 34)"),
    ("transpose", "shared-race", BARRIER, "pass"),
    ("transpose", "global_load_sectors", "= tile[tx, ty]", "= x[top + tx, left + ty]"),
    ("window_sums", "uninitialized-read", "t < 8", "t < 7"),
    ("window_sums", "out-of-bounds", " and i + 64 < x.size", ""),
    ("window_sums", "shared-race", BARRIER, "pass"),
    ("window_sums", "global_load_bytes", "stretch[t + j]", "x[i + j]"),
    ("row_products", "shared-race", f"{BARRIER}\n    if", "pass\n    if"),
    ("row_products", "output", "b_tile[x, k]", "b_tile[k, x]"),
    (
        "row_products",
        "global_load_sectors",
        "b_tile[y, x] = b[b_row, start + x] if b_row < n and start + x < depth",
        "b_tile[x, y] = b[column, start + y] if column < n and start + y < depth",
    ),
    ("two_by_two", "out-of-bounds", "row + 1 < m,", "True,"),
    ("two_by_two", "output", "c01 += a0 * b1", "c01 += a1 * b0"),
    ("warp_matmul", "output", "(right,), totals)", "(right,), (zero, zero, zero, zero))"),
    ("warp_matmul", "output", "(upper, lower)", "(lower, upper)"),
    ("warp_matmul", "output", "8 * cuda.blockIdx.x", "0"),
    ("racy_matmul", "shared-race", f"    {BARRIER}  #", f"{BARRIER}  #"),
    ("racy_matmul", "shared-race", f"{BARRIER}  #", "cuda.syncwarp()  #"),
    ("racy_matmul", "shared-race", f"{BARRIER}\n", "pass\n"),
    ("reverse_blocks", "shared-race", BARRIER, "pass"),
    ("reverse_blocks", "divergent-barrier", BARRIER, f"    {BARRIER}"),
    ("reverse_blocks", "uninitialized-read", "length - 1 - t", "63 - t"),
    ("running_sums", "shared-race", f"{BARRIER}  # everyone has read", "#"),
    ("running_sums", "shared-race", f"{BARRIER}  # everyone has written", "#"),
    (
        "histogram",
        "global-race",
        "cuda.atomic.add(out, digits[i], 1)",
        "cuda.threadfence(); out[digits[i]] += 1",
    ),
    ("histogram", "out-of-bounds", "i < digits.size", "True"),
    (
        "block_sums",
        "bank_conflicts",
        *("64, 32, 16, 8, 4, 2, 1", "1, 2, 4, 8, 16, 32, 64"),
        *("t < stride", "2 * stride * t < 128"),
        *("[t] += partial[t + stride]", "[2 * stride * t] += partial[2 * stride * t + stride]"),
    ),
    ("block_sums", "shared-race", f"        {BARRIER}", ""),
    (
        "block_sums",
        "uninitialized-read",
        "partial[t] = x[i] if i < x.size else np.float32(0)",
        "if i < x.size: partial[t] = x[i]",
    ),
    ("row_maxima", "output", "-math.inf", "0"),
    ("row_maxima", "output", "(16, 8,", "(8,"),
    ("row_maxima", "global_load_requests", "lane, x.shape[1], 32", "x.shape[1]"),
    ("dot", "global-race", "cuda.atomic.add(out, 0, partial[0])", "out[0] += partial[0]"),
    ("dot", "atomics", "t == 0", "True", "0, partial[0]", "0, total"),
    ("dot", "output", "cuda.gridsize(1)", "a.size"),
    ("polynomial", "output", "- 1, -1, -1)", "- 1, 0, -1)"),
    ("polynomial", "global_store_bytes", "        out[i] = total", "            out[i] = total"),
]

STRIDED = "range(cuda.grid(1), x.size, cuda.gridsize(1))"
FLAT = "x, y = cuda.grid(2); row, column = divmod(y * cuda.gridsize(2)[0] + x, out.shape[1])"
PRIVATISED = """\
    counts = cuda.shared.array(10, np.int32)
    if cuda.threadIdx.x < 10:
        counts[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    if i < digits.size:
        cuda.atomic.add(counts, digits[i], 1)
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for digit in range(10):
            cuda.atomic.add(out, digit, counts[digit])"""
# Other right answers, which a budget or a check must not turn away.
ALTERNATIVES = [
    (
        "careful_sums",
        "np.float32(0)",
        "np.float64(0)",
        "x[row, i] + lost",
        "x[row, i]",
        "term - (new - total)",
        "0",
    ),
    (
        "transpose",
        "(32, 33)",
        "(32, 32)",
        "tile[ty, tx]",
        "tile[ty, tx ^ ty]",
        "tile[tx, ty]",
        "tile[tx, ty ^ tx]",
    ),
    ("row_products", "(16, 17)", "(16, 16)"),
    ("row_maxima", "shfl_down_sync", "shfl_xor_sync"),
    ("row_maxima", "np.float32(-math.inf)", "x[row, 0]"),
    ("running_sums", "sums[t] += earlier", "if t >= stride: sums[t] += earlier"),
    ("halve", "/ np.float32(2)", "* 0.5"),
    ("wide_copy", "start + 4 <= x.size", "start + 4 < x.size"),
    (
        "polynomial",
        *("value, total = x[i],", "power, total = np.float32(1),"),
        *("coefficients.size - 1, -1, -1", "coefficients.size"),
        *("total * value + coefficients[k]", "total + power * coefficients[k]; power *= x[i]"),
    ),
    ("add_vectors", "if i < out.size:", "for i in range(i, out.size, cuda.gridsize(1)):"),
    ("add_vectors", "if i < out.size:", "for i in range(4 * i, min(4 * i + 4, out.size)):"),
    ("add_vectors", "cuda.grid(1)", "min(cuda.grid(1), out.size - 1)"),
    ("add_vectors", "cuda.grid(1)", "cuda.blockIdx.x + cuda.gridDim.x * cuda.threadIdx.x"),
    ("times_table", "column, row = cuda.grid(2)", FLAT),
    ("square_all", STRIDED, "range(x.size - 1 - cuda.grid(1), -1, -cuda.gridsize(1))"),
    (
        "square_all",
        f"for i in {STRIDED}",
        "each = -(-x.size // cuda.gridsize(1))\n"
        "    for i in range(each * cuda.grid(1), min(each * (cuda.grid(1) + 1), x.size))",
    ),
    ("differences", "if i < x.size:", "for i in range(2 * i, min(2 * i + 2, x.size)):"),
    ("maximum", "if i < out.size:", "for i in range(i, out.size, cuda.gridsize(1)):"),
    ("within", "cuda.grid(1)", "cuda.gridsize(1) - 1 - cuda.grid(1)"),
    ("fahrenheit", "if i < out.size:", "for i in range(3 * i, min(3 * i + 3, out.size)):"),
    ("variances", "if row < x.shape[0]:", "for row in range(row, len(x), cuda.gridsize(1)):"),
    (
        "softmax",
        "total += math.exp(x[row, i] - largest)",
        "out[row, i] = math.exp(x[row, i] - largest); total += out[row, i]",
        *("= math.exp(x[row, i] - largest) / total", "/= total"),
    ),
    ("negate", "-x[row, column]", "x[row, column] * np.float32(-1)"),
    (
        "window_sums",
        "if t < 8 and i + 64 < x.size:\n        stretch[t + 64] = x[i + 64]",
        "for j in range(64, min(72, x.size - i) if t == 0 else 0):\n        stretch[j] = x[i + j]",
    ),
    ("two_by_two", "range(a.shape[1])", "range(a.shape[1] - 1, -1, -1)"),
    ("warp_matmul", "range(pair, a.shape[1], 8)", "range(a.shape[1] - 8 + pair, -1, -8)"),
    (
        "racy_matmul",
        *(f"        {BARRIER}  #", "#"),
        *("        a_tile[y, x] =", f"        {BARRIER}\n        a_tile[y, x] ="),
    ),
    ("reverse_blocks", "stretch[length - 1 - t]", "x[i - t + length - 1 - t]"),
    ("histogram", "if i < digits.size:", "for i in range(4 * i, min(4 * i + 4, digits.size)):"),
    (
        "histogram",
        "    if i < digits.size:\n        cuda.atomic.add(out, digits[i], 1)",
        PRIVATISED,
    ),
    (
        "histogram",
        "cuda.atomic.add(out, digits[i], 1)",
        "for d in range(10):\n            if digits[i] == d: cuda.atomic.add(out, d, 1)",
    ),
    ("differences", "if i < x.size:", "out[0] = x[0]\n    if 0 < i < x.size:"),
    ("block_sums", "if t == 0:", "if True:"),
    ("row_maxima", "shfl_down_sync", "shfl_xor_sync", "lane == 0", "True"),
    (
        "dot",
        *("for stride in (64, 32, 16, 8, 4, 2, 1)", "for stride in range(1, 128 * (t == 0))"),
        *("if t < stride", "if True", f"        {BARRIER}\n", ""),
    ),
]


MATMUL = """
for row in EACH(out.shape[0]):
    for column in range(out.shape[1]):
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += np.float32(a[row, k]) * np.float32(b[k, column])
        out[row, column] = total"""
ROWS = "for row in EACH(x.shape[0]):\n    n = x.shape[1]\n    "
# The body of each answer as it would be written for a CPU. The rounds of `EACH(n)` are independent.
SERIAL = {
    "add_vectors": "for i in EACH(out.size): out[i] = a[i] + b[i]",
    "times_table": "for i in EACH(out.size): r, c = divmod(i, b.size); out[r, c] = a[r] * b[c]",
    "square_all": "for i in EACH(x.size): out[i] = x[i] * x[i]",
    "differences": "for i in EACH(x.size): out[i] = x[i] - x[i - 1] if i else x[i]",
    "maximum": "for i in EACH(a.size): out[i] = a[i] if a[i] > b[i] or a[i] != a[i] else b[i]",
    "within": "for i in EACH(a.size): out[i] = a[i] == b[i] or abs(a[i] - b[i]) <= tolerance",
    "fahrenheit": "for i in EACH(out.size): out[i] = np.float32(1.8) * celsius[i] + np.float32(32)",
    "careful_sums": f"""{ROWS}total = np.float64(0)
    for i in range(n): total += x[row, i]
    out[row] = total""",
    "variances": f"""{ROWS}mean = squares = np.float64(0)
    for i in range(n): mean += x[row, i] / n
    for i in range(n): squares += (x[row, i] - mean) ** 2
    out[row] = squares / n""",
    "softmax": f"""{ROWS}total = np.float64(0)
    for i in range(n): total += math.exp(x[row, i] - x[row, 0])
    for i in range(n): out[row, i] = math.exp(x[row, i] - x[row, 0]) / total""",
    "negate": "for i in EACH(x.size): r, c = divmod(i, x.shape[1]); out[r, c] = -x[r, c]",
    "halve": "for i in EACH(x.size): out[i] = x[i] / np.float32(2)",
    "wide_copy": "for i in EACH(x.size): out[i] = x[i]",
    "transpose": "for i in EACH(x.size): r, c = divmod(i, x.shape[1]); out[c, r] = x[r, c]",
    "window_sums": """
for i in EACH(out.size):
    total = np.float32(0)
    for j in range(9): total += x[i + j]
    out[i] = total""",
    "row_products": MATMUL.replace("b[k, column]", "b[column, k]"),
    "two_by_two": MATMUL,
    "warp_matmul": MATMUL,
    "racy_matmul": MATMUL,
    "reverse_blocks": """
for i in EACH(x.size):
    first = i - i % 64
    out[i] = x[min(first + 64, x.size) - 1 - i % 64]""",
    "running_sums": """
for stretch in EACH((x.size + 63) // 64):
    total = np.float32(0)
    for i in range(64 * stretch, min(64 * stretch + 64, x.size)): total += x[i]; out[i] = total""",
    "histogram": """
for digit in EACH(10):
    count = 0
    for i in range(digits.size): count += digits[i] == digit
    out[digit] = count""",
    "block_sums": """
for block in EACH(out.size):
    total = np.float32(0)
    for i in range(128 * block, min(128 * block + 128, x.size)): total += x[i]
    out[block] = total""",
    "row_maxima": f"""{ROWS}best = x[row, 0]
    for i in range(n): best = max(best, x[row, i])
    out[row] = best""",
    "dot": """
for _ in EACH(1):
    total = np.float32(0)
    for i in range(a.size): total += a[i] * b[i]
    out[0] = total""",
    "polynomial": """
for i in EACH(x.size):
    total = np.float32(0)
    for k in range(coefficients.size - 1, -1, -1): total = total * x[i] + coefficients[k]
    out[i] = total""",
}
