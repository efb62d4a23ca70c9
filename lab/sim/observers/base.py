"""The events of a launch."""

from typing import Any

import numpy as np

from lab.sim.access import Access
from lab.sim.compiler.assembly import CodeBlock
from lab.sim.findings import Thread
from lab.sim.group import Group
from lab.sim.launch import Launch
from lab.sim.memory import Overrun
from lab.sim.report import Report
from lab.sim.source import Site
from lab.sim.wave import Wave


class Observer:
    wave: Wave

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.findings = launch.findings

    def first_thread(self, group: Group) -> Thread:
        return self.launch.thread(int(group.thread_ids[0]))

    def start_wave(self, wave: Wave) -> None:
        self.wave = wave

    def enter(self, group: Group, block: CodeBlock) -> None:
        """A group is about to run a block."""

    def statement(self, group: Group) -> None:
        """In a traced launch: a group starts the statement at `group.site`."""

    def assigned(self, group: Group, variable: str, value: Any) -> None:
        """In a traced launch: a group has set a variable."""

    def diverge(self, site: Site, taken: Group, others: Group) -> None:
        """A branch has split a group."""

    def access(self, access: Access) -> None:
        """A load or store that is about to happen, or an atomic that has; all within bounds."""

    def out_of_bounds(self, access: Access, overrun: Overrun) -> None:
        """An access by threads whose indices are outside the array."""

    def outside_tuple(self, group: Group, index: Any, length: int) -> None:
        """Threads index a tuple beyond its ends."""

    def misaligned(self, access: Access, size: int) -> None:
        """An access that does not start at a multiple of `size` bytes."""

    def index_wrapped(self, group: Group, index: Any) -> None:
        """A computed index was negative, and so counts from the end."""

    def keyword_dropped(self, group: Group) -> None:
        """A call loses the keyword argument that `group.site` names."""

    def fence(self, group: Group, device_wide: bool) -> None:
        """`threadfence` or `threadfence_block`."""

    def barrier(self, groups: list[Group], grid_wide: bool, exits: dict[Site, Any]) -> None:
        """These groups pass a barrier. `exits` has the threads that have ended, by place."""

    def warp_barrier(self, members: np.ndarray) -> None:
        """`syncwarp`: for each lane of each warp, the bits of the lanes that it met."""

    def deadlock(self, groups: list[Group]) -> None:
        """These groups wait for each other in ways that cannot meet."""

    def outside_mask(self, group: Group) -> None:
        """Threads call a warp operation with a mask that leaves themselves out."""

    def shuffled_from_absent(self, group: Group) -> None:
        """Threads shuffle from a lane that takes no part."""

    def raised(self, group: Group, site: Site, error: BaseException) -> None:
        """An exception ends these threads."""

    def finish(self, report: Report) -> None:
        """The launch is over."""

    def async_started(self, access: Access, awaited_by: str) -> None:
        """An access begins that goes on until the instruction `awaited_by`."""

    def async_ended(self, access: Access) -> None:
        """Such an access has been waited for."""

    def mbarrier_used(self, access: Access) -> None:
        """Setting an mbarrier up is a store to it, and any other use a load."""

    def mbarrier_arrived(self, barriers: Any, ended: np.ndarray) -> None:
        """Threads or their bytes have arrived at mbarriers; those in `ended` completed a phase."""

    def mbarrier_passed(self, barriers: Any, passed: np.ndarray) -> None:
        """Threads have tested mbarriers, and those in `passed` may go on."""

    def bulk_traffic(self, group: Group, kind: str, nbytes: int) -> None:
        """The tensor memory accelerator loads or stores global memory."""

    def incomplete_team(self, group: Group, instruction: str, size: int) -> None:
        """Threads run an instruction without the rest of their warp or warpgroup."""
