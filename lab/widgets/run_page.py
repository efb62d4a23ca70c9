"""An explorer's page: a run, beside the pinned one."""

from collections.abc import Callable
from html import escape

import numpy as np

from lab.experiments import Run
from lab.experiments.results import describe
from lab.experiments.times import HOST
from lab.plots import style
from lab.plots.maps import SYMBOLS, changes, interest_of_pairs, maps_of
from lab.sim import Counters
from lab.widgets import markup
from lab.widgets.markup import Page, column, heading, note
from lab.widgets.time_page import pinned_note, time_page

_MOST_EXCESS = 32  # beyond this, one click could use up the memory
_MOST_PAIRS = 8
_COUNTERS: dict[str, Callable[[Counters], float]] = {
    "global load sectors": lambda c: c.global_load_sectors,
    "global store sectors": lambda c: c.global_store_sectors,
    "shared wavefronts": lambda c: c.shared_wavefronts,
    "bank conflicts": lambda c: c.bank_conflicts,
    "divergent branches": lambda c: c.divergent_branches,
    "barriers": lambda c: c.barriers,
    "atomics": lambda c: c.atomics,
    "flops a byte": lambda c: round(c.arithmetic_intensity, 2),
    "active lanes of 32": lambda c: round(c.active_lanes, 1),
}


def run_page(run: Run, pinned: Run | None) -> Page:
    if run.only_timed:
        return _timed_page(run, pinned)
    maps = markup.heat_maps(maps_of(run, pinned))
    compared = pinned if pinned and not pinned.only_timed else None
    where = "the simulator" if run.backend == "sim" else "the GPU"
    faulty = {line for fault in run.faults for line in fault.lines}
    # Helper launches, which pad or copy, have reports too.
    own = next((r for r in run.reports if _is_about(r.source, run.source)), None)
    hints = "".join(hint._repr_html_() for hint in run.hints)
    kind = "bad" if run.faults or run.wrong.any() else "overflow" if run.overflow else "good"
    accuracy = (_pairs if run.operator else _errors)(run, compared)
    parts = [
        f'<p class="kl-summary"><span class="kl-{kind}">{run.verdict}</span>'
        f" <b>{escape(describe(run.kernel, run.settings))}</b> on {where}. {escape(run.title)}</p>",
        note(run.idea),
        *map(markup.warning, run.warnings),
        markup.warning(run.overflow.explanation) if run.overflow else "",
        pinned_note(run, pinned),
        _changes(run, pinned),
        *(fault._repr_html_() for fault in run.faults),
        maps.html,
        markup.LATE,
        markup.row(accuracy, _counters(run, compared), _host_times(run)),
        markup.folded("hints", f"Hints ({len(run.hints)})", hints) if hints else "",
        markup.folded(
            "source", "Source", markup.listing(run.source, markup.counts_of(own), faulty=faulty)
        ),
    ]
    return Page("".join(parts), maps.values, time_page(run, pinned))


def _timed_page(run: Run, pinned: Run | None) -> Page:
    button = markup.button("Run it all, and check the result", in_full=True)
    name = escape(describe(run.kernel, run.settings))
    parts = [
        f'<p class="kl-summary"><span class="kl-plain">{run.verdict}</span> <b>{name}</b>. '
        f"{escape(run.title)}</p>",
        note(run.idea),
        *map(markup.warning, run.warnings),
        note("At this size only the time is shown, and no result is checked."),
        button * (run.excess <= _MOST_EXCESS),
        *map(note, run.notes),
        pinned_note(run, pinned),
        markup.LATE,
        markup.folded("source", "Source", markup.listing(run.source)),
    ]
    return Page("".join(parts), late=time_page(run, pinned))


def _is_about(counted: dict[int, str], source: dict[int, str]) -> bool:
    return any(source.get(number, "").strip() == text for number, text in counted.items())


def _changes(run: Run, pinned: Run | None) -> str:
    if not run.operator or pinned is None:
        return ""
    if (changed := changes(run, pinned)) is None:
        why = "was only timed" if pinned.only_timed else "has another length"
        return note(f"The pinned run {why}, so its answers are not compared.")
    pairs = zip(run.inputs, pinned.inputs, strict=True)
    is_same = all(
        np.array_equal(x.astype(float), y.astype(float), equal_nan=True) for x, y in pairs
    )
    operands = "the same" if is_same else "different"
    return note(f"{changed.sum():,} of {changed.size:,} answers changed; a and b are {operands}.")


def _pairs(run: Run, pinned: Run | None) -> str:
    """The pairs that are most worth a look, or else the first."""
    interest = interest_of_pairs(run, pinned)
    ranked = (np.flatnonzero(interest == rank)[:_MOST_PAIRS] for rank in np.unique(interest)[::-1])
    columns = dict(zip("ab", run.inputs, strict=True))
    columns |= {f"a {SYMBOLS[run.operator]} b": run.result, "NumPy": run.reference}
    if pinned and changes(run, pinned) is not None:
        columns[f"pinned ({SYMBOLS[pinned.operator]})"] = pinned.result
    rows = [
        [index, *(str(values[index]).lower().replace("nan", "NaN") for values in columns.values())]
        for index in sorted(np.concatenate(list(ranked))[:_MOST_PAIRS])
    ]
    return column(heading("Some of the pairs"), markup.table(["index", *columns], rows))


def _errors(run: Run, pinned: Run | None) -> str:
    before = pinned.errors.largest() if pinned else {}
    rows = [
        [name, *(f"{x:.3g}" for x in (*pair, *before.get(name, ())[:1]))]
        for name, pair in run.errors.largest().items()
    ]
    head = ["", "largest", "bound", *["pinned"] * bool(pinned)]
    return column(heading("Error against NumPy"), markup.table(head, rows))


def _counters(run: Run, pinned: Run | None) -> str:
    if not run.reports:
        return ""
    totals = [each.counters for each in (run, pinned) if each and each.reports]
    rows = [
        [name, *(f"{read(total):,}" for total in totals)]
        for name, read in _COUNTERS.items()
        if name == "bank conflicts" or any(map(read, totals))
    ]
    head = ["", "now", "pinned"] if len(totals) > 1 else []
    return column(heading("Simulated counters"), markup.table(head, rows))


def _host_times(run: Run) -> str:
    times = [time for time in run.speed.times if not time.is_on_gpu]
    rows = [[time.label, style.duration(time.seconds)] for time in times]
    return column(heading(HOST), markup.table([], rows), *map(note, run.notes), grow=True)
