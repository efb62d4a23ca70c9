"""A picture of why a case failed: the wrong elements, the costly lines, or a fault's threads."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lab.exercises import budgets
from lab.exercises.outcome import Outcome
from lab.exercises.sharing import Unshared
from lab.plots import style
from lab.sim import Counters, Fault, Hint, Report

_STATES = {"right": style.FAINT, "wrong": style.RED, "never set": style.BLUE}
_RIGHT, _WRONG, _UNSET = _STATES.values()


def draw(outcome: Outcome) -> Figure | None:
    if outcome.report is None:
        return None
    if outcome.wrong.any():
        return _curves(outcome) if outcome.out.ndim == 1 else _maps(outcome)
    first = outcome.failures[0]
    if first.unshared:
        return _shares(first.unshared)
    if first.counter and hasattr(Counters, first.counter) and not outcome.case.is_host:
        _, most = budgets.bounds(outcome.case.budget, first.counter)
        if most is not None and outcome.spent[first.counter] > most:
            return _costs(outcome.report, first.counter, most)
    if first.finding and first.finding.threads and outcome.launch:
        return _threads(first.finding, outcome.launch.block)
    return None


def _figure(height: float, width: float = 8.5) -> Figure:
    return style.new_figure(height, width)


def _numbers(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(all="ignore"):
        out, expected = (np.real(part).astype(float) for part in (outcome.out, outcome.expected))
    return np.where(outcome.unwritten, np.nan, out), expected


def _title(outcome: Outcome) -> str:
    finite = (
        np.isfinite(outcome.out[~outcome.unwritten]).all() and np.isfinite(outcome.expected).all()
    )
    return outcome.label + ("" if finite else " (NaN and infinity are left blank)")


def _whole_ticks(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _states(axes: Axes, outcome: Outcome) -> list[Patch]:
    states = (outcome.wrong.astype(int) + outcome.unwritten).reshape(-1, outcome.out.shape[-1])
    colours = ListedColormap(list(_STATES.values()))
    axes.imshow(states, cmap=colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
    _whole_ticks(axes)
    return [Patch(color=colour, label=state) for state, colour in _STATES.items()]


def _curves(outcome: Outcome) -> Figure:
    figure, (out, expected) = _figure(2.8), _numbers(outcome)
    values, strip = figure.subplots(2, sharex=True, height_ratios=[5, 1])
    values.plot(expected, "o", color=style.GREY, fillstyle="none", markersize=6, label="expected")
    values.plot(out, ".", color="black", markersize=5, label=f"your {outcome.output.name}")
    values.set(ylabel="value", title=_title(outcome))
    handles = [*values.get_lines(), *_states(strip, outcome)]
    strip.set(xlabel=f"index in {outcome.output.name}", yticks=[])
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return figure


def _maps(outcome: Outcome) -> Figure:
    figure = _figure(3)
    out, expected = (part.reshape(-1, part.shape[-1]) for part in _numbers(outcome))
    finite = expected[np.isfinite(expected)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    *maps, states = figure.subplots(1, 3, sharey=True)
    titles = f"your {outcome.output.name}", "expected"
    for axes, values, title in zip(maps, (out, expected), titles, strict=True):
        image = axes.imshow(values, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
        axes.set(title=title, xlabel="column")
        _whole_ticks(axes)
    figure.suptitle(_title(outcome))
    maps[0].set_ylabel("row")
    figure.colorbar(image, ax=maps[1], label="value")
    figure.legend(handles=_states(states, outcome), loc="outside right center", frameon=False)
    states.set(title="where they differ", xlabel="column")
    return figure


def _costs(report: Report, counter: str, most: float) -> Figure:
    bars = {
        f"line {number}: {report.source[number][:52]}": spent
        for number, counters in report.line_counters.items()
        if (spent := getattr(counters, counter))
    }
    figure = _figure(1.2 + 0.3 * len(bars))
    axes = figure.subplots()
    drawn = axes.barh(
        range(len(bars) + 1), [*bars.values(), most], color=[*[_WRONG] * len(bars), _UNSET]
    )
    labels = [*bars, "budget for all lines"]
    axes.set_yticks(range(len(labels)), labels, family="monospace", size=9, parse_math=False)
    axes.bar_label(drawn, fmt="{:,.0f}", padding=3)
    axes.set(xlabel=budgets.WORDS[counter].noun, xmargin=0.15)
    axes.autoscale_view()
    axes.invert_yaxis()
    return figure


def _shares(unshared: Unshared) -> Figure:
    """The work of each thread, with the blocks one after the other."""
    figure, work = _figure(2.2), unshared.work.ravel()
    axes = figure.subplots()
    axes.stairs(work, np.arange(work.size + 1) - 0.5, fill=True, color=_WRONG, ec=_WRONG, lw=1.5)
    blocks, threads = unshared.work.shape
    axes.set(
        title=f"{unshared.what} by each thread",
        xlabel=f"thread, through {blocks:,} block{'s' * (blocks > 1)} of {threads:,}",
        ylabel=unshared.what,
        xmargin=0.01,
    )
    _whole_ticks(axes)
    style.tidy(axes, "y")
    return figure


def _threads(finding: Fault | Hint, block: int | tuple[int, ...]) -> Figure:
    """The block of each thread that the fault names, with that thread marked."""
    width, height = (*np.atleast_1d(block).tolist(), 1)[:2]
    blocks = list(dict.fromkeys(thread.block for thread in finding.threads))
    figure = _figure(1.3) if height == 1 else _figure(2.8, 3 + 3 * len(blocks))
    for axes, index in zip(figure.subplots(1, len(blocks), squeeze=False)[0], blocks, strict=True):
        cells = np.zeros((height, width))
        for number, thread in enumerate(finding.threads, 1):
            if thread.block == index:
                x, y = (*thread.thread, 0)[:2]
                cells[y, x] = number
        edges = np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5
        colours = ListedColormap(list(_STATES.values()))
        lines = 0.5 if width <= 128 else 0
        axes.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, ec=style.FAINT, lw=lines)
        _whole_ticks(axes)
        axes.set(title=f"{finding.kind}: block {', '.join(map(str, index))}", xlabel="threadIdx.x")
        if height == 1:
            axes.set_yticks([])
        else:
            axes.set(ylabel="threadIdx.y", aspect="equal")
            axes.invert_yaxis()
    marks = zip(finding.threads, (_WRONG, _UNSET), strict=False)
    handles = [Patch(color=colour, label=str(thread)) for thread, colour in marks]
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return figure
