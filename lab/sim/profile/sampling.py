"""Estimates a launch's work from a few of its blocks, without changing any array."""

from dataclasses import replace
from math import prod
from statistics import mean
from typing import Any

import numpy as np

from lab.sim.errors import CompileError, SimulationLimit
from lab.sim.lowering.executor import Executor
from lab.sim.runtime.budget import Budget
from lab.sim.runtime.launch import LaunchState
from lab.sim.runtime.wave import Wave

_BLOCKS = 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in with no pattern


def work_of_a_thread(launch: LaunchState, values: list[Any], most: float) -> float:
    """On average over the grid, erring low. No block is followed beyond `most` for each thread."""
    cluster = launch.program.cluster
    threads, amounts = prod(launch.block) * cluster, []
    for number in sorted({int(n * _GOLDEN_RATIO % 1 * prod(launch.grid)) for n in range(_BLOCKS)}):
        budget = Budget(launch.budget.name, most * threads, threads, lambda fraction: None)
        budget.overhead = 0
        budget.start_wave(threads)
        alone = replace(launch, budget=budget, check=False, debug=False, is_rehearsal=True)
        x, y, z = map(int, np.unravel_index(number, launch.grid, order="F"))
        try:
            wave = Wave(alone, (x - x % cluster, y, z), (cluster, 1, 1))
            Executor(wave).run(launch.program.kernel, values)
            amounts.append(budget.work / threads)
        except (SimulationLimit, CompileError):
            amounts.append(most)
    return mean(map(min, amounts, [*amounts[1:], amounts[-1]]))
