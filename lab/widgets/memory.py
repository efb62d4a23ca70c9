"""The memory view: one warp's request over sectors and banks."""

from collections.abc import Callable
from math import prod
from typing import Any

from matplotlib.figure import Figure

from lab import experiments, plots
from lab.base.hardware import WARP_SIZE, ceil_div
from lab.base.mistakes import briefly
from lab.experiments import WarpAccess
from lab.experiments.requests import STRIDED_DTYPES, Request
from lab.plots.memory import WORD_BYTES, words_of
from lab.sim.native.transactions import BANKS, SECTOR_BYTES
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.widgets import markup
from lab.widgets.controls import Menu, slider
from lab.widgets.markup import Page, cell
from lab.widgets.panel import Panel


class MemoryView(Panel):
    def __init__(
        self, experiment: Callable[..., WarpAccess], widgets: dict[str, Any], /, **first: Any
    ) -> None:
        self._experiment = experiment
        super().__init__("memory view", widgets, **first)

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> WarpAccess:
        return self._experiment(progress, **values)

    def plot(self, data: WarpAccess) -> Figure:
        return plots.warp_chart(data)

    def page(self, data: WarpAccess) -> Page:
        pictures = [*map(_request, data.requests)] or [
            markup.note("This warp never makes this access.")
        ]
        lines = [request.line for request in data.requests]
        title = "Counters by line, for the whole launch"
        listing = markup.listing(data.source, markup.counts_of(data.report), current=lines)
        faults = markup.box("kl-scroll", *(fault._repr_html_() for fault in data.report.faults))
        if len(pictures) > 1:
            below = markup.folded("source", title, listing)
        else:
            pictures, below = [*pictures, markup.column(markup.heading(title), listing, faults)], ""
        about = markup.note("A number is a lane. A row is 128 bytes; untouched rows are left out.")
        return Page(markup.box("kl-memory", *pictures) + about + below)


def _request(request: Request) -> str:
    words, is_shared = words_of(request), request.space == "shared"
    span = 4 if is_shared else SECTOR_BYTES // WORD_BYTES
    cells = [cell("kl-label", text="byte")]
    for start in range(0, BANKS, span):
        text = f"bank {start}" if is_shared else f"sector, +{start * WORD_BYTES}"
        cells.append(cell("kl-label kl-span", "", text, f'style="grid-column:span {span}"'))
    for row, first in enumerate(words.rows):
        cells.append(cell("kl-label", text=first))
        for column in range(BANKS):
            lanes, byte = words.lanes.get((row, column), []), first + column * WORD_BYTES
            kind = "kl-written" if words.conflicted[row, column] else "kl-read"
            kind = kind if lanes else "kl-filled" * bool(words.fetched[row, column])
            place = f"bank {column}" if is_shared else f"sector {byte // SECTOR_BYTES}"
            who = f"\nlane{'s' * (len(lanes) > 1)} {', '.join(map(str, lanes))}" * bool(lanes)
            cells.append(cell(kind, f"byte {byte}, {place}{who}", lanes[0] if lanes else ""))
    other = (
        {"kl-written": "in a bank conflict"} if is_shared else {"kl-filled": "moved for nothing"}
    )
    return markup.column(
        markup.heading(words.title),
        markup.cells(cells, BANKS, 12, first_column="34px"),
        markup.key({"kl-read": "asked for"} | other),
    )


@briefly
def memory_view(
    kernel: Any = None,
    *launch: Any,
    shared_bytes: int = 0,
    limit: float = DEFAULT_LIMIT,
    **first: Any,
) -> Panel:
    """A strided warp, with `stride`, `padding`, `offset` and `dtype`.

    Or, given `kernel, grid, block, *args`, one `warp` of one `block_index` at one `access`.
    """
    if kernel is None:
        widgets = {
            "stride": slider("stride", range(65), 1),
            "padding": slider("padding", range(9), 0),
            "offset": slider("offset", range(33), 0),
            "dtype": Menu("dtype", STRIDED_DTYPES, "float32"),
        }
        return MemoryView(
            lambda _, **values: experiments.strided_access(**values), widgets, **first
        )
    trace = experiments.trace(kernel, *launch, shared_bytes=shared_bytes, limit=limit)
    experiments.warp_access(trace)  # refuses a kernel that has no accesses
    names = [f"{spot.kind} {spot.array}, line {spot.line}" for spot in trace.spots]
    labels = [
        name + f" ({names[:place].count(name) + 1})" * (name in names[:place])
        for place, name in enumerate(names)
    ]
    widgets = {
        "access": Menu("access", range(len(labels)), 0, labels),
        "block_index": slider("block", range(prod(trace.grid)), 0),
        "warp": slider("warp", range(ceil_div(trace.block_size, WARP_SIZE)), 0),
    }

    def chosen(progress: Any, access: int, block_index: int, warp: int) -> WarpAccess:
        return experiments.warp_access(trace, access, warp, block_index, progress)

    return MemoryView(chosen, widgets, **first)
