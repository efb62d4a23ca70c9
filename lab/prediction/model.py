"""Puts a launch's demands and latencies together into a time."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, prod
from typing import Any

import numpy as np

from lab.base import hardware
from lab.prediction.compiler import costs
from lab.prediction.compiler.code import ALLOCATION_BITS, Cost, FlatKernel, Node, RolledLoop, split
from lab.prediction.demands import FLOAT64, ISSUE, L1, L2, PIPES, SCHEDULERS, TENSOR, UNITS, Pricer
from lab.prediction.gpus import GpuProfile
from lab.prediction.latency import Schedule
from lab.prediction.memory import OFFSET_MASK
from lab.prediction.reuse import Residence
from lab.prediction.sampling import Sample
from lab.prediction.traffic import Analysis

# Two things that take a and b by themselves take (a**p + b**p) ** (1 / p) together: with p = 1
# they would never overlap, and with a large p perfectly. These are p for:
_PIPES_OVERLAP = 7.0  # the pipes of a multiprocessor; and L2, its atomics and DRAM
_UNITS_OVERLAP = 3.6  # those two, the tensor cores and L1
_WAITS_OVERLAP = 1.7  # one warp's or block's waiting, and the others' work
_PHASES_OVERLAP = 1.3  # the same, for warps that barriers keep in step
_STARTS_OVERLAP = 6.0  # starting blocks, and running them

_PHASES_APART = 0.5  # how far the phases of the first wave's blocks fail to overlap
# A launch waits for DRAM so often for its parameters and first code, and once more for each so many
# instructions.
_FIRST_FETCHES = 1.5
_FETCHED_AT_ONCE = 160


@dataclass
class Estimate:
    seconds: float  # without the launch itself
    units: dict[str, float]  # seconds for which each of UNITS is busy; also "latency" and "blocks"
    nodes: dict[Node, np.ndarray]  # each one's part in those of UNITS, and then in latency
    visits: np.ndarray  # by warps of the whole grid, to each region
    analysis: Analysis
    instructions: float


def together(times: Any, overlap: float, axis: int = 0) -> Any:
    times = np.maximum(times, 0)
    most = np.maximum(times.max(axis=axis, keepdims=True), 1e-30)
    return ((times / most) ** overlap).sum(axis=axis) ** (1 / overlap) * most.squeeze(axis)


def _busy(demand: np.ndarray) -> Any:
    """The last axis runs over UNITS."""
    pipes = together(demand[..., : len(PIPES)], _PIPES_OVERLAP, -1)
    memory = together(demand[..., L2:], _PIPES_OVERLAP, -1)
    return together([pipes, demand[..., TENSOR], demand[..., L1], memory], _UNITS_OVERLAP)


def estimate(
    code: FlatKernel,
    sample: Sample,
    wider: Sample,
    gpu: GpuProfile,
    resident: int,
    shared_bytes: int,
    spilled: int,
    warm: frozenset[int],
) -> Estimate:
    """`sample` has addresses, and `wider` may have more blocks. `spilled` counts registers."""
    blocks, total = wider.blocks, prod(sample.blocks.grid)
    active, most = min(total, gpu.multiprocessors), ceil(total / gpu.multiprocessors)
    resident = min(resident, most)
    l1_bytes = max(gpu.l1_bytes - resident * (shared_bytes + 1024), gpu.l1_bytes / 16)
    residence = Residence(resident, active, l1_bytes)
    analysis = Analysis(sample, gpu, residence, warm)
    local = (4 * spilled + _local_bytes(sample)) * blocks.threads * resident or 1
    misses = (max(1 - room / local, 0) for room in (l1_bytes, gpu.l2_bytes / active))
    pricer = Pricer(gpu, analysis, residence, *misses)

    demands = {node: pricer.demand(node) for node in code.nodes()}
    visits = wider.visits.sum(axis=2) @ blocks.weights
    extra = _overheads(code, pricer, visits, spilled)
    each = extra + [sum((demands[n] for n in r.nodes), extra[0] * 0) for r in code.regions]
    # Parts that all multiprocessors share do not care that some have a block more.
    evenness = np.where(np.arange(len(UNITS)) >= L2, total / active / most, 1)
    schedule = Schedule(code, pricer, demands, extra, visits)

    alone, waiting = _block_times(code, wider, each * evenness, schedule.cycles)
    warps = hardware.ceil_div(blocks.threads, hardware.WARP_SIZE)
    turnover = gpu.block_latency + warps / gpu.warp_start_rate
    alone, waiting = alone + turnover, waiting + turnover
    demand = visits @ each / total * evenness
    busy, mean = float(_busy(demand)), float(alone @ blocks.weights / total)
    busy = min(busy, mean)

    def wave(count: int, busy: float = busy) -> float:
        others = together([(count - 1) * busy, mean - busy], _WAITS_OVERLAP)
        return busy + float(others) if count else 0

    cycles = most // resident * wave(resident) + wave(most % resident)
    # The blocks of the first wave are all in the same phase, so their phases do not overlap.
    phases = sum(_busy(visits[part] @ each[part] / total * evenness) for part in _phases(code))
    cycles += _PHASES_APART * (wave(resident, min(phases, mean)) - wave(resident))
    slowest = float(alone.max())
    cycles = max(slowest, float(together([cycles, slowest - mean], _WAITS_OVERLAP)))
    # The code itself comes from DRAM, the first time that it runs.
    fetches = sum(sum(n.cost) for n in demands if visits[n.region.number]) / _FETCHED_AT_ONCE
    cycles += (_FIRST_FETCHES + fetches) * gpu.dram_latency
    starts = max(total / gpu.blocks_per_second, warps * most / gpu.warp_start_rate / gpu.clock_hz)
    units = dict(zip(UNITS, map(float, demand * most / gpu.clock_hz), strict=True))
    latency = max(ceil(most / resident) * waiting @ blocks.weights / total, waiting.max())
    # The cycles in which a warp issues are not spent waiting.
    latency *= max(1 - SCHEDULERS * (visits @ each[:, ISSUE]) / (schedule.cycles @ visits or 1), 0)
    units |= {"latency": float(latency / gpu.clock_hz), "blocks": starts}

    scale = evenness * most / total / gpu.clock_hz
    waits = {n: schedule.stalls.get(n, 0) + own[ISSUE] * SCHEDULERS for n, own in demands.items()}
    all_waiting = sum(own * visits[node.region.number] for node, own in waits.items()) or 1
    nodes = {}
    for node, own in demands.items():
        parts = np.append(own * scale, waits[node] * units["latency"] / all_waiting)
        nodes[node] = parts * visits[node.region.number]
    seconds = float(together([cycles / gpu.clock_hz, starts], _STARTS_OVERLAP))
    issued = visits @ (each[:, ISSUE] * gpu.issue_rate - each[:, FLOAT64] * gpu.float64_rate)
    return Estimate(seconds, units, nodes, visits, analysis, issued)


def _local_bytes(sample: Sample) -> int:
    """What a thread uses of its local arrays, which are often declared far larger."""
    ends: dict[int | None, int] = {}
    for node, watched in sample.stand_ins.items():
        if node.place and node.place.space == "local" and sample.requests[watched]:
            last = max(request.addresses.max() for request in sample.requests[watched])
            last += split(node.args[0])[1] - split(watched.args[0])[1]
            home, end = int(last >> ALLOCATION_BITS), int(last & OFFSET_MASK) + node.place.nbytes
            if allocation := sample.allocations.get(home):
                each = allocation.nbytes // sample.visits[0].size // hardware.WARP_SIZE
                ends[home] = max(ends.get(home, 0), min(end, each))
    return sum(ends.values())


def _overheads(code: FlatKernel, pricer: Pricer, visits: np.ndarray, spilled: int) -> np.ndarray:
    """Each region's demand for what no operation of the source stands for."""
    extra = np.zeros((len(code.regions), len(UNITS)))
    extra[0] = pricer.of_cost(costs.START)
    for region in code.regions:
        loop = region.loop
        if test := next((edge.condition for edge in region.edges if edge.condition), None):
            count = costs.BRANCH + costs.RECONVERGENCE * test.varies
            if loop and region.number == loop.first:
                count = costs.BRANCH / loop.unroll
            skipped = code.regions[min(region.number + 1, len(code.regions) - 1)]
            own = costs.plus(Cost(), *(node.cost for node in skipped.nodes))
            if skipped.is_predicated and sum(own) <= costs.ALWAYS_PREDICATED:
                # There is no branch, and a warp issues these even if none of its lanes needs them.
                taken = visits[skipped.number] / (visits[region.number] or 1)
                extra[region.number] += pricer.of_cost(own) * (1 - taken)
            else:
                extra[region.number] += pricer.of_cost(Cost(control=count))
        if spilled:
            uses = sum(node.cost.float32 + node.cost.float64 for node in region.nodes)
            moves = 2 * min(uses * spilled / code.held_registers, 2 * spilled)
            extra[region.number] += pricer.local_lines(moves / 2, moves / 2)
    for loop in code.loops:
        if loop.is_range and loop.bound:
            # The sample counts the test that ends the loop as one more round.
            test = code.regions[loop.first].edges[0].condition
            extra[loop.first - 1] -= pricer.of_cost(test.cost if test else Cost())
            if not loop.bound[1].is_constant:
                extra[loop.bound[1].region.number] += pricer.of_cost(costs.RANGE_SETUP)
            if loop.unroll > 1 and not loop.bound[1].is_constant:
                extra[loop.first - 1] += pricer.of_cost(costs.UNROLLED_SETUP)
    return extra


def _phases(code: FlatKernel) -> list[slice]:
    """The regions of each outermost loop, and those between them."""
    ends = [n for loop in code.loops if not loop.outer for n in (loop.first, loop.last + 1)]
    return [slice(*pair) for pair in pairwise([0, *ends, len(code.regions)])]


def _block_times(
    code: FlatKernel, sample: Sample, demands: np.ndarray, latencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cycles for each block alone on a multiprocessor, and for its slowest warp alone."""
    visits, times, waits = sample.visits, 0, 0
    for loop in (None, *code.loops):
        own = [region.number for region in code.regions if region.loop is loop]
        counts, in_step = visits[own], _meet_often(code, visits, loop)
        demand = counts.sum(axis=2).T @ demands[own]
        busy, warps = _busy(demand), np.maximum(counts.any(axis=0).sum(axis=1), 1)
        # A warp has its scheduler's part of each pipe, but the whole of L1 and what lies behind it.
        part = np.minimum(np.where(np.arange(len(UNITS)) < L1, SCHEDULERS, 1) / warps[:, None], 1)
        if in_step:
            counts = np.broadcast_to(counts.max(axis=2, keepdims=True), counts.shape)
        by_warp = np.einsum("rbw,r->bw", counts, latencies[own])
        slowest = np.maximum(by_warp.max(axis=1), 1e-9)
        is_held = in_step or (loop and _meet_often(code, visits, loop.outer))
        mine = np.minimum(_busy(demand * part), slowest)
        overlap = _PHASES_OVERLAP if is_held else _WAITS_OVERLAP
        time = mine + together([busy - mine, slowest - mine], overlap)
        times, waits = times + by_warp * (time / slowest)[:, None], waits + by_warp
    return np.max(times, axis=1), np.max(waits, axis=1)


def _meet_often(code: FlatKernel, visits: np.ndarray, loop: RolledLoop | None) -> bool:
    """Whether the loop has a barrier of its own, which a good part of its rounds reach."""
    own = (region for region in code.regions if region.loop is loop)
    met = [visits[r.number].max() for r in own if any(n.kind == "barrier" for n in r.nodes)]
    return bool(met) and (loop is None or 4 * max(met) >= visits[loop.last].max())
