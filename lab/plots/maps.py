"""A run's result, reference and error as heat maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lab.base.hardware import WARP_SIZE, ceil_div
from lab.experiments import Run
from lab.plots import style

_MOST_CELLS_A_SIDE = 128
SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
VALUES = colormaps["viridis"]
# It fades into the page, so that a map with no errors is empty in either theme.
ERRORS = LinearSegmentedColormap.from_list("errors", [f"{style.BLUE}14", style.BLUE])
OPERANDS = LinearSegmentedColormap.from_list("operands", ["#505050", "#b0b0b0"])  # marks stand out

# By label: a colour, and which elements have it. A later one covers an earlier one.
Marks = Mapping[str, tuple[str, np.ndarray]]


class Mark(NamedTuple):
    label: str
    colour: str
    cells: np.ndarray


@dataclass(frozen=True)
class HeatMap:
    """An array laid out in two dimensions. Each cell stands for `step` rows and columns."""

    title: str
    shape: tuple[int, ...]  # of the array
    layout: tuple[int, int]  # its rows and columns
    step: tuple[int, int]
    cells: np.ndarray
    positions: np.ndarray  # the element that each cell shows, or -1 past the end of a vector
    is_error: bool
    limits: tuple[float, float]
    colours: Colormap | None  # None for true and false, which are marks
    marks: list[Mark]

    @property
    def axes(self) -> tuple[str, str]:
        """What runs across, and what runs down."""
        if len(self.shape) > 1:
            return "column", "row" if len(self.shape) == 2 else "row, batches stacked"
        width = self.layout[1]
        return (f"index % {width}", f"index // {width}") if self.layout[0] > 1 else ("index", "")

    @property
    def only_value(self) -> str:
        value = float(self.cells[0, 0])
        if self.colours is None:
            return "true" if value else "false"
        return f"{value:.{3 if self.is_error else 15 if value.is_integer() else 9}g}"

    def pixels(self) -> np.ndarray:
        low, high = self.limits
        with np.errstate(all="ignore"):
            scaled = np.clip((self.cells / 2 - low / 2) / (high / 2 - low / 2), 0, 1)
        pixels: np.ndarray = (self.colours or VALUES)(scaled, bytes=True)
        for mark in self.marks:
            pixels[mark.cells] = np.multiply(to_rgba(mark.colour), 255).round()
        pixels[self.positions < 0] = 0
        return pixels


def heat_map(
    title: str,
    array: Any,
    limits: tuple[float, float] | None = None,
    is_error: bool = False,
    colours: Colormap = VALUES,
    marks: Marks | None = None,
    interest: Any = None,
) -> HeatMap:
    """Of a large array, each cell shows the element of most `interest` in its patch.

    By default that is the worst error, or else NaN or an infinity, so that none is hidden.
    """
    array = np.atleast_1d(array)
    width, is_truth = array.shape[-1], array.dtype == bool
    if array.ndim == 1 and width > WARP_SIZE:
        width = max(WARP_SIZE, 1 << (isqrt(width) - 1).bit_length())
    layout = max(ceil_div(array.size, width or 1), 1), width or 1
    down, across = (ceil_div(length, _MOST_CELLS_A_SIDE) for length in layout)
    values = array.astype(float)
    if interest is None:
        interest = values if is_error else ~np.isfinite(values)
    positions = _positions(np.ravel(interest), layout, down, across)

    def shown(elements: Any) -> np.ndarray:
        return np.append(elements, np.zeros((), elements.dtype))[positions]

    if marks is None:
        marks = truth_marks(array) if is_truth else special_marks(values)
    return HeatMap(
        title,
        array.shape,
        layout,
        (down, across),
        shown(values),
        positions,
        is_error,
        limits or value_range(values),
        None if is_truth else ERRORS if is_error else colours,
        [
            Mark(f"{label}: {count:,}", colour, shown(where))
            for label, (colour, where) in marks.items()
            if (count := np.count_nonzero(where)) or label in ("true", "false")
        ],
    )


def _positions(interest: np.ndarray, layout: tuple[int, int], down: int, across: int) -> np.ndarray:
    rows, columns = ceil_div(layout[0], down), ceil_div(layout[1], across)
    whole = np.pad(interest, (0, layout[0] * layout[1] - interest.size)).reshape(layout)
    whole = np.pad(whole, [(0, rows * down - layout[0]), (0, columns * across - layout[1])])
    patches = whole.reshape(rows, down, columns, across).swapaxes(1, 2).reshape(rows, columns, -1)
    row, column = np.divmod(patches.argmax(axis=2), across)
    found = (
        (row + down * np.arange(rows)[:, None]) * layout[1] + column + across * np.arange(columns)
    )
    return np.where(found < interest.size, found, -1)


def truth_marks(answers: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
    return {"true": (style.BLUE, answers), "false": (style.FAINT, ~answers)}


def special_marks(values: np.ndarray) -> dict[str, tuple[str, np.ndarray]]:
    return {
        "NaN": (style.PINK, np.isnan(values)),
        "+inf": (style.RED, values == np.inf),
        "-inf": (style.SKY, values == -np.inf),
    }


def value_range(*arrays: Any) -> tuple[float, float]:
    values = np.concatenate([np.ravel(array).astype(float) for array in arrays])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(high), 1))


def changes(run: Run, pinned: Run | None) -> np.ndarray | None:
    """Which answers of a comparison differ from the pinned one's, if the two line up."""
    if pinned is None or pinned.only_timed or pinned.result.shape != run.result.shape:
        return None
    return np.asarray(run.result != pinned.result)


def interest_of_pairs(run: Run, pinned: Run | None) -> np.ndarray:
    """Wrong answers rank first, then NaN and infinities, then changed answers, then zeros."""
    a, b = (x.astype(float) for x in run.inputs)
    changed, is_odd = changes(run, pinned), ~(np.isfinite(a) & np.isfinite(b))
    reasons = (a == 0) | (b == 0), np.False_ if changed is None else changed, is_odd, run.wrong
    return np.asarray(sum(reason.view(np.uint8) << rank for rank, reason in enumerate(reasons)))


def _comparison_maps(run: Run, pinned: Run | None) -> list[HeatMap]:
    """In all of them, one cell is one pair."""
    interest, limits = interest_of_pairs(run, pinned), value_range(*run.inputs)
    maps = []
    for name, operand in zip("ab", run.inputs, strict=True):
        values = operand.astype(float)
        marks = special_marks(values) | {"zero": (style.GREEN, values == 0)}
        maps.append(heat_map(name, values, limits, False, OPERANDS, marks, interest))
    marks = truth_marks(run.result) | {"unlike NumPy": (style.RED, run.wrong)}
    maps.append(
        heat_map(f"a {SYMBOLS[run.operator]} b", run.result, marks=marks, interest=interest)
    )
    if (changed := changes(run, pinned)) is not None:
        marks = {
            "same": (style.FAINT, ~changed),
            "now true": (style.BLUE, changed & run.result),
            "now false": (style.ORANGE, changed & ~run.result),
        }
        maps.append(heat_map("Changed since the pin", changed, marks=marks, interest=interest))
    return maps


def maps_of(run: Run, pinned: Run | None = None) -> list[HeatMap]:
    if run.operator:
        return _comparison_maps(run, pinned)
    limits, errors = value_range(run.result, run.reference), run.errors
    marks = {"outside the bound": (style.RED, run.wrong)}
    if run.overflow:
        marks[run.overflow.name] = style.ORANGE, run.overflow.where
    is_sound = errors.within & np.isfinite(errors.absolute)
    share = np.where(is_sound, np.nan_to_num(errors.of_bound).clip(0, 1), 0)
    top = float(share.max(initial=0)) or 1.0
    share = np.where(is_sound, share, np.fmax(errors.of_bound, np.nextafter(1, 2)))
    maps = [
        heat_map("Kernel's result", run.result, limits),
        heat_map("NumPy's result", run.reference, limits),
        heat_map("Error / bound", share, (0, top if errors.ok else 1), True, marks=marks),
    ]
    first = next((x for x in run.inputs if isinstance(x, np.ndarray)), run.result)
    if run.result.size == 1 < first.size and first.dtype.kind != "c" and not first.dtype.names:
        return [heat_map("Input", first), *maps]
    return maps


def draw_map(figure: Figure, axes: Any, heat: HeatMap) -> None:
    rows, columns = heat.layout
    axes.set_title(heat.title, fontsize=10)
    if rows == columns == 1:
        axes.text(0.5, 0.5, heat.only_value, ha="center", va="center", fontsize=15)
        axes.set(xticks=[], yticks=[], facecolor=style.FAINT)
        return
    extent = -0.5, columns - 0.5, rows - 0.5, -0.5
    axes.imshow(heat.pixels(), extent=extent, aspect="auto", interpolation="nearest")
    axes.set(xlabel=heat.axes[0], ylabel=heat.axes[1])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    if heat.colours:
        figure.colorbar(ScalarMappable(Normalize(*heat.limits), heat.colours), ax=axes)
    if keys := [Patch(facecolor=mark.colour, label=mark.label) for mark in heat.marks]:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.3), "ncols": 2}
        axes.legend(handles=keys, frameon=False, fontsize=8, **place)


def run_maps(run: Run) -> Figure:
    """The kernel's result, NumPy's, and the error as a share of its bound; or only its time."""
    figure = style.new_figure(3.6 if run.operator else 3.2, 10)
    if run.only_timed:
        _draw_limits(figure.subplots(), run)
    else:
        maps = maps_of(run)
        for axes, heat in zip(figure.subplots(1, len(maps)), maps, strict=True):
            draw_map(figure, axes, heat)
    figure.suptitle(repr(run), fontsize=11, parse_math=False)
    figure.supxlabel(_costs(run), fontsize=9, parse_math=False)
    return figure


def _draw_limits(axes: Any, run: Run) -> None:
    run.speed.settle()
    if (prediction := run.speed.prediction) is None:
        axes.text(0.5, 0.5, "\n".join(run.speed.notes), ha="center", wrap=True, parse_math=False)
        axes.set_axis_off()
        return
    needs = sorted(prediction.resources.items(), key=lambda need: need[1])
    colours = [style.RED if name == prediction.limited_by else style.GREY for name, _ in needs]
    bars = axes.barh([name for name, _ in needs], [seconds for _, seconds in needs], color=colours)
    axes.bar_label(bars, [style.duration(seconds) for _, seconds in needs], padding=3)
    axes.set_title("The time that each resource would need alone, as predicted", fontsize=10)
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _costs(run: Run) -> str:
    lines = []
    if not run.only_timed and run.overflow:
        lines += wrap(run.overflow.explanation, 140)
    if not run.only_timed and run.reports:
        counters = run.counters
        lines.append(
            f"Simulated counters: {counters.global_load_sectors:,} sectors loaded, "
            f"{counters.global_store_sectors:,} stored, {counters.bank_conflicts:,} bank conflicts"
        )
    on_gpu = [time for time in run.times if time.is_on_gpu]
    for group in dict.fromkeys(time.group for time in on_gpu):
        listed = (f"{t.label} {style.duration(t.seconds)}" for t in on_gpu if t.group == group)
        lines.append(f"{group}: {', '.join(listed)}")
    return "\n".join(lines)
