"""Text: the Levenshtein distance from one query to each word of a list."""

import numpy as np
from numba import cuda, int32, uint8, uint32
from timed_inputs import FULL, integers, up, zeros

SMALL = (24, 10)
ROW = 33  # The query has at most 32 letters.


@cuda.jit(device=True)
def distance(query, word, length, row):
    for j in range(query.size + 1):
        row[j] = j
    for i in range(length):
        letter, corner = word[i], row[0]
        row[0] = i + 1
        for j in range(query.size):
            best = min(row[j] + 1, row[j + 1] + 1, corner + (letter != query[j]))
            corner, row[j + 1] = row[j + 1], best
    return row[query.size]


@cuda.jit
def local_row(query, words, lengths, out):
    row, w = cuda.local.array(ROW, int32), cuda.grid(1)
    if w < out.size:
        out[w] = distance(query, words[w], lengths[w], row)


@cuda.jit
def shared_row(query, words, lengths, out):
    rows, w = cuda.shared.array((ROW, 128), uint8), cuda.grid(1)
    if w < out.size:
        out[w] = distance(query, words[w], lengths[w], rows[:, cuda.threadIdx.x])


@cuda.jit
def diagonals(query, words, lengths, out):
    w, j = cuda.grid(1) // 32, cuda.laneid
    letter, length = query[min(j, query.size - 1)], lengths[w]
    mine, corner = int32(j + 1), int32(j)
    for step in range(length + query.size - 1):
        i, left = step - j, cuda.shfl_up_sync(FULL, mine, 1)
        if j == 0:
            left = int32(i + 1)
        if 0 <= i < length:
            mine = int32(min(left + 1, mine + 1, corner + (words[w, i] != letter)))
            corner = left
    if j == query.size - 1:
        out[w] = mine


@cuda.jit
def myers(masks, width, words, lengths, out):
    w = cuda.grid(1)
    if w < out.size:
        plus, minus, score = uint32(FULL), uint32(0), width
        for i in range(lengths[w]):
            equal = masks[words[w, i]]
            down, across = equal | minus, uint32((((equal & plus) + plus) ^ plus) | equal)
            more, less = uint32(minus | ~(across | plus)), plus & across
            score += int32((more >> (width - 1)) & 1) - int32((less >> (width - 1)) & 1)
            more, less = uint32(more << 1 | 1), uint32(less << 1)
            plus, minus = uint32(less | ~(down | more)), uint32(more & down)
        out[w] = score


def family_edit_distance(sizes=((4000, 10), (300_000, 32), (2_000_000, 12))):
    for n, width in sizes:
        query, masks = integers(26, width, dtype=np.uint8, seed=2), zeros(26, dtype=np.uint32)
        np.bitwise_or.at(masks, query, np.uint32(1) << np.arange(width, dtype=np.uint32))
        lengths = 3 + integers(width - 2, n, seed=3)
        rest = integers(26, n, width, dtype=np.uint8), lengths, zeros(n, dtype=np.int32)
        size, grid = f"{n} of up to {width}", up(n, 128)
        yield size, "local row", (local_row, grid, 128, 0, (query, *rest))
        yield size, "shared row of bytes", (shared_row, grid, 128, 0, (query, *rest))
        yield size, "a warp a word", (diagonals, n // 8, 256, 0, (query, *rest))
        yield size, "bit-parallel", (myers, grid, 128, 0, (masks, width, *rest))
