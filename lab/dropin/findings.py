"""What a program is told of a launch: faults raise or warn, and hints about correctness warn."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.errors import TypingError

from lab.base.choices import check_choice
from lab.base.mistakes import cause
from lab.operations.launch import KernelWarning
from lab.sim import CompileError, Report, SimulationLimit

MODES = ("raise", "warn")
MODE_VARIABLE = "KERNEL_LAB_FAULTS"
_ABOUT_SPEED = ("widened-to-float64", "uncoalesced-access", "bank-conflict", "register-spill")
_HARMLESS = (*_ABOUT_SPEED, "same-value-write")
_WAY_ON = (
    'To warn of faults and go on, use `dropin.enable(faults="warn")`, `%kernel_faults warn` in a '
    f"notebook, `kernel-lab run --faults warn`, or {MODE_VARIABLE}=warn."
)
chosen_mode: str | None = None  # by the program; it outranks the environment


class KernelFault(RuntimeError):  # noqa: N818
    """A launch had faults. The message shows them, and `report` holds them."""

    def __init__(self, report: Report) -> None:
        parts = [f"in kernel {report.kernel}", *report.faults, _WAY_ON]
        super().__init__("\n\n".join(map(str, parts)))
        self.report = report

    def __reduce__(self) -> Any:
        return type(self), (self.report,)


class KernelTypingError(CompileError, TypingError):
    """A CompileError that programs written for Numba catch too."""


@contextmanager
def errors_for_programs() -> Iterator[None]:
    """Without the simulator's own frames, which would bury the line at fault."""
    try:
        yield
    except CompileError as error:
        translated = KernelTypingError(str(error))
        translated.line = error.line
        raise translated from None
    except SimulationLimit as error:
        advice = "In drop-in mode, the environment variable KERNEL_LAB_LIMIT sets the limit."
        raise SimulationLimit(f"{cause(error)}\n{advice}") from None


def mode() -> str:
    asked = chosen_mode or os.environ.get(MODE_VARIABLE) or "raise"
    check_choice(MODE_VARIABLE, asked, MODES)
    return asked


def warn(message: str) -> None:
    """At the program's own line, however deep in Numba the launch began."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("lab.", "numba")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, KernelWarning, stacklevel=level)


def tell(kernel: Any, report: Report, raises: bool) -> None:
    """Warn once for each place in the kernel, however often and from wherever it is launched."""
    stops = raises and any(fault.severity == "error" for fault in report.faults)
    hints = [hint for hint in report.hints if hint.kind not in _HARMLESS]
    told = vars(kernel).setdefault("_warned_places", set())
    for finding in hints if stops else [*hints, *report.faults]:
        if (place := (finding.kind, finding.source)) not in told:
            warn(f"in kernel {report.kernel}: {finding}")
            told.add(place)
    if stops:
        raise KernelFault(report)
