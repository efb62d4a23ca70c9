"""One launch: what the driver would check, and the state that all of its waves share."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any, TypeAlias

import numpy as np

from lab.base import hardware
from lab.base.hardware import Capability
from lab.intrinsics import cluster
from lab.sim.errors import LaunchError
from lab.sim.findings import Findings, Thread
from lab.sim.ir.graph import Program
from lab.sim.ir.opcodes import Scope
from lab.sim.runtime.budget import Budget
from lab.sim.runtime.memory import Buffer

Dim3: TypeAlias = tuple[int, int, int]

# Large enough to hide the interpreter, small enough to stay in cache and bound memory.
_WAVE_THREADS = 1 << 16
_WAVE_BYTES = 1 << 26


def dimensions(value: Any, what: str, most: Dim3) -> Dim3:
    parts = list(value) if isinstance(value, tuple | list) else [value]
    try:
        lengths = [index(part) for part in parts]
    except TypeError:
        raise LaunchError(
            f"the {what} must be an integer or a tuple of them, not {value!r}"
        ) from None
    if not 1 <= len(lengths) <= 3 or min(lengths) < 1:
        raise LaunchError(f"the {what} needs one to three positive lengths, not {value!r}")
    x, y, z = [*lengths, 1, 1][:3]
    for axis, length, bound in zip("xyz", (x, y, z), most, strict=True):
        if length > bound:
            unit = "threads" if what == "block" else "blocks"
            raise LaunchError(f"a {what} has at most {bound:,} {unit} along {axis}, not {length:,}")
    return x, y, z


@dataclass
class LaunchState:
    program: Program
    grid: Dim3
    block: Dim3
    shared_bytes: int
    cc: Capability
    check: bool
    debug: bool
    budget: Budget
    written: set[Buffer]
    launch_bounds: Any  # as `cuda.jit` was given them, or None
    turns: int = 1  # -1 gives atomics their turns in the opposite order, and prints nothing
    is_rehearsal: bool = False  # it leaves global memory as it is, and prints nothing

    def __post_init__(self) -> None:
        self.file = self.program.kernel.site.line.file
        self.findings = Findings(self.file)
        self.block_bits = max(prod(self.block) - 1, hardware.WARP_SIZE - 1).bit_length()
        self.total_shared = self.program.declared_bytes("shared") + self.shared_bytes
        self.listeners: dict[Any, list[Callable[..., None]]] = defaultdict(list)
        self.clock = 0  # the number of the latest access that was observed

    def emit(self, event: Any) -> None:
        for listen in self.listeners[type(event)]:
            listen(event)

    def thread(self, thread_id: int) -> Thread:
        block, thread = divmod(thread_id, 1 << self.block_bits)
        return Thread(_position(block, self.grid), _position(thread, self.block))

    def check_resources(self) -> None:
        kernel, threads = self.program.kernel.site, prod(self.block)
        if threads > (most := hardware.most_threads(self.launch_bounds)):
            why = " under these launch bounds" if self.launch_bounds else ""
            raise LaunchError(f"a block has at most {most} threads{why}, not {threads}\n  {kernel}")
        for space, most in (("shared", hardware.MAX_STATIC_SHARED), ("local", hardware.MAX_LOCAL)):
            if (size := self.program.declared_bytes(space)) > most:
                declared = [d for d in self.program.declarations if d.space == space]
                site = self.program.declarations[max(declared, key=lambda d: d.nbytes)]
                raise site.refuse(
                    f"{space} memory of {size:,} bytes is declared; the most is {most:,}"
                )
        if self.total_shared > (most := hardware.architecture(self.cc).shared_bytes_per_block):
            raise LaunchError(
                f"a block asks for {self.total_shared:,} bytes of shared memory; "
                f"the most on {hardware.sm_name(self.cc)} is {most:,}\n  {kernel}"
            )
        if self.program.needs_clusters and self.cc < cluster.LEAST_CC:
            raise self.program.needs_clusters.refuse(
                f"clusters need {hardware.sm_name(cluster.LEAST_CC)} or later, and this is "
                f"{hardware.sm_name(self.cc)}; exchange through global memory instead"
            )
        if self.grid[0] % (blocks := self.program.cluster):
            raise LaunchError(
                f"the grid has {self.grid[0]:,} blocks along x, which is no multiple of the "
                f"cluster's {blocks}; round it up to {hardware.round_up(self.grid[0], blocks):,}"
                f"\n  {kernel}"
            )
        if Scope.GRID in self.program.barriers and prod(self.grid) > self.resident_blocks():
            raise LaunchError(
                f"a grid barrier needs all blocks on the GPU at once: at most "
                f"{self.resident_blocks():,} of this size, not {prod(self.grid):,}\n  {kernel}"
            )

    def resident_blocks(self) -> int:
        return hardware.resident_blocks(prod(self.block), self.total_shared, self.cc)

    def wave_sizes(self) -> list[int]:
        """How many blocks to run together, and how many to try next if they hang."""
        threads, resident = prod(self.block), self.resident_blocks()
        nbytes = 2 * threads * self.program.declared_bytes("local") + 16 * self.total_shared
        affordable = max(1, _WAVE_BYTES // max(nbytes, 1))
        if Scope.GRID in self.program.barriers:
            return [resident]
        if not self.program.polls:
            # Each wave has to see its longest loop out, so fewer waves are better then.
            return [min(_WAVE_THREADS * 4**self.program.has_uneven_loops // threads, affordable)]
        # Blocks that wait for each other must run together, but most loops that poll do not wait.
        return [affordable, resident] if affordable < min(resident, prod(self.grid)) else [resident]


def _position(number: int, lengths: Dim3) -> tuple[int, ...]:
    used = max((axis + 1 for axis in range(3) if lengths[axis] > 1), default=1)
    return tuple(map(int, np.unravel_index(number, lengths, order="F")[:used]))
