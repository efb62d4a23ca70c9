import base64
import gc
import json
import random
import re
import sys
import threading
from contextlib import suppress
from html import escape, unescape

import ipywidgets
import numpy as np
import pytest
from matplotlib.figure import Figure

from lab import experiments, widgets
from lab.gpu import status
from lab.operations import inputs
from lab.plots.maps import heat_map, maps_of
from lab.prediction.compiler.kernel import _compiled as predicted_code
from lab.widgets import markup
from lab.widgets.controls import Menu

EXPLORERS = {
    "matmul": (widgets.matmul_explorer, experiments.matmul),
    "comparison": (widgets.comparison_explorer, experiments.comparison),
    "reduction": (widgets.reduction_explorer, experiments.reduction),
}
SMALL = {"matmul": {"m": 3, "k": 17, "n": 4}, "comparison": {"n": 33}, "reduction": {"n": 100}}
each_family = pytest.mark.parametrize("family", EXPLORERS)


def html(panel):
    return panel.view.content["html"]


def choose(control, index):
    """Do what the browser does."""
    control.set_state({"index": index})


def assert_shows(panel, run):
    assert panel.data.result.tobytes() == run.result.tobytes()
    assert repr(panel.data) == repr(run)
    assert escape(run.title) in html(panel)
    assert panel.view.content["values"] == markup.heat_maps(maps_of(run)).values
    assert "kl-stale" not in html(panel)
    assert not panel.message.value


@each_family
def test_every_control_reaches_the_run(family):
    make, experiment = EXPLORERS[family]
    panel = make(**SMALL[family])
    for name in panel.values.keys() - {"backend", "gpu"}:
        control, before = panel.controls[name], panel.data
        first = control.index
        wanted = {"accumulate": "float16", "kernel": "vector", "pattern": "ramp", "op": None}
        value = wanted.get(name)
        choose(control, control.options.index(value) if value else first + 1)
        run = panel.data
        assert (repr(run), run.result.tobytes()) != (repr(before), before.result.tobytes()), name
        assert_shows(panel, experiment(**panel.values))
        choose(control, first)


@each_family
def test_every_rung_runs_or_is_disabled_with_its_reason(family):
    panel = EXPLORERS[family][0](**SMALL[family])
    menu = panel.controls["kernel"]
    for index, name in enumerate(menu.options):
        choose(menu, index)
        if reason := menu.entries[index][1]:
            with pytest.raises(ValueError, match=re.escape(reason)):
                panel.set()
        else:
            assert panel.data.ok, name
            assert name in ("auto", panel.data.kernel)


@each_family
@pytest.mark.parametrize("pattern", inputs.PATTERNS)
def test_every_pattern_is_within_the_bound(family, pattern):
    panel = EXPLORERS[family][0](pattern=pattern, **SMALL[family])
    for dtype in ("float16", "bfloat16", "float32", "int8", "uint64", "bool"):
        assert panel.set(dtype=dtype).ok, dtype


def test_patterns_are_what_they_say():
    def make(pattern):
        return inputs.make(pattern, (1000,), np.dtype(np.float64))

    assert (make("ones") == 1).all()
    assert (np.diff(make("ramp")) > 0).all()
    assert make("random").min() < 0 <= make("uniform").min()
    assert abs(make("cancellation").sum()) < abs(make("cancellation")).sum() / 500
    assert (np.isnan(make("special")).sum(), np.isinf(make("special")).sum()) == (1, 2)


def test_the_page_has_errors_counters_and_source():
    panel = widgets.matmul_explorer(kernel="naive")
    run = panel.data
    a, b = (x.astype(float) for x in run.inputs)
    assert np.array_equal(run.reference, a @ b)
    assert f"<td>absolute</td><td>{abs(run.result - a @ b).max():.3g}</td>" in html(panel)
    assert f"<td>global store sectors</td><td>{32 * 32 * 4 // 32}</td>" in html(panel)
    assert "if row < c.shape[1]" in unescape(re.sub("<[^>]*>", "", html(panel)))


def test_an_error_shows_and_clears():
    panel = widgets.reduction_explorer(n=64, dtype="float16", kernel="thread_half2")
    panel.controls["dtype"].value = "float32"
    with pytest.raises(ValueError, match="takes float16"):
        _ = panel.data
    assert "takes float16" in panel.message.value
    assert "kl-stale" in html(panel)
    assert "image/png" not in panel._repr_mimebundle_()
    panel.controls["kernel"].value = "tree"
    assert_shows(panel, experiments.reduction(n=64))


def offers(panel):
    return [json.loads(unescape(x)) for x in re.findall('data-set="(.*?)"', panel.message.value)]


@each_family
def test_a_rung_that_does_not_suit_is_explained_and_each_offer_works(family):
    panel = EXPLORERS[family][0](**SMALL[family])
    start = panel.values
    for kernel, reason in panel.controls["kernel"].reasons.items():
        panel.move(kernel=kernel)
        panel.wait()
        assert escape(f"The {kernel} kernel {reason}.") in panel.message.value
        assert "Error" not in panel.message.value
        offered = offers(panel)
        assert {"kernel": start["kernel"]} in offered
        for offer in offered[:1]:
            assert panel.set(**offer).ok, (kernel, offer)
        panel.set(**start)


def test_mma_with_float32_offers_the_dtypes_that_it_takes():
    panel = widgets.matmul_explorer(kernel="mma", dtype="float16")
    panel.controls["dtype"].value = "float32"
    panel.wait()
    assert {"dtype": "flex32"} in offers(panel)
    assert {"dtype": "float32"} not in offers(panel)


def typed(panel, name, text):
    """Do what the browser does."""
    panel.view._handle_custom_msg([list(panel.controls).index(name), text], [])


@pytest.mark.parametrize(
    ("text", "size"), [("77", 77), ("1,001", 1001), ("5 000", 5000), ("3e3", 3000), ("3^7", 2187)]
)
def test_any_size_can_be_typed(text, size):
    panel = widgets.comparison_explorer()
    typed(panel, "n", text)
    assert panel.data.result.size == size
    assert panel.controls["n"].label == f"{size:,}"


@pytest.mark.parametrize("text", ["0", "-3", "2.5", "1,5", "1e99", "nan", "<b>many</b>"])
def test_a_typed_size_that_is_no_size_is_refused(text):
    panel = widgets.comparison_explorer(n=33)
    typed(panel, "n", text)
    assert re.search("n (must be a whole number|can be at most)", panel.message.value)
    assert "<b>" not in panel.message.value
    assert panel.data.result.size == 33


def test_a_typed_size_that_needs_countless_launches_says_so():
    panel = widgets.matmul_explorer()
    typed(panel, "m", "1e12")
    panel.wait()
    assert "it takes over 64 launches" in panel.view.late


def test_accumulators_and_backends_are_disabled_with_reasons():
    panel = widgets.reduction_explorer(n=8, op="max")
    assert "does not round" in panel.controls["accumulate"].reasons["float32"]
    assert panel.controls["backend"].reasons.get("gpu") == status.missing()
    assert panel.set(op="sum", backend="sim").backend == "sim"
    assert "float32" not in panel.controls["accumulate"].reasons


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"m": 0}, "m must be a whole number"),
        ({"dtype": "float8"}, "unknown dtype 'float8'; choose from float16"),
        ({"m": 5, "kernel": "fast"}, "unknown kernel 'fast'; choose from auto"),
        ({"kernel": "naive", "tile": 33}, "unknown tile 33"),
        ({"kernel": "auto", "tile": 8}, "kernel 'auto' has no tile; try"),
        ({"tiles": 8}, "no control is called tiles"),
    ],
)
def test_a_bad_value_is_refused_and_moves_nothing(values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        widgets.matmul_explorer(**values)
    panel = widgets.matmul_explorer(tile=4)
    before = panel.values
    with pytest.raises((ValueError, TypeError), match=message):
        panel.set(**values)
    assert panel.values == before


def test_pinning_keeps_a_run_beside_the_next():
    panel = widgets.matmul_explorer(kernel="naive")
    panel.pin_button.click()
    panel.set(kernel="tiled")
    assert panel.pinned.kernel == "naive"
    assert "<td>global load sectors</td><td>512</td><td>4,096</td>" in html(panel)
    panel.pin_button.click()
    panel.set()
    assert "pinned" not in html(panel).lower()


def test_a_damaged_recording_costs_only_its_times(tmp_path):
    (tmp_path / "timings.json").write_text("{")
    run = experiments.comparison()
    assert run.ok
    assert "damaged" in run.speed.notes[0]


def test_a_large_error_map_hides_no_wrong_cell():
    errors = np.zeros((1000, 1000))
    errors[501, 999] = 7
    heat = heat_map("", errors, (0, 1), is_error=True)
    assert heat.cells.shape == (125, 125)
    assert heat.cells[501 // 8, 999 // 8] == heat.cells.sum() == 7


@each_family
def test_a_saved_panel_has_a_picture_and_stable_text(family):
    bundle = EXPLORERS[family][0]()._repr_mimebundle_()
    assert bundle.pop("text/plain") == f"<{family} explorer panel>"
    assert base64.b64decode(bundle.pop("image/png")).startswith(b"\x89PNG")
    assert list(bundle) == ["application/vnd.jupyter.widget-view+json"]
    json.dumps(bundle)


def test_two_panels_at_once():
    first, second = widgets.matmul_explorer(), widgets.reduction_explorer()
    for tile, block in ((4, 32), (8, 64), (16, 128)):
        first.move(m=65, k=101, tile=tile)
        second.move(n=2**15, block=block)
        assert_shows(first, experiments.matmul(**first.values))
        assert_shows(second, experiments.reduction(**second.values))


def census():
    gc.collect()
    objects = gc.get_objects()
    kinds = Figure, experiments.Run, ipywidgets.Widget
    return [sum(issubclass(type(thing), kind) for thing in objects) for kind in kinds]


@pytest.mark.level(1)
@each_family
def test_500_random_changes(family, monkeypatch):
    """The same changes twice: the first pass fills the compiler's caches, the second is checked."""
    # How far the times get between two changes, and so what they cache, would be up to the clock.
    monkeypatch.setattr(widgets.panel, "_SECONDS_BEFORE_FOLLOWING", 600)
    make, experiment = EXPLORERS[family]
    panel, largest = make(), {"matmul": 33, "comparison": 4099, "reduction": 257}[family]
    first = panel.values

    def change(rng):
        control = panel.controls[rng.choice([n for n in panel.values if n != "backend"])]
        if isinstance(control, Menu):
            allowed = [i for i, (_, reason) in enumerate(control.entries) if not reason]
        else:
            allowed = [i for i, (_, size) in enumerate(control.options) if size <= largest]
        choose(control, rng.choice(allowed))

    def check():
        menus = [control for control in panel.controls.values() if isinstance(control, Menu)]
        if any(menu.value in menu.reasons for menu in menus):
            with pytest.raises(ValueError, match=r"choose from|does not round"):
                _ = panel.data
            assert "kl-stale" in html(panel)
            return False
        assert_shows(panel, experiment(**panel.values))
        assert panel.data.ok, panel.values
        return True

    def at_rest():
        panel.set(**first)
        panel.cancel()
        for thread in threading.enumerate():
            if thread.name == "kernel-lab panel":
                thread.join(10)
        predicted_code.clear()  # a bounded cache, which may be full or empty by chance
        return census(), threading.active_count(), sys.getallocatedblocks()

    rng = random.Random(0)
    for _ in range(500):
        change(rng)
        with suppress(ValueError):
            _ = panel.data
    *before, blocks_before = at_rest()
    rng, shown = random.Random(0), 0
    for number in range(500):
        change(rng)
        shown += number % 3 == 0 and check()  # the changes between overtake each other
    *after, blocks_after = at_rest()
    assert shown > 80
    assert after == before
    assert blocks_after - blocks_before < 2000  # one run that is kept holds hundreds


def test_latency_is_measured_for_each_explorer():
    found = widgets.latency.measure(repeats=1)
    assert list(found) == list(EXPLORERS)
    assert all(change > 0 and figure > 0 for change, figure in found.values())


@pytest.mark.gpu
@each_family
def test_live_on_a_gpu(family):
    make, experiment = EXPLORERS[family]
    panel, simulated = make(backend="gpu"), experiment(backend="sim")
    run = panel.data
    assert (run.backend, run.ok) == ("gpu", True)
    assert np.array_equal(run.result, simulated.result)
    assert run.counters == simulated.counters
    assert [t.origin for t in run.times][:4] == ["live", "host", "host", "predicted"]
    assert "Live on" in panel.view.late
    large = {"m": 512, "k": 512, "n": 512} if family == "matmul" else {"n": 2**22}
    run = panel.set(kernel="auto", dtype="bfloat16", **large)
    assert (run.ok, run.reports) == (True, [])


def test_a_run_is_pinned_and_unpinned_from_python():
    panel = widgets.comparison_explorer(backend="sim")
    first = panel.data
    panel.pin()
    panel.set(op="eq")
    assert panel.pinned is first
    panel.unpin()
    assert panel.pinned is None
    panel.close()
