"""The user's own kernel, which also lets tests decide when a run starts, ends or fails."""

import _thread
import threading
from types import SimpleNamespace

import ipywidgets
import numpy as np
import pytest

import lab
from lab import experiments, widgets
from lab._numba import cuda
from lab.operations import backends
from lab.widgets.worker import CancelledError


@cuda.jit
def double(x, out):
    i = cuda.grid(1)
    if i < x.size:  # <script>
        out[i] = 2 * x[i]


def unguarded(x, out):
    i = cuda.grid(1)
    out[i] = 2 * x[i]


def make_scale(factor):
    @cuda.jit
    def scale(x, out):
        i = cuda.grid(1)
        if i < x.size:
            out[i] = factor * x[i]

    return scale


@cuda.jit
def slow(x, out):
    """Far too long to wait for, unless there are just a few elements."""
    for i in range(x.size**4):
        out[i % x.size] = 2 * x[i % x.size]


def ramp(n):
    return np.arange(n, dtype=np.float32), np.full(n, np.nan, np.float32)


def explorer(kernel, **changes):
    options = {
        "inputs": ramp,
        "launch": lambda n, block: (-(-n // block), block),
        "reference": lambda x, out: 2 * x,
        "parameters": {"n": range(1, 101), "block": [32, 64]},
    }
    return widgets.kernel_explorer(kernel, **options | changes)


def test_parameters_become_controls():
    panel = explorer(double, n=40)
    panel.controls["n"].set_state({"value": 70})
    panel.controls["block"].set_state({"index": 1})
    assert panel.data.ok
    assert panel.data.result.tolist() == list(range(0, 140, 2))
    assert panel.data.counters.global_store_requests == 3
    assert "Grid 2, block 64" in panel.view.content["html"]
    assert "# &lt;script&gt;" in panel.view.content["html"]


def test_a_factory_and_a_wrong_answer():
    panel = explorer(make_scale, parameters={"n": [10], "block": [32], "factor": [2, 3]})
    assert panel.data.ok
    assert panel.set(factor=3).verdict == "9 of 10 outside the bound"
    assert "kl-bad" in panel.view.content["html"]


def test_the_tolerance_can_be_given():
    assert not explorer(make_scale(2.001), n=9).data.ok
    assert explorer(make_scale(2.001), n=9, rtol=1e-3).data.ok
    assert explorer(make_scale(2.001), n=9, atol=0.01).data.ok


def test_a_fault_is_shown_even_if_the_result_is_right():
    panel = explorer(unguarded, n=40)
    assert panel.data.errors.ok
    assert not panel.data.ok
    assert "out-of-bounds" in panel.view.content["html"]
    assert panel.set(n=64).ok
    assert "out-of-bounds" not in panel.view.content["html"]


def test_given_arrays_are_left_alone():
    x, out = ramp(8)
    assert explorer(double, inputs=(x, out), launch=(1, 8), parameters=None).data.ok
    assert np.isnan(out).all()


def test_a_kernel_redefined_under_its_name():
    assert [explorer(make_scale(f), n=2).data.result[1] for f in (2, 3, 2)] == [2, 3, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": np.zeros(3)}, "tuple of arguments"),
        ({"launch": 32}, r"\(grid, block\)"),
        ({"output": 2}, "position of an array"),
        ({"reference": lambda x, out: None}, "returned None"),
        ({"reference": lambda x, out: np.zeros(3)}, "shape"),
        ({"parameters": {"n": 5}}, "range or a list"),
        ({"parameters": {"launch": [1]}}, "cannot be called"),
        ({"n": 101}, "from 1 to 100"),
    ],
)
def test_a_failing_first_run_raises(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        explorer(double, **changes)


def test_a_failing_callback_is_escaped_and_raised():
    def reference(x, out):
        if x.size == 2:
            raise RuntimeError("<img src=x>")
        return 2 * x

    panel = explorer(double, reference=reference)
    with pytest.raises(RuntimeError, match="img"):
        panel.set(n=2)
    assert "RuntimeError: &lt;img src=x&gt;" in panel.message.value
    assert panel.set(n=3).ok
    assert panel.message.value == ""


def test_the_newest_request_wins():
    started, release, asked = threading.Event(), threading.Event(), []

    def gated(n):
        asked.append(n)
        if n == 2:
            started.set()
            assert release.wait(60)
        return ramp(n)

    panel, painted = explorer(double, inputs=gated), []
    panel.view.observe(lambda change: painted.append(change.new["html"]), "content")
    panel.controls["n"].value = 2
    assert started.wait(60)
    for n in (3, 4, 5):
        panel.controls["n"].value = n
    release.set()
    assert panel.data.result.size == 5
    assert asked == [1, 2, 5]
    assert not any("n=2" in page for page in painted)


@pytest.fixture
def busy():
    """A panel in the middle of a long run, with its progress on show."""
    panel, shown = explorer(slow, launch=(1, 1)), threading.Event()
    running = panel.children[-1].layout
    running.observe(lambda _: shown.set(), "visibility")
    panel.move(n=30)
    assert shown.wait(60)
    assert running.visibility == "visible"
    yield panel
    assert panel.set(n=2).ok
    assert (running.visibility, panel.message.value) == ("hidden", "")


def test_cancel(busy):
    busy.cancel_button.click()
    with pytest.raises(CancelledError):
        _ = busy.data
    assert "Cancelled" in busy.message.value
    assert "kl-stale" in busy.view.content["html"]


def test_a_new_value_stops_a_long_run(busy):
    assert busy.set(n=3).result.tolist() == [0, 2, 4]


def test_an_interrupt_stops_a_long_run(busy):
    def wait_for_it():
        threading.Timer(0.2, _thread.interrupt_main).start()
        return busy.data

    with pytest.raises(KeyboardInterrupt):
        wait_for_it()
    with pytest.raises(CancelledError):
        _ = busy.data


def test_pinning_after_cancelling_starts_nothing(busy):
    busy.cancel()
    busy.wait()
    busy.pin_button.click()
    assert busy.pinned is not None
    assert "Pinned" in busy.view.content["html"]
    with pytest.raises(CancelledError):
        _ = busy.data


def test_the_limit_that_an_error_asks_for_can_be_given():
    with pytest.raises(lab.SimulationLimit, match="raise the limit: limit="):
        explorer(double, limit=100)
    assert explorer(double, limit=1e6).data.ok


@cuda.jit(device=True)
def edited(x):
    return 2 * x


def make_caller():
    @cuda.jit
    def caller(x, out):
        i = cuda.grid(1)
        if i < x.size:
            out[i] = edited(x[i])

    return caller


def edit(monkeypatch):
    monkeypatch.setitem(globals(), "edited", cuda.jit(device=True)(lambda x: 3 * x))


def test_a_factory_follows_an_edit_to_its_device_function(monkeypatch):
    panel = explorer(make_caller, n=4)
    assert panel.data.result.tolist() == [0, 2, 4, 6]
    edit(monkeypatch)
    for run in (explorer(make_caller, n=4).data, panel.set()):
        assert (run.result.tolist(), run.warnings) == ([0, 3, 6, 9], [])


def test_a_kernel_that_keeps_an_old_device_function_says_so(monkeypatch):
    panel = explorer(make_caller(), n=4)
    assert not panel.data.warnings
    edit(monkeypatch)
    assert panel.set().result.tolist() == [0, 2, 4, 6]
    assert "run the cell that defines caller again" in panel.view.content["html"]


def test_closing_releases_every_widget():
    module = ipywidgets.widgets.widget
    registry = module._instances if hasattr(module, "_instances") else module.Widget.widgets  # 7.7
    before = set(registry)
    explorer(double).close()
    assert set(registry) == before


def test_stand_ins_are_only_timed_even_with_a_gpu(monkeypatch):
    monkeypatch.setattr(backends, "choose", lambda backend: SimpleNamespace(name="gpu"))
    x = np.broadcast_to(np.float32(0), 2**22)
    run = experiments.own_kernel(double, inputs=(x, x), launch=(2**14, 256), reference=None)
    assert run.only_timed
    assert run.prediction.dram_bytes >= 4 * x.size


@pytest.mark.gpu
def test_own_kernel_on_a_gpu():
    run = explorer(double, n=70, backend="gpu").data
    assert (run.backend, run.ok, run.times[0].origin) == ("gpu", True, "live")
    panel = explorer(unguarded, n=64, backend="gpu")
    assert (panel.data.backend, panel.data.ok) == ("gpu", True)
    assert panel.set(n=40).backend == "sim"
    assert "Not sent to the GPU" in panel.view.content["html"]


@pytest.mark.parametrize("name", ["gpu", "in_full", "limit"])
def test_a_parameter_may_have_the_name_of_a_newer_option(name):
    inputs = eval(f"lambda {name}: ramp({name})")
    options = {"inputs": inputs, "launch": (1, 32), "reference": lambda x, out: 2 * x, name: 9}
    panel = widgets.kernel_explorer(double, parameters={name: [5, 9]}, **options)
    assert (panel.data.ok, panel.data.result.size) == (True, 9)
    panel.pin()
    panel.set(**{name: 5})
    assert panel.data.result.size == 5
    assert experiments.own_kernel(double, **options).result.size == 9
