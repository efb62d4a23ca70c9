import json
from pathlib import Path

import pytest

from lab import recordings
from lab.base import storage
from lab.gpu.timing import Timing
from lab.kernels import comparison, matmul, reduction
from lab.recordings import Entry, Recording, RecordingError

ENTRY = Entry(
    "matmul", "tiled", "float32", (1, 64, 64, 64), {"tile": 16}, Timing(2e-6, 1e-6, 3e-6, 5, "cold")
)
SAMPLE = Recording("Some GPU", "2026-01-02", {"numba": "0.68.0"}, "events", (ENTRY,))


def test_a_saved_recording_loads_whole(tmp_path):
    SAMPLE.save(tmp_path / "new folder" / "mine.json")
    assert recordings.load(tmp_path / "new folder" / "mine.json") == SAMPLE
    assert [path.name for path in (tmp_path / "new folder").iterdir()] == ["mine.json"]


def test_format_version_1_still_loads():
    assert recordings.load(Path(__file__).with_name("recording_v1.json")) == SAMPLE


def test_a_teacher_can_choose_the_recording(tmp_path, monkeypatch):
    SAMPLE.save(tmp_path / "mine.json")
    monkeypatch.setenv("KERNEL_LAB_TIMINGS", str(tmp_path / "mine.json"))
    assert recordings.load().gpu == "Some GPU"


def test_sizes_are_never_interpolated():
    assert SAMPLE.select(shape=(1, 64, 64, 64)) == [ENTRY]
    assert SAMPLE.select(shape=(1, 65, 64, 64)) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("]}", "", "not JSON"),
        ("kernel-lab timings", "other", "not a recording"),
        ('"version": 1', '"version": 2', "format version 2"),
        ('"gpu"', '"cpu"', "`gpu` is missing"),
        ('"median":2e-06', '"median":-1', "not positive"),
        ('"median":2e-06', '"median":"fast"', "damaged"),
        ('"median":2e-06,', "", "damaged"),
        ("[1,64", '["1",64', "not made of integers"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    path = tmp_path / "mine.json"
    SAMPLE.save(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(RecordingError, match=message):
        recordings.load(path)


def test_a_file_resaved_on_windows_loads(tmp_path):
    path = tmp_path / "mine.json"
    SAMPLE.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4), "utf-8-sig", newline="\r\n")
    assert recordings.load(path) == SAMPLE


@pytest.mark.parametrize(
    ("op", "family"), [("matmul", matmul), ("lt", comparison), ("sum", reduction)]
)
def test_the_shipped_recording_has_every_rung_and_a_peer(op, family):
    entries = recordings.load(recordings.SHIPPED).select(op=op)
    assert {entry.kernel for entry in entries if not entry.is_peer} == {
        "auto",
        *family.LADDER.rungs,
    }
    assert any(entry.is_peer for entry in entries)


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "file").write_text("kept")
    storage.write_cached(tmp_path / "file" / "entry", b"x")
    assert storage.read_cached(tmp_path / "file" / "entry") is None
    assert (tmp_path / "file").read_text() == "kept"
