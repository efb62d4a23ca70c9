"""Keeps a user's kernel in step with the device functions and constants that they edit."""

import dis
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

from lab.base.fingerprints import fingerprint
from lab.sim.frontend.compiler import python_function

_MARK = "_explored_as"


@dataclass(frozen=True)
class _Made:
    identity: tuple[Any, ...]
    kernel: Any = field(compare=False)


@lru_cache(maxsize=64)
def _first_like(made: _Made) -> Any:
    return made.kernel


def kept(kernel: Any) -> Any:
    """An earlier kernel that is compiled already, if nothing has changed that this one uses."""
    code, marks = python_function(kernel).__code__, _marks(kernel)
    earlier = tuple(vars(function).get(_MARK, mark) for function, mark in marks.items())
    return _first_like(_Made((code, code.co_filename, marks[kernel], earlier), kernel))


def warnings(kernel: Any) -> list[str]:
    """A function keeps what its names meant when it was compiled, until it is defined again."""
    return [
        f"Something that {function.__name__} uses has changed since it was compiled. As in Numba, "
        f"it keeps the old version: run the cell that defines {function.__name__} again."
        for function, mark in _marks(kernel).items()
        if vars(function).setdefault(_MARK, mark) != mark
    ]


def _marks(kernel: Any) -> dict[Any, str]:
    """For the kernel and each function that it calls, text that any edit to it would change."""
    marks: dict[Any, str] = {}

    def mark(value: Any, names: tuple[str, ...] = ()) -> str:
        if value is not kernel and not hasattr(value, "py_func"):
            return fingerprint(value, names)
        if value not in marks:
            marks[value], function = "itself", python_function(value)
            code = function.__code__
            used = [code, function.__defaults__, getattr(value, "targetoptions", None)]
            used += map(function.__globals__.get, _globals_in(code))
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # a name that is not bound yet
                    used.append(cell.cell_contents)
            marks[value] = fingerprint([mark(part, code.co_names) for part in used])
        return marks[value]

    mark(kernel)
    return marks


def _globals_in(code: CodeType) -> list[str]:
    """Not all of `co_names`: `threadIdx.x` says nothing about a notebook's `x`."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return sum((_globals_in(part) for part in code.co_consts if isinstance(part, CodeType)), own)
