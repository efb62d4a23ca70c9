"""Machine learning: turn each pair of a head's features by an angle that grows with position."""

import math

import numpy as np
from numba import cuda, float32
from timed_inputs import noise, up, zeros

SMALL = (6, 2, 16)


@cuda.jit(device=True)
def turn(x, token, head, pair, cosine, sine, out):
    a, b = x[token, head, 2 * pair], x[token, head, 2 * pair + 1]
    out[token, head, 2 * pair] = a * cosine - b * sine
    out[token, head, 2 * pair + 1] = a * sine + b * cosine


@cuda.jit
def textbook(x, out):
    pair, head, token = cuda.threadIdx.x, cuda.blockIdx.y, cuda.blockIdx.x
    angle = token / 10000.0 ** (2 * pair / x.shape[2])
    turn(x, token, head, pair, math.cos(angle), math.sin(angle), out)


@cuda.jit
def from_tables(x, cosines, sines, out):
    i, (_, heads, features) = cuda.grid(1), x.shape
    if 2 * i < x.size:
        rest, pair = divmod(i, features // 2)
        token, head = divmod(rest, heads)
        turn(x, token, head, pair, cosines[token, pair], sines[token, pair], out)


@cuda.jit
def all_heads(x, rates, out):
    pair, token = cuda.grid(2)
    if token < len(x):
        angle = float32(token) * rates[pair]
        cosine, sine = math.cos(angle), math.sin(angle)
        for head in range(x.shape[1]):
            turn(x, token, head, pair, cosine, sine, out)


def family_rotary(sizes=((128, 12, 64), (2048, 32, 128), (32768, 8, 128))):
    for tokens, heads, features in sizes:
        x, pairs = noise(tokens, heads, features), features // 2
        rates, out = np.float32(10000.0 ** (-np.arange(pairs) / pairs)), zeros(*x.shape)
        angles, size = np.float32(np.arange(tokens)[:, None] * rates), "x".join(map(str, x.shape))
        tables = x, np.cos(angles), np.sin(angles), out
        yield size, "Python floats", (textbook, (tokens, heads), pairs, 0, (x, out))
        yield size, "tables", (from_tables, up(x.size, 512), 256, 0, tables)
        yield size, "all heads", (all_heads, (1, up(tokens, 4)), (pairs, 4), 0, (x, rates, out))
