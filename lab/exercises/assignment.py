"""What a teacher writes: a task, and the cases that a kernel must get right."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from lab.base.arguments import copied
from lab.base.choices import check_choice
from lab.exercises import budgets
from lab.exercises.text import Text

# Every byte of an output starts as this, which is far less likely an answer than zero or -1.
LEFTOVER = 0x7F
HINT_KINDS = (
    *("will-not-compile", "widened-to-float64", "uncoalesced-access", "bank-conflict"),
    "truncated-math",
    *("negative-index", "same-value-write", "unassigned-variable", "missing-call", "inactive-lane"),
    *("ignored-exception", "ignored-keyword", "large-shared-memory", "register-spill"),
)
# These fail a kernel anyway, so to forbid one is no mistake.
FAULT_KINDS = (
    *("out-of-bounds", "shared-race", "global-race", "uninitialized-read"),
    *("divergent-barrier", "misaligned-access", "register-race", "absent-block"),
    "register-count",
)
_PREDICTED = {"seconds", "launches"}


@dataclass(frozen=True)
class Case:
    """One launch, `kernel[grid, block](*inputs, out)`, after which `out` must hold `expected`.

    `out` has the shape and dtype of `expected`. It starts with leftovers, unless `start` gives
    its first value. `tolerance` is absolute: one number, or one for each element. For several
    outputs, `expected` is a dict by name, and `start` and `tolerance` may be. Copies of the
    `scratch` arrays follow the outputs. `checker(*outputs)` judges in place of `expected`.

    `budget` gives the most that each named counter may read, or (least, most). A `predict_only`
    case is not run, so it can be large enough for a budget of "seconds".

    If `grid` and `block` are None, the answer is a host function that launches its own kernels.
    """

    grid: Any
    block: Any
    inputs: Sequence[Any]
    expected: Any
    _: KW_ONLY
    start: Any = None
    tolerance: Any = 0
    budget: budgets.Budget = field(default_factory=dict)
    scratch: Sequence[np.ndarray] = ()
    shared_bytes: int = 0
    checker: Callable[..., str | bool | None] | None = None
    predict_only: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, tuple | list):
            raise TypeError("inputs must be a list of the kernel's arguments before `out`: [x]")
        is_list = isinstance(self.scratch, tuple | list)
        if not is_list or not all(isinstance(array, np.ndarray) for array in self.scratch):
            raise TypeError("scratch must be a list of arrays: [np.zeros(8, np.float32)]")
        if (self.grid is None) != (self.block is None) or (self.is_host and self.shared_bytes):
            raise ValueError("a host function's case has no grid, no block and no shared_bytes")
        if not isinstance(self.shared_bytes, Integral) or self.shared_bytes < 0:
            raise ValueError(f"shared_bytes must be from 0 up, not {self.shared_bytes!r}")
        if self.checker is not None and not callable(self.checker):
            raise TypeError("checker must be a function of the outputs")
        if not (outputs := self.outputs()):
            raise ValueError("expected names no output, so any kernel would pass")
        for setting in (self.start, self.tolerance):
            for name in setting if isinstance(setting, Mapping) else ():
                check_choice("output", name, outputs)
        if not all(np.all(np.asarray(self.tolerance_of(name)) >= 0) for name in outputs):
            raise ValueError("tolerance must be zero or more, and not NaN")
        budgets.validate(self.budget)
        if self.predict_only and ("seconds" not in self.budget or set(self.budget) - _PREDICTED):
            raise ValueError('a predict_only case needs a budget of "seconds", and has no counters')

    @property
    def is_host(self) -> bool:
        return self.grid is None

    def outputs(self) -> dict[str, np.ndarray]:
        """What each output must hold, by name."""
        named = self.expected if isinstance(self.expected, Mapping) else {"out": self.expected}
        return {name: np.atleast_1d(np.asarray(values)) for name, values in named.items()}

    def start_of(self, name: str) -> Any:
        return self.start.get(name) if isinstance(self.start, Mapping) else self.start

    def tolerance_of(self, name: str) -> Any:
        given = self.tolerance
        return given.get(name, 0) if isinstance(given, Mapping) else given

    def arguments(self) -> list[Any]:
        """Fresh inputs, outputs and scratch arrays, as the answer gets them."""
        outputs = self.outputs()
        if self.predict_only:  # a prediction changes nothing
            blanks = (np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in outputs.values())
            return [*self.inputs, *blanks, *self.scratch]
        fresh = [np.empty(expected.shape, expected.dtype) for expected in outputs.values()]
        for name, out in zip(outputs, fresh, strict=True):
            out.view(np.uint8)[...] = LEFTOVER
            if self.start_of(name) is not None:
                out[...] = self.start_of(name)
        return [*copied(self.inputs), *fresh, *(array.copy() for array in self.scratch)]


@dataclass(frozen=True)
class Assignment:
    """What an exercise asks. `make_case(rng, *size)` gives the `Case` for each of `sizes`.

    `forbid` names the kinds of simulator hint that fail a kernel, such as "negative-index".
    An answer must share the work out among its threads, unless `parallel` is false.
    """

    name: str
    task: str
    make_case: Callable[..., Case]
    sizes: Sequence[Any]
    _: KW_ONLY
    hints: Sequence[str] = ()
    forbid: Sequence[str] = ()
    parallel: bool = True

    def __post_init__(self) -> None:
        if not len(self.sizes):
            raise ValueError(f"exercise {self.name!r} has no sizes, so any kernel would pass")
        for name in ("hints", "forbid"):
            if isinstance(getattr(self, name), str):
                raise TypeError(f"{name} must be a list of strings, not one string")
        for kind in self.forbid:
            if kind not in FAULT_KINDS:
                check_choice("kind of hint to forbid", kind, HINT_KINDS)

    def cases(self, seed: int = 0) -> list[tuple[str, Case]]:
        """Each case, after a label such as "rows=3, columns=5"."""
        rng, found = np.random.default_rng(seed), []
        for size in self.sizes:
            values = size if isinstance(size, tuple) else (size,)
            _, *given = inspect.signature(self.make_case).bind(rng, *values).arguments.items()
            label = ", ".join(f"{name}={value}" for name, value in given)
            found.append((label, self.make_case(rng, *values)))
        if all(case.predict_only for _, case in found):
            raise ValueError(f"exercise {self.name!r} runs no case, so a wrong kernel would pass")
        return found

    def hint(self, step: int = 1) -> Text:
        """The hints up to this step."""
        if not isinstance(step, Integral) or step < 1:
            raise ValueError(f"hints are numbered from 1, so there is no hint {step!r}")
        shown = [f"{number}. {hint}" for number, hint in enumerate(self.hints[:step], 1)]
        rest = f"Ask for hint {step + 1} next." if step < len(self.hints) else "No more hints."
        return Text("\n".join([*shown, "", rest]).strip())
