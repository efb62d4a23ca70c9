"""Reads of shared, local or fresh device memory that nothing has written."""

from collections import Counter

import numpy as np

from lab.sim.access import Access
from lab.sim.findings import Fault, element_text
from lab.sim.launch import Launch
from lab.sim.memory import Buffer
from lab.sim.observers.base import Observer
from lab.sim.wave import Wave

# Any type of the right size will do: the flags are only compared with zero.
_FLAGS = {np.dtype(code).itemsize: np.dtype(code) for code in ("u1", "u2", "u4", "u8", "c16")}
_FIXES = {
    "shared": "Shared memory starts with leftovers. Have every element that is read written "
    "first, by threads past the end of the data too, with `cuda.syncthreads()` in between.",
    "local": "A local array starts with leftovers. Set its elements before using them.",
    "global": "`device_array` does not clear its memory. Write it first, or use "
    "`cuda.to_device(np.zeros(...))`.",
}


class Uninitialized(Observer):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._loads: Counter[Buffer] = Counter()

    def start_wave(self, wave: Wave) -> None:
        self._loads.clear()

    def access(self, access: Access) -> None:
        buffer, flags = access.buffer, _FLAGS[access.dtype.itemsize]
        if (unwritten := buffer.unwritten) is None:
            return
        listens = access.group.site in self.launch.program.listening_atomics
        if access.kind != "store" and (access.builds_on_old_value or listens):
            fresh = access.group.within(unwritten.read(flags, access.address, access.aligned) != 0)
            if fresh.any():
                self._report(access, fresh)
        if access.kind != "load":
            access.write(unwritten, flags, flags.type(0))
        elif buffer.space != "global":
            # Stop watching once all is written. Looking costs a pass, so look ever more rarely.
            self._loads[buffer] += 1
            if self._loads[buffer].bit_count() == 1 and not unwritten.raw.any():
                buffer.unwritten = None

    def _report(self, access: Access, fresh: np.ndarray) -> None:
        group, origin = access.group.narrowed(fresh), access.origin

        def describe() -> Fault:
            element = origin.element(int(group.gather(access.address)[0]))
            thread = self.first_thread(group)
            message = (
                f"{thread} reads {element_text(origin.name, element)}, which nothing has written."
            )
            fix = _FIXES[origin.buffer.space]
            return Fault("uninitialized-read", message, fix, origin.name, element, (thread,))

        self.findings.add("uninitialized-read", [group.where()], group.count, describe, origin.name)
