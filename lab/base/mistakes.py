"""Errors as their users should see them: their own lines and the cause, with cells by number."""

import dis
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from traceback import FrameSummary
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LIBRARIES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    "<frozen ",
)
# Numba's messages have such paths, and make them relative.
_CELL_FILE = re.compile(r"""(?:File ")?[^\s"']*(ipykernel_\d+[/\\]\d+\.py)"?""")
_NUMBAS_ASIDES = re.compile(r"(?m)\n*^(During: |Failed in cuda mode|File .*:\n<source missing).*")


def _cells() -> dict[str, int]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return dict(shell.compile._filename_map) if shell else {}


def file_name(path: str) -> str:
    """A notebook's cell goes by its prompt, and not by the temporary file that stands for it."""
    number = _cells().get(path)
    return path if number is None else f"Cell In[{number}]"


def _describe(frame: FrameSummary) -> str:
    within = f", in {frame.name}" * (frame.name != "<module>")
    return f"{file_name(frame.filename)}, line {frame.lineno}{within}:\n    {frame.line}"


def users_lines(error: BaseException) -> list[str]:
    """The places in the user's own code that an error passed through, the outermost first."""
    stack = traceback.extract_tb(error.__traceback__)
    return [_describe(frame) for frame in stack if not frame.filename.startswith(_LIBRARIES)]


def cause(error: BaseException) -> str:
    """The message, with its notes."""

    def cell(found: re.Match[str]) -> str:
        return next((file_name(path) for path in _cells() if path.endswith(found[1])), found[0])

    message = _NUMBAS_ASIDES.sub("", str(error)).strip()
    return _CELL_FILE.sub(cell, "\n".join([message, *getattr(error, "__notes__", ())]).strip())


def briefly(function: Callable[P, R]) -> Callable[P, R]:
    """What the function refuses, and an interrupt, show without the package's frames."""

    @wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> R:
        try:
            return function(*args, **options)
        except BaseException as error:
            is_theirs = bool(users_lines(error))
            if is_theirs or isinstance(error, KeyboardInterrupt) or _is_deliberate(error):
                vars(error)["_render_traceback_"] = partial(_for_ipython, error)
                if not is_theirs:
                    raise error.with_traceback(None) from error.__cause__
            raise

    return call


@contextmanager
def compiling() -> Iterator[None]:
    """What Numba's compiler raises about a line of the user's shows with that line alone."""
    try:
        yield
    except Exception as error:
        places = (p for p in _numbas_places(error) if not p[0].startswith((*_LIBRARIES, "<")))
        if place := next(places, None):
            error.add_note(f"  {_describe(FrameSummary(*place, '<module>'))}")
            vars(error)["_render_traceback_"] = partial(_for_ipython, error)
        raise


def _numbas_places(error: Exception) -> Iterator[tuple[str, int]]:
    """Innermost first. Its messages often lack the line, but its frames know where they were."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        place: Any = getattr(frame.f_locals.get("inst"), "loc", frame.f_locals.get("loc"))
        if getattr(place, "line", None):
            yield place.filename, place.line
    for file, line in re.findall(r"During: .* at (.+) \((\d+)\)", str(error)):
        yield file, int(line)


def _is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise`. Anything else is our bug, and needs its whole traceback."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return bool(last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


def _for_ipython(error: BaseException) -> list[str]:
    red, plain = "\x1b[31m", "\x1b[0m"
    return [*users_lines(error), "", f"{red}{type(error).__name__}{plain}: {cause(error)}"]
