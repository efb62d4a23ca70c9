"""Draws matmul shapes by class, at sizes such as real models and data have."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

_WIDTHS = (512, 768, 1024, 1280, 1536, 2048, 2560, 3072, 3584, 4096, 5120, 6144, 8192)
_WIDE = (11008, 13824, 14336, 18944, 32000)  # of feed-forward layers and vocabularies
_TOKENS = (128, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 8192)
_FEW = (1, 1, 1, 2, 3, 4, 5, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64)
_MOST_TERMS = 1 << 37


class Shape(NamedTuple):
    batch: int
    m: int
    k: int
    n: int
    transposed: str = ""  # the operands that are the transposes of dense arrays: "a", "b" or "ab"


def _pick(rng: Generator, choices: tuple[int, ...]) -> int:
    return int(rng.choice(choices))


def _between(rng: Generator, low: int, high: int, step: int) -> int:
    """Evenly on a logarithmic scale."""
    return step * round(np.exp(rng.uniform(np.log(low), np.log(high))) / step)


def large_square(rng: Generator) -> Shape:
    side = _between(rng, 2048, 8192, 512)
    return Shape(1, side, side, side)


def batched(rng: Generator) -> Shape:
    """Attention's two products, or a stack of squares."""
    length, head = _pick(rng, (128, 256, 512, 1024, 2048)), _pick(rng, (64, 80, 96, 128))
    side = _pick(rng, (64, 128, 256, 384, 512, 1024))
    m, k, n = [(length, head, length), (length, length, head), (side, side, side)][rng.integers(3)]
    batch = _between(rng, 1 << 23, 1 << 26, 1) // (m * k + k * n + m * n)
    return Shape(max(batch // 4 * 4, 4), m, k, n)


def small(rng: Generator) -> Shape:
    m, k, n = (_between(rng, 128, 1536, _pick(rng, (32, 64, 128))) for _ in range(3))
    return Shape(1, m, m, m) if rng.random() < 0.5 else Shape(1, m, k, n)


def ragged_or_deep(rng: Generator) -> Shape:
    if rng.random() < 0.35:
        m, n = (_between(rng, 96, 1024, 32) for _ in range(2))
        return Shape(1, m, _between(rng, 8192, 65536, 8), n)
    step = _pick(rng, (1, 8, 8, 8))
    m, k, n = (_between(rng, 600, 5000, step) for _ in range(3))
    return Shape(1, m, k, n)


def transposed(rng: Generator) -> Shape:
    """A layer's `x @ w.T`, or its weights' gradient `x.T @ g`."""
    tokens, inputs, outputs = _pick(rng, _TOKENS), _pick(rng, _WIDTHS), _pick(rng, _WIDTHS + _WIDE)
    if tokens * inputs * outputs > _MOST_TERMS:
        return transposed(rng)
    if rng.random() < 0.6:
        return Shape(1, tokens, inputs, outputs, "b")
    return Shape(1, inputs, tokens, outputs, "a")


def skinny(rng: Generator) -> Shape:
    few, k, many = _pick(rng, _FEW), _pick(rng, _WIDTHS), _pick(rng, _WIDTHS[2:] + _WIDE)
    if rng.random() < 0.6:
        return Shape(1, few, k, many, ("", "b")[rng.integers(2)])
    return Shape(1, many, k, few, ("", "a", "b")[rng.integers(3)])


CLASSES: dict[str, Callable[[Generator], Shape]] = {
    "Large squares": large_square,
    "Batched": batched,
    "Small": small,
    "Ragged and deep": ragged_or_deep,
    "A transposed operand": transposed,
    "Skinny": skinny,
}
