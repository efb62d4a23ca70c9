"""Where kernels run: on a GPU, or on the simulator."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from lab.base import dtypes, hardware
from lab.base.arguments import elements, mapped, views_among
from lab.base.choices import check_choice
from lab.base.dlpack import on_host
from lab.base.hardware import Capability
from lab.base.views import Memory, View
from lab.gpu import driver, launcher, loans, status
from lab.gpu.array import GpuArray
from lab.kernels.rung import Launch
from lab.operations import watching
from lab.sim import Report
from lab.sim.runtime.budget import DEFAULT_LIMIT, check_work
from lab.sim.runtime.device_array import DeviceArray
from lab.sim.runtime.memory import POISON, Buffer

NAMES = ("auto", "gpu", "sim")


class _Zeros(Memory):
    """Simulated memory that a GPU would share between launches, and never clear."""


def _insist_on_zeros(given: Any) -> None:
    if isinstance(getattr(given, "memory", None), _Zeros) and given.memory.owner.raw.any():
        raise RuntimeError("the kernel must leave its tickets at zero, for the next launch")


@dataclass
class Simulator:
    """The simulator as a backend. With `check` or `count`, it keeps a report of each launch."""

    check: bool = False
    count: bool = False
    cc: Any = hardware.DEFAULT_CAPABILITY
    limit: float = DEFAULT_LIMIT
    progress: Callable[[float], None] | None = None
    reports: list[Report] = field(default_factory=list, init=False)
    name = "sim"

    def __post_init__(self) -> None:
        self.multiprocessors = hardware.architecture(self.cc).multiprocessors
        self.cc = hardware.capability(self.cc)

    def expect(self, work: float, what: str) -> None:
        check_work(work, self.limit, f"simulating {what}")

    def allocate(self, nbytes: int, poison: bool = False) -> Memory:
        return Memory(0, Buffer.fresh("global", nbytes, watched=self.check))

    def zeros(self, nbytes: int) -> Memory:
        return _Zeros(0, Buffer("global", np.zeros(nbytes, np.uint8)))

    def upload(self, raw: np.ndarray) -> Memory:
        return Memory(0, Buffer("global", raw))  # kernels never write their inputs

    def download(self, view: View) -> np.ndarray:
        return elements(view, view.memory.owner.raw)

    def launch(self, launch: Launch, arguments: tuple[Any, ...]) -> Report:
        names = "check", "count", "cc", "limit", "progress"
        options = {name: getattr(self, name) for name in names}
        report = watching.simulated(launch, mapped(self._value, arguments), **options)
        if self.check or self.count:
            self.reports.append(report)
        if not report.faults:
            mapped(_insist_on_zeros, arguments)
        return report

    def _value(self, given: Any) -> Any:
        is_view = isinstance(given, View)
        return DeviceArray.over(given.memory.owner, self.download(given)) if is_view else given


class Gpu:
    name = "gpu"

    def __init__(self) -> None:
        if reason := status.missing():
            raise driver.GpuError(f'backend="gpu" is not available: {reason}. Use "sim" or "auto"')
        self.cc: Capability = driver.device().cc
        self.multiprocessors = driver.device().multiprocessors
        self.compiled: set[launcher.Compiled] = set()  # what it has launched

    def expect(self, work: float, what: str) -> None:
        """A GPU has no limit on work."""

    def allocate(self, nbytes: int, poison: bool = False) -> Memory:
        memory = driver.allocate(nbytes)
        if poison:  # otherwise the pool could hand back an earlier, correct result
            driver.fill(memory.address, nbytes, POISON)
        return memory

    def zeros(self, nbytes: int) -> Memory:
        return driver.zeros(nbytes)

    def upload(self, raw: np.ndarray) -> Memory:
        return driver.upload(raw)

    def download(self, view: View) -> np.ndarray:
        return GpuArray(view).copy_to_host()

    def launch(self, launch: Launch, arguments: tuple[Any, ...]) -> None:
        compiled = launcher.compiled_for(launch.kernel, arguments)
        self.compiled.add(compiled)
        given = launch.grid, launch.block, launch.shared_bytes, arguments, launch.starts_early
        if watcher := watching.watcher.get():
            watcher.measured(launch, lambda: compiled.launch(*given))
        else:
            compiled.launch(*given)
        loans.hand_back(view.memory for view in views_among(arguments))


class Planner:
    """Stands in for a GPU, and only notes the launches. Its memory knows nothing but its size."""

    name = "plan"

    def __init__(self, cc: Capability, multiprocessors: int) -> None:
        self.cc, self.multiprocessors = cc, multiprocessors
        self.launches: list[tuple[Launch, tuple[Any, ...]]] = []
        self.choice: Any = None  # of the call that it served

    def expect(self, work: float, what: str) -> None:
        """Nothing is run, so there is no limit on work."""

    def allocate(self, nbytes: int, poison: bool = False) -> Memory:
        return Memory(0, nbytes)

    def zeros(self, nbytes: int) -> Memory:
        return Memory(0, nbytes)  # the timing model reads unknown memory as zeros

    def upload(self, raw: np.ndarray) -> Memory:
        return Memory(0, raw.size)

    def download(self, view: View) -> np.ndarray:
        return np.broadcast_to(np.zeros((), view.dtype), view.shape)

    def launch(self, launch: Launch, arguments: tuple[Any, ...]) -> None:
        self.launches.append((launch, arguments))


Backend: TypeAlias = Simulator | Gpu | Planner


def requested(backend: str) -> str:
    """A backend's name, once KERNEL_LAB_BACKEND has had its say. It may still be "auto"."""
    source = "backend"
    if isinstance(backend, str) and backend == "auto":
        backend, source = os.environ.get("KERNEL_LAB_BACKEND") or "auto", "KERNEL_LAB_BACKEND"
    if type(backend) is not str or backend not in NAMES:  # every call on a GPU comes this way
        check_choice(source, backend, NAMES)
    return backend


def choose(backend: str | Backend, **simulator_options: Any) -> Backend:
    """`cc` asks for the simulator, if the choice is open. `limit` applies only if it is chosen."""
    if isinstance(backend, Backend):
        if simulator_options:
            raise TypeError(f"give {', '.join(simulator_options)} to the Simulator itself")
        return backend
    if backend == "auto" and "cc" in simulator_options:
        backend = "sim"
    name = requested(backend)
    if name == "sim" or (name == "auto" and status.missing()):
        if name == "auto":
            status.announce_fallback()
        return Simulator(**simulator_options)
    if "cc" in simulator_options:
        raise ValueError('a GPU has its own compute capability; cc= needs backend="sim"')
    return Gpu()


def to_gpu(array: Any) -> GpuArray:
    """Copy an array to the GPU. Operations on it stay there."""
    gpu, host = Gpu(), np.asarray(on_host(array), order="C")
    if host.dtype not in dtypes.SUPPORTED:
        raise TypeError(f"arrays of dtype {host.dtype} are not supported")
    memory = gpu.upload(host.reshape(-1).view(np.uint8))
    return GpuArray(View.dense(memory, host.dtype, host.shape))
