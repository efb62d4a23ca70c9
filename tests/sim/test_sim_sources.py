"""The forms that a kernel's source comes in."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import lab
from lab._numba import cuda

TEXT = """def kernel(out):
    i = cuda.grid(1)
    if i > 0:
        i += 0
        out[i] = STEP * i
from numba import cuda
STEP = 3
"""


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def check(kernel, line=None):
    out = np.zeros(3)
    (fault,) = lab.simulate(kernel, 1, 4, out).faults
    assert out.tolist() == [0, 3, 6]
    assert fault.source[0].text.startswith("out[")
    assert line is None or fault.lines == (line,)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (TEXT.replace("    ", "\t").encode(), 5),
        (TEXT.replace("\n", "\r\n").encode(), 5),
        (TEXT.encode("utf-8-sig"), 5),
        (TEXT.replace("STEP", "größe_步").replace("i += 0", "µ = i").encode(), 5),
        (("# coding: latin-1\n" + TEXT.replace("STEP", "größe")).encode("latin-1"), 6),
        (("\x0c\n# \u2028\n" + TEXT).encode(), 7),
        (TEXT.replace("i += 0", '"""text\nat the margin"""').encode(), 6),
        (TEXT.replace("i += 0", "i += \\\n0; i: int = i").encode(), 6),
    ],
    ids=["tabs", "crlf", "bom", "non-ascii", "latin-1", "odd breaks", "margin", "continued"],
)
def test_saved_forms(tmp_path, content, line):
    check(load(tmp_path / "saved.py", content), line)


def test_nested_and_decorated():
    def make(step):
        class Holder:
            @staticmethod
            @cuda.jit(
                fastmath=False,
            )
            def kernel(out):
                out[cuda.grid(1)] = step * cuda.grid(1)

        return Holder.kernel

    check(make(3))


def test_lambdas_that_share_a_line():
    first, second = lambda x: x + 1, lambda x: x * 10

    def kernel(out):
        out[0] = second(first(2))

    lab.simulate(kernel, 1, 1, out := np.zeros(1))
    assert out[0] == 30


@pytest.mark.parametrize(
    "edit", [("STEP * i", "STEP + i"), ("        out", "    out"), ("def", "\ndef"), ("(out)", "(")]
)
def test_a_file_edited_since_its_import_is_refused(tmp_path, edit):
    kernel = load(tmp_path / "stale.py", TEXT.encode())
    (tmp_path / "stale.py").write_text(TEXT.replace(*edit))
    with pytest.raises(lab.CompileError, match="changed"):
        lab.simulate(kernel, 1, 1, np.zeros(1))


def test_a_reloaded_file_is_read_again(tmp_path):
    lab.simulate(load(tmp_path / "again.py", TEXT.replace("* i", "").encode()), 1, 1, np.zeros(1))
    check(load(tmp_path / "again.py", TEXT.encode()))


def test_a_function_without_source_is_refused():
    namespace = {}
    exec(compile("def sourceless(out): out[0] = 1", "gone.py", "exec"), namespace)
    with pytest.raises(lab.CompileError, match="no source"):
        lab.simulate(namespace["sourceless"], 1, 1, np.zeros(1))


@pytest.mark.level(1)
def test_notebook_cells(tmp_path):
    launch = "print(lab.simulate(kernel, 1, 4, np.zeros(3)).faults[0].lines)"
    cells = ["import lab, numpy as np", "\n\n%pwd\n" + TEXT, launch]
    cells += ["%load_ext lab", "%%time\n" + TEXT.replace("0", "1"), launch]
    program = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells!r}: InteractiveShell.instance().run_cell(cell).raise_error()"
    )
    environment = {"IPYTHONDIR": str(tmp_path), "KERNEL_LAB_BACKEND": "sim"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert [line for line in done.stdout.split() if line[:1] == b"("] == [b"(6,)", b"(5,)"], done
