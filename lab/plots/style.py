"""Colours that people with any kind of colour vision can tell apart, and shared formats."""

import io
import threading
from typing import Any

from matplotlib.figure import Figure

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
SERIES = (BLUE, ORANGE, GREEN, RED, PINK, SKY)
MARKERS = "os^Dv<>Ph*Xp"

# matplotlib shares caches between figures, and panels draw from several threads.
drawing = threading.RLock()


def new_figure(height: float, width: float = 9.0) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def series(number: int) -> dict[str, Any]:
    """A look for the nth curve. Markers tell curves apart without colour."""
    colour, marker = SERIES[number % len(SERIES)], MARKERS[number % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 5}


def tidy(axes: Any, grid: str = "both") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid, color=GREY, alpha=0.25)
    axes.set_axisbelow(True)


def legend(axes: Any, title: str | None = None) -> None:
    axes.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def encode(figure: Figure, kind: str = "png") -> bytes:
    file = io.BytesIO()
    with drawing:
        figure.savefig(file, format=kind, dpi=90, transparent=kind == "svg")
    return file.getvalue()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"
