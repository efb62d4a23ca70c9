"""Work that goes on after its instruction: queues of copies and multiplications, and mbarriers.

Such work ends as late as it may, when a thread waits for it, so a missing wait shows.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lab.sim.group import Group
from lab.sim.memory import Buffer
from lab.sim.wave import Wave


@dataclass
class Pending:
    """Work that some threads have started. `finish(lanes)` ends it for those lanes of the wave."""

    lanes: Any
    ticket: Any  # for each lane: its batch in a queue, or its barrier
    finish: Callable[[Any], None]

    def finish_where(self, due: Any) -> None:
        if (lanes := self.lanes & due).any():
            self.lanes = self.lanes & ~lanes
            self.finish(lanes)


class Queue:
    """Each thread commits its work in batches, and waits for all but its last few."""

    def __init__(self) -> None:
        self._committed: Any = np.int64(0)
        self._pending: list[Pending] = []

    def add(self, group: Group, finish: Callable[[Any], None]) -> None:
        self._pending.append(Pending(group.active, self._committed, finish))

    def commit(self, group: Group) -> None:
        self._committed = self._committed + group.active

    def wait(self, group: Group, batches_left: int) -> None:
        for work in self._pending:
            work.finish_where(group.within(work.ticket < self._committed - batches_left))
        self._pending = [work for work in self._pending if work.lanes.any()]


class BarrierTable:
    """The state of every mbarrier in one shared buffer, by its address over eight."""

    def __init__(self, buffer: Buffer) -> None:
        cells = buffer.raw.size // 8
        self.arrivals, self.missing, self.bytes_due, self.phase = np.zeros((4, cells), np.int32)
        self.copies: list[Pending] = []


@dataclass
class Barriers:
    """The barrier that each thread of a group names."""

    group: Group
    buffer: Buffer
    table: BarrierTable
    cells: np.ndarray

    def reset(self, arrivals: np.ndarray) -> None:
        table = self.table
        table.arrivals[self.cells] = table.missing[self.cells] = arrivals
        table.bytes_due[self.cells] = table.phase[self.cells] = 0

    def arrive(self, nbytes: Any) -> None:
        np.add.at(self.table.bytes_due, self.cells, np.int32(nbytes))
        np.subtract.at(self.table.missing, self.cells, 1)
        self._publish(self.cells)

    def count_copy(self, nbytes: int, land: Callable[[Any], None]) -> None:
        group, ticket = self.group, self.group.scatter(self.cells)

        def finish(lanes: Any) -> None:
            land(lanes)
            part = Barriers(
                group.narrowed(lanes), self.buffer, self.table, self.cells[group.gather(lanes)]
            )
            np.subtract.at(self.table.bytes_due, part.cells, nbytes)
            part._publish(part.cells)

        self.table.copies.append(Pending(group.active, ticket, finish))
        group.wave.atomic_changes += 1  # a thread that polls has something to look for again

    def has_passed(self, parity: np.ndarray) -> np.ndarray:
        table = self.table
        awaited = np.zeros(len(table.phase), bool)
        awaited[self.cells[table.phase[self.cells] == parity]] = True
        for copy in table.copies:
            copy.finish_where(awaited[copy.ticket])
        table.copies = [copy for copy in table.copies if copy.lanes.any()]
        passed = table.phase[self.cells] != parity
        for observer in self.group.wave.observers:
            observer.mbarrier_passed(self, passed)
        return passed

    def _publish(self, cells: np.ndarray) -> None:
        table = self.table
        ended = np.unique(cells[(table.missing[cells] <= 0) & (table.bytes_due[cells] == 0)])
        ended = ended[table.arrivals[ended] > 0]
        phases, spare = np.divmod(-table.missing[ended], table.arrivals[ended])
        table.phase[ended] ^= (phases + 1) & 1
        table.missing[ended] = table.arrivals[ended] - spare
        self.group.wave.atomic_changes += 1
        for observer in self.group.wave.observers:
            observer.mbarrier_arrived(self, ended)


class InFlight:
    """All unfinished work of one wave."""

    def __init__(self) -> None:
        self.queues: dict[str, Queue] = defaultdict(Queue)
        self.tables: dict[Buffer, BarrierTable] = {}

    @staticmethod
    def of(wave: Wave) -> "InFlight":
        state: InFlight = vars(wave).get("in_flight") or vars(wave).setdefault(
            "in_flight", InFlight()
        )
        return state
