"""Measures a GPU's profile with the microbenchmarks."""

from collections.abc import Callable, Iterator
from datetime import date
from math import ceil, gcd, prod
from typing import Any, TypeAlias

import numpy as np

from lab import intrinsics as ptx
from lab._numba import cuda
from lab.base import dtypes as dt
from lab.base import hardware
from lab.base.hardware import WARP_SIZE
from lab.base.views import View
from lab.gpu import driver, launcher, status
from lab.gpu.timing import time_on_gpu
from lab.prediction import gpus
from lab.prediction import microbenchmarks as kernels
from lab.prediction.microbenchmarks import ACCESSES, HOPS, PRODUCTS, STEPS

Readings: TypeAlias = Iterator[tuple[str, float]]

_BLOCK = 256
_CHAINS = 8
_LONG_ENOUGH = 5e-4  # seconds, a thousand times what an event can resolve
_LINE_WORDS = 32
_THREAD_BYTES = 16 * ACCESSES  # in a turn of a stream


def calibrate(progress: Callable[[str, float], None] = lambda name, value: None) -> gpus.GpuProfile:
    """Measure the current GPU, which nothing else should be using."""
    if reason := status.missing():
        raise driver.GpuError(f"calibration needs a GPU, and {reason}")
    bench, device = _Bench(), driver.device()
    properties: dict[str, Any] = {
        "name": device.name.removeprefix("NVIDIA "),
        "origin": "calibrated",
        "source": f"Microbenchmarks on one {device.name} "
        f"({hardware.sm_name(device.cc)}), {date.today()}.",
        "cc": device.cc,
        "multiprocessors": device.multiprocessors,
        "clock_hz": bench.clock,
        # The driver tells only of shared memory, which may take all but the last 32 KiB or less.
        "l1_bytes": hardware.round_up(bench.shared_bytes + 1, 32 * 1024),
        "l2_bytes": device.l2_bytes,
    }
    for part in (_arithmetic, _chases, _streams, _scatters, _atomics, _tensor_cores, _launches):
        for name, value in part(bench):
            properties[name] = value if isinstance(value, int) else float(f"{value:.4g}")
            progress(name, properties[name])
    try:
        return gpus.checked(properties)
    except ValueError as error:
        raise driver.GpuError(f"calibration failed: {error}. Is the GPU in use?") from None


class _Bench:
    """The GPU's sizes, and a stopwatch. Cycles are those of the top clock, even if it throttles."""

    def __init__(self) -> None:
        found = cuda.get_current_device()
        self.cc, self.l2_bytes = driver.device().cc, driver.device().l2_bytes
        self.multiprocessors = driver.device().multiprocessors
        self.clock = found.CLOCK_RATE * 1e3
        self.resident_threads = found.MAX_THREADS_PER_MULTIPROCESSOR
        self.shared_bytes = found.MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        self.shared_bytes_per_block = found.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.threads = self.multiprocessors * self.resident_threads
        self.full = self.threads // _BLOCK, _BLOCK  # a grid and a block that just fill the GPU
        self.in_l2 = self.l2_bytes // 4
        self.beyond_l2 = max(16 * self.l2_bytes, 2**28)

    def array(self, dtype: Any, *shape: int) -> View:
        nbytes = prod(shape) * np.dtype(dtype).itemsize
        view = View.dense(driver.allocate(nbytes), np.dtype(dtype), shape)
        driver.fill(view.address, nbytes, 0x3C)  # a small, ordinary float
        return view

    def upload(self, array: np.ndarray) -> View:
        return View.dense(driver.upload(array), array.dtype, array.shape)

    def seconds(self, work: Callable[[], Any], cache: str = "hot") -> float:
        return time_on_gpu(work, cache, repeats=7).median

    def queue(self, kernel: Any, grid: int, block: int, *args: Any, shared_bytes: int = 0) -> None:
        launcher.compiled_for(kernel, args).launch((grid,), (block,), shared_bytes, args)

    def each(self, work: Callable[[int], Any], cache: str = "hot") -> float:
        """The seconds that `work(n)` adds for each further n, so that fixed costs cancel."""
        n = 1
        while (once := self.seconds(lambda: work(n), cache)) < _LONG_ENOUGH and n < 2**23:  # noqa: B023
            n = ceil(n * min(1.1 * _LONG_ENOUGH / once, 16))
        if (twice := self.seconds(lambda: work(2 * n), cache)) <= once:
            raise driver.GpuError(
                "calibration failed: more work took less time. Is the GPU in use?"
            )
        return (twice - once) / n

    def turn(self, kernel: Any, grid: int, block: int, *args: Any, cache: str = "hot") -> float:
        return self.each(lambda turns: self.queue(kernel, grid, block, *args, turns), cache)

    def rate(self, instructions: int, seconds: float) -> float:
        """If every resident warp runs so many instructions in that time."""
        return instructions * self.resident_threads / WARP_SIZE / (seconds * self.clock)


def _arithmetic(bench: _Bench) -> Readings:
    timed_alone = ("integer", "float32", "float64", "conversion", "special", "shuffle", "barrier")
    for name, (_, dtype, instructions) in kernels.ARITHMETIC.items():
        args = bench.array(dtype, 64), bench.array(dtype, bench.threads, _CHAINS)
        seconds = bench.turn(kernels.make_arithmetic(name, _CHAINS), *bench.full, *args)
        yield f"{name}_rate", bench.rate(STEPS * instructions, seconds)
        if name in timed_alone:
            block = _BLOCK if name == "barrier" else WARP_SIZE
            seconds = bench.turn(kernels.make_arithmetic(name, 1), 1, block, *args)
            yield f"{name}_latency", seconds * bench.clock / (STEPS * instructions)
    counted = bench.array(np.float32, WARP_SIZE), np.float32(1)
    yield "branch_latency", bench.turn(kernels.count, 1, WARP_SIZE, *counted) * bench.clock


def ring(lines: int) -> np.ndarray:
    """Links that lead through the first word of every line, in a random order."""
    order = np.random.default_rng(0).permutation(lines) * _LINE_WORDS
    links = np.zeros(lines * _LINE_WORDS, np.uint32)
    links[order] = np.roll(order, 1)
    return links


def _chases(bench: _Bench) -> Readings:
    """A latency here includes the one instruction that turns an index into an address."""
    out, zero = bench.array(np.uint32, bench.threads, _CHAINS), np.uint32(0)
    staying, far = bench.upload(np.arange(2**14, dtype=np.uint32)), bench.upload(ring(2**18))

    def rate(where: str, spacing: int) -> float:
        chase = kernels.make_chase(where, _CHAINS)
        return bench.rate(HOPS, bench.turn(chase, *bench.full, staying, spacing, zero, out))

    def latency(where: str, links: View, cache: str = "hot") -> float:
        chase = kernels.make_chase(where, 1)
        return bench.turn(chase, 1, 1, links, 1, zero, out, cache=cache) * bench.clock / HOPS

    yield "shared_rate", rate("shared", 1)
    yield "shared_latency", latency("shared", staying)
    yield "l1_rate", rate("global", 1)
    yield "l1_lines_per_cycle", rate("global", _LINE_WORDS + 1) * WARP_SIZE
    yield "l1_latency", latency("global", staying)
    # A launch starts with an empty L1, and never comes round the ring.
    yield "l2_latency", latency("global", far)
    yield "dram_latency", latency("global", far, "cold")
    yield "atomic_latency", latency("atomic", far)


def _streams(bench: _Bench) -> Readings:
    out = bench.array(np.float32, 1)

    def arguments(nbytes: int, block: int, copies: bool = False) -> tuple[Any, ...]:
        chunks = nbytes // (block * _THREAD_BYTES)
        while gcd(chunks, bench.full[0]) > 1:  # or a multiprocessor might meet its own again, in L1
            chunks -= 1
        source = bench.array(np.float32, chunks * block * _THREAD_BYTES // 4)
        target = bench.array(np.float32, source.size) if copies else source
        return source, target, np.uint32(chunks), out

    def bandwidth(nbytes: int, reads: bool, writes: bool) -> float:
        # Blocks start in order. In a loop, slow warps would ride in the cache behind fast ones.
        kernel, args = kernels.make_stream(reads, writes), arguments(nbytes, _BLOCK, reads & writes)
        seconds = bench.each(lambda n: bench.queue(kernel, n * bench.full[0], _BLOCK, *args, 1))
        return bench.threads * _THREAD_BYTES * (reads + writes) / seconds

    alone = bench.turn(kernels.make_stream(True, False), 1, 1024, *arguments(bench.in_l2, 1024))
    yield "l2_bytes_per_cycle", 1024 * _THREAD_BYTES / (alone * bench.clock)
    yield "l2_read_bandwidth", (cached := bandwidth(bench.in_l2, True, False))
    yield "l2_write_bandwidth", bandwidth(bench.in_l2, False, True)
    yield "dram_read_bandwidth", (uncached := bandwidth(bench.beyond_l2, True, False))
    yield "dram_write_bandwidth", bandwidth(bench.beyond_l2, False, True)
    yield "dram_copy_bandwidth", bandwidth(bench.beyond_l2 // 2, True, True)
    usable = bench.in_l2
    for nbytes in (bench.l2_bytes * sixteenths // 16 for sixteenths in range(5, 17)):
        if bandwidth(nbytes, True, False) < cached - (cached - uncached) / 4:
            break
        usable = nbytes
    yield "l2_usable_bytes", usable


def _scatters(bench: _Bench) -> Readings:
    out = bench.array(np.float32, bench.threads)
    near, far = (bench.array(np.float32, n // 4) for n in (bench.in_l2, bench.beyond_l2))
    for name, action, words in (
        ("l2_scattered_reads", "read", near),
        ("l2_scattered_writes", "write", near),
        ("dram_scattered_reads", "read", far),
        ("dram_scattered_writes", "write", far),
        ("scattered_atomics", "add", near),
    ):
        seconds = bench.turn(kernels.make_scatter(action), *bench.full, words, out)
        yield f"{name}_per_second", bench.threads * ACCESSES / seconds


def _atomics(bench: _Bench) -> Readings:
    for name, dtype, mask in (
        ("same_address_float", np.float32, 0),
        ("same_address_integer", np.int32, 0),
        ("same_line", np.float32, _LINE_WORDS - 1),
        ("coalesced", np.float32, -1),
    ):
        grid = bench.full[0] if mask == -1 else bench.multiprocessors  # one address is slow
        args = bench.array(dtype, bench.threads), mask, dtype(1)
        seconds = bench.turn(kernels.global_atomics, grid, _BLOCK, *args)
        yield f"{name}_atomics_per_second", grid * _BLOCK * ACCESSES / seconds
    for kind, dtype in (("integer", np.int32), ("float", np.float32)):
        for prefix, mask in (("", -1), ("same_address_", -WARP_SIZE)):  # one for each warp
            args = bench.array(dtype, bench.threads), mask, dtype(1)
            seconds = bench.turn(kernels.make_shared_atomics(dtype), *bench.full, *args)
            yield f"{prefix}shared_{kind}_atomic_rate", bench.rate(ACCESSES, seconds)


def _tensor_cores(bench: _Bench) -> Readings:
    noise = np.random.default_rng(0).standard_normal(kernels.WGMMA_ELEMENTS)
    # The instruction, its k and its registers of a, and the first GPU that has it.
    half = (ptx.mma_float16, 16, 4) if bench.cc >= (8, 0) else (ptx.mma_float16_k8, 8, 2)
    for name, dtype, (product, k, a_count), least_cc in (
        ("float16", dt.FLOAT16, half, (7, 5)),
        ("bfloat16", dt.BFLOAT16, (ptx.mma_bfloat16, 16, 4), (8, 0)),
        ("tf32", dt.FLOAT32, (ptx.mma_tf32, 8, 4), (8, 0)),
        ("float64", dt.FLOAT64, (ptx.mma_float64, 8, 4), (9, 0)),
    ):
        if bench.cc < least_cc:
            yield f"mma_{name}_flops", 0.0
            continue
        registers = noise.astype(dtype).view(np.uint32 if dtype.itemsize == 2 else dtype)
        total: Any = dt.register_type(dtype).type
        operands = bench.upload(registers[: WARP_SIZE * 8].reshape(WARP_SIZE, 8))
        args = operands, bench.array(total, bench.threads, 16)
        seconds = bench.turn(kernels.make_mma(product, a_count, total, 4), *bench.full, *args)
        yield f"mma_{name}_flops", bench.threads / WARP_SIZE * PRODUCTS * 2 * 16 * 8 * k / seconds
        if name == "float16":
            seconds = bench.turn(kernels.make_mma(product, a_count, total, 1), 1, WARP_SIZE, *args)
            yield "mma_latency", seconds * bench.clock / PRODUCTS
    flops = 0.0
    if bench.cc == (9, 0):
        operands = bench.upload(noise.astype(np.float16).view(np.uint16))
        args = operands, bench.array(np.float32, bench.threads)
        seconds = bench.turn(kernels.wgmma, bench.multiprocessors, 256, *args)
        flops = bench.multiprocessors * 2 * (2 * 64 * 64 * 256) / seconds
    yield "wgmma_flops", flops


def _launches(bench: _Bench) -> Readings:
    def each_round(block: int, shared_bytes: int = 0) -> float:
        """The seconds for one more block on every multiprocessor."""
        return bench.each(
            lambda n: bench.queue(
                kernels.nothing, n * bench.multiprocessors, block, shared_bytes=shared_bytes
            )
        )

    def launch(times: int) -> float:
        def work() -> None:
            for _ in range(times):
                bench.queue(kernels.nothing, 1, WARP_SIZE)

        return bench.seconds(work, "cold")

    yield "blocks_per_second", bench.multiprocessors / each_round(WARP_SIZE)
    yield "warp_start_rate", 1024 / WARP_SIZE / (each_round(1024) * bench.clock)
    yield "block_latency", each_round(WARP_SIZE, bench.shared_bytes_per_block) * bench.clock
    yield "launch_seconds", (one := launch(1))
    yield "next_launch_seconds", (launch(9) - one) / 8
