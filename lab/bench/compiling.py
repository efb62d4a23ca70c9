"""Fills the cache of compiled kernels on all cores, since compiling takes longer than timing."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from typing import Any, TypeAlias

from tqdm import tqdm

from lab.base.hardware import Capability
from lab.gpu import compiler, cubins, driver
from lab.operations.backends import Planner

Calls: TypeAlias = Callable[[Planner], Any]  # makes them on the backend that it is given


def compile_calls(cc: Capability, multiprocessors: int, calls: Calls) -> int:
    """Returns the number of kernels."""
    planner = Planner(cc, multiprocessors)
    with suppress(ValueError):  # a rung refuses this dtype or this GPU
        calls(planner)
    kernels = {(launch.kernel, compiler.kind_of(given)) for launch, given in planner.launches}
    for kernel, kinds in kernels:
        cubins.cubin(kernel, kinds, cc)
    return len(kernels)


def ahead(jobs: Sequence[Calls]) -> list[int]:
    """For each job, the number of kernels that it launches."""
    work = partial(compile_calls, driver.device().cc, driver.device().multiprocessors)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 16), get_context("spawn")) as pool:
        return list(tqdm(pool.map(work, jobs), "Compiling", len(jobs), leave=False))
