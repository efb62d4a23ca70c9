"""The ladder, roofline, occupancy, precision and bits panels."""

import re
import runpy
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import lab
from lab import experiments, widgets
from lab._numba import HAS_NUMBA_CUDA
from lab.plots import style


def bars(panel):
    axes = panel.figure().axes[-1]
    names = [label.get_text() for label in axes.get_yticklabels()]
    return dict(zip(names, [round(bar.get_width(), 6) for bar in axes.patches], strict=True))


def test_the_ladder_has_each_rung_at_its_best_beside_its_peer():
    panel = widgets.ladder()
    assert list(bars(panel).items()) == [
        ("naive (tile=16)", 2),
        ("tiled (tile=32)", 10),
        ("cuBLAS", 50),
    ]
    assert (panel.data.size, list(panel.data.peers)) == (4096, ["cuBLAS"])
    assert "currentColor" in panel.view.content["html"]
    assert panel.set(size=64).rungs["naive"].shape == (1, 64, 64, 64)
    assert list(panel.set(dtype="float64").rungs) == ["naive"]
    panel.set(op="sum", dtype="float32")
    assert bars(panel) == {"tree (block=256)": 1000, "CuPy": 4000}
    assert set(panel.controls["dtype"].reasons) == {"float64"}
    assert set(panel.controls["view"].reasons) == {"roofline"}
    panel.set(op="lt")
    assert bars(panel) == {"scalar (block=256)": 3000}


def test_sweeps():
    panel = widgets.ladder(view="tiles")
    assert list(bars(panel).items()) == [("16", 8), ("32", 10)]
    panel.set(view="sizes")
    curves = {line.get_label(): line.get_xydata() for line in panel.figure().axes[0].lines}
    assert np.allclose(curves["tiled"], [[32, 10], [64, 10], [4096, 10]])


def test_the_roofline():
    ladder = widgets.roofline().data
    # Two flops for two 4-byte loads; a tile shares each load between 32 threads.
    assert ladder.intensity == {"naive": 0.25, "tiled": 8}
    assert (ladder.compute_roof, ladder.memory_roof) == pytest.approx((50, 4000))


def test_nothing_is_interpolated():
    with pytest.raises(ValueError, match="not recorded at size 48; choose from 32, 64, 4096"):
        experiments.ladder(size=48)
    with pytest.raises(ValueError, match="sum of float64 is not recorded"):
        widgets.ladder(op="sum", dtype="float64")


def test_occupancy():
    panel = widgets.occupancy()
    assert panel.data.chosen.fraction == 1
    assert panel.set(registers=128).chosen.fraction == 0.25
    assert panel.set(shared_kib=120).chosen.limited_by == "shared memory"
    assert panel.set(threads=64, cc="sm_80").chosen == lab.occupancy(64, 120 * 1024, 128, (8, 0))
    assert panel.data.by_shared_kib[120] == panel.data.by_threads[64] == panel.data.chosen
    assert "limited by shared memory" in panel.figure().get_suptitle()


def test_a_half_sum_stalls_from_left_to_right():
    curves = widgets.precision(dtype="float16", accumulate="float16", pattern="ones").data.curves
    assert curves["thread"].lengths[-1] == 4096
    assert curves["thread"].errors[-1] == 0.5  # it stops at 2,048
    assert curves["tree"].errors[-1] == curves["compensated"].errors[-1] == 0


def test_every_precision_control():
    panel = widgets.precision(longest=64)
    moves = [
        {"vary": "accumulate"},
        {"order": "tree"},
        {"dtype": "float64"},
        {"vary": "dtype"},
        {"accumulate": "float64"},
        {"pattern": "cancellation"},
        {"longest": 100},
    ]
    for move in moves:
        before = panel.data
        curves = panel.set(**move).curves
        assert repr(curves) != repr(before.curves), move
        assert all((curve.errors <= curve.bounds).all() for curve in curves.values()), move
    errors = [curves[name].errors[-1] for name in ("float64", "float32", "float16", "bfloat16")]
    assert 0 < errors[0] < errors[1] < errors[2] < errors[3]


@pytest.mark.parametrize(
    ("number", "dtype", "fields", "stored", "spacing"),
    [
        ("0.1", "float16", "0 01011 1001100110", "0.0999755859375", 2**-14),
        ("-2", "bfloat16", "1 10000000 0000000", "-2", 2**-6),
        ("6e-8", "float16", "0 00000 0000000001", "5.9604644775390625e-8", 2**-24),
        ("16777217", "float32", f"0 10010111 {'0' * 23}", "16777216", 2),
        ("1", "float64", f"0 01111111111 {'0' * 52}", "1", 2**-52),
    ],
)
def test_bits(number, dtype, fields, stored, spacing):
    bits = widgets.bits().set(number=number, dtype=dtype)
    assert f"{bits.sign} {bits.exponent} {bits.mantissa}" == fields
    assert (bits.stored, bits.spacing) == (Decimal(stored), spacing)
    assert bits.error == float(Decimal(stored) - Decimal(number))


@pytest.mark.parametrize(
    ("dtype", "even"),
    [("float16", 2**11), ("bfloat16", 2**8), ("float32", 2**24), ("float64", 2**53)],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_bits_rounds_once(dtype, even, sign):
    """From `even` on, the gap is 2. Each of these numbers is a hair's breadth from a tie."""
    above, below = f"{even + 1}.{'0' * 20}1", f"{even + 2}.{'9' * 20}"
    for number, stored in ((above, even + 2), (below, even + 2), (f"{even + 1}", even)):
        assert (
            experiments.bits(number="-" * (sign < 0) + number, dtype=dtype).stored == sign * stored
        )


def test_no_two_curves_look_alike():
    looks = [style.series(number) for number in range(30)]
    assert len({look["color"] for look in looks}) == 30
    figure = widgets.precision(dtype="float16", longest=64).figure()
    curves = [line for line in figure.axes[0].lines if line.get_marker() != "None"]
    places = {line.get_transform().transform((16, 1e-3))[0] for line in curves}
    assert len(places) == len(curves) == 4  # even where their errors are the same


def test_bits_of_what_is_not_a_finite_number():
    panel = widgets.bits(number=70000, dtype="float16")
    assert panel.data.stored == Decimal("inf")
    assert panel.set(number="nan").exponent == "11111"
    assert "NaN" in panel.figure().axes[0].get_title()
    with pytest.raises(ValueError, match="is not a number"):
        panel.set(number="<b>")
    assert "&lt;b&gt;" in panel.message.value


def test_experiments_need_neither_jupyter_nor_matplotlib():
    code = "import sys, lab.experiments; print({'matplotlib', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("kernel", "m", "n"), [("warp", 64, 128), ("mma", 64, 64), ("wgmma", 128, 192)]
)
def test_a_pipelined_rung_has_the_intensity_of_its_tile(recording, kernel, m, n):
    entry = replace(
        recording.entries[0],
        kernel=kernel,
        dtype="float16",
        tuning={"tile": f"{m}x{n}", "split": 2},
        is_peer=False,
    )
    ladder = widgets.roofline(dtype="float16", recording=replace(recording, entries=(entry,))).data
    assert ladder.intensity == {kernel: 2 * m * n / (2 * (m + n))}


def test_the_manual_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "panels.md").read_text(encoding="utf-8")
    script = tmp_path / "examples.py"
    examples = re.findall(r"```python\n(.*?)```", manual, re.S)
    script.write_text("\n".join(x for x in examples if HAS_NUMBA_CUDA or "machine_code" not in x))
    assert runpy.run_path(str(script))["panel"].data.ok


def test_the_shipped_recording_fills_the_default_panels(monkeypatch):
    monkeypatch.delenv("KERNEL_LAB_TIMINGS")
    for experiment in (experiments.matmul, experiments.comparison, experiments.reduction):
        times = [time for time in experiment().times if "this size" in time.group]
        assert {time.is_peer for time in times} == {False, True}
    assert {"naive", "wgmma"} <= set(widgets.ladder(dtype="float16").data.rungs)
