"""The machine that the meanings in `lab.intrinsics` run on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lab.intrinsics import tma
from lab.sim.access import Access, check_alignment, load
from lab.sim.asynchrony import Barriers, BarrierTable, InFlight
from lab.sim.group import Group
from lab.sim.memory import ArrayRef, Overrun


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


def _bytes(count: int) -> np.dtype[Any]:
    return np.dtype(f"V{count}")


class Machine:
    def __init__(self, group: Group) -> None:
        # Work may end long after the group has moved on, so keep where it is now.
        self.group = Group(group.wave, group.frames[-1:], group.mask)
        self.group.site = group.where()
        self.wave, self.state = group.wave, InFlight.of(group.wave)

    def _stretch(self, place: Place, addresses: np.ndarray, nbytes: int) -> Place:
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
        return Place(group, replace(place.ref, aligned=True), address & -alignment, overrun)

    def _in_pieces(self, kind: Any, place: Place, nbytes: int) -> list[Access]:
        """A bulk access as observers see it, without the threads that are out of bounds."""
        group, piece = self.group, min(nbytes, tma.SWIZZLE_BYTES)
        if place.overrun is not None:
            if (stray := group.narrowed(place.overrun.lanes)).count:
                for observer in self.wave.observers:
                    access = Access(kind, stray, place.ref, place.address, place.ref.dtype)
                    observer.out_of_bounds(access, place.overrun)
            group = group.narrowed(~place.overrun.lanes)
        starts = range(0, nbytes if group.count else 0, piece)
        return [Access(kind, group, place.ref, place.address + n, _bytes(piece)) for n in starts]

    def load(self, place: Place, nbytes: int) -> np.ndarray:
        place = self._stretch(place, place.addresses, nbytes)
        value = load(self.group, place.ref, place.address, place.overrun, _bytes(nbytes))
        return self.group.gather(value).view(np.uint8).reshape(-1, nbytes)

    def read_async(self, queue: str, place: Place, addresses: Any, nbytes: int) -> np.ndarray:
        place = self._stretch(place, addresses, nbytes)
        buffer = place.ref.origin.buffer
        starts = self.group.gather(place.address + buffer.base)[:, None] + np.arange(0, nbytes, 16)
        if self.wave.observers:
            accesses = self._in_pieces("load", place, nbytes)
            self._announce(accesses, queue)
            self.state.queues[queue].add(self.group, lambda lanes: self._conclude(accesses, lanes))
        return buffer.view(_bytes(16)).take(starts >> 4, mode="clip").view(np.uint8)

    def write_async(self, when: str | Barriers, place: Place, data: np.ndarray) -> None:
        nbytes = data.shape[1]
        place = self._stretch(place, place.addresses, nbytes)
        accesses = self._in_pieces("store", place, nbytes)
        inside = self.group.gather(accesses[0].group.active if accesses else np.False_)
        pieces = np.ascontiguousarray(data[inside]).view(_bytes(16))
        self._announce(accesses, when if isinstance(when, str) else "barrier_wait")

        def land(lanes: Any) -> None:
            self._conclude(accesses, lanes)
            for first in accesses[:1]:
                due = first.group.gather(lanes)
                cells = (first.addresses[due] >> 4)[:, None] + np.arange(nbytes // 16)
                first.buffer.view(_bytes(16))[cells] = pieces[due]

        if isinstance(when, str):
            self.state.queues[when].add(self.group, land)
        else:
            when.count_copy(nbytes, land)

    def _announce(self, accesses: list[Access], awaited_by: str) -> None:
        for observer in self.wave.observers:
            for access in accesses:
                observer.async_started(access, awaited_by)

    def _conclude(self, accesses: list[Access], lanes: Any) -> None:
        for access in accesses if self.wave.observers else ():
            part = access.group.narrowed(lanes)
            if part.count < access.group.count:
                access = Access(
                    access.kind, part, access.origin.ref(), access.address, access.dtype
                )
            for observer in self.wave.observers if part.count else ():
                observer.async_ended(access)

    def totals(self, queue: str, place: Place, update: Callable[[np.ndarray], Any]) -> None:
        group, ref = self.group, place.ref
        buffer = ref.origin.buffer
        if buffer.space != "local" or np.any(ref.shape[0] < place.length) or place.length % 32:
            raise group.site.refuse("the totals must be a local array of 32, 64, 96 or 128 float32")
        cells = (group.gather(ref.offset + buffer.base) >> 2)[:, None] + np.arange(place.length)
        memory = buffer.view(ref.dtype)
        memory[cells] = update(memory[cells])
        if self.wave.observers:
            accesses = [Access("store", group, ref, ref.offset, _bytes(4 * place.length))]
            self._announce(accesses, "wgmma_finish")
            self.state.queues[queue].add(group, lambda lanes: self._conclude(accesses, lanes))

    def commit(self, queue: str) -> None:
        self.state.queues[queue].commit(self.group)

    def wait(self, queue: str, pending: int) -> None:
        self.state.queues[queue].wait(self.group, pending)

    def barriers(self, place: Place, resetting: bool = False) -> Barriers:
        place = self._stretch(place, place.addresses, 8)
        for access in self._in_pieces("store" if resetting else "load", place, 8):
            for observer in self.wave.observers:
                observer.mbarrier_used(access)
        buffer = place.ref.origin.buffer
        if buffer not in self.state.tables:
            self.state.tables[buffer] = BarrierTable(buffer)
        address = np.clip(place.address, 0, buffer.size - 8) + buffer.base
        return Barriers(
            self.group, buffer, self.state.tables[buffer], self.group.gather(address) >> 3
        )

    def box_bytes(self, tensor: tuple[ArrayRef, Any]) -> int:
        return int(tensor[1]) * tma.ROW_BYTES

    def _box(self, tensor: tuple[ArrayRef, Any], corner: np.ndarray, kind: str) -> tuple[Any, Any]:
        """Each element's position in the buffer, and whether it is inside the array."""
        ref, size = tensor[0], tensor[0].dtype.itemsize
        if problem := tma.layout_problem(ref.shape, ref.strides, size, ref.offset, int(tensor[1])):
            raise self.group.site.refuse(problem)
        spans = 0, np.arange(tensor[1])[:, None], np.arange(tma.ROW_BYTES // size)
        address, inside = ref.offset, np.True_
        for start, span, extent, stride in zip(
            corner.T, spans, ref.shape, ref.strides, strict=True
        ):
            index = start.astype(np.int64)[:, None, None] + span
            address, inside = address + index * stride, inside & (index >= 0) & (index < extent)
        for observer in self.wave.observers:
            observer.bulk_traffic(self.group, kind, int(inside.sum()) * size)
        return address // size, inside

    def read_box(self, tensor: tuple[ArrayRef, Any], corner: np.ndarray) -> np.ndarray:
        positions, inside = self._box(tensor, corner, "load")
        bits = tensor[0].origin.buffer.view(np.dtype(f"u{tensor[0].dtype.itemsize}"))
        return (bits.take(positions, mode="clip") * inside).reshape(len(corner), -1).view(np.uint8)

    def write_box(self, tensor: tuple[ArrayRef, Any], corner: np.ndarray, data: np.ndarray) -> None:
        positions, inside = self._box(tensor, corner, "store")
        buffer, bits = tensor[0].origin.buffer, np.dtype(f"u{tensor[0].dtype.itemsize}")
        values = np.ascontiguousarray(data).view(bits).reshape(inside.shape)
        buffer.view(bits)[positions[inside]] = values[inside]
        if buffer.unwritten is not None:
            buffer.unwritten.view(bits)[positions[inside]] = 0
