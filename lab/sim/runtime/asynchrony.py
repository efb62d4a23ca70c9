"""Work that goes on after its instruction: queues of copies and multiplications, and mbarriers.

Such work ends as late as it may, when a thread waits for it, so a missing wait shows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lab.sim.findings import element_text
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Arrived, Passed, Trouble, Waited, report
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import Buffer, Origin
from lab.sim.runtime.wave import Wave


@dataclass
class Pending:
    """An access that some threads have started. `land(lanes)` ends it for those of the wave."""

    access: Access
    lanes: Any
    ticket: Any  # for each lane: its batch in a queue, or its barrier
    land: Callable[[Any], None] | None = None

    def finish_where(self, due: Any) -> Any:
        """Returns the lanes that this ended."""
        if (lanes := self.lanes & due).any():
            self.lanes = self.lanes & ~lanes
            if self.land:
                self.land(lanes)
        return lanes


class Batches:
    """One queue. Each thread commits its work in batches, and waits for all but its last few."""

    def __init__(self) -> None:
        self._committed: Any = np.int64(0)
        self.pending: list[Pending] = []

    @staticmethod
    def of(wave: Wave, queue: Any) -> "Batches":
        return wave.queues.get(queue) or wave.queues.setdefault(queue, Batches())

    def add(self, group: Group, access: Access, land: Callable[[Any], None] | None = None) -> None:
        self.pending.append(Pending(access, group.active, self._committed, land))

    def commit(self, group: Group) -> None:
        self._committed = self._committed + group.active

    def wait(self, group: Group, queue: Any, batches_left: int) -> None:
        times: Any = 0
        for work in self.pending:
            ended = work.finish_where(group.within(work.ticket < self._committed - batches_left))
            times = np.maximum(times, ended * work.access.time)
        self.pending = [work for work in self.pending if work.lanes.any()]
        group.wave.launch.emit(Waited(group, queue, group.gather(times)))


class _BarrierTable:
    """The state of every mbarrier in one shared buffer, by its address over eight."""

    def __init__(self, buffer: Buffer) -> None:
        cells = buffer.raw.size // 8
        self.arrivals, self.missing, self.bytes_due, self.phase = np.zeros((4, cells), np.int32)
        self.pending: list[Pending] = []
        # For each place in the code, its latest test that failed: when, by whom, and in which lane.
        self.refused: dict[tuple[int, ...], tuple[int, MBarriers, int]] = {}


class MBarriers:
    """The barrier that each thread of a group names, by its `address` in the block's buffer."""

    def __init__(self, group: Group, origin: Origin, address: Any) -> None:
        self.group, self.origin, self.address = group, origin, address
        self.buffer = buffer = origin.buffer
        self.cells = group.gather(address + buffer.base) >> 3
        tables = group.wave.mbarriers
        self.table = tables.get(buffer) or tables.setdefault(buffer, _BarrierTable(buffer))

    def reset(self, arrivals: np.ndarray) -> None:
        table = self.table
        table.arrivals[self.cells] = table.missing[self.cells] = arrivals
        table.bytes_due[self.cells] = table.phase[self.cells] = 0

    def arrive(self, nbytes: Any) -> None:
        np.add.at(self.table.bytes_due, self.cells, np.int32(nbytes))
        np.subtract.at(self.table.missing, self.cells, 1)
        self._publish()

    def count_copy(self, access: Access, land: Callable[[Any], None]) -> None:
        def finish(lanes: Any) -> None:
            land(lanes)
            part = MBarriers(self.group.narrowed(lanes), self.origin, self.address)
            np.subtract.at(self.table.bytes_due, part.cells, access.size)
            part._publish(access.time)

        ticket = self.group.scatter(self.cells)
        self.table.pending.append(Pending(access, self.group.active, ticket, finish))
        self.group.wave.signals += 1  # a thread that polls has something to look for again

    def has_passed(self, parity: np.ndarray) -> np.ndarray:
        table = self.table
        awaited = np.zeros(len(table.phase), bool)
        awaited[self.cells[table.phase[self.cells] == parity]] = True
        for copy in table.pending:
            copy.finish_where(awaited[copy.ticket])
        table.pending = [copy for copy in table.pending if copy.lanes.any()]
        passed = table.phase[self.cells] != parity
        if not passed.all():
            table.refused[self.group.position] = self.group.wave.signals, self, int(passed.argmin())
        self.group.wave.launch.emit(Passed(self, passed))
        return passed

    def what_is_awaited(self, lane: int) -> str:
        group, table, cell = self.group, self.table, self.cells[lane]
        site, index = group.where(), self.origin.indices(8 * int(cell) % self.buffer.size)
        missing, arrivals, due = table.missing[cell], table.arrivals[cell], table.bytes_due[cell]
        states = [f"it lacks {missing} of its {arrivals} arrivals"] * int(missing > 0)
        states += [f"{due:,} announced bytes have not come"] * int(due > 0)
        states += [f"{-due:,} more bytes came than were announced"] * int(due < 0)
        state = ", and ".join(states) if arrivals else "it was never set up"
        return (
            f"{group.wave.launch.thread(int(group.thread_ids[lane]))} waits for "
            f"{element_text(self.origin.name, index)}: {state}.\n  {site.caller or site}"
        )

    def _publish(self, copy_time: int = 0) -> None:
        table, cells = self.table, self.cells
        ended = np.unique(cells[(table.missing[cells] <= 0) & (table.bytes_due[cells] == 0)])
        ended = ended[table.arrivals[ended] > 0]
        phases, spare = np.divmod(-table.missing[ended], table.arrivals[ended])
        table.phase[ended] ^= (phases + 1) & 1
        table.missing[ended] = table.arrivals[ended] - spare
        self.group.wave.signals += 1
        self.group.wave.launch.emit(Arrived(self, ended, copy_time))


def hopeless_waits(wave: Wave) -> list[str]:
    """In words, the tests of mbarriers that have failed since anything last changed."""
    return [
        barriers.what_is_awaited(lane)
        for table in wave.mbarriers.values()
        for signals, barriers, lane in table.refused.values()
        if signals == wave.signals
    ]


def report_abandoned(wave: Wave) -> None:
    """Once a block ends, its shared memory goes to the next, so nothing may still use it."""
    for holder in (*wave.queues.values(), *wave.mbarriers.values()):
        for work in holder.pending:
            if work.access.buffer.space == "shared":
                report(Trouble.ABANDONED, work.access.group, work.lanes, work.access)


def drop_unfinished(wave: Wave) -> None:
    """Unfinished work refers back to its wave, which would then wait for the cycle collector."""
    for holder in (*wave.queues.values(), *wave.mbarriers.values()):
        holder.pending.clear()
    for table in wave.mbarriers.values():
        table.refused.clear()
