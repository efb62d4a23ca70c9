"""The counters of each source line, and hints about the access patterns behind them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from lab.sim.access import Access
from lab.sim.compiler import ir
from lab.sim.compiler.assembly import CodeBlock
from lab.sim.findings import Hint
from lab.sim.group import Group
from lab.sim.launch import Launch
from lab.sim.library.registry import Scope
from lab.sim.library.warp import lane_bits
from lab.sim.observers.base import Observer
from lab.sim.observers.transactions import count_sectors, count_wavefronts
from lab.sim.report import Counters, Report
from lab.sim.source import Line, Site


@dataclass
class _Traffic:
    """The requests of one access in the source, what they cost, and what they could."""

    array: str
    space: str
    requests: int = 0
    cost: int = 0
    ideal: int = 0
    padded_shape: tuple[int, ...] | None = None


class Profiler(Observer):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._counters: dict[Site, Counters] = defaultdict(Counters)
        self._traffic: dict[Site, _Traffic] = {}
        # (block, the call that led to it from the kernel's file) -> [warps, threads]
        self._visits: dict[tuple[CodeBlock, Site | None], list[int]] = defaultdict(lambda: [0, 0])
        self._counted: tuple[Group | None, int] = None, 0
        # For the latest group, by the shape of an address: its spread shape, and the flags.
        self._spread_for: Group | None = None
        self._spread: dict[tuple[int, ...], tuple[tuple[int, ...], np.ndarray]] = {}

    def _warps(self, threads: Any) -> np.ndarray:
        warps: np.ndarray = lane_bits(self.wave.by_warp(threads).ravel()) != 0
        return warps

    def enter(self, group: Group, block: CodeBlock) -> None:
        if self._counted[0] is not group:
            self._counted = group, int(np.count_nonzero(self._warps(group.active)))
        caller = (
            group.where(block.sites[0]).caller if len(group.frames) > 1 and block.sites else None
        )
        visits = self._visits[block, caller]
        visits[0] += self._counted[1]
        visits[1] += group.count

    def diverge(self, site: Site, taken: Group, others: Group) -> None:
        split = self._warps(taken.mask) & self._warps(others.mask)
        self._counters[taken.where(site)].divergent_branches += int(np.count_nonzero(split))

    def access(self, access: Access) -> None:
        space, group, size = access.buffer.space, access.group, access.dtype.itemsize
        if space not in ("global", "shared"):
            return
        site = group.where()
        counters = self._counters[site]
        if access.kind == "atomic":
            counters.atomics += group.count
            return
        addresses, active, repeats = self._by_block(access)
        if space == "global":
            once = count_sectors(addresses, active, size)
        else:
            once = count_wavefronts(addresses, active, size, access.kind == "load")
        requests, cost, ideal = (repeats * n for n in once)
        if site not in self._traffic:
            self._traffic[site] = _Traffic(access.origin.name, space)
        traffic = self._traffic[site]
        if space == "shared":
            counters.shared_requests += requests
            counters.shared_wavefronts += cost
            counters.shared_wavefronts_ideal += ideal
            if cost > ideal and traffic.cost == traffic.ideal:
                traffic.padded_shape = _curing_shape(access, addresses, active)
        elif access.kind == "load":
            counters.global_load_requests += requests
            counters.global_load_sectors += cost
            counters.global_load_bytes += group.count * size
        else:
            counters.global_store_requests += requests
            counters.global_store_sectors += cost
            counters.global_store_bytes += group.count * size
        traffic.requests += requests
        traffic.cost += cost
        traffic.ideal += ideal

    def _by_block(self, access: Access) -> tuple[np.ndarray, np.ndarray, int]:
        """Addresses and active flags of the blocks that differ, and how often they repeat."""
        wave, address, mask = self.wave, access.address, access.group.active
        if self._spread_for is not access.group:
            self._spread_for, self._spread = access.group, {}
        if (given := getattr(address, "shape", ())) not in self._spread:
            varying = [shape for shape in (given, mask.shape) if shape]
            blocks = [max((s[axis] for s in varying), default=1) for axis in range(wave.block_axes)]
            flags = np.empty((*blocks, *wave.shape[wave.block_axes :]), bool)
            flags[...] = mask
            self._spread[given] = flags.shape, flags.reshape(prod(blocks), -1)
        shape, active = self._spread[given]
        if not given or given != shape:
            address = np.empty(shape, np.int64)
            address[...] = access.address
        return address.reshape(active.shape), active, wave.blocks // len(active)

    def finish(self, report: Report) -> None:
        lines: dict[Line, Counters] = defaultdict(Counters)
        for site, counters in self._counters.items():
            lines[(site.caller or site).line] += counters
        for (block, caller), (warps, threads) in self._visits.items():
            for site, counters in _block_counters(block, warps, threads):
                local = site if site.line.file == self.launch.file else caller or site.caller
                lines[(local or self.launch.program.kernel.site).line] += counters
        for line in sorted(lines, key=lambda line: line.number):
            own = line if line.file == self.launch.file else self.launch.program.kernel.site.line
            report.line_counters[own.number] = (
                report.line_counters.get(own.number, Counters()) + lines[line]
            )
            report.source[own.number] = own.text
        for site, traffic in self._traffic.items():
            if hint := _hint(traffic):
                self.findings.add(
                    hint.kind, [site], traffic.requests, partial(replace, hint), traffic.array
                )


def _block_counters(block: CodeBlock, warps: int, threads: int) -> list[tuple[Site, Counters]]:
    counted: dict[tuple[Line, Site | None], tuple[Site, Counters]] = {}

    def at(site: Site) -> Counters:
        if (key := (site.line, site.caller)) not in counted:
            counted[key] = site, Counters()
        return counted[key][1]

    for instruction in block.source.all_instructions():
        if getattr(instruction.callee, "role", "constant") not in ("constant", "trace"):
            counters = at(instruction.site)
            counters.warp_operations += warps
            counters.thread_operations += threads
            counters.flops += instruction.callee.flops * threads
            counters.barriers += warps * (instruction.callee.scope in (Scope.BLOCK, Scope.GRID))
    if isinstance(block.end, ir.Branch):
        at(block.end.site).branches += warps
    return list(counted.values())


def _curing_shape(
    access: Access, addresses: np.ndarray, active: np.ndarray
) -> tuple[int, ...] | None:
    """The array's shape with the least row padding that frees this request of conflicts."""
    origin, size = access.origin, access.dtype.itemsize
    if len(origin.shape) < 2:
        return None
    step = max(size // origin.dtype.itemsize, 1)
    for padding in range(step, 17 * step, step):
        moved = addresses + addresses // origin.strides[-2] * padding * origin.dtype.itemsize
        _, cost, ideal = count_wavefronts(moved, active, size, access.kind == "load")
        if cost == ideal:
            return (*origin.shape[:-1], origin.shape[-1] + padding)
    return None


def _hint(traffic: _Traffic) -> Hint | None:
    cost, ideal = traffic.cost / traffic.requests, traffic.ideal / traffic.requests
    name = f"`{traffic.array}`"
    if traffic.space == "global":
        if cost < max(2 * ideal, ideal + 2):
            return None
        return Hint(
            "uncoalesced-access",
            f"This access to {name} is uncoalesced: a warp touches {cost:.3g} sectors where "
            f"neighbouring elements would need {ideal:.3g}.",
            "Let `threadIdx.x` run along the array's contiguous axis, or go through a shared tile.",
            traffic.array,
        )
    if cost == ideal:
        return None
    fix = "Have neighbouring threads use neighbouring elements, or an odd stride."
    if traffic.padded_shape:
        fix = f"Padding cures it: declare {name} with shape `{traffic.padded_shape}`."
    message = (
        f"This access to {name} has bank conflicts: "
        f"{cost:.3g} wavefronts a request, not {ideal:.3g}."
    )
    return Hint("bank-conflict", message, fix, traffic.array)
