"""Loads, stores and atomics: the access itself, which is also the event that observers receive."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from lab.base.dtypes import DType
from lab.sim.findings import element_text
from lab.sim.runtime.addresses import TOGETHER, Spread, locate, spread_of
from lab.sim.runtime.events import Trouble, report
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import ArrayRef, Buffer, Overrun

Kind: TypeAlias = Literal["load", "store", "atomic"]

# For `Buffer.unwritten`. Any type of the right size will do: flags are only compared with zero.
_FLAGS = {np.dtype(code).itemsize: np.dtype(code) for code in ("u1", "u2", "u4", "u8", "c16")}


class Access:
    """One access by every thread of a group, at `(spread.offsets + start) * unit` bytes.

    Observers hear of a load or store before it happens, and of an atomic after.
    """

    overrun: Overrun | None = None
    value: Any = None  # of an ordinary store
    time = 0  # counts the accesses of a launch
    channel: Any = None  # of asynchronous work: its Queue, or the MBarriers that it completes
    is_counted = True  # false for what the counters leave out
    changed: np.ndarray  # of an atomic: which threads changed their element
    reads_old_value = True  # false for an exchange whose result is not used

    def __init__(
        self, kind: Kind, group: Group, ref: ArrayRef, dtype: DType, spread: Spread, start: int
    ) -> None:
        self.kind, self.group, self.ref, self.dtype = kind, group, ref, dtype
        self.spread, self.start = spread, start
        self.buffer = ref.origin.buffer
        self.size = dtype.itemsize  # asynchronous work may take many items in a row
        self.unit = self.size if ref.aligned else 1

    @classmethod
    def at(
        cls,
        kind: Kind,
        group: Group,
        ref: ArrayRef,
        dtype: DType,
        address: Any,
        overrun: Overrun | None,
    ) -> "Access":
        """An access at byte addresses."""
        offsets = address // (dtype.itemsize if ref.aligned else 1)
        place = (Spread(offsets), 0) if np.ndim(offsets) else (TOGETHER, int(offsets))
        access = cls(kind, group, ref, dtype, *place)
        access.overrun = overrun
        return access

    def restricted(self, lanes: Any) -> "Access":
        part = Access(
            self.kind, self.group.narrowed(lanes), self.ref, self.dtype, self.spread, self.start
        )
        part.value, part.size, part.channel, part.is_counted = (
            self.value,
            self.size,
            self.channel,
            self.is_counted,
        )
        return part

    @property
    def address(self) -> Any:
        """In bytes, within one copy of the buffer."""
        return (self.spread.offsets + self.start) * self.unit

    def _offsets(self) -> Any:
        """The spread's, within all copies of the buffer."""
        spread, buffer = self.spread, self.buffer
        if buffer.base is None:
            return spread.offsets
        if spread is TOGETHER:
            return self.group.layout.copies(buffer, self.unit)
        if spread.placed is None or spread.placed[0] is not buffer:
            spread.placed = buffer, spread.offsets + self.group.layout.copies(buffer, self.unit)
        return spread.placed[1]

    @cached_property
    def positions(self) -> np.ndarray:
        """In units, from the start of the whole buffer; one for each of `threads`."""
        return self.group.gather(self._offsets() + self.start if self.start else self._offsets())

    @cached_property
    def values(self) -> np.ndarray:
        return self.group.gather(self.value)

    @property
    def threads(self) -> np.ndarray:
        return self.for_each_position(self.group.thread_ids)

    def for_each_position(self, entries: np.ndarray) -> np.ndarray:
        """Given one entry for each of the group's threads."""
        return entries

    def cells(self) -> np.ndarray:
        """`positions`, with a column for each item."""
        return self.positions[:, None] + np.arange(self.size // self.dtype.itemsize)

    def element(self, position: int) -> tuple[int, ...]:
        """The index of the element at one of `positions`."""
        return self.ref.origin.indices(int(self.positions[position]) * self.unit % self.buffer.size)

    def cell_text(self, position: int) -> str:
        """That element in words. In a cluster, that includes whose shared memory it is."""
        wave, text = self.group.wave, element_text(self.ref.origin.name, self.element(position))
        if self.buffer.space != "shared" or wave.launch.program.cluster == 1:
            return text
        block = self.positions[position] * self.unit // self.buffer.size
        return f"{text} of {wave.block_text(block)}"

    @property
    def is_on_mbarrier(self) -> bool:
        return not self.is_counted and self.channel is None

    def _is_column(self) -> bool:
        """Whether each copy is accessed at the same place, which needs no indices."""
        is_plain = self.spread is TOGETHER and self.buffer.base is not None and self.ref.aligned
        is_inside = 0 <= self.start * self.unit < self.buffer.size
        return is_plain and is_inside and self.group.layout is self.group.wave

    def read(self, buffer: Buffer, dtype: DType) -> Any:
        """Inactive lanes may hold any address, so it is clipped; their values are never used."""
        view, start = buffer.view(dtype, self.ref.aligned), self.start
        if not self.ref.aligned:
            return view[np.clip(self._offsets() + start, 0, view.size - 1)]
        if self.spread.is_forward and 0 <= start < len(view):
            return view[start:].take(self._offsets(), None, None, "clip")
        if self.spread is TOGETHER and self._is_column():
            return buffer.column(dtype, start * self.unit).copy()[()]
        return view.take(self._offsets() + start, None, None, "clip")

    def _write(self, buffer: Buffer, dtype: DType, value: Any) -> None:
        if buffer.space == "local" and self._is_column():
            column, mask = buffer.column(dtype, self.start * self.unit), self.group.mask
            np.copyto(column, value, where=True if mask is None else mask)
        else:
            buffer.view(dtype, self.ref.aligned)[self.positions] = (
                self.values if value.ndim else value
            )

    def unwritten(self) -> np.ndarray | None:
        """For each of `positions`, whether nothing has written there. None if there is no such."""
        if (flags := self.buffer.unwritten) is None:
            return None
        dtype = _FLAGS[self.dtype.itemsize]
        if self.channel is not None:
            fresh = (flags.view(dtype).take(self.cells(), mode="clip") != 0).any(axis=1)
            return fresh if fresh.any() else None
        fresh = self.group.within(self.read(flags, dtype) != 0)
        return self.group.gather(fresh) if fresh.any() else None

    def announce(self) -> None:
        """Tell the observers, and then count a write's bytes as written."""
        launch = self.group.wave.launch
        if listeners := launch.listeners[Access]:
            self.time = launch.clock = launch.clock + 1
            for listen in listeners:
                listen(self)
        if self.kind != "load" and launch.check and (flags := self.buffer.unwritten):
            dtype = _FLAGS[self.dtype.itemsize]
            if self.channel is None:
                self._write(flags, dtype, dtype.type(0))
                self.buffer.count_written(self.group.count * self.size)
            else:
                flags.view(dtype)[self.cells()] = 0
                self.buffer.count_written(len(self.positions) * self.size)

    def admit(self) -> "Access":
        """Report the lanes that are out of bounds, and announce the rest unless this is an atomic.

        Returns what takes place: as on a GPU, a stray access inside the allocation goes through.
        """
        legal = happens = self
        if (overrun := self.overrun) is not None and self.group.within(overrun.lanes).any():
            self.group.wave.strays += 1
            report(Trouble.OUT_OF_BOUNDS, self.group, overrun.lanes, self, overrun)
            address = np.asarray(self.address)
            lands = (address >= 0) & (address <= self.buffer.size - self.size)
            legal = self.restricted(~overrun.lanes)
            happens = self.restricted(~overrun.lanes | (lands & self.ref.origin.owns_buffer))
        if legal.group.count and self.kind != "atomic":
            legal.announce()
        return happens

    def load(self) -> Any:
        value = self.read(self.buffer, self.dtype)
        if self.overrun is None:
            self.announce()
        elif (happens := self.admit()).group.count < self.group.count:
            value = np.where(happens.group.active, value, np.zeros((), self.dtype))[()]
        return value

    def store(self, value: Any) -> None:
        self.value, wave = value, self.group.wave
        happens = self.admit()
        wave.stores += 1
        if happens.group.count and not (wave.launch.is_rehearsal and self.buffer.space == "global"):
            happens._write(self.buffer, self.dtype, value)


class BoxAccess(Access):
    """The global side of a TMA copy. Each thread has a box of elements, some of them `inside`."""

    every_position: np.ndarray
    inside: np.ndarray

    @cached_property
    def positions(self) -> np.ndarray:
        return self.every_position[self.inside]

    def for_each_position(self, entries: np.ndarray) -> np.ndarray:
        return entries.repeat(self.inside.sum(axis=(1, 2)))


def reach(
    kind: Kind, group: Group, ref: ArrayRef, indices: Sequence[Any], computed: Sequence[bool]
) -> Access:
    """An access to one element for each thread."""
    dtype = ref.dtype
    if place := spread_of(group, ref, indices, dtype.itemsize if ref.aligned else 1):
        return Access(kind, group, ref, dtype, *place)
    return Access.at(
        kind, group, ref, dtype, *locate(group, ref, list(enumerate(indices)), computed)
    )
