"""One JupyterLab, as `kernel-lab` starts it, and one Chromium, shared by all browser tests."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 120


def unavailable(reason):
    if os.environ.get("KERNEL_LAB_REQUIRE_BROWSER") == "1":
        pytest.fail(f"{reason}, and KERNEL_LAB_REQUIRE_BROWSER=1")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def chromium():
    try:
        from playwright import sync_api
    except ImportError:
        unavailable("playwright is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        unavailable("chromium is not on PATH")
    sync_api.expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 4)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def jupyterlab(chromium, tmp_path_factory):
    """The server's folder, address and token."""
    home, token = tmp_path_factory.mktemp("jupyterlab"), secrets.token_hex(16)
    folders = "JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"
    environment = os.environ | {f"{name}_DIR": str(home / name) for name in folders}
    environment |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTER_TOKEN": token}
    environment |= {"PYTHONPATH": str(ROOT), "KERNEL_LAB_BACKEND": "sim"}
    settings = home / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"windowingMode": "none"}))  # cells off the screen exist too
    work = home / "work"
    options = [
        "--no-browser",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "lab", "open", work, *options]
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "is running at" not in (home / "log").read_text():
            assert server.poll() is None, (home / "log").read_text()
            assert time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.2)
        (about,) = (home / "JUPYTER_RUNTIME").glob("jpserver-*.json")
        yield work, f"http://127.0.0.1:{json.loads(about.read_text())['port']}", token
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@pytest.fixture(scope="session")
def open_notebook(chromium, jupyterlab):
    """Opens a notebook in a new tab on a laptop's screen. Given cells, it writes and runs them.

    The page's `problems` lists script errors and outside requests.
    """
    work, address, token = jupyterlab

    def run(name, cells=()):
        if cells := [nbformat.v4.new_code_cell(cell) for cell in cells]:
            kernel = {"name": "python3", "display_name": "Python 3"}
            notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
            nbformat.write(notebook, work / name)
        page = chromium.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.problems = []

        def watch(request):
            if not request.url.removeprefix("blob:").startswith((address, "data:")):
                page.problems.append(f"asked for {request.url}")

        page.on("request", watch)
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.goto(f"{address}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={token}")
        page.wait_for_function(
            """name => {
                const context = window.jupyterapp?.shell.currentWidget?.context;
                return context?.path === name
                    && context.sessionContext.session?.kernel?.status === "idle";
            }""",
            arg=name,
        )
        if cells:
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
        return page

    return run
