"""Records a launch line by line, and finds in it the accesses that a fault is about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lab.base.arguments import copied
from lab.sim.checks.bounds import VERBS
from lab.sim.findings import Fault, Thread
from lab.sim.frontend.compiler import python_function
from lab.sim.profile.tracer import FoundError, Seeker, Spot, Step, Touch, TracedArray, Tracer
from lab.sim.report import Report
from lab.sim.simulation import simulate


class Culprit(NamedTuple):
    """Where a thread does what a fault is about. `kind` is that of its access, if it makes one."""

    step: int
    thread: int
    kind: str = ""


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
    parameters: list[str]
    spots: dict[Spot, list[Touch]]  # of the whole launch, with the touches that were kept
    copied_into: set[str]
    _name_of: Callable[[int], Thread]
    _again: Callable[..., Report] | None

    def thread(self, number: int) -> Thread:
        return self._name_of(number)

    def number(self, thread: Thread) -> int:
        block, within = (
            int(np.ravel_multi_index(index, lengths[: len(index)], order="F"))
            for index, lengths in zip(thread, (self.grid, self.block), strict=True)
        )
        return block * prod(self.block) + within

    def first_touch(self, spot: Spot, threads: range, progress: Any = None) -> Touch | None:
        """By any of these threads. If it lies past the last step, the launch runs again."""
        for touch in self.spots[spot]:
            if np.diff(touch.threads.searchsorted([threads.start, threads.stop])):
                return touch
        try:
            if self._again:
                seeker = partial(Seeker, wanted=spot, threads=threads)
                self._again(_tracer=seeker, progress=progress, check=False, count=False)
        except FoundError as found:
            return found.args[0]
        return None

    def accesses_of(self, fault: Fault) -> list[tuple[int, int]]:
        """(step, thread) for each access that a fault is about: two for a race."""
        return [(culprit.step, culprit.thread) for culprit in self.culprits(fault)]

    def culprits(self, fault: Fault) -> list[Culprit]:
        if fault.kind.endswith("-race") and len(fault.threads) == 2:
            return self._racing(fault)
        found = []
        for thread in map(self.number, fault.threads):
            steps = [
                (number, step)
                for number, step in enumerate(self.steps)
                if _is_at(step, fault) and thread in step.threads
            ]
            if fault.kind == "out-of-bounds":
                mine = [
                    Culprit(number, thread, kind)
                    for number, step in steps
                    for kind, threads in step.strays
                    if thread in threads
                ]
            else:
                # A call comes before the line inside it, which says more.
                steps.sort(key=lambda pair: pair[1].routine == self.steps[0].routine)
                mine = [culprit for _, culprit in self._touching(fault, thread)]
                mine += [Culprit(number, thread) for number, _ in steps]
            found += mine[:1]
        return found

    def _touching(self, fault: Fault, thread: int) -> Iterator[tuple[int, Culprit]]:
        """A thread's accesses to the fault's element, each with its turn among all accesses."""
        touches = ((n, touch) for n, step in enumerate(self.steps) for touch in step.touches)
        for turn, (number, touch) in enumerate(touches if fault.element is not None else ()):
            if touch.array.name == fault.array and touch.line in fault.source:
                shape = touch.array.initial.shape
                cell = np.ravel_multi_index(fault.element or (0,), shape or (1,), "clip")
                if cell in touch.cells[touch.threads == thread]:
                    yield turn, Culprit(number, thread, touch.kind)

    def _racing(self, fault: Fault) -> list[Culprit]:
        def accesses(thread: Thread) -> list[tuple[int, Culprit]]:
            """`x[0] += 1` both reads and writes, so keep to the one that the message names."""
            found = list(self._touching(fault, self.number(thread)))
            return [p for p in found if f"{thread} {VERBS[p[1].kind]}" in fault.message] or found

        earlier, later = map(accesses, fault.threads)
        is_one_block = fault.threads[0].block == fault.threads[1].block
        for late_turn, late in later:
            for turn, early in reversed(earlier):
                if turn > late_turn or early.kind == late.kind != "store":
                    continue
                between = self.steps[early.step : late.step] if is_one_block else ()
                if not any(step.at_barrier and early.thread in step.threads for step in between):
                    return [early, late]
        return []


def _is_at(step: Step, fault: Fault) -> bool:
    routine = step.routine
    return any(
        line.file == routine.file
        and line.number in routine.source
        and routine.start_of(line.number) == step.inner_line
        for line in fault.source
    )


def record(kernel: Any, grid: Any, block: Any, *args: Any, **options: Any) -> Recorded:
    """Like `simulate`, but on copies of the arguments."""
    tracers: list[Tracer] = []
    args = copied(args)  # the caller may change its own before the launch runs again
    given = dict(zip(python_function(kernel).__code__.co_varnames, args, strict=False))

    def run(**more: Any) -> Report:
        return simulate(kernel, grid, block, *copied(args), **options | more)

    report = run(_tracer=lambda launch: tracers.append(Tracer(launch, given)))
    tracer = tracers[-1]
    tracer.read_back()
    launch, size = tracer.launch, prod(tracer.launch.block)
    return Recorded(
        report,
        tracer.steps,
        list(tracer.arrays.values()),
        {name: value for name, value in given.items() if np.isscalar(value)},
        launch.grid,
        launch.block,
        not tracer.is_full,
        list(given),
        tracer.spots,
        tracer.copied_into,
        lambda number: launch.thread((number // size << launch.block_bits) + number % size),
        run if tracer.is_full else None,
    )
