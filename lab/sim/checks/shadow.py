"""Remembers who has touched each cell of a buffer, and finds the accesses that nothing orders."""

from typing import Any

import numpy as np

from lab.sim.checks.ordering import Ordering
from lab.sim.native import shadow as native
from lab.sim.native.ordering import ALL, MBARRIERS
from lab.sim.runtime.access import Access
from lab.sim.runtime.memory import Buffer

_KINDS = {"load": native.LOAD, "store": native.STORE, "atomic": native.ATOMIC}
_NO_CONFLICTS, _NO_BYTES = np.empty((0, 3), np.int64), np.empty(0, np.uint8)
_MOST_PUT_OFF, _KEEPING_COST = 1 << 22, 1 << 13  # in addresses
_MOST_COMPARED = 8
_NEVER = 1 << 62


class Shadow:
    def __init__(self, buffer: Buffer, ordering: Ordering) -> None:
        self._buffer, self._ordering = buffer, ordering
        self._cell_bits = 64
        self._heads = np.zeros((native.LISTS, 0), np.int64)
        self._pool = np.zeros((1, 2), np.int64)
        self._lists = 0  # a bit for each that is in use; the pages of the others take no memory
        self._entered = {"load": 0, "change": 0}  # the latest times in the tables
        self._put_off: list[Access] = []
        self._put_off_size = 0
        self._has_stores_put_off = False

    def record(self, access: Access, listens: bool) -> np.ndarray:
        """Returns a row for each conflict: which position, the earlier stamp, the verdict.

        An access that plainly meets no other is put off. In correct code a barrier or the end of
        the launch mostly comes first, and then it is never entered.
        """
        if self._put_off and self._put_off[-1].time <= self._expired():
            self._forget_put_off()
        if self._is_plainly_clear(access):
            self._put_off.append(access)
            self._put_off_size += getattr(access.spread.offsets, "size", 0) + _KEEPING_COST
            self._has_stores_put_off |= access.kind == "store"
            if self._put_off_size > _MOST_PUT_OFF:
                self.catch_up()
            return _NO_CONFLICTS
        self.catch_up()
        return self._enter(access, listens, self._ordering.warp_times)

    def _expired(self) -> int:
        """All ordinary accesses up to this time happen before any to come."""
        return (
            self._ordering.every_block
            if self._buffer.space == "shared"
            else self._ordering.grid_time
        )

    def _is_plainly_clear(self, access: Access) -> bool:
        is_load = access.kind == "load"
        latest = self._entered["change"] if is_load else max(self._entered.values())
        if latest > self._expired() or access.channel or access.kind == "atomic":
            return False
        if self._buffer.space == "shared" and self._ordering.outlasts_barriers:
            return False
        if is_load and not self._has_stores_put_off:
            return True
        if len(self._put_off) > _MOST_COMPARED:
            return False
        low, high, is_one_each = _footprint(access)
        for other in self._put_off:
            is_same = is_one_each and _pattern(other) == _pattern(access)
            if not (is_load and other.kind == "load") and not (
                is_same and (is_load or other.kind == "load")
            ):
                other_low, other_high, _ = _footprint(other)
                if low < other_high and other_low < high:
                    return False
        return is_load or is_one_each

    def catch_up(self) -> None:
        for access in self._put_off:
            if access.time > self._expired():
                # A `syncwarp` since then does not order the accesses that came before it.
                self._enter(access, False, np.zeros_like(self._ordering.warp_times), is_late=True)
        self._forget_put_off()

    def _forget_put_off(self) -> None:
        self._put_off, self._put_off_size, self._has_stores_put_off = [], 0, False

    def _fit(self, access: Access) -> None:
        """Cells are as large as the smallest access so far. Each may need a row of the pool."""
        if (bits := access.unit.bit_length() - 1) < self._cell_bits:
            if self._lists:
                self._heads = self._heads.repeat(1 << self._cell_bits - bits, axis=1)
            else:
                self._heads = np.zeros(
                    (native.LISTS, (self._buffer.raw.size >> bits) + 1), np.int64
                )
            self._cell_bits = bits
        needed = len(access.positions) * (access.size >> self._cell_bits)
        if self._pool[0, 0] + needed >= len(self._pool):
            old, heads, kept = self._pool, self._heads.reshape(-1), 0
            seen = np.empty((4099 if old[0, 0] else 0, 2), np.int64)
            if old[0, 0]:
                kept = native.sweep(heads, old, _NO_CONFLICTS, seen)
            self._pool = np.empty((2 * (kept + needed) + self._heads.shape[1], 2), np.int64)
            self._pool[0] = native.sweep(heads, old, self._pool, seen) if kept else 0

    def _enter(
        self, access: Access, listens: bool, warp_times: np.ndarray, is_late: bool = False
    ) -> np.ndarray:
        ordering, kind, channel = self._ordering, _KINDS[access.kind], access.channel
        self._fit(access)
        self._lists |= 1 << kind
        sort = "load" if kind == native.LOAD else "change"
        self._entered[sort] = max(self._entered[sort], _NEVER if channel else access.time)
        is_shared, threads = self._buffer.space == "shared", access.threads
        needs_bridge = is_shared and channel is not None and getattr(channel, "needs_fence", True)
        actors = (
            threads
            if channel is None
            else access.for_each_position(ordering.actors(access.group, channel))
        )
        conflicts = np.empty((3 * len(threads) + 8, 3), np.int64)
        found = native.record(
            self._heads,
            self._pool,
            access.positions,
            threads,
            actors,
            _NO_BYTES
            if access.value is None or is_late
            else np.ascontiguousarray(access.values).view(np.uint8),
            self._buffer.raw,
            warp_times,
            ordering.block_times,
            ordering.known,
            ordering.graph.arrays,
            conflicts,
            (
                kind,
                access.time,
                access.unit,
                access.size,
                self._cell_bits,
                self._lists,
                ordering.launch.turns if kind == native.ATOMIC else 1,
                int(listens),
                int(not needs_bridge),
                int(is_shared),
                MBARRIERS if access.is_on_mbarrier else ALL,
                ordering.settled(access),
            ),
            (
                ordering.first_id,
                ordering.block_bits,
                ordering.threads,
                ordering.apart,
                ordering.grid_time,
                int(not (ordering.is_asynchronous or ordering.cluster > 1)),
            ),
        )
        return conflicts[:found]


def _pattern(access: Access) -> tuple[Any, ...]:
    return access.group, access.spread, access.start, access.unit, access.size


def _footprint(access: Access) -> tuple[int, int, bool]:
    """The bytes that it lies within, and whether each thread plainly has its own."""
    group, offsets, within = access.group, access.spread.offsets, access.buffer.space == "shared"
    if within:
        threads, offsets, _ = group.sample(offsets)
    else:
        threads, offsets = group.thread_ids, group.gather(offsets)
    step, team_bits = access.size // access.unit, group.wave.launch.block_bits if within else 62
    low, high, is_one_each = native.footprint(threads, offsets, step, team_bits)
    return (
        (low + access.start) * access.unit,
        (high + access.start + step) * access.unit,
        is_one_each,
    )
