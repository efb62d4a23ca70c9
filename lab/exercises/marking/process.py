"""Keeps a submission's process within its limits, and replaces it when it is lost."""

import multiprocessing
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from lab.exercises.marking import worker
from lab.exercises.marking.answers import AnswerAttempt
from lab.exercises.marking.notebooks import Statement
from lab.exercises.marking.worker import Result

_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_START = 300


@dataclass(frozen=True)
class Terms:
    """What every submission is marked under. The limits are for one answer."""

    files: Sequence[Path]  # of a teacher's own exercises
    seed: int
    seconds: float
    megabytes: float
    cancelled: threading.Event = field(default_factory=threading.Event)


class _LostError(Exception):
    pass


class Process:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._child: Any = None
        self._family: set[psutil.Process] = set()
        self._fatal: dict[Statement, str] = {}  # what has cost a process, and how
        self.met_a_limit = False

    def grade(self, exercise: str, attempt: AnswerAttempt) -> Result:
        """A statement that costs a process is left out from then on, so it costs no other marks."""
        if self._child is None:
            self._start()
        script = tuple(each for each in attempt.script if each not in self._fatal)
        begun, started = 0, time.monotonic()
        try:
            self._connection.send((exercise, replace(attempt, script=script)))
            while isinstance(result := self._receive(started, self._terms.seconds), int):
                begun = result
        except (_LostError, ConnectionError) as error:
            if begun < len(script):
                self.close()
                self._fatal[script[begun]] = f"{script[begun].place} {error}."
                return self.grade(exercise, attempt)
            result = Result("failed", f"{attempt.place}: it {error}.", True)
        if result.ends_process:
            self.close()
        lost = [self._fatal[each] for each in attempt.script if each in self._fatal]
        if lost and result.status != "passed":
            return Result("failed", "\n".join(lost))
        return result

    def _start(self) -> None:
        context, terms = multiprocessing.get_context("spawn"), self._terms
        self._connection, theirs = context.Pipe()
        child = context.Process(target=worker.serve, args=(theirs, terms.files, terms.seed))
        with theirs:
            child.start()
        self._child, self._family = child, {psutil.Process(child.pid)}
        try:
            self._receive(time.monotonic(), _SECONDS_TO_START)
        except _LostError as error:  # no student's doing, so it must not become a mark
            raise ChildProcessError(f"the grader's own process {error}") from None

    def _receive(self, started: float, seconds: float) -> Any:
        while not self._connection.poll(_SECONDS_BETWEEN_LOOKS):
            if self._terms.cancelled.is_set():
                raise InterruptedError
            if self._bytes_held() > self._terms.megabytes * 2**20:
                self.met_a_limit = True
                raise _LostError(f"takes more than {self._terms.megabytes:g} MB of memory")
            if time.monotonic() > started + seconds:
                self.met_a_limit = True
                raise _LostError(f"does not end within {seconds:g} s")
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise _LostError("exits Python, or crashes it") from None

    def _bytes_held(self) -> int:
        """By the process and by those that it has started."""
        held = 0
        for member in list(self._family):
            with suppress(psutil.Error):
                self._family.update(member.children())
                held += member.memory_info().rss
        return held

    def close(self) -> None:
        if self._child is None:
            return
        self._bytes_held()  # finds its latest children
        for member in self._family:
            with suppress(psutil.Error):
                member.kill()
        self._child.join()
        self._connection.close()
        self._child = None
