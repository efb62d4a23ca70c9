"""Every rung by dtype, size and first parameter, for the panels of people who have no GPU."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from tqdm import tqdm

from lab.bench import compiling
from lab.bench.workloads import Workload
from lab.kernels.rung import Rung
from lab.operations import tasks
from lab.operations.backends import Planner
from lab.operations.call import Call
from lab.operations.tasks import LADDERS
from lab.recordings import Entry

_DTYPES = ("float16", "bfloat16", "float32", "float64", "int32")
_CUBES = [(1, n, n, n) for n in (32, 64, 128, 256, 512, 1024, 2048, 4096)]
_LENGTHS = [(1 << power,) for power in range(10, 29, 2)]
_SHAPES: dict[str, Sequence[tuple[int, ...]]] = {"matmul": _CUBES, "lt": _LENGTHS, "sum": _LENGTHS}
_WORK = [("matmul", "flex32"), *((op, dtype) for op in LADDERS for dtype in _DTYPES)]
# A setting that has become this slow is not timed at larger sizes. A rung's default goes further.
_SLOW_SECONDS = {False: 0.002, True: 0.04}


class _Setting(NamedTuple):
    op: str
    dtype: str
    kernel: str
    tuning: dict[str, Any]


def _tunings(rung: Rung) -> list[dict[str, Any]]:
    """Its defaults, and each value of its first parameter: of a long range, the powers of two."""
    for name, parameter in rung.parameters.items():
        values = parameter.choices
        if isinstance(values, range) and len(values) > 8:
            values = [value for value in values if value >= 4 and value.bit_count() == 1]
        return [{}, *({name: value} for value in values)]
    return [{}]


def _settings() -> list[_Setting]:
    found = []
    for op, dtype in _WORK:
        found.append(_Setting(op, dtype, "auto", {}))
        for name, rung in LADDERS[op].rungs.items():
            found += [_Setting(op, dtype, name, tuning) for tuning in _tunings(rung)]
    return found


def _plan(setting: _Setting, backend: Planner) -> None:
    for shape in _SHAPES[setting.op]:
        task = tasks.named(setting.op, setting.dtype, shape)
        task.run(Call(backend, setting.tuning), task.stand_ins(), setting.kernel, None)


def measure() -> list[Entry]:
    settings = _settings()
    kernels = compiling.ahead([partial(_plan, setting) for setting in settings])
    usable = [setting for setting, count in zip(settings, kernels, strict=True) if count]
    entries: list[Entry] = []
    for op, dtype in tqdm(_WORK, "Timing", leave=False):
        going = [setting for setting in usable if (setting.op, setting.dtype) == (op, dtype)]
        checked = Workload(op, dtype, _SHAPES[op][3])
        for setting in going:
            checked.check(setting.kernel, setting.tuning)
        for shape in _SHAPES[op]:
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
