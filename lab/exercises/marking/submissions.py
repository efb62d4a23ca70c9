"""Finds the submissions in a folder, and copies one out so that nothing can change it."""

import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 200 * 2**20
MOST_FILES = 2000
# Browsers and mail programs add an ending of their own.
_NOTEBOOK_ENDINGS = (".ipynb", ".ipynb.json", ".ipynb.txt")
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages"}


class UnreadableError(Exception):
    """Why a submission, or a file of it, cannot be marked."""


def is_notebook(path: Path) -> bool:
    return path.name.lower().endswith(_NOTEBOOK_ENDINGS)


def _is_litter(name: str) -> bool:
    is_hidden = name.startswith("._") or (name.startswith(".") and not is_notebook(Path(name)))
    return is_hidden or name.lower() in _LITTER


def is_marks(path: Path) -> bool:
    """Of an earlier marking."""
    with suppress(OSError):
        if path.suffix.lower() == ".csv" and path.is_file():
            with path.open("rb") as file:
                return b"out of" in file.read(40)
    return False


def _refuse(error: OSError) -> None:
    raise error


def files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        yield from (Path(parent, name) for name in sorted(names) if not _is_litter(name))


def find(folder: Path, by_file: bool) -> dict[str, Path]:
    """By name. A name keeps its ending, or a folder's slash, so a spreadsheet sees no number."""
    paths = files_in(folder) if by_file else folder.iterdir()
    found = {
        path.relative_to(folder).as_posix() + "/" * path.is_dir(): path
        for path in paths
        if not _is_litter(path.name) and not is_marks(path)
    }
    return dict(sorted(found.items(), key=lambda item: item[0].casefold()))


def copy(submission: Path, into: Path) -> list[str]:
    """Archives are unpacked. Returns what went wrong with single files."""
    root = submission if submission.is_dir() else submission.parent
    sizes: list[int] = []
    mishaps = []

    def admit(size: int) -> None:
        sizes.append(size)
        if len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES:
            most = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MB"
            raise UnreadableError(f"It is too large: it has more than {most}.")

    for path in files_in(submission) if submission.is_dir() else [submission]:
        target = into / path.relative_to(root)
        try:
            if not path.is_file():
                raise OSError("it is no ordinary file, or a link to none")
            admit(path.stat().st_size)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix.lower() != ".zip":
                shutil.copyfile(path, target)
                continue
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    admit(member.file_size)
                archive.extractall(target)
        except UnreadableError:
            raise
        except Exception as error:  # each kind of compression has errors of its own
            why = getattr(error, "strerror", None) or error
            mishaps.append(f"{path.relative_to(root).as_posix()} cannot be read: {why}.")
    return mishaps
