"""Every rung by dtype, size and tile or block, for the panels of people who have no GPU."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from tqdm import tqdm

from lab.bench.workloads import Workload
from lab.kernels import comparison, matmul, reduction
from lab.kernels.rung import Ladder
from lab.recordings import Entry

_DTYPES = ("float16", "bfloat16", "float32", "float64", "int32")
_CUBES = [(1, n, n, n) for n in (32, 64, 128, 256, 512, 1024, 2048, 4096)]
_LENGTHS = [(1 << power,) for power in range(10, 29, 2)]
_FAMILIES: dict[str, tuple[Ladder, Sequence[str], Sequence[tuple[int, ...]]]] = {
    "matmul": (matmul.LADDER, (*_DTYPES, "flex32"), _CUBES),
    "lt": (comparison.LADDER, _DTYPES, _LENGTHS),
    "sum": (reduction.LADDER, _DTYPES, _LENGTHS),
}
# A setting that has become this slow is not timed at larger sizes. A rung's default goes further.
_SLOW_SECONDS = {False: 0.002, True: 0.04}


class _Setting(NamedTuple):
    op: str
    dtype: str
    kernel: str
    tuning: dict[str, Any]


def _settings() -> list[_Setting]:
    found = []
    for op, (ladder, dtypes, _) in _FAMILIES.items():
        options: list[tuple[str, dict[str, Any]]] = [("auto", {})]
        for name, rung in ladder.rungs.items():
            knob = "tile" if "tile" in rung.parameters else "block"
            choices = rung.parameters[knob].choices
            values = (4, 8, 16, 32) if isinstance(choices, range) else choices
            options += [(name, {}), *((name, {knob: value}) for value in values)]
        found += [_Setting(op, dtype, *option) for dtype in dtypes for option in options]
    return found


def _works(setting: _Setting) -> bool:
    """Checks a setting at one size, which also compiles it into the cache on disk."""
    shape = _FAMILIES[setting.op][2][3]
    try:
        Workload(setting.op, setting.dtype, shape).check(setting.kernel, setting.tuning)
    except ValueError:  # the rung refuses this dtype or this GPU
        return False
    return True


def measure() -> list[Entry]:
    settings = _settings()
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 12), get_context("spawn")) as pool:
        verdicts = list(tqdm(pool.map(_works, settings), "Compiling", len(settings), leave=False))
    usable = [setting for setting, works in zip(settings, verdicts, strict=True) if works]
    entries: list[Entry] = []
    pairs = [(op, dtype) for op, (_, dtypes, _) in _FAMILIES.items() for dtype in dtypes]
    for op, dtype in tqdm(pairs, "Timing", leave=False):
        going = [setting for setting in usable if (setting.op, setting.dtype) == (op, dtype)]
        for shape in _FAMILIES[op][2]:
            work = Workload(op, dtype, shape)
            timed = [work.time(setting.kernel, setting.tuning, repeats=5) for setting in going]
            entries += work.time_peers(repeats=5)
            entries += {(entry.kernel, repr(entry.tuning)): entry for entry in timed}.values()
            going = [
                setting
                for setting, entry in zip(going, timed, strict=True)
                if entry.timing.median < _SLOW_SECONDS[not setting.tuning]
            ]
    return entries
