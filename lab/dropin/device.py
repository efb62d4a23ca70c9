"""Stand-ins for the device, its streams and its events. Work is done as soon as it is queued."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from itertools import count
from typing import Any, NamedTuple, Self

import psutil

from lab.base import hardware
from lab.sim.runtime.device_array import DevicePointer
from lab.sim.runtime.memory import Buffer

_LIMITS = hardware.architecture(hardware.DEFAULT_CAPABILITY)


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} needs a real GPU; drop-in mode does not support it")


def _refusing(name: str) -> Callable[..., None]:
    def refuse(*args: Any, **options: Any) -> None:
        raise unsupported(f"cuda.{name}")

    return refuse


class _Partial:
    """What only Numba's class of the same name has is refused by name."""

    def __getattr__(self, name: str) -> Any:
        owner = type(self).__name__
        real = getattr(import_module("numba.cuda.cudadrv.driver"), owner, None)
        if name[0] != "_" and (name.isupper() or name == "handle" or hasattr(real, name)):
            raise unsupported(f"{owner}.{name}")
        raise AttributeError(f"{owner!r} object has no attribute {name!r}")


class Stream:
    _handles = count(3)  # CUDA's default streams have the numbers below

    def __init__(self, handle: int | None = None) -> None:
        self.handle = next(self._handles) if handle is None else handle

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        return f"<simulated stream {self.handle}>"

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        yield self

    def add_callback(self, callback: Callable[..., Any], arg: Any = None) -> None:
        callback(self, 0, arg)

    async def async_done(self) -> Self:
        return self


class Event(_Partial):
    """Reads the host's clock, so the time between two is the simulator's, not a GPU's."""

    def __init__(self, timing: bool = True) -> None:
        self._timing = timing
        self._recorded: float | None = None

    def record(self, stream: Any = 0) -> None:
        self._recorded = time.perf_counter()

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    def wait(self, stream: Any = 0) -> None:
        """Nothing is ever pending."""

    def elapsed_time(self, evtend: "Event") -> float:
        if not (self._timing and evtend._timing):
            raise ValueError("an event made with timing=False keeps no time")
        if self._recorded is None or evtend._recorded is None:
            raise ValueError("record both events before asking for the time between them")
        return 1000 * (evtend._recorded - self._recorded)


class MemoryInfo(NamedTuple):
    free: int
    total: int


class _Name(str):
    def decode(self, *_: str) -> str:
        """Plain Numba gives the name as bytes."""
        return str(self)


class Device(_Partial):
    """Its attributes are an H100's."""

    id = 0
    name = _Name("Kernel Lab simulator")
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    compute_capability = hardware.DEFAULT_CAPABILITY
    supports_float16 = supports_bfloat16 = True
    supports_fp8 = False
    COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR = compute_capability
    WARP_SIZE = hardware.WARP_SIZE
    MAX_THREADS_PER_BLOCK = hardware.MAX_THREADS_PER_BLOCK
    MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z = hardware.MAX_BLOCK
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = hardware.MAX_GRID
    MAX_SHARED_MEMORY_PER_BLOCK = hardware.MAX_STATIC_SHARED
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = _LIMITS.shared_bytes_per_block
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = _LIMITS.shared_bytes
    RESERVED_SHARED_MEMORY_PER_BLOCK = _LIMITS.reserved_shared_bytes
    MAX_REGISTERS_PER_BLOCK = MAX_REGISTERS_PER_MULTIPROCESSOR = hardware.REGISTERS
    MAX_THREADS_PER_MULTIPROCESSOR = MAX_THREADS_PER_MULTI_PROCESSOR = _LIMITS.threads
    MAX_BLOCKS_PER_MULTIPROCESSOR = _LIMITS.blocks
    MULTIPROCESSOR_COUNT = _LIMITS.multiprocessors
    TOTAL_CONSTANT_MEMORY = hardware.MAX_CONSTANT
    L2_CACHE_SIZE, GLOBAL_MEMORY_BUS_WIDTH = 50 << 20, 5120
    CLOCK_RATE, MEMORY_CLOCK_RATE = 1_980_000, 2_619_000  # in kHz
    SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 2
    MAX_PITCH, TEXTURE_ALIGNMENT, ASYNC_ENGINE_COUNT = 2**31 - 1, 512, 3
    COOPERATIVE_LAUNCH = CONCURRENT_KERNELS = GPU_OVERLAP = ECC_ENABLED = 1
    CAN_MAP_HOST_MEMORY = UNIFIED_ADDRESSING = MANAGED_MEMORY = CONCURRENT_MANAGED_ACCESS = 1
    GLOBAL_L1_CACHE_SUPPORTED = LOCAL_L1_CACHE_SUPPORTED = STREAM_PRIORITIES_SUPPORTED = 1
    INTEGRATED = KERNEL_EXEC_TIMEOUT = TCC_DRIVER = COMPUTE_MODE = MULTI_GPU_BOARD = 0
    PCI_DOMAIN_ID = PCI_BUS_ID = PCI_DEVICE_ID = 0

    def __init__(self, devnum: int = 0) -> None:
        if devnum != 0:
            raise IndexError(f"the simulator is device 0; there is no device {devnum}")

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is no other device to go back to."""

    def reset(self) -> None:
        """Arrays are freed when Python drops them."""

    def get_primary_context(self) -> "Context":
        return _CONTEXT


class Deallocations(list[None]):
    """None are ever pending."""

    is_disabled = False

    def disable(self) -> AbstractContextManager[None]:
        return nullcontext()


class Context(_Partial):
    device, deallocations = Device(), Deallocations()

    @property
    def memory_manager(self) -> Self:
        return self

    def _nothing(self) -> None:
        """Nothing is ever pending, and arrays are freed when Python drops them."""

    synchronize = reset = push = pop = prepare_for_use = _nothing

    def defer_cleanup(self) -> AbstractContextManager[None]:
        return nullcontext()

    def get_memory_info(self) -> MemoryInfo:
        """The host's."""
        memory = psutil.virtual_memory()
        return MemoryInfo(memory.available, memory.total)

    def memalloc(self, bytesize: int) -> DevicePointer:
        return DevicePointer(Buffer.fresh("global", bytesize), 0)

    def create_stream(self) -> Stream:
        return Stream()

    def get_default_stream(self) -> Stream:
        return _DEFAULT_STREAM

    def create_event(self, timing: bool = True) -> Event:
        return Event(timing)


class Devices(list[Device]):
    current = Context.device

    @property
    def lst(self) -> Self:
        return self


class Heap:
    """Numba's `rtsys`. No kernel allocates here, so there is nothing to count."""

    class Counts(NamedTuple):
        alloc: int = 0
        free: int = 0
        mi_alloc: int = 0
        mi_free: int = 0

    def get_allocation_stats(self, stream: Any = None) -> Counts:
        return self.Counts()

    def _nothing(self, stream: Any = None) -> None:
        """There is no heap to set up."""

    ensure_initialized = memsys_enable_stats = memsys_disable_stats = close = _nothing


def select_device(device_id: int) -> Device:
    Device(device_id)
    return Context.device


def detect() -> bool:
    capability = ".".join(map(str, Device.compute_capability))
    print(
        f"Found 1 CUDA device\nid 0    {Device.name} (on the CPU), compute capability {capability}"
    )
    return True


_CONTEXT, _DEFAULT_STREAM, _DEVICES = Context(), Stream(0), Devices([Context.device])

# For a machine that has no driver. The version is the least with which an H100 runs the lab.
DRIVER_METHODS: dict[str, Any] = {
    "get_version": lambda driver: (12, 4),
    "get_device_count": lambda driver: 1,
    "get_device": lambda driver, devnum=0: select_device(devnum),
}
STAND_INS: dict[str, Any] = {
    "is_available": lambda: True,
    "is_float16_supported": lambda: True,
    "is_bfloat16_supported": lambda: True,
    "cuda_error": lambda: None,
    "detect": detect,
    "gpus": _DEVICES,
    "list_devices": lambda: _DEVICES,
    "get_current_device": lambda: Context.device,
    "select_device": select_device,
    "current_context": lambda devnum=None: _CONTEXT,
    "require_context": lambda function: function,
    "is_supported_version": lambda: True,
    "is_fp8_supported": lambda: False,
    "external_stream": lambda ptr: Stream(ptr),
    "synchronize": lambda: None,
    "close": lambda: None,
    "defer_cleanup": lambda: nullcontext(),
    "profiling": lambda: nullcontext(),
    "profile_start": lambda: None,
    "profile_stop": lambda: None,
    "stream": lambda: Stream(),
    "default_stream": lambda: _DEFAULT_STREAM,
    "legacy_default_stream": lambda: _DEFAULT_STREAM,
    "per_thread_default_stream": lambda: _DEFAULT_STREAM,
    "memory_management.rtsys": Heap(),
    "cudadrv.devices.reset": lambda: None,
    "cudadrv.driver.Device": Device,
    "cudadrv.driver.Stream": Stream,
    "cudadrv.driver.Event": Event,
    **{name: _refusing(name) for name in ("open_ipc_array", "set_memory_manager")},
    "event": lambda timing=True: Event(timing),
    "event_elapsed_time": lambda evtstart, evtend: evtstart.elapsed_time(evtend),
}
