"""Charts of rounding error, and of a number's bits."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from lab.experiments import Bits, Precision
from lab.plots import style

_POINTS_APART = 7
FIELD_COLOURS = {"sign": style.PINK, "exponent": style.ORANGE, "mantissa": style.SKY}


def precision_chart(precision: Precision) -> Figure:
    """Error against length, with each curve's bound dotted."""
    figure = style.new_figure(3.8)
    axes = figure.subplots()
    for number, (name, curve) in enumerate(precision.curves.items()):
        look = style.series(number)
        errors, bounds = (
            np.where(np.isfinite(y) & (y > 0), y, np.nan) for y in (curve.errors, curve.bounds)
        )
        remark = " (overflows)" * (not np.isfinite(curve.errors).all())
        remark = remark if curve.errors.any() else " (exact)"
        drawn = axes.plot(curve.lengths, errors, label=name + remark, **look)
        # A bound that has passed 100% says nothing, and would squash the other curves.
        drawn += axes.plot(curve.lengths, np.minimum(bounds, 10), ":", color=look["color"])
        # Curves often agree exactly, so each is drawn a little to the side of the one before.
        points = _POINTS_APART * (number - (len(precision.curves) - 1) / 2)
        for line in drawn:
            line.set_transform(offset_copy(axes.transData, figure, points, units="points"))
    axes.plot([], [], ":", color="black", label="bound")
    axes.set(xscale="log", yscale="log", xlabel="terms", ylabel="error / sum of the terms' sizes")
    axes.set_xticks(curve.lengths, [f"{n:,}" for n in curve.lengths])
    axes.set_ylim(top=min(axes.get_ylim()[1], 4))
    axes.minorticks_off()
    axes.set_title(precision.title, fontsize=11)
    style.legend(axes, precision.vary)
    style.tidy(axes)
    return figure


def bits_chart(bits: Bits) -> Figure:
    """The sign, exponent and mantissa, bit by bit."""
    figure = style.new_figure(1.2)
    axes, start = figure.subplots(), 0
    for name, colour in FIELD_COLOURS.items():
        digits = getattr(bits, name)
        places = start + np.arange(len(digits))
        bars = axes.bar(places, 1, 0.9, color=colour, label=name)
        axes.bar_label(bars, list(digits), label_type="center", fontsize=9, color=style.ON_COLOUR)
        start += len(digits)
    axes.set_title(f"{bits.number} in {bits.dtype} is {bits.stored:.20g}", fontsize=11)
    axes.set_xlim(-0.6, start - 0.4)
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
