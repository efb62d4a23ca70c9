"""Running out of memory, crashing the context, and compiling only once."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lab

pytestmark = pytest.mark.gpu


def run_python(code, cache):
    environment = os.environ | {
        "KERNEL_LAB_CACHE": str(cache),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    return done.stdout + done.stderr


def test_the_call_after_running_out_of_memory_works():
    column = lab.to_gpu(np.ones((1 << 20, 1), np.float32))
    row = lab.to_gpu(np.ones((1, 1 << 20), np.float32))
    with pytest.raises(MemoryError, match="no room"):
        lab.matmul(column, row)
    assert lab.matmul(row, column).copy_to_host() == 1 << 20


def test_a_crashed_context_says_what_to_do(tmp_path):
    code = """
import lab, numpy as np
def stray(x):
    x[1 << 40] = 1
try:
    lab.launch(stray, 1, 1, np.zeros(1), backend="gpu")
except lab.GpuError:
    lab.reduce(np.ones(4), "sum", backend="gpu")
"""
    last = [line for line in run_python(code, tmp_path).splitlines() if "GpuError" in line][-1]
    assert "restart" in last
    assert "lab.simulate" in last


def test_a_second_process_does_not_compile_and_damage_is_repaired(tmp_path):
    code = """
import lab, numpy as np
from lab.gpu import compiler
real = compiler.to_cubin
compiler.to_cubin = lambda *args: print("compiling") or real(*args)
print(lab.reduce(np.ones(9), "sum", backend="gpu"))
"""
    assert run_python(code, tmp_path).split() == ["compiling", "9.0"]
    assert run_python(code, tmp_path).split() == ["9.0"]
    (path,) = (tmp_path / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert run_python(code, tmp_path).split() == ["compiling", "9.0"]
