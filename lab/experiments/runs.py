"""The lab's operations as experiments: a run, its error, its counters and its times."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from lab.base.choices import check_choice
from lab.base.mistakes import briefly
from lab.experiments import overflow, rung_speed, times
from lab.experiments.results import Run, RunResult
from lab.experiments.speed import Progress, Time
from lab.kernels.comparison import OPERATORS
from lab.kernels.source import source_of
from lab.operations import backends, inputs, tasks
from lab.operations.backends import Gpu, Simulator
from lab.operations.call import Call, Choice
from lab.operations.reduction import OPERATIONS
from lab.operations.tasks import MatmulTask, Task
from lab.operations.trial import Trial
from lab.prediction import gpus
from lab.prediction.gpus import GpuLike

MATMUL_DTYPES = (*inputs.DTYPES, "flex32")
# Beside a GPU run, the simulator gives counters only if it is likely to take under a second.
_MOST_WORK_BESIDE_A_GPU = 1 << 22
# Past these, only the time comes at once. With a GPU, it is NumPy's reference that takes long.
_MOST_ELEMENTS = {"sim": 1 << 20, "gpu": 1 << 24}
_MOST_MULTIPLY_ADDS = {"sim": 1 << 25, "gpu": 1 << 34}


def matmul_task(m: int, k: int, n: int, batch: int, dtype: str) -> Task:
    inputs.check_whole(1, m=m, k=k, n=n, batch=batch)
    check_choice("dtype", dtype, MATMUL_DTYPES)
    return tasks.named("matmul", dtype, (batch, m, k, n))


def comparison_task(n: int, op: str, dtype: str) -> Task:
    inputs.check_whole(1, n=n)
    check_choice("operation", op, OPERATORS)
    return tasks.named(op, dtype, (n,))


def reduction_task(n: int, rows: int, op: str, dtype: str, accumulate: str | None) -> Task:
    inputs.check_whole(1, n=n, rows=rows)
    check_choice("operation", op, OPERATIONS)
    return tasks.named(op, dtype, (rows, n) if rows > 1 else (n,), axis=-1, accumulate=accumulate)


def _excess(task: Task, backend: str) -> float:
    """How many times as large it is as the largest that runs at a slider's speed."""
    if not isinstance(task, MatmulTask):
        return task.terms / _MOST_ELEMENTS[backend]
    elements = task.nbytes // task.dtype.itemsize
    return max(task.terms / _MOST_MULTIPLY_ADDS[backend], elements / _MOST_ELEMENTS[backend])


def _outcome(
    task: Task, title: str, pattern: str, kernel: str, tuning: Any, backend: str, progress: Progress
) -> tuple[RunResult, Choice, list[Time]]:
    chosen, simulator = backends.choose(backend), Simulator(True, True, progress=progress)
    work = task.terms * (1 if isinstance(task, MatmulTask) else 4)
    chosen.expect(work, title)  # before making inputs that may not fit in memory
    operands = task.inputs(pattern)
    if isinstance(chosen, Gpu):
        with times.one_at_a_time:
            trial, upload = times.clocked(lambda: Trial(task, operands, chosen))
            out, choice = trial.run(kernel, tuning)
            result, again = out.copy_to_host(), partial(trial.run, kernel, tuning, out)
            label = rung_speed.label_of(kernel, choice.rung, choice.settings)
            taken = times.live(chosen, label, again, upload, out.copy_to_host)
        if work <= _MOST_WORK_BESIDE_A_GPU:
            Trial(task, operands, simulator).run(choice.rung.name, choice.settings)
    else:
        trial = Trial(task, operands, simulator)
        (result, choice), seconds = times.clocked(lambda: trial.run(kernel, tuning))
        taken = [times.simulator_time(seconds)]
    errors = trial.errors(result, choice)
    spoilt = overflow.of_task(task, operands, choice.rung.name, errors)
    return RunResult.of(operands, errors, simulator.reports, spoilt), choice, taken


@briefly
def _run(
    task: Task,
    title: str,
    tuning: dict[str, Any],
    pattern: str,
    kernel: str,
    backend: str,
    gpu: GpuLike | None,
    in_full: bool,
    progress: Progress,
) -> Run:
    check_choice("pattern", pattern, inputs.PATTERNS)
    tuning = {name: value for name, value in tuning.items() if value is not None}
    profile, call = gpus.load(gpu or times.default_gpu()), Call(backend)
    backend, excess = call.backend.name, _excess(task, call.backend.name)
    only_timed, notes = excess > 1 and not in_full, []
    outcome: Callable[[], RunResult]
    taken: list[Time] = []
    if only_timed:
        # "auto" means something else to the simulator, and here nothing is simulated.
        is_for_profile = backend == "sim" and kernel == "auto"
        target = rung_speed.target(profile) if is_for_profile else call.target
        problem = task.problem(kernel, **target)
        rung, settings = task.ladder.select(kernel, problem, tuning)
        launched = rung.plan(problem, **settings).kernel
        named = (rung.name, settings) if is_for_profile else (kernel, tuning)
        outcome = cache(lambda: _outcome(task, title, pattern, *named, backend, None)[0])
    else:
        done, choice, taken = _outcome(task, title, pattern, kernel, tuning, backend, progress)
        rung, settings, launched = choice.rung, choice.settings, choice.launches[0].kernel
        outcome = partial(RunResult, *done)
        if not done.reports:
            notes.append("Counters and checks need the simulator, which this size is too big for.")
    asked = rung_speed.Setting(task, kernel, tuning, profile)
    return Run(
        title=title,
        problem=title,
        kernel=rung.name,
        settings=settings,
        backend=backend,
        source=source_of(launched),
        outcome=outcome,
        speed=asked.speed(rung, settings, taken, None if only_timed else pattern, backend == "gpu"),
        excess=excess if only_timed else 0,
        notes=notes,
        idea=rung.idea,
        operator=task.op if task.op in OPERATORS else "",
    )


def matmul(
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
    in_full: bool = False,
    progress: Progress = None,
    **tuning: Any,
) -> Run:
    """Multiply m x k by k x n matrices."""
    task, stack = matmul_task(m, k, n, batch, dtype), (batch,) * (batch > 1)
    a, b = times.shape_text((*stack, m, k)), times.shape_text((*stack, k, n))
    return _run(
        task,
        f"{dtype} matmul, {a} by {b}",
        tuning,
        pattern,
        kernel,
        backend,
        gpu,
        in_full,
        progress,
    )


def comparison(
    *,
    n: int = 1024,
    op: str = "lt",
    dtype: str = "float32",
    pattern: str = "random",
    kernel: str = "scalar",
    backend: str = "auto",
    gpu: GpuLike | None = None,
    in_full: bool = False,
    progress: Progress = None,
    **tuning: Any,
) -> Run:
    """Compare two vectors. Every fifth pair is a tie, except in a ramp."""
    task = comparison_task(n, op, dtype)
    return _run(
        task,
        f"{op} of {n:,} {dtype} pairs",
        tuning,
        pattern,
        kernel,
        backend,
        gpu,
        in_full,
        progress,
    )


def reduction(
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
    in_full: bool = False,
    progress: Progress = None,
    **tuning: Any,
) -> Run:
    """Reduce each of `rows` rows of `n` elements."""
    task = reduction_task(n, rows, op, dtype, accumulate)
    title = f"{op} of {times.shape_text(task.shape)} {dtype}"
    title += f" in {accumulate}" if accumulate else ""
    return _run(task, title, tuning, pattern, kernel, backend, gpu, in_full, progress)
