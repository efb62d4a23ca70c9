"""The simulator beside Numba's own and beside `njit`, and its time and memory as the work grows."""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import geometric_mean, median
from timeit import repeat

import numpy as np

from lab.base.hardware import ceil_div
from lab.bench import irregular_kernels, plain_kernels
from lab.bench.memory import peak_megabytes
from lab.prediction.simulation import simulate

_REPEATS = 15
_GROWING = (512, 1104)  # the second is ten times the work


def _numba_seconds(name: str) -> float:
    command = [sys.executable, "-m", plain_kernels.__name__, name]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    return float(
        subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def _our_seconds(name: str, observed: bool) -> float:
    launch = partial(simulate, check=observed, count=observed)
    times = [
        plain_kernels.timed(launch, name, plain_kernels.SIZES[name]) for _ in range(_REPEATS + 1)
    ]
    return median(times[1:])


def _seconds_and_megabytes(n: int) -> tuple[float, float]:
    launch = partial(simulate, progress=lambda fraction: None)
    plain_kernels.timed(launch, "tiled_matmul", 64)
    seconds = plain_kernels.timed(launch, "tiled_matmul", n)
    return seconds, peak_megabytes()


def beside_njit(name: str, scale: int, seed: int = 0) -> tuple[float, float]:
    """The seconds that `njit` takes, and those of the simulator with checks and counters on."""
    function, make_inputs, usual = irregular_kernels.CASES[name]
    size, threads = usual * scale, irregular_kernels.THREADS
    inputs, (kernel, loop) = (
        make_inputs(size, np.random.default_rng(seed)),
        irregular_kernels.both(function),
    )
    ours, theirs = np.zeros((2, size), np.float32)
    launch = partial(
        simulate, kernel, ceil_div(size, threads), threads, ours, inputs, progress=lambda _: None
    )
    runs = partial(loop, theirs, inputs), launch
    peer, observed = (median(repeat(run, repeat=4, number=1)[1:]) for run in runs)
    # A GPU fuses multiply-adds, which moves a few points across the Mandelbrot set's edge.
    if np.mean(ours != theirs) > 1e-3:
        raise RuntimeError(f"{name} gave a wrong result")
    return peer, observed


def _report_beside_cudasim() -> None:
    print(
        f"{'kernel':<20}{'CUDASIM s':>10}{'plain ms':>10}{'times':>9}"
        f"{'observed ms':>13}{'times':>9}"
    )
    gains = []
    for name, n in plain_kernels.SIZES.items():
        peer, plain, observed = (
            _numba_seconds(name),
            _our_seconds(name, False),
            _our_seconds(name, True),
        )
        gains.append((peer / plain, peer / observed))
        row = f"{f'{name} {n}':<20}{peer:>10.2f}{plain * 1e3:>10.2f}{peer / plain:>9,.0f}"
        print(f"{row}{observed * 1e3:>13.2f}{peer / observed:>9,.0f}", flush=True)
    plain, observed = map(geometric_mean, zip(*gains, strict=True))
    print(f"{'geometric mean':<40}{plain:>9,.0f}{observed:>22,.0f}")


def _report_growth() -> None:
    for n in _GROWING:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, megabytes = fresh.submit(_seconds_and_megabytes, n).result()
        print(
            f"tiled_matmul {n}, observed: {seconds:.1f} s, {seconds / n**3 * 1e9:.1f} ns a "
            f"multiply-add, process peak {megabytes:.0f} MB"
        )


def _report_beside_njit() -> None:
    print(f"\n{'kernel':<20}{'njit ms':>10}{'observed ms':>13}{'slower':>9}")
    for name, (*_, usual) in irregular_kernels.CASES.items():
        for scale in (1, 10):
            peer, observed = beside_njit(name, scale)
            row = f"{f'{name} {usual * scale}':<20}{peer * 1e3:>10.1f}{observed * 1e3:>13,.0f}"
            print(f"{row}{observed / peer:>9,.0f}", flush=True)


def run() -> None:
    _report_beside_cudasim()
    _report_growth()  # before this process grows, since a child starts from its parent's peak
    _report_beside_njit()
