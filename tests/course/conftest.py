import runpy

import nbformat
import pytest

from lab.exercises import course

PREAMBLE = """\
import math
import numpy as np
from lab._numba import cuda
from lab.intrinsics import *
"""


@pytest.fixture(autouse=True)
def _own_progress(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("KERNEL_LAB_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def kernel_from(tmp_path_factory):
    """Defines a kernel from text. The simulator reads source, so the text goes through a file."""

    def define(name, source):
        path = tmp_path_factory.mktemp("answer") / "answer.py"
        path.write_text(PREAMBLE + source, encoding="utf-8")
        return runpy.run_path(str(path))[name]

    return define


@pytest.fixture(scope="session")
def starters():
    """The code that each exercise's cell starts with, by name."""
    found = {}
    for path in course.notebooks():
        for cell in nbformat.read(path, as_version=4).cells:
            code, call, rest = cell.source.partition('\nexercises.check("')
            if call and cell.cell_type == "code":
                found[rest.partition('"')[0]] = code
    return found
