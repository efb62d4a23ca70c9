"""Lays the course's notebooks out in a folder of the learner's own."""

import os
import re
from pathlib import Path

from lab.base.storage import write_atomically

_PACKAGE = Path(__file__).resolve().parents[1]


def notebooks() -> list[Path]:
    """The originals, in order: inside the package if it came as a wheel, else in the checkout."""
    for folder in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks"):
        if found := sorted(folder.glob("[0-9][0-9]_*.ipynb")):
            return found
    raise FileNotFoundError(f"the course's notebooks are missing from {_PACKAGE}; reinstall it")


def lessons() -> dict[str, list[str]]:
    """The exercises that each notebook sets, in order, by the notebook's name."""
    check = re.compile(r'^ *"exercises\.check\(\\"(\w+)', re.MULTILINE)
    return {
        path.name: list(dict.fromkeys(check.findall(path.read_text(encoding="utf-8"))))
        for path in notebooks()
    }


def install(directory: str | os.PathLike[str]) -> list[Path]:
    """Copy in the notebooks that `directory` lacks, and return those. It overwrites nothing."""
    folder, written = Path(directory).expanduser(), []
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the course needs a folder")
    for original in notebooks():
        if not os.path.lexists(copy := folder / original.name):
            write_atomically(copy, original.read_bytes())
            written.append(copy)
    return written
