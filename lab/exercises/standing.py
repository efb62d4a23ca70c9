"""A student's progress through the course. A file for each exercise, so a mishap loses one."""

import json
import warnings
from dataclasses import dataclass
from datetime import date
from html import escape
from pathlib import Path
from typing import Any

from lab.base.storage import cache_folder, write_atomically
from lab.exercises import course

VERSION = 1
FOLDER = ".kernel-lab-progress"
# For each state: its mark, its colour and its words.
_LOOKS = {
    "passed": ("✓", "#009e73", "passed"),
    "failed": ("✗", "#d55e00", "not yet"),
    "unfinished": ("○", "#8a8a8a", "to do"),
    "damaged": ("?", "#e69f00", "its record is damaged, so run its cell again"),
    "newer": ("?", "#e69f00", "recorded by a newer Kernel Lab"),
}


def folder_for(start: Path) -> Path:
    """In the course's folder, which is `start` or above it. Elsewhere, one for this user."""
    signs = FOLDER, *(path.name for path in course.notebooks())
    for folder in (start.resolve(), *start.resolve().parents):
        if any((folder / sign).exists() for sign in signs):
            return folder / FOLDER
    return cache_folder() / "progress"


def _state(path: Path) -> str:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            return "newer"
        return stored["status"] if stored["status"] in _LOOKS else "damaged"
    except (FileNotFoundError, NotADirectoryError):
        return "unfinished"
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return "damaged"


def record(name: str, status: str) -> None:
    """A pass stands, whatever is tried afterwards."""
    try:
        path = folder_for(Path()) / f"{name}.json"
        if _state(path) not in ("passed", "newer", status):
            stored = {"version": VERSION, "status": status, "date": date.today().isoformat()}
            write_atomically(path, json.dumps(stored).encode())
    except OSError as error:
        warnings.warn(f"your progress cannot be saved: {error}", stacklevel=4)


@dataclass(frozen=True, repr=False)
class Progress:
    """`lessons` has the state of each exercise, by notebook and then by name."""

    lessons: dict[str, dict[str, str]]
    folder: Path

    @property
    def passed(self) -> list[str]:
        return [name for name, state in self._states().items() if state == "passed"]

    def _states(self) -> dict[str, str]:
        return {name: state for lesson in self.lessons.values() for name, state in lesson.items()}

    def _headline(self) -> str:
        states = self._states()
        following = [name for name, state in states.items() if state != "passed"]
        then = f"Next is {following[0]}." if following else "That is the whole course."
        return f"You have passed {len(self.passed)} of {len(states)} exercises. {then}"

    def __repr__(self) -> str:
        width = max(map(len, self.lessons))
        rows = [
            f"{notebook:{width}}  "
            + ", ".join(f"{name} ({_LOOKS[state][2]})" for name, state in lesson.items())
            for notebook, lesson in self.lessons.items()
        ]
        return "\n".join([self._headline(), *rows, f"This is kept in {self.folder}."])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        cell, states = '<td style="text-align:left;padding:2px 10px">', self._states()
        rows = "".join(
            f'<tr>{cell}<a href="{escape(notebook)}">{escape(notebook.removesuffix(".ipynb"))}</a>'
            f"</td>{cell}{' '.join(_chip(*item) for item in lesson.items())}</td></tr>"
            for notebook, lesson in self.lessons.items()
        )
        shown = [state for state in _LOOKS if state in states.values()]
        key = " ".join(_chip(_LOOKS[state][2], state) for state in shown)
        bar = (
            '<div style="max-width:32em;height:8px;margin:6px 0;background:#8888882e">'
            f'<div style="height:8px;width:{len(self.passed) / len(states):.0%};'
            f'background:{_LOOKS["passed"][1]}"></div></div>'
        )
        table = f'<table style="margin:6px 0">{rows}</table>'
        html = f"<div><b>{escape(self._headline())}</b>{bar}{table}<small>{key}</small></div>"
        # The text is the same for everyone, because a notebook's tests compare it.
        return {"text/html": html, "text/plain": "<your progress; print it to see it as text>"}


def _chip(text: str, state: str) -> str:
    mark, colour, _ = _LOOKS[state]
    return (
        '<span style="display:inline-block;margin-right:1em">'
        f'<b style="color:{colour}">{mark}</b> {escape(text)}</span>'
    )


def progress(directory: str | Path = ".") -> Progress:
    """How far you are with every exercise of the course that lies in `directory`."""
    if not (start := Path(directory).expanduser()).is_dir():
        raise NotADirectoryError(f"{start} is not a folder")
    folder = folder_for(start)
    lessons = {
        notebook: {name: _state(folder / f"{name}.json") for name in names}
        for notebook, names in course.lessons().items()
        if names
    }
    return Progress(lessons, folder)
