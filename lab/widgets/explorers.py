"""Explorers: change the problem or the kernel, and see the result, its error and its cost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from lab import experiments, plots
from lab.base.mistakes import briefly
from lab.base.reductions import accumulator_dtype
from lab.experiments import Run, runs, times
from lab.experiments.own import OwnKernel
from lab.gpu import status
from lab.kernels.comparison import OPERATORS
from lab.kernels.rung import Family
from lab.operations import backends, inputs, tasks
from lab.operations.call import Call
from lab.operations.reduction import OPERATIONS
from lab.prediction import gpus
from lab.prediction.gpus import GpuLike
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.widgets import controls
from lab.widgets.controls import Menu, Sizes, slider
from lab.widgets.markup import Page, button
from lab.widgets.panel import Panel
from lab.widgets.run_page import run_page
from lab.widgets.time_page import time_page

_SMALL = (1, 2, 3, 4, 8, 15, 16, 17, 24, 31, 32, 33, 48, 60, 64, 65, 96, 101, 128, 192, 255, 256)
_SIDES = (*_SMALL, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 8192)
_LENGTHS = (1, 2, 31, 32, 33, 100, 255, 256, 257, 1000, 4099, *(2**n for n in range(9, 29)))


class Explorer(Panel):
    def __init__(
        self, title: str, experiment: Callable[..., Run], widgets: dict[str, Any], /, **first: Any
    ) -> None:
        self.pinned: Run | None = None
        self._experiment = experiment
        self._extra = {} if "in_full" in widgets else {"in_full": False}  # what has no control
        widgets["backend"].refuse({"gpu": status.missing()})
        self.pin_button = controls.button("Pin this run", self._toggle_pin, "thumb-tack")
        super().__init__(title, widgets, (self.pin_button,), **first)

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Run:
        return self._experiment(progress=progress, **self._extra, **values)

    def move(self, /, **values: Any) -> None:
        """`in_full` lasts until the next change, which might be to a far larger size."""
        self._extra = {name: values.pop(name, False) for name in self._extra}
        super().move(**values)

    def page(self, data: Run) -> Page:
        return run_page(data, self.pinned)

    def follow(self, data: Run, progress: Callable[[float], None]) -> Iterator[str]:
        pinned = self.pinned
        if pinned:
            pinned.speed.settle(progress)
        return (time_page(data, pinned) for _ in data.speed.steps(progress))

    def plot(self, data: Run) -> Figure:
        return plots.run_maps(data)

    def pin(self) -> None:
        """Keep the current run beside the next ones."""
        self._pin(self.data)

    def unpin(self) -> None:
        self._pin(None)

    def _toggle_pin(self) -> None:
        self._pin(None if self.pinned else self._data)  # what is on show, without waiting

    def _pin(self, run: Run | None) -> None:
        self.pinned = run
        self.pin_button.description = "Unpin" if run else "Pin this run"
        self.repaint()


class RungExplorer(Explorer):
    """Offers the rungs that can do the problem, and the chosen rung's parameters."""

    def __init__(
        self,
        title: str,
        experiment: Callable[..., Run],
        task: Callable[..., tasks.Task],
        ladder: Family,
        problem: dict[str, Any],
        kernel: str,
        backend: str,
        gpu: GpuLike | None,
        tuning: dict[str, Any],
    ) -> None:
        self._task, self._problem, self._rungs = task, list(problem), ladder.rungs
        names = dict.fromkeys(name for rung in self._rungs.values() for name in rung.parameters)
        self._tuning = {name: Menu(name, [None], None) for name in names}
        widgets = problem | {
            "backend": Menu("backend", backends.NAMES, backend),
            "gpu": _gpu_menu(gpu),
            "kernel": Menu("kernel", ["auto", *self._rungs], kernel),
        }
        super().__init__(title, experiment, widgets | self._tuning, **tuning)

    def check(self, name: str, value: Any) -> None:
        if name in self._tuning and value is not None and len(self._tuning[name].options) == 1:
            having = ", ".join(n for n, rung in self._rungs.items() if name in rung.parameters)
            raise ValueError(f"kernel {self.values['kernel']!r} has no {name}; try {having}")
        super().check(name, value)

    def explain(self, error: BaseException) -> str:
        """A rung that cannot do the problem is no mistake: offer what would work."""
        menu, kernel = self.controls["kernel"], self.values["kernel"]
        if (reason := menu.reasons.get(kernel)) is None or reason not in str(error):
            return super().explain(error)
        values, offers = self.values, {}
        for name in ("op", "dtype", "accumulate"):
            others = self.controls[name].options if name in values else ()
            offers[name] = [x for x in others if self._suits(kernel, values | {name: x})]
        offers["kernel"] = [name for name in menu.options if name not in menu.reasons]
        rows = (
            f"Change {name} to " + "".join(button(x or "default", **{name: x}) for x in choices)
            for name, choices in offers.items()
            if choices
        )
        return "\n".join([escape(f"The {kernel} kernel {reason}."), *rows])

    def _refusals(self, values: dict[str, Any]) -> dict[str, str | None]:
        """By rung. It is empty if no rung is to blame, and then the run will say what is."""
        try:
            task = self._task(**{name: values[name] for name in self._problem if name != "pattern"})
            target, rungs = Call(values["backend"]).target, self._rungs.items()
            return {name: rung.refusal(task.problem(name, **target)) for name, rung in rungs}
        except (ValueError, RuntimeError):
            return {}

    def _suits(self, kernel: str, values: dict[str, Any]) -> bool:
        return (kernel, None) in self._refusals(values).items()

    def adapt(self) -> None:
        values = self.values
        rung = self._rungs.get(values["kernel"])
        for name, menu in self._tuning.items():
            parameter = rung.parameters.get(name) if rung else None
            options = (None, *(parameter.choices if parameter else ()))
            if options != menu.options:
                menu.offer(options, menu.value if menu.value in options else None)
            menu.layout.display = None if parameter else "none"
        if "accumulate" in values:
            menu = self.controls["accumulate"]
            menu.refuse({name: _cannot_accumulate(values, name) for name in menu.options})
        self.controls["kernel"].refuse(self._refusals(values))


def _cannot_accumulate(values: dict[str, Any], accumulate: str | None) -> str | None:
    try:
        accumulator_dtype(values["op"], inputs.dtype_named(values["dtype"]), accumulate)
    except ValueError as error:
        return str(error).partition(";")[0]
    return None


def _gpu_menu(gpu: GpuLike | None) -> Menu:
    """A profile of the user's own joins the lab's."""
    chosen = gpus.load(gpu or times.default_gpu())
    is_named = chosen.name in gpus.NAMES and chosen == gpus.load(chosen.name)
    options = [*gpus.NAMES, *[chosen] * (not is_named)]
    labels = [*gpus.NAMES, *[f"{chosen.name}, your profile"] * (not is_named)]
    return Menu("gpu", options, chosen.name if is_named else chosen, labels)


@briefly
def matmul_explorer(
    *,
    m: int = 32,
    k: int = 32,
    n: int = 32,
    batch: int = 1,
    dtype: str = "float32",
    pattern: str = "random",
    kernel: str = "tiled",
    backend: str = "auto",
    gpu: GpuLike | None = None,
    **tuning: Any,
) -> Explorer:
    """Multiply m x k by k x n matrices on any rung."""
    sides = {"m": m, "k": k, "n": n}
    problem = {name: Sizes(name, _SIDES, side) for name, side in sides.items()} | {
        "batch": Sizes("batch", range(1, 5), batch),
        "dtype": Menu("dtype", runs.MATMUL_DTYPES, dtype),
        "pattern": Menu("pattern", inputs.PATTERNS, pattern),
    }
    family = experiments.matmul, runs.matmul_task, tasks.LADDERS["matmul"]
    return RungExplorer("matmul explorer", *family, problem, kernel, backend, gpu, tuning)


@briefly
def comparison_explorer(
    *,
    n: int = 1024,
    op: str = "lt",
    dtype: str = "float32",
    pattern: str = "random",
    kernel: str = "scalar",
    backend: str = "auto",
    gpu: GpuLike | None = None,
    **tuning: Any,
) -> Explorer:
    """Compare two vectors on any rung."""
    problem = {
        "n": Sizes("n", _LENGTHS, n),
        "op": Menu("op", OPERATORS, op),
        "dtype": Menu("dtype", inputs.DTYPES, dtype),
        "pattern": Menu("pattern", inputs.PATTERNS, pattern),
    }
    family = experiments.comparison, runs.comparison_task, tasks.LADDERS["lt"]
    return RungExplorer("comparison explorer", *family, problem, kernel, backend, gpu, tuning)


@briefly
def reduction_explorer(
    *,
    n: int = 4096,
    rows: int = 1,
    op: str = "sum",
    dtype: str = "float32",
    accumulate: str | None = None,
    pattern: str = "random",
    kernel: str = "tree",
    backend: str = "auto",
    gpu: GpuLike | None = None,
    **tuning: Any,
) -> Explorer:
    """Reduce each of `rows` rows of `n` elements on any rung."""
    accumulators = [None, *(name for name in inputs.DTYPES if name != "bool")]
    problem = {
        "n": Sizes("n", _LENGTHS, n),
        "rows": Sizes("rows", (1, 2, 3, 4, 8, 16, 32), rows),
        "op": Menu("op", OPERATIONS, op),
        "dtype": Menu("dtype", inputs.DTYPES, dtype),
        "accumulate": Menu("accumulate", accumulators, accumulate),
        "pattern": Menu("pattern", inputs.PATTERNS, pattern),
    }
    family = experiments.reduction, runs.reduction_task, tasks.LADDERS["sum"]
    return RungExplorer("reduction explorer", *family, problem, kernel, backend, gpu, tuning)


@briefly
def kernel_explorer(
    kernel: Any,
    *,
    inputs: Any,
    launch: Any,
    reference: Any,
    parameters: Mapping[str, Sequence[Any]] | None = None,
    output: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    backend: str = "auto",
    gpu: GpuLike | None = None,
    **first: Any,
) -> Explorer:
    """Explore your own kernel, or those that a factory makes. Each parameter gets a control."""
    taken = "kernel", "inputs", "launch", "reference", "output", "rtol", "atol"
    widgets = {}
    for name, choices in (parameters or {}).items():
        if name in (*taken, "backend", "progress"):
            raise ValueError(f"a parameter cannot be called {name!r}; the explorer uses that name")
        if not isinstance(choices, range | list | tuple) or not choices:
            raise ValueError(f"parameter {name!r} needs a range or a list of values: {choices!r}")
        make = slider if isinstance(choices, range) else Menu
        widgets[name] = make(name, choices, choices[0])  # type: ignore[arg-type]
    widgets["backend"] = Menu("backend", backends.NAMES, backend)
    # A parameter may be called "gpu", "in_full" or "limit", and then takes the place of ours.
    has_own_gpu, has_own_in_full = "gpu" in widgets, "in_full" in widgets
    if not has_own_gpu:
        widgets["gpu"] = _gpu_menu(gpu)
    elif gpu is not None:
        first["gpu"] = gpu
    limit = DEFAULT_LIMIT if "limit" in widgets else first.pop("limit", DEFAULT_LIMIT)
    own = OwnKernel(kernel, inputs, launch, reference, output, rtol, atol, parameters, limit)

    def experiment(progress: Any, backend: str, **values: Any) -> Run:
        chosen = None if has_own_gpu else values.pop("gpu")
        in_full = has_own_in_full or values.pop("in_full")
        return own.run(backend, chosen, progress, values, in_full)

    return Explorer("kernel explorer", experiment, widgets, **first)
