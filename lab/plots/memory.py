"""Pictures of memory: a warp's request, and the cells that threads have touched."""

from dataclasses import dataclass
from math import prod

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lab.base.hardware import WARP_SIZE, ceil_div
from lab.experiments import Moment, WarpAccess
from lab.experiments.requests import Request
from lab.experiments.stepping import NOBODY, ArrayState
from lab.plots import style
from lab.sim.native.transactions import BANKS, SECTOR_BYTES

WORD_BYTES = 4
ROW_BYTES = BANKS * WORD_BYTES
_MOST_CELLS = 1024
_MOST_COLUMNS = 64
_SHADES = {
    "untouched": style.FAINT,
    "written by others": "#88888888",
    "read": style.SKY,
    "written": style.ORANGE,
}


@dataclass(frozen=True)
class Words:
    """The 128-byte rows that a request touches. A column is a bank, and eight make a sector."""

    title: str
    rows: list[int]  # their first bytes
    lanes: dict[tuple[int, int], list[int]]  # by (position in `rows`, column)
    fetched: np.ndarray  # in a sector that is moved
    conflicted: np.ndarray  # in a bank that holds too many of the words


def words_of(request: Request) -> Words:
    by_word: dict[int, list[int]] = {}
    for lane, address in zip(request.lanes.tolist(), request.addresses.tolist(), strict=True):
        for word in range(address // WORD_BYTES, ceil_div(address + request.size, WORD_BYTES)):
            by_word.setdefault(word, []).append(lane)
    rows = sorted({word // BANKS for word in by_word})
    lanes = {(rows.index(word // BANKS), word % BANKS): who for word, who in by_word.items()}
    used = np.zeros((len(rows), BANKS), bool)
    used[tuple(zip(*lanes, strict=True))] = True
    title = f"{request.space.capitalize()} {request.kind} of {request.array}: "
    if request.space == "shared":
        taken, ideal = request.wavefronts, request.ideal_wavefronts
        title += f"{taken} wavefront{'s' * (taken > 1)}, "
        title += f"where {ideal} would do" if taken > ideal else "no bank conflict"
        fetched, conflicted = used, used & (used.sum(axis=0) > 1) & (taken > ideal)
    else:
        sectors, asked = request.sectors, len(set(request.addresses.tolist())) * request.size
        share = asked / (sectors * SECTOR_BYTES)
        title += f"{sectors} sector{'s' * (sectors > 1)}, {share:.0%} of the bytes used"
        words = SECTOR_BYTES // WORD_BYTES
        fetched = used.reshape(len(rows), -1, words).any(axis=2).repeat(words, axis=1)
        conflicted = np.zeros_like(used)
    return Words(title, [row * ROW_BYTES for row in rows], lanes, fetched, conflicted)


def warp_chart(access: WarpAccess) -> Figure:
    """Each request over its sectors or banks. A cell shows the first lane that wants it."""
    pictures = [words_of(request) for request in access.requests]
    figure = style.new_figure(1.3 + 0.15 * max([2, *(len(p.rows) for p in pictures)]), 11)
    if not pictures:
        figure.suptitle("This warp never makes this access")
    shades = ListedColormap(list(_SHADES.values()))
    for number, (request, words) in enumerate(zip(access.requests, pictures, strict=True)):
        axes, cells = figure.add_subplot(1, len(pictures), number + 1), words.fetched.astype(int)
        for (row, column), lanes in words.lanes.items():
            cells[row, column] = 2 + words.conflicted[row, column]
            lane = str(lanes[0])
            axes.text(column, row, lane, ha="center", va="center", size=7, color=style.ON_COLOUR)
        axes.imshow(cells, cmap=shades, vmin=0, vmax=3, aspect="auto")
        axes.set_yticks(range(len(words.rows)), map(str, words.rows), size=7)
        axes.set_xticks(range(0, BANKS, 8))
        edges = np.arange(0, BANKS, 1 if request.space == "shared" else 8) - 0.5
        axes.vlines(edges, -0.5, len(words.rows) - 0.5, color=style.GREY, linewidth=0.5)
        across = "bank" if request.space == "shared" else "4-byte word (a sector is 8)"
        axes.set(xlabel=across, ylabel="byte")
        axes.set_title(words.title, fontsize=10)
    return figure


def window(state: ArrayState) -> np.ndarray:
    """Flat indices of the cells to draw, in rows, with -1 past the end.

    Of a large array, it is the part around the cells that the chosen threads touch.
    """
    shape, size = state.values.shape, state.values.size
    width = shape[-1] if len(shape) > 1 else min(max(size, 1), WARP_SIZE)
    height = prod(shape[:-1]) if len(shape) > 1 else ceil_div(size, width)
    columns = width if width <= _MOST_COLUMNS else WARP_SIZE
    rows = min(height, _MOST_COLUMNS, max(_MOST_CELLS // columns, WARP_SIZE))
    focus = (state.now if state.now.any() else state.read | state.written).argmax()
    top, left = focus // width // rows * rows, focus % width // columns * columns
    down, across = np.ogrid[top : min(top + rows, height), left : min(left + columns, width)]
    cells = down * width + across
    return np.where(cells < size, cells, -1)


def moment_chart(moment: Moment) -> Figure:
    """The arrays after a step, with the cells that the chosen threads have touched."""
    figure, arrays = style.new_figure(3.0, 10), list(moment.arrays.items())[:6]
    shades = ListedColormap(list(_SHADES.values()))
    for number, (name, state) in enumerate(arrays):
        axes, cells = figure.add_subplot(1, len(arrays), number + 1), window(state)
        marks = np.select([state.written, state.read, state.writer != NOBODY], [3, 2, 1])
        shown = np.ma.masked_where(cells < 0, marks.ravel()[cells])
        axes.pcolormesh(shown, cmap=shades, vmin=0, vmax=3, edgecolor=style.FAINT, linewidth=0.3)
        axes.set_title(f"{name} {list(state.values.shape)}, {state.space}", fontsize=10)
        axes.set(ylim=(max(len(cells), 4), 0), frame_on=False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, integer=True))
    keys = [Patch(facecolor=colour, label=name) for name, colour in _SHADES.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)
    line = moment.source.get(moment.inner_line, "").strip()[:90]
    title = f"{moment!r}; cells of its {moment.scope}\n{line}"
    figure.suptitle(title, fontsize=10, parse_math=False)
    return figure
