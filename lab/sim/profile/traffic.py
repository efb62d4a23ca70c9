"""What each access in the source asks of memory, and hints about the patterns behind it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lab.sim.findings import Hint
from lab.sim.ir.sites import Site
from lab.sim.native import transactions
from lab.sim.report import Counters
from lab.sim.runtime.access import Access, BoxAccess
from lab.sim.runtime.addresses import Spread
from lab.sim.runtime.events import Observer
from lab.sim.runtime.group import Group
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.memory import Origin

_MOST_HELD = 1 << 19  # in addresses


@dataclass
class _Traffic:
    """`cost` is in sectors or wavefronts, and `ideal` is what it could be."""

    origin: Origin
    space: str
    kind: str
    size: int
    unit: int
    is_gather: bool
    # Not yet counted: how often each (spread, start) has come. A loop mostly repeats a few.
    recent: dict[tuple[Spread, int], int] = field(default_factory=dict)
    threads: int = 0
    box_bytes: int = 0
    requests: int = 0
    cost: int = 0
    ideal: int = 0
    distinct: int = 0  # addresses in each request of an atomic
    padded_shape: tuple[int, ...] | None = None


class TrafficCounter(Observer):
    _group: Group  # whose accesses are not yet counted

    def __init__(self, launch: LaunchState) -> None:
        super().__init__(launch)
        self._room = transactions.scratch()
        self._traffic: dict[tuple[Site, str, str, int], _Traffic] = {}
        self._unsettled: list[_Traffic] = []
        self._held = 0

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {Access: self._access}

    def _access(self, access: Access) -> None:
        space: str
        space, group, unit = access.buffer.space, access.group, access.unit
        if space not in ("global", "shared") or not access.is_counted:
            return
        space = "remote" if access.ref.origin.is_remote else space
        key = group.where() if len(group.frames) > 1 else group.site, space, access.kind, unit
        if (traffic := self._traffic.get(key)) is None:
            origin, is_gather = access.ref.origin, group.site in self.launch.program.gathers
            traffic = self._traffic[key] = _Traffic(
                origin, space, access.kind, access.size, unit, is_gather
            )
        if type(access) is BoxAccess:
            traffic.box_bytes += int(access.inside.sum()) * access.size
            return
        if self._held and (group is not self._group or self._held > _MOST_HELD):
            self._settle()
        # Moving all lanes by whole sectors, or by whole words of shared memory, changes nothing.
        pattern = (
            access.spread,
            access.start * unit % (32 if space == "global" else max(access.size, 4)),
        )
        recent = traffic.recent
        if pattern in recent:
            recent[pattern] += 1
        else:
            self._unsettled += [] if recent else [traffic]
            recent[pattern], self._group = 1, group
            self._held += getattr(access.spread.offsets, "size", 0) + 1000

    def _settle(self) -> None:
        group, known = self._group, {}  # arrays with one subscript cost the same
        for traffic in self._unsettled:
            batches: list[Any] = [((pattern,), times) for pattern, times in traffic.recent.items()]
            if group.layout is not group.wave:  # a few threads in a long loop: count all in one go
                once = tuple(batch[0] for batch, times in batches if times == 1)
                batches = [batch for batch in batches if batch[1] > 1] + [(once, 1)] * bool(once)
            for batch, times in batches:
                if (
                    key := (batch, traffic.space, traffic.kind, traffic.size, traffic.unit)
                ) not in known:
                    known[key] = self._count(traffic, batch)
                requests, cost, ideal, distinct = known[key]
                if traffic.space == "shared" and cost > ideal and traffic.cost == traffic.ideal:
                    traffic.padded_shape = self._curing_shape(traffic, batch[0])
                traffic.threads += times * len(batch) * group.count
                traffic.requests += times * requests
                traffic.cost += times * cost
                traffic.ideal += times * ideal
                traffic.distinct += times * distinct
            traffic.recent.clear()
        self._unsettled, self._held = [], 0

    def _count(self, traffic: _Traffic, batch: Sequence[tuple[Spread, int]]) -> list[int]:
        (spread, start), unit, group = batch[0], traffic.unit, self._group
        threads, offsets, repeats = group.sample(spread.offsets)
        if len(batch) > 1:  # each request gets warps of its own
            starts = np.array([start for _, start in batch])[:, None]
            offsets = (
                np.array([group.gather(s.offsets) for s, _ in batch]) * unit + starts
            ).ravel()
            threads, unit, start = (threads + (np.arange(len(batch))[:, None] << 40)).ravel(), 1, 0
        given, room = (threads, offsets, unit, start, traffic.size), self._room
        if traffic.space == "global":
            counts = transactions.count_pieces(*given, transactions.SECTOR_BITS, room)
        else:
            counts = transactions.count_wavefronts(*given, traffic.kind == "load", room)
        distinct = transactions.count_pieces(*given, 0, room)[1] if traffic.kind == "atomic" else 0
        return [count * repeats for count in (*counts, distinct)]

    def _curing_shape(
        self, traffic: _Traffic, pattern: tuple[Spread, int]
    ) -> tuple[int, ...] | None:
        """The array's shape with the least row padding that frees this request of conflicts."""
        origin, size, loads = traffic.origin, traffic.size, traffic.kind == "load"
        if len(origin.shape) < 2:
            return None
        threads, offsets, _ = self._group.sample(pattern[0].offsets)
        addresses, step = offsets * traffic.unit + pattern[1], max(size // origin.dtype.itemsize, 1)
        for padding in range(step, 17 * step, step):
            moved = addresses + addresses // origin.strides[-2] * padding * origin.dtype.itemsize
            _, cost, ideal = transactions.count_wavefronts(
                threads, moved, 1, 0, size, loads, self._room
            )
            if cost == ideal:
                return (*origin.shape[:-1], origin.shape[-1] + padding)
        return None

    def add_to(self, counters_at: Callable[[Site], Counters]) -> None:
        if self._held:
            self._settle()
        for (site, *_), traffic in self._traffic.items():
            counters, array = vars(counters_at(site)), traffic.origin.name
            for name, count in _counted(traffic).items():
                counters[name] += count
            if traffic.requests and (hint := _hint(traffic)):
                self.findings.add(
                    hint[0], [site], traffic.requests, partial(Hint, *hint, array), array
                )


def _counted(traffic: _Traffic) -> dict[str, int]:
    space, kind = traffic.space, traffic.kind
    if space == "remote":
        return {"remote_requests": traffic.requests, "remote_bytes": traffic.threads * traffic.size}
    if space == "shared" and kind != "atomic":
        names = "shared_requests", "shared_wavefronts", "shared_wavefronts_ideal"
        return dict(zip(names, (traffic.requests, traffic.cost, traffic.ideal), strict=True))
    counts = {
        "requests": traffic.requests,
        "bytes": traffic.threads * traffic.size + traffic.box_bytes,
    }
    counts |= (
        {"sectors": traffic.cost}
        if space == "global"
        else {"conflicts": traffic.cost - traffic.ideal}
    )
    if kind != "atomic":
        return {f"{space}_{kind}_{name}": count for name, count in counts.items()}
    counts["contention"] = traffic.threads - traffic.distinct
    totals = {"atomics": traffic.threads, f"{space}_atomics": traffic.threads}
    return totals | {f"{space}_atomic_{name}": count for name, count in counts.items()}


def _hint(traffic: _Traffic) -> tuple[str, str, str] | None:
    cost, ideal = traffic.cost / traffic.requests, traffic.ideal / traffic.requests
    name = f"`{traffic.origin.name}`"
    from_data = (
        "Its indices come from data, so the order of the threads cannot cure it. Sort or group the "
        "data so that neighbouring threads get nearby indices"
    )
    if traffic.space == "global":
        if cost < max(2 * ideal, ideal + 2):
            return None
        message = (
            f"This access to {name} is uncoalesced: a warp touches {cost:.3g} sectors where "
            f"neighbouring elements would need {ideal:.3g}."
        )
        fix = (
            "Let `threadIdx.x` run along the array's contiguous axis, or go through a shared tile."
        )
        if traffic.is_gather:
            fix = (
                f"{from_data}, let a warp share one stretch of {name}, or keep it in shared memory."
            )
        return "uncoalesced-access", message, fix
    if cost == ideal or traffic.space == "remote":
        return None
    fix = "Have neighbouring threads use neighbouring elements, or an odd stride."
    if traffic.is_gather:
        fix = f"{from_data}, or accept the conflicts: they cost less than global memory would."
    elif traffic.padded_shape:
        fix = f"Padding cures it: declare {name} with shape `{traffic.padded_shape}`."
    message = (
        f"This access to {name} has bank conflicts: "
        f"{cost:.3g} wavefronts a request, not {ideal:.3g}."
    )
    return "bank-conflict", message, fix
