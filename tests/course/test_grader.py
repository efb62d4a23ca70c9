import json
import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from PIL import Image

from lab import exercises
from lab._numba import cuda
from lab.exercises import Case, Exercise, solutions


def copy_case(rng, n):
    x = rng.random(n, np.float32)
    return Case(-(-n // 32), 32, [x], x, budget={"global_load_sectors": -(-n // 8)})


COPY = Exercise("copy", "Copy <x>.", copy_case, [32, 70], hints=["a < b", "second", "third"])


def expecting(expected, **options):
    return Exercise("fixed", "", lambda rng, n: Case(1, 1, [], expected, **options), [1])


def copy(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i]


def first_block_only(x, out):
    if cuda.blockIdx.x == 0:
        out[cuda.threadIdx.x] = x[cuda.threadIdx.x]


def unguarded(x, out):
    out[cuda.grid(1)] = x[cuda.grid(1)]


def wasteful(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = min(x[i], 1 + x[0])


def blank(x, out): ...


def only_pass(x, out):
    """To do."""


def half_done(x, out):
    i = ...
    out[i] = x[i]


def endless(x, out):
    while x[0] < 2:
        out[0] = 1


def misspelt(x, out):
    out[0] = x.lenght


def raising(x, out):
    raise ValueError("<no>")


def shown(verdict):
    InteractiveShell.instance()
    with capture_output() as captured:
        verdict._ipython_display_()
    InteractiveShell.clear_instance()
    return {kind: data for output in captured.outputs for kind, data in output.data.items()}


def test_verdict_is_data():
    right, wrong = COPY.check(copy), COPY.check(first_block_only)
    assert (bool(right), right.kinds, right.picture()) == (True, set(), None)
    assert not wrong
    data = json.loads(json.dumps(wrong.to_dict()))
    assert (data["exercise"], data["status"]) == ("copy", "failed")
    assert [case["label"] for case in data["cases"]] == ["n=32", "n=70"]
    assert data["cases"][0]["failures"] == []
    assert data["cases"][0]["counters"]["global_load_sectors"] == 4
    assert "38 of 70 outputs are never set, starting with `out[32]`" in repr(wrong)
    assert np.flatnonzero(wrong.first_failed.unwritten).tolist() == list(range(32, 70))


def test_budget_is_told_in_words_with_both_numbers():
    said = repr(COPY.check(wasteful))
    assert "It takes 5 sectors loaded, and the budget is at most 4. Memory moves in" in said
    assert "global_load_sectors" not in said


@pytest.mark.parametrize("kernel", [blank, only_pass, half_done])
def test_unfinished_kernel_gets_a_friendly_message(kernel):
    verdict = COPY.check(kernel)
    assert (verdict.status, verdict.passed, verdict.picture()) == ("unfinished", False, None)
    assert "Copy &lt;x&gt;." in shown(verdict)["text/html"]


def test_ellipsis_in_an_index_is_not_a_blank():
    def fills(x, out):
        out[...] = 0

    assert COPY.check(fills).status == "failed"


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (endless, "does not end"),
        (misspelt, "lenght"),
        (lambda x: None, "takes 1 arguments"),
        (None, "expected a @cuda.jit kernel"),
        (cuda.jit(debug=True, opt=False)(raising), "<no>"),
    ],
)
def test_kernel_that_cannot_run_fails_without_raising(kernel, words):
    verdict = COPY.check(kernel)
    assert (verdict.status, verdict.kinds) == ("failed", {"error"})
    assert words in repr(verdict)
    assert "<no>" not in shown(verdict)["text/html"]


@pytest.mark.parametrize(
    "expected",
    [np.float32([0]), np.float16([np.nan]), np.float64([np.nan]), np.int32([-1]), [True], [False]],
)
def test_doing_nothing_never_passes(expected):
    def idle(out):
        return

    assert expecting(expected).check(idle).kinds == {"output"}


@pytest.mark.parametrize(
    ("value", "expected", "tolerance", "passes"),
    [
        (1.25, 1.0, 0.25, True),
        (1.5, 1.0, 0.25, False),
        (np.nan, 1.0, np.inf, False),
        (np.nan, np.nan, 0, True),
        (np.inf, np.inf, 0, True),
        (1.0, np.inf, np.inf, False),
        (2**60, 2**60 + 1, 0, False),
    ],
)
def test_tolerance(value, expected, tolerance, passes):
    def store(out):
        out[0] = value

    assert expecting([expected], tolerance=tolerance).check(store).passed == passes


def test_grading_leaves_the_teachers_arrays_alone():
    def vandal(x, out):
        x[0] = out[0] = 0

    x = np.ones(1, np.float32)
    verdict = Exercise("kept", "", lambda rng, n: Case(1, 1, [x], x), [1]).check(vandal)
    assert verdict.kinds == {"input", "output"}
    assert x[0] == 1


def drawn(verdict):
    figure = verdict.picture()
    figure.savefig(BytesIO())
    return figure


def test_picture_marks_the_elements_that_were_never_set():
    strip = drawn(COPY.check(first_block_only)).axes[1].images[0].get_array()
    assert strip.tolist() == [[0] * 32 + [2] * 38]


def test_picture_marks_the_wrong_cells_of_a_matrix():
    def corner(out):
        out[0, 0], out[0, 1], out[1, 0] = 1, 5, 1

    states = drawn(expecting(np.ones((2, 2))).check(corner)).axes[2].images[0].get_array()
    assert states.tolist() == [[0, 1], [0, 2]]


def test_picture_sets_the_costly_line_beside_the_budget():
    (axes,) = drawn(COPY.check(wasteful)).axes
    assert [bar.get_width() for bar in axes.patches] == [5, 4]
    assert "min(x[i]" in axes.get_yticklabels()[0].get_text()


def test_picture_marks_the_thread_at_fault():
    (axes,) = drawn(COPY.check(unguarded)).axes
    assert axes.get_title() == "out-of-bounds: block 2"
    assert np.flatnonzero(axes.collections[0].get_array()).tolist() == [70 - 64]


def test_notebook_shows_the_fault_a_picture_and_folded_hints():
    outputs = shown(COPY.check(unguarded))
    assert outputs["image/png"]
    html = outputs["text/html"]
    assert "out[cuda.grid(1)]" in html
    assert "a &lt; b<details" in html
    assert "Hint" not in shown(COPY.check(copy))["text/html"]


def test_hints_come_in_steps():
    for step in (1, 2, 9):
        assert [hint for hint in COPY.hints if hint in repr(COPY.hint(step))] == COPY.hints[:step]
    assert exercises.EXERCISES["dot"].hints[1] in repr(exercises.hint("dot", 2))


def test_solution_shows_its_source():
    assert "def histogram(digits, out):" in exercises.solution("histogram")._repr_markdown_()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: exercises.check("dott", solutions.dot), ValueError, "choose from .*add_vectors"),
        (lambda: exercises.check(solutions.dot, "dot"), ValueError, "unknown exercise"),
        (lambda: exercises.hint("dot", 0), ValueError, "numbered from 1"),
        (lambda: replace(COPY, sizes=[]), ValueError, "any kernel would pass"),
        (lambda: replace(COPY, hints="one"), TypeError, "list of strings"),
        (lambda: Case(1, 1, np.ones(3), [1]), TypeError, "must be a list"),
        (lambda: Case(1, 1, [], [1], budget={"sectors": 1}), ValueError, "global_load_sectors"),
        (lambda: Case(1, 1, [], [1], tolerance=np.nan), ValueError, "not NaN"),
    ],
)
def test_bad_input_is_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_import_loads_neither_solutions_nor_matplotlib():
    unwanted = "{'matplotlib', 'IPython', 'lab.exercises.solutions'}"
    code = f"import sys, lab.exercises; assert not {unwanted} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_will_not_compile_fails_any_exercise():
    def wrapping(x, out):
        if (i := cuda.grid(1)) < x.size:
            out[i] = x[i - x.size]

    def legal(x, out):
        i = cuda.grid(1)
        if i < x.size:
            out[i] = x[i - x.size]  # a hint of another kind

    assert COPY.check(legal).status == "passed"
    verdict = COPY.check(wrapping)
    assert verdict.status == "failed"
    assert verdict.kinds == {"will-not-compile"}
    assert "Assign on a line of its own." in repr(verdict)


def test_a_misspelt_name_shows_without_the_packages_frames():
    with pytest.raises(ValueError, match="add_vectors") as raised:
        exercises.check("add_vector", copy)
    assert [line.split(",")[0] for line in raised.value._render_traceback_()[:-2]] == [__file__]


def test_a_fault_opens_in_the_inspector_at_its_thread():
    verdict = COPY.check(unguarded)
    assert ".inspect()" in shown(verdict)["text/html"]
    panel = verdict.inspect()
    assert (panel.values["block_index"], panel.values["thread"]) == (2, 70 - 64)


def test_a_wrong_element_opens_in_the_inspector_where_it_is_written():
    def one_wrong(x, out):
        i = cuda.grid(1)
        if i < x.size:
            out[i] = x[i] + (i == 40)

    panel = COPY.check(one_wrong).inspect()
    assert (panel.values["block_index"], panel.values["thread"]) == (1, 40 - 32)
    assert panel.data.line == one_wrong.__code__.co_firstlineno + 3


def test_a_host_function_opens_at_the_launch_with_the_fault_or_at_a_chosen_one():
    def host(x, out):
        for kernel in (copy, unguarded, wasteful):
            cuda.jit(kernel)[3, 32](x, out)

    exercise = Exercise("host", "", lambda rng, n: Case(None, None, [np.ones(n)], np.ones(n)), [70])
    verdict = exercise.check(host)
    assert verdict.inspect().trace.report.kernel == "unguarded"
    assert verdict.inspect(launch=2).trace.report.kernel == "wasteful"
    with pytest.raises(ValueError, match="from 0 to 2"):
        verdict.inspect(launch=3)


@pytest.mark.parametrize(("kernel", "words"), [(copy, "has passed"), (misspelt, "no launch ran")])
def test_a_verdict_with_nothing_to_inspect_says_so(kernel, words):
    verdict = COPY.check(kernel)
    assert ".inspect()" not in shown(verdict)["text/html"]
    with pytest.raises(ValueError, match=words):
        verdict.inspect()


def test_a_verdicts_picture_has_no_background_to_glare_on_a_dark_page():
    pixels = np.asarray(Image.open(BytesIO(shown(COPY.check(first_block_only))["image/png"])))
    solid = pixels[pixels[..., 3] > 128][:, :3]
    assert 0 < len(solid) < pixels[..., 0].size / 4
    assert solid.max(axis=1).min() > 30  # no black ink
    assert solid.min(axis=1).max() < 200  # and nothing near white
