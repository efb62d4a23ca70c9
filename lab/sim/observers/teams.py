"""Tensor-core instructions that only part of a warp or warpgroup reaches."""

from lab.sim.findings import Fault
from lab.sim.group import Group
from lab.sim.observers.base import Observer


class Teams(Observer):
    def incomplete_team(self, group: Group, instruction: str, size: int) -> None:
        def describe() -> Fault:
            thread = self.first_thread(group)
            message = f"{thread} runs `{instruction}` without all {size} threads that it takes."
            fix = "Keep it out of branches that split those threads, and launch a multiple of them."
            return Fault("divergent-barrier", message, fix, threads=(thread,))

        self.findings.add("incomplete team", [group.where()], group.count, describe)
