"""The ladder, the roofline and occupancy."""

from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.figure import Figure

from lab import experiments, plots, recordings
from lab.base import hardware
from lab.base.mistakes import briefly
from lab.experiments import Ladder, OccupancySweep
from lab.experiments.ladders import VIEWS, recorded_sizes
from lab.operations.tasks import LADDERS
from lab.prediction.gpus import GpuLike
from lab.recordings import Recording
from lab.widgets import markup
from lab.widgets.controls import Menu, Sizes, slider
from lab.widgets.markup import Page
from lab.widgets.panel import Panel

_ROOFLINE_NOTE = (
    "The roofs are the best rates in the recording. A rung above the memory roof is being "
    "served by caches: most of the bytes that it loads never come from DRAM."
)


class LadderPanel(Panel):
    def __init__(self, recording: Recording, own: dict[str, Any], **first: Any) -> None:
        self._recording = recording
        self._own = {first["op"]: own}  # the user's kernels do one operation
        dtypes = dict.fromkeys(["float32", *(entry.dtype for entry in recording.entries)])
        widgets = {
            "op": Menu("op", LADDERS, "matmul"),
            "dtype": Menu("dtype", dtypes, "float32"),
            "size": Menu("size", [None], None),
            "view": Menu("view", VIEWS, "rungs"),
        }
        super().__init__("ladder", widgets, **first)

    def adapt(self) -> None:
        op, dtype, size, view = self.controls.values()
        missing = [d for d in dtype.options if not recorded_sizes(self._recording, op.value, d)]
        dtype.refuse(dict.fromkeys(missing, f"not recorded for {op.value}"))
        sizes = recorded_sizes(self._recording, op.value, dtype.value)
        labels = ["largest", *(f"{n:,}" for n in sizes)]
        size.offer([None, *sizes], size.value if size.value in sizes else None, labels)
        view.refuse({"roofline": None if op.value == "matmul" else "for matmul only"})

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Ladder:
        own = self._own.get(values["op"], {})
        return experiments.ladder(recording=self._recording, progress=progress, **own, **values)

    def plot(self, data: Ladder) -> Figure:
        return plots.ladder_chart(data)

    def page(self, data: Ladder) -> Page:
        rungs, recording = LADDERS[data.op].rungs, data.recording
        ideas = [f"{name}: {rungs[name].idea}" for name in data.rungs if name in rungs]
        method = [f"Recorded on {recording.date}. {recording.method}"]
        parts = [
            self.chart(data),
            *(markup.note(f"{name}: {guest.note}.") for name, guest in data.mine.items()),
            markup.note(_ROOFLINE_NOTE) if data.view == "roofline" else "",
            markup.note("Slow rungs and settings are recorded only at the smaller sizes."),
            markup.folded("ideas", "The rungs", "".join(map(markup.note, ideas))),
            markup.folded("method", "How it was measured", "".join(map(markup.note, method))),
        ]
        return Page("".join(parts))


class OccupancyPanel(Panel):
    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> OccupancySweep:
        return experiments.occupancy(**values)

    def plot(self, data: OccupancySweep) -> Figure:
        return plots.occupancy_chart(data)


@briefly
def ladder(
    *,
    op: str = "matmul",
    dtype: str = "float32",
    size: int | None = None,
    view: str = "rungs",
    recording: Recording | None = None,
    mine: Mapping[str, Callable[[int], Any]] | None = None,
    gpu: GpuLike | None = None,
) -> Panel:
    """Every rung beside its peers, from recorded times; and the kernels in `mine`, predicted."""
    recording, own = recording or recordings.load(), {"mine": mine, "gpu": gpu}
    return LadderPanel(recording, own, op=op, dtype=dtype, size=size, view=view)


def roofline(
    *,
    dtype: str = "float32",
    size: int | None = None,
    recording: Recording | None = None,
    mine: Mapping[str, Callable[[int], Any]] | None = None,
    gpu: GpuLike | None = None,
) -> Panel:
    """The matmul rungs under the GPU's roofs."""
    return ladder(dtype=dtype, size=size, view="roofline", recording=recording, mine=mine, gpu=gpu)


@briefly
def occupancy(
    *, threads: int = 256, shared_kib: int = 0, registers: int = 32, cc: Any = "sm_90"
) -> Panel:
    """How much of a multiprocessor a kernel can fill."""
    most_kib = max(a.shared_bytes_per_block for a in hardware.ARCHITECTURES.values()) // 1024
    most_threads = hardware.MAX_THREADS_PER_BLOCK
    names = map(hardware.sm_name, hardware.ARCHITECTURES)
    widgets = {
        "threads": Sizes("threads", range(32, most_threads + 1, 32), threads, most_threads),
        "shared_kib": slider("shared KiB", range(most_kib + 1), shared_kib),
        "registers": slider(
            "registers", range(1, hardware.MAX_REGISTERS_PER_THREAD + 1), registers
        ),
        "cc": Menu("GPU", names, hardware.sm_name(hardware.capability(cc))),
    }
    return OccupancyPanel("occupancy", widgets)
