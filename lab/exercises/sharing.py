"""Judges whether an answer shares the work out, from what each of its threads did.

There is no model answer to compare with. The measure is the launch: whoever chose its grid meant
a fair part of those threads to work, each on something of its own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np

from lab.base.arguments import copied, sharing_memory
from lab.exercises.running import WORK_LIMIT, Launched, silent
from lab.sim import simulate
from lab.sim.ir.graph import Block, Loop
from lab.sim.runtime.access import Access
from lab.sim.runtime.code import CodeBlock
from lab.sim.runtime.events import Entered, Met, Observer
from lab.sim.runtime.launch import LaunchState

# The busiest threads, who do this much of the work between them, ...
_BULK = 0.9
# ... must be more than this part of the threads that the data has room for.
_FEWEST = 0.1
# A kind of work, or a launch, that is a smaller part of the whole may be left to a few threads.
_MINOR = 0.2
# A host function chooses its own grid, and is expected to have a thread for this many elements.
_ELEMENTS_A_THREAD = 4
# Fewer elements or rounds than this are too few to tell a serial answer by.
_SEVERAL = 8
_REPEATED = (
    "Threads repeat each other's work: many of them {}. Every thread runs the whole kernel, so a "
    "loop over the data is run by each. Use the thread's index to pick a part of its own."
)


@dataclass(frozen=True, eq=False)
class Unshared:
    """Why the work is not shared out. `work` has a row for each block, and a column a thread."""

    message: str
    what: str
    work: np.ndarray


class _Census(Observer):
    """Each thread's work, and a hash of the places that it touched, which its twins share."""

    def __init__(self, launch: LaunchState) -> None:
        super().__init__(launch)
        shape = prod(launch.grid), prod(launch.block)
        self.work = {what: np.zeros(shape, np.int64) for what in ("loads", "stores", "flops")}
        self.places = np.zeros(shape, np.uint64)
        self.visits: Counter[CodeBlock] = Counter()  # by all threads together
        self.stores_in: Counter[Loop] = Counter()
        self.lone_flops = 0  # done by one thread of a block, while the others wait
        # Stores to an element since the last barrier: the first, and those by another thread.
        self.first_stores = self.repeated_stores = 0
        self._writers: dict[Any, np.ndarray] = {}
        self._buffers: dict[Any, int] = {}
        self._flops = cache(_flops_of)

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {Access: self._access, Entered: self._enter, Met: lambda _: self._writers.clear()}

    def _where(self, thread_ids: np.ndarray) -> Any:
        return np.divmod(thread_ids, 1 << self.launch.block_bits)

    def _enter(self, event: Entered) -> None:
        group, block = event
        if flops := self._flops(block.source):
            blocks, threads = self._where(group.thread_ids)
            self.work["flops"][blocks, threads] += flops
            self.lone_flops += flops * int(np.count_nonzero(np.bincount(blocks) == 1))
        self.visits[block] += group.count

    def _access(self, access: Access) -> None:
        if (space := access.buffer.space) == "local":
            return
        threads = self._where(access.threads)
        array = self._buffers.setdefault(access.ref.origin.name, len(self._buffers))
        # Shared memory by its address within the block's copy, so that blocks can be twins.
        place = access.positions if space == "global" else access.group.gather(access.address)
        place = place.astype(np.int64) + (array << 48)
        if access.kind == "atomic":  # a thread that changes a total is nobody's twin
            place = place + access.changed * (access.threads + 1 << 24)
        np.add.at(self.places, threads, _hashed(place))
        if space == "global":
            work = self.work["loads" if access.kind == "load" else "stores"]
            np.add.at(work, threads, max(access.size // access.ref.origin.dtype.itemsize, 1))
            if access.kind != "load":
                for loop in access.group.frames[-1].current.loops:
                    self.stores_in[loop] += access.group.count
            if access.kind == "store":
                self._count_repeats(access, threads[0])

    def _count_repeats(self, access: Access, blocks: np.ndarray) -> None:
        """A block's threads may all store their joint result, so those count as one."""
        if (writers := self._writers.get(access.buffer)) is None:
            writers = self._writers[access.buffer] = np.full(access.buffer.size, -1, np.int32)
        addresses = access.positions.astype(np.int64) * access.unit
        _, kept = np.unique(addresses * len(self.places) + blocks, return_index=True)
        addresses, threads = addresses[kept], access.threads[kept]
        first = len(np.unique(addresses[writers[addresses] < 0]))
        self.first_stores += first
        self.repeated_stores += int(np.count_nonzero(writers[addresses] != threads)) - first
        writers[addresses] = threads

    @property
    def accesses(self) -> np.ndarray:
        return self.work["loads"] + self.work["stores"]


def _flops_of(block: Block) -> int:
    return sum(
        instruction.callee.flops for instruction in block.all_instructions() if instruction.op
    )


def _hashed(numbers: np.ndarray) -> np.ndarray:
    """Scattered, so that different sets of numbers have different sums."""
    mixed = numbers.astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


def _take_census(launched: Launched) -> _Census:
    kernel, grid, block, args, shared_bytes = launched
    taken: list[_Census] = []
    simulate(
        *(kernel, grid, block, *copied(args)),
        shared_bytes=shared_bytes,
        check=False,
        count=False,
        limit=10 * WORK_LIMIT,  # it has ended once, and is slower when it is traced
        progress=silent,
        _tracer=lambda launch: taken.append(_Census(launch)),
    )
    return taken[-1]


def judge(launches: Sequence[Launched], rows: int, is_host: bool) -> Unshared | None:
    """`rows` is the length of the longest output."""
    faulted, everything = [], 0
    for launched in launches:
        census = _take_census(launched)
        arrays = [array for group in sharing_memory(launched.args) for array in group]
        elements = max((array.size for array in arrays), default=0)
        accesses = int(census.accesses.sum())
        everything += accesses
        if unshared := (
            _few_threads(census, _room(census, elements, rows, is_host))
            or _one_block(census, elements, is_host)
            or _overlap(census, rows, sum(array.size for array in arrays))
            or _idle_rounds(census, rows)
            or _turns(census)
        ):
            faulted.append((accesses, unshared))
    if sum(accesses for accesses, _ in faulted) <= _MINOR * everything:
        return None
    return max(faulted, key=lambda pair: pair[0])[1]


def _room(census: _Census, elements: int, rows: int, is_host: bool) -> int:
    """How many threads could have had work."""
    threads = census.places.size
    if is_host:
        return min(max(threads, elements // _ELEMENTS_A_THREAD), elements)
    # A lone block may be far larger than the data needs, if a thread is meant to take a row.
    return min(threads, rows if len(census.places) == 1 and rows > 1 else elements)


def _workers(work: np.ndarray) -> int:
    """The fewest threads that do the bulk of it."""
    return int(np.searchsorted(np.sort(work, axis=None)[::-1].cumsum(), _BULK * work.sum())) + 1


def _few_threads(census: _Census, room: int) -> Unshared | None:
    _, different = np.unique(census.places, return_index=True)
    threads = census.places.size
    for what, work in census.work.items():
        own = work.ravel()[different]
        if work.sum() <= _MINOR * census.accesses.sum():
            continue
        workers, could = _workers(own), min(room, int(own.sum()))
        if workers > _FEWEST * could and (workers > 1 or could < 4):
            continue
        if (busy := _workers(work)) >= 2 * workers:
            message = _REPEATED.format("touch exactly the same elements")
        else:
            who = "One thread" if busy == 1 else f"Just {busy:,} threads"
            message = (
                f"{who}{f' of {threads:,}' * (threads > busy)} {'does' if busy == 1 else 'do'} "
                f"nearly all the {what}, up to {work.max():,} one after another. A GPU is fast "
                "only when many threads work at once, so give each a small part of its own."
            )
        return Unshared(message, what, work)
    return None


def _one_block(census: _Census, elements: int, is_host: bool) -> Unshared | None:
    accesses = census.accesses
    blocks, threads = accesses.shape
    # Other blocks may only have looked at a size or a flag.
    busy = accesses.sum(axis=1) > (1 - _BULK) * accesses.sum(axis=1).max()
    if not census.work["stores"][~busy].any() and len(np.unique(census.places[busy], axis=0)) == 1:
        is_full = np.count_nonzero(accesses[busy][0]) > _BULK * threads
        is_meant = elements > 2 * _ELEMENTS_A_THREAD * threads if is_host else blocks > 1
        if is_full and is_meant and elements > threads:
            who = "Every block repeats" if busy.sum() > 1 else "One block does"
            message = (
                f"{who} all of the work. A block runs on just one of the GPU's many "
                "multiprocessors, so give each block a part of its own. `cuda.threadIdx` starts "
                "again in every block, and `cuda.grid` does not."
            )
            return Unshared(message, "loads and stores", accesses)
    return None


def _overlap(census: _Census, rows: int, elements: int) -> Unshared | None:
    """Parts that differ, but overlap. Flags are set many times too, but in one pass of the data."""
    first, repeated = census.first_stores, census.repeated_stores
    is_wasteful = census.accesses.sum() > 4 * elements
    if is_wasteful and repeated >= 2 * first and 2 * first >= max(rows, _SEVERAL):
        message = _REPEATED.format("work out and store the same elements")
        return Unshared(message, "stores", census.work["stores"])
    return None


def _turns(census: _Census) -> Unshared | None:
    flops = census.work["flops"]
    blocks = len(flops)
    is_much = flops.sum() > max(_MINOR * census.accesses.sum(), _SEVERAL * blocks)
    has_company = np.count_nonzero(flops, axis=1).max() >= _SEVERAL
    if is_much and has_company and census.lone_flops > _BULK * flops.sum():
        message = (
            "The threads of a block take turns: only one computes at a time, while the others "
            "wait. That is no faster than one thread's loop. Let them work at once."
        )
        return Unshared(message, "flops", flops)
    return None


def _idle_rounds(census: _Census, rows: int) -> Unshared | None:
    """Threads that go through every element, in order to find their own."""
    threads, writers = census.places.size, int(np.count_nonzero(census.work["stores"]))
    for loop, stores in census.stores_in.items():
        rounds = max(count for block, count in census.visits.items() if block.loops[:1] == (loop,))
        is_for_all = rounds >= max(rows, stores) * max(writers, threads // 2)
        are_many = 2 * writers >= min(rows, threads) >= _SEVERAL
        if is_for_all and are_many and stores >= rows and stores < _FEWEST * rounds:
            message = (
                "Each thread goes round a loop over all the elements, and skips those that are "
                f"not its own: {stores:,} stores take {rounds:,} rounds. Let it work out which "
                "are its own from its index, and go straight to them."
            )
            return Unshared(message, "stores", census.work["stores"])
    return None
