"""What each access asks of L1, L2 and DRAM, from the addresses of a sample."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from math import ceil, exp, prod
from typing import NamedTuple

import numpy as np

from lab.base.hardware import LINE_BYTES, SECTOR_BYTES, WARP_SIZE
from lab.prediction.compiler.code import ALLOCATION_BITS, Node
from lab.prediction.gpus import GpuProfile
from lab.prediction.reuse import (
    BURST,
    FULL_AT,
    Residence,
    Touches,
    differs,
    follow,
    overflow,
)
from lab.prediction.sampling import Sample
from lab.sim.ir.opcodes import Op
from lab.sim.native import transactions

_TAGS_A_CYCLE = 4  # lines that L1 can look up
_BATCHES_APART = 0.6  # how far the bank conflicts of those lines add to the next ones'
_SLICE_STRETCH = 512  # neighbouring bytes whose atomics one slice of L2 serves in turn
_DIRTY_SHARE = 0.25  # of L2, that a launch can leave unwritten when it ends
_IN_STEP = 0.8  # how nearly the blocks that start together stay together
_STRAY = 0.6  # how far sectors that L2 has lost come back in no order
_REPLAYED = 12  # requests of one access whose bank conflicts are counted
_LOOKED_UP = 512  # the same for the warps' requests to L1


@dataclass
class Traffic:
    """For one warp's request, on average."""

    wavefronts: float = 1
    ideal_wavefronts: float = 1
    sectors: float = 0
    ideal_sectors: float = 0
    repeats: float = 1  # the most lanes at one address
    repeating: float = 0  # the lanes whose address an earlier lane has too
    receivers: float = 1  # the blocks that a box goes to
    l2_lines: float = 0
    l2_sectors: float = 0
    in_common: float = 0  # the share of those that other blocks are reading at the same time
    dram_bytes: float = 0
    dram_lines: float = 0
    at_random: float = 0  # the share of those that lie in no order
    misses_l1: float = 0  # the chance that it waits for L2,
    misses_l2: float = 0  # and for DRAM
    hot_seconds: float = 0  # of atomics that queue for the busiest address


def _ranks(rising: np.ndarray) -> np.ndarray:
    """For each entry of a sorted row, how many equal ones come before it."""
    places = np.arange(rising.shape[-1])
    return places - np.maximum.accumulate(np.where(differs(rising), places, 0), axis=-1)


def _l1_turns(rows: np.ndarray, nbytes: int) -> np.ndarray:
    """L1 serves a few lines of a request at a time, and each few have their own bank conflicts."""
    word, is_there = max(nbytes, 4), rows >= 0
    batch = (np.cumsum(differs(rows >> 7) & is_there, axis=1) - 1) // _TAGS_A_CYCLE
    uses = np.zeros((len(rows), WARP_SIZE // _TAGS_A_CYCLE, LINE_BYTES // word), np.uint8)
    row, lane = (differs(rows // word) & is_there).nonzero()
    np.add.at(uses, (row, batch[row, lane], rows[row, lane] % LINE_BYTES // word), 1)
    return uses.max(axis=2).sum(axis=1)


class Analysis:
    def __init__(
        self, sample: Sample, gpu: GpuProfile, residence: Residence, warm: frozenset[int]
    ) -> None:
        """`warm` has the allocations that an earlier launch has left in L2."""
        self.sample, self.gpu, self.residence, self.warm = sample, gpu, residence, warm
        self.visits = sample.visits.sum(axis=2) @ sample.blocks.weights  # of the grid, by region
        self.traffic: dict[Node, Traffic] = defaultdict(Traffic)
        self._globals: list[Node] = []
        if touches := self._touches():
            self._caches(touches)

    def of(self, node: Node) -> Traffic:
        return self.traffic[self.sample.stand_ins.get(node, node)]

    def _touches(self) -> Touches | None:
        """In order of time. The unsorted copies are large, and are freed when this returns."""
        found = (self._request(node) for node, seen in self.sample.requests.items() if seen)
        parts = [np.concatenate(column) for column in zip(*filter(None, found), strict=True)]
        if not parts:
            return None
        order = np.argsort(parts[2], kind="stable")
        return Touches(*(part[order] for part in parts))

    def _request(self, node: Node) -> list[np.ndarray] | None:
        """Looks at each request by itself. Returns the columns of Touches for global memory."""
        requests, place, traffic = self.sample.requests[node], node.place, self.traffic[node]
        assert place is not None
        is_box, blocks = node.detail == "box", self.sample.blocks
        if not is_box:
            self._count_wavefronts(node, traffic)
        if place.space == "shared" and node.kind != "atomic":
            return None
        addresses = np.stack([request.addresses for request in requests])
        addresses = addresses.reshape(*addresses.shape[:2], -1, WARP_SIZE)
        is_active = (addresses >= 0).any(axis=3)
        turn, block, _ = is_active.nonzero()
        own = np.array([request.weight for request in requests])
        own = own if own.any() else own + 1
        weight, rows = own[turn] * blocks.weights[block], np.sort(addresses[is_active], axis=1)
        seen = own @ is_active.any(axis=2) @ blocks.weights if is_box else weight.sum()
        if not seen:
            return None
        share, is_there = weight / seen, rows >= 0
        if node.kind == "atomic":
            ranks = _ranks(rows) * is_there
            traffic.repeats = share @ (ranks.max(axis=1) + 1)
            traffic.repeating = share @ (ranks > 0).sum(axis=1)
        if place.space in ("local", "constant"):  # each distinct index takes a turn
            distinct = share @ (differs(rows >> 2) & is_there).sum(axis=1)
            traffic.wavefronts = distinct * ceil(place.nbytes / 4)
            by_sector = np.sort(addresses[is_active].reshape(len(rows), -1, SECTOR_BYTES // 4) >> 2)
            sectors = (differs(by_sector) & (by_sector >= 0)).sum(axis=(1, 2))
            traffic.sectors = share @ sectors * ceil(place.nbytes / 4)
        if place.space != "global":
            return None
        starts = differs(rows >> 5) & is_there
        row, lane = starts.nonzero()
        width = np.full(len(row), 4 if is_box else 1, np.int16)
        traffic.sectors = share[row] @ width
        traffic.ideal_sectors = share @ np.ceil(is_there.sum(axis=1) * place.nbytes / SECTOR_BYTES)
        lines = (differs(rows >> 7) & is_there).sum(axis=1)
        if is_box:
            # A block receives as much of its neighbours' multicasts as they do of its own.
            traffic.receivers = self.sample.receivers[node]
            traffic.wavefronts = traffic.ideal_wavefronts = share @ lines * traffic.receivers
            traffic.ideal_sectors = traffic.sectors
        else:
            some = slice(None, None, ceil(len(rows) / _LOOKED_UP) | 1)
            turns = np.average(_l1_turns(rows[some], place.nbytes), weights=share[some] + 1e-12)
            least = max(traffic.wavefronts, share @ np.ceil(lines / _TAGS_A_CYCLE))
            traffic.wavefronts = least + _BATCHES_APART * max(turns - least, 0)
        total = self.visits[node.region.number]
        if node.kind == "atomic":
            self._find_hot_spot(node, rows, block, share * total)
        number, times = len(self._globals), np.array([it.time for it in requests], np.int32)
        self._globals.append(node)
        return [
            np.full(len(row), number, np.int32),
            row + (number << 32),
            times[turn][row],
            block[row].astype(np.int32),
            rows[row, lane] >> 5,
            share[row] * total,
            width,
        ]

    def _count_wavefronts(self, node: Node, traffic: Traffic) -> None:
        assert node.place is not None
        requests, room = self.sample.requests[node], transactions.scratch()
        counts, size = np.zeros(3), min(node.place.nbytes, 16)
        for request in requests[:: ceil(len(requests) / _REPLAYED) | 1]:
            threads = np.flatnonzero(request.addresses >= 0)
            given = threads, request.addresses.ravel()[threads], 1, 0, size, node.kind == "load"
            counted = transactions.count_wavefronts(*given, room)
            counts += np.multiply(counted, request.weight or 1e-9)
        traffic.wavefronts, traffic.ideal_wavefronts = counts[1:] / (counts[0] or 1)

    def _find_hot_spot(
        self, node: Node, rows: np.ndarray, block: np.ndarray, weight: np.ndarray
    ) -> None:
        """Lanes at one address take turns, and so do requests to one stretch of memory."""
        gpu, traffic, total = self.gpu, self.traffic[node], self.visits[node.region.number]
        is_float = node.dtype.kind == "f"
        is_there, rank = rows >= 0, _ranks(rows)
        if not is_float and not node.args[0].varies:  # the compiler combines the warp's lanes
            is_there, traffic.repeats = is_there & (rank == 0), 1
        turns = np.sort(np.where(is_there, rows >> 5 << 5 | rank, -1), axis=1)
        is_turn = differs(turns) & (turns >= 0)
        row, lane = is_turn.nonzero()
        stretch = turns[row, lane] // _SLICE_STRETCH
        queue = self._busiest(stretch, block[row], weight[row])
        seconds = queue / gpu.same_address_integer_atomics_per_second
        if is_float:
            queue = self._busiest(turns[row, lane] >> 5, block[row], weight[row])
            seconds = max(seconds, queue / gpu.same_address_float_atomics_per_second)
        traffic.hot_seconds = seconds / total
        traffic.l2_sectors = weight @ is_turn.sum(axis=1) / total

    def _busiest(self, place: np.ndarray, block: np.ndarray, weight: np.ndarray) -> float:
        """The longest queue: at a place that the whole grid uses, or at those of each wave."""
        if not len(place):
            return 0
        weights = self.sample.blocks.weights
        number = np.unique(place, return_inverse=True)[1]
        totals = np.bincount(number, weight)
        busiest = np.argsort(-totals, kind="stable")[:8]
        most = float(weight.sum()) / self._places_in_a_wave(place, block)
        for candidate in busiest:
            each = np.bincount(
                block[number == candidate], weight[number == candidate], len(weights)
            )
            is_common = np.count_nonzero(each) >= max(len(weights) // 3, min(len(weights), 4))
            most = max(most, float(each.sum() if is_common else (each / weights).sum()))
        return most

    def _places_in_a_wave(self, place: np.ndarray, block: np.ndarray) -> float:
        """At most. With sorted input, the blocks that run together crowd into a moving window."""
        own = [np.unique(place[block == row]) for row in np.unique(block)]
        span = float(np.mean([places[-1] - places[0] + 1 for places in own]))
        total = prod(self.sample.blocks.grid)
        together = min(self.residence.blocks * self.residence.multiprocessors, total)
        window = span + (np.ptp(place) + 1 - span) * together / total
        return min(window, together * float(np.mean([len(places) for places in own])))

    def _caches(self, t: Touches) -> None:
        gpu, nodes, (resident, active, l1_bytes) = self.gpu, self._globals, self.residence
        blocks, home = self.sample.blocks, t.sector >> ALLOCATION_BITS - 5
        is_load = np.array([node.kind == "load" for node in nodes])[t.access]
        is_write = ~is_load
        skips_l1 = np.array([n.kind != "load" or n.is_background for n in nodes])[t.access]

        first, missed, awaited, lost_by_l2, burst_bytes, dirtied = follow(
            t, is_write, blocks, self.residence, gpu.l2_usable_bytes
        )

        is_read = is_load | np.array([node.kind == "atomic" for node in nodes])[t.access]
        is_regular = ~np.array([_is_scattered(node) for node in nodes])[t.access]
        homes = [int(number) for number in np.unique(home)]
        reads = {h: self._footprint(t, h, (home == h) & is_read, burst_bytes) for h in homes}
        dirty = dirtied * t.width * SECTOR_BYTES
        writes = {h: self._footprint(t, h, (home == h) & is_write, dirty) for h in homes}
        every = [*reads.values(), *writes.values()]
        in_a_wave = sum(f.in_a_wave for f in every)
        all_written = sum(f.distinct for f in writes.values())
        leaves_l2 = max(1 - _DIRTY_SHARE * gpu.l2_bytes / (all_written or 1), 0)
        dram, is_cold, common, at_random = np.zeros((4, len(home)))
        # Each half of L2 keeps its own copy of what is read from all over the GPU.
        roaming = sum(max(reads[h].roaming, writes[h].roaming) for h in homes)
        strays = max(1 - gpu.l2_bytes / 2 / (roaming or 1), 0)
        crowded_out = float(overflow(np.array(in_a_wave), gpu.l2_usable_bytes))
        steps = [[min(a.step, f.distinct) for a in f.axes] for f in every if f.axes]
        swept = overflow(np.sum([[0, 0, 0], *steps], axis=0), gpu.l2_usable_bytes)
        roams = np.isin(home, [h for h in homes if reads[h].is_random or writes[h].is_random])
        again = (
            np.minimum(lost_by_l2, np.where(roams, strays, crowded_out))
            * ~first
            * t.width
            * SECTOR_BYTES
        )
        for number in homes:
            here, read, write = home == number, reads[number], writes[number]
            is_warm = number in self.warm
            fetched = read.from_dram(strays, crowded_out, swept) - read.distinct * is_warm
            stored = write.from_dram(strays, crowded_out, swept) * leaves_l2
            dram += here * is_read * (burst_bytes * fetched / (read.by_blocks or 1) + again)
            dram += here * (dirty * stored / (write.by_blocks or 1) + is_write * again)
            # The blocks of the first wave all wait for DRAM, even if they fetch the same data.
            waves = max(prod(blocks.grid) / (resident * active), 1)
            in_step = 0 if is_warm else _IN_STEP / waves
            is_cold += here * np.clip(fetched / (read.by_blocks or 1), in_step * is_regular, 1)
            at_random += here * np.where(is_write, write.is_random, read.is_random)
            if read.distinct:
                common += here * is_regular * max(1 - read.in_a_wave * waves / read.by_blocks, 0)
            if read.distinct:  # blocks also find in L1 what others have left there
                kept = min(l1_bytes * FULL_AT / read.distinct, 1)
                found = kept * max(1 - read.distinct * active / read.by_blocks, 0)
                missed, awaited = (np.where(here, x * (1 - found), x) for x in (missed, awaited))
        at_random = np.maximum(at_random, _STRAY * (again > 0))
        missed, awaited = np.where(skips_l1, 1, missed), np.where(skips_l1, 1, awaited)
        waits_for_dram = awaited * np.maximum(is_cold, again > 0)

        lines, requests = np.flatnonzero(t.starts_line), np.flatnonzero(differs(t.request))

        def total(values: np.ndarray, starts: np.ndarray | None = None) -> np.ndarray:
            if starts is None:
                return np.bincount(t.access, t.weight * values, len(nodes))
            most = np.maximum.reduceat(values, starts)
            return np.bincount(t.access[starts], t.weight[starts] * most, len(nodes))

        totals = zip(
            total(missed, lines),
            total(missed * t.width),
            total(dram),
            total(np.minimum(dram / np.where(is_read, BURST, SECTOR_BYTES), 1), lines),
            total(awaited, requests),
            total(waits_for_dram, requests),
            total(common, requests),
            total(at_random, requests),
            strict=True,
        )
        for node, sums in zip(nodes, totals, strict=True):
            own, visits = self.traffic[node], self.visits[node.region.number] or 1
            own.l2_lines, sectors, own.dram_bytes, own.dram_lines, *chances = np.divide(
                sums, visits
            )
            own.l2_sectors = max(own.l2_sectors, sectors)
            own.misses_l1, own.misses_l2, own.in_common, own.at_random = np.minimum(chances, 1)

    def _footprint(
        self, t: Touches, home: int, chosen: np.ndarray, nbytes: np.ndarray
    ) -> "_Footprint":
        """Scales what a block touches up to the grid, by what it shares with its neighbours."""
        blocks, allocation = self.sample.blocks, self.sample.allocations.get(home)
        by_blocks = float((t.weight * nbytes) @ chosen)
        if not by_blocks or not allocation:
            return _Footprint(0, 0, 0, 0, False)
        chosen = chosen & (nbytes > 0)
        bursts, block = t.sector[chosen] >> 1, t.block[chosen]
        own = [np.unique(bursts[block == row]) for row in range(len(blocks.numbers))]
        room = self.residence.blocks * self.residence.multiprocessors / blocks.cluster
        # Blocks of one cluster often read apart, and then share with those of the next.
        apart, size, blocks = sum(map(len, own)), blocks.cluster, blocks.as_clusters()
        own = [reduce(np.union1d, own[row : row + size]) for row in range(0, len(own), size)]
        whole = wave = by_blocks / prod(blocks.grid) * (sum(map(len, own)) / apart)
        sweeps = []
        for axis, length in enumerate(blocks.grid):
            pairs = blocks.neighbours(axis)
            both = sum(len(np.intersect1d(own[a], own[b], True)) for a, b in pairs)
            new = 1 - both / (sum(len(own[a]) + len(own[b]) for a, b in pairs) / 2 or 1)
            sweeps.append(_Axis(whole, 1 + (length - 1) * new, length))
            whole *= sweeps[-1].growth
            wave *= 1 + (min(length, max(room, 1)) - 1) * new
            room /= length
        size, by_waves = max(allocation.nbytes, BURST), wave * max(1 / room, 1)
        accesses = [self._globals[number] for number in np.unique(t.access[chosen])]
        is_random = any(map(_is_scattered, accesses)) and by_blocks > 0.9 * whole
        if is_random and _is_spread(own, size):
            distinct = size * (1 - exp(-whole / size))
            return _Footprint(by_blocks, distinct, by_waves, min(wave, size), True)
        # Blocks far apart in a wave share data too, which neighbours cannot show.
        by_waves *= min(size / wave, 1)
        return _Footprint(
            by_blocks, min(whole, size), by_waves, min(wave, size), False, tuple(sweeps)
        )


class _Axis(NamedTuple):
    """The blocks along one axis of the grid run in turn, and may use the same data again."""

    step: float  # the bytes that are touched before the next one's turn
    growth: float  # how many times that all of them touch
    length: int


class _Footprint(NamedTuple):
    """The bytes of an array that a launch touches."""

    by_blocks: float  # if no two blocks shared any
    distinct: float
    by_waves: float  # if only those that run together did
    in_a_wave: float
    is_random: bool
    axes: tuple[_Axis, ...] = ()

    @property
    def roaming(self) -> float:
        return self.distinct * self.is_random

    def from_dram(self, strays: float, crowded_out: float, swept: np.ndarray) -> float:
        """Given the chances that L2 loses data: at random, in a wave, and along each axis."""
        again = max(self.by_waves - self.distinct, 0)
        lost = zip(self.axes, swept, strict=False)
        times = prod(1 + (axis.length / axis.growth - 1) * chance for axis, chance in lost)
        chance = strays if self.is_random else crowded_out
        return self.distinct + max(again * chance, min(again, self.distinct * (times - 1)))


def _is_scattered(access: Node) -> bool:
    """Whether its address comes from data, or from arithmetic that mixes bits."""
    seen, pending = set[Node](), [access.args[0]]
    for node in pending:
        if node.kind in ("load", "atomic") or node.op in (Op.XOR, Op.MODULO):
            return access.detail != "box"
        values = node.args[1:] if node.op is Op.SELECT else node.args
        pending += set(values) - seen
        seen.update(values)
    return False


def _is_spread(bursts_by_block: list[np.ndarray], size: int) -> bool:
    """Whether blocks range over much of the array, rather than each over a part of its own."""
    spans = [(own[-1] - own[0]) * BURST for own in bursts_by_block if len(own)]
    return bool(np.median(spans) > size / 4)
