"""Charts of speed, and of occupancy."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lab.base.hardware import ceil_div
from lab.contests.table import Table, is_flawed
from lab.experiments import Ladder, OccupancySweep
from lab.experiments.results import describe
from lab.plots import style

_PREDICTED: dict[str, Any] = {"hatch": "//", "edgecolor": "white", "linewidth": 0}


def ladder_chart(ladder: Ladder) -> Figure:
    """The chart that `ladder.view` names."""
    views = {"rungs": _rungs, "sizes": _sizes, "tiles": _tiles, "roofline": _roofline}
    figure = views[ladder.view](ladder)
    figure.suptitle(ladder.title, fontsize=11, parse_math=False)
    absent = [name for name, guest in ladder.mine.items() if not guest.seconds]
    if absent and ladder.view != "tiles":
        text = f"Left out: {', '.join(absent)}. Its note says why."
        figure.supxlabel(text, fontsize=9, color=style.RED, parse_math=False)
    return figure


def _rate_text(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _rungs(ladder: Ladder) -> Figure:
    entries, mine = list(ladder.fastest().values()), ladder.my_rates()
    names = [describe(e.kernel, e.tuning) for e in entries] + [f"{n} (predicted)" for n in mine]
    figure = style.new_figure(1.0 + 0.27 * len(names))
    axes, rates = figure.subplots(), [*map(ladder.rate, entries), *mine.values()]
    peer = max(ladder.peers.values(), key=ladder.rate, default=None)
    colours = [style.ORANGE if entry.is_peer else style.BLUE for entry in entries]
    bars = axes.barh(range(len(names)), rates, color=colours + [style.GREEN] * len(mine))
    labels = [_rate_text(rate) for rate in rates]
    for number, bar in enumerate(bars):
        if number >= len(entries):
            bar.set(**_PREDICTED)
        if peer and (number >= len(entries) or not entries[number].is_peer):
            share = rates[number] / ladder.rate(peer)
            labels[number] += f"  ({share:{'.2f' if share >= 0.01 else '.1g'}} of {peer.kernel})"
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set_yticks(range(len(names)), map(_plain, names), size=9)
    axes.set(xlim=(0, 1.35 * max(rates)), ylim=(len(names) - 0.4, -0.6))
    axes.set_xlabel(f"{ladder.unit} (higher is faster)")
    style.tidy(axes, "x")
    return figure


def _plain(label: str) -> str:
    """A user's label is neither mathematics nor, by its underscore, hidden from a legend."""
    return label.replace("$", r"\$").lstrip("_")


def _look_of_mine(number: int) -> dict[str, Any]:
    marker = "*" if not number else (number + 5, 1, 0)  # stars with ever more points
    return {"color": "black", "marker": marker, "markerfacecolor": "none"}


def _tiles(ladder: Ladder) -> Figure:
    """A chart for each rung: its best rate for each value of its first parameter."""
    tuned = {name: entry for name, entry in ladder.rungs.items() if entry.tuning}
    rows = max(ceil_div(len(tuned), 4), 1)
    figure = style.new_figure(0.6 + 1.7 * rows)
    for number, (name, best) in enumerate(tuned.items()):
        knob, axes = next(iter(best.tuning)), figure.add_subplot(rows, 4, number + 1)
        rates: dict[str, float] = {}
        for entry in (entry for entry in ladder.entries() if entry.kernel == name):
            value = str(entry.tuning[knob])
            rates[value] = max(rates.get(value, 0), ladder.rate(entry))
        values = sorted(rates, key=lambda value: (len(value), value))
        lengths = [rates[value] for value in values]
        bars = axes.barh(range(len(values)), lengths, color=style.BLUE)
        axes.bar_label(bars, list(map(_rate_text, lengths)), padding=2, fontsize=8)
        axes.set_yticks(range(len(values)), values, size=8)
        axes.set(xlim=(0, 1.4 * max(lengths)), xticks=[], ylim=(max(len(values), 4) - 0.4, -0.6))
        axes.set_title(f"{name}, by {knob}", fontsize=10)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"{ladder.unit}; each rung has its own scale", fontsize=10)
    return figure


def _sizes(ladder: Ladder) -> Figure:
    figure = style.new_figure(4.2)
    axes, by_size = figure.subplots(), {size: ladder.fastest(size) for size in ladder.sizes}
    kernels = {name: e.is_peer for best in by_size.values() for name, e in best.items()}
    for number, (name, is_peer) in enumerate(kernels.items()):
        rates = {size: ladder.rate(best[name]) for size, best in by_size.items() if name in best}
        look: dict[str, Any] = style.series(number) | {"linewidth": 1.2}
        if is_peer:  # wide and pale, behind the rungs that match it
            look |= {"linestyle": "-", "linewidth": 6, "alpha": 0.45, "marker": "", "zorder": 1}
        axes.plot(list(rates), list(rates.values()), label=name, **look)
    mine = {size: ladder.my_rates(size) for size in ladder.sizes}
    for number, name in enumerate(ladder.mine):
        if rates := {size: found[name] for size, found in mine.items() if name in found}:
            look = _look_of_mine(number) | {"label": _plain(f"{name} (predicted)")}
            axes.plot(list(rates), list(rates.values()), ":", markersize=9, **look)
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", ylabel=f"{ladder.unit}, best settings at each size")
    axes.set_xlabel("side of the matrices" if ladder.op == "matmul" else "elements")
    if ladder.op == "matmul":
        axes.set_xticks(ladder.sizes, map(str, ladder.sizes))
    axes.yaxis.set_major_formatter("{x:g}")
    style.legend(axes)
    style.tidy(axes)
    return figure


def _roofline(ladder: Ladder) -> Figure:
    figure = style.new_figure(4.2)
    axes, top = figure.subplots(), ladder.compute_roof
    points = ladder.intensity
    mine = {name: x for name in ladder.my_rates() if (x := ladder.mine[name].intensity)}
    places = [0.25, 64, *points.values(), *mine.values()]
    span = np.geomspace(min(places) / 2, max(places) * 4, 200)
    label = f"compute roof, {top:.3g} {ladder.unit}"
    axes.axhline(top, color="black", linestyle="--", linewidth=1, label=label)
    if bandwidth := ladder.memory_roof:
        roof = np.minimum(span * bandwidth / 1e3, top)
        axes.plot(span, roof, color="black", label=f"memory roof, {bandwidth:,.0f} GB/s")
    for number, (name, intensity) in enumerate(points.items()):
        look: dict[str, Any] = style.series(number) | {"markersize": 9, "linestyle": ""}
        entry = ladder.rungs[name]
        axes.plot(intensity, ladder.rate(entry), label=describe(name, entry.tuning), **look)
    for number, (name, intensity) in enumerate(mine.items()):
        look = _look_of_mine(number) | {"label": _plain(f"{name} (predicted)"), "linestyle": ""}
        axes.plot(intensity, ladder.my_rates()[name], markersize=11, **look)
    axes.set(xscale="log", yscale="log", xlim=(span[0], span[-1]), ylabel=ladder.unit)
    axes.set_xlabel("flops for each byte that threads load (counted by the simulator)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    style.legend(axes)
    style.tidy(axes)
    return figure


def times_chart(table: Table) -> Figure:
    """A bar for each row of `lab.compare_kernels` or `lab.profile_launches`."""
    rows, figure = table.rows, style.new_figure(1.1 + 0.3 * len(table.rows))
    axes, seconds = figure.subplots(), [row["seconds"] or 0 for row in rows]
    longest = max(seconds, default=0) or 1
    unit, size = ("s", 1) if longest >= 1 else ("ms", 1e-3) if longest >= 1e-3 else ("µs", 1e-6)
    colours = [style.RED if is_flawed(row) else style.BLUE for row in rows]
    look = _PREDICTED if table.origin == "predicted" else {}
    bars = axes.barh(range(len(rows)), [time / size for time in seconds], color=colours, **look)
    axes.bar_label(bars, list(map(_caption, rows)), padding=4, fontsize=9)
    axes.set_yticks(range(len(rows)), [_plain(row["kernel"]) for row in rows], size=9)
    axes.set(xlim=(0, 1.8 * longest / size), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel(f"{unit} (shorter is faster)")
    figure.suptitle(table.title, fontsize=11, parse_math=False)
    style.tidy(axes, "x")
    return figure


def _caption(row: dict[str, Any]) -> str:
    parts = [style.duration(row["seconds"]) if row["seconds"] else "no time"]
    parts += [f"likely limit: {row['limited_by']}"] * bool(row["limited_by"])
    parts += [f"{row.get('launches', 0):,} launches"] * (row.get("launches", 0) > 1)
    if row["seconds"] or row.get("right") is False:
        parts += {False: ["WRONG"], None: ["unchecked"], True: []}[row.get("right", True)]
    return ", ".join(parts + ["FAULTS"] * bool(row["faults"]))


def occupancy_chart(sweep: OccupancySweep) -> Figure:
    """Occupancy against each resource, with the chosen value marked."""
    figure, chosen = style.new_figure(2.8), sweep.chosen
    curves = {
        "threads a block": (sweep.by_threads, sweep.threads),
        "shared memory a block (KiB)": (sweep.by_shared_kib, sweep.shared_kib),
        "registers a thread": (sweep.by_registers, sweep.registers),
    }
    plots = figure.subplots(1, 3, sharey=True)
    for axes, (label, (fits, value)) in zip(plots, curves.items(), strict=True):
        shares = [100 * fit.fraction for fit in fits.values()]
        axes.step(list(fits), shares, where="mid", color=style.BLUE)
        axes.plot(value, 100 * chosen.fraction, "o", color=style.ORANGE, markersize=8)
        axes.set(xlabel=label, ylim=(-4, 105))
        style.tidy(axes)
    plots[0].set_ylabel("occupancy (%)")
    held = f"blocks: {chosen.blocks}, warps: {chosen.warps}"
    title = f"{chosen.fraction:.0%} of a multiprocessor ({held}), limited by {chosen.limited_by}"
    figure.suptitle(title, fontsize=11)
    return figure
