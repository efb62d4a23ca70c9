"""What every rung declares, and how one is chosen from a ladder."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from importlib import import_module
from numbers import Integral
from typing import Any, TypeAlias

from lab.base import dtypes
from lab.base.dtypes import DType
from lab.base.hardware import Capability, sm_name

Kernel: TypeAlias = Any  # what `cuda.jit` makes of a function
Settings: TypeAlias = Mapping[str, Any]  # a value for each of some parameters


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What a rung is asked to do, and on what."""

    dtype: DType
    cc: Capability
    simulated: bool
    multiprocessors: int


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int = 0
    width: int = 0  # the elements in a vector access, if it makes any; rows are aligned to it
    depth: int = 0  # the most roundings that any one term of a sum goes through
    starts_early: bool = False  # the kernel itself waits for the launch ahead of it to end


@dataclass(frozen=True)
class Parameter:
    choices: Sequence[Any]
    default: Any  # a value, or a function of the problem
    why: str  # what limits the choices

    def accepts(self, value: Any) -> bool:
        is_plain = isinstance(value, Integral | str) and not isinstance(value, bool)
        return is_plain and value in self.choices

    def default_for(self, problem: Problem) -> Any:
        return self.default(problem) if callable(self.default) else self.default

    def describe(self) -> str:
        if isinstance(self.choices, range):
            return f"{self.choices[0]} to {self.choices[-1]}"
        return ", ".join(map(repr, self.choices))


BLOCK = Parameter(
    (32, 64, 128, 256, 512, 1024), 256, "a block holds at most 1024 threads, here a power of two"
)


@dataclass(frozen=True)
class Rung:
    name: str
    step: int  # its place on the ladder
    about: str  # its module's docstring, which opens with the idea
    plan: Callable[..., Any]  # (problem, **settings) gives its family's kind of Launch
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    dtypes: Sequence[DType] = dtypes.SUPPORTED
    least_cc: Capability = (7, 5)
    deterministic: bool = True
    uses_tensor_cores: bool = False  # they round in their own way, which Launch.depth allows for
    # Why it cannot do a problem, beyond the dtype and the compute capability.
    objection: Callable[[Any], str | None] = lambda problem: None
    # (problem, **settings) gives the nearest that fit, for those settings that do not.
    substitutes: Callable[..., dict[str, Any]] = lambda problem, **settings: {}

    @property
    def idea(self) -> str:
        return (self.about or "").partition("\n")[0]  # `python -OO` drops docstrings

    def refusal(self, problem: Problem) -> str | None:
        if problem.dtype not in self.dtypes:
            return f"takes {', '.join(map(str, self.dtypes))}, not {problem.dtype}"
        if problem.cc < self.least_cc:
            return f"needs {sm_name(self.least_cc)} or later, and this is {sm_name(problem.cc)}"
        return self.objection(problem)

    def settings(self, problem: Problem, tuning: Settings) -> dict[str, Any]:
        """The values that will run: checked if they are given, the defaults otherwise."""
        for name, value in tuning.items():
            if (parameter := self.parameters.get(name)) is None:
                known = ", ".join(self.parameters) or "none"
                raise TypeError(f"kernel {self.name!r} has no parameter {name!r}; it has: {known}")
            if not parameter.accepts(value):
                raise ValueError(
                    f"{name}={value!r} does not work for kernel {self.name!r}: {parameter.why}; "
                    f"choose from {parameter.describe()}"
                )
        given = {name: v if isinstance(v, str) else int(v) for name, v in tuning.items()}
        asked = {
            name: given[name] if name in given else p.default_for(problem)
            for name, p in self.parameters.items()
        }
        return asked | self.substitutes(problem, **asked)


class Family:
    """The rungs of one family: every module of its package that defines `RUNG`."""

    def __init__(self, package: str, preferred: Callable[[Any], Iterable[str]]) -> None:
        self._package, self._preferred = package, preferred
        self._untuned = lru_cache(maxsize=256)(partial(self._select, tuning={}))

    @cached_property
    def rungs(self) -> dict[str, Rung]:
        names = (info.name for info in pkgutil.iter_modules(import_module(self._package).__path__))
        modules = [import_module(f"{self._package}.{name}") for name in names]
        found = [module.RUNG for module in modules if hasattr(module, "RUNG")]
        return {rung.name: rung for rung in sorted(found, key=lambda rung: rung.step)}

    def select(self, name: str, problem: Problem, tuning: Settings) -> tuple[Rung, dict[str, Any]]:
        """The rung and its settings. Without tuning, the answer is remembered."""
        if tuning or not isinstance(name, str):
            return self._select(name, problem, tuning)
        rung, settings = self._untuned(name, problem)
        return rung, dict(settings)

    def _select(self, name: str, problem: Problem, tuning: Settings) -> tuple[Rung, dict[str, Any]]:
        rung = self.choose(name, problem, tuning)
        return rung, rung.settings(problem, tuning)

    def choose(self, name: str, problem: Problem, tuning: Settings) -> Rung:
        usable = [rung for rung in self.rungs.values() if rung.refusal(problem) is None]
        if name == "auto":
            return self._auto(usable, problem, tuning)
        if not isinstance(name, str) or name not in self.rungs:
            raise ValueError(f"unknown kernel {name!r}; choose from auto, {', '.join(self.rungs)}")
        if reason := self.rungs[name].refusal(problem):
            choices = ", ".join(rung.name for rung in usable)
            raise ValueError(f"kernel {name!r} {reason}; choose from auto, {choices}")
        return self.rungs[name]

    def _auto(self, usable: list[Rung], problem: Problem, tuning: Settings) -> Rung:
        candidates = [r for r in usable if r.deterministic and set(tuning) <= set(r.parameters)]
        if not candidates:
            known = ", ".join(sorted({name for rung in usable for name in rung.parameters}))
            raise TypeError(
                f"no kernel has the parameters {', '.join(tuning)}; known ones: {known}"
            )
        fits = (r for r in candidates if all(r.parameters[n].accepts(v) for n, v in tuning.items()))
        willing = {rung.name: rung for rung in fits}
        # Failing a preferred rung, the highest that takes these settings. If none does, the
        # lowest will say what is wrong with them.
        names = [*self._preferred(problem), *reversed(willing)]
        return next((willing[name] for name in names if name in willing), candidates[0])
