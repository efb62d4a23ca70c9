"""What happens in a launch, as checks and counters hear of it. `access.Access` is an event too."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from lab.sim.findings import Thread
from lab.sim.ir.opcodes import Scope
from lab.sim.ir.sites import Site
from lab.sim.runtime.code import CodeBlock
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.wave import Wave


class WaveStarted(NamedTuple):
    wave: Wave


class WaveEnded(NamedTuple):
    wave: Wave


class Entered(NamedTuple):
    group: Group
    block: CodeBlock


class Split(NamedTuple):
    """A branch has parted a group."""

    site: Site
    whole: Group
    parts: tuple[Group, Group]


class Traced(NamedTuple):
    """A group starts the statement at its `site`, or with a `variable`, has set that."""

    group: Group
    variable: str | None = None
    value: Any = None


class Met(NamedTuple):
    """Groups pass a barrier beyond a warp. `exits` has the threads that have ended, by place."""

    scope: Scope
    groups: list[Group]
    exits: dict[Site, Any]


class WarpsMet(NamedTuple):
    """`syncwarp`: for each lane of each warp, the bits of the lanes that it met."""

    members: np.ndarray


class ClusterArrived(NamedTuple):
    """Threads have reached their cluster's barrier, and go on."""

    group: Group
    relaxed: bool


class Deadlock(NamedTuple):
    groups: list[Group]


class Fenced(NamedTuple):
    """`what` is the Scope of a `threadfence`, or "shared" or "totals" for asynchronous work."""

    group: Group
    what: Any


class RegistersSet(NamedTuple):
    """Threads go up to so many registers if they take, and otherwise down."""

    group: Group
    registers: int
    takes: bool


class Waited(NamedTuple):
    """For each thread, the work that it put on a queue up to this time is over."""

    group: Group
    queue: Any
    times: np.ndarray


class Arrived(NamedTuple):
    """Threads, or the copies that they started at `copy_time`, have reached their mbarriers."""

    barriers: Any
    ended: np.ndarray  # the barriers that completed a phase
    copy_time: int = 0


class Passed(NamedTuple):
    """Threads have tested their mbarriers, and those in `passed` may go on."""

    barriers: Any
    passed: np.ndarray


class Trouble(Enum):
    """Something suspect that some threads did. A comment says what details come with it."""

    OUT_OF_BOUNDS = auto()  # the access, the overrun
    OUTSIDE_TUPLE = auto()  # the index, the length
    OUTSIDE_CLUSTER = auto()  # the origin, the rank
    MISALIGNED = auto()  # the origin, the address, the size
    NEGATIVE_INDEX = auto()  # the index
    UNASSIGNED = auto()
    RAISED = auto()  # the exception
    OUTSIDE_MASK = auto()
    ABSENT_LANE = auto()
    INCOMPLETE_TEAM = auto()  # the instruction
    UNPAIRED = auto()  # what they did at the cluster's barrier
    MISCOUNTED = auto()  # a named barrier's number, the threads that they expect, those that came
    ABANDONED = auto()  # the asynchronous access that a block ends under

    __hash__ = object.__hash__  # Enum's own is slow, and every launch files its listeners by these


class Observer:
    """It reads events, and changes nothing but its own tables and the launch's findings."""

    def __init__(self, launch: LaunchState) -> None:
        self.launch, self.findings = launch, launch.findings
        for event, handler in self.handlers().items():
            launch.listeners[event].append(handler)

    def handlers(self) -> dict[Any, Callable[..., None]]:
        """By class of event, or by Trouble. The latter get the group and the details."""
        raise NotImplementedError

    def first_thread(self, group: Group) -> Thread:
        return self.launch.thread(int(group.thread_ids[0]))


def report(trouble: Trouble, group: Group, condition: Any, *details: Any) -> None:
    """Tell of those of the group's threads for which `condition` holds, at `group.site`."""
    listeners = group.wave.launch.listeners[trouble]
    if listeners and (part := group.narrowed(np.asarray(condition))).count:
        for listen in listeners:
            listen(part, *details)
