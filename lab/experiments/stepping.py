"""The state of a traced launch after any of its steps."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from lab.base.choices import check_choice
from lab.base.hardware import WARP_SIZE
from lab.base.mistakes import briefly
from lab.kernels.source import source_of
from lab.sim.ir.sites import ENTERED, RETURNED
from lab.sim.profile.tracer import TracedArray
from lab.sim.trace import Recorded, record

SCOPES = ("thread", "warp", "block")
NOBODY = -1


@dataclass(frozen=True)
class ArrayState:
    """`read`, `written` and `now` mark cells that the chosen threads have touched.

    `writer` is the last thread of any to write a cell, or -1, and `written_at` is its step.
    """

    space: str
    values: np.ndarray
    read: np.ndarray
    written: np.ndarray
    now: np.ndarray
    writer: np.ndarray
    written_at: np.ndarray


@dataclass(repr=False)
class Trace(Recorded):
    source: dict[int, str]

    @property
    def block_size(self) -> int:
        return prod(self.block)

    def at(self, step: int, block: int = 0, thread: int = 0, scope: str = "thread") -> "Moment":
        """The state after a step. A negative step counts from the end."""
        check_choice("scope", scope, SCOPES)
        limits = len(self.steps), prod(self.grid), self.block_size
        step = step + len(self.steps) if step < 0 else step
        for name, value, limit in zip(
            ("step", "block", "thread"), (step, block, thread), limits, strict=True
        ):
            if not 0 <= value < limit:
                raise ValueError(f"{name} must be from 0 to {limit - 1}, not {value}")
        return Moment(self, step, block, thread, scope)

    def neighbour(self, step: int, block: int, direction: int, barrier: bool = False) -> int:
        """The block's next or previous step, or barrier. Without one, as far as it gets."""
        reached = step
        for number in range(step + direction, len(self.steps) if direction > 0 else -1, direction):
            if block in self.steps[number].threads // self.block_size:
                reached = number
                if not barrier or self.steps[number].at_barrier:
                    break
        return reached

    def __repr__(self) -> str:
        return f"<trace of {self.report.kernel}: {len(self.steps):,} steps>"


@dataclass(frozen=True, repr=False)
class Moment:
    trace: Trace
    step: int
    block: int
    thread: int
    scope: str

    @property
    def line(self) -> int:
        return self.trace.steps[self.step].line

    @property
    def function(self) -> str:
        """The kernel, or the device function that it has called on `line`."""
        return self.trace.steps[self.step].routine.name

    @property
    def inner_line(self) -> int:
        return self.trace.steps[self.step].inner_line

    @property
    def source(self) -> dict[int, str]:
        """That of `function`."""
        routine, kernel = (self.trace.steps[number].routine for number in (self.step, 0))
        return self.trace.source if routine == kernel else routine.source

    @property
    def first_of_block(self) -> int:
        return self.block * self.trace.block_size

    @property
    def active(self) -> np.ndarray:
        """For each thread of the block, whether it ran this step."""
        block = self.first_of_block + np.arange(self.trace.block_size)
        return np.isin(block, self.trace.steps[self.step].threads)

    @cached_property
    def calls(self) -> list[tuple[str, dict[str, Any]]]:
        """The functions that the thread is in, from the kernel inwards, with their variables."""
        number = self.first_of_block + self.thread
        stack = shown = [(self.trace.report.kernel, dict(self.trace.scalars))]
        for step in self.trace.steps[: self.step + 1]:
            shown = stack  # a function that returns in a step is still on show after it
            for name, threads, values in step.assigned:
                position = int(threads.searchsorted(number))
                if position == len(threads) or threads[position] != number:
                    continue
                if name == ENTERED:
                    stack = shown = [*stack, (step.routine.name, {})]
                elif values is not None:
                    stack[-1][1][name] = _picked(values, position)
                if name == RETURNED:
                    stack = stack[:-1]
        return shown

    @property
    def variables(self) -> dict[str, Any]:
        """Those of the function that the thread is in."""
        return self.calls[-1][1]

    @cached_property
    def arrays(self) -> dict[str, ArrayState]:
        states: dict[str, ArrayState] = {}
        for array in self.trace.arrays:
            name = array.name
            while name in states:  # device functions may use one name for different arrays
                name += "'"
            states[name] = self._replay(array)
        return states

    def _threads_of(self, scope: str) -> tuple[int, int]:
        size = self.trace.block_size
        span = {"thread": 1, "warp": WARP_SIZE, "block": size}[scope]
        start = self.thread // span * span
        return self.first_of_block + start, self.first_of_block + min(start + span, size)

    def _replay(self, array: TracedArray) -> ArrayState:
        values = array.initial.flatten()
        read, written, now = np.zeros((3, values.size), bool)
        writer, written_at = np.full((2, values.size), NOBODY, np.int32)
        owner = {"shared": "block", "local": "thread"}.get(array.space)  # of the copy on show
        chosen = self._threads_of("thread" if owner == "thread" else self.scope)
        for number, step in enumerate(self.trace.steps[: self.step + 1]):
            for touch in (touch for touch in step.touches if touch.array is array):
                cells = touch.cells[slice(*touch.threads.searchsorted(chosen))]
                (read if touch.kind == "load" else written)[cells] = True
                now[cells] = number == self.step
                if touch.values is not None:
                    seen = touch.threads.searchsorted(self._threads_of(owner)) if owner else [None]
                    cells, part = touch.cells[slice(*seen)], slice(*seen)
                    values[cells], written_at[cells] = touch.values[part], number
                    writer[cells] = touch.threads[part, None]
        parts = values, read, written, now, writer, written_at
        return ArrayState(array.space, *(part.reshape(array.initial.shape) for part in parts))

    def __repr__(self) -> str:
        who = self.trace.thread(self.first_of_block + self.thread)
        return f"{self.trace.report.kernel} after step {self.step}, following {who}"


def _picked(values: Any, position: int) -> Any:
    if isinstance(values, tuple):
        return tuple(_picked(part, position) for part in values)
    return None if values is None else values[position]


@briefly
def trace(kernel: Any, grid: Any, block: Any, *args: Any, **options: Any) -> Trace:
    """Record a launch to step through. It takes what `lab.simulate` does, and copies arrays."""
    return Trace(**vars(record(kernel, grid, block, *args, **options)), source=source_of(kernel))
