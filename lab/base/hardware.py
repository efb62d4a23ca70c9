"""Limits per compute capability, from the CUDA programming guide, and the occupancy they allow."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Capability: TypeAlias = tuple[int, int]

WARP_SIZE = 32
SECTOR_BYTES, LINE_BYTES = 32, 128  # of the caches
MAX_THREADS_PER_BLOCK = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED = 48 * 1024
MAX_CONSTANT = 64 * 1024
MAX_LOCAL = 512 * 1024
REGISTERS = 65536
MAX_REGISTERS_PER_THREAD = 255


@dataclass(frozen=True)
class Architecture:
    """What one multiprocessor holds, and how many of them a typical card has."""

    threads: int
    blocks: int
    shared_bytes: int
    reserved_shared_bytes: int  # taken by the system for each block
    multiprocessors: int

    @property
    def shared_bytes_per_block(self) -> int:
        return self.shared_bytes - self.reserved_shared_bytes


ARCHITECTURES: dict[Capability, Architecture] = {
    (7, 5): Architecture(1024, 16, 64 * 1024, 0, 40),  # T4
    (8, 0): Architecture(2048, 32, 164 * 1024, 1024, 108),  # A100
    (8, 6): Architecture(1536, 16, 100 * 1024, 1024, 82),  # RTX 3090
    (8, 7): Architecture(1536, 16, 164 * 1024, 1024, 16),  # Jetson AGX Orin
    (8, 9): Architecture(1536, 24, 100 * 1024, 1024, 128),  # RTX 4090
    (9, 0): Architecture(2048, 32, 228 * 1024, 1024, 132),  # H100
    (10, 0): Architecture(2048, 32, 228 * 1024, 1024, 148),  # B200
    (10, 3): Architecture(2048, 32, 228 * 1024, 1024, 148),  # B300
    (11, 0): Architecture(1536, 24, 228 * 1024, 1024, 20),  # Jetson Thor
    (12, 0): Architecture(1536, 24, 100 * 1024, 1024, 170),  # RTX 5090
    (12, 1): Architecture(1536, 24, 100 * 1024, 1024, 48),  # DGX Spark
}
# For any other: the least that a multiprocessor has held since sm_80.
_UNLISTED = Architecture(1024, 16, 100 * 1024, 1024, 128)
LEAST_CAPABILITY: Capability = (7, 5)
DEFAULT_CAPABILITY: Capability = (9, 0)


def capability(cc: Capability | str) -> Capability:
    """Read (8, 0) or "sm_80"."""
    if isinstance(cc, str) and (match := re.fullmatch(r"sm_(\d+)(\d)", cc)):
        return int(match[1]), int(match[2])
    if isinstance(cc, tuple | list) and len(cc) == 2 and all(isinstance(n, int) for n in cc):
        return cc[0], cc[1]
    raise ValueError(f"a compute capability looks like (8, 0) or 'sm_80', not {cc!r}")


def sm_name(cc: Capability) -> str:
    return f"sm_{cc[0]}{cc[1]}"


def architecture(cc: Capability | str) -> Architecture:
    major, minor = capability(cc)
    if (known := ARCHITECTURES.get((major, minor))) is None and (major < 8 or not 0 <= minor <= 9):
        choices = ", ".join(map(str, ARCHITECTURES))
        raise ValueError(f"unknown compute capability {cc!r}; choose from {choices} or a newer one")
    return known or _UNLISTED


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def round_up_to_power_of_two(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


@dataclass(frozen=True)
class Occupancy:
    """How much of one multiprocessor a kernel can fill, and what stops it filling more."""

    blocks: int
    warps: int
    fraction: float
    limited_by: str
    registers: int | None = field(default=None, compare=False)
    # "compiled" by a GPU's compiler, "estimated", "given" by the caller, or "not counted".
    registers_from: str = field(default="not counted", compare=False)


def occupancy(
    threads: int,
    shared_bytes: int = 0,
    registers: int | None = None,
    cc: Capability | str = DEFAULT_CAPABILITY,
) -> Occupancy:
    """Theoretical occupancy for blocks of `threads`. Registers count only if they are given."""
    limits = architecture(cc)
    if not 1 <= threads <= MAX_THREADS_PER_BLOCK:
        raise ValueError(f"a block has 1 to {MAX_THREADS_PER_BLOCK} threads, not {threads}")
    warps = ceil_div(threads, WARP_SIZE)
    fits = {"threads": limits.threads // WARP_SIZE // warps, "blocks": limits.blocks}
    if shared_bytes:
        unit = 128 if capability(cc) >= (8, 0) else 256
        taken = round_up(shared_bytes + limits.reserved_shared_bytes, unit)
        fits["shared memory"] = limits.shared_bytes // taken
    if registers is not None:
        if not 1 <= registers <= MAX_REGISTERS_PER_THREAD:
            raise ValueError(f"a thread has 1 to {MAX_REGISTERS_PER_THREAD} registers")
        # Each quarter of a multiprocessor hands out registers to whole warps, 256 at a time.
        fits["registers"] = REGISTERS // 4 // round_up(registers * WARP_SIZE, 256) * 4 // warps
    limited_by = min(fits, key=fits.__getitem__)
    resident = fits[limited_by] * warps
    fraction, origin = (
        resident * WARP_SIZE / limits.threads,
        "given" if registers else "not counted",
    )
    return Occupancy(fits[limited_by], resident, fraction, limited_by, registers, origin)


def most_threads(launch_bounds: Any) -> int:
    """In a block of a kernel that `cuda.jit` was given these bounds for, or None."""
    bounded = launch_bounds[0] if isinstance(launch_bounds, tuple) else launch_bounds
    return bounded or MAX_THREADS_PER_BLOCK


def most_registers(launch_bounds: Any) -> int:
    """What a thread may have, if the blocks of these bounds are to fit a multiprocessor."""
    blocks = (*launch_bounds, 1)[1] if isinstance(launch_bounds, tuple) else 1
    warps = round_up(ceil_div(most_threads(launch_bounds), WARP_SIZE) * blocks, 4)
    return min(REGISTERS // (warps * WARP_SIZE) // 8 * 8, MAX_REGISTERS_PER_THREAD)


def resident_blocks(threads: int, shared_bytes: int, cc: Capability) -> int:
    """How many such blocks a whole GPU holds at once, if registers do not run out."""
    return occupancy(threads, shared_bytes, cc=cc).blocks * architecture(cc).multiprocessors
