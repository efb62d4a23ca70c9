"""`lab.simulate`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from lab.base import hardware
from lab.base.arguments import on_host
from lab.base.hardware import Capability
from lab.base.mistakes import briefly
from lab.sim import checks
from lab.sim.checks import hints
from lab.sim.errors import CompileError, Hang, LaunchError, SimulationLimit
from lab.sim.findings import Fault, Hint
from lab.sim.frontend.compiler import compile_kernel, parameter_names, python_function
from lab.sim.lowering.executor import Executor
from lab.sim.profile import registers, sampling
from lab.sim.profile.counters import Profiler
from lab.sim.report import Report
from lab.sim.runtime import arguments
from lab.sim.runtime.budget import DEFAULT_LIMIT, Budget
from lab.sim.runtime.device_array import DeviceArray
from lab.sim.runtime.launch import LaunchState, dimensions
from lab.sim.runtime.memory import Snapshot
from lab.sim.runtime.wave import Wave, boxes

_SECOND_ORDER = (
    " This shows when the atomics take their turns in another order, as they may on a GPU."
)


@briefly
def simulate(
    kernel: Any,
    grid: Any,
    block: Any,
    *args: Any,
    shared_bytes: int = 0,
    check: bool = True,
    count: bool = True,
    cc: Capability | str = hardware.DEFAULT_CAPABILITY,
    limit: float = DEFAULT_LIMIT,
    progress: Callable[[float], None] | None = None,
    _tracer: Callable[[LaunchState], None] | None = None,
    _estimator: registers.Estimator | None = None,
) -> Report:
    """Run `kernel[grid, block, 0, shared_bytes](*args)` on the CPU, changing arrays in place.

    `check` looks for faults and `count` reads the counters. `cc` is the compute capability to
    stand in for. `limit` bounds the work, in operations by one thread. `progress` is called
    with the fraction done and may raise to cancel; without it, a long run prints its progress.
    """
    function, options = python_function(kernel), getattr(kernel, "targetoptions", {})
    if options.get("device"):
        raise LaunchError(
            f"{function.__name__} is a device function; only a kernel can be launched"
        )
    grid, block = (
        dimensions(grid, "grid", hardware.MAX_GRID),
        dimensions(block, "block", hardware.MAX_BLOCK),
    )
    hardware.architecture(cc)
    if not isinstance(shared_bytes, Integral) or shared_bytes < 0:
        raise LaunchError(f"shared_bytes must be a whole number from 0 up, not {shared_bytes!r}")
    if not isinstance(limit, Real) or not limit > 0:
        raise ValueError(f"limit must be a positive number, not {limit!r}")
    names, args = _parameter_names(function, args), on_host(args)
    given = tuple(arguments.type_of(*pair) for pair in zip(args, names, strict=True))
    program = compile_kernel(kernel, given, traced=_tracer is not None)

    with np.errstate(all="ignore"):
        values = arguments.values_of(args, names, program.kernel.operands)
        targets = [value for value, writes in zip(values, program.written, strict=True) if writes]
        targets += [a.origin("").ref() for a in program.outer_arrays if isinstance(a, DeviceArray)]
        new_budget = partial(Budget, function.__name__, limit, prod(grid) * prod(block))
        launch = LaunchState(
            program,
            grid,
            block,
            int(shared_bytes),
            hardware.capability(cc),
            check,
            bool(options.get("debug")),
            new_budget(progress),
            arguments.buffers_in(tuple(targets)),
            options.get("launch_bounds"),
        )
        launch.check_resources()
        fit = registers.occupancy_of(kernel, launch, _estimator)
        report = Report(function.__name__, [], [], fit, check)

        sizes = launch.wave_sizes()
        has_other_order = check and bool(program.listening_atomics)
        start = Snapshot(launch.written if has_other_order or len(sizes) > 1 else ())
        for size in sizes:
            try:
                _run(launch, values, size, report if count else None, _tracer)
                break
            except Hang:
                if size == sizes[-1]:
                    raise
                start.exchange()
                launch = replace(launch, budget=new_budget(progress))
                start = Snapshot(launch.written if has_other_order else ())
        report.faults, report.hints = launch.findings.of_type(Fault), launch.findings.of_type(Hint)
        if check or count:
            report.hints += registers.spill_hints(kernel, program, _estimator)
        if has_other_order and all(fault.severity != "error" for fault in report.faults):
            budget = new_budget(progress and (lambda fraction: progress(1.0)))
            other = replace(launch, budget=budget, debug=False, turns=-1)
            report.faults = _errors_of(other, values, size, start) + report.faults
    return report


def _parameter_names(function: Any, args: tuple[Any, ...]) -> list[str]:
    names = parameter_names(function, len(args))
    if len(args) != len(names):
        wanted = f"{len(names)} arguments ({', '.join(names)})"
        raise TypeError(f"{function.__name__} takes {wanted}, but was given {len(args)}")
    return names


def _run(
    launch: LaunchState,
    values: list[Any],
    wave_blocks: int,
    counted: Report | None = None,
    tracer: Any = None,
) -> None:
    budget, profiler = launch.budget, counted and Profiler(launch)
    if launch.check:
        checks.attach(launch)
    else:
        for buffer in launch.written:
            buffer.unwritten = None  # nobody keeps track, so take it as written
    if launch.check or profiler:
        hints.Surprises(launch)
    if tracer:
        tracer(launch)
    if prod(launch.grid) > wave_blocks and not launch.program.listening_atomics:
        budget.sample = partial(sampling.work_of_a_thread, launch, values)
    try:
        budget.expect_threads()
        waves = boxes(launch.grid, wave_blocks, launch.program.cluster)
        for corner, extent in waves if launch.turns > 0 else reversed(list(waves)):
            wave = Wave(launch, corner, extent)
            budget.start_wave(wave.size)
            Executor(wave).run(launch.program.kernel, values)
        if counted and profiler:
            profiler.fill(counted)
        hints.add_remarks(launch)
    except SimulationLimit as error:
        # A hang is often the result of a fault, which has no report to go into now.
        found = [f"Found before that: {fault}" for fault in launch.findings.of_type(Fault)]
        error.args = ("\n\n".join([str(error), *found]),)
        raise
    finally:
        budget.close()
        launch.listeners.clear()  # frees their tables now, not when the cycle collector runs


def _errors_of(
    launch: LaunchState, values: list[Any], wave_blocks: int, start: Snapshot
) -> list[Fault]:
    """Run once more from the start, and then put the first run's results back."""
    start.exchange()
    try:
        # A block may wait for an earlier one, which a GPU does start first. That is no hang.
        with suppress(SimulationLimit, CompileError):
            _run(launch, values, wave_blocks)
    finally:
        start.exchange()
    errors = [fault for fault in launch.findings.of_type(Fault) if fault.severity == "error"]
    return [replace(error, message=error.message + _SECOND_ORDER) for error in errors]
