"""Runs the GPU benchmarks, and saves them as a recording."""

import os
from dataclasses import replace
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import lab
from lab.bench import sweep, targets
from lab.gpu import driver
from lab.recordings import Recording

METHOD = (
    "CUDA events around each call, queued behind a delay kernel so that launch cost is left out; "
    "operands on the GPU, random, L2 cold; median and quartiles after a warm-up; "
    "cuBLAS with TF32 off"
)


def _versions() -> dict[str, str]:
    found = {"kernel-lab": lab.__version__, "CUDA driver": str(driver.call("cuDriverGetVersion"))}
    for name in ("numba", "numba-cuda", "numpy", "torch", "cupy-cuda12x", "cupy-cuda13x"):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def run(path: Path, every_rung: bool) -> None:
    if path.is_dir() or not os.access(path.parent, os.W_OK):  # find out before minutes of work
        raise OSError(f"cannot write a file at {path}")
    print(f"{driver.device().name}. {METHOD}.")
    entries = tuple(targets.measure())
    recording = Recording(driver.device().name, str(date.today()), _versions(), METHOD, entries)
    recording.save(path)
    if every_rung:
        # Where both measured the same work, the later entry stays: it has more repeats.
        both = *sweep.measure(), *entries
        once = {(e.op, e.kernel, e.dtype, e.shape, repr(e.tuning)): e for e in both}
        replace(recording, entries=tuple(once.values())).save(path)
    print(f"Saved {path}. Set KERNEL_LAB_TIMINGS to it, and the panels show these timings.")
