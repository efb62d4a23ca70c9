"""The machine that the meanings in `lab.intrinsics` run on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lab.intrinsics import tma
from lab.intrinsics.instruction import Queue
from lab.sim.runtime import clusters
from lab.sim.runtime.access import Access, BoxAccess, Kind
from lab.sim.runtime.addresses import TOGETHER, check_alignment
from lab.sim.runtime.asynchrony import Batches, MBarriers
from lab.sim.runtime.code import Frame
from lab.sim.runtime.events import Fenced, RegistersSet, Trouble, report
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import ArrayRef, Overrun

_PIECE = 16  # bytes


@dataclass
class Place:
    """An element of an array, for each thread of a group."""

    group: Group
    ref: ArrayRef
    address: Any
    overrun: Overrun | None
    length: int = 0  # of a local array of totals

    @cached_property
    def addresses(self) -> np.ndarray:
        return self.group.gather(self.address)


class GroupMachine:
    def __init__(self, group: Group, ranks: Any = None) -> None:
        """With `ranks`, each thread works on the shared memory of that block of its cluster."""
        self.ranks = ranks
        # Work may end long after the group has moved on, so keep where it is now.
        self.wave = group.wave
        self.group = Group(
            self.wave, [Frame(f.code, [], f.block) for f in group.frames], group.mask
        )
        self.group.site = group.site
        self.thread_count = group.count

    def _stretch(
        self, kind: Kind, place: Place, addresses: np.ndarray, nbytes: int, channel: Any = None
    ) -> Access:
        """`nbytes` at each of these addresses, checked for bounds and alignment."""
        group, origin, size = self.group, place.ref.origin, place.ref.dtype.itemsize
        address, overrun = group.scatter(addresses), place.overrun
        alignment = min(nbytes, tma.SWIZZLE_BYTES)
        check_alignment(group, place.ref, address, alignment)
        end = origin.buffer.size
        if origin.buffer.space == "shared":
            end = int(np.prod(origin.shape)) * origin.dtype.itemsize
        if overrun is None and (addresses + nbytes > end).any():
            last = (address + nbytes) // size - 1
            overrun = Overrun(address + nbytes > end, 0, last, end // size, (address // size,))
        # A GPU would stop at a misaligned access. Having reported it, carry on from a legal one.
        ref, piece = replace(place.ref, aligned=True), np.dtype(f"V{min(nbytes, _PIECE)}")
        address = address & -alignment
        if self.ranks is not None:
            ref = clusters.remote(group, replace(ref, offset=address), self.ranks)
            address = ref.offset
        access = Access.at(kind, group, ref, piece, address, overrun)
        access.size, access.channel = nbytes, channel
        access.is_counted = channel is None or origin.buffer.space == "global"
        return access

    def _start(self, access: Access) -> Access:
        """Announce an access, and return the part of it that is within bounds."""
        access.admit()
        if access.overrun is not None:
            access = access.restricted(~access.overrun.lanes)
        access.time = self.wave.launch.clock
        return access

    def load(self, place: Place, nbytes: int) -> np.ndarray:
        value = self._stretch("load", place, place.addresses, nbytes).load()
        return self.group.gather(value).view(np.uint8).reshape(-1, nbytes)

    def store(self, place: Place, data: np.ndarray) -> None:
        access = self._stretch("store", place, place.addresses, data.shape[1])
        access.store(self.group.scatter(np.ascontiguousarray(data).view(access.dtype)[:, 0]))

    def read_async(self, queue: Queue, place: Place, addresses: Any, nbytes: int) -> np.ndarray:
        access = self._stretch("load", place, addresses, nbytes, queue)
        data = access.buffer.view(access.dtype).take(access.cells(), mode="clip").view(np.uint8)
        if access.overrun is not None:
            data[self.group.gather(access.overrun.lanes)] = 0
        Batches.of(self.wave, queue).add(self.group, self._start(access))
        return data

    def read_async_if(self, queue: Queue, place: Place, nbytes: int, wanted: Any) -> np.ndarray:
        """Threads that want nothing get zeros, whatever their address."""
        data = np.zeros((len(wanted), nbytes), np.uint8)
        if wanted.any():
            readers = GroupMachine(self.group.narrowed(self.group.scatter(wanted)))
            data[wanted] = readers.read_async(queue, place, place.addresses[wanted], nbytes)
        return data

    def write_async(self, when: Queue | MBarriers, place: Place, data: np.ndarray) -> None:
        addresses = self.group.gather(place.address)
        access = self._start(self._stretch("store", place, addresses, data.shape[1], when))
        pieces = np.ascontiguousarray(data[self.group.gather(access.group.active)]).view(
            access.dtype
        )

        def land(lanes: Any) -> None:
            due = access.group.gather(lanes)
            access.buffer.view(access.dtype)[access.cells()[due]] = pieces[due]

        if isinstance(when, MBarriers):
            when.count_copy(access, land)
        else:
            Batches.of(self.wave, when).add(self.group, access, land)

    def totals(
        self, queue: Queue, place: Place, keep: np.ndarray, update: Callable[[np.ndarray], Any]
    ) -> None:
        group, ref = self.group, place.ref
        if (
            ref.origin.buffer.space != "local"
            or np.any(ref.shape[0] < place.length)
            or place.length not in range(4, 129, 4)
        ):
            raise group.site.refuse("the totals must be a local array of 4, 8, ... 128 float32")
        read, write = (
            Access.at(kind, group, ref, ref.dtype, ref.offset, None) for kind in ("load", "store")
        )
        for access in (read, write):
            access.size, access.channel = 4 * place.length, queue
        memory, cells = write.buffer.view(ref.dtype), write.cells()
        memory[cells] = update(memory[cells])
        if keep.any():
            read.restricted(group.scatter(keep != 0)).announce()
        Batches.of(self.wave, queue).add(group, self._start(write))

    def commit(self, queue: Queue) -> None:
        Batches.of(self.wave, queue).commit(self.group)

    def wait(self, queue: Queue, pending: int) -> None:
        Batches.of(self.wave, queue).wait(self.group, queue, pending)

    def fence(self, what: str) -> None:
        self.wave.launch.emit(Fenced(self.group, what))

    def set_registers(self, count: int, takes: bool) -> None:
        self.wave.launch.emit(RegistersSet(self.group, count, takes))

    def barriers(self, place: Place, resetting: bool = False) -> MBarriers:
        """Setting an mbarrier up is a store to it, and any other use a load."""
        addresses = self.group.gather(place.address)
        access = self._stretch("store" if resetting else "load", place, addresses, 8)
        access.is_counted = False
        self._start(access)
        own = self.group.scatter(addresses & -8)
        inside = access.address - own + np.clip(own, 0, access.buffer.size - 8)
        return MBarriers(self.group, access.ref.origin, inside)

    def arrive_in_cluster(self, relaxed: bool) -> None:
        clusters.arrive(self.group, relaxed)

    def arrive_remote(self, place: Place, ranks: np.ndarray) -> None:
        group, ranks = self.group, self.group.scatter(ranks.view(np.int32))
        outside = (ranks < 0) | (ranks >= self.wave.launch.program.cluster)
        report(Trouble.OUTSIDE_CLUSTER, group, outside, place.ref.origin, ranks)
        if (group := group.narrowed(~outside)).count:
            GroupMachine(group, ranks).barriers(place).arrive(nbytes=0)

    def multicast(self, barrier: Place, target: Place, data: np.ndarray, masks: Any) -> None:
        group, blocks = self.group, self.wave.launch.program.cluster
        highest = group.scatter(np.frexp(masks)[1] - 1)
        report(Trouble.OUTSIDE_CLUSTER, group, highest >= blocks, target.ref.origin, highest)
        for rank in range(blocks):
            if (chosen := masks >> rank & 1 == 1).any():
                there = GroupMachine(group.narrowed(group.scatter(chosen)), np.int32(rank))
                there.write_async(there.barriers(barrier), target, data[chosen])

    def box_bytes(self, tensor: tuple[ArrayRef, Any]) -> int:
        return int(tensor[1]) * tma.ROW_BYTES

    def _box(
        self, kind: Kind, channel: Any, tensor: tuple[ArrayRef, Any], corner: np.ndarray
    ) -> BoxAccess:
        ref, size = tensor[0], tensor[0].dtype.itemsize
        if problem := tma.layout_problem(ref.shape, ref.strides, size, ref.offset, int(tensor[1])):
            raise self.group.site.refuse(problem)
        spans = 0, np.arange(tensor[1])[:, None], np.arange(tma.ROW_BYTES // size)
        address, inside = ref.offset, np.ones((), bool)
        for start, span, extent, stride in zip(
            corner.T, spans, ref.shape, ref.strides, strict=True
        ):
            index = start.astype(np.int64)[:, None, None] + span
            address, inside = address + index * stride, inside & (index >= 0) & (index < extent)
        box = BoxAccess(kind, self.group, ref, np.dtype(f"u{size}"), TOGETHER, 0)
        box.every_position, box.inside, box.channel = address // size, inside, channel
        box.announce()
        return box

    def read_box(
        self, barriers: MBarriers, tensor: tuple[ArrayRef, Any], corner: np.ndarray
    ) -> np.ndarray:
        box = self._box("load", barriers, tensor, corner)
        elements = box.buffer.view(box.dtype).take(box.every_position, mode="clip") * box.inside
        return elements.reshape(len(corner), -1).view(np.uint8)

    def write_box(
        self, queue: Queue, tensor: tuple[ArrayRef, Any], corner: np.ndarray, data: np.ndarray
    ) -> None:
        box = self._box("store", queue, tensor, corner)
        values = np.ascontiguousarray(data).view(box.dtype).reshape(box.inside.shape)
        if not self.wave.launch.is_rehearsal:
            box.buffer.view(box.dtype)[box.positions] = values[box.inside]
