"""Compares what an answer left in its outputs with what a case expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lab.exercises.assignment import LEFTOVER, Case
from lab.sim.findings import element_text


@dataclass(frozen=True, eq=False)
class Output:
    """One output after a run. `wrong` and `unwritten` mark its elements."""

    name: str
    out: np.ndarray
    expected: np.ndarray
    wrong: np.ndarray
    unwritten: np.ndarray


def compared(case: Case, arguments: list[Any]) -> tuple[Output, ...]:
    """A case with a checker has many right answers, so none of its elements is marked."""
    found = []
    for position, (name, values) in enumerate(case.outputs().items(), len(case.inputs)):
        out, expected = arguments[position], values
        wrong = unwritten = np.broadcast_to(False, out.shape)
        if not (case.checker or case.predict_only):
            # Judged by their bits, since leftovers read as True in a bool and as NaN in a float16.
            leftover = np.void(bytes([LEFTOVER]) * out.itemsize)
            unwritten = (_bits(out) == leftover) & (_bits(out) != _bits(expected))
            unwritten &= case.start_of(name) is None
            wrong = unwritten | ~_matches(out, expected, case.tolerance_of(name))
        found.append(Output(name, out, expected, wrong, unwritten))
    return tuple(found)


def objections(case: Case, outputs: tuple[Output, ...]) -> list[str]:
    if not case.checker:
        return [_describe(output) for output in outputs if output.wrong.any()]
    try:
        said = case.checker(*(output.out.copy() for output in outputs))
    except AssertionError as error:
        said = str(error).strip() or False
    except Exception as error:  # leftovers make poor indices
        said = f"The exercise's checker cannot make sense of the output: {error!r}"
    if isinstance(said, str):
        return [said] if said else []
    return [] if said is None or np.all(said) else ["The exercise's checker rejects the output."]


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"V{array.itemsize}")


def _matches(out: np.ndarray, expected: np.ndarray, tolerance: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        same = out == expected
        if expected.dtype.kind in "iu" and not np.any(tolerance):
            return same
        got, wanted = (part.astype(np.promote_types(part.dtype, float)) for part in (out, expected))
        both_nan = np.isnan(got) & np.isnan(wanted)
        return same | both_nan | (np.isfinite(wanted) & (abs(got - wanted) <= tolerance))


def _describe(output: Output) -> str:
    miswritten, unwritten, name = output.wrong & ~output.unwritten, output.unwritten, output.name
    parts = []
    if miswritten.any():
        index = _first(miswritten)
        parts.append(
            f"{_share(miswritten)} wrong: {element_text(name, index)} is "
            f"{_number(output.out[index])}, and should be {_number(output.expected[index])}."
        )
    if unwritten.any():
        parts.append(
            f"{_share(unwritten)} never set, starting with "
            f"{element_text(name, _first(unwritten))}. "
            f"`{name}` begins with leftovers, not with zeros."
        )
    return " ".join(parts)


def _number(value: Any) -> str:
    """The shortest digits that name it, in Python's notation: NumPy's varies with its version."""
    return repr(float(str(value))) if isinstance(value, np.floating) else str(value)


def _first(marked: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argwhere(marked)[0].tolist())


def _share(marked: np.ndarray) -> str:
    count = np.count_nonzero(marked)
    return f"{count:,} of {marked.size:,} outputs {'is' if count == 1 else 'are'}"
