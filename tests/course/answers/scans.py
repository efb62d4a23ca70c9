"""Answers to the exercises on scans, compaction and sorting. `basics.py` explains the tables."""

REPAIRS = {"keep_positive": {"global_atomics"}}

BARRIER = "cuda.syncthreads()"
MISTAKES = [
    ("records", "output", "-np.inf", "0"),
    ("records", "output", "carry = cuda.shfl_sync(ALL, best, 31)", "pass"),
    ("records", "output", "shfl_up_sync", "shfl_down_sync"),
    (
        "records",
        "global_load_requests",
        "best = max(best, cuda.shfl_up_sync(ALL, best, offset))",
        "for j in range(start, min(i, n)): best = max(best, x[row, j])",
    ),
    ("fill_gaps", "output", "value == 0 and t >= stride", "t >= stride"),
    ("fill_gaps", "output", " and out[i] == 0", ""),
    ("fill_gaps", "output", "fill_blocks[1, 256](lasts, lasts, ", "(0, "),
    (
        "fill_gaps",  # each thread looks back by itself
        "global_load_bytes",
        *("fill_from_earlier[blocks, 256](lasts, out)", "fill_from_earlier[blocks, 256](x, out)"),
        "out[i] = lasts[cuda.blockIdx.x - 1]",
        "j = i\n        while j and lasts[j] == 0: j -= 1\n        out[i] = lasts[j]",
    ),
    ("keep_positive", "output", "value > 0", "value >= 0"),
    ("keep_positive", "output", "first[0] + ticket", "ticket"),
    ("keep_positive", "uninitialized-read", "kept[0] = 0", "pass"),
    ("keep_positive", "shared-race", f"{BARRIER}  # every ticket", "#"),
    ("keep_positive", "shared-race", f"{BARRIER}  # the block has", "#"),
    ("sort_blocks", "output", "shift in range(4)", "shift in range(3, -1, -1)"),
    ("sort_blocks", "output", "shift in range(4)", "shift in range(5)"),
    ("sort_blocks", "output", "zeros + before if", "255 - before if"),
    ("sort_blocks", "shared-race", f"{BARRIER}  # every key", "#"),
    (
        "sort_blocks",  # one thread sorts what all have loaded
        "active_lanes",
        "for shift in range(4):",
        f"""loaded, free = cuda.shared.array(256, np.int32), cuda.local.array(17, np.int32)
    loaded[t] = key
    {BARRIER}
    if t == 0:
        for digit in range(17): free[digit] = 0
        for each in loaded: free[(each & 15) + 1] += 1
        for digit in range(16): free[digit + 1] += free[digit]
        for each in loaded: moved[free[each & 15]] = each; free[each & 15] += 1
    {BARRIER}
    key = moved[t]
    for shift in range(0):""",
    ),
    (
        "sort_blocks",  # each key counts the keys that go before it
        "shared_requests",
        "for shift in range(4):",
        f"""moved[t], place = key, 0
    {BARRIER}
    for j in range(256): place += (moved[j] & 15) * 256 + j < (key & 15) * 256 + t
    {BARRIER}
    moved[place] = key
    {BARRIER}
    key = moved[t]
    for shift in range(0):""",
    ),
]

ALTERNATIVES = [
    ("records", "np.float32(-np.inf)", "x[row, 0]"),
    (
        "records",
        "best = max(best, cuda.shfl_up_sync(ALL, best, offset))",
        "other = cuda.shfl_up_sync(ALL, best, offset)\n"
        "            if lane >= offset and other > best: best = other",
    ),
    (
        "fill_gaps",  # the few totals are left to one thread
        *("fill_blocks[1, 256](lasts, lasts, ", "carry[1, 1](lasts, "),
        "def fill_gaps",
        """@cuda.jit
def carry(lasts, unused):
    for i in range(1, lasts.size):
        if lasts[i] == 0: lasts[i] = lasts[i - 1]
def fill_gaps""",
    ),
    ("fill_gaps", "256", "512", "255", "511", "64, 128)", "64, 128, 256)"),
    ("keep_positive", "first[0] + ticket", "first[0] + kept[0] - 1 - ticket"),
    (
        "keep_positive",  # one shared ticket for a warp
        "ticket = cuda.atomic.add(kept, 0, 1) if value > 0 else 0",
        """votes = cuda.ballot_sync(0xFFFFFFFF, value > 0)
    ticket = cuda.atomic.add(kept, 0, cuda.popc(votes)) if t % 32 == 0 else 0
    ticket = cuda.shfl_sync(0xFFFFFFFF, ticket, 0) + cuda.popc(votes & cuda.lanemask_lt())""",
    ),
    (
        "sort_blocks",  # with the doubling scan in place of ballots
        "        moved[zeros",
        f"""        sums = cuda.shared.array(256, np.int32)
        sums[t] = bit
        for stride in (1, 2, 4, 8, 16, 32, 64, 128):
            {BARRIER}
            earlier = sums[t - stride] if t >= stride else 0
            {BARRIER}
            sums[t] += earlier
        {BARRIER}
        before, zeros = sums[t] - bit, 256 - sums[255]
        moved[zeros""",
    ),
]

SERIAL = {
    "records": """
for row in EACH(len(x)):
    best = x[row, 0]
    for i in range(x.shape[1]): best = max(best, x[row, i]); out[row, i] = best""",
    "fill_gaps": """
for _ in EACH(1):
    last = np.float32(0)
    for i in range(x.size): last = x[i] or last; out[i] = last""",
    "keep_positive": """
for _ in EACH(1):
    kept = 0
    for value in x:
        if value > 0: out[kept] = value; kept += 1
    count[0] = kept""",
    "sort_blocks": """
for block in EACH(keys.size // 256):
    free = cuda.local.array(17, np.int32)
    for digit in range(17): free[digit] = 0
    for key in keys[256 * block : 256 * block + 256]: free[(key & 15) + 1] += 1
    for digit in range(16): free[digit + 1] += free[digit]
    for key in keys[256 * block : 256 * block + 256]:
        out[256 * block + free[key & 15]] = key; free[key & 15] += 1""",
}
