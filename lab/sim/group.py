"""A group: the threads of a wave that are at the same place in the program, with their values."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lab.sim.memory import ArrayRef, Overrun
from lab.sim.source import Site
from lab.sim.wave import Wave

if TYPE_CHECKING:
    from lab.sim.compiler.assembly import Code, CodeBlock


@dataclass(slots=True)
class Frame:
    """One active function. While it waits for a callee, `block` is the block that made the call."""

    code: "Code"
    registers: list[Any]
    block: int = 0

    @property
    def current(self) -> "CodeBlock":
        return self.code.blocks[self.block]


class Group:
    """Registers hold valid values only for the threads in `mask`; None stands for all threads.

    Since each group has its own registers, a value that its threads share stays a scalar.
    """

    site: Site  # of the operation that is running

    def __init__(self, wave: Wave, frames: list[Frame], mask: Any = None) -> None:
        self.wave = wave
        self.frames = frames
        self.count = wave.size if mask is None else _count(wave, mask)
        self.mask: Any = None if self.count == wave.size else mask
        # Rounds of a waiting loop, and the wave's count of atomic changes at the last of them.
        self.rounds = 0
        self.changes_seen = -1

    @property
    def position(self) -> tuple[int, ...]:
        return tuple([frame.block for frame in self.frames])

    @property
    def active(self) -> Any:
        return np.True_ if self.mask is None else self.mask

    @cached_property
    def lanes(self) -> Any:
        """Selects the group's threads from a flat array."""
        return slice(None) if self.mask is None else np.flatnonzero(self.wave.flat(self.mask))

    @cached_property
    def thread_ids(self) -> np.ndarray:
        ids: np.ndarray = self.wave.thread_ids[self.lanes]
        return ids

    def gather(self, value: Any) -> np.ndarray:
        """One entry for each of the group's threads."""
        entries: np.ndarray = self.wave.flat(value)[self.lanes]
        return entries

    def scatter(self, entries: np.ndarray) -> Any:
        full = np.zeros(self.wave.size, entries.dtype)
        full[self.lanes] = entries
        return full.reshape(self.wave.shape)[()]

    def within(self, condition: Any) -> Any:
        return condition if self.mask is None else condition & self.mask

    def narrowed(self, condition: Any) -> "Group":
        """Some of the threads, for the rest of one operation."""
        part = Group(self.wave, self.frames, self.within(condition))
        part.site = self.site
        return part

    def split_off(self, condition: Any) -> "Group":
        """Some of the threads, to go their own way."""
        part = Group(self.wave, [], self.within(condition))
        if part.count:
            part.frames = [Frame(f.code, f.registers.copy(), f.block) for f in self.frames]
        return part

    def merged(self, other: "Group") -> "Group | None":
        """Both groups as one, unless a variable refers to different arrays in each."""
        if self.mask.size > other.mask.size:
            return other.merged(self)
        frames = []
        for mine, theirs in zip(self.frames, other.frames, strict=True):
            block, registers = mine.current, mine.registers.copy()
            is_caller = mine is not self.frames[-1]
            live = mine.code.blocks[block.routes[0].block].live if is_caller else block.live
            try:
                for slot in live:
                    if not (is_caller and slot == block.output):
                        registers[slot] = select(self.mask, registers[slot], theirs.registers[slot])
            except DifferentArraysError:
                return None
            frames.append(Frame(mine.code, registers, mine.block))
        return Group(self.wave, frames, self.mask | other.mask)

    def where(self, site: Site | None = None) -> Site:
        """A site, with the line of the kernel's own file that led to it if it lies elsewhere."""
        site = site or self.site
        file = self.wave.launch.file
        if site.line.file != file and not (site.caller and site.caller.line.file == file):
            for frame in reversed(self.frames[:-1]):
                call = frame.current.end.instruction.site
                if call.line.file == file:
                    return _called_from(site, call)
        return site


@lru_cache(maxsize=1024)
def _called_from(site: Site, call: Site) -> Site:
    return replace(site, caller=call)


def _count(wave: Wave, mask: Any) -> int:
    return int(np.count_nonzero(mask)) * (wave.size // int(mask.size))


class DifferentArraysError(Exception):
    pass


def select(mask: Any, first: Any, second: Any) -> Any:
    """`first` where `mask` is true and `second` elsewhere, for any kind of kernel value."""
    if first is second:
        return first
    if isinstance(first, tuple):
        return tuple(select(mask, a, b) for a, b in zip(first, second, strict=True))
    if isinstance(first, ArrayRef):
        if first.origin is not second.origin:
            raise DifferentArraysError
        overrun = either(mask, first.overrun, second.overrun)
        layouts = [(ref.offset, ref.shape, ref.strides) for ref in (first, second)]
        offset, shape, strides = select(mask, *layouts)
        aligned = first.aligned and second.aligned
        return ArrayRef(first.origin, first.dtype, offset, shape, strides, aligned, overrun)
    if (
        not isinstance(first, np.ndarray)
        and not isinstance(second, np.ndarray)
        and (first == second and (first != 0 or str(first) == str(second)))
    ):  # -0.0 is not 0.0
        return first
    return np.where(mask, first, second)[()]


def either(mask: Any, first: Overrun | None, second: Overrun | None) -> Overrun | None:
    """`select` for overruns. The subscript and name shown are those of the first."""
    if first is None or second is None:
        only = first or second
        return only and only._replace(lanes=only.lanes & (mask if first else ~mask))
    return Overrun._make((*select(mask, first[:4], second[:4]), *first[4:]))
