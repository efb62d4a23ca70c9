"""Every rung beside its peers, from recorded times; and occupancy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lab import recordings
from lab.base import hardware
from lab.base.choices import check_choice
from lab.base.hardware import Occupancy
from lab.experiments.guests import Guest, admit, profile_for, shape_at
from lab.experiments.speed import Progress
from lab.experiments.times import shape_text
from lab.operations import inputs, tasks
from lab.operations.backends import Simulator
from lab.operations.call import Call
from lab.operations.tasks import LADDERS
from lab.operations.trial import Trial
from lab.prediction.gpus import GpuLike
from lab.recordings import Entry, Recording

VIEWS = ("rungs", "sizes", "tiles", "roofline")


@dataclass(frozen=True, repr=False)
class Ladder:
    recording: Recording
    op: str
    dtype: str
    size: int
    view: str
    intensity: dict[str, float] = field(default_factory=dict)
    mine: dict[str, Guest] = field(default_factory=dict)

    @property
    def unit(self) -> str:
        if self.op != "matmul":
            return "GB/s"
        return "TOP/s" if "int" in self.dtype else "TFLOP/s"

    @property
    def title(self) -> str:
        size = shape_text(shape_at(self.op, self.size))
        where = "" if self.view == "sizes" else f" of {size}"
        return f"{self.dtype} {self.op}{where}, recorded on {self.recording.gpu}"

    @staticmethod
    def rate(entry: Entry) -> float:
        """In TFLOP/s for matmul, otherwise in GB/s of operands and results."""
        return _work(entry.op, entry.dtype, entry.shape) / entry.timing.median

    def my_rates(self, size: int | None = None) -> dict[str, float]:
        """The predicted rates of the user's own kernels."""
        size = size or self.size
        work = _work(self.op, self.dtype, shape_at(self.op, size))
        return {name: work / g.seconds[size] for name, g in self.mine.items() if size in g.seconds}

    def entries(self, size: int | None = None) -> list[Entry]:
        shape = shape_at(self.op, size or self.size)
        return self.recording.select(op=self.op, dtype=self.dtype, shape=shape)

    def fastest(self, size: int | None = None) -> dict[str, Entry]:
        """Each kernel's best entry: the rungs in the ladder's order, then `auto`, then peers."""
        order = {name: step for step, name in enumerate([*LADDERS[self.op].rungs, "auto"])}
        entries = sorted(
            self.entries(size), key=lambda e: (order.get(e.kernel, len(order)), -e.timing.median)
        )
        return {entry.kernel: entry for entry in entries}

    @property
    def rungs(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.fastest().items() if not entry.is_peer}

    @property
    def peers(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.fastest().items() if entry.is_peer}

    @property
    def sizes(self) -> list[int]:
        return recorded_sizes(self.recording, self.op, self.dtype)

    @property
    def compute_roof(self) -> float:
        return max(map(self.rate, self.recording.select(op=self.op, dtype=self.dtype)))

    @property
    def memory_roof(self) -> float | None:
        """The best GB/s of any recorded sum."""
        return max(map(self.rate, self.recording.select(op="sum")), default=None)

    def __repr__(self) -> str:
        return f"<ladder: {self.title}>"


def _work(op: str, dtype: str, shape: tuple[int, ...]) -> float:
    task = tasks.named(op, dtype, shape)
    return 2 * task.terms / 1e12 if op == "matmul" else task.nbytes / 1e9


def recorded_sizes(recording: Recording, op: str, dtype: str) -> list[int]:
    """Those at which a rung was timed. A size with only `auto` and peers makes no ladder."""
    entries = [e for e in recording.select(op=op, dtype=dtype) if e.kernel in LADDERS[op].rungs]
    return sorted(
        {e.shape[-1] for e in entries if e.shape and e.shape == shape_at(op, e.shape[-1])}
    )


def ladder(
    *,
    op: str = "matmul",
    dtype: str = "float32",
    size: int | None = None,
    view: str = "rungs",
    recording: Recording | None = None,
    mine: Mapping[str, Callable[[int], Any]] | None = None,
    gpu: GpuLike | None = None,
    progress: Progress = None,
) -> Ladder:
    """Recorded times at one size, by default the largest.

    `mine` adds kernels of your own by label, each as a function from a size to (kernel, grid,
    block). They are predicted for the recording's GPU; if the lab lacks its profile, give `gpu`.
    """
    if not isinstance(mine := mine or {}, Mapping) or not all(map(callable, mine.values())):
        raise TypeError('mine must look like {"label": lambda size: (kernel, grid, block)}')
    check_choice("operation", op, LADDERS)
    check_choice("view", view, VIEWS)
    recording = recording or recordings.load()
    if not (sizes := recorded_sizes(recording, op, dtype)):
        known = ", ".join(dict.fromkeys(entry.dtype for entry in recording.select(op=op)))
        raise ValueError(f"{op} of {dtype} is not recorded; recorded dtypes: {known or 'none'}")
    if size is not None and size not in sizes:
        known = ", ".join(map(str, sizes))
        raise ValueError(f"{op} is not recorded at size {size}; choose from {known}")
    found = Ladder(recording, op, dtype, size or sizes[-1], view)
    if view == "roofline":
        if op != "matmul":
            raise ValueError(f"the roofline is for matmul: every rung of {op} moves the same bytes")
        counted = [name for name in found.rungs if name in LADDERS[op].rungs]
        for done, name in enumerate(counted):
            if progress:
                progress(done / len(counted))
            found.intensity[name] = _intensity(dtype, name, **found.rungs[name].tuning)
    for done, (label, launch_at) in enumerate(mine.items()):
        if progress:
            progress(done / len(mine))
        wanted = sizes if view == "sizes" else [found.size]
        profile = profile_for(recording.gpu, gpu)
        found.mine[str(label)] = admit(launch_at, op, dtype, wanted, profile)
    return found


@cache
def _intensity(dtype: str, kernel: str, **tuning: Any) -> float:
    """Flops for each byte loaded, with whole tiles and a long k.

    The difference between two short k leaves out what a pipeline fetches past the end.
    """
    m, n = _whole_tiles(dtype, kernel, tuning)
    if "split" in tuning:
        tuning["split"] = 1  # splitting k shares the same loads between more blocks

    def load(k: int) -> tuple[int, Any]:
        task = tasks.named("matmul", dtype, (1, m, k, n))
        simulator = Simulator(count=True, progress=lambda _: None)
        _, choice = Trial(task, task.inputs("ones"), simulator).run(kernel, tuning)
        return simulator.reports[-1].counters.global_load_bytes, choice

    short, choice = load(8)  # k is padded to a whole step of the rung
    step = max(8, choice.launches[0].k_step)
    return 2 * m * n * step / (load(2 * step)[0] - short)


def _whole_tiles(dtype: str, kernel: str, tuning: dict[str, Any]) -> tuple[int, int]:
    """The rung's tile, or if it has no such parameter, a square that its blocks fill."""
    if "tile" in tuning:
        sides = str(tuning["tile"]).split("x")
        return int(sides[0]), int(sides[-1])
    large = tasks.named("matmul", dtype, (1, 1024, 1024, 1024))
    plan = large.ladder.rungs[kernel].plan(large.problem(kernel, **Call("sim").target), **tuning)
    side = max(16, 1024 // min((n for n in plan.grid if n > 1), default=1))
    return side, side


@dataclass(frozen=True)
class OccupancySweep:
    """Occupancy as one resource varies and the other two stay as chosen."""

    threads: int
    shared_kib: int
    registers: int
    chosen: Occupancy
    by_threads: dict[int, Occupancy] = field(repr=False)
    by_shared_kib: dict[int, Occupancy] = field(repr=False)
    by_registers: dict[int, Occupancy] = field(repr=False)


def occupancy(
    *, threads: int = 256, shared_kib: int = 0, registers: int = 32, cc: Any = "sm_90"
) -> OccupancySweep:
    inputs.check_whole(0, threads=threads, shared_kib=shared_kib, registers=registers)

    def fit(threads: int = threads, kib: int = shared_kib, registers: int = registers) -> Occupancy:
        return hardware.occupancy(threads, 1024 * kib, registers, cc)

    most_kib = hardware.architecture(cc).shared_bytes_per_block // 1024
    whole_warps = range(32, hardware.MAX_THREADS_PER_BLOCK + 1, 32)
    return OccupancySweep(
        threads,
        shared_kib,
        registers,
        fit(),
        {n: fit(threads=n) for n in sorted({threads, *whole_warps})},
        {n: fit(kib=n) for n in range(most_kib + 1)},
        {n: fit(registers=n) for n in range(1, hardware.MAX_REGISTERS_PER_THREAD + 1)},
    )
