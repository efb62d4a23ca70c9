"""Progress is kept beside the notebooks, for the whole course."""

import json
import subprocess
import sys

import pytest

from lab import cli, exercises
from lab.exercises import EXERCISES, course, solutions, standing


@pytest.fixture
def folder(tmp_path, monkeypatch):
    course.install(tmp_path / "course")
    monkeypatch.chdir(tmp_path / "course")
    return tmp_path / "course"


@pytest.fixture
def answer(kernel_from):
    def check(name, old="", new=""):
        return exercises.check(name, kernel_from(name, solutions.source(name).replace(old, new)))

    return check


def test_progress_covers_every_exercise_and_outlives_the_process(folder, answer):
    answer("add_vectors")
    answer("times_table", "*", "+")
    done = subprocess.run(
        [sys.executable, "-m", "lab", "progress", folder],
        cwd=course.notebooks()[0].parents[1],
        capture_output=True,
        text=True,
    )
    assert f"passed 1 of {len(EXERCISES)} exercises. Next is times_table." in done.stdout
    assert "times_table (not yet), square_all (to do)" in done.stdout
    assert all(f"{name} (" in done.stdout for name in EXERCISES)


def test_a_pass_stands_and_the_courses_solution_is_none(folder, answer):
    assert answer("add_vectors")
    assert not answer("add_vectors", "+", "-")
    assert exercises.check("dot", solutions.dot)
    assert exercises.progress().passed == ["add_vectors"]


def test_each_course_folder_has_its_own_which_its_subfolders_share(folder, answer, monkeypatch):
    (folder / "drafts").mkdir()
    monkeypatch.chdir(folder / "drafts")
    answer("square_all")
    course.install(other := folder.with_name("other"))
    assert exercises.progress(other).passed == []
    assert exercises.progress(folder.rename(folder.with_name("moved"))).passed == ["square_all"]


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"[]", b'{"version": 1, "status": []}'])
def test_a_damaged_record_costs_only_its_own_exercise(folder, answer, content):
    answer("add_vectors")
    (folder / standing.FOLDER / "square_all.json").write_bytes(content)
    assert "square_all (its record is damaged" in repr(exercises.progress())
    answer("square_all")
    assert exercises.progress().passed == ["add_vectors", "square_all"]


def test_a_newer_record_is_left_alone(folder, answer):
    (folder / standing.FOLDER).mkdir()
    (record := folder / standing.FOLDER / "add_vectors.json").write_text('{"version": 2}')
    answer("add_vectors")
    assert json.loads(record.read_text()) == {"version": 2}
    assert "a newer Kernel Lab" in repr(exercises.progress())


def test_the_verdict_comes_even_if_progress_cannot_be_saved(folder, answer):
    (folder / standing.FOLDER).write_text("in the way")
    with pytest.warns(UserWarning, match="cannot be saved"):
        assert answer("add_vectors").passed


def test_a_notebook_shows_it_with_a_link_to_each_lesson(folder, answer):
    answer("add_vectors")
    html = exercises.progress()._repr_mimebundle_()["text/html"]
    assert "✓</b> add_vectors" in html
    assert all(f'href="{path.name}"' in html for path in course.notebooks())


def test_the_command_finds_the_usual_folder(folder, answer, monkeypatch, capsys):
    answer("add_vectors")
    monkeypatch.chdir(folder.rename(folder.with_name("kernel-lab-course")).parent)
    assert cli.main(["progress"]) == 0
    assert "passed 1 of" in capsys.readouterr().out
    assert cli.main(["progress", "absent"]) == 1
