"""Answers to the exercises on convolution and stencils. `basics.py` explains the tables."""

REPAIRS = {
    "blur": {"uninitialized-read", "output"},
    "plate": {"global-race"},
    "slopes": {"global_load_bytes"},
}

BARRIER = "cuda.syncthreads()"
MISTAKES = [
    ("blur", "shared-race", BARRIER, "pass"),
    ("blur", "output", "0 <= row < height", "row < height"),
    ("blur", "uninitialized-read", "range(tx, 18, 16)", "range(tx, 17, 16)"),
    (
        "blur",
        "global_load_bytes",
        "patch[ty + i, tx + j]",
        "image[top + ty, left + tx] if i == j == 1 and top + ty < height and left + tx < width "
        "else patch[ty + i, tx + j]",
    ),
    ("dilate", "output", "else ghost", "else np.float32(0)"),
    ("dilate", "output", "best = ghost", "best = np.float32(0)"),
    ("dilate", "uninitialized-read", "range(ty, span, 16)", "range(ty, min(span, 32), 16)"),
    ("plate", "output", "(spare, out) if steps % 2 else (out, spare)", "out, spare"),
    ("plate", "output", "copy_plate[grid, (32, 8)](u, spare)", "pass"),
    ("plate", "input", "(spare, out) if steps % 2 else (out, spare)", "u, out"),
    (
        "plate",
        "launches",
        *("(spare, out) if steps % 2 else (out, spare)", "out, spare"),
        *("old, new = new, old", "copy_plate[grid, (32, 8)](new, old)"),
    ),
    ("slopes", "output", "a, b, c, d = b, c, d, e", "d = e; c = d; b = c; a = b"),
    ("slopes", "out-of-bounds", "min(first + 16, out.shape[0])", "first + 16"),
    ("slopes", "global_load_bytes", "(e - a)", "(e - x[row, column])"),
]

ALTERNATIVES = [
    (
        "blur",
        *("for i in range(ty, 18, 16)", "for cell in range(16 * ty + tx, 18 * 18, 256)"),
        *("for j in range(tx, 18, 16)", "for i, j in ((cell // 18, cell % 18),)"),
    ),
    (
        "dilate",  # a ghost may repeat the nearest pixel
        "image[row, column] if is_inside else ghost",
        "image[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]",
    ),
    (
        "plate",
        *("(spare, out) if steps % 2 else (out, spare)", "u, out if steps % 2 else spare"),
        *("old, new = new, old", "old, new = new, spare if new is out else out"),
    ),
    (
        "plate",
        *("copy_plate[grid, (32, 8)](u, spare)", "spare = cuda.device_array_like(u); spare[:] = u"),
        *("[1] // 32)", "[1] // 8)", "(32, 8)", "(8, 8)"),
    ),
    (
        "slopes",
        "a, b = x[first, column], x[first + 1, column]",
        "kept = cuda.local.array(20, np.float32)",
        "c, d = x[first + 2, column], x[first + 3, column]",
        "for k in range(min(20, len(x) - first)): kept[k] = x[first + k, column]",
        "e = x[row + 4, column]",
        "k = row - first; a, b, d, e = kept[k], kept[k + 1], kept[k + 3], kept[k + 4]",
        *("a, b, c, d = b, c, d, e", "pass"),
    ),
]

WINDOW = """
for k in EACH(out.size):
    y, x = divmod(k, out.shape[1])
    value = {first}
    for row in range(max(y - {radius}, 0), min(y + {radius} + 1, out.shape[0])):
        for column in range(max(x - {radius}, 0), min(x + {radius} + 1, out.shape[1])):
            value = {combined}
    out[y, x] = value"""
SERIAL = {
    "blur": WINDOW.format(first="np.float32(0)", radius=1, combined="value + image[row, column]"),
    "dilate": WINDOW.format(
        first="image[y, x]", radius="radius", combined="max(value, image[row, column])"
    ),
    "plate": """
for _ in EACH(1):
    height, width = u.shape
    for y, x in np.ndindex(height, width): out[y, x] = u[y, x]
    for step in range(steps):
        for y, x in np.ndindex(height, width): spare[y, x] = out[y, x]
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                total = spare[y, x - 1] + spare[y, x + 1] + spare[y - 1, x] + spare[y + 1, x]
                out[y, x] = total / np.float32(4)""",
    "slopes": """
for k in EACH(out.size):
    r, c = divmod(k, out.shape[1])
    out[r, c] = np.float32(8) * (x[r + 3, c] - x[r + 1, c]) - (x[r + 4, c] - x[r, c])""",
}
