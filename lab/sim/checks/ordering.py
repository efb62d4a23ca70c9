"""Happens-before: the one order by which every race is judged.

An access is made by an actor at a time. An actor is a thread, or one line of a thread's
asynchronous work: a queue, or its copies on one mbarrier. A thread knows of its own accesses. It
releases all that it knows, and another thread acquires it, through

- a barrier, with the others there;
- a fence and then an atomic, to whoever uses the result of a later atomic on that element;
- an arrival at an mbarrier, to whoever passes that phase.

Two releases carry less. An arrival at another block's mbarrier leaves out ordinary stores, and a
relaxed arrival at the cluster's barrier has only the work on mbarriers.

Asynchronous work is released when it ends, to the thread or mbarrier that waits for it.

What a thread knows is a node of a graph (`native.ordering`). A barrier of a whole warp, block or
grid needs only its time for each team, so most kernels never build a node.
"""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from lab.intrinsics.instruction import Operand
from lab.sim.ir.opcodes import Op, Scope
from lab.sim.native import ordering as native
from lab.sim.native.shadow import UNLIMITED
from lab.sim.runtime import events
from lab.sim.runtime.access import Access
from lab.sim.runtime.asynchrony import MBarriers
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.memory import Buffer
from lab.sim.runtime.wave import lane_bits

_REACHES = (Scope.BLOCK, Scope.GRID)  # of a fence


class Graph:
    """The nodes, with the room that searching them takes."""

    def __init__(self, keys: int) -> None:
        self.state = np.zeros(native.STATE_SIZE, np.int64)
        self.nodes = np.zeros((1, native.COLUMNS), np.int32)
        self._keys = keys
        self.clear()
        self.arrays: Any = (
            self.nodes,
            *np.zeros((2, 1), np.int32),
            np.zeros(1, np.int64),
            self.state,
        )

    def clear(self) -> None:
        self.state[native.USED], self.state[native.SOURCE] = 1, -1

    def reserve(self, nodes: int, keys: int = 0) -> None:
        used = int(self.state[native.USED])
        if used + nodes > len(self.nodes) or keys > self._keys:
            # Untouched pages of np.zeros take no memory.
            old, self._keys = self.nodes[:used], max(2 * keys, self._keys)
            self.nodes = np.zeros((2 * (used + nodes), native.COLUMNS), np.int32)
            self.nodes[:used], self.state[native.SOURCE] = old, -1
            marks, queue = np.zeros((2, 2 * len(self.nodes)), np.int32)
            self.arrays = self.nodes, marks, queue, np.zeros(self._keys, np.int64), self.state

    def add(self, count: int, columns: dict[int, Any]) -> np.ndarray:
        """A node for each of `count` threads. Neighbours that would be alike share one."""
        rows = np.zeros((count, native.COLUMNS), np.int32)
        for column, values in columns.items():
            rows[:, column] = values
        is_new = np.ones(count, bool)
        is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
        used, added = int(self.state[native.USED]), int(is_new.sum())
        self.reserve(added)
        self.nodes[used : used + added], self.state[native.USED] = rows[is_new], used + added
        return is_new.cumsum() + (used - 1)


class Ordering(events.Observer):
    def __init__(self, launch: LaunchState) -> None:
        super().__init__(launch)
        program, self.block_bits = launch.program, launch.block_bits
        self.threads = prod(launch.grid) << self.block_bits  # actors from here on are asynchronous
        self.hands_off = Op.FENCE in program.ops and bool(program.listening_atomics)
        self.is_asynchronous = program.is_asynchronous
        # Threads that differ above this many bits are ordered only by a block or grid barrier.
        self.apart = 5 * (Scope.WARP in program.barriers)
        self.cluster, self._has_clusters = program.cluster, program.needs_clusters is not None
        # Other blocks and TMA may race with an access to shared memory after its block has met.
        self.outlasts_barriers = self.cluster > 1 or any(
            Operand.TENSOR_MAP in i.operands or Operand.TOTALS in i.operands
            for i in program.instructions
        )
        has_teams = self._has_clusters or Scope.NAMED in program.barriers
        if self.hands_off or self.is_asynchronous or has_teams:
            self.apart = UNLIMITED
        self.graph = Graph(self._keys(2))
        self._lines: dict[Any, int] = {}  # of asynchronous work; see `actors`
        self._released: dict[Any, np.ndarray] = {}  # nodes, by buffer and cell

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            events.WaveStarted: self._start_wave,
            events.Met: self._meet,
            events.WarpsMet: self._meet_in_warps,
            events.ClusterArrived: self._arrive_in_cluster,
            events.Fenced: self._fence,
            events.Waited: self._wait,
            events.Arrived: self._arrive,
            events.Passed: self._pass,
        }

    def _keys(self, lines: int) -> int:
        return (self.threads >> self.block_bits) + 1 + lines * self.threads

    def _start_wave(self, event: events.WaveStarted) -> None:
        self._wave = wave = event.wave
        self.first_id, slots = (
            wave.first_block << self.block_bits,
            wave.blocks << self.block_bits,
        )
        # The time of each team's latest barrier. `every_block` is the least of `block_times`.
        self.grid_time = self.every_block = 0
        self.block_times, self.warp_times = (
            np.zeros(wave.blocks, np.int32),
            np.zeros(slots >> 5, np.int32),
        )
        # By thread, counted from `first_id`: its node; and for each reach, its latest fence.
        self.known = np.zeros(slots if self.apart else 0, np.int32)
        self._fenced, self._fence_times = np.zeros((2, 2, slots * self.hands_off), np.int32)
        if self._has_clusters:
            # For the even and the odd phases of each cluster's barrier: the number of the latest
            # and the time of its first arrival; and the node of all arrivals, and of their fences.
            pairs = 2 * wave.blocks // self.cluster
            self._phase, self._opened = np.full((2, pairs), -1, np.int32)
            self._arrived = np.zeros((3, pairs), np.int32)
            self._settled = np.zeros(slots, np.int32)
        self._released = {
            b: n for b, n in self._released.items() if getattr(b, "space", "") == "global"
        }
        if not self._released:
            self.graph.clear()

    def actors(self, group: Group, channel: Any) -> np.ndarray:
        """Line 0 is the threads themselves, and line 1 their work that needs no bridge."""
        if channel is None:
            return group.thread_ids
        if isinstance(channel, MBarriers):
            addresses, which = np.unique(group.gather(channel.address), return_inverse=True)
            name = next(o.name for o in self._wave.origins.values() if o.buffer is channel.buffer)
            lines = np.array([self._line((name, address)) for address in addresses.tolist()])[which]
        else:
            lines = np.array(self._line(channel) if channel.needs_fence else 1)
        self.graph.reserve(1, self._keys(2 + len(self._lines)))
        return group.thread_ids + lines * self.threads

    def _line(self, key: Any) -> int:
        return self._lines.setdefault(key, 2 + len(self._lines))

    def _pool(self, into: np.ndarray, teams: Any, carried: Any, actors: Any, times: Any) -> None:
        self.graph.reserve(len(actors))
        carried, times = (
            np.broadcast_to(x, len(actors)).astype(np.int32) for x in (carried, times)
        )
        graph, now = self.graph, self.launch.clock
        native.pool_knowledge(graph.nodes, graph.state, into, teams, carried, actors, times, now)

    def _with_barriers(self, threads: np.ndarray, more: dict[int, Any] | None = None) -> np.ndarray:
        """Nodes with all that these threads know, apart from their own accesses."""
        slots = threads - self.first_id
        columns = {
            native.FIRST: self.known[slots],
            native.WARP: threads >> 5,
            native.WARP_TIME: self.warp_times[slots >> 5],
            native.BLOCK_TIME: np.maximum(
                self.block_times[slots >> self.block_bits], self.grid_time
            ),
            native.BORN: self.launch.clock,
        }
        return self.graph.add(len(threads), columns | (more or {}))

    def _release(self, threads: np.ndarray, carries: Any) -> np.ndarray:
        """Nodes with all that these threads know and have done, but only of one kind."""
        self.graph.state[native.WEAKEST] = max(self.graph.state[native.WEAKEST], np.max(carries))
        alike = np.stack(
            np.broadcast_arrays(threads >> 5, self.known[threads - self.first_id], carries)
        )
        starts = np.append(True, np.diff(alike).any(axis=0))
        lanes = np.bitwise_or.reduceat(1 << (threads & 31), starts.nonzero()[0])
        own = {native.LANES: lanes[starts.cumsum() - 1], native.TIME: self.launch.clock}
        return self._with_barriers(threads, own | {native.CARRIES: carries})

    def _share(self, slots: np.ndarray, teams: np.ndarray, own_time: int = 0) -> None:
        """A team pools what it knows. It pools its fences too, so that one atomic releases all."""
        pairs = [(self.known, own_time)]
        pairs += [
            (n, t[slots]) for n, t in zip(self._fenced, self._fence_times, strict=True) if n.any()
        ]
        for nodes, times in pairs:
            pooled = np.zeros(len(self.known), np.int32)
            self._pool(pooled, teams, nodes[slots], slots + self.first_id, times)
            nodes[slots] = pooled[teams]
        if self.hands_off:
            self._fence_times[:, slots] = 0

    def _has_nodes(self) -> bool:
        return bool(self.graph.state[native.USED] > 1)

    def _meet(self, event: events.Met) -> None:
        if event.scope is Scope.CLUSTER:
            for group in event.groups:
                self._pass_in_cluster(group)
        elif event.scope is Scope.NAMED:
            threads = np.sort(np.concatenate([group.thread_ids for group in event.groups]))
            slots = threads - self.first_id
            self.known[slots] = self._with_barriers(threads)
            self._share(slots, slots >> self.block_bits, self.launch.clock)
        else:
            self._meet_in_blocks(event)

    def _meet_in_blocks(self, event: events.Met) -> None:
        met: Any = slice(None)
        if event.scope is Scope.GRID:
            self.grid_time = self.launch.clock
        elif event.groups[0].mask is not None:
            met = self._wave.by_block(reduce(np.logical_or, (g.mask for g in event.groups))).any(
                axis=1
            )
        self.block_times[met] = self.launch.clock
        self.every_block = int(self.block_times.min())
        if self._has_nodes():
            slots = np.arange(len(self.known)).reshape(self._wave.blocks, -1)[met].ravel()
            self._share(slots, (slots >> self.block_bits) * (event.scope is Scope.BLOCK))

    def _meet_in_warps(self, event: events.WarpsMet) -> None:
        wave, members = self._wave, event.members
        slots = wave.by_warp(wave.thread_ids.reshape(wave.shape) - self.first_id)
        exists = wave.by_warp(np.True_)
        whole = (members == lane_bits(exists) * exists).all(axis=1)
        self.warp_times[slots[whole, 0] >> 5] = self.launch.clock
        if self._has_nodes() and whole.any():
            chosen = slots[whole][exists[whole]]
            self._share(chosen, chosen >> 5)
        if not whole.all() and (partly := (members != 0) & ~whole[:, None]).any():
            lowest_lane = np.bitwise_count(members[partly] - 1 & ~members[partly])
            self._share(slots[partly], (slots[partly] & ~31) + lowest_lane, self.launch.clock)

    def _cluster_phases(self, group: Group) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The threads' slots, their phases, and the places of those phases in the tables."""
        slots, phases = group.thread_ids - self.first_id, group.gather(self._wave.cluster_waits)
        return slots, phases, 2 * ((slots >> self.block_bits) // self.cluster) + (phases & 1)

    def _arrive_in_cluster(self, event: events.ClusterArrived) -> None:
        threads, (slots, phases, places) = event.group.thread_ids, self._cluster_phases(event.group)
        self._opened[places[self._phase[places] != phases]] = self.launch.clock
        self._phase[places] = phases
        released = self._release(threads, native.MBARRIERS if event.relaxed else native.ALL)
        self._pool(self._arrived[0], places, released, threads, 0)
        for reach in range(len(_REACHES) * (self.hands_off and not event.relaxed)):
            fences = self._fenced[reach, slots], threads, self._fence_times[reach, slots]
            self._pool(self._arrived[1 + reach], places, *fences)

    def _pass_in_cluster(self, group: Group) -> None:
        slots, _, places = self._cluster_phases(group)
        self._settled[slots] = self._opened[places]
        self._acquire(group.thread_ids, {native.SECOND: self._arrived[0, places]})
        for fenced, arrived in zip(self._fenced, self._arrived[1:], strict=True):
            if (learns := arrived[places] > 0).any():
                both = {native.FIRST: fenced[slots[learns]], native.SECOND: arrived[places[learns]]}
                both[native.BORN] = np.int32(self.launch.clock)
                fenced[slots[learns]] = self.graph.add(int(learns.sum()), both)

    def settled(self, access: Access) -> int:
        """A time up to which all is before this access. It spares a search back to the start."""
        if not (self._has_clusters and access.is_on_mbarrier):
            return 0
        return int(self._settled[access.threads - self.first_id].min())

    def known_in_blocks(self, blocks: Any, threads: Any, times: Any, kind: int) -> np.ndarray:
        """For each of some accesses, whether any thread in a block of the wave knows of it."""
        slots, pooled = np.arange(len(self.known)), np.zeros(self._wave.blocks, np.int32)
        self._pool(pooled, slots >> self.block_bits, self.known, slots + self.first_id, 0)
        answers = np.empty(len(blocks), bool)
        setting = kind, self.block_bits, self.threads >> self.block_bits
        native.knows_each(self.graph.arrays, pooled[blocks], threads, times, setting, answers)
        return answers | (times <= self.grid_time)

    def _fence(self, event: events.Fenced) -> None:
        threads, now = event.group.thread_ids, self.launch.clock
        slots = threads - self.first_id
        if event.what == "shared":
            bridge = {native.BRIDGE: 1, native.LANES: 1 << (threads & 31), native.TIME: now}
            self.known[slots] = self._with_barriers(threads, bridge)
        elif event.what in _REACHES and self.hands_off:
            reach = _REACHES.index(event.what)
            self._fenced[reach, slots], self._fence_times[reach, slots] = (
                self._with_barriers(threads),
                now,
            )

    def atomic(self, access: Access, listens: bool) -> None:
        if access.buffer not in self._released:
            self._released[access.buffer] = np.zeros((access.buffer.raw.size // 4 + 1, 2), np.int32)
        self.graph.reserve(4 * access.group.count)
        native.hand_off(
            self.graph.nodes,
            self.graph.state,
            self._released[access.buffer],
            (access.positions * access.unit >> 2, access.threads, access.changed),
            (self.known, self._fenced, self._fence_times),
            (int(listens), self.launch.turns, self.first_id, self.block_bits, access.time),
        )

    def _acquire(self, threads: np.ndarray, columns: dict[int, Any]) -> None:
        slots = threads - self.first_id
        mine = {native.FIRST: self.known[slots], native.BORN: self.launch.clock}
        self.known[slots] = self.graph.add(len(slots), mine | columns)

    def _wait(self, event: events.Waited) -> None:
        group, ended = event.group, event.times > 0
        actors = self.actors(group, event.queue)[ended]
        lanes = -1 if event.queue.by_warp else 1 << (actors & 31)
        columns = {native.WARP: actors >> 5, native.LANES: lanes, native.TIME: event.times[ended]}
        self._acquire(group.thread_ids[ended], columns)

    def _phases(self, buffer: Buffer) -> np.ndarray:
        """For each mbarrier, what has arrived so far, and what had when its last phase ended."""
        if (key := ("mbarriers", buffer)) not in self._released:
            self._released[key] = np.zeros((2, buffer.raw.size // 8), np.int32)
        return self._released[key]

    def _arrive(self, event: events.Arrived) -> None:
        barriers, (arrived, completed) = event.barriers, self._phases(event.barriers.buffer)
        if event.copy_time:
            self._pool(
                arrived, barriers.cells, 0, self.actors(barriers.group, barriers), event.copy_time
            )
        elif barriers.origin.is_remote:
            threads, blocks = barriers.group.thread_ids, 8 * barriers.cells // barriers.buffer.size
            is_own = threads - self.first_id >> self.block_bits == blocks
            released = self._release(threads, np.where(is_own, native.ALL, native.LOADS))
            self._pool(arrived, barriers.cells, released, threads, 0)
        else:
            threads = barriers.group.thread_ids
            self._pool(
                arrived, barriers.cells, self._with_barriers(threads), threads, self.launch.clock
            )
        completed[event.ended] = arrived[event.ended]

    def _pass(self, event: events.Passed) -> None:
        barriers = event.barriers
        completed = self._phases(barriers.buffer)[1, barriers.cells] * event.passed
        if (learns := completed > 0).any():
            self._acquire(barriers.group.thread_ids[learns], {native.SECOND: completed[learns]})
