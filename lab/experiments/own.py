"""An experiment on the user's own kernel."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from lab import accuracy
from lab._numba import is_mlir
from lab.base import dtypes as dt
from lab.base import hardware
from lab.base.arguments import copied, is_stand_in, on_host
from lab.base.mistakes import briefly
from lab.experiments import edits, overflow, times
from lab.experiments.results import Run, RunResult, describe
from lab.experiments.speed import Progress, Speed, Sweep, Time
from lab.kernels.source import source_of
from lab.operations import backends
from lab.operations.launch import PreparedLaunch
from lab.prediction import gpus
from lab.prediction.gpus import GpuLike
from lab.prediction.launches import predict_kernel
from lab.prediction.result import Prediction
from lab.prediction.simulation import simulate
from lab.sim.runtime.budget import DEFAULT_LIMIT
from lab.sim.runtime.launch import dimensions

_DEFAULT_EPSILONS = 32
# Past this many threads, or elements in one array, only the time comes at once. A kernel goes to
# a GPU only once the simulator has checked it, so there it is worth a longer wait.
_MOST_ELEMENTS = {"sim": 1 << 20, "gpu": 1 << 24}
_MOST_SWEPT = 32


@briefly
def own_kernel(
    kernel: Any,
    *,
    inputs: Any,
    launch: Any,
    reference: Any,
    output: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    backend: str = "auto",
    gpu: GpuLike | None = None,
    in_full: bool | None = None,
    progress: Progress = None,
    **parameters: Any,
) -> Run:
    """Run a kernel, or the one that a factory makes, and compare its output with a reference.

    The factory, `inputs` and `launch` are each given those of `parameters` that they name. If
    one names `gpu`, `in_full` or the simulator's `limit`, that is a parameter too.
    """
    makers = [f for f in (kernel, inputs, launch) if callable(f) and not hasattr(f, "py_func")]
    named = {name for maker in makers for name in inspect.signature(maker).parameters}
    if "gpu" in named and gpu is not None:
        parameters["gpu"], gpu = gpu, None
    if "in_full" in named and in_full is not None:
        parameters["in_full"], in_full = in_full, True
    limit = DEFAULT_LIMIT if "limit" in named else parameters.pop("limit", DEFAULT_LIMIT)
    own = OwnKernel(kernel, inputs, launch, reference, output, rtol, atol, limit=limit)
    return own.run(backend, gpu, progress, parameters, bool(in_full))


@dataclass(frozen=True)
class OwnKernel:
    """`choices` has the values that each parameter can take, for the sweep."""

    kernel: Any
    inputs: Any
    launch: Any
    reference: Any
    output: int | None
    rtol: float | None
    atol: float | None
    choices: Mapping[str, Sequence[Any]] | None = None
    limit: float = DEFAULT_LIMIT

    def run(
        self,
        backend: str,
        gpu: GpuLike | None,
        progress: Progress,
        parameters: dict[str, Any],
        in_full: bool = False,
    ) -> Run:
        profile, backend = gpus.load(gpu or times.default_gpu()), backends.choose(backend).name
        kernel, given, geometry, output = self._prepared(parameters)
        grid, block, shared_bytes = geometry
        threads = prod(dimensions(grid, "grid", hardware.MAX_GRID))
        threads *= prod(dimensions(block, "block", hardware.MAX_BLOCK))
        sizes = [threads, *(x.size for x in given if isinstance(x, np.ndarray))]
        # A stand-in is given for a size that is meant only to be predicted.
        excess = max(sizes) / _MOST_ELEMENTS["sim" if any(map(is_stand_in, given)) else backend]
        only_timed, notes = excess > 1 and not in_full, []
        if backend == "gpu" and is_mlir(kernel):
            backend = "sim"
            notes.append("Not sent to the GPU, because the lab launches only numba-cuda's kernels.")
        perform = partial(self._outcome, kernel, given, geometry, output, backend)
        outcome: Callable[[], RunResult]
        taken: list[Time]
        if only_timed:
            outcome, taken = cache(lambda: perform(None)[0]), []
            if backend == "gpu":
                notes.append("Not sent to the GPU, because the simulator has not checked it.")
        else:
            done, taken = perform(progress)
            outcome = partial(RunResult, *done)
            if backend == "gpu" and done.reports[0].faults:
                backend = "sim"
                notes.append("Not sent to the GPU, because a fault could crash or hang it.")

        def predict(progress: Progress) -> Prediction:
            return predict_kernel(
                kernel,
                grid,
                block,
                *given,
                shared_bytes=shared_bytes,
                gpu=profile,
                progress=progress,
            )

        warnings = edits.warnings(kernel)
        source, name = source_of(kernel), getattr(kernel, "py_func", kernel).__name__
        sizing = _named_by(self.inputs, parameters) if callable(self.inputs) else {}
        tuning = {key: value for key, value in parameters.items() if key not in sizing}
        speed = Speed(describe(name, tuning), profile, predict)
        speed.known = [replace(t, label=speed.label) if t.is_on_gpu else t for t in taken]
        if swept := self._swept(tuning):
            origin: Any = "live" if backend == "gpu" and not only_timed else "predicted"
            fixed = replace(self, inputs=given, choices=None)
            time = partial(fixed._seconds_at, origin, profile, parameters, swept[0])
            speed.sweep = Sweep(*swept, parameters[swept[0]], origin, time)
        title, problem = f"Grid {grid}, block {block}", repr(sizing)
        run = Run(
            title,
            problem,
            name,
            parameters,
            backend,
            source,
            outcome,
            speed,
            excess * only_timed,
            notes,
            warnings=warnings,
        )
        if speed.sweep and not only_timed and not run.ok:  # what is wrong cannot be the best
            speed.sweep.skipped[speed.sweep.chosen] = f"its result is {run.verdict}"
        return run

    def _prepared(self, parameters: dict[str, Any]) -> tuple[Any, tuple[Any, ...], Any, int]:
        kernel, output = self.kernel, self.output
        if _is_factory(kernel, parameters):
            kernel = edits.kept(kernel(**_named_by(kernel, parameters)))
        given = _resolved(self.inputs, parameters)
        if not isinstance(given, tuple | list):
            raise TypeError(f"inputs must give a tuple of arguments, not {type(given).__name__}")
        given, geometry = on_host(tuple(given)), _resolved(self.launch, parameters)
        if not isinstance(geometry, tuple | list) or len(geometry) not in (2, 3):
            raise TypeError(
                f"launch must give (grid, block) or (grid, block, shared_bytes), not {geometry!r}"
            )
        if output is None:
            output = max((n for n, x in enumerate(given) if isinstance(x, np.ndarray)), default=0)
        if not -len(given) <= output < len(given) or not isinstance(given[output], np.ndarray):
            raise ValueError(f"output={output} must be the position of an array among the inputs")
        return kernel, given, (*geometry, 0)[:3], output

    def _outcome(
        self, kernel: Any, given: Any, geometry: Any, output: int, backend: str, progress: Progress
    ) -> tuple[RunResult, list[Time]]:
        arguments, (grid, block, shared_bytes) = copied(given), geometry
        options: Any = {"shared_bytes": shared_bytes, "limit": self.limit, "progress": progress}
        report, seconds = times.clocked(
            lambda: simulate(kernel, grid, block, *arguments, **options)
        )
        result, taken = arguments[output], [times.simulator_time(seconds)]
        if backend == "gpu" and not report.faults:
            with times.one_at_a_time:
                gpu, arguments = backends.Gpu(), copied(given)
                ready, upload = times.clocked(
                    lambda: PreparedLaunch(gpu, arguments, kernel, *geometry)
                )
                ready.run()
                ready.write_back()
                result = arguments[output].copy()
                taken = times.live(gpu, report.kernel, ready.run, upload, ready.write_back)
        expected = _expected(self.reference(*copied(given)), result, self.rtol, self.atol)
        errors = accuracy.measure(result, expected)
        return RunResult.of(given, errors, [report], overflow.of_result(errors)), taken

    def _swept(self, tuning: dict[str, Any]) -> tuple[str, list[Any]] | None:
        """A parameter that `inputs` does not take leaves the problem as it is."""
        choices = self.choices or {}
        names = [name for name in tuning if len(choices.get(name, ())) > 1]
        for name in sorted(names, key=lambda name: not any(w in name for w in ("tile", "block"))):
            values = choices[name]
            if all(isinstance(value, Hashable) for value in values):
                kept = {*values[:: hardware.ceil_div(len(values), _MOST_SWEPT)], tuning[name]}
                return name, sorted(kept, key=values.index)
        return None

    def _seconds_at(
        self, origin: str, gpu: GpuLike, parameters: Any, name: str, value: Any, progress: Progress
    ) -> float:
        backend = "gpu" if origin == "live" else "sim"
        run = self.run(backend, gpu, progress, parameters | {name: value})
        if not run.only_timed and not run.ok:
            raise ValueError(f"its result is {run.verdict}")
        if origin == "live" and not run.speed.known:
            raise ValueError("it has too many threads for the simulator to check first")
        return (
            run.speed.known[0].seconds if origin == "live" else run.speed.predict(progress).seconds
        )


def _is_factory(function: Any, parameters: Mapping[str, Any]) -> bool:
    """A plain function is a kernel if it needs arguments that are not parameters."""
    if hasattr(function, "py_func") or not callable(function):
        return False
    wanted = inspect.signature(function).parameters.values()
    return all(p.name in parameters or p.default is not p.empty for p in wanted)


def _named_by(function: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    wanted = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in wanted.values())
    return {name: value for name, value in parameters.items() if takes_all or name in wanted}


def _resolved(given: Any, parameters: Mapping[str, Any]) -> Any:
    return given(**_named_by(given, parameters)) if callable(given) else given


def _expected(
    reference: Any, result: np.ndarray, rtol: float | None, atol: float | None
) -> accuracy.Expected:
    if reference is None:
        raise TypeError("the reference returned None; it must return the expected output")
    reference = np.asarray(on_host(reference))
    if reference.size == result.size == 1:
        reference = reference.reshape(result.shape)
    if result.dtype not in dt.FLOATS:
        return accuracy.Expected(reference, result.dtype, np.zeros(reference.shape))
    reference = reference.astype(float)
    size = np.where(np.isfinite(reference), abs(reference), 0)
    rtol = _DEFAULT_EPSILONS * dt.epsilon(result.dtype) if rtol is None else rtol
    atol = rtol * size.sum() / max(size.size, 1) if atol is None else atol
    return accuracy.Expected(reference, result.dtype, np.asarray(atol + rtol * size))
