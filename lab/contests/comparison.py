"""`lab.compare_kernels`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tqdm import tqdm

from lab.base.arguments import on_host
from lab.contests.entrants import Check, Entrant, OpenCall, OwnLaunch, RungCall
from lab.contests.judge import LIMIT, Attempt, Judge
from lab.contests.table import Table, counter_columns
from lab.prediction.gpus import GpuLike


def compare_kernels(
    kernels: Mapping[Any, Any] | Sequence[Any],
    *args: Any,
    operation: Any = None,
    check: Check | None = None,
    gpu: GpuLike | None = None,
    limit: float = LIMIT,
    **options: Any,
) -> Table:
    """Check and time several kernels on the same arguments, which stay as they are.

    Each of `kernels`, a list or a dict by label, is `(kernel, grid, block)`, perhaps with bytes of
    shared memory. It is right if `check(*copies)` is true afterwards. With `operation=lab.matmul`
    or its kin, it may also be a rung's name or `{"kernel": name, **settings}`; your own kernel then
    takes the operands and an array for the result. Times are measured if there is a GPU, and
    predicted if there is none or `gpu` names one.
    """
    if options and operation is None:
        raise TypeError(f"unknown argument {min(options)}=; options are for an operation=")
    args = on_host(args)
    asked = None if operation is None else OpenCall(operation, args, options)
    entrants = {label: _entrant(given, args, asked, check) for label, given in _labelled(kernels)}
    judge = Judge(gpu, args, limit)
    attempts = {
        label: judge.examine(partial(entrants.__getitem__, label))
        for label in tqdm(entrants, desc="Comparing", leave=False, delay=3)
    }

    def rank(label: str) -> tuple[Any, ...]:
        seconds, attempt = judge.seconds(attempts[label]), attempts[label]
        return not seconds, bool(attempt.problems or attempt.faults), seconds or 0

    rows = [_row(label, judge, attempts[label]) for label in sorted(attempts, key=rank)]
    return Table(judge.origin, judge.gpu_name, rows)


def _labelled(kernels: Any) -> list[tuple[str, Any]]:
    if isinstance(kernels, str) or not isinstance(kernels, Mapping | Sequence) or not kernels:
        raise TypeError(f"kernels must be a list or a dict with at least one, not {kernels!r}")
    if isinstance(kernels, Mapping):
        pairs = [(str(label), given) for label, given in kernels.items()]
    else:
        pairs = [(_label(given), given) for given in kernels]
    labels = [label for label, _ in pairs]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"two kernels are both called {twice[0]!r}; label them in a dict")
    return pairs


def _label(given: Any) -> str:
    if isinstance(given, Mapping):
        settings = (f"{name}={value}" for name, value in given.items() if name != "kernel")
        return " ".join([str(given.get("kernel", "auto")), *settings])
    if isinstance(given, tuple | list) and len(given) > 2:
        return f"{getattr(given[0], '__name__', given[0])}[{', '.join(map(str, given[1:]))}]"
    return str(given)


def _entrant(
    given: Any, args: tuple[Any, ...], asked: OpenCall | None, check: Check | None
) -> Entrant:
    if not isinstance(given, str | Mapping):
        return asked.own(given, check) if asked else OwnLaunch(given, args, check)
    if asked is None:
        raise TypeError(f"the rung {given!r} needs an operation, such as operation=lab.matmul")
    settings = {"kernel": given} if isinstance(given, str) else dict(given)
    return RungCall(asked, settings.pop("kernel", asked.options.get("kernel", "auto")), settings)


def _row(label: str, judge: Judge, attempt: Attempt) -> dict[str, Any]:
    seconds, notes = judge.seconds(attempt), list(attempt.problems)
    if attempt.not_simulated:
        missing = "faults" if attempt.right is not None else "result, faults"
        notes.append(f"{missing} and counters unknown: {attempt.not_simulated}")
    warnings = (fault.kind for fault in attempt.faults or () if fault.severity != "error")
    notes += (f"warning: {kind}" for kind in dict.fromkeys(warnings))
    return {
        "kernel": label,
        "right": attempt.right,
        "faults": None if attempt.faults is None else len(attempt.faults),
        "seconds": seconds,
        "origin": judge.origin,
        "limited_by": attempt.prediction.limited_by if attempt.prediction and seconds else None,
        "note": "; ".join(notes),
        **counter_columns(attempt.counters),
    }
