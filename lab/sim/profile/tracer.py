"""Notes each step of a launch: who ran, what they assigned, and which cells they touched."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lab.sim.ir.sites import ENTERED, RETURNED, Line, Routine, Site
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Met, Observer, Traced, Trouble
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.memory import ArrayRef, Origin

MOST_STEPS = 5000
MOST_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class TracedArray:
    """Each block has its own copy of a shared array, and each thread of a local one."""

    name: str
    space: str
    initial: np.ndarray


@dataclass
class Touch:
    """One load, store or atomic. Threads are numbered through the launch, block after block."""

    array: TracedArray
    kind: str
    line: Line
    threads: np.ndarray
    addresses: np.ndarray
    size: int  # bytes for each thread
    cells: np.ndarray  # flat indices: a row for each thread, wider than one for a vector
    values: np.ndarray | None = None  # what a write left in those cells


class Spot(NamedTuple):
    """A load, store or atomic in the source, as reached from one line of the kernel."""

    line: int
    kind: str
    array: str
    site: Site


@dataclass
class Step:
    """One statement, run by some threads together. The package's own helpers are stepped over."""

    line: int  # of the kernel, where it may be a call
    routine: Routine  # the kernel, or the device function that is running
    inner_line: int  # of that
    threads: np.ndarray
    touches: list[Touch] = field(default_factory=list)
    assigned: list[tuple[str, np.ndarray, Any]] = field(default_factory=list)
    strays: list[tuple[str, np.ndarray]] = field(default_factory=list)  # out of bounds, by kind
    at_barrier: bool = False


class Tracer(Observer):
    """Once it is full it keeps no more steps, but still lists each spot that it passes."""

    def __init__(self, launch: LaunchState, given: dict[str, Any]) -> None:
        super().__init__(launch)
        self.steps: list[Step] = []
        self.arrays: dict[tuple[Any, ...], TracedArray] = {}
        self.spots: dict[Spot, list[Touch]] = {}
        self.copied_into: set[str] = set()  # by asynchronous work, which no step shows
        self.is_full = False
        self._given, self._kernel, self._values = given, launch.program.kernel.site.routine, 0
        self._line, self._has_returned = self._kernel.starts[0], False
        self._unread: tuple[Touch, Origin, np.ndarray] | None = None

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            Traced: self._traced,
            Access: self._access,
            Trouble.OUT_OF_BOUNDS: self._stray,
            Met: self._barrier,
        }

    def _traced(self, event: Traced) -> None:
        group, variable, value = event
        if not self._is_shown(group.site):
            return
        if variable == RETURNED:  # no statement of its own, but the next event begins one
            step, self._has_returned = None if self.is_full else self.steps[-1], True
        else:
            step = self._step(group, starts=not variable)
        if step and (variable or group.site.name == ENTERED):
            values = self._gathered(group, value)
            step.assigned.append((variable or ENTERED, self._numbers(group), values))

    def _access(self, access: Access) -> None:
        origin, group = access.ref.origin, access.group
        if origin.dtype.names or not access.is_counted or type(access) is not Access:
            if access.kind == "store" and access.channel is not None:
                self.copied_into.add(origin.name)
            return
        step, touches = self._step(group), []
        if access.buffer.space != "local":
            touches = self.spots.setdefault(self.spot(access), [])
        if step:
            touches.append(touch := self.touch(access))
            step.touches.append(touch)

    def spot(self, access: Access) -> Spot:
        return Spot(self._line, access.kind, access.ref.origin.name, access.group.site)

    def touch(self, access: Access) -> Touch:
        origin, group = access.ref.origin, access.group
        addresses = group.gather(access.address).copy()
        parts = np.arange(0, access.size, origin.dtype.itemsize)
        every = addresses[:, None] + parts
        cells = np.ravel_multi_index(
            origin.indices(every) or (0 * every,), origin.shape or (1,), "clip"
        )
        array, line, threads = self._array(origin), group.where().line, self._numbers(group)
        touch = Touch(array, access.kind, line, threads, addresses, access.size, cells)
        self._values += 2 * cells.size
        if access.kind != "load":
            inside = (
                access.positions * access.unit - (addresses - origin.offset) % origin.dtype.itemsize
            )
            self._unread = touch, origin, inside[:, None] + parts
        return touch

    def _stray(self, group: Group, access: Access, *_: Any) -> None:
        if step := self._step(group):
            step.strays.append((access.kind, self._numbers(group)))

    def _barrier(self, event: Met) -> None:
        reached = []
        for group in event.groups:
            if step := self._step(group):
                step.threads = np.union1d(step.threads, self._numbers(group))
                reached.append(step)
        for step in reached:
            step.at_barrier = True

    def read_back(self) -> None:
        """Observers hear of a store before it happens, so its values are read an event later."""
        if self._unread:
            (touch, origin, addresses), self._unread = self._unread, None
            touch.values = origin.buffer.view(origin.dtype, False).take(addresses, mode="clip")

    def _is_shown(self, site: Site) -> bool:
        return not site.routine.is_library or site.routine == self._kernel

    def _step(self, group: Group, starts: bool = False) -> Step | None:
        """The step that an event belongs to, or None once the trace is full."""
        self.read_back()
        calls = [frame.current.end.instruction.site for frame in group.frames[:-1]]
        sites = [part for site in (*calls, group.site) for part in (site.caller, site) if part]
        # A function that was inlined from the kernel's own file does not know what called it.
        if sites[0].routine == self._kernel:
            self._line = self._kernel.start_of(sites[0].line.number)
        if self.is_full:
            return None
        last = self.steps[-1] if self.steps else None
        place = self._line, self._kernel, self._line
        if last and last.line == self._line and not self._is_shown(group.site):
            place = last.line, last.routine, last.inner_line
        elif site := next(filter(self._is_shown, reversed(sites)), None):
            place = self._line, site.routine, site.routine.start_of(site.line.number)
        if not last or last.at_barrier or place != (last.line, last.routine, last.inner_line):
            starts = True
        starts, self._has_returned = starts or self._has_returned, False
        self.is_full = self._values > MOST_VALUES or (starts and len(self.steps) >= MOST_STEPS)
        if self.is_full:
            return None
        if starts:
            self.steps.append(Step(*place, self._numbers(group)))
        return self.steps[-1]

    def _numbers(self, group: Group) -> np.ndarray:
        self._values += group.count
        blocks, threads = np.divmod(group.thread_ids, 1 << self.launch.block_bits)
        numbers: np.ndarray = blocks * group.wave.block_size + threads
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
            if space in ("shared", "local"):
                initial = np.zeros(origin.shape, origin.dtype)
            elif isinstance(self._given.get(origin.name), np.ndarray):
                initial = self._given[origin.name].copy()
            else:
                layout = origin.buffer.raw, origin.offset, origin.strides
                initial = np.ndarray(origin.shape, origin.dtype, *layout).copy()
            self.arrays[key] = TracedArray(origin.name, space, initial)
        return self.arrays[key]


class FoundError(Exception):
    """Ends a launch at the touch that a `Seeker` was after."""


class Seeker(Tracer):
    """Keeps nothing, and waits for any of some threads to reach a spot."""

    def __init__(self, launch: LaunchState, wanted: Spot, threads: range) -> None:
        super().__init__(launch, {})
        self.is_full, self._wanted, self._threads = True, wanted, threads

    def _access(self, access: Access) -> None:
        self._step(access.group)
        if self.spot(access) == self._wanted:
            numbers = self._numbers(access.group)
            if ((numbers >= self._threads.start) & (numbers < self._threads.stop)).any():
                raise FoundError(self.touch(access))
