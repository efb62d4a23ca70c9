"""The notebooks as they are committed, and that nbval fails them when it should."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from lab.exercises import course

ROOT = Path(__file__).parents[2]
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(params=course.notebooks(), ids=lambda path: path.stem)
def notebook(request):
    return nbformat.read(request.param, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def test_course_is_numbered_without_gaps():
    numbers = [int(path.name[:2]) for path in course.notebooks()]
    assert numbers == list(range(1, len(numbers) + 1))


def test_notebook_was_run_from_top_to_bottom(notebook):
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not [
        o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"
    ]


def test_no_cell_is_hidden_from_nbval(notebook):
    for cell in code_cells(notebook):
        assert not re.search("nbval|raises-exception", f"{cell.source} {cell.metadata}", re.I)


def test_every_widget_has_a_still(notebook):
    assert "widgets" not in notebook.metadata
    widgets = [output.data for output in outputs(notebook) if WIDGET in output.get("data", {})]
    assert widgets
    assert all(data.get("image/png") or data.get("text/html") for data in widgets)


def test_text_is_the_same_on_every_machine(notebook):
    for output in outputs(notebook):
        text = output.get("text") or output.data.get("text/plain") or output.data["text/html"]
        assert not re.search(r"ipykernel_|\.py\b| at 0x", text)


def test_links_lead_to_other_lessons(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert set(re.findall(r"\]\(([\w./]+\w)\)", prose)) <= {
        path.name for path in course.notebooks()
    }


def test_nbval_fails_wrong_kernels_and_callbacks_but_not_slowness(tmp_path):
    """The tour's own cells, each after a cell that breaks what it relies on."""
    tour = code_cells(nbformat.read(course.notebooks()[0], as_version=4))

    def from_tour(text):
        return next(cell for cell in tour if text in cell.source)

    def executed(source):
        return new_code_cell(source, execution_count=1)

    wrong_kernel = """\
from lab.kernels.matmul import tiled
tiled.make_kernel.cache_clear()
tiled.make_multiply_add = lambda dtype: cuda.jit(device=True)(lambda a, b, total: a * b)"""
    failing_callback = """\
import ipywidgets
slider = ipywidgets.IntSlider()
slider.observe(lambda change: 1 / 0, "value")
slider.value = 1"""
    failing_run = """\
lab.operations.inputs.make = None
comparison.set(n=77);"""
    slow_launch = """\
started = lab.sim.runtime.budget.Budget("slow", 1e9, 1, None)
started._started -= 4
started.check()
started.close()"""
    cells = [
        (from_tour("%load_ext"), "PASSED"),
        (from_tour("import numpy"), "PASSED"),
        (from_tour("matmul_explorer"), "PASSED"),
        (from_tour("comparison_explorer"), "PASSED"),
        (executed(slow_launch), "PASSED"),
        (executed("import sys; print('a warning', file=sys.stderr)"), "FAILED"),
        (executed(wrong_kernel), "PASSED"),
        (from_tour("matmul_explorer"), "FAILED"),
        (executed(failing_callback), "FAILED"),
        (executed(failing_run), "FAILED"),
    ]
    copies = [nbformat.from_dict({**cell, "id": f"cell-{n}"}) for n, (cell, _) in enumerate(cells)]
    nbformat.write(new_notebook(cells=copies), tmp_path / "broken.ipynb")
    shutil.copy(ROOT / "notebooks" / "conftest.py", tmp_path)
    options = ["--nbval", "--nbval-current-env", "--nbval-sanitize-with", ROOT / "tests/nbval.cfg"]
    command = [sys.executable, "-m", "pytest", "-v", "--color=no", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"Cell \d+ (PASSED|FAILED)", run.stdout) == [c[1] for c in cells], run.stdout
    assert "assert matmul.data.ok" in run.stdout
    assert "'NoneType' object is not callable" in run.stdout
    assert run.returncode == 1
