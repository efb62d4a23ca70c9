import pytest

from lab import cli
from lab.exercises import course


def test_course_lies_directly_in_the_folder(tmp_path):
    folder = tmp_path / "new" / "class"
    written = course.install(str(folder))
    assert written == sorted(folder.iterdir())
    assert written[0].name == "01_tour.ipynb"
    assert [p.read_bytes() for p in written] == [p.read_bytes() for p in course.notebooks()]


def test_second_install_restores_what_is_missing_and_keeps_edits(tmp_path):
    edited, deleted, *_ = course.install(tmp_path)
    edited.write_text("my work")
    deleted.unlink()
    assert course.install(tmp_path) == [deleted]
    assert course.install(tmp_path) == []
    assert edited.read_text() == "my work"


def test_file_in_place_of_the_folder_is_refused(tmp_path):
    (file := tmp_path / "class").write_text("notes")
    with pytest.raises(NotADirectoryError, match="needs a folder"):
        course.install(file)
    assert file.read_text() == "notes"


def test_notebooks_in_the_package_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(course, "_PACKAGE", tmp_path / "lab")
    with pytest.raises(FileNotFoundError, match="reinstall"):
        course.notebooks()
    for folder in (tmp_path / "notebooks", tmp_path / "lab" / "notebooks"):
        folder.mkdir(parents=True)
        (folder / "01_tour.ipynb").touch()
        (folder / "Untitled.ipynb").touch()
        assert course.notebooks() == [folder / "01_tour.ipynb"]


def test_init_adds_the_new_notebooks_to_a_folder_of_the_first_release(tmp_path, capsys):
    old, new = course.notebooks()[:11], course.notebooks()[11:]
    for name in [*(path.name for path in old), "notes.txt"]:
        (tmp_path / name).write_text(f"my work in {name}")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    assert cli.main(["init", str(tmp_path)]) == 0
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in before} == before
    assert sorted(set(tmp_path.iterdir()) - set(before)) == [tmp_path / path.name for path in new]
    assert f"New: {', '.join(path.name for path in new)}\n" in capsys.readouterr().out
