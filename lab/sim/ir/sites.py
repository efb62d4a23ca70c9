"""Places in a kernel's source, and what the compiler has to say about them."""

from bisect import bisect
from dataclasses import dataclass, field
from typing import NamedTuple

from lab.base.mistakes import file_name
from lab.sim.errors import CompileError

# In a trace, a device function assigns to these as it starts and ends. No variable can be so named.
ENTERED, RETURNED = "def", "return"


@dataclass(frozen=True)
class Line:
    """One line of source."""

    file: str
    number: int
    text: str

    @property
    def place(self) -> str:
        """The file, as a message should name it."""
        return file_name(self.file)


@dataclass(frozen=True)
class Routine:
    """A kernel or a device function, as it is written."""

    name: str
    file: str
    starts: tuple[int, ...]  # the first line of each statement, its own `def` included
    source: dict[int, str] = field(compare=False, repr=False)
    is_library: bool  # a helper that comes with the package

    def start_of(self, number: int) -> int:
        """Where the statement on a line begins."""
        return self.starts[max(bisect(self.starts, number) - 1, 0)]


@dataclass(frozen=True, eq=False)
class Site:
    """One operation in the source. `name` is the array that it indexes or declares, if any."""

    line: Line
    routine: Routine
    name: str = ""
    caller: "Site | None" = None  # set when the call came from another file
    is_builtin: bool = False  # in the simulator's own library, so reports show the call instead

    @property
    def function(self) -> str:
        return self.routine.name

    def __str__(self) -> str:
        line = self.line
        return f"{line.place}, line {line.number}, in {self.function}:\n    {line.text}"

    def refuse(self, reason: object) -> CompileError:
        error = CompileError(f"{reason}\n  {self}")
        error.line = self.line.number
        return error


class Remark(NamedTuple):
    """A hint that needs no run."""

    kind: str
    message: str
    fix: str
