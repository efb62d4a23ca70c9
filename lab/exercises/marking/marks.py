"""Marks one submission, and writes a class's marks for a spreadsheet."""

import csv
import io
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from lab.exercises.marking import answers, notebooks, submissions
from lab.exercises.marking.notebooks import Notebook
from lab.exercises.marking.process import Process, Terms
from lab.exercises.marking.submissions import UnreadableError
from lab.exercises.marking.worker import Result

# Excel's cells hold 32,767.
_CELL_CHARACTERS = 32_000
_FEEDBACK_CHARACTERS = 1500


@dataclass
class Marks:
    """`results` leaves out the exercises of which the submission has no trace."""

    results: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the teacher


def mark(submission: Path, exercises: Mapping[str, list[str]], terms: Terms) -> Marks:
    """`exercises` has, for each name, the other names by which a notebook may know it."""
    marks = Marks()
    with (
        tempfile.TemporaryDirectory(prefix="kernel-lab-", ignore_cleanup_errors=True) as folder,
        closing(Process(terms)) as process,
    ):
        try:
            marks.notes += submissions.copy(submission, Path(folder))
            readable = _read_all(Path(folder), marks.notes)
        except (UnreadableError, OSError) as error:
            return Marks(notes=[str(error)])
        repeated = []
        for name, aliases in exercises.items():
            attempts = answers.attempts(readable, name, *aliases)
            if result := _best(name, attempts, readable, process):
                marks.results[name] = result
            if len({attempt.notebook for attempt in attempts}) > 1:
                repeated.append(name)
    if process.met_a_limit:
        marks.notes.append("Some of its code was stopped by --seconds or --megabytes.")
    if repeated:
        marks.notes.append(
            f"Several notebooks answer {', '.join(repeated)}, and the best counts. "
            "If they are by different students, use --by-file."
        )
    if readable and not marks.results:
        marks.notes.append("It answers none of the exercises.")
    return marks


def _read_all(folder: Path, notes: list[str]) -> list[Notebook]:
    """Scripts are answers only where there is no notebook; beside one, they are its modules."""
    files, readable = list(submissions.files_in(folder)), []
    paths = list(filter(submissions.is_notebook, files)) or [
        path for path in files if path.suffix.lower() == ".py"
    ]
    if not paths and not notes:
        notes.append("It is not a notebook (.ipynb) or a script (.py), and holds none.")
    for path in paths:
        try:
            readable.append(notebooks.read(path, path.relative_to(folder).as_posix()))
        except UnreadableError as error:
            notes.append(str(error))
        else:  # a script is one cell, so all of it is lost
            notes += [why for _, why in readable[-1].broken if not submissions.is_notebook(path)]
    return readable


def _best(
    name: str, attempts: list[answers.AnswerAttempt], readable: list[Notebook], process: Process
) -> Result | None:
    results = []
    for attempt in attempts:
        results.append(process.grade(name, attempt))
        if results[-1].status == "passed":
            return results[-1]
    # A cell that cannot run may have held the answer, or something that the answer misses.
    missed = re.findall(r"name '(\w+)' is not defined", " ".join(r.feedback for r in results))
    wanted = "|".join(map(re.escape, [name, *missed]))
    defines = re.compile(rf"^\s*def ({wanted})\b|^({wanted}) =|check\(.({wanted})\W", re.MULTILINE)
    causes = [why for each in readable for cell, why in each.broken if defines.search(cell.text)]
    told = [result.feedback for result in results if result.status == "failed"]
    if causes or told:
        return Result("failed", "\n".join([*causes, *told[:1]]))
    return results[0] if results else None


def as_csv(everyone: dict[str, Marks], exercises: Sequence[str], seed: int) -> bytes:
    """With a byte-order mark, without which Excel garbles names."""
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    header = ["submission", "marks", "out of", *exercises, "notes", "feedback", "seed"]
    writer.writerow(map(_as_text, header))
    for submission, marks in everyone.items():
        results = [
            marks.results.get(name, Result("", "No answer was found.")) for name in exercises
        ]
        points = [int(result.status == "passed") for result in results]
        room = min(_FEEDBACK_CHARACTERS, _CELL_CHARACTERS // max(len(exercises), 1) - 2)
        told = [
            _cut(f"{name}: {result.feedback or 'Passed.'}", room)
            for name, result in zip(exercises, results, strict=True)
        ]
        notes, feedback = "\n".join(marks.notes), "\n\n".join(told)
        feedback = feedback if marks.results else notes
        texts = [_as_text(_cut(text, _CELL_CHARACTERS)) for text in (notes, feedback)]
        writer.writerow([_as_text(submission), sum(points), len(points), *points, *texts, seed])
    return file.getvalue().encode("utf-8-sig", "backslashreplace")


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking it for a formula or a number."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", text)
    return "'" + text if re.match(r"\s*([=+@-]|\d[\d.,:%eE-]*$)", text) else text
