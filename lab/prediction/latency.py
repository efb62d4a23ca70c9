"""How long one warp takes over each region if it has a multiprocessor to itself."""

from itertools import pairwise

import numpy as np

from lab.prediction.compiler import costs
from lab.prediction.compiler.code import FlatKernel, Node, Region, RolledLoop
from lab.prediction.demands import L1, PIPES, SCHEDULERS, TENSOR, Pricer

_SEVERAL_LOADS = 0.75  # to save registers, the compiler overlaps only so many of the rounds
_IN_FLIGHT = 8  # and starts only so many global loads ahead of their use
_QUEUES_FROM = 8  # cycles of L1; so scattered a request holds up the warp's next ones


class Schedule:
    """A warp issues in order, and stalls where it needs a value that has not arrived.

    The compiler starts each load as early in its region as it may, and interleaves arithmetic.
    """

    def __init__(
        self,
        code: FlatKernel,
        pricer: Pricer,
        demands: dict[Node, np.ndarray],
        extra: np.ndarray,
        visits: np.ndarray,
    ) -> None:
        """`extra` is each region's demand beyond its nodes', and `visits` how often it runs."""
        self.code, self.pricer, self.demands, self.visits = code, pricer, demands, visits
        self.cycles = np.zeros(len(code.regions))
        self.stalls: dict[Node, float] = {}  # cycles spent waiting for each, in one visit
        self._ready: dict[Node, float] = {}
        self._arrives: dict[Node, tuple[float, Node]] = {}  # from memory, and by which access
        self._clock = self._floor = self._served = 0.0
        copies = [n for n in code.nodes() if n.kind == "load" and n.is_background]
        self._copy_latency = max(map(pricer.latency, copies), default=0)
        for region in code.regions:
            if visits[region.number]:
                start = self._clock
                self._region(region, _alone(extra[region.number]))
                self.cycles[region.number] = self._clock - start
        for loop in code.loops:
            self._bound_rounds(loop)

    def overlap(self, loop: RolledLoop | None) -> float:
        """Unrolled rounds wait for their loads together, unless a store or a branch parts them."""
        if loop is None or loop.unroll == 1:
            return 1
        body = self.code.regions[loop.first + 1 : loop.last + 1]
        if not all(a.is_predicated or b.is_predicated for a, b in pairwise(body)):
            return 1
        spaces = {n.place.space for n in self.code.nodes(loop) if n.place and n.kind == "load"}
        for node in self.code.nodes(loop):
            is_write = node.place and node.kind != "load" and node.place.space in spaces
            if is_write or node.may_jump or node.kind in ("barrier", "fence"):
                return 1
        rounds = self.visits[loop.last] / (self.visits[loop.first - 1] or 1)
        loads = sum(node.is_global for node in self.code.nodes(loop))
        if rounds < loop.unroll - 0.5:
            return 1
        return loop.unroll * (_SEVERAL_LOADS if loads > 1 else 1)

    def _region(self, region: Region, extra: float) -> None:
        pricer, ready, arrives, loop = self.pricer, self._ready, self._arrives, region.loop
        start, overlap = self._clock, self.overlap(loop)
        clock = end = start + extra
        busy, loads = np.zeros(TENSOR + 1), list[Node]()
        regions = self.code.regions[max(region.number - 1, 0) : region.number + 1]
        is_joined = any(r.is_predicated for r in regions) and regions[0].loop is loop
        floor = self._floor if is_joined else start  # nothing moves above a jump or a barrier
        hurdle = floor  # nor does a load move above what may jump
        for node in region.nodes:
            args = () if node.kind == "merge" and loop and node in loop.carried else node.args
            waited = max((arrives[a] for a in args if a in arrives), default=None, key=_time)
            if node.kind in ("merge", "item") or node.is_free:
                ready[node] = max((ready.get(arg, 0) for arg in args), default=0)
                if waited:
                    arrives[node] = waited
                continue
            earliest = max(floor, *(ready.get(arg, 0) for arg in (*args, node.after or node)))
            if node.kind == "load" and node.is_global and not node.is_background:
                earliest = max(earliest, hurdle)
                if len(loads) >= _IN_FLIGHT:
                    earliest = max(earliest, ready[loads[-_IN_FLIGHT]])
                loads.append(node)
            if waited and waited[0] > clock:
                self.stalls[waited[1]] = self.stalls.get(waited[1], 0) + waited[0] - clock
                clock = waited[0]
            before = busy.max()
            if not (node.kind == "intrinsic" and node.detail.spec.is_asynchronous):
                busy += self.demands[node][: TENSOR + 1]
            clock += (busy.max() - before) * SCHEDULERS
            end = max(end, earliest)
            if node.kind in ("barrier", "fence"):
                clock = end = floor = max(clock, end) + pricer.stall(node)
            if node.kind == "intrinsic" and node.detail.awaits_copy:
                clock = end = floor = max(clock, end) + self._await_copy(node)
            if node.may_jump and (loop or node.kind != "exchange"):
                hurdle = max(hurdle, earliest)
            if node.is_global and not node.is_background and self.demands[node][L1] > _QUEUES_FROM:
                earliest = max(earliest, self._served)
                self._served = earliest + self.demands[node][L1]
            ready[node] = earliest
            if node.kind != "store":
                ready[node] += pricer.latency(node, overlap)
            if node.place and node.kind != "store":
                arrives[node] = ready[node], node
        tests = [edge.condition for edge in region.edges if edge.condition]
        is_counted = loop and loop.is_range and loop.bound and region.number == loop.first
        following = self.code.regions[region.number + 1 : region.number + 2]
        if loop and region.number == loop.last:
            # What the next round needs must have arrived.
            tests += [
                value for _, value in loop.carried.values() if value in arrives or overlap == 1
            ]
        if following and following[0].loop and following[0].loop.first == region.number + 1:
            tests += [node for node in arrives if not node.is_background]
            self._arrives = {}
        if not is_counted:
            clock = max(clock, end, *(ready.get(test, 0) for test in tests))
        if following and following[0].is_predicated:
            floor = max(floor, *(ready.get(test, 0) for test in tests), 0)
        elif any(edge.condition for edge in region.edges):
            jump = pricer.gpu.branch_latency - 2 * pricer.gpu.float32_latency  # less its test
            clock += jump / (loop.unroll if loop and is_counted else 1)
        if loop and region.number == loop.last:
            clock = max(clock, self._served)
        self._clock, self._floor = clock, floor
        if is_counted:
            ready.update(dict.fromkeys(region.nodes, start))

    def _await_copy(self, node: Node) -> float:
        """In a loop, copies were started rounds ago; `_bound_rounds` sees to those."""
        return 0 if node.region.loop else self._copy_latency

    def _bound_rounds(self, loop: RolledLoop) -> None:
        visits, own = self.visits, slice(loop.first, loop.last + 1)
        if not (rounds := visits[loop.last]):
            return
        spent, least = self.cycles[own] @ visits[own] / rounds, 0.0
        if loop.is_range and loop.bound:
            least = costs.RANGE_CHAIN * self.pricer.gpu.integer_latency
        for node in self.code.nodes(loop):
            if node.kind == "intrinsic" and node.detail.awaits_copy and node.region.loop is loop:
                least = max(least, self._copy_latency / node.detail.depth)
                if node.detail.spec.polls and not loop.outer:
                    self.cycles[loop.first - 1] += self._copy_latency
        self.cycles[loop.last] += max(least - spent, 0)


def _time(arrival: tuple[float, Node]) -> float:
    return arrival[0]


def _alone(demand: np.ndarray) -> float:
    """A warp has only its own scheduler's part of each pipe."""
    return float(demand[: len(PIPES)].max()) * SCHEDULERS
