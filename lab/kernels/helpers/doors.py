"""Which tiles' requests meet on their way to L2, and the order in which most of them do.

Multiprocessors come in groups, and L2 serves each group through one *door*. What several blocks of
a group ask for at about the same time passes the door only once. To judge by timings, single blocks
fill one group after another, whereas clusters are dealt to the groups in turn.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from lab.base.hardware import ceil_div

if TYPE_CHECKING:
    from lab.kernels.helpers.ring_times import Tiles

_GROUPS, _IN_A_GROUP = 8, 16
_BAND_ROWS = 2048  # about the side of a square of as many large tiles as run at once
_MERGED = 0.97  # of the repeated requests that come to one door
_DRIFT, _DRIFT_STEPS = 0.35, 31  # along k, blocks fall out of step: by how much, and how soon
_STRAYS = 0.1  # of the repeats within a patch, which come to another door after all
_CROWDED = 1.29  # what L2 takes more for a line that many want at once
_SCATTERED = 1.17  # and more again, for one wave of pairs, or a cluster that shares out k


def band_of(rows: Any, columns: Any, is_one_wave_of_blocks: Any) -> Any:
    """How many tiles `multicast` goes down, before it goes across.

    Over many waves, the tiles of a wave should form a square, whose operands L2 keeps. Within one
    wave of single blocks, the tiles of a group should.
    """
    small = np.rint(np.sqrt(_IN_A_GROUP * columns / rows))
    return np.where(is_one_wave_of_blocks, small, ceil_div(_BAND_ROWS, rows))


def unmerged(t: "Tiles", counts: tuple[Any, ...], waves: Any, clusters: Any) -> tuple[Any, Any]:
    """What a request for a, and one for b, costs L2, beside one that nobody else makes.

    `counts` are the tiles down and across, and the steps of a tile along k.
    """
    down, across, steps = (np.maximum(count, 1) for count in counts)
    is_in_order = (t.high * t.wide * t.deep == 1) & (waves == 1)  # later, blocks drift apart
    is_scattered = (t.deep > 1) | (t.high * t.wide == 2) & (waves == 1)
    distinct = np.where(
        is_in_order, _in_order(t, down, across, clusters), _dealt(down, across, waves, clusters)
    )
    merged = _MERGED * (1 - _DRIFT * steps / (steps + _DRIFT_STEPS))
    cost = _CROWDED * np.where(is_scattered, _SCATTERED, 1) * (1 - merged * (1 - distinct))
    a, b = np.minimum(cost, 1)
    return a, b


def _in_order(t: "Tiles", down: Any, across: Any, blocks: Any) -> Any:
    """The share of distinct requests, if each group has a patch of c."""
    count = np.clip(blocks / _GROUPS, 1, _IN_A_GROUP)
    band = band_of(t.rows, t.columns, True) if t.is_persistent else 1
    tall = np.clip(np.maximum(np.minimum(band, count), count / across), 1, down)
    distinct = 1 / np.array([np.clip(count / tall, 1, across), tall])
    return distinct + _STRAYS * (1 - distinct)


def _dealt(down: Any, across: Any, waves: Any, clusters: Any) -> Any:
    """The same, if a wave has a patch of c, and chance decides which tiles share a group."""
    tall = np.clip(np.where(waves > 1, np.sqrt(clusters), clusters), 1, down)
    users = np.array([np.clip(clusters / tall, 1, across), tall])  # of a tile of a, and of b
    chance = np.maximum(1 / _GROUPS, 1 / clusters)
    return (1 - (1 - chance) ** users) / (users * chance)
