"""A report's occupancy and its hint about spills, from the best count of registers at hand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, TypeAlias

from lab.base import hardware
from lab.base.hardware import MAX_REGISTERS_PER_THREAD, WARP_SIZE, Occupancy
from lab.sim.findings import Hint
from lab.sim.ir.graph import Function, Program
from lab.sim.runtime.launch import LaunchState

# For a kernel, the threads of its block and its options: a thread's registers and spilled bytes.
Estimator: TypeAlias = Callable[[Function, int, dict[str, Any]], tuple[int, int] | None]


def occupancy_of(
    kernel: Any, launch: LaunchState, estimator: Estimator | None
) -> Callable[[], Occupancy]:
    """An estimate takes about as long as compiling, so it waits until somebody asks."""
    threads, function = prod(launch.block), launch.program.kernel
    fit = partial(hardware.occupancy, threads, launch.total_shared, cc=launch.cc)
    compiled, options = _compiled(kernel), getattr(kernel, "targetoptions", {})

    def occupancy() -> Occupancy:
        if compiled:
            return replace(fit(compiled), registers_from="compiled")
        if estimate := estimator and estimator(function, threads, options):
            return replace(fit(estimate[0]), registers_from="estimated")
        return fit()

    return occupancy


def spill_hints(kernel: Any, program: Program, estimator: Estimator | None) -> list[Hint]:
    options = getattr(kernel, "targetoptions", {})
    if estimator is None or not _may_spill(program, options):
        return []
    # The compiler does not know the block, so it spills no more for a large one.
    registers, spilled = estimator(program.kernel, WARP_SIZE, options) or (0, 0)
    if not spilled or (_compiled(kernel) or registers) < registers:
        return []
    sites = [site for array, site in program.declarations.items() if array.space == "local"]
    lines = tuple(dict.fromkeys(site.line for site in sites or [program.kernel.site]))
    message = (
        f"A thread probably needs more than the {registers} registers that it may have, so about "
        f"{spilled:,} bytes are kept in memory instead. No counter shows those loads and stores."
    )
    fix = "Keep fewer values alive at once. `lab.machine_code` gives the compiler's own figures."
    numbers = tuple(line.number for line in lines if line.file == program.kernel.site.line.file)
    return [Hint("register-spill", message, fix, lines=numbers, source=lines)]


def _may_spill(program: Program, options: dict[str, Any]) -> bool:
    """Most kernels are plainly too small to, and are spared the estimate."""
    if options.get("launch_bounds") or options.get("max_registers"):
        return True
    # A value in a register takes at least two operations, one to make it and one to use it.
    values = program.declared_bytes("local") // 4 + program.operations // 2
    return values > MAX_REGISTERS_PER_THREAD * 3 // 4


def _compiled(kernel: Any) -> int | None:
    """Known only if a GPU's compiler has built this kernel, and just one version of it."""
    versions = list(getattr(kernel, "overloads", {}).values())
    if len(versions) != 1 or hasattr(type(versions[0]), "is_simulated"):
        return None
    return getattr(versions[0], "regs_per_thread", None)
