"""Colours that people with any kind of colour vision can tell apart, and shared formats."""

import io
import threading
from colorsys import hsv_to_rgb
from typing import Any

from matplotlib.colors import same_color, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.spines import Spine
from matplotlib.text import Text

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
GREY = "#8a8a8a"
FAINT = "#8888882e"  # for what is empty, on a page of any colour
ON_COLOUR = "#111111"  # text on a coloured patch. Pure black would follow the theme
_INK = "#7b7b7b"  # has the same contrast, 4.3, with a white page and with JupyterLab's dark one
# Past Okabe and Ito's, hues alone no longer tell curves apart, so markers and dashes differ too.
SERIES = (BLUE, ORANGE, GREEN, RED, PINK, SKY, "#8f5fd7", "#a3a315", "#a8683f", "#e0218a")
MARKERS = "os^Dv<>PhXp"
DASHES = ("-", (0, (6, 1.5)), (0, (4, 1, 1, 1)))

# matplotlib shares caches between figures, and panels draw from several threads.
drawing = threading.RLock()


def new_figure(height: float, width: float = 9.0) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def series(number: int) -> dict[str, Any]:
    """A look for the nth curve. Its markers are hollow, so that they hide no others."""
    hue = number * 0.618 % 1  # by the golden ratio, no hue comes twice
    colour = SERIES[number] if number < len(SERIES) else to_hex(hsv_to_rgb(hue, 0.55, 0.7))
    return {
        "color": colour,
        "marker": MARKERS[number % len(MARKERS)],
        "markersize": 6,
        "markerfacecolor": "none",
        "linestyle": DASHES[number % len(DASHES)],
    }


def tidy(axes: Any, grid: str = "both") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color=GREY, alpha=0.25)
    axes.set_axisbelow(True)


def legend(axes: Any, title: str | None = None) -> None:
    """To the right. The figure grows if that is what it takes to hold every entry."""
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    entries = axes.legend(title=title, frameon=False, fontsize=9, handlelength=3, **place).texts
    axes.figure.set_figheight(max(axes.figure.get_figheight(), 1 + 0.2 * len(entries)))


def encode(figure: Figure, kind: str = "png") -> bytes:
    file = io.BytesIO()
    with drawing:
        figure.savefig(file, format=kind, dpi=90, transparent=kind == "svg")
    return file.getvalue()


def still(figure: Figure) -> bytes:
    """A PNG for a light page or a dark one: no background, and grey for black. Spoils `figure`."""
    file = io.BytesIO()
    with drawing:
        for axes in figure.axes:
            axes.tick_params(which="both", colors=_INK)
        for part in figure.findobj():
            if isinstance(part, Text | Line2D) and same_color(part.get_color(), "black"):
                part.set_color(_INK)
            elif isinstance(part, Spine):
                part.set_edgecolor(_INK)
        figure.savefig(file, format="png", dpi=90, transparent=True)
    return file.getvalue()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"
