"""The counters of each source line."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from lab.sim.ir import graph
from lab.sim.ir.opcodes import Category, Op, Scope
from lab.sim.ir.sites import Line, Site
from lab.sim.profile.traffic import TrafficCounter
from lab.sim.report import Counters, Report
from lab.sim.runtime.code import CodeBlock
from lab.sim.runtime.events import Entered, Observer, Split
from lab.sim.runtime.launch import LaunchState

_TALLIES: WeakKeyDictionary[graph.Block, list[list[Any]]] = WeakKeyDictionary()


class Profiler(Observer):
    def __init__(self, launch: LaunchState) -> None:
        super().__init__(launch)
        self._traffic = TrafficCounter(launch)
        self._splits: dict[Site, int] = defaultdict(int)
        # (block, the call that led to it from the kernel's file) -> [warps, threads]
        self._visits: dict[tuple[CodeBlock, Site | None], list[int]] = defaultdict(lambda: [0, 0])

    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {Entered: self._enter, Split: self._split}

    def _enter(self, event: Entered) -> None:
        group, block = event
        caller = None
        if len(group.frames) > 1:
            calls = (frame.current.end.instruction.site for frame in reversed(group.frames[:-1]))
            caller = next(filter(None, map(self._in_own_file, calls)), None)
        visits = self._visits[block, caller]
        visits[0] += group.warps
        visits[1] += group.count

    def _split(self, event: Split) -> None:
        site, whole, (taken, others) = event
        self._splits[whole.where(site)] += taken.warps + others.warps - whole.warps

    def _in_own_file(self, site: Site | None) -> Site | None:
        return (
            site
            if site is None or site.line.file == self.launch.file
            else self._in_own_file(site.caller)
        )

    def fill(self, report: Report) -> None:
        lines: dict[Line, Counters] = defaultdict(Counters)

        def at(site: Site, caller: Site | None = None) -> Counters:
            return lines[
                (self._in_own_file(site) or caller or self.launch.program.kernel.site).line
            ]

        self._traffic.add_to(at)
        for site, splits in self._splits.items():
            at(site).divergent_branches += splits
        for (block, caller), (warps, threads) in self._visits.items():
            if (tally := _TALLIES.get(block.source)) is None:
                tally = _TALLIES[block.source] = _tally(block.source)
            for site, operations, flops, tensor_core_flops, barriers in tally:
                counters = at(site, caller)
                counters.warp_operations += operations * warps
                counters.thread_operations += operations * threads
                counters.flops += flops * threads
                counters.tensor_core_flops += tensor_core_flops * threads
                counters.barriers += barriers * warps
            if isinstance(block.end, graph.Branch) and not block.end.is_unrolled:
                at(block.end.site, caller).branches += warps
        for line in sorted(lines, key=lambda line: line.number):
            report.line_counters[line.number], report.source[line.number] = lines[line], line.text


def _tally(block: graph.Block) -> list[list[Any]]:
    """For each line: a site, its operations, flops, tensor-core flops and barriers."""
    lines: dict[Any, list[Any]] = {}
    for instruction in block.all_instructions():
        op, operation, site = instruction.op, instruction.callee, instruction.site
        if op and op.category not in (Category.VALUE, Category.MARKER):
            row, flops = (
                lines.setdefault((site.line, site.caller), [site, 0, 0, 0, 0]),
                operation.flops,
            )
            counts = (
                1,
                flops,
                flops * (op is Op.INSTRUCTION),
                operation.scope not in (None, Scope.WARP),
            )
            row[1:] = map(sum, zip(row[1:], counts, strict=True))
    return list(lines.values())
