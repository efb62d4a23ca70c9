"""What the rules of thumb share, by which `auto` chooses a matmul's rung and its settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lab.base.hardware import ceil_div, round_up
from lab.kernels.rung import Parameter

CACHED_BYTES = 4e7  # that L2 keeps
_COPY, _COPIED = 2.5, 7e-7  # microseconds of a launch that copies an operand or crops c, and a byte
_ADDING, _ADDING_MORE, _ADDED = 1.7, 0.02, 1.7e-6  # of the kernel that adds; a part; a total
_LATE = 1.4  # after a copy, the launches go as a graph, in which none starts early


class Pick(NamedTuple):
    """A rung's best settings for a problem, and how long they should take."""

    microseconds: float
    rung: str
    settings: dict[str, Any]


def together(overlap: float, *times: Any) -> Any:
    """Things that go on at once take a little longer than the longest; less, with more overlap."""
    return sum(time**overlap for time in times) ** (1 / overlap)


def copying(rows: int, columns: int, itemsize: int) -> float:
    """The time of `staging.resize`, in which a row has whole warps."""
    return _COPY + _COPIED * rows * round_up(columns, 32) * itemsize


def adding(parts: Any, outputs: int, follows_a_copy: bool) -> Any:
    """The time of `staging.add_parts`."""
    return _ADDING + parts * (_ADDING_MORE + _ADDED * outputs) + _LATE * follows_a_copy


def steps_and_parts(k: int, split: Any, depth: Any = 64) -> tuple[Any, Any]:
    """A part has whole steps, so there can be fewer parts than `split` asks for."""
    steps = np.maximum(ceil_div(k, depth * split), 1)
    return steps, np.maximum(ceil_div(k, depth * steps), 1)


def fastest(rung: str, times: np.ndarray, settings: dict[str, np.ndarray]) -> Pick:
    """Each array has an entry for each candidate."""
    best = times.astype(np.float32).argmin()  # a processor's last bits must not break a tie
    chosen = {name: values[best].item() for name, values in settings.items()}
    whole = {
        name: value if isinstance(value, str) else int(value) for name, value in chosen.items()
    }
    return Pick(float(times[best]), rung, whole)


def parameters_by(
    best: Callable[[Any], Pick], **described: tuple[Sequence[Any], str]
) -> dict[str, Parameter]:
    """From each one's choices, and what limits those. They default to the best pick's."""

    def default(name: str) -> Callable[[Any], Any]:
        return lambda problem: best(problem).settings[name]

    return {
        name: Parameter(choices, default(name), why) for name, (choices, why) in described.items()
    }
