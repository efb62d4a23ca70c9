"""Opening the course, and what a panel shows once its Python has gone."""

import nbformat
import pytest
from nbformat.sign import NotebookNotary

pytestmark = pytest.mark.level(1)

CELLS = ["import lab.widgets as w", "w.bits()", "w.memory_view()"]
ADVICE = "run the cells above and then this one"


@pytest.fixture
def expect(chromium):
    from playwright.sync_api import expect

    return expect


def do(page, command):
    page.evaluate(f"jupyterapp.commands.execute('{command}').then(() => {{}})")


def session(page, action):
    page.evaluate(f"jupyterapp.shell.currentWidget.context.sessionContext.{action}()")


def seen(page, selector):
    return page.locator(f".jp-OutputArea {selector} >> visible=true")


def assert_live(page, expect):
    expect(seen(page, ".kl-panel:not(.kl-dead) .kl-view")).to_have_count(2)
    expect(seen(page, ".kl-still")).to_have_count(0)
    page.get_by_role("textbox", name="number").fill("0.75")
    expect(page.locator(".kl-facts")).to_contain_text("0.75")


def assert_still(page, expect):
    expect(seen(page, "img")).to_have_count(2)
    expect(seen(page, f"p:has-text('{ADVICE}')")).to_have_count(2)
    assert all(seen(page, "img").evaluate_all("images => images.map(i => i.naturalWidth)"))
    expect(seen(page, ":text('Error displaying widget')")).to_have_count(0)


def test_a_reopened_notebook_has_pictures_and_comes_back_to_life(open_notebook, jupyterlab, expect):
    page = open_notebook("saved.ipynb", CELLS)
    assert_live(page, expect)
    do(page, "docmanager:save")
    session(page, "shutdown")
    page.close()

    # The first release saved only the widget's own output.
    notebook = nbformat.read(jupyterlab[0] / "saved.ipynb", as_version=4)
    for cell in notebook.cells:
        del cell.outputs[1:]
    nbformat.write(notebook, jupyterlab[0] / "older.ipynb")
    store = jupyterlab[0].parent / "JUPYTER_DATA"
    NotebookNotary(data_dir=str(store)).sign(notebook)

    for name in ("older.ipynb", "saved.ipynb"):
        page = open_notebook(name)
        expect(page.get_by_text("model not found")).to_have_count(2)  # trusted, so it has tried
        assert_still(page, expect)
        do(page, "notebook:run-all-cells")
        assert_live(page, expect)
        session(page, "shutdown")
        page.close()


def test_a_notebook_that_is_not_trusted_has_each_picture_once(open_notebook, jupyterlab, expect):
    notebook = nbformat.read(jupyterlab[0] / "01_tour.ipynb", as_version=4)
    notebook.cells = [cell for cell in notebook.cells if "kl-still" in str(cell)][:2]
    nbformat.write(notebook, jupyterlab[0] / "handed_out.ipynb")
    page = open_notebook("handed_out.ipynb")
    assert_still(page, expect)
    session(page, "shutdown")
    page.close()


@pytest.mark.parametrize("action", ["restartKernel", "shutdown"])
def test_a_panel_says_that_it_is_stale(open_notebook, expect, action):
    page = open_notebook(f"{action}.ipynb", CELLS)
    assert_live(page, expect)
    session(page, action)
    expect(seen(page, f".kl-warning:has-text('stale'):has-text('{ADVICE}')")).to_have_count(2)
    expect(seen(page, ".kl-cells").first).to_be_visible()
    expect(page.locator(".kl-controls[inert]")).to_have_count(2)
    icons = page.locator(".kl-panel, .kl-panel *").evaluate_all(
        """parts => parts.filter(p => p.matches(".jupyter-widgets-disconnected"))
            .map(p => getComputedStyle(p, "::before").content)"""
    )
    assert set(icons) <= {"none"}
    if action == "restartKernel":
        do(page, "notebook:run-all-cells")
        assert_live(page, expect)
        session(page, "shutdown")
    page.close()


def test_the_course_opens_with_line_numbers_and_no_news(open_notebook, expect):
    page = open_notebook("typo.ipynb", ["x = 1\ny = 2"])
    expect(page.locator(".jp-CodeCell .cm-lineNumbers")).to_contain_text("12")
    settings = page.evaluate(
        """jupyterapp.serviceManager.settings.fetch("@jupyterlab/apputils-extension:notification")
            .then(found => found.schema.properties.fetchNews.default)"""
    )
    assert settings == "false"
    expect(page.get_by_text("official Jupyter news")).to_have_count(0)
    session(page, "shutdown")
    page.close()
