"""What the timing model knows about a GPU: its profile, by name or from a file."""

import json
import math
import os
import re
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from lab.base import hardware, storage
from lab.base.hardware import Capability
from lab.prediction.published import PUBLISHED, scaled

FORMAT = "kernel-lab gpu profile"
VERSION = 1
SHIPPED = Path(__file__).parent.parent / "data" / "gpus"
NAMES = ("H100", "H200", *PUBLISHED)
_MAY_BE_ABSENT = ("mma_bfloat16_flops", "mma_tf32_flops", "mma_float64_flops", "wgmma_flops")


class ProfileError(ValueError):
    """A GPU is unknown, or a file is not a profile that this version can read."""


@dataclass(frozen=True)
class GpuProfile:
    """The physical properties of one GPU. The end of a name gives its unit.

    `_rate`: warp instructions in a cycle, on one multiprocessor. `_latency`: cycles until a
    dependent instruction can start. `_bandwidth`, `_flops` and `_per_second`: bytes, operations
    and other things in a second, on the whole GPU.
    """

    name: str
    origin: str  # "calibrated" on that GPU, or from "published" figures and not validated
    source: str  # where the numbers come from, in a sentence
    cc: Capability
    multiprocessors: int
    clock_hz: float
    l1_bytes: int  # on one multiprocessor, with its shared memory
    l2_bytes: int

    issue_rate: float  # instructions of all kinds together
    integer_rate: float  # logic, shifts, comparisons and selections
    integer_multiply_rate: float
    float16_rate: float  # each works on a pair
    float32_rate: float
    float64_rate: float
    conversion_rate: float  # between float32 and int32
    conversion64_rate: float  # to or from a 64-bit type
    special_rate: float  # the approximate exp2, log2, sine, reciprocal and root
    shuffle_rate: float

    integer_latency: float
    float32_latency: float
    float64_latency: float
    conversion_latency: float
    special_latency: float
    shuffle_latency: float
    branch_latency: float  # what one more turn of a loop adds: count, compare and jump

    barrier_rate: float
    barrier_latency: float  # in a block of 256 threads

    shared_rate: float  # loads without a bank conflict, which is wavefronts
    shared_latency: float
    l1_rate: float  # loads that hit one 128-byte line
    l1_lines_per_cycle: float  # when each lane hits a line of its own, in a bank of its own
    l1_latency: float

    l2_usable_bytes: int  # the most that all multiprocessors can read again at nearly L2 speed
    l2_read_bandwidth: float
    l2_write_bandwidth: float
    l2_bytes_per_cycle: float  # what one multiprocessor can draw
    l2_scattered_reads_per_second: float  # of one sector in each line
    l2_scattered_writes_per_second: float  # of four bytes in each line
    l2_latency: float

    dram_read_bandwidth: float
    dram_write_bandwidth: float
    dram_copy_bandwidth: float  # bytes read plus bytes written
    dram_scattered_reads_per_second: float
    dram_scattered_writes_per_second: float
    dram_latency: float

    # Additions to global memory that is in L2, counted by lane.
    same_address_float_atomics_per_second: float
    same_address_integer_atomics_per_second: float
    same_line_atomics_per_second: float  # whole warps, each on the same 32 neighbours
    coalesced_atomics_per_second: float
    scattered_atomics_per_second: float
    atomic_latency: float  # if the old value is used
    # Additions to shared memory: each lane in a bank of its own, or all at one address.
    shared_integer_atomic_rate: float
    shared_float_atomic_rate: float
    same_address_shared_integer_atomic_rate: float
    same_address_shared_float_atomic_rate: float

    # Tensor cores, on random data. Zero where the GPU lacks the instruction.
    mma_float16_flops: float
    mma_bfloat16_flops: float
    mma_tf32_flops: float
    mma_float64_flops: float
    wgmma_flops: float  # of either 16-bit type
    mma_latency: float

    blocks_per_second: float  # how fast small blocks can be started
    warp_start_rate: float  # the same for the warps of large blocks
    block_latency: float  # from one empty block to the next that needs its place
    launch_seconds: float  # an empty launch, between two events
    next_launch_seconds: float  # each further one

    @property
    def validated(self) -> bool:
        return self.origin == "calibrated"

    def __str__(self) -> str:
        return self.name if self.validated else f"{self.name} (published figures, not validated)"

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {"format": FORMAT, "version": VERSION, **asdict(self)}
        rows = ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in content.items())
        storage.write_atomically(Path(path), f"{{\n{rows}\n}}\n".encode())


GpuLike: TypeAlias = str | os.PathLike[str] | GpuProfile


def load(gpu: GpuLike = "H100") -> GpuProfile:
    """The profile that `gpu=` stands for: one of NAMES, or a file from `kernel-lab calibrate`."""
    if isinstance(gpu, GpuProfile):
        return gpu
    if isinstance(gpu, str):
        if name := known_as(gpu):
            return _named(name)
        if Path(gpu).suffix.lower() == ".json" or os.path.isfile(gpu):
            return _read(Path(gpu))
    elif isinstance(gpu, os.PathLike):
        return _read(Path(gpu))
    raise ProfileError(
        f"unknown GPU {gpu!r}; choose from {', '.join(NAMES)}, or give the path of a profile "
        "that `kernel-lab calibrate` saved"
    )


def known_as(name: str) -> str | None:
    """The one of NAMES that a person or a driver means."""
    return next((known for known in NAMES if is_same(known, name)), None)


def is_same(name: str, other: str) -> bool:
    return _plain(name) == _plain(other)


def _plain(name: str) -> str:
    """Drivers add words to these names. Any other word, such as PCIe, means another card."""
    name = re.sub(r"nvidia|geforce|tesla|rtx|[\s_-]", "", name.lower())
    return name.removesuffix("80gbhbm3").removesuffix("sxm440gb")


@cache
def _named(name: str) -> GpuProfile:
    if name in PUBLISHED:
        h100 = _named("H100")
        return replace(h100, name=name, origin="published", **scaled(name, asdict(h100)))
    return replace(_read(SHIPPED / f"{name}.json"), name=name)


def _read(path: Path) -> GpuProfile:
    try:
        content = json.loads(path.expanduser().read_bytes())
    except OSError as error:
        raise ProfileError(f"cannot read the GPU profile {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ProfileError(f"{path} is damaged: it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise ProfileError(f"{path} is not a GPU profile; `kernel-lab calibrate` makes one")
    if type(version := content.pop("version", None)) not in (int, float):
        raise ProfileError(f"{path} is damaged: `version` must be a number, not {version!r}")
    if version != VERSION:
        found = f"format version {version!r}, and this lab reads version {VERSION}"
        raise ProfileError(f"{path} has {found}; upgrade the lab, or calibrate again")
    try:
        return checked(content)
    except ValueError as error:
        raise ProfileError(f"{path} is damaged: {error}") from None


def checked(properties: dict[str, Any]) -> GpuProfile:
    """A profile, if every property is there and is possible."""
    kinds = {field.name: field.type for field in fields(GpuProfile)}
    if unknown := [name for name in properties if name not in kinds]:
        raise ValueError(f"no GPU has a property `{unknown[0]}`")
    if missing := [name for name in kinds if name not in properties]:
        raise ValueError(f"`{missing[0]}` is missing")
    return GpuProfile(
        **{name: _value(name, kinds[name], value) for name, value in properties.items()}
    )


def _value(name: str, kind: Any, value: Any) -> Any:
    if name == "cc":
        hardware.architecture(value)
        return hardware.capability(value)
    if name == "origin" and value not in ("calibrated", "published"):
        raise ValueError(f"`origin` must be 'calibrated' or 'published', not {value!r}")
    if kind is str:
        if not isinstance(value, str):
            raise ValueError(f"`{name}` must be text, not {value!r}")
        return value
    is_number = type(value) in (int, float) and 0 <= value < 1e30
    if not is_number or (value == 0 and name not in _MAY_BE_ABSENT):
        raise ValueError(f"`{name}` must be a positive number, not {value!r}")
    if kind is int and value != math.floor(value):
        raise ValueError(f"`{name}` must be a whole number, not {value!r}")
    return kind(value)
