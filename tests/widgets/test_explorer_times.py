"""An explorer times exactly what is chosen, and its result does not wait for that."""

import json
import re
import threading
import tracemalloc
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

import lab
from lab import experiments, widgets
from lab._numba import cuda
from lab.experiments import rung_speed
from lab.plots.style import duration
from lab.prediction import gpus


def complete(panel):
    panel.wait()
    assert not panel.message.value
    return unescape(panel.view.late)


def times(run, origin):
    return {time.label: time.seconds for time in run.times if time.origin == origin}


def test_the_time_is_the_prediction_for_the_chosen_shape_tile_and_gpu():
    panel = widgets.matmul_explorer(m=64, k=32, n=128, kernel="register")
    a, b = panel.data.inputs
    for tile, gpu in [(32, "H100"), (64, "H100"), (64, "T4")]:
        run = panel.set(tile=tile, gpu=gpu)
        expected = lab.predict(lab.matmul, a, b, kernel="register", tile=tile, gpu=gpu)
        assert times(run, "predicted") == {f"register (tile={tile})": expected.seconds}
        assert {time.origin for time in run.times} == {"simulator", "predicted"}
        page = complete(panel)
        assert f"Predicted for {gpu}" in page
        assert duration(expected.seconds) in page
        assert f"Limited by {expected.limited_by}" in page
        assert ("not validated" in page) == (gpu == "T4")


def test_a_recorded_time_is_shown_only_for_this_very_setting():
    expected = {"tiled (tile=16)": 2 * 32**3 / 8e12, "cuBLAS": 2 * 32**3 / 50e12}
    panel = widgets.matmul_explorer()
    assert times(panel.data, "recorded") == pytest.approx(expected)
    assert "Recorded on &lt;Test GPU&gt;" in panel.view.late
    assert "not GPU speed" in panel.view.content["html"]
    for change in ({"m": 33}, {"tile": 5}, {"dtype": "int32"}):
        assert times(experiments.matmul(**change), "recorded") == {}


def test_the_chart_has_every_block_and_marks_the_best():
    panel = widgets.comparison_explorer(n=2**26, block=32)
    sweep, page = panel.data.sweep, complete(panel)
    x = np.broadcast_to(np.float32(0), 2**26)
    assert sweep.seconds == {
        block: lab.predict(lab.compare, x, x, "lt", kernel="scalar", block=block).seconds
        for block in (32, 64, 128, 256, 512, 1024)
    }
    assert sweep.seconds[sweep.best] == min(sweep.seconds.values()) < sweep.seconds[32] / 2
    (click,) = re.findall(r'kl-best" [^>]*data-set="(\{.*?\})"', page)
    assert panel.set(**json.loads(click)).settings == {"block": sweep.best}


@pytest.mark.parametrize(
    ("make", "size"),
    [
        (widgets.matmul_explorer, {"m": 8192, "k": 8192, "n": 8192, "kernel": "register"}),
        (widgets.comparison_explorer, {"n": 2**28}),
        (widgets.reduction_explorer, {"n": 2**28, "rows": 32}),
    ],
)
def test_the_largest_sizes_are_timed_without_being_run(make, size):
    panel = make()
    assert panel.controls["n"].options[-1][1] == size["n"]
    tracemalloc.start()
    try:
        run = panel.set(**size)
        assert run.prediction.seconds > 1e-4
        assert "image/png" in panel._repr_mimebundle_()
        assert tracemalloc.get_traced_memory()[1] < 2**29
    finally:
        tracemalloc.stop()
    assert (run.only_timed, run.verdict) == (True, "only timed")
    assert "only the time is shown" in panel.view.content["html"]
    assert "<button" not in panel.view.content["html"]


def test_a_run_that_was_only_timed_still_gives_its_result():
    run = experiments.comparison(n=2**20 + 1)
    assert run.only_timed
    assert run.ok
    assert np.array_equal(run.result, np.less(*run.inputs))
    with pytest.raises(lab.SimulationLimit):
        _ = experiments.matmul(m=8192, k=8192, n=8192).result


def test_auto_is_timed_as_the_rung_that_the_gpu_would_take(monkeypatch):
    monkeypatch.delenv("KERNEL_LAB_TIMINGS")
    run = experiments.matmul(m=64, k=64, n=64, kernel="auto")
    assert run.kernel == "naive"
    named = experiments.matmul(m=64, k=64, n=64, kernel="sliced", tile="16x32")
    assert times(run, "predicted") == {
        "auto: sliced (tile=16x32, split=1)": named.prediction.seconds
    }
    assert list(times(run, "recorded")) == ["sliced (tile=16x32, split=1)", "cuBLAS"]
    assert "would take sliced" in run.speed.notes[0]
    large = {"m": 2048, "k": 2048, "n": 2048, "dtype": "float16", "kernel": "auto"}
    assert [experiments.matmul(**large, gpu=g).kernel for g in ("H100", "T4")] == [
        "multicast",
        "mma",
    ]


def test_a_gpu_that_lacks_the_rung_gets_the_reason_and_no_number():
    panel = widgets.matmul_explorer(dtype="float16", kernel="wgmma", gpu="T4")
    assert panel.data.ok
    assert "needs sm_90" in complete(panel)
    assert (times(panel.data, "predicted"), panel.data.sweep) == ({}, None)
    with pytest.raises(ValueError, match="needs sm_90"):
        _ = panel.data.prediction


def test_a_profile_of_ones_own_joins_the_menu(tmp_path):
    slow = replace(gpus.load("H100"), name="Slow", launch_seconds=1.0)
    slow.save(tmp_path / "slow.json")
    panel = widgets.comparison_explorer(gpu=tmp_path / "slow.json")
    assert panel.data.prediction.seconds > 0.9
    assert panel.set(gpu="H100").prediction.seconds < 1e-3
    with pytest.raises(ValueError, match="unknown GPU 'H1'"):
        widgets.comparison_explorer(gpu="H1")


def test_a_pinned_time_keeps_its_labels_and_stays_with_its_problem():
    panel = widgets.comparison_explorer(block=64, gpu="T4")
    panel.pin()
    panel.set(block=128, gpu="H100")
    groups = complete(panel).split("Limited by")[0].split("Predicted for ")[1:]
    assert [re.findall(r"^\w+|scalar [^<]*", group) for group in groups] == [
        ["H100", "scalar (block=128)"],
        ["T4", "scalar (block=64), pinned"],
    ]
    panel.set(n=2048)
    assert "pinned" not in complete(panel)
    assert "another problem" in panel.view.content["html"]


def test_the_result_does_not_wait_and_a_late_time_is_dropped(monkeypatch):
    started, release, real = threading.Event(), threading.Event(), rung_speed.Setting.predict

    def gated(setting, progress=None):
        if setting.task.shape == (7,):
            started.set()
            assert release.wait(60)
        return real(setting)

    monkeypatch.setattr(rung_speed.Setting, "predict", gated)
    panel, painted = widgets.comparison_explorer(n=7, block=32), []
    assert started.wait(60)
    assert "Working it out" in panel.view.late
    assert panel.set(n=9, block=64).result.size == 9
    panel.view.observe(lambda change: painted.append(change.new), "late")
    release.set()
    assert "scalar (block=64)" in complete(panel)
    assert not any("scalar (block=32)" in page for page in painted)


@cuda.jit
def double(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = 2 * x[i]


def doubling(launch, **options):
    return widgets.kernel_explorer(
        double,
        inputs=lambda n: (np.ones(n, np.float32), np.zeros(n, np.float32)),
        launch=launch,
        reference=lambda x, out: 2 * x,
        parameters={"n": [256, 2**22], "block": [32, 256, 2048]},
        **options,
    )


def test_ones_own_kernel_is_timed_and_swept_over_what_leaves_the_problem_alone():
    panel = doubling(lambda n, block: (-(-n // block), block), n=2**22, gpu="A100")
    x, run = np.ones(2**22, np.float32), panel.data
    expected = {
        b: lab.predict_kernel(double, x.size // b, b, x, 0 * x, gpu="A100") for b in (32, 256)
    }
    assert times(run, "predicted") == {"double (block=32)": expected[32].seconds}
    assert (run.only_timed, run.sweep.parameter, run.sweep.best) == (True, "block", 256)
    assert run.sweep.seconds == {block: p.seconds for block, p in expected.items()}
    assert list(run.sweep.skipped) == [2048]
    assert "Best: 256" in complete(panel)


def test_a_wrong_setting_is_never_the_best():
    sweep = doubling(lambda block: (1, block)).data.sweep
    assert (list(sweep.seconds), sweep.best) == ([256], 256)
    assert "outside the bound" in sweep.skipped[32]


def test_a_button_runs_a_large_problem_in_full_until_the_next_change():
    panel = doubling(lambda n, block: (n // block, block), n=2**22, block=256)
    (click,) = re.findall(r'<button data-set="(.*?)"', panel.view.content["html"])
    assert panel.set(**json.loads(unescape(click))).verdict == "equal to NumPy"
    assert panel.set(block=32).only_timed
    assert experiments.comparison(n=2**20 + 1, in_full=True).verdict == "equal to NumPy"


def test_a_value_whose_callback_fails_costs_only_its_own_bar():
    panel = doubling(lambda block: {32: (8, 32), 256: (1, 256)}[block])
    assert "block=2048: KeyError" in complete(panel)
    assert set(panel.data.sweep.seconds) == {32, 256}


def test_a_kernel_that_the_model_cannot_judge_keeps_its_result():
    @cuda.jit
    def locked(lock, out):
        while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
            pass
        cuda.atomic.add(out, 0, 1)
        cuda.atomic.exch(lock, 0, 0)

    inputs = np.zeros(1, np.int32), np.zeros(1, np.int32)
    panel = widgets.kernel_explorer(locked, inputs=inputs, launch=(2, 1), reference=lambda *_: 2)
    assert panel.data.ok
    assert "No predicted time" in complete(panel)
    with pytest.raises(lab.PredictionError):
        _ = panel.data.prediction
