"""Answers on histograms, sparse matrices and graphs. `basics.py` explains the tables."""

REPAIRS = {
    "buckets": {"global_atomics", "seconds"},
    "sparse_product": {"global_atomics"},
    "next_frontier": {"global-race"},
}

BARRIER = "cuda.syncthreads()"
MISTAKES = [
    ("buckets", "uninitialized-read", "own[bucket] = 0", "pass"),
    ("buckets", "output", "range(t, out.size, 128)", "range(t, min(out.size, 128), 128)"),
    ("buckets", "shared-race", f"{BARRIER}  # the copy", "#"),
    ("buckets", "shared-race", f"{BARRIER}  # everyone", "#"),
    ("buckets", "shared-race", "cuda.atomic.add(own, x[i] // width, 1)", "own[x[i] // width] += 1"),
    (
        "buckets",
        "global-race",
        "cuda.atomic.add(out, bucket, own[bucket])",
        "out[bucket] += own[bucket]",
    ),
    ("sparse_product", "output", " and is_same", ""),
    ("sparse_product", "output", "lane >= offset and ", ""),
    ("sparse_product", "output", " or lane == 31", ""),
    ("sparse_product", "global-race", "cuda.atomic.add(out, row, total)", "out[row] += total"),
    (
        "sparse_product",  # a row's last lane adds up the others' entries by itself
        "global_load_requests",
        *("total += earlier", "pass"),
        "        cuda.atomic.add",
        """        for j in range(k - lane, k):
            if rows[j] == row: total += values[j] * x[columns[j]]
        cuda.atomic.add""",
    ),
    ("next_frontier", "output", "cuda.atomic.cas(levels, w, -1, ", "cuda.atomic.exch(levels, w, "),
    ("next_frontier", "output", "== -1", "!= -1"),
    ("next_frontier", "output", "starts[v + 1], 32", "min(starts[v] + 32, starts[v + 1]), 32"),
    (
        "next_frontier",  # the race is cured, and the hub is not
        "global_load_requests",
        *("starts[v] + cuda.threadIdx.x, starts[v + 1], 32", "starts[v], starts[v + 1]"),
        *(
            "v = queue[cuda.blockIdx.x]",
            "if cuda.threadIdx.x: return\n    v = queue[cuda.blockIdx.x]",
        ),
    ),
]

ALTERNATIVES = [
    ("buckets", "cuda.atomic.add(out,", "if own[bucket]: cuda.atomic.add(out,"),
    (
        "buckets",  # each block takes a stretch
        "for i in range(cuda.grid(1), x.size, cuda.gridsize(1))",
        "share = -(-x.size // cuda.gridDim.x); first = share * cuda.blockIdx.x\n"
        "    for i in range(first + t, min(first + share, x.size), 128)",
    ),
    (
        "sparse_product",
        "cuda.shfl_up_sync(ALL, row, offset) == row",
        "offset <= k < values.size and rows[k - offset] == row",
    ),
    (
        "sparse_product",  # toward a row's first lane
        *("shfl_down_sync(ALL, row, 1)", "UP(ALL, row, 1)", "shfl_up_sync", "shfl_down_sync"),
        *("UP", "shfl_up_sync", "lane >= offset", "lane + offset < 32", "lane == 31", "lane == 0"),
    ),
    (
        "next_frontier",
        "for k in range(starts[v] + cuda.threadIdx.x, starts[v + 1], 32):",
        "k = starts[v] + cuda.laneid - 32\n    while k + 32 < starts[v + 1]:\n        k += 32",
    ),
    (
        "next_frontier",
        "following[cuda.atomic.add(size, 0, 1)] = w",
        "place = cuda.atomic.add(size, 0, 1); following[place] = neighbours[k]",
    ),
]

SERIAL = {
    "buckets": "for i in EACH(x.size): cuda.atomic.add(out, x[i] // width, 1)",
    "sparse_product": """
for k in EACH(values.size): cuda.atomic.add(out, rows[k], values[k] * x[columns[k]])""",
    "next_frontier": """
for i in EACH(queue.size):
    for w in neighbours[starts[queue[i]] : starts[queue[i] + 1]]:
        if cuda.atomic.cas(levels, w, -1, depth) == -1:
            following[cuda.atomic.add(size, 0, 1)] = w""",
}
