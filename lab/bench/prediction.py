"""What a prediction costs, and how near it comes to the recorded times of the lab's own rungs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from lab import recordings
from lab.bench.memory import peak_megabytes
from lab.operations import tasks
from lab.operations.backends import Planner
from lab.operations.call import Call
from lab.operations.predict import predict_planned
from lab.prediction import gpus
from lab.recordings import Entry

_GPU = "H200"  # of the shipped recording
_EVERY = 7  # questions; it shares no factor with the numbers of rungs, sizes or dtypes
_NEAR_BEST = 1.1


class Forecast(NamedTuple):
    predicted: float
    recorded: float
    cost: float  # seconds of this computer's

    @property
    def error(self) -> float:
        return max(self.predicted / self.recorded, self.recorded / self.predicted) - 1


def predicted(entry: Entry) -> float:
    task, gpu = tasks.named(entry.op, entry.dtype, entry.shape), gpus.load(_GPU)
    planner = Planner(gpu.cc, gpu.multiprocessors)
    task.run(Call(planner, entry.tuning), task.stand_ins(), entry.kernel, None)
    return predict_planned(planner, gpu, entry.op).seconds


def questions() -> list[list[Entry]]:
    """The recorded settings of one rung on one problem, for each rung and problem."""
    found = defaultdict(list)
    for entry in recordings.load(recordings.SHIPPED).entries:
        if entry.op in tasks.LADDERS and not entry.is_peer:
            found[entry.op, entry.kernel, entry.dtype, entry.shape].append(entry)
    return list(found.values())


def forecasts(entries: list[Entry]) -> Iterator[Forecast]:
    for entry in entries:
        started = time.process_time()
        seconds = predicted(entry)
        yield Forecast(seconds, entry.timing.median, time.process_time() - started)


def _measure(every: int) -> tuple[dict[str, list[list[Forecast]]], float]:
    chosen, before, by_operation = questions()[::every], peak_megabytes(), defaultdict(list)
    for entries in chosen:
        by_operation[entries[0].op].append(list(forecasts(entries)))
    return by_operation, peak_megabytes() - before


def run(everything: bool = False) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        by_operation, megabytes = fresh.submit(_measure, 1 if everything else _EVERY).result()
    by_operation["all"] = [rivals for own in by_operation.values() for rivals in own]
    print(
        f"\n{f'predicted for {_GPU}':<20}{'settings':>9}{'median error':>14}{'90th':>7}"
        f"{'best setting found':>20}{'median s':>10}{'most s':>8}"
    )
    for name, own in by_operation.items():
        errors, costs = zip(*((t.error, t.cost) for rivals in own for t in rivals), strict=True)
        found = [
            min(rivals, key=lambda t: t.predicted).recorded
            <= _NEAR_BEST * min(t.recorded for t in rivals)
            for rivals in own
            if len(rivals) > 1
        ]
        print(
            f"{name:<20}{len(errors):>9}{np.median(errors):>14.0%}{np.percentile(errors, 90):>7.0%}"
            f"{f'{sum(found)} of {len(found)}':>20}{np.median(costs):>10.2f}{max(costs):>8.1f}"
        )
    print(f"The peak memory of the process grew by {megabytes:.0f} MB.")
