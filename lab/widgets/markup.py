"""Pieces of HTML. Text is escaped here; an argument called `html` is markup already."""

import base64
import io
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from html import escape
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from lab.plots import style
from lab.plots.maps import HeatMap
from lab.sim import Report

_LINE_COUNTERS = {
    "global requests": lambda c: c.global_load_requests + c.global_store_requests,
    "sectors": lambda c: c.global_load_sectors + c.global_store_sectors,
    "shared wavefronts": lambda c: c.shared_wavefronts,
    "bank conflicts": lambda c: c.bank_conflicts,
}


@dataclass(frozen=True)
class Page:
    html: str
    values: bytes = b""  # of the heat maps' cells, for their tooltips
    late: str = ""  # what `LATE` holds at first


# The place in a page for what may change after it is painted.
LATE = '<div class="kl-late"></div>'


def heading(text: str) -> str:
    return f"<h4>{escape(text)}</h4>"


def note(text: str) -> str:
    return f'<p class="kl-note">{escape(text)}</p>'


def warning(text: str) -> str:
    return f'<p class="kl-warning">{escape(text)}</p>'


def box(kind: str, *html: str) -> str:
    return f'<div class="{kind}">{"".join(html)}</div>'


def row(*html: str) -> str:
    return box("kl-row", *html)


def column(*html: str, grow: bool = False) -> str:
    return box("kl-grow" * grow, *html)


def folded(name: str, summary: str, html: str, is_open: bool = False) -> str:
    start = f'<details class="kl-{name}-fold"{" open" * is_open}>'
    return f"{start}<summary>{escape(summary)}</summary>{html}</details>"


def sets(**values: Any) -> str:
    """An attribute: clicking its element moves the panel's controls."""
    return f'data-set="{escape(json.dumps(values))}"'


def button(text: str, **values: Any) -> str:
    return f"<button {sets(**values)}>{escape(text)}</button>"


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", cells) for cells in rows)
    return f"<table>{line('th', head) if any(head) else ''}{body}</table>"


def chart(figure: Figure) -> str:
    """Inline SVG whose ink is the theme's text colour."""
    svg = style.encode(figure, "svg").decode()
    svg = re.sub(r"<(style|metadata).*?</\1>|<!--.*?-->", "", svg[svg.index("<svg") :], flags=re.S)
    return svg.replace("#000000", "currentColor")


@lru_cache(maxsize=32)
def _coloured(text: str) -> list[str]:
    return highlight(text, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)).split("\n")


def counts_of(report: Report | None) -> dict[str, dict[int, int]]:
    """The columns of a listing: each counter that is not all zero, by line."""
    lines = report.line_counters.items() if report else ()
    found = {name: {n: read(c) for n, c in lines} for name, read in _LINE_COUNTERS.items()}
    return {name: by_line for name, by_line in found.items() if any(by_line.values())}


def listing(
    source: Mapping[int, str],
    columns: Mapping[str, Mapping[int, int]] | None = None,
    current: Collection[int] = (),
    faulty: Collection[int] = (),
    control: str = "",
) -> str:
    """Source with line numbers and columns of counts. A click sets `control` to the line."""
    columns = columns or {}
    rows = [f"<tr><th></th>{''.join(f'<th>{name}</th>' for name in columns)}</tr>"]
    for number, html in zip(source, _coloured("\n".join(source.values())), strict=False):
        counts = [by_line.get(number) for by_line in columns.values()]
        cells = "".join(f"<td>{count:,}</td>" if count else "<td></td>" for count in counts)
        kind = "kl-current" * (number in current) + " kl-faulty" * (number in faulty)
        click = f" {sets(**{control: number})}" if control and number > 0 else ""
        rows.append(
            f'<tr class="{kind}"{click}><td class="kl-note">{number if number > 0 else ""}</td>'
            f'{cells}<td class="kl-code">{html}</td></tr>'
        )
    return f'<div class="kl-source"><table>{"".join(rows)}</table></div>'


def heat_maps(maps: Sequence[HeatMap]) -> Page:
    html = []
    values: list[np.ndarray] = []
    for heat in maps:
        start = sum(part.size for part in values)
        html.append(
            f'<figure class="kl-map">{heading(heat.title)}{_heat_map(heat, start)}</figure>'
        )
        values += [heat.cells, *[heat.positions] * (heat.step != (1, 1))]
    return Page(row(*html), b"".join(part.astype("<f8").tobytes() for part in values))


def _heat_map(heat: HeatMap, start: int) -> str:
    if heat.layout == (1, 1):
        return f'<div class="kl-number">{heat.only_value}</div>'
    file = io.BytesIO()
    Image.fromarray(heat.pixels()).save(file, "png", compress_level=1)
    (rows, columns), (across, down) = heat.cells.shape, heat.axes
    about = {"rows": rows, "columns": columns, "start": start, "shape": heat.shape}
    about |= {"sampled": heat.step != (1, 1), "truth": heat.colours is None}

    def ends(kind: str, *labels: Any) -> str:
        return f'<div class="kl-ends {kind}">{"".join(f"<span>{x}</span>" for x in labels)}</div>'

    legend = "".join(
        f'<span><i class="kl-key" style="background:{mark.colour}"></i>{escape(mark.label)}</span>'
        for mark in heat.marks
    )
    scale = ""
    if colours := heat.colours:
        ramp = ",".join(to_hex(colours(at), keep_alpha=True) for at in np.linspace(0, 1, 9))
        scale = (
            f'<span></span><div class="kl-ends">{heat.limits[0]:.3g}<span class="kl-scale" '
            f'style="background:linear-gradient(90deg,{ramp})"></span>{heat.limits[1]:.3g}</div>'
        )
    return (
        f'<div class="kl-plot">{ends("kl-down", *(0, down, heat.layout[0] - 1) * bool(down))}'
        f'<img alt="{escape(heat.title)}" data-map="{escape(json.dumps(about))}" '
        f'src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'
        f"<span></span>{ends('', 0, across, heat.layout[1] - 1)}{scale}"
        f'<span></span><div class="kl-marks">{legend}</div></div>'
    )


def cell(kind: str, tip: str = "", text: Any = "", attributes: str = "") -> str:
    tooltip = f' data-tip="{escape(tip)}"' if tip else ""
    return f'<i class="{kind}"{tooltip} {attributes}>{escape(str(text))}</i>'


def cells(html: Iterable[str], columns: int, pixels: int, first_column: str = "") -> str:
    """They get narrower if there is no room."""
    widths = f"{first_column} repeat({columns},minmax(0,{pixels}px))"
    layout = f"--cell:{pixels}px;grid-template-columns:{widths}"
    return f'<div class="kl-cells" style="{layout}">{"".join(html)}</div>'


def key(kinds: Mapping[str, str]) -> str:
    """A legend: for each class of cell, what it means."""
    keys = (f'<span class="kl-key {kind}"></span>{escape(text)}' for kind, text in kinds.items())
    return f'<p class="kl-note">{"".join(keys)}</p>'
