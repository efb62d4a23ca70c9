"""The `kernel-lab` command."""

import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import lab
from lab.gpu import driver, status
from lab.opening import configure_jupyter
from lab.operations import backends

# In a container the only user is often root, whom JupyterLab would refuse.
_JUPYTER = ("--ip=127.0.0.1", "--allow-root")
_COURSE = Path("kernel-lab-course")
_ON_A_GPU = ("gpu", "shapes", "host")
_BENCHMARKS = (*_ON_A_GPU, "sim", "prediction", "panels")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernel-lab", description="With no command, lay out the course if needed and open it."
    )
    parser.add_argument("--version", action="version", version=f"kernel-lab {lab.__version__}")
    parser.set_defaults(action=_open, directory=_COURSE, rest=[])
    commands = parser.add_subparsers(metavar="COMMAND")

    opening = commands.add_parser("open", help="open the course in DIR with JupyterLab")
    opening.add_argument("directory", type=Path, metavar="DIR")
    opening.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="for JupyterLab")

    init = commands.add_parser("init", help="lay out the course in DIR, keeping edited notebooks")
    init.add_argument("directory", type=Path, metavar="DIR")
    init.set_defaults(action=_init)

    progress = commands.add_parser("progress", help="show which exercises you have passed")
    progress.add_argument("directory", type=Path, metavar="DIR", nargs="?")
    progress.set_defaults(action=_progress)

    _add_grade(
        commands.add_parser(
            "grade",
            help="mark a class's notebooks into a CSV file",
            description="Each notebook, folder or zip file in FOLDER is one student's. "
            "This runs their code with your rights: it is no sandbox.",
        )
    )

    doctor = commands.add_parser("doctor", help="say which backend is in use, and why")
    doctor.set_defaults(action=_doctor)

    run = commands.add_parser("run", help="run a Numba CUDA script, on the simulator if need be")
    run.add_argument("--sim", action="store_true", help="simulate even if there is a GPU")
    run.add_argument(
        "--faults", choices=("raise", "warn"), help="whether a fault stops it; by default, it does"
    )
    run.add_argument("script", type=Path)
    run.add_argument("rest", nargs=argparse.REMAINDER, metavar="...", help="for the script")
    run.set_defaults(action=_run)

    bench = commands.add_parser("bench", help="measure speed beside peers")
    bench.add_argument("--only", choices=_BENCHMARKS, help="by default, all that can run here")
    bench.add_argument("--sweep", action="store_true", help="also time every rung, for the panels")
    bench.add_argument("--save", type=Path, metavar="FILE", help="where GPU timings go")
    bench.add_argument("--seed", type=int, default=0, help="from which shapes are drawn")
    bench.set_defaults(action=_bench)

    calibrate = commands.add_parser("calibrate", help="measure this GPU, to predict its times")
    calibrate.add_argument("--save", type=Path, metavar="FILE", help="where the profile goes")
    calibrate.set_defaults(action=_calibrate)
    return parser


def _add_grade(grade: argparse.ArgumentParser) -> None:
    add = grade.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--save", type=Path, metavar="FILE", help="where the marks go")
    add("--exercises", type=Path, metavar="FILE", action="append", help="your own, in Python")
    add("--only", metavar="NAME", nargs="+", help="exercises, or the numbers of notebooks")
    add("--by-file", action="store_true", help="a row for each file, in subfolders too")
    add("--seed", type=int, help="to repeat a marking; by default a fresh one")
    add("--seconds", type=float, default=60, help="the limit for one answer (60)")
    add("--megabytes", type=float, default=2000, help="the limit for one submission (2000)")
    jobs = min(((os.cpu_count() or 1) + 1) // 2, 4)
    add("--jobs", type=int, default=jobs, help=f"submissions at a time ({jobs})")
    grade.set_defaults(action=_grade)


class _MistakeError(Exception):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        _requested_backend()
        if options.action is _run:  # the script's own errors keep their tracebacks
            return _run(options)
        try:
            return options.action(options) or 0
        except (OSError, lab.GpuError) as error:
            raise _MistakeError(error) from None
    except _MistakeError as error:
        print(f"kernel-lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _requested_backend() -> str:
    try:
        return backends.requested("auto")
    except ValueError as error:
        raise _MistakeError(error) from None


def _init(options: argparse.Namespace) -> None:
    from lab.exercises import course

    written = course.install(options.directory)
    print(f"{options.directory}: wrote {len(written)} notebooks, and left all others as they were.")
    if 0 < len(written) < len(course.notebooks()):
        print(f"New: {', '.join(path.name for path in written)}")


def _progress(options: argparse.Namespace) -> None:
    # Where `kernel-lab` and `make lab` open the course.
    usual = (each for each in (_COURSE, Path("notebooks")) if (each / "01_tour.ipynb").exists())
    print(lab.exercises.progress(options.directory or next(usual, Path())))


def _grade(options: argparse.Namespace) -> None:
    from lab.exercises.marking import command

    limits = {name: getattr(options, name) for name in ("seconds", "megabytes", "jobs")}
    for name, value in limits.items():
        if not value > 0:
            raise _MistakeError(f"--{name} must be more than zero, not {value:g}")
    if (options.seed or 0) < 0:
        raise _MistakeError(f"--seed must be from 0 up, not {options.seed}")
    try:
        command.grade(
            options.folder,
            options.save or Path(f"marks-{datetime.now():%Y%m%d-%H%M%S}.csv"),
            files=options.exercises or [],
            only=options.only or [],
            by_file=options.by_file,
            seed=options.seed,
            **limits,
        )
    except command.RequestError as error:
        raise _MistakeError(error) from None


def _open(options: argparse.Namespace) -> int:
    directory = options.directory
    if version("ipywidgets").startswith("7."):  # the lab allows it for Colab's sake
        advice = f"{sys.executable} -m pip install --upgrade ipywidgets"
        raise _MistakeError(f"JupyterLab cannot show the widgets of ipywidgets 7; run: {advice}")
    if directory == _COURSE and any(Path().glob("01_tour.ipynb")):
        directory = options.directory = Path()
    _init(options)
    configure_jupyter()
    command = [sys.executable, "-m", "jupyterlab", *_JUPYTER, "01_tour.ipynb", *options.rest]
    if os.name == "posix":  # become JupyterLab, so that Ctrl-C reaches it alone
        sys.stdout.flush()
        os.chdir(directory)
        os.execv(sys.executable, command)
    return subprocess.call(command, cwd=directory)


def _doctor(options: argparse.Namespace) -> int:
    installed = [f"kernel-lab {lab.__version__}", f"Python {platform.python_version()}"]
    for name in ("numpy", "numba", "numba-cuda"):
        try:
            installed.append(f"{name} {version(name)}")
        except PackageNotFoundError:
            installed.append(f"no {name}")
    print(", ".join(installed))
    wanted, missing = _requested_backend(), status.missing()
    if wanted == "gpu" and missing:
        raise _MistakeError(f"KERNEL_LAB_BACKEND asks for the GPU, but {missing}")
    if wanted == "sim":
        print(
            "Backend: sim, because KERNEL_LAB_BACKEND says so. Unset it to use a GPU if one works."
        )
    elif missing:
        print(f"Backend: sim, because {missing}")
    else:
        print(
            f"Backend: gpu, because {driver.device().name} works "
            f"(compute capability {driver.device().cc})."
        )
    return 0


def _run(options: argparse.Namespace) -> int:
    from lab import dropin

    if not options.script.is_file():
        raise _MistakeError(f"there is no script at {options.script}")
    try:
        dropin.run_script(options.script, options.rest, options.sim, options.faults)
    except (dropin.KernelFault, lab.CompileError, lab.LaunchError, lab.SimulationLimit) as error:
        raise _MistakeError(error) from None
    return 0


def _bench(options: argparse.Namespace) -> None:
    chosen = [options.only] if options.only else _BENCHMARKS
    insists = options.only in _ON_A_GPU or options.sweep or options.save
    if (missing := status.missing()) and set(_ON_A_GPU) & set(chosen):
        if insists:
            raise _MistakeError(f"timing kernels needs a GPU, and {missing}")
        print(f"No GPU benchmarks, because {missing}\n")
    elif "gpu" in chosen:
        from lab.bench import gpu

        gpu.run(options.save or Path(f"timings-{datetime.now():%Y%m%d-%H%M%S}.json"), options.sweep)
    if "shapes" in chosen and not missing:
        from lab.bench import shapes

        if find_spec("torch"):
            shapes.run(abs(options.seed))
        elif options.only:
            raise _MistakeError("the peer for drawn shapes is PyTorch, which is not installed")
    if "host" in chosen and not missing:
        from lab.bench import host

        host.run(abs(options.seed))
    if "sim" in chosen:
        from lab.bench import simulator

        simulator.run()
    if "prediction" in chosen:
        from lab.bench import prediction

        prediction.run(everything=options.only == "prediction")
    if "panels" in chosen:
        from lab.widgets import latency

        print(f"\n{'control change to picture':<28}{'ms':>6}{'new figure ms':>15}{'ratio':>7}")
        for name, (ours, figure) in latency.measure().items():
            print(f"{name:<28}{ours * 1e3:>6.0f}{figure * 1e3:>15.0f}{figure / ours:>7.2f}")


def _calibrate(options: argparse.Namespace) -> None:
    from lab.prediction.calibration import calibrate

    path = options.save or Path(f"gpu-{datetime.now():%Y%m%d-%H%M%S}.json")
    if path.is_dir():
        raise _MistakeError(f"{path} is a folder; --save takes the name of a file")
    try:
        gpu = calibrate(lambda name, value: print(f"{name:<42}{value:>12.4g}", flush=True))
    except MemoryError as error:
        raise _MistakeError(f"calibration failed: {error}") from None
    gpu.save(path)
    print(f"Saved the profile of {gpu.name}. To use it, pass gpu={str(path)!r}.")
