import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_server.services.contents.filemanager import FileContentsManager
from jupyter_server.services.contents.manager import ContentsManager
from traitlets.config.loader import KVArgParseConfigLoader

import lab
from lab import cli
from lab._numba import HAS_NUMBA_CUDA
from lab.bench import gpu, plain_kernels
from lab.gpu import status

SCRIPT = """
import sys
import numpy as np
from numba import cuda

@cuda.jit
def fill(out):
    out[cuda.grid(1)] = 7

out = np.zeros(int(sys.argv[1]))
fill[1, 4](out)
print(out.sum())
"""


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.delenv("KERNEL_LAB_BACKEND", raising=False)
    monkeypatch.setattr(status, "missing", lambda: "there is no driver")


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_lab_shows_only_the_course():
    root = Path(__file__).parents[2]
    recipe = subprocess.check_output(["make", "-sn", "lab"], cwd=root, text=True).splitlines()[-1]
    options = cli._parser().parse_args(recipe.split()[3:])
    config = KVArgParseConfigLoader(options.rest, classes=[ContentsManager]).load_config()
    files = FileContentsManager(root_dir=str(root / options.directory), config=config)
    shown = sorted(entry["name"] for entry in files.get("")["content"])
    assert shown == sorted(path.name for path in root.glob("notebooks/*.ipynb"))


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"kernel-lab {lab.__version__}\n"


def test_doctor_gives_the_backend_and_the_reason(no_gpu, capsys):
    assert cli.main(["doctor"]) == 0
    assert "Backend: sim, because there is no driver" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "backend", "message"),
    [
        (["doctor"], "gpu", "asks for the GPU, but there is no driver"),
        (["doctor"], "tpu", "choose from auto, gpu, sim"),
        (["run", "absent.py"], "", "no script at absent.py"),
        (["bench", "--only", "gpu"], "", "needs a GPU"),
        (["bench", "--only", "host"], "", "needs a GPU"),
        (["init", __file__], "", "test_cli.py"),
    ],
)
def test_a_mistake_is_one_line_and_a_failing_status(
    no_gpu, monkeypatch, capsys, arguments, backend, message
):
    monkeypatch.setenv("KERNEL_LAB_BACKEND", backend)
    assert cli.main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.skipif(os.name != "posix", reason="JupyterLab replaces the process only there")
def test_no_command_lays_out_the_course_and_opens_it_on_loopback(tmp_path, monkeypatch):
    started = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", lambda program, arguments: sys.exit(started.extend(arguments)))
    with pytest.raises(SystemExit):
        cli.main([])
    assert started[1:] == ["-m", "jupyterlab", "--ip=127.0.0.1", "--allow-root", "01_tour.ipynb"]
    assert os.path.samefile("01_tour.ipynb", tmp_path / "kernel-lab-course" / "01_tour.ipynb")


def test_jupyterlab_is_not_opened_with_widgets_that_it_cannot_show(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "version", lambda name: "7.7.1")
    assert cli.main(["open", str(tmp_path / "course")]) == 1
    assert "pip install --upgrade ipywidgets" in capsys.readouterr().err


def test_run_simulates_a_script_and_reports_its_fault(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert command("-m", "lab", "run", "--sim", script, "4").stdout == "28.0\n"
    failed = command("-m", "lab", "run", "--sim", script, "3")
    assert failed.returncode == 1
    assert "out-of-bounds" in failed.stderr
    assert "Traceback" not in failed.stderr


@pytest.mark.parametrize("environment", [{}, {"NUMBA_ENABLE_CUDASIM": "1"}])
def test_importing_lab_loads_neither_jupyter_nor_matplotlib(environment):
    heavy = {"IPython", "ipywidgets", "matplotlib"}
    code = f"import lab, sys; print([name for name in {heavy} if name in sys.modules])"
    assert command("-c", code, **environment).stdout == "[]\n"


@pytest.mark.parametrize("name", plain_kernels.SIZES)
def test_the_benchmark_checks_the_results_that_it_times(name):
    size = plain_kernels.SIZES[name]
    assert plain_kernels.timed(lab.simulate, name, size) > 0
    with pytest.raises(RuntimeError, match="wrong result"):
        plain_kernels.timed(lambda *launch: None, name, size)


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda, to break it")
def test_a_broken_cuda_install_leads_to_the_simulator_with_one_line():
    code = """
import sys
sys.modules["cuda.core"] = None
import lab
print(lab.reduce([1, 2], "sum"), lab.reduce([3, 4], "sum"))
"""
    done = command("-c", code, KERNEL_LAB_BACKEND="auto")
    assert done.stdout == "3 7\n"
    (line,) = done.stderr.splitlines()
    assert "uses the simulator, because numba-cuda does not import" in line
    assert "pip install" in line


def test_timing_without_a_gpu_says_so(no_gpu):
    with pytest.raises(lab.GpuError, match="timing needs a GPU, and there is no driver"):
        lab.time_on_gpu(lambda: None)


def test_the_benchmark_refuses_a_bad_path_before_it_measures(tmp_path):
    with pytest.raises(OSError, match="cannot write"):
        gpu.run(tmp_path / "absent" / "timings.json", every_rung=False)
