"""Marks a folder of submissions side by side, and reports on the way."""

import secrets
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tqdm import tqdm

from lab import dropin
from lab.base.choices import check_choice
from lab.base.mistakes import users_lines
from lab.base.storage import write_atomically
from lab.exercises import EXERCISES, course, solutions
from lab.exercises.marking import marks, submissions, worker
from lab.exercises.marking.process import Terms


class RequestError(ValueError):
    """The teacher's mistake, found before any marking."""


def grade(
    folder: Path,
    save: Path,
    *,
    files: Sequence[Path],
    only: Sequence[str],
    by_file: bool,
    seed: int | None,
    seconds: float,
    megabytes: float,
    jobs: int,
) -> None:
    files = [file.resolve() for file in files]
    terms = Terms(files, secrets.randbelow(10**9) if seed is None else seed, seconds, megabytes)
    if not folder.is_dir():
        raise RequestError(f"{folder} is not a folder; put the submissions in one, or unpack it")
    if save.suffix.lower() != ".csv" or save.is_dir():
        raise RequestError(f"the marks go in a .csv file, not in {save}")
    if save.exists() and save.stat().st_size and not submissions.is_marks(save):
        raise RequestError(f"{save} holds something other than marks; save them elsewhere")
    if folder.resolve() in save.resolve().parent.parents:
        raise RequestError(f"{save} would be inside a submission; save the marks elsewhere")
    own = _own_exercises(files, terms.seed)
    found = submissions.find(folder, by_file)
    if not (found := {name: path for name, path in found.items() if path.resolve() not in files}):
        raise RequestError(f"there are no submissions in {folder}")
    names = {name: own.get(name, []) for name in _chosen(only, list(own))}
    if not save.exists():  # better to fail now than after the marking
        write_atomically(save, b"")
        save.unlink()
    print("This runs the students' code with your rights. It is no sandbox.")
    # The simulator compiles its loops on first use, which must not come out of a student's time.
    EXERCISES["dot"].check(vars(solutions)["dot"])

    done: dict[str, marks.Marks] = {}
    pool = ThreadPoolExecutor(jobs)
    try:
        pending = {
            pool.submit(marks.mark, path, names, terms): name for name, path in found.items()
        }
        for future in tqdm(as_completed(pending), "Marking", len(pending), unit=" submissions"):
            done[pending[future]] = future.result()
    finally:
        terms.cancelled.set()
        pool.shutdown(cancel_futures=True)
        if done:  # after an interrupt too
            seen = {name for each in done.values() for name in each.results}
            asked = [name for name in names if only or name in own or name in seen]
            rows = {name: done[name] for name in found if name in done}
            write_atomically(save, marks.as_csv(rows, asked, terms.seed))
            print(
                f"Marked {len(rows)} of {len(found)} submissions into {save}. "
                f"Exercises: {len(asked)}. Seed: {terms.seed}. "
                f"Rows with a note for you: {sum(bool(row.notes) for row in rows.values())}."
            )


def _own_exercises(files: Sequence[Path], seed: int) -> dict[str, list[str]]:
    """With their aliases. A mistake in one must stop the marking, or it would fail the class."""
    names: dict[str, list[str]] = {}
    was_enabled = dropin.is_enabled()
    for file in files:
        if file.suffix != ".py" or not file.is_file():
            raise RequestError(f"--exercises takes a Python file, and {file} is none")
        try:
            dropin.enable(force=True)
            found = worker.exercises_in(file)
            for exercise in found.values():
                exercise.cases(seed)
        except (Exception, SystemExit) as error:
            where = "".join(f"\n  {line}" for line in users_lines(error)[-1:])
            raise RequestError(f"{file.name}: {type(error).__name__}: {error}{where}") from None
        finally:
            if not was_enabled:
                dropin.disable()
        if not found:
            raise RequestError(f"{file.name} has no Exercise at its top level")
        for alias, exercise in found.items():
            names.setdefault(exercise.name, []).append(alias)
    return names


def _chosen(only: Sequence[str], own: list[str]) -> list[str]:
    """A notebook's number stands for its exercises."""
    lessons = {int(notebook[:2]): names for notebook, names in course.lessons().items()}
    every = [*(name for names in lessons.values() for name in names), *EXERCISES, *own]
    chosen = [
        name
        for word in " ".join(only).replace(",", " ").split()
        for name in lessons.get(int(word) if word.isdecimal() else -1, [word])
    ]
    try:
        for name in chosen:
            check_choice("exercise", name, dict.fromkeys(every))
    except ValueError as error:
        raise RequestError(f"{error}, or a notebook's number") from None
    return list(dict.fromkeys(chosen or every))
