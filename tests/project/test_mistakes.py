"""What a notebook shows for a mistake: the user's own line and the cause, by cell."""

import re

import pytest
from jupyter_client import KernelManager

from lab._numba import HAS_NUMBA_CUDA

pytestmark = pytest.mark.level(1)

CELLS = [
    "import lab, numpy as np\nfrom numba import cuda\nx = np.zeros(32, np.float32)",
    "@cuda.jit(device=True)\ndef shifted(value):\n    return value + ofset",
    """\
@cuda.jit
def typo(x):
    x[j] = 1
@cuda.jit
def attribute(x):
    x[cuda.threadidx.x] = 1
@cuda.jit
def indices(x):
    x[0, 1] = 2
@cuda.jit
def caller(x):
    x[0] = shifted(x[0])
@cuda.jit
def hang(x):
    while x[0] == 0:
        pass
@cuda.jit
def endless(x):
    for i in range(10**12):
        x[cuda.threadIdx.x] += 1""",
    "%load_ext lab",
]
PLACES = {
    "typo": r"In\[3\], line 3\b.*\n +x\[j\] = 1",
    "attribute": r"In\[3\], line 6\b.*\n +x\[cuda.threadidx.x\] = 1",
    "indices": r"In\[3\], line 9\b.*\n +x\[0, 1\] = 2",
    "caller": r"In\[2\], line 3\b.*\n +return value \+ ofset",
    "hang": r"In\[3\], line 15\b.*\n +while x\[0\] == 0:",
    "endless": r"In\[3\], line 19\b.*\n +for i in range",
}
SIMULATING = [
    "lab.simulate({}, 1, 32, x)",
    "lab.launch({}, 1, 32, x, backend='sim')",
    "lab.widgets.inspector({}, 1, 32, x)",
    "lab.widgets.memory_view({}, 1, 32, x)",
    "lab.widgets.kernel_explorer({}, inputs=[x], launch=(1, 32), reference=abs, backend='sim')",
    "{}[1, 32](x)",
]


@pytest.fixture(scope="module")
def shown():
    """Runs a cell, which it interrupts if that says "stop me", and gives its error as shown."""
    manager = KernelManager()
    manager.kernel_spec_manager.kernel_dirs = []  # this Python, whatever kernels are registered
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNEL_LAB_BACKEND", "sim")
        manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)

    def hear(message):
        if "stop me" in message["content"].get("text", ""):
            manager.interrupt_kernel()

    def run(cell):
        reply = client.execute_interactive(cell, stop_on_error=False, timeout=300, output_hook=hear)
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply["content"].get("traceback", [])))

    assert not any(map(run, CELLS))
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def assert_brief(text, call, place, most_lines=12):
    assert call in text
    assert re.search(place, text), text
    assert len(text.splitlines()) <= most_lines, text
    assert not re.search(r"ipykernel_|lab[/\\]\w+[/\\]", text), text


@pytest.mark.parametrize("call", SIMULATING)
@pytest.mark.parametrize("kernel", PLACES)
def test_the_simulator_names_the_line(shown, call, kernel):
    assert_brief(shown(call.format(kernel)), call.format(kernel), PLACES[kernel])


@pytest.mark.parametrize("kernel", ["typo", "caller", "hang"])
def test_a_prediction_names_the_line(shown, kernel):
    call = f"lab.predict_kernel({kernel}, 1, 32, x)"
    assert_brief(shown(call), call, PLACES[kernel])


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
@pytest.mark.parametrize("kernel", ["typo", "attribute", "indices", "caller"])
def test_nvidias_compiler_names_the_line(shown, kernel):
    call = f"lab.machine_code({kernel}, x)"
    place = (PLACES | {"caller": r"'ofset' is not defined\n.*In\[3\], line 12:"})[kernel]
    assert_brief(shown(call), call, place, most_lines=40)  # Numba lists its overloads


def test_a_kernel_with_a_signature_names_the_line_as_it_is_defined(shown):
    text = shown("@cuda.jit('void(float32[:])')\ndef eager(x):\n    x[q] = 1")
    assert_brief(text, "`q` is not defined", r"line 3, in eager:\n +x\[q\] = 1")


def test_an_interrupt_names_the_loop(shown):
    call = "lab.simulate(endless, 1, 32, x, limit=1e30, progress=tell)"
    text = shown(f"said = ['stop me']\ntell = lambda _: said and print(said.pop())\n{call}")
    assert "KeyboardInterrupt" in text
    assert_brief(text, call, PLACES["endless"], most_lines=14)


def test_a_bug_in_the_package_keeps_its_traceback(shown):
    broken = "with patch('lab.sim.checks.attach', None):\n    lab.simulate(hang, 1, 32, x + 1)"
    assert "simulation.py" in shown(f"from unittest.mock import patch\n{broken}")
