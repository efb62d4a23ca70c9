"""Clusters: the way into another block's shared memory, and arrivals at the cluster's barrier.

A wave holds whole clusters, so the copies of a shared buffer that a thread can reach lie side by
side. An address in another block is one that runs past the thread's own copy.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lab.sim.runtime.events import ClusterArrived, Trouble, report
from lab.sim.runtime.group import Group, either
from lab.sim.runtime.memory import ArrayRef, Overrun

RANK_AXIS = -1  # of an overrun that is past the cluster's last block


def remote(group: Group, ref: ArrayRef, ranks: Any) -> ArrayRef:
    """The same elements in the blocks of those ranks."""
    wave, origin, blocks = group.wave, ref.origin, group.wave.launch.program.cluster
    offset, overrun, size = ref.offset, ref.overrun, origin.buffer.size
    if origin.is_remote:
        offset = offset % size
    else:
        origin = wave.origins.setdefault(origin, replace(origin, is_remote=True))
    steps = ranks.astype(np.int64) - group.layout.take(wave.register("rank", 0))
    if group.within(outside := np.asarray((ranks < 0) | (ranks >= blocks))).any():
        overrun = either(overrun, Overrun(outside, RANK_AXIS, ranks, blocks))
        steps = np.where(outside, blocks, steps)[()]
    offset = offset + steps * size
    return replace(
        ref, origin=origin, offset=offset if np.ndim(offset) else int(offset), overrun=overrun
    )


def arrive(group: Group, relaxed: bool) -> None:
    wave = group.wave
    is_again = np.asarray(wave.cluster_arrivals > wave.cluster_waits)
    report(Trouble.UNPAIRED, group, is_again, "arrives twice with no `cluster_wait()` between")
    if (group := group.narrowed(~is_again)).count:
        wave.launch.emit(ClusterArrived(group, relaxed))
        wave.cluster_arrivals = wave.cluster_arrivals + group.active


def start_waiting(group: Group) -> None:
    """A thread that has not arrived would wait for itself. Having reported it, let it arrive."""
    wave = group.wave
    is_missing = np.asarray(wave.cluster_arrivals == wave.cluster_waits)
    if (absent := group.narrowed(is_missing)).count:
        report(Trouble.UNPAIRED, absent, True, "waits with no `cluster_arrive()` before")
        arrive(absent, relaxed=False)
