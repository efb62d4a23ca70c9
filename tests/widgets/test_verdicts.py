"""What an explorer says of a result, and what its maps show."""

import numpy as np
import pytest

from lab import experiments, widgets
from lab.plots.maps import maps_of


def html(panel):
    return panel.view.content["html"]


@pytest.mark.parametrize(
    "problem",
    [
        {"n": 65536, "dtype": "float16", "pattern": "ones", "accumulate": "float16"},
        {"n": 65536, "dtype": "float16", "pattern": "ones", "accumulate": "float32"},
        {"n": 65536, "dtype": "float32", "pattern": "ones", "accumulate": "float16"},
        {"op": "mean", "dtype": "uint32", "pattern": "special", "accumulate": "float16"},
    ],
)
def test_a_total_that_overflows_is_explained(problem):
    panel = widgets.reduction_explorer(**problem)
    run = panel.data
    assert np.isinf(run.result) > np.isinf(run.reference)
    assert run.verdict == "overflow"
    assert run.errors.largest()["absolute"][0] == np.inf
    assert "past 65,504, the largest float16" in html(panel)
    assert '<span class="kl-overflow">' in html(panel)


def test_a_total_that_just_fits_is_no_overflow():
    run = experiments.reduction(n=65504, dtype="float16", pattern="ones")
    assert (run.verdict, run.overflow) == ("equal to NumPy", None)


def test_an_infinity_among_the_inputs_is_no_overflow():
    assert experiments.matmul(dtype="float16", pattern="special").overflow is None


def test_flex32_explains_an_infinity_that_meets_an_underflow():
    panel = widgets.matmul_explorer(k=1, dtype="flex32", pattern="special", kernel="mma")
    assert panel.data.verdict.startswith("overflow or underflow in")
    assert not panel.data.wrong.any()
    assert "0 * inf is NaN" in html(panel)


def test_an_infinity_is_wrong_if_nothing_is_large():
    def divide(x, out):
        out[0] = x[0] / (x[0] - x[0])

    arrays = np.ones(1, np.float32), np.zeros(1, np.float32)
    run = experiments.own_kernel(divide, inputs=arrays, launch=(1, 1), reference=lambda x, _: x)
    assert (run.verdict, run.overflow) == ("1 of 1 outside the bound", None)


def marks(heat):
    return {mark.label.partition(":")[0]: mark.cells.ravel() for mark in heat.marks}


def test_a_comparison_shows_its_operands_with_their_odd_values_marked():
    run = experiments.comparison(n=256, pattern="special")
    a, b, answer = maps_of(run)
    assert (a.title, b.title, answer.title) == ("a", "b", "a < b")
    x = run.inputs[0]
    wanted = {"NaN": np.isnan(x), "+inf": x == np.inf, "-inf": x == -np.inf, "zero": x == 0}
    np.testing.assert_equal(marks(a), wanted)
    np.testing.assert_equal(b.cells.ravel(), run.inputs[1])
    np.testing.assert_equal(marks(answer), {"true": run.result, "false": ~run.result})


def test_a_large_operand_hides_no_nan():
    run = experiments.comparison(n=2**18, pattern="special")
    assert marks(maps_of(run)[0])["NaN"].sum() == np.isnan(run.inputs[0]).sum() > 0


def test_all_true_does_not_look_like_all_false():
    panel = widgets.comparison_explorer(n=64, pattern="ones", op="eq")
    assert "true: 64" in html(panel)
    true, false = (maps_of(panel.set(op=op))[2].pixels() for op in ("eq", "ne"))
    assert (true != false).all()
    assert "true: 0" in html(panel)


def test_a_comparison_shows_what_changed_from_the_pinned_one():
    panel = widgets.comparison_explorer(n=100, op="lt")
    panel.pin()
    run = panel.set(op="le")
    ties = run.inputs[0] == run.inputs[1]
    np.testing.assert_equal(marks(maps_of(run, panel.pinned)[3])["now true"][:100], ties)
    assert f"{ties.sum()} of 100 answers changed; a and b are the same" in html(panel)
    panel.set(n=33)
    assert "has another length" in html(panel)


def test_an_empty_error_map_lets_the_page_show_through():
    assert maps_of(experiments.matmul(pattern="ones"))[2].pixels()[..., 3].max() < 32
