"""Records a launch line by line: who ran, what they assigned, and which cells they touched."""

import ast
from bisect import bisect
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from lab.sim.access import Access
from lab.sim.compiler.program import python_function
from lab.sim.findings import Fault, Thread
from lab.sim.group import Group
from lab.sim.launch import Launch
from lab.sim.memory import ArrayRef, Origin, Overrun
from lab.sim.observers import Observer
from lab.sim.report import Report
from lab.sim.simulation import simulate
from lab.sim.source import Site, Source

MOST_STEPS = 5000
MOST_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class TracedArray:
    """A global array, or a shared one, of which each block has a copy."""

    name: str
    space: str
    initial: np.ndarray


@dataclass
class Touch:
    """One load, store or atomic. Threads are numbered through the launch, block after block."""

    array: TracedArray
    kind: str
    threads: np.ndarray
    addresses: np.ndarray
    size: int  # bytes for each thread
    cells: np.ndarray  # flat indices: a row for each thread, wider than one for a vector
    values: np.ndarray | None = None  # what a write left in those cells


@dataclass
class Step:
    """One line of the kernel, run by some threads together. Calls are stepped over."""

    line: int
    threads: np.ndarray
    touches: list[Touch] = field(default_factory=list)
    assigned: list[tuple[str, np.ndarray, Any]] = field(default_factory=list)
    strays: list[np.ndarray] = field(default_factory=list)  # threads that went out of bounds
    at_barrier: bool = False


@dataclass(repr=False)
class Recorded:
    """`is_complete` is false if the launch went on after the last step that was kept."""

    report: Report
    steps: list[Step]
    arrays: list[TracedArray]
    scalars: dict[str, Any]
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    is_complete: bool
    _name_of: Callable[[int], Thread]

    def thread(self, number: int) -> Thread:
        return self._name_of(number)

    def number(self, thread: Thread) -> int:
        block, within = (
            int(np.ravel_multi_index(index, lengths[: len(index)], order="F"))
            for index, lengths in zip(thread, (self.grid, self.block), strict=True)
        )
        return block * prod(self.block) + within

    def lines_of(self, fault: Fault) -> set[int]:
        """Where the statements that a fault names begin. Steps go by those lines."""
        lines = {step.line for step in self.steps}
        return {max((n for n in lines if n <= line), default=line) for line in fault.lines}

    def accesses_of(self, fault: Fault) -> list[tuple[int, int]]:
        """(step, thread) for each access that a fault is about: two for a race."""
        threads, lines = [self.number(thread) for thread in fault.threads], self.lines_of(fault)
        if fault.kind.endswith("-race") and len(threads) == 2:
            return self._racing(fault, *threads)
        found = []
        for thread in threads:
            if fault.kind == "out-of-bounds":
                steps = [
                    number
                    for number, step in enumerate(self.steps)
                    if step.line in lines and any(thread in part for part in step.strays)
                ]
            else:
                steps = [number for number, _ in self._touching(fault, thread)] or [
                    number
                    for number, step in enumerate(self.steps)
                    if step.line in lines and thread in step.threads
                ]
            found += [(number, thread) for number in steps[:1]]
        return found

    def _touching(self, fault: Fault, thread: int) -> Iterator[tuple[int, str]]:
        lines = self.lines_of(fault)
        for number, step in enumerate(self.steps):
            for touch in step.touches if step.line in lines else ():
                if touch.array.name == fault.array and fault.element is not None:
                    cell = np.ravel_multi_index(fault.element, touch.array.initial.shape, "clip")
                    if cell in touch.cells[touch.threads == thread]:
                        yield number, touch.kind

    def _racing(self, fault: Fault, first: int, second: int) -> list[tuple[int, int]]:
        earlier, size = list(self._touching(fault, first)), prod(self.block)
        for late, late_kind in self._touching(fault, second):
            for early, kind in reversed(earlier):
                conflict = kind != late_kind or kind == "store"
                ordered = first // size == second // size and any(
                    step.at_barrier and first in step.threads for step in self.steps[early:late]
                )
                if early <= late and conflict and not ordered:
                    return [(early, first), (late, second)]
        return []


def record(kernel: Any, grid: Any, block: Any, *args: Any, **options: Any) -> Recorded:
    """Like `simulate`, but on copies of the arguments."""
    tracers: list[_Tracer] = []
    function = python_function(kernel)
    given = dict(zip(function.__code__.co_varnames, args, strict=False))
    nodes = ast.walk(Source(function).definition)
    starts = sorted({node.lineno for node in nodes if isinstance(node, ast.stmt | ast.Lambda)})

    def attach(launch: Launch) -> Observer:
        tracers.append(_Tracer(launch, given, starts))
        return tracers[0]

    report = simulate(kernel, grid, block, *deepcopy(args), _tracer=attach, **options)
    (tracer,) = tracers
    launch, size = tracer.launch, prod(tracer.launch.block)
    launch.observers = []  # the trace outlives them, and their shadows are large
    return Recorded(
        report,
        tracer.steps,
        list(tracer.arrays.values()),
        {name: value for name, value in given.items() if np.isscalar(value)},
        launch.grid,
        launch.block,
        not tracer.is_full,
        lambda number: launch.thread((number // size << launch.block_bits) + number % size),
    )


class _Tracer(Observer):
    def __init__(self, launch: Launch, given: dict[str, Any], starts: list[int]) -> None:
        super().__init__(launch)
        self._starts = starts  # the first line of each statement
        self.steps: list[Step] = []
        self.arrays: dict[tuple[Any, ...], TracedArray] = {}
        self.is_full = False
        self._given, self._kernel, self._values = given, launch.program.kernel.site, 0
        self._unread: tuple[Touch, Origin, np.ndarray] | None = None

    def statement(self, group: Group) -> None:
        if self._is_own(group):
            self._step(group, starts=True)

    def assigned(self, group: Group, variable: str, value: Any) -> None:
        if self._is_own(group) and (step := self._step(group)):
            step.assigned.append((variable, self._numbers(group), self._gathered(group, value)))

    def access(self, access: Access) -> None:
        origin = access.origin
        is_shown = access.buffer.space != "local" and not origin.dtype.names
        if not is_shown or not (step := self._step(access.group)):
            return
        addresses, size = access.group.gather(access.address), access.dtype.itemsize
        parts = np.arange(0, size, origin.dtype.itemsize)
        cells = _cells(origin, addresses[:, None] + parts)
        threads = self._numbers(access.group)
        touch = Touch(self._array(origin), access.kind, threads, addresses.copy(), size, cells)
        step.touches.append(touch)
        self._values += 2 * cells.size
        if access.kind != "load":
            inside = access.addresses - (addresses - origin.offset) % origin.dtype.itemsize
            self._unread = touch, origin, inside[:, None] + parts

    def out_of_bounds(self, access: Access, overrun: Overrun) -> None:
        if step := self._step(access.group):
            step.strays.append(self._numbers(access.group))

    def barrier(self, groups: list[Group], grid_wide: bool, exits: dict[Site, Any]) -> None:
        reached = []
        for group in groups:
            if step := self._step(group):
                step.threads = np.union1d(step.threads, self._numbers(group))
                reached.append(step)
        for step in reached:
            step.at_barrier = True

    def finish(self, report: Report) -> None:
        self._read_back()

    def _read_back(self) -> None:
        """Observers hear of a store before it happens, so its values are read an event later."""
        if self._unread:
            (touch, origin, addresses), self._unread = self._unread, None
            touch.values = origin.buffer.view(origin.dtype, False).take(addresses, mode="clip")

    def _is_own(self, group: Group) -> bool:
        site = group.site
        return len(group.frames) == 1 and site.function == self._kernel.function and not site.caller

    def _step(self, group: Group, starts: bool = False) -> Step | None:
        """The step that an event belongs to, or None once the trace is full."""
        self._read_back()
        if self.is_full:
            return None
        site = group.frames[0].current.end.instruction.site if group.frames[1:] else group.site
        last = self.steps[-1] if self.steps else None
        if (site := site.caller or site).function != self._kernel.function and last:
            line = last.line  # in a helper that was inlined from the kernel's own file
        else:
            line = self._starts[bisect(self._starts, site.line.number) - 1]
        starts = starts or not last or last.at_barrier or line != last.line
        self.is_full = self._values > MOST_VALUES or (starts and len(self.steps) >= MOST_STEPS)
        if self.is_full:
            return None
        if starts:
            self.steps.append(Step(line, self._numbers(group)))
        return self.steps[-1]

    def _numbers(self, group: Group) -> np.ndarray:
        self._values += group.count
        blocks, threads = np.divmod(group.thread_ids, 1 << self.launch.block_bits)
        numbers: np.ndarray = blocks * self.wave.block_size + threads
        return numbers

    def _gathered(self, group: Group, value: Any) -> Any:
        """An array with a value for each thread, a tuple of those, or None for anything else."""
        if isinstance(value, tuple):
            return tuple(self._gathered(group, part) for part in value)
        if isinstance(value, ArrayRef) or not isinstance(value, np.ndarray | np.generic):
            return None
        return group.gather(value).copy()

    def _array(self, origin: Origin) -> TracedArray:
        space = origin.buffer.space
        key = origin.name, space, origin.shape, origin.dtype
        if key not in self.arrays:
            if space == "shared":
                initial = np.zeros(origin.shape, origin.dtype)
            elif isinstance(self._given.get(origin.name), np.ndarray):
                initial = self._given[origin.name].copy()
            else:
                layout = origin.buffer.raw, origin.offset, origin.strides
                initial = np.ndarray(origin.shape, origin.dtype, *layout).copy()
            self.arrays[key] = TracedArray(origin.name, space, initial)
        return self.arrays[key]


def _cells(origin: Origin, addresses: np.ndarray) -> np.ndarray:
    """`Origin.element` for many addresses, as flat indices."""
    axes = list(zip(origin.shape, origin.strides, strict=True))
    rest = addresses - origin.offset - sum((n - 1) * step for n, step in axes if step < 0)
    cells = np.zeros_like(rest)
    for axis in sorted(range(len(axes)), key=lambda axis: -abs(axes[axis][1])):
        extent, step = axes[axis]
        if step and extent > 1:
            position, rest = np.divmod(rest, abs(step))
            position = position.clip(0, extent - 1)
            cells += (position if step > 0 else extent - 1 - position) * prod(
                origin.shape[axis + 1 :]
            )
    return cells
