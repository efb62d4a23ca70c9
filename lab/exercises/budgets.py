"""What a budget can count, and how a verdict says it."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

from lab.base.choices import check_choice
from lab.prediction.result import duration

Budget: TypeAlias = Mapping[str, float | tuple[float | None, float | None]]


class Wording(NamedTuple):
    """What is counted, and what to think about if there is too much of it, or too little."""

    noun: str
    too_much: str = ""
    too_little: str = ""


_COALESCE = "Memory moves in sectors of 32 bytes, so a warp's lanes should touch neighbours."
_FEWER = "A request is one access by one warp: keep all its lanes busy, and repeat none."
_BANKS = "Lanes wait for each other when they want different words from one bank."
_COMBINE = "Combine values within a thread or a block first, and update the total once."
_SAME_PLACE = "Atomics on one element take turns. Spread them out, or combine them first."
_REPEATS = "Look for work that is repeated, by one thread or by several."
_SHARED = "The lesson is to keep data in shared memory."
_PRIVATE = "The lesson is to give each block a copy of its own in shared memory."
WORDS = {
    "global_load_requests": Wording("load requests to global memory", _FEWER),
    "global_load_sectors": Wording("sectors loaded", _COALESCE),
    "global_load_bytes": Wording(
        "bytes loaded from global memory",
        "Some values are loaded more than once. Keep them in variables or in shared memory.",
    ),
    "global_store_requests": Wording("store requests to global memory", _FEWER),
    "global_store_sectors": Wording("sectors stored", _COALESCE),
    "global_store_bytes": Wording(
        "bytes stored to global memory",
        "Some elements are stored more than once. One thread should store each, once it is final.",
    ),
    "global_bytes": Wording("bytes moved to and from global memory", _REPEATS),
    "shared_requests": Wording("requests to shared memory", _FEWER, _SHARED),
    "shared_wavefronts": Wording("passes through shared memory's banks", _BANKS, _SHARED),
    "shared_wavefronts_ideal": Wording(
        "passes through the banks, conflicts aside", _FEWER, _SHARED
    ),
    "remote_requests": Wording("requests to another block's shared memory", _FEWER),
    "remote_bytes": Wording("bytes moved to and from other blocks' shared memory", _REPEATS),
    "bank_conflicts": Wording("bank conflicts", _BANKS),
    "atomics": Wording("atomic updates", _COMBINE),
    "global_atomics": Wording("atomic updates of global memory", _COMBINE),
    "global_atomic_requests": Wording("atomic requests to global memory", _COMBINE),
    "global_atomic_sectors": Wording("sectors updated by atomics", _COMBINE),
    "global_atomic_bytes": Wording("bytes of global memory updated by atomics", _COMBINE),
    "global_atomic_contention": Wording("waits at an atomic in global memory", _SAME_PLACE),
    "shared_atomics": Wording("atomic updates of shared memory", _COMBINE, _PRIVATE),
    "shared_atomic_requests": Wording("atomic requests to shared memory", _COMBINE, _PRIVATE),
    "shared_atomic_bytes": Wording("bytes of shared memory updated by atomics", _COMBINE, _PRIVATE),
    "shared_atomic_conflicts": Wording("bank conflicts between atomics", _BANKS),
    "shared_atomic_contention": Wording("waits at an atomic in shared memory", _SAME_PLACE),
    "barriers": Wording(
        "waits of a warp at a barrier",
        "A barrier is needed only where threads read what others wrote, or the reverse.",
        "The threads of a block should work together, with barriers between the steps.",
    ),
    "branches": Wording("branches taken by warps", _REPEATS),
    "divergent_branches": Wording(
        "branches that split a warp",
        "A split warp runs both sides in turn. Let neighbouring threads go the same way.",
    ),
    "flops": Wording("floating-point operations", _REPEATS),
    "tensor_core_flops": Wording(
        "flops on the tensor cores", _REPEATS, "The products belong in an `mma` instruction."
    ),
    "warp_operations": Wording(
        "operations by warps", "A warp takes as long as its busiest lane. Even out their work."
    ),
    "thread_operations": Wording("operations by threads", _REPEATS),
    "active_lanes": Wording(
        "of a warp's 32 lanes at work on average",
        too_little="The other lanes wait for them. Even out the work within each warp.",
    ),
    "arithmetic_intensity": Wording(
        "flops for each byte of global memory", too_little="Use each loaded value more often."
    ),
    "launches": Wording(
        "launches",
        "Each launch costs microseconds. Give it more threads, or fuse two kernels.",
        "Blocks cannot wait for each other within a launch, so each stage needs its own.",
    ),
    "seconds": Wording(
        "predicted on an H100", too_little="No kernel that does all of the work is that fast."
    ),
}


def bounds(budget: Budget, name: str) -> tuple[float | None, float | None]:
    """The least and the most. One number by itself is the most."""
    given: Any = budget[name]
    return tuple(given) if isinstance(given, tuple | list) else (None, given)


def validate(budget: Budget) -> None:
    for name in budget:
        check_choice("counter", name, WORDS)
        pair = bounds(budget, name)
        numbers = [bound for bound in pair if bound is not None]
        is_sound = all(isinstance(bound, Real) and bound >= 0 for bound in numbers)
        if len(pair) != 2 or not numbers or not is_sound or numbers != sorted(numbers):
            raise ValueError(
                f"the budget of {name} must be the most, or (least, most) with None for an open "
                f"end, not {budget[name]!r}"
            )


def amount(name: str, value: float) -> str:
    if name == "seconds":
        return duration(value)
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def counted(name: str, value: float) -> str:
    """Such as "3 launches" and "1 launch": the noun's first plural is the one that is counted."""
    noun = WORDS[name].noun
    if value == 1 and name != "active_lanes":
        noun = re.sub(r"(?<=ch|ss)es\b|s\b", "", noun, count=1)
    return f"{amount(name, value)} {noun}"


def allowed(budget: Budget, name: str) -> str:
    least, most = (None if end is None else amount(name, end) for end in bounds(budget, name))
    if least is None or most is None:
        return f"at most {most}" if least is None else f"at least {least}"
    return least if least == most else f"{least} to {most}"


def objection(budget: Budget, name: str, spent: float) -> str | None:
    """Why this much is outside the budget, if it is."""
    (least, most), words = bounds(budget, name), WORDS[name]
    is_over = most is not None and spent > most
    if not is_over and (least is None or spent >= least):
        return None
    return (
        f"It {'takes' if is_over else 'has only'} {counted(name, spent)}, "
        f"and the budget is {allowed(budget, name)}. "
        f"{words.too_much if is_over else words.too_little}"
    ).strip()
