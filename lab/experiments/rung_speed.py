"""The speed of one of the lab's rungs, for exactly the problem and the settings that are chosen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from lab.experiments import times
from lab.experiments.results import describe
from lab.experiments.speed import Progress, Speed, Sweep, Time
from lab.kernels.rung import Launch, Rung
from lab.operations import backends
from lab.operations.call import Call
from lab.operations.predict import predict_planned
from lab.operations.tasks import Task
from lab.operations.trial import Trial
from lab.prediction.gpus import GpuProfile
from lab.prediction.result import Prediction

# Timing repeats a launch, and nothing can interrupt one.
_LONGEST_TO_MEASURE = 1.0
_MOST_BYTES_TO_MEASURE = 5 << 30
_MOST_LAUNCHES = 64  # each is predicted by itself, and a typed size can need millions
_MOST_REMEMBERED = 512
_predictions: dict[tuple[Any, ...], Prediction] = {}


def target(gpu: GpuProfile) -> dict[str, Any]:
    return {"cc": gpu.cc, "simulated": False, "multiprocessors": gpu.multiprocessors}


def label_of(kernel: str, rung: Rung, settings: dict[str, Any]) -> str:
    return "auto: " * (kernel == "auto") + describe(rung.name, settings)


@dataclass(frozen=True)
class Setting:
    """What was asked for. `kernel` may be "auto", and `tuning` may leave parameters out."""

    task: Task
    kernel: str
    tuning: dict[str, Any]
    gpu: GpuProfile

    def choice(self) -> tuple[Rung, dict[str, Any]]:
        problem = self.task.problem(self.kernel, **target(self.gpu))
        return self.task.ladder.select(self.kernel, problem, self.tuning)

    def predict(self, progress: Progress = None) -> Prediction:
        self.choice()
        key = self.task, self.kernel, tuple(sorted(self.tuning.items())), self.gpu
        if (found := _predictions.get(key)) is None:
            if len(_predictions) >= _MOST_REMEMBERED:
                _predictions.clear()
            found = _predictions[key] = _predict(self, progress)
        return found

    def speed(
        self,
        rung: Rung,
        settings: dict[str, Any],
        taken: list[Time],
        pattern: str | None,
        live: bool,
    ) -> Speed:
        """`rung` is the one on show. Without a `pattern`, it has not run and is not checked."""
        notes, fits = [], True
        try:
            its_rung, its_settings = self.choice()
        except ValueError:  # the prediction will give the reason
            its_rung, its_settings, fits = rung, settings, False
        label = label_of(self.kernel, its_rung, its_settings)
        if not live:
            if (its_rung, its_settings) != (rung, settings):
                notes.append(
                    f"The {self.gpu.name} would take {describe(its_rung.name, its_settings)}, so "
                    f"that is timed. The result and the counters are those of {rung.name}."
                )
            rung, settings = its_rung, its_settings
        recorded, damage = times.recorded(self.task, rung.name, settings)
        speed = Speed(label, self.gpu, self.predict, known=taken + recorded, notes=notes + damage)
        measure = self._measurer(pattern) if live else None
        if measure and not pattern:
            speed.measure = lambda: [measure(self, label_of(self.kernel, rung, settings))]
        if rung.parameters and (live or fits):
            name, parameter = next(iter(rung.parameters.items()))
            time = partial(replace(self, kernel=rung.name)._seconds_at, name, measure)
            origin: Any = "live" if live else "predicted"
            fixed = {"kernel": rung.name}
            speed.sweep = Sweep(name, parameter.choices, settings[name], origin, time, fixed)
        return speed

    def _seconds_at(self, name: str, measure: Any, value: Any, progress: Progress) -> float:
        other = replace(self, tuning=self.tuning | {name: value})
        if measure:
            return measure(other, "").seconds
        if (instead := other.choice()[1][name]) != value:
            raise ValueError(f"it does not fit this problem, and runs as {instead}")
        return other.predict(progress).seconds

    def _measurer(self, pattern: str | None) -> Callable[["Setting", str], Time]:
        @cache
        def trial() -> Trial:
            if self.task.nbytes > _MOST_BYTES_TO_MEASURE:
                raise ValueError(f"the arrays would take {self.task.nbytes / 2**30:.0f} GiB")
            operands = self.task.inputs(pattern or "benchmark")
            return Trial(self.task, operands, backends.Gpu(), sampled=True)

        def measure(setting: Setting, label: str) -> Time:
            setting._refuse_if_slow()
            with times.one_at_a_time:
                first = trial().checked if pattern else trial().run
                out, choice = first(setting.kernel, setting.tuning)
                if not label and not setting.tuning.items() <= choice.settings.items():
                    raise ValueError(f"it does not fit this problem, and runs as {choice.settings}")
                again = partial(trial().run, setting.kernel, setting.tuning, out)
                return times.measured(label, again)

        return measure

    def _refuse_if_slow(self) -> None:
        if self.task.terms < 1 << 24:
            return
        try:
            seconds = self.predict().seconds
        except ValueError:  # the GPU on the menu may lack the rung, which is then a fast one
            return
        if seconds > _LONGEST_TO_MEASURE:
            raise ValueError(f"one launch would hold the GPU for about {seconds:.2g} s")


class _ShortPlanner(backends.Planner):
    def launch(self, launch: Launch, arguments: tuple[Any, ...]) -> None:
        if len(self.launches) == _MOST_LAUNCHES:
            raise ValueError(f"it takes over {_MOST_LAUNCHES} launches; try a smaller size")
        super().launch(launch, arguments)


def _predict(setting: Setting, progress: Progress) -> Prediction:
    task, planner = setting.task, _ShortPlanner(setting.gpu.cc, setting.gpu.multiprocessors)
    task.run(Call(planner, setting.tuning), task.stand_ins(), setting.kernel, None)
    return predict_planned(planner, setting.gpu, task.op, progress)
