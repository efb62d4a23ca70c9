"""What can be tried on a problem: a launch of the user's own, or one of the lab's rungs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lab import accuracy
from lab.base.arguments import copied, is_stand_in
from lab.base.hardware import DEFAULT_CAPABILITY
from lab.gpu.array import is_on_gpu
from lab.operations import tasks
from lab.operations.backends import Backend, Gpu, Planner
from lab.operations.call import Call
from lab.operations.launch import PreparedLaunch
from lab.operations.predict import predict
from lab.operations.trial import Trial
from lab.prediction.gpus import GpuProfile
from lab.prediction.launches import predict_kernel
from lab.prediction.result import Prediction

# Given the arguments after a launch, whether they are right.
Check: TypeAlias = Callable[..., bool]
# Whether the result is right, if that is known, and a way to do the work again.
Ran: TypeAlias = tuple[bool | None, Callable[[], Any]]


@dataclass(frozen=True)
class OwnLaunch:
    launch: Any  # (kernel, grid, block), and perhaps the bytes of shared memory
    args: tuple[Any, ...]
    check: Check | None
    rejection: str = "`check` rejected its result"

    def __post_init__(self) -> None:
        is_sequence = isinstance(self.launch, tuple | list) and len(self.launch) in (3, 4)
        if not is_sequence or not callable(self.launch[0]):
            raise TypeError(
                "a launch is (kernel, grid, block) or (kernel, grid, block, shared_bytes), "
                f"not {self.launch!r}"
            )
        if self.check is not None and not callable(self.check):
            raise TypeError(f"check must be a function of the arguments, not {self.check!r}")

    def on(self, gpu: Gpu | GpuProfile) -> "OwnLaunch":
        return self

    def predict(self, gpu: GpuProfile) -> Prediction:
        kernel, grid, block, shared_bytes = (*self.launch, 0)[:4]
        return predict_kernel(kernel, grid, block, *self.args, shared_bytes=shared_bytes, gpu=gpu)

    def run(self, backend: Backend) -> Ran:
        copies = copied(self.args, keep=is_on_gpu)
        ready = PreparedLaunch(backend, copies, *self.launch)
        ready.run()
        ready.write_back()
        if self.check is None:
            return None, ready.run
        return _verdict(self.check, copies), ready.run


def _verdict(check: Check, args: Any) -> bool:
    try:
        answer = check(*args)
    except AssertionError:
        return False
    if answer is None or np.size(answer) != 1:
        found = "None" if answer is None else "an array; use np.allclose or .all()"
        raise TypeError(f"`check` must return True or False, not {found}")
    return bool(answer)


class OpenCall:
    """A call such as `lab.matmul(a, b)`, for which the kernel is still to be chosen."""

    def __init__(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.function, self.args, self.options = function, args, options
        self.task, self.operands, self.fixed = tasks.of_call(function, args, options)
        self._trials: dict[str, Trial] = {}

    def trial(self, backend: Backend) -> Trial:
        """Entrants share the upload and the reference."""
        if backend.name not in self._trials:
            self._trials[backend.name] = Trial(self.task, self.operands, backend)
        return self._trials[backend.name]

    def own(self, launch: Any, check: Check | None = None) -> OwnLaunch:
        """A kernel that takes the operands, and then an array of zeros for the result."""
        if any(map(is_on_gpu, self.operands)):
            raise TypeError("to compare a kernel of your own with rungs, pass NumPy operands")
        operands = tuple(x if np.isscalar(x) else np.asarray(x) for x in self.operands)
        call = Call(Planner(DEFAULT_CAPABILITY, multiprocessors=1))
        result = np.asarray(self.task.run(call, operands, "auto", None))  # a stand-in
        if call.choice is None:
            raise ValueError(f"no kernel runs for the empty shape {self.task.shape}")
        out = np.atleast_1d(result)
        args = *operands, out if any(map(is_stand_in, operands)) else np.zeros(out.shape, out.dtype)
        # Nothing is known of the order of its sums, so allow for the worst.
        worst = replace(call.choice.launches[0], depth=self.task.terms // result.size)
        choice = replace(call.choice, launches=(worst,))
        if check:
            return OwnLaunch(launch, args, check)

        def is_within_bound(*after: Any) -> bool:
            expected = self.task.expect(operands, choice)
            return accuracy.measure(after[-1].reshape(result.shape), expected).ok

        return OwnLaunch(launch, args, is_within_bound, RungCall.rejection)


@dataclass(frozen=True)
class RungCall:
    operation: OpenCall
    kernel: str
    settings: dict[str, Any]
    rejection: str = "its result is outside the error bound"

    @property
    def args(self) -> tuple[Any, ...]:
        return self.operation.operands

    def on(self, gpu: Gpu | GpuProfile) -> "RungCall":
        """With the choices that this GPU would make, so that the simulator makes them too."""
        task, target = self.operation.task, {"cc": gpu.cc, "multiprocessors": gpu.multiprocessors}
        problem = task.problem(self.kernel, simulated=False, **target)
        tuning = self.operation.fixed | self.settings
        rung, settings = task.ladder.select(self.kernel, problem, tuning)
        self._insist_on_settings(settings)
        return replace(self, kernel=rung.name, settings=settings)

    def predict(self, gpu: GpuProfile) -> Prediction:
        asked = self.operation
        options: dict[str, Any] = asked.options | self.settings | {"kernel": self.kernel}
        options.pop("backend", None)
        prediction = predict(asked.function, *asked.args, gpu=gpu, **options)
        self._insist_on_settings(prediction.settings)
        return prediction

    def run(self, backend: Backend) -> Ran:
        trial, tuning = self.operation.trial(backend), self.operation.fixed | self.settings
        result, choice = trial.run(self.kernel, tuning)
        self._insist_on_settings(choice.settings)
        return trial.errors(result, choice).ok, partial(trial.run, self.kernel, tuning, result)

    def _insist_on_settings(self, taken: dict[str, Any]) -> None:
        if not self.settings.items() <= taken.items():
            raise ValueError(f"it runs as {taken}")


Entrant: TypeAlias = OwnLaunch | RungCall
