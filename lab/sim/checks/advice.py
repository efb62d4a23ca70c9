"""The likely cure for a race, from where its two accesses stand in the kernel."""

from dataclasses import dataclass

import numpy as np

from lab.base.hardware import WARP_SIZE
from lab.sim.checks.bounds import VERBS
from lab.sim.findings import Thread
from lab.sim.ir.graph import Loop
from lab.sim.ir.opcodes import Op
from lab.sim.ir.sites import Site
from lab.sim.runtime.access import Access

FENCE_ASYNC = (
    "TMA and `wgmma` do not see ordinary stores by themselves. Have the threads that store call "
    "`fence_async()` after their stores, and before the barrier."
)
_MULTICAST = (
    "A multicast overwrites every block in its mask. Have the readers in each of them call "
    "`barrier_arrive_remote` when they are done, and wait for all of those arrivals first."
)
_WEAK_RELEASES = {
    "barrier_arrive_remote": "hands over no stores",
    "cluster_arrive_relaxed": "hands over neither loads nor stores",
}


def awaited_by(access: Access) -> str:
    return getattr(access.channel, "awaited_by", "barrier_wait")


@dataclass(frozen=True, eq=False)
class Action:
    """One access in the source."""

    site: Site
    kind: str
    order: tuple[int, ...]  # its place in the program
    loops: tuple[Loop, ...]  # around it, the innermost first
    is_partial: bool  # only some threads of the wave made it
    awaited_by: str | None  # if it is asynchronous; empty if nothing can wait for it

    @staticmethod
    def of(access: Access) -> "Action":
        group = access.group
        order = *group.position, group.frames[-1].current.sites.index(group.site)
        loops = tuple(loop for frame in reversed(group.frames) for loop in frame.current.loops)
        wait = None if access.channel is None else awaited_by(access)
        return Action(group.where(), access.kind, order, loops, group.count < group.wave.size, wait)

    @property
    def line(self) -> int:
        return (self.site.caller or self.site).line.number

    def told(self, thread: Thread, what: str) -> str:
        if self.awaited_by is None:
            return f"{thread} {VERBS[self.kind]} {what} at line {self.line}"
        return f"what {thread} started at line {self.line} {VERBS[self.kind]} {what}"


def for_race(
    access: Access,
    earlier: Action,
    later: Action,
    lanes: np.ndarray,
    others: np.ndarray,
    at_once: bool,
) -> str:
    """`others` made the earlier accesses that race with those at `lanes` of this one."""
    wave, mine = access.group.wave, access.threads[lanes]
    apart = int(np.max(others ^ mine))  # its highest bit says how far apart any two threads are
    across_blocks = apart >> wave.launch.block_bits
    if earlier.awaited_by == "":
        return "Nothing in a kernel can wait until `tma_store` has written. Use a second launch."
    if later.awaited_by and access.ref.origin.is_remote and earlier.awaited_by == "barrier_wait":
        return _MULTICAST
    if earlier.awaited_by and not across_blocks:
        advice = f"Wait for it first, with `{earlier.awaited_by}`"
        if not apart or earlier.awaited_by == "barrier_wait":
            return f"{advice}."
        return f"{advice} in the thread that started it, and then meet at a barrier."
    same_line = earlier.site.line == later.site.line
    theirs = access.positions[access.threads == others[0]]
    if same_line and (at_once or (access.kind == "store" and access.positions[lanes[0]] in theirs)):
        return "Give each thread its own element, or combine their values with `cuda.atomic`."
    bits, cluster = wave.launch.block_bits, wave.launch.program.cluster
    if across_blocks and ((others >> bits) // cluster == (mine >> bits) // cluster).all():
        return _within_cluster(access, earlier, later)
    if across_blocks:
        return _across_blocks(access, earlier)
    advice = _barrier(earlier, later)
    if any(instruction.polls for instruction in wave.launch.program.instructions):
        advice += " Or have every such thread arrive at an mbarrier that the other waits for."
    if apart < WARP_SIZE:
        advice += " A warp does not run in lockstep, so even its own lanes must wait."
        # Later accesses on this line may race across warps, so do not promise too much.
        if wave.block_size <= WARP_SIZE or later.is_partial:
            advice += " Where only one warp is involved, use `cuda.syncwarp()` instead."
    return advice


def _within_cluster(access: Access, earlier: Action, later: Action) -> str:
    if access.is_on_mbarrier:
        return "Put a cluster barrier between `barrier_init` and any use by another block."
    if earlier.awaited_by == "barrier_wait":
        return "Wait for it first, with `barrier_wait` in each block that it writes to."
    if later.awaited_by == "barrier_wait" and earlier.kind == "load":
        return _MULTICAST
    used = {instruction.name for instruction in access.group.wave.launch.program.instructions}
    return (
        "`cuda.syncthreads()` does not order different blocks. Put `cluster_sync()` between the "
        "two accesses."
    ) + "".join(f" `{name}` {limit}." for name, limit in _WEAK_RELEASES.items() if name in used)


def _across_blocks(access: Access, earlier: Action) -> str:
    program = access.group.wave.launch.program
    if Op.FENCE in program.ops and program.listening_atomics:
        return (
            f"A hand-off between blocks needs three steps: `cuda.threadfence()` after line "
            f"{earlier.line}, then an atomic, and a second thread that goes on only once the "
            "result of its own atomic on that same element shows that the first has happened."
        )
    return (
        "`cuda.syncthreads()` does not order different blocks. Use a second launch or a "
        "separate output array, or hand off with `cuda.threadfence()` and an atomic."
    )


def _barrier(earlier: Action, later: Action) -> str:
    loop = next((loop for loop in later.loops if loop in earlier.loops), None)
    where = "between the two accesses"
    if loop and later.order <= earlier.order:
        where = (
            f"at the end of the loop's body, after line {loop.last_line}: the second access "
            "belongs to the next round"
        )
    elif earlier.site.line == later.site.line and earlier.order[:-1] == later.order[:-1]:
        where += ": read into a variable, wait, and then write"
    reached = " Every thread of the block must reach it." * (earlier.is_partial or later.is_partial)
    return f"Put `cuda.syncthreads()` {where}.{reached}"
