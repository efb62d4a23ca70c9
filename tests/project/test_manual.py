"""The examples in the README and the manual run. They assert what they claim."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import lab
from lab import recordings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def run(examples, folder):
    (script := folder / "example.py").write_text("\n".join(examples), encoding="utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize("page", ["README.md", "docs/architecture.md"])
def test_a_page_shows_what_its_example_prints(page, tmp_path, capsys):
    run(blocks(page, "python"), tmp_path)
    (shown,) = blocks(page, "text")
    assert capsys.readouterr().out.split() == shown.split()


@pytest.mark.parametrize(
    "page", ["api", "comparing", "exercises", "intrinsics", "kernels", "prediction", "simulator"]
)
def test_examples_that_need_no_gpu(page, tmp_path):
    examples = [code for code in blocks(f"docs/{page}.md", "python") if "to_gpu" not in code]
    assert examples
    run(examples, tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("page", ["api", "gpu"])
def test_examples_that_need_a_gpu(page, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNEL_LAB_CACHE", str(tmp_path))
    examples = blocks(f"docs/{page}.md", "python")
    assert any("to_gpu" in code and "assert" in code for code in examples)
    run(examples, tmp_path)


def test_the_example_of_a_test_passes(tmp_path):
    for name, code in zip(("conftest.py", "test_it.py"), blocks("docs/testing.md", "python")):
        (tmp_path / name).write_text(code)
    command = [sys.executable, "-m", "pytest", "-q", "-k", "sim"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout


def test_the_larger_parts_load_on_first_use():
    assert lab.__getattr__("testing").FLOATING
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        lab.__getattr__("nothing")


def test_every_public_name_is_documented():
    assert [name for name in lab.__all__ if f"`{name}`" not in text_of("docs/api.md")] == []
    assert [
        name for name in lab.intrinsics.__all__ if name not in text_of("docs/intrinsics.md")
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", text_of(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_benchmark_table_is_the_shipped_recordings():
    row = r"^\| ([\w ]+)(?:, `(\w+)` rung)? \| (\w+) \| ([\d x]+) \| [\d.]+ \| \w+ \| ([\d.]+) \|$"
    rows = re.findall(row, text_of("docs/benchmarks.md"), re.MULTILINE)
    peers = re.findall(r"\| (?:cuBLAS|CuPy|PyTorch) \|", text_of("docs/benchmarks.md"))
    assert 0 < len(rows) == len(peers)  # no row escapes the pattern
    for op, kernel, dtype, shape, ratio in rows:
        entries = recordings.load(recordings.SHIPPED).select(
            op=op, dtype=dtype, shape=tuple(map(int, shape.split(" x ")))
        )
        own = [entry.timing for entry in entries if entry.kernel == (kernel or "auto")]
        ours = max(own, key=lambda timing: timing.repeats).median  # the sweep repeats less
        peer = min(entry.timing.median for entry in entries if entry.is_peer)
        assert f"{peer / ours:.2f}" == ratio, (op, dtype, shape)
