"""Accesses outside an array, and accesses that are not aligned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.sim.findings import Fault
from lab.sim.runtime.access import Access
from lab.sim.runtime.clusters import RANK_AXIS
from lab.sim.runtime.events import Observer, Trouble
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import Origin, Overrun

VERBS = {"load": "reads", "store": "writes", "atomic": "atomically updates"}


class BoundsCheck(Observer):
    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {
            Trouble.OUT_OF_BOUNDS: self._outside_array,
            Trouble.OUTSIDE_TUPLE: self._outside_tuple,
            Trouble.OUTSIDE_CLUSTER: self._outside_cluster,
            Trouble.MISALIGNED: self._misaligned,
        }

    def _outside_array(self, group: Group, access: Access, overrun: Overrun) -> None:
        origin = access.ref.origin
        if origin.is_remote:
            is_rank = np.asarray(overrun.axis == RANK_AXIS)
            if (strangers := group.narrowed(is_rank)).count:
                self._outside_cluster(strangers, origin, overrun.position)
            if not (group := group.narrowed(~is_rank)).count:
                return

        def describe() -> Fault:
            axis, index, extent = (int(group.gather(part)[0]) for part in overrun[1:4])
            element = tuple(int(group.gather(part)[0]) for part in overrun.indices)
            thread, name = self.first_thread(group), overrun.name or origin.name
            view = "" if name == origin.name else f" (a view of `{origin.name}`)"
            fix = f"Guard the access with `0 <= index < {name}.shape[{axis}]`"
            if origin.buffer.space == "global":
                fix += ": a grid is rounded up, so it usually has more threads than elements."
            elif origin.buffer.space == "shared" and not extent:
                fix = "Pass the size of dynamic shared memory, in bytes, to the launch."
            else:
                fix += ", or make the array larger."
            return Fault(
                "out-of-bounds",
                f"{thread} {VERBS[access.kind]} `{name}[{', '.join(map(str, element))}]`{view}: "
                f"index {index} is outside axis {axis}, whose length is {extent}.",
                fix,
                origin.name,
                element,
                (thread,),
            )

        self.findings.add("out-of-bounds", [group.where()], group.count, describe, origin.name)

    def _outside_cluster(self, group: Group, origin: Origin, ranks: Any) -> None:
        def describe() -> Fault:
            thread, blocks = self.first_thread(group), self.launch.program.cluster
            message = f"{thread} names `{origin.name}` of rank {group.gather(ranks)[0]}, but "
            if blocks == 1:
                message += "its block is alone in its cluster."
                fix = "Declare the cluster's size in the kernel, with `cluster_dims`."
            else:
                message += f"the ranks of its cluster are 0 to {blocks - 1}."
                fix = "Count ranks as `cluster_rank()` does, not as `cuda.blockIdx.x`."
            return Fault("out-of-bounds", message, fix, origin.name, threads=(thread,))

        self.findings.add("outside cluster", [group.where()], group.count, describe, origin.name)

    def _outside_tuple(self, group: Group, index: Any, length: int) -> None:
        def describe() -> Fault:
            at, name = int(group.gather(index)[0]), group.site.name
            thread = self.first_thread(group)
            message = f"{thread} reads `{name}[{at}]`, but the tuple's length is {length}."
            fix = f"Guard the access with `0 <= index < len({name})`."
            return Fault("out-of-bounds", message, fix, name, (at,), (thread,))

        self.findings.add("out-of-bounds", [group.where()], group.count, describe, group.site.name)

    def _misaligned(self, group: Group, origin: Origin, addresses: Any, size: int) -> None:
        def describe() -> Fault:
            address, thread = int(group.gather(addresses)[0]), self.first_thread(group)
            address = address % origin.buffer.size if origin.is_remote else address
            if address % size:
                problem = f"byte {address} of its allocation, which is no multiple of {size}"
                fix = (
                    f"Start at a multiple of {size} bytes; pad the rows, or handle the rest singly."
                )
            else:
                problem = f"an array that is aligned to only {origin.alignment} bytes"
                fix = f"Declare the array with `alignment={max(size, 8)}`."
            message = f"{thread} accesses `{origin.name}` {size} bytes at a time, at {problem}."
            return Fault(
                "misaligned-access", message, fix, origin.name, origin.indices(address), (thread,)
            )

        self.findings.add("misaligned-access", [group.where()], group.count, describe, origin.name)
