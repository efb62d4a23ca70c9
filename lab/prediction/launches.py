"""`lab.predict_kernel`."""

from collections.abc import Collection
from dataclasses import replace
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from lab.base import hardware
from lab.base.arguments import on_host
from lab.base.mistakes import briefly
from lab.prediction import advice, gpus, model, refusals, sampling
from lab.prediction import grid as grids
from lab.prediction.compiler.code import FlatKernel
from lab.prediction.compiler.kernel import compile_code
from lab.prediction.compiler.registers import allocated
from lab.prediction.gpus import GpuLike, GpuProfile
from lab.prediction.memory import Allocation, Arguments, type_of
from lab.prediction.result import Prediction
from lab.prediction.sampling import Progress
from lab.sim.errors import LaunchError
from lab.sim.frontend.compiler import compile_kernel, parameter_names, python_function
from lab.sim.runtime.budget import Budget
from lab.sim.runtime.launch import LaunchState, dimensions

_SAMPLED_THREADS = 3072
_LEAST_BLOCKS, _MOST_BLOCKS = 6, 24
# If the blocks' work differs by more than this share, more of them are run.
_UNEVEN = 0.1
_WIDER_THREADS, _WIDER_BLOCKS, _WIDER_WORK = 1 << 15, 1024, 80_000
_EARLY_LAUNCH = 0.15  # the share of a launch's cost that is left if it starts early


def predict_kernel(
    kernel: Any,
    grid: Any,
    block: Any,
    *args: Any,
    shared_bytes: int = 0,
    gpu: GpuLike = "H100",
    progress: Progress = None,
) -> Prediction:
    """How long `kernel[grid, block, 0, shared_bytes](*args)` would take on a GPU, and why.

    It needs no GPU, and changes no argument. `np.broadcast_to(np.float32(0), shape)` stands in
    for an array that is too large to make. `gpu` is a name, or a file from `kernel-lab calibrate`.
    `progress` is called now and then with the rough fraction done, and may raise to cancel.
    """
    given = on_host(args)
    return predict_launch(kernel, grid, block, given, shared_bytes, gpus.load(gpu), progress)


@briefly
def predict_launch(
    kernel: Any,
    grid: Any,
    block: Any,
    args: tuple[Any, ...],
    shared_bytes: int,
    gpu: GpuProfile,
    progress: Progress = None,
    in_l2: Collection[Allocation] | None = None,
    starts_early: bool = False,
) -> Prediction:
    """`in_l2` is given if the launch follows another, and has what that one has left there."""
    function, options = python_function(kernel), getattr(kernel, "targetoptions", {})
    if options.get("device"):
        raise LaunchError(f"{function.__name__} is a device function; only a kernel has a time")
    grid = dimensions(grid, "grid", hardware.MAX_GRID)
    block = dimensions(block, "block", hardware.MAX_BLOCK)
    if not isinstance(shared_bytes, Integral) or shared_bytes < 0:
        raise LaunchError(f"shared_bytes must be a whole number from 0 up, not {shared_bytes!r}")
    names = parameter_names(function, len(args))
    if len(args) != len(names):
        wanted = f"{len(names)} arguments ({', '.join(names)})"
        raise TypeError(f"{function.__name__} takes {wanted}, but was given {len(args)}")
    program = compile_kernel(kernel, tuple(map(type_of, args, names)))
    refusals.check_program(program, gpu)
    budget = Budget(function.__name__, 1, 1, None)
    bounds = options.get("launch_bounds")
    launch = LaunchState(
        program, grid, block, int(shared_bytes), gpu.cc, False, False, budget, set(), bounds
    )
    launch.check_resources()

    arguments = Arguments.of(args, names, program.kernel.operands)
    code = compile_code(program.kernel, tuple(arguments.layouts), bool(options.get("fastmath")))
    refusals.check_loops(code)
    registers, spilled_bytes = allocated(code, prod(block), options)
    spilled = spilled_bytes // 4
    occupancy = hardware.occupancy(prod(block), launch.total_shared, registers, gpu.cc)
    occupancy = replace(occupancy, registers_from="estimated")
    warm = frozenset(n for n, a in arguments.allocations.items() if a in (in_l2 or ()))
    samples = _samples(code, arguments, launch, progress)
    resident = max(occupancy.blocks, 1)
    timing = model.estimate(code, *samples, gpu, resident, launch.total_shared, spilled, warm)
    fixed = gpu.launch_seconds if in_l2 is None else gpu.next_launch_seconds
    fixed *= _EARLY_LAUNCH if starts_early else 1
    return advice.explained(code, timing, gpu, fixed, registers, spilled_bytes, occupancy)


def _samples(
    code: FlatKernel, arguments: Arguments, launch: LaunchState, progress: Progress
) -> tuple[sampling.Sample, sampling.Sample]:
    """One with addresses, and one with enough blocks to count instructions by."""
    threads = hardware.round_up(prod(launch.block), hardware.WARP_SIZE)
    count = min(max(_SAMPLED_THREADS // threads, _LEAST_BLOCKS), _MOST_BLOCKS)
    sample = sampling.take(code, arguments, grids.choose(launch, count, True), progress)
    sizes = [1 + sum(sum(node.cost) for node in region.nodes) for region in code.regions]
    work = sizes @ sample.visits.sum(axis=2)
    affordable = int(count * _WIDER_WORK / sample.work)
    more = min(_WIDER_THREADS // threads, _WIDER_BLOCKS, affordable)
    if (
        len(work) == prod(launch.grid)
        or more < 2 * count
        or np.std(work) <= _UNEVEN * np.mean(work)
    ):
        return sample, sample
    blocks = grids.choose(launch, more, False)
    return sample, sampling.take(code, arguments, blocks, progress, watches=False)
