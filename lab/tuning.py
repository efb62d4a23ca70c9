"""Searches a kernel's parameters for the fastest: by measuring on a GPU, or by prediction."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lab.base import storage
from lab.base.arguments import on_host
from lab.base.choices import check_choice
from lab.base.fingerprints import fingerprint
from lab.contests.entrants import Entrant, OpenCall, OwnLaunch, RungCall
from lab.contests.judge import LIMIT, Judge, TimeOrigin
from lab.gpu.timing import Timing
from lab.prediction.gpus import GpuLike
from lab.prediction.result import Prediction, duration

FORMAT_VERSION = 1
Settings = dict[str, Any]


@dataclass(frozen=True)
class Candidate:
    """It has a measured `timing`, or a `prediction`, or the reason why it was `skipped`."""

    settings: Settings
    timing: Timing | None
    skipped: str | None = None
    prediction: Prediction | None = None
    unchecked: str | None = None  # why nothing has seen its result

    @property
    def seconds(self) -> float | None:
        if self.prediction:
            return self.prediction.seconds
        return self.timing.median if self.timing else None

    def __str__(self) -> str:
        if not self.prediction:
            return f"{self.settings}: {self.timing or f'skipped: {self.skipped}'}"
        time = f"{duration(self.prediction.seconds)}, limited by {self.prediction.limited_by}"
        return f"{self.settings}: predicted {time}" + ", unchecked" * bool(self.unchecked)


@dataclass(frozen=True, repr=False)
class Tuning:
    """Every candidate that was tried. Pass `**best` to the operation or the factory."""

    candidates: tuple[Candidate, ...]
    from_cache: bool = False
    origin: TimeOrigin = "measured"
    gpu: str = ""

    @property
    def best(self) -> Settings:
        timed = [(c.seconds, n) for n, c in enumerate(self.candidates) if c.seconds is not None]
        return dict(self.candidates[min(timed)[1]].settings)

    def __repr__(self) -> str:
        ranked = sorted(self.candidates, key=lambda c: np.inf if c.seconds is None else c.seconds)
        title = [f"Ranked by prediction for {self.gpu}; nothing was measured."]
        reasons = dict.fromkeys(c.unchecked for c in ranked if c.unchecked)
        notes = (f"An unchecked result may be wrong ({reason})." for reason in reasons)
        return "\n".join([*title * (self.origin == "predicted"), *map(str, ranked), *notes])


def tune(
    operation: Any,
    *args: Any,
    kernel: str,
    again: bool = False,
    gpu: GpuLike | None = None,
    limit: float = LIMIT,
    **options: Any,
) -> Tuning:
    """Time every setting of one rung, as in `tune(lab.matmul, a, b, kernel="warp")`.

    `options` go to the operation; a parameter given there is held fixed. A measured answer is kept
    for this GPU, these shapes and dtypes, and given at once next time unless `again` is set.
    Without a GPU, or if `gpu` names one, times are predicted, and the simulator checks each result
    that takes at most `limit` thread operations.
    """
    args = on_host(args)
    asked = OpenCall(operation, args, options)
    check_choice("kernel", kernel, asked.task.ladder.rungs)
    parameters = asked.task.ladder.rungs[kernel].parameters
    grid = _grid({name: p.choices for name, p in parameters.items() if name not in asked.fixed})
    key = [operation.__name__, kernel, _described(args), repr(options)]
    entrant = partial(RungCall, asked, kernel)
    return _search(Judge(gpu, args, limit), lambda: key, grid, entrant, again)


def tune_kernel(
    factory: Callable[..., tuple[Any, ...]],
    *args: Any,
    parameters: Mapping[str, Iterable[Any]],
    check: Callable[..., bool],
    again: bool = False,
    gpu: GpuLike | None = None,
    limit: float = LIMIT,
) -> Tuning:
    """Time your own kernel for every combination of `parameters`.

    `factory(**settings)` returns (kernel, grid, block) or (kernel, grid, block, shared_bytes). Each
    candidate runs on fresh copies of the NumPy `args`, and counts only if `check(*copies)` is true.
    `gpu` and `limit` are as for `tune`.
    """
    grid, args = _grid(parameters), on_host(args)

    def identity(settings: Settings) -> str:
        try:
            return fingerprint(factory(**settings))
        except Exception as error:  # the search will skip it, with this reason
            return repr(error)

    return _search(
        Judge(gpu, args, limit),
        lambda: [*map(identity, grid), _described(args)],
        grid,
        lambda settings: OwnLaunch(factory(**settings), args, check),
        again,
    )


def _grid(space: Mapping[str, Iterable[Any]]) -> list[Settings]:
    return [dict(zip(space, values, strict=True)) for values in product(*space.values())]


def _described(args: Sequence[Any]) -> list[str]:
    return [f"{tuple(x.shape)} {x.dtype}" if hasattr(x, "shape") else repr(x) for x in args]


def _search(
    judge: Judge,
    key: Callable[[], list[Any]],
    grid: list[Settings],
    entrant: Callable[[Settings], Entrant],
    again: bool,
) -> Tuning:
    """Only measurements are remembered, so that no prediction can later pass for one."""
    path = None
    if judge.live:
        name = hashlib.sha256(json.dumps([judge.gpu_name, *key()]).encode()).hexdigest()
        path = storage.cache_folder() / "tuning" / f"{name}.json"
        if not again and (remembered := _read(path, grid, judge.gpu_name)):
            return remembered
    shown = tqdm(grid, desc="Tuning", leave=False, delay=0 if judge.live else 3)
    candidates = tuple(_try(judge, partial(entrant, each), each) for each in shown)
    tuning = Tuning(candidates, False, judge.origin, judge.gpu_name)
    if all(candidate.seconds is None for candidate in candidates):
        did = "ran" if judge.live else "could be predicted"
        raise ValueError(f"no candidate {did} and gave the right result:\n{tuning}")
    if path:
        rows = [
            {
                "settings": repr(c.settings),
                "timing": c.timing and asdict(c.timing),
                "skipped": c.skipped,
            }
            for c in candidates
        ]
        content = {"version": FORMAT_VERSION, "candidates": rows}
        storage.write_cached(path, json.dumps(content).encode())
    return tuning


def _try(judge: Judge, make: Callable[[], Entrant], settings: Settings) -> Candidate:
    attempt = judge.measure(make) if judge.live else judge.examine(make)
    if attempt.problems:
        return Candidate(settings, None, "; ".join(attempt.problems))
    return Candidate(settings, attempt.timing, None, attempt.prediction, attempt.not_simulated)


def _read(path: Path, grid: list[Settings], gpu: str) -> Tuning | None:
    """None if the file is absent, damaged or about other candidates; it is then rebuilt."""
    try:
        content = json.loads(storage.read_cached(path) or b"")
        rows = content["candidates"]
        if content["version"] != FORMAT_VERSION or [r["settings"] for r in rows] != list(
            map(repr, grid)
        ):
            return None
        candidates = (
            Candidate(settings, row["timing"] and Timing(**row["timing"]), row["skipped"])
            for settings, row in zip(grid, rows, strict=True)
        )
        tuning = Tuning(tuple(candidates), from_cache=True, gpu=gpu)
        return tuning if tuning.best in grid and str(tuning) else None
    except (ValueError, TypeError, KeyError):
        return None
