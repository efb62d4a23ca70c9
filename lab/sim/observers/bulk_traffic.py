"""Adds the bytes that the tensor memory accelerator moves to the counters of their lines."""

from collections import defaultdict

from lab.sim.group import Group
from lab.sim.launch import Launch
from lab.sim.observers.base import Observer
from lab.sim.report import Counters, Report
from lab.sim.source import Line


class BulkTraffic(Observer):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._lines: dict[Line, Counters] = defaultdict(Counters)

    def bulk_traffic(self, group: Group, kind: str, nbytes: int) -> None:
        site = group.where()
        self._lines[(site.caller or site).line] += Counters(**{f"global_{kind}_bytes": nbytes})

    def finish(self, report: Report) -> None:
        for line, counters in self._lines.items():
            report.line_counters[line.number] = (
                report.line_counters.get(line.number, Counters()) + counters
            )
            report.source[line.number] = line.text
