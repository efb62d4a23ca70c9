"""Draws reductions and comparisons at the sizes that models and data have."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
_Source: TypeAlias = tuple[Shape, list[Shape]]  # an array, and the axes that people reduce it over

_FEWEST, _MOST = 1 << 14, 1 << 27  # elements
_REDUCTIONS = ("sum", "sum", "mean", "mean", "var", "var", "max", "min", "argmax", "argmin")
_RARE_REDUCTIONS = ("prod", "any", "all")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _one_of(rng: np.random.Generator, choices: Sequence[Any]) -> Any:
    return choices[int(rng.integers(len(choices)))]


def _between(rng: np.random.Generator, low: int, high: int) -> int:
    """Any length, odd ones too. Each doubling is as likely as the next."""
    return round(low * (high / low) ** rng.random())


def _batch(rng: np.random.Generator) -> int:
    return 1 << int(rng.integers(1, 9))


def _tokens(rng: np.random.Generator) -> int:
    return int(_one_of(rng, (77, 128, 197, 256, 512, 577, 1024, 1500, 2048, 4096)))


def _activations(rng: np.random.Generator) -> _Source:
    features = _one_of(rng, (384, 512, 768, 1024, 1280, 2048, 3072, 4096, 5120, 11008))
    return (_batch(rng), _tokens(rng), features), [(2,), (2,), (1,), (0,), (0, 1), (1, 2)]


def _logits(rng: np.random.Generator) -> _Source:
    classes = _one_of(rng, (10, 100, 1000, 21843, 30522, 32000, 50257, 128256))
    return (_batch(rng) * _one_of(rng, (1, 16, 128)), classes), [(1,), (1,), (0,)]


def _attention(rng: np.random.Generator) -> _Source:
    tokens, heads = _tokens(rng), _one_of(rng, (8, 12, 16, 32))
    return (_batch(rng), heads, tokens, _one_of(rng, (tokens, 64, 128))), [(3,), (3,), (2,), (1,)]


def _images(rng: np.random.Generator) -> _Source:
    sizes = (3, 224), (3, 299), (64, 112), (256, 56), (512, 28), (1024, 14), (2048, 7), (320, 64)
    channels, side = _one_of(rng, sizes)
    if rng.random() < 0.3:
        return (_batch(rng), side, side, channels), [(0, 1, 2), (1, 2), (3,)]
    return (_batch(rng), channels, side, side), [(0, 2, 3), (2, 3), (1, 2, 3), (1,), (0,)]


def _table(rng: np.random.Generator) -> _Source:
    return (_between(rng, 1000, 4_000_000), _between(rng, 3, 3000)), [(0,), (1,), (0, 1)]


def _volume(rng: np.random.Generator) -> _Source:
    shape = tuple(_one_of(rng, (64, 128, 256, 512, _between(rng, 20, 700))) for _ in range(3))
    return shape, [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]


def _source(rng: np.random.Generator) -> _Source:
    kinds: list[Callable[[np.random.Generator], _Source]]
    kinds = [_activations, _logits, _attention, _images, _table, _volume]
    draw = _one_of(rng, kinds)
    while True:
        shape, axes = draw(rng)
        if _FEWEST <= prod(shape) <= _MOST:
            return shape, axes


def reductions(rng: np.random.Generator) -> tuple[str, Shape, Shape]:
    """An operation, a shape, and the axes to reduce. `argmin` and `argmax` get a single axis."""
    op = _one_of(rng, _RARE_REDUCTIONS if rng.random() < 0.1 else _REDUCTIONS)
    shape, choices = _source(rng)
    if op in ("argmin", "argmax", "prod"):  # PyTorch's take no more than one
        choices = [axes for axes in choices if len(axes) == 1]
    return op, shape, _one_of(rng, choices)


def comparisons(rng: np.random.Generator) -> tuple[str, Shape, Shape]:
    """An operation, and two shapes that broadcast. The shape () is a scalar."""
    op, (shape, choices) = _one_of(rng, _COMPARISONS), _source(rng)
    axes, kind = _one_of(rng, choices), rng.random()
    statistic = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    if kind < 0.15 or len(axes) == len(shape):
        return op, shape, ()
    if kind < 0.45:  # each with each, as a column against a row
        return op, statistic, tuple(n if axis in axes else 1 for axis, n in enumerate(shape))
    return op, shape, statistic
