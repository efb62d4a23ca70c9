"""The panels in real JupyterLab, driven with a keyboard and a mouse."""

import ast
import io
import re

import numpy as np
import pytest
from PIL import Image

from lab import experiments

pytestmark = pytest.mark.level(1)

KERNELS = """
import numpy as np
import lab.widgets as w
from lab import exercises
from numba import cuda

@cuda.jit
def reverse(x, out):
    tile = cuda.shared.array(64, np.float32)
    t = cuda.threadIdx.x
    tile[t] = x[t]
    out[t] = tile[63 - t]  # <img src="missing.png">

@cuda.jit
def slow(out, rounds):
    for i in range(rounds):
        out[0] = 1

@cuda.jit
def crowded(a, b, c):
    left = cuda.shared.array((32, 32), np.float32)
    right = cuda.shared.array((32, 32), np.float32)
    mine = cuda.local.array(20, np.float32)
    row = cuda.threadIdx.y
    column = cuda.threadIdx.x
    total = 0.0
    for turn in range(2):
        left[row, column] = a[column, row]
        right[row, column] = b[row, column + 1]
        for k in range(3):
            product = left[row, k] * right[k, column]
            total += product + mine[k]
    c[row, column] = total
    c[0, 0] = 1

@cuda.jit
def add(a, b, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] + b[i] + (i == 7)

x = np.arange(64, dtype=np.float32)
squares = np.ones((3, 32, 32), np.float32)
"""
PANELS = {
    "matmul": "w.matmul_explorer(pattern='ones')",
    "reduction": "w.reduction_explorer(n=33, dtype='float16', kernel='thread_half2')",
    "inspector": "w.inspector(reverse, 1, 64, x, 0 * x)",
    "memory": "w.memory_view(stride=32)",
    "slow": """w.kernel_explorer(
        slow, inputs=lambda rounds: (np.zeros(1), rounds), launch=(1, 1),
        reference=lambda out, rounds: 1, parameters={'rounds': [1, 5_000_000]})""",
    "occupancy": "w.occupancy()",
    "comparison": "w.comparison_explorer(n=64, pattern='ones')",
    "crowded inspector": "w.inspector(crowded, 1, (32, 32), *squares, step=-1)",
    "crowded memory": "w.memory_view(crowded, 1, (32, 32), *squares)",
    "verdict": "display(verdict := exercises.check('add_vectors', add))\nverdict.inspect()",
}


@pytest.fixture(scope="module")
def page(open_notebook):
    return open_notebook("panels.ipynb", [KERNELS, *PANELS.values()])


@pytest.fixture
def expect(page):
    from playwright.sync_api import expect

    yield expect
    assert page.problems == []


def panel(page, name):
    return page.locator(".jp-Cell").nth(1 + list(PANELS).index(name)).locator(".kl-panel")


def slide(panel, name, key):
    label = panel.page.get_by_text(name, exact=True)
    panel.locator(".widget-hslider", has=label).locator(".noUi-handle").press(key)


def test_a_slider_a_dtype_and_hovering(page, expect):
    matmul = panel(page, "matmul")
    slide(matmul, "k", "ArrowRight")
    expect(matmul.locator(".kl-summary")).to_contain_text(re.compile("32.33 by 33.32"))
    matmul.get_by_label("dtype").select_option("int32")
    expect(matmul.locator(".kl-summary")).to_contain_text("int32 matmul")
    picture = matmul.get_by_alt_text("Kernel's result")
    box = picture.bounding_box()
    picture.hover(position={"x": box["width"] * 5.5 / 32, "y": box["height"] * 20.5 / 32})
    expect(matmul.locator(".kl-tip")).to_have_text("[20, 5] = 33")
    matmul.get_by_alt_text("Error / bound").hover(position={"x": 2, "y": 2})
    expect(matmul.locator(".kl-tip")).to_have_text("[0, 0] = 0")
    matmul.get_by_role("button", name="Pin this run").click()
    expect(matmul).to_contain_text("Pinned: int32")


def test_times_follow_and_a_click_on_the_chart_chooses_a_tile(page, expect):
    matmul = panel(page, "matmul")
    matmul.get_by_label("gpu").select_option("A100")
    expect(matmul.locator(".kl-time").first).to_contain_text("Predicted for A100")
    matmul.locator('.kl-sweep [data-tip^="tile=8:"]').dispatch_event("click")
    expect(matmul.locator(".kl-summary")).to_contain_text("tiled (tile=8)")
    matmul.get_by_label("tile").select_option("default")
    expect(matmul.locator(".kl-time").first).to_contain_text("tiled (tile=16)")


def test_an_error_appears_and_clears(page, expect):
    reduction = panel(page, "reduction")
    reduction.get_by_label("dtype").select_option("float32")
    expect(reduction.locator(".kl-error")).to_contain_text("takes float16, not float32")
    expect(reduction.locator(".kl-error")).not_to_contain_text("ValueError")
    refused = reduction.locator("option", has_text="thread_half2: takes float16")
    expect(refused).to_have_js_property("disabled", True)
    reduction.get_by_role("button", name="tree", exact=True).click()
    expect(reduction.locator(".kl-error")).to_have_count(0)
    expect(reduction.locator(".kl-summary")).to_contain_text("tree (block=256)")


def test_stepping_playing_and_jumping_to_a_fault(page, expect):
    inspector = panel(page, "inspector")
    current = inspector.locator(".kl-current")
    inspector.get_by_title("Next line").click()
    expect(current).to_contain_text("t = cuda.threadIdx.x")
    inspector.locator(".widget-play button").first.click()
    expect(current).to_contain_text('tile[63 - t]  # <img src="missing.png">')
    expect(inspector.locator(".widget-play .fa-play")).to_be_visible()  # it stops at the end
    inspector.locator('[data-tip^="out[3] "]').hover()
    expect(inspector.locator(".kl-tip")).to_contain_text("= 60.0 written by thread 3 of block 0")
    inspector.get_by_role("button", name="Go to thread 63").click()
    expect(current).to_contain_text("tile[t] = x[t]")
    expect(inspector).to_contain_text("Variables of thread 63")
    inspector.locator('[data-tip$="warp 0, lane 7"]').click()
    expect(inspector).to_contain_text("Variables of thread 7 ")


def test_padding_cures_a_bank_conflict(page, expect):
    memory = panel(page, "memory")
    expect(memory).to_contain_text("32 wavefronts")
    slide(memory, "padding", "ArrowRight")
    expect(memory).to_contain_text("1 wavefront, no bank conflict")


def test_controls_stay_alive_during_a_run_that_can_be_cancelled(page, expect):
    slow = panel(page, "slow")
    slow.get_by_label("rounds").select_option("5000000")
    slow.get_by_role("button", name="Cancel").click()
    expect(slow.locator(".kl-error")).to_contain_text("Cancelled")
    slow.get_by_role("button", name="Pin this run").click()
    expect(slow.locator(".kl-stale")).to_contain_text("Pinned")
    expect(slow.locator(".kl-error")).to_contain_text("Cancelled")
    expect(slow.get_by_role("button", name="Cancel")).to_be_hidden()
    slow.get_by_label("rounds").select_option("1")
    expect(slow.locator(".kl-error, .kl-stale")).to_have_count(0)


def type_into(panel, name, text):
    slider = panel.locator(".widget-hslider", has=panel.page.get_by_text(name, exact=True))
    slider.locator(".widget-readout").click()
    panel.page.keyboard.type(f"{text}\n")
    return slider.locator(".widget-readout")


def test_a_typed_size_runs_and_a_bad_one_is_refused(page, expect):
    reduction = panel(page, "reduction")
    expect(type_into(reduction, "n", "1,234")).to_have_text("1,234")
    expect(reduction.locator(".kl-summary")).to_contain_text("sum of 1,234 ")
    box = type_into(reduction, "n", "many")
    expect(reduction.locator(".kl-error")).to_contain_text("not 'many'")
    expect(box).to_have_text("1,234")
    memory = panel(page, "memory")
    type_into(memory, "offset", "99")
    expect(memory.locator(".kl-error")).to_contain_text("from 0 to 32, not 99")
    expect(type_into(memory, "offset", "3")).to_have_text("3")
    expect(memory.locator(".kl-error")).to_have_count(0)


def test_keys_in_a_panel_do_not_reach_the_notebook(page, expect):
    reduction = panel(page, "reduction")
    reduction.get_by_label("op", exact=True).press("m")
    expect(reduction.locator(".kl-summary")).to_contain_text(re.compile("(min|max|mean) of"))
    reduction.locator(".noUi-handle").first.press("x")
    reduction.get_by_role("button", name="Pin this run").press("b")
    expect(page.locator(".jp-CodeCell")).to_have_count(1 + len(PANELS))
    expect(page.locator(".kl-panel")).to_have_count(len(PANELS))


def test_a_comparison_shows_operands_a_key_and_what_changed(page, expect):
    comparison = panel(page, "comparison")
    comparison.get_by_alt_text("b", exact=True).hover(position={"x": 2, "y": 2})
    expect(comparison.locator(".kl-tip")).to_have_text("[0] = 1")
    expect(comparison).to_contain_text("false: 64")
    comparison.get_by_role("button", name="Pin this run").click()
    comparison.get_by_label("op", exact=True).select_option("le")
    expect(comparison).to_contain_text("now true: 64")
    comparison.get_by_alt_text("a <= b").hover(position={"x": 2, "y": 2})
    expect(comparison.locator(".kl-tip")).to_have_text("[0] = true")


@pytest.mark.parametrize("name", ["inspector", "memory", "crowded inspector", "crowded memory"])
def test_it_fits_a_laptops_pane_and_nothing_spills(page, expect, name):
    shown = panel(page, name)
    expect(shown.locator(".kl-cells").first).to_be_visible()
    assert shown.bounding_box()["height"] <= 645
    spilling = shown.locator("div").evaluate_all(
        """parts => parts.filter(p => p.scrollHeight > p.clientHeight + 2
            && getComputedStyle(p).overflowY === "visible" && p.closest(".kl-view")
        ).map(p => p.className)"""
    )
    assert spilling == []


def test_no_control_overflows_at_laptop_width(page, expect):
    expect(page.locator(".kl-view")).to_have_count(len(PANELS))
    overflowing = page.locator(".kl-controls > *, .kl-view").evaluate_all(
        "parts => parts.filter(p => p.scrollWidth > p.clientWidth + 1).map(p => p.innerText)"
    )
    assert overflowing == []


def test_charts_follow_the_theme(page, expect):
    chart = panel(page, "occupancy").locator(".kl-view svg")
    expect(chart).to_have_css("fill", re.compile(r"\(0, 0, 0"))
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(chart).to_have_css("fill", re.compile(r"\(255, 255, 255"))


def brightness(locator):
    locator.scroll_into_view_if_needed()
    return np.median(Image.open(io.BytesIO(locator.screenshot())).convert("L"))


def test_pictures_do_not_glare_in_the_dark(page, expect):
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    verdict = page.locator(".jp-Cell").last.locator(".jp-OutputArea img").first
    assert brightness(verdict) < 64
    assert brightness(panel(page, "matmul").get_by_alt_text("Error / bound")) < 64


def test_a_failed_verdict_opens_at_the_thread_that_went_wrong(page, expect):
    inspector = panel(page, "verdict")
    expect(inspector).to_contain_text("Variables of thread 7 of block 0")
    expect(inspector.locator(".kl-current")).to_contain_text("(i == 7)")


def test_copying_source_leaves_line_numbers_and_counters_behind(page, expect):
    matmul = panel(page, "matmul")
    matmul.get_by_label("dtype").select_option("float64")
    expect(matmul.locator(".kl-summary")).to_contain_text("float64 matmul")
    page.context.grant_permissions(["clipboard-read"])
    matmul.locator("summary", has_text="Source").click()
    matmul.locator(".kl-source").evaluate("source => getSelection().selectAllChildren(source)")
    page.keyboard.press("Control+C")
    copied = page.evaluate("navigator.clipboard.readText()")
    run = experiments.matmul(dtype="float64", kernel="tiled", backend="sim")
    assert copied.split() == str(run.source).split()
    assert ast.dump(ast.parse(copied).body[-1]) == ast.dump(ast.parse(str(run.source)).body[-1])
