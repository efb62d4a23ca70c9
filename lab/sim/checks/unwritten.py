"""Reads of shared, local or fresh device memory that nothing has written."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.sim.findings import Fault
from lab.sim.runtime.access import Access
from lab.sim.runtime.events import Observer

_KIND = "uninitialized-read"
_FIXES = {
    "shared": "Shared memory starts with leftovers. Have every element that is read written "
    "first, by threads past the end of the data too, with `cuda.syncthreads()` in between.",
    "local": "A local array starts with leftovers. Set its elements before using them.",
    "global": "`device_array` does not clear its memory. Write it first, or use "
    "`cuda.to_device(np.zeros(...))`.",
}
_ASYNCHRONOUS_FIXES = _FIXES | {
    "shared": "Fill the whole box first.",
    "local": "Pass `keep=False` to the first `wgmma`, or set the totals to zero before it.",
}
_MBARRIER_FIX = "Set the mbarrier up first, with `barrier_init` and then `cuda.syncthreads()`."


class UnwrittenCheck(Observer):
    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {Access: self._access}

    def _access(self, access: Access) -> None:
        reads = access.buffer.unwritten and access.kind != "store" and access.reads_old_value
        if reads and (fresh := access.unwritten()) is not None:
            self._report(access, fresh)

    def _report(self, access: Access, fresh: np.ndarray) -> None:
        array, space, lane = access.ref.origin.name, access.buffer.space, int(fresh.argmax())

        def describe() -> Fault:
            thread, element = self.launch.thread(int(access.threads[lane])), access.element(lane)
            cell = access.cell_text(lane)
            if access.channel is not None:
                message = f"{thread} reads from {cell} on, where not all is written."
                fix = _ASYNCHRONOUS_FIXES[space]
            else:
                message = f"{thread} reads {cell}, which nothing has written."
                fix = _MBARRIER_FIX if access.is_on_mbarrier else _FIXES[space]
                if access.ref.origin.is_remote:
                    fix = fix.replace("cuda.syncthreads()", "cluster_sync()")
            return Fault(_KIND, message, fix, array, element, (thread,))

        self.findings.add(_KIND, [access.group.where()], int(fresh.sum()), describe, array)
