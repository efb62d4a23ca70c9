"""Unchanged Numba CUDA programs, in drop-in mode."""

import os
import pickle
import subprocess
import sys
import textwrap
import warnings

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import lab
from lab import dropin
from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.gpu import status

imported_to_device, imported_jit = cuda.to_device, cuda.jit  # as `from numba.cuda import ...` does


@cuda.jit
def double(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = 2 * x[i]


def test_names_and_kernels_from_before_are_switched_and_switched_back():
    before = imported_to_device, cuda.jit, type(double).configure
    assert dropin.enable(force=True)
    assert dropin.enable()
    try:
        x = imported_to_device(np.arange(5.0))
        double[1, 32](x, x)
        assert x.copy_to_host().tolist() == [0, 2, 4, 6, 8]
        assert imported_jit("void(int32[:])")(lambda a: None).declared_signatures
    finally:
        dropin.disable()
    assert (imported_to_device, cuda.jit, type(double).configure) == before
    assert not dropin.is_enabled()


def test_with_a_gpu_it_stays_out_of_the_way_unless_asked(monkeypatch):
    monkeypatch.setattr(status, "missing", lambda: None)
    monkeypatch.delenv("KERNEL_LAB_BACKEND", raising=False)
    assert not dropin.enable()
    try:
        assert dropin.enable(force=True)
        assert lab.reduce(np.ones(9, np.float32), "sum") == 9
        dropin.disable()
        assert "KERNEL_LAB_BACKEND" not in os.environ
        monkeypatch.setenv("KERNEL_LAB_BACKEND", "sim")
        assert dropin.enable()
    finally:
        dropin.disable()


@pytest.mark.usefixtures("on")
class TestWhileOn:
    def test_host_arrays_are_copied_as_their_hints_say(self):
        x, out = np.arange(4.0), np.zeros(4)
        double[1, 4](x, cuda.In(out))
        assert not out.any()
        double[1, 4](cuda.In(x), cuda.Out(out))
        assert out.tolist() == [0, 2, 4, 6]
        double[1, 4](cuda.InOut(out), x)
        assert x.tolist() == [0, 4, 8, 12]
        with pytest.raises(dropin.KernelFault, match="uninitialized-read"):
            double[1, 4](cuda.Out(x), out)
        with pytest.raises(ValueError, match="contiguous"):
            double[1, 4](x[::2], out)

    def test_forall(self):
        out = cuda.device_array(3000)
        double.forall(0)(np.ones(3000), out)
        assert np.isnan(out.copy_to_host()).all()
        double.forall(3000)(np.ones(3000), out)
        assert (out.copy_to_host() == 2).all()
        with pytest.raises(ValueError, match="-1"):
            double.forall(-1)

    def test_device_arrays_and_their_views(self):
        host = np.arange(12, dtype=np.float32).reshape(3, 4)
        table = cuda.to_device(host)
        double[1, 4](table[0], table[2])
        double[1, 4](table[:, 1], table[:, 3])
        table[1, :2] = -1
        host[2], host[:, 3], host[1, :2] = 2 * host[0], [2, 10, 4], -1
        np.testing.assert_array_equal(table.copy_to_host(), host, strict=True)
        assert table[1, 2] == 6
        assert table.reshape(12)[3:5].copy_to_host().tolist() == [2, -1]
        assert cuda.device_array_like(host.T).is_f_contiguous()
        assert cuda.to_device(table) is table
        assert cuda.to_device(np.float32(3)).copy_to_host() == 3
        with pytest.raises(TypeError, match="dtype"):
            table.copy_to_host(np.zeros((3, 4)))

    def test_a_copy_of_unwritten_memory_is_unwritten_too(self):
        source, target = cuda.device_array(4), cuda.to_device(np.zeros(4))
        source[:2] = 1
        target.copy_to_device(source)
        double[1, 2](target, np.zeros(4))
        with pytest.raises(dropin.KernelFault, match=r"x\[2\]"):
            double[1, 4](target, np.zeros(4))

    def test_streams_events_and_pinned_memory(self):
        stream, start, end = cuda.stream(), cuda.event(), cuda.event()
        x, out, called = cuda.pinned_array(4), cuda.managed_array(4), []
        x[:] = 3
        with pytest.raises(ValueError, match="record"):
            start.elapsed_time(end)
        with stream.auto_synchronize(), cuda.pinned(x):
            start.record(stream)
            double[1, 4, stream, 0](cuda.to_device(x, stream=stream), out)
            end.record(stream)
            stream.add_callback(lambda _, code, arg: called.append(arg), "done")
        end.synchronize()
        assert out.tolist() == [6] * 4
        assert called == ["done"]
        assert cuda.event_elapsed_time(start, end) > 0
        with cuda.mapped(x) as view:
            double[1, 4](out, view)
        assert x.tolist() == [12] * 4

    def test_the_device_says_that_it_is_the_simulator(self, capsys):
        assert cuda.is_available()
        assert cuda.detect()
        assert "simulator" in capsys.readouterr().out
        with cuda.gpus[0]:
            assert cuda.get_current_device().compute_capability == (9, 0)
        assert cuda.current_context().get_memory_info().total > 0
        with pytest.raises(IndexError):
            cuda.select_device(1)

    def test_declared_signatures_convert_refuse_and_freeze(self):
        offset = 0

        @cuda.jit("int8(int8)", device=True)
        def narrow(x):
            return x + 1

        @cuda.jit("void(float64[:], float32, int32)")
        def store(out, x, n):
            out[0], out[1] = x + offset, narrow(n)

        out, offset = np.zeros(2), 5
        store[1, 1](out, 0.1, 127)
        assert out.tolist() == [float(np.float32(0.1)), -128]
        with pytest.raises(TypeError, match="signature declares"):
            store[1, 1](np.zeros(2, np.int32), 0.1, 1)
        with pytest.raises(TypingError, match="lists"):
            cuda.jit("void(int32)")(lambda n: [n])
        with pytest.raises(TypeError, match="void"):
            cuda.jit("int32(int32)")(lambda n: n)

    def test_a_lone_signature_may_differ_in_sign(self):
        out = np.zeros(1, np.uint8)
        cuda.jit("void(int8[:], int8[:])")(double.py_func)[1, 1](np.int8([-1]), out)
        assert out[0] == 254

    def test_a_kernel_made_by_exec(self):
        exec("def made(out):\n    out[0] = 5", namespace := {})
        cuda.jit(namespace["made"])[1, 1](out := np.zeros(1))
        assert out[0] == 5

    @pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
    def test_inspect_asm_gives_real_ptx(self):
        (ptx,) = cuda.jit("void(f4[:], f8[:])")(double.py_func).inspect_asm().values()
        assert "cvt.f64.f32" in ptx

    def test_vectorize_and_guvectorize(self):
        @numba.vectorize(["float32(float32, float32)"], target="cuda")
        def combine(x, y):
            return x + 2 * y

        @numba.guvectorize(["void(float32[:], float32[:])"], "(n)->()", target="cuda")
        def spread(row, out):
            out[0] = row.max() - row.min()

        x = np.arange(6, dtype=np.float32)
        assert combine(x, np.float32(1)).tolist() == (x + 2).tolist()
        assert combine(cuda.to_device(x), x).copy_to_host().tolist() == (3 * x).tolist()
        assert spread(x.reshape(2, 3) ** 2).tolist() == [4, 16]

    def test_faults_raise_and_warnings_warn(self):
        @cuda.jit
        def leave_early(out):
            if cuda.threadIdx.x >= out.size:
                return
            cuda.syncthreads()
            out[cuda.threadIdx.x] = 1

        with pytest.raises(dropin.KernelFault, match=r"out\[3\]") as caught:
            double[1, 4](np.ones(4), np.ones(3))
        assert pickle.loads(pickle.dumps(caught.value)).report.faults[0].kind == "out-of-bounds"
        out = np.zeros(3)
        with pytest.warns(dropin.KernelWarning, match="divergent-barrier") as record:
            leave_early[1, 4](out)
        assert out.all()
        assert record[0].filename == __file__
        with warnings.catch_warnings(action="error"):
            leave_early[1, 3](out)

    def test_what_will_not_compile_runs_and_warns_once_for_each_place(self):
        @cuda.jit
        def roots(x, out):
            i = cuda.grid(1)
            out[i] = np.sqrt(x[i])
            out[i] += x.max()

        out = np.zeros(4)
        with warnings.catch_warnings(record=True, action="always") as record:
            roots[1, 4](np.full(4, 9.0), out)
            roots[1, 4](np.full(8, 9, np.float32), out)
        assert (out == 12).all()
        assert [(w.category, w.filename) for w in record] == [(dropin.KernelWarning, __file__)] * 2
        first, second = (str(each.message) for each in record)
        assert all(text in first for text in ("will-not-compile", "`np.sqrt`", "`math.sqrt`"))
        assert "max(row)" in second

    def test_a_declared_layout_refuses_no_launch(self):
        @cuda.jit("void(float64[:, ::1])")
        def mark(m):
            m[0, 1] = 1

        m = np.zeros((2, 2), order="F")
        mark[1, 1](m)
        assert m.tolist() == [[0, 1], [0, 0]]

    def test_the_limit_comes_from_the_environment(self, monkeypatch):
        monkeypatch.setenv("KERNEL_LAB_LIMIT", "100")
        with pytest.raises(lab.SimulationLimit, match="KERNEL_LAB_LIMIT"):
            double[4, 32](np.ones(4), np.ones(4))
        monkeypatch.setenv("KERNEL_LAB_LIMIT", "lots")
        with pytest.raises(ValueError, match="lots"):
            double[4, 32](np.ones(4), np.ones(4))

    def test_random_numbers_are_numbas(self):
        from numba.cuda import random

        @cuda.jit
        def draw(states, out):
            i = cuda.grid(1)
            out[i] = random.xoroshiro128p_uniform_float32(states, i)

        states, out = random.create_xoroshiro128p_states(40, seed=3), np.zeros(40, np.float32)
        host = states.copy_to_host()
        draw[2, 20](states, out)
        assert out.tolist() == [random.xoroshiro128p_uniform_float32(host, i) for i in range(40)]

    @pytest.mark.parametrize("size", [1, 100, 128, 10_000])
    def test_reduce(self, size):
        assert cuda.reduce(lambda a, b: a + b)(np.arange(size), init=5) == 5 + sum(range(size))

    def test_the_labs_own_operations_still_work(self):
        a = np.arange(9, dtype=np.float32).reshape(3, 3)
        np.testing.assert_array_equal(lab.matmul(a, a), a @ a)


SCRIPT = """
    import sys
    import numpy as np
    from numba import cuda
    from sibling import STEP

    @cuda.jit("void(int64[:])")
    def step(x):
        x[cuda.grid(1)] += STEP

    if __name__ == "__main__":
        x = np.zeros(2, np.int64)
        step[1, int(sys.argv[1])](x)
        print(x.tolist())
"""
POOL = """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context
    import numpy as np
    from numba import cuda

    @cuda.jit("void(int64[:])")
    def step(x):
        x[cuda.grid(1)] += 1

    def work(x):
        step[1, 3](x)
        return x.tolist()

    if __name__ == "__main__":
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(work, np.zeros(2, np.int64)).result())
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "sibling.py").write_text("STEP = 7")
    (tmp_path / "script.py").write_text(textwrap.dedent(SCRIPT))
    yield tmp_path / "script.py"
    sys.modules.pop("sibling", None)


def test_run_script_runs_it_as_python_would_and_tidies_up(script, capsys):
    before = sys.argv[:], sys.path[:]
    dropin.run_script(script, ["2"], force=True)
    assert capsys.readouterr().out == "[7, 7]\n"
    with pytest.raises(dropin.KernelFault, match="out-of-bounds"):
        dropin.run_script(script, ["3"], force=True)
    with pytest.raises(FileNotFoundError, match="missing"):
        dropin.run_script(script.with_name("missing.py"), [])
    assert (sys.argv, sys.path, dropin.is_enabled()) == (*before, False)


@pytest.mark.level(1)
def test_load_ext_in_ipython_after_numba(script):
    cells = [
        "import numba, lab\nfrom numba.cuda import jit, to_device, grid",
        "@jit\ndef fill(x):\n    x[grid(1)] = 4",
        "%load_ext lab",
        "%kernel_faults warn",
        "x = to_device([0, 0])\nfill[1, 3](x)\nprint(x.copy_to_host())",
    ]
    program = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell).raise_error()"
    )
    environment = os.environ | {"KERNEL_LAB_BACKEND": "sim", "IPYTHONDIR": str(script.parent)}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert done.stdout.strip() == b"[4 4]", done.stderr
    assert b"out-of-bounds" in done.stderr


@pytest.mark.level(1)
def test_processes_that_start_afresh_are_in_drop_in_mode_too(tmp_path):
    (script := tmp_path / "pool.py").write_text(textwrap.dedent(POOL))
    command = [sys.executable, "-m", "lab", "run", "--sim", "--faults", "warn", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout == "[1, 1]\n", done.stderr
    assert "out-of-bounds" in done.stderr


@pytest.mark.level(1)
@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
def test_numba_cudas_own_tests_pass(pytestconfig):
    pytest.importorskip("filecheck")
    check = pytestconfig.rootpath / "scripts" / "numba_cuda_tests.py"
    slowest = ["--skip", "doc_examples.random"]  # it draws 450 million numbers
    done = subprocess.run([sys.executable, check, *slowest], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
