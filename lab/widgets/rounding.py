"""Precision: a sum's error against its length, and a number's bits."""

from collections.abc import Callable
from typing import Any

import ipywidgets
from matplotlib.figure import Figure

from lab import experiments, plots
from lab.base.mistakes import briefly
from lab.experiments import Bits, Precision
from lab.experiments.rounding import FINITE_PATTERNS, FLOATS, ORDERS, TRIALS, VARIED
from lab.plots.rounding import FIELD_COLOURS
from lab.widgets import markup
from lab.widgets.controls import Menu, Sizes
from lab.widgets.markup import Page
from lab.widgets.panel import Panel


class PrecisionPanel(Panel):
    def adapt(self) -> None:
        for name in VARIED:
            self.controls[name].layout.display = "none" if name == self.values["vary"] else None

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Precision:
        return experiments.precision(progress=progress, **values)

    def plot(self, data: Precision) -> Figure:
        return plots.precision_chart(data)

    def page(self, data: Precision) -> Page:
        about = (
            f"Each point is the worst of {TRIALS} sums on the simulator, against the exact sum. "
            "An exact result has no point. Every result is rounded to the input's dtype."
        )
        return Page(self.chart(data) + markup.note(about))


class BitsPanel(Panel):
    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Bits:
        return experiments.bits(**values)

    def plot(self, data: Bits) -> Figure:
        return plots.bits_chart(data)

    def page(self, data: Bits) -> Page:
        fields = []
        for name, colour in FIELD_COLOURS.items():
            digits, look = getattr(data, name), f'style="background:{colour};color:#000"'
            cells = [markup.cell("", "", digit, look) for digit in digits]
            pixels = 12 if len(data.mantissa) > 32 else 18
            grid = markup.cells(cells, len(digits), pixels)
            fields.append(markup.column(markup.heading(name), grid))
        stored = f"{data.stored:.60g}"
        rows = [
            ["which means", data.formula],
            ["stored", stored],
            ["error", f"{data.error:.3g}"],
            ["gap to the next", f"{data.spacing:.3g}"],
        ]
        return Page(f'{markup.row(*fields)}<div class="kl-facts">{markup.table([], rows)}</div>')


@briefly
def precision(
    *,
    dtype: str = "float32",
    accumulate: str | None = None,
    order: str = "thread",
    vary: str = "order",
    pattern: str = "uniform",
    longest: int = 4096,
) -> Panel:
    """A sum's error against its length, for each order, accumulator or dtype."""
    widgets = {
        "vary": Menu("vary", VARIED, vary),
        "dtype": Menu("dtype", FLOATS, dtype),
        "accumulate": Menu("accumulate", [None, *FLOATS], accumulate),
        "order": Menu("order", ORDERS, order),
        "pattern": Menu("pattern", FINITE_PATTERNS, pattern),
        "longest": Sizes("longest", (4**n for n in range(3, 9)), longest, most=4**10),
    }
    return PrecisionPanel("precision", widgets)


@briefly
def bits(*, number: str | float = "0.1", dtype: str = "float32") -> Panel:
    """A number as a float type stores it."""
    widgets = {
        "number": ipywidgets.Text(str(number), description="number"),
        "dtype": Menu("dtype", FLOATS, dtype),
    }
    return BitsPanel("bits", widgets)
