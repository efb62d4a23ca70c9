"""Errors as their users should see them: their own lines and the cause, with cells by number."""

import dis
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from types import CodeType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LIBRARIES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    "<frozen ",
)
# Numba's messages have such paths, and make them relative.
_CELL_FILE = re.compile(r"""(?:File ")?[^\s"']*(ipykernel_\d+[/\\]\d+\.py)"?""")


def _cells() -> dict[str, int]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return dict(shell.compile._filename_map) if shell else {}


def file_name(path: str) -> str:
    """A notebook's cell goes by its prompt, and not by the temporary file that stands for it."""
    number = _cells().get(path)
    return path if number is None else f"Cell In[{number}]"


def _describe(frame: traceback.FrameSummary) -> str:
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

    return _CELL_FILE.sub(cell, "\n".join([str(error), *getattr(error, "__notes__", ())]).strip())


def locate_undefined_name(error: Exception, code: CodeType) -> None:
    """Numba says which line is at fault for every mistake but a misspelt name."""
    for step in dis.get_instructions(code):
        if f"name {step.argval!r} is not defined" in str(error) and step.positions:
            number = step.positions.lineno or code.co_firstlineno
            place = traceback.FrameSummary(code.co_filename, number, code.co_name)
            error.add_note(f"  {_describe(place)}")
            return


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


def _is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise`. Anything else is our bug, and needs its whole traceback."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return bool(last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


def _for_ipython(error: BaseException) -> list[str]:
    red, plain = "\x1b[31m", "\x1b[0m"
    return [*users_lines(error), "", f"{red}{type(error).__name__}{plain}: {cause(error)}"]
