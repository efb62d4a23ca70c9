"""The inspector: step through a launch."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, Self

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from lab import experiments, plots
from lab.base.hardware import DEFAULT_CAPABILITY, WARP_SIZE
from lab.base.mistakes import briefly
from lab.experiments import Moment, Trace
from lab.experiments.stepping import NOBODY, SCOPES, ArrayState
from lab.plots.memory import window
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.sim.trace import Culprit
from lab.widgets import markup
from lab.widgets.controls import Menu, button, slider
from lab.widgets.markup import Page, cell, column, heading, note
from lab.widgets.panel import Panel

_DOINGS = {"load": ", which reads", "store": ", which writes", "atomic": ", which updates"}
_STOPS_EARLY = (
    "The trace stops early, and the launch went on after its last step: try a smaller one."
)
_MOST_LISTED = 16  # values of a local array
_ARRAY_PIXELS = 160  # in height


class Inspector(Panel):
    def __init__(self, trace: Trace, scope: str, **first: Any) -> None:
        self.trace = trace
        self._accesses = [trace.culprits(fault) for fault in trace.report.faults]
        widgets = {
            "step": slider("step", range(len(trace.steps)), 0),
            "block_index": slider("block", range(prod(trace.grid)), 0),
            "thread": slider("thread", range(trace.block_size), 0),
            "scope": Menu("cells of", SCOPES, scope),
            "play_by": Menu("play by", ("line", "barrier"), "line"),
        }
        self.player = ipywidgets.Play(max=10**9, interval=400, show_repeat=False)
        self.player.observe(self._tick, "value")
        self.buttons = (
            button("Barrier", self.previous_barrier, "fast-backward", "Previous barrier"),
            button("Line", self.previous_line, "step-backward", "Previous line"),
            button("Line", self.next_line, "step-forward", "Next line"),
            button("Barrier", self.next_barrier, "fast-forward", "Next barrier"),
        )
        super().__init__("inspector", widgets, (*self.buttons, self.player), **first)

    def next_line(self) -> None:
        self._go(1, barrier=False)

    def previous_line(self) -> None:
        self._go(-1, barrier=False)

    def next_barrier(self) -> None:
        self._go(1, barrier=True)

    def previous_barrier(self) -> None:
        self._go(-1, barrier=True)

    def show_fault(self, fault: int = 0, access: int = 0) -> Moment:
        """Go to one of the accesses that a fault is about, and follow its thread."""
        if not 0 <= fault < len(self._accesses):
            raise ValueError(f"there is no fault {fault}: the launch has {len(self._accesses)}")
        if not 0 <= access < len(found := self._accesses[fault]):
            raise ValueError(f"there is no access {access}: the trace has {len(found)} for this")
        return self.set(**self._place(*found[access][:2]))

    def at_mistake(self, wrong: Mapping[int, np.ndarray]) -> Self:
        """Go to the first fault, or to the writing of the first wrong element, or to the end.

        `wrong` marks the elements of some arguments, by their position.
        """
        end = self.trace.at(-1)
        places = [(culprits[0].step, culprits[0].thread) for culprits in self._accesses if culprits]
        for position, marked in wrong.items():
            if state := end.arrays.get(self.trace.parameters[position]):
                found = np.reshape(marked, state.writer.shape) & (state.writer != NOBODY)
                places += zip(state.written_at[found][:1], state.writer[found][:1], strict=True)
        self.set(**self._place(*map(int, places[0] if places else (end.step, 0))))
        return self

    def _place(self, step: int, number: int) -> dict[str, Any]:
        block, thread = divmod(number, self.trace.block_size)
        return {"step": step, "block_index": block, "thread": thread, "scope": "thread"}

    def _go(self, direction: int, barrier: bool) -> None:
        step, block = self.values["step"], self.values["block_index"]
        self.move(step=self.trace.neighbour(step, block, direction, barrier))

    def _tick(self, change: Any) -> None:
        """The player is only a clock. Its stop button sets it to zero."""
        before = self.values["step"]
        if not change.new:
            self.move(step=0)
            return
        self._go(1, barrier=self.values["play_by"] == "barrier")
        if self.values["step"] == before:
            self.player.playing = False

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Moment:
        return self.trace.at(*(values[name] for name in ("step", "block_index", "thread", "scope")))

    def plot(self, data: Moment) -> Figure:
        return plots.moment_chart(data)

    def page(self, data: Moment) -> Page:
        trace = self.trace
        step = trace.steps[data.step]
        lines = (line for fault in trace.report.faults for line in fault.source)
        faulty = {line.number for line in lines if line.file == step.routine.file}
        listing = markup.listing(data.source, current=[data.inner_line], faulty=faulty)
        where = f"After step {data.step} of {len(trace.steps) - 1}: line {data.inner_line}"
        if data.source is not trace.source:
            where += f" of {data.function}, called from line {data.line} of {trace.report.kernel}"
        keys = {
            "kl-read": f"read by this {data.scope}",
            "kl-written": f"written by this {data.scope}",
            "kl-now": "in this step",
            "kl-filled": "written by others",
        }
        arrays = (_array(trace, name, state) for name, state in data.arrays.items())
        faults = map(self._fault, trace.report.faults, self._accesses)
        thread = markup.box("kl-scroll", _lanes(data), _variables(data))
        parts = [
            markup.box("kl-steps", column(heading(where), listing), thread),
            "" if trace.is_complete else markup.warning(_STOPS_EARLY),
            markup.box("kl-row kl-arrays kl-scroll", *arrays),
            markup.key(keys),
            markup.box("kl-faults kl-scroll", *faults),
        ]
        return Page(markup.box("kl-inspector", *parts))

    def _fault(self, fault: Any, culprits: list[Culprit]) -> str:
        buttons = [
            markup.button(
                f"Go to {self.trace.thread(number)}{_DOINGS.get(kind, '')} "
                f"at line {self.trace.steps[step].inner_line}",
                **self._place(step, number),
            )
            for step, number, kind in culprits
        ]
        return "".join(buttons) + fault._repr_html_()


def _lanes(moment: Moment) -> str:
    active = moment.active
    lanes = [
        cell(
            "kl-on" * is_active + " kl-now" * (thread == moment.thread),
            f"{moment.trace.thread(moment.first_of_block + thread)}\n"
            f"warp {thread // WARP_SIZE}, lane {thread % WARP_SIZE}",
            attributes=markup.sets(thread=thread),
        )
        for thread, is_active in enumerate(active.tolist())
    ]
    title = f"Active lanes: {active.sum()} of {active.size}, a warp to a row"
    return heading(title) + markup.cells(lanes, WARP_SIZE, 9)


def _variables(moment: Moment) -> str:
    who = moment.trace.thread(moment.first_of_block + moment.thread)
    rows = [
        [name, _text(value), getattr(value, "dtype", type(value).__name__)]
        for name, value in moment.variables.items()
    ]
    for name, state in moment.arrays.items():
        if state.space == "local":
            pairs = zip(state.values.flat[:_MOST_LISTED], state.writer.flat, strict=False)
            listed = ["?" if writer == NOBODY else str(value) for value, writer in pairs]
            listed += ["..."] * (state.values.size > _MOST_LISTED)
            rows.append([name, f"[{', '.join(listed)}]", state.values.dtype])
    within = "".join(f" \N{RIGHTWARDS ARROW} {name}" for name, _ in moment.calls[1:])
    title = f"Variables of {who}" + f", in {moment.calls[0][0]}{within}" * bool(within)
    return heading(title) + (markup.table([], rows) if rows else note("None yet"))


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    return "an array" if value is None else str(value)


def _array(trace: Trace, name: str, state: ArrayState) -> str:
    shown, shape = window(state), state.values.shape
    marks = {"kl-filled": state.writer != NOBODY, "kl-read": state.read}
    marks |= {"kl-written": state.written, "kl-now": state.now}
    flat = shown[shown >= 0]
    indices = np.transpose(np.unravel_index(flat, shape or (1,))).tolist()
    writers = {number: trace.thread(number) for number in set(state.writer.flat[flat]) - {NOBODY}}
    cells = []
    for position, index in zip(flat.tolist(), indices, strict=True):
        tip = f"{name}{index} = {state.values.flat[position]!s}"
        if writer := writers.get(state.writer.flat[position]):
            step = state.written_at.flat[position]
            tip += f"\nwritten by {writer}\nat line {trace.steps[step].line}, step {step}"
        elif name in trace.copied_into:
            tip = f"{name}{index}: asynchronous copies are not shown"
        elif state.space in ("shared", "local"):
            tip = f"{name}{index}: not written yet"
        cells.append(cell(" ".join(k for k, mark in marks.items() if mark.flat[position]), tip))
    part = f", from {indices[0]} to {indices[-1]}" if len(flat) < state.values.size else ""
    pixels = 12 if max(shown.shape) <= 8 else max(4, min(8, _ARRAY_PIXELS // len(shown) - 1))
    title = f"{name} {list(shape)}, {state.space}{part}"
    return column(heading(title), markup.cells(cells, shown.shape[1], pixels))


@briefly
def inspector(
    kernel: Any,
    grid: Any,
    block: Any,
    *args: Any,
    shared_bytes: int = 0,
    cc: Any = DEFAULT_CAPABILITY,
    limit: float = DEFAULT_LIMIT,
    step: int = 0,
    block_index: int = 0,
    thread: int = 0,
    scope: str = "thread",
) -> Inspector:
    """Step through a launch on the simulator. A negative `step` counts from the end."""
    options = {"shared_bytes": shared_bytes, "cc": cc, "limit": limit}
    trace = experiments.trace(kernel, grid, block, *args, **options)
    step = trace.at(step).step
    return Inspector(trace, scope, step=step, block_index=block_index, thread=thread)
