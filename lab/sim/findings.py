"""Faults and hints: what the simulator has to say about a kernel, as text and as HTML."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from html import escape
from typing import NamedTuple, TypeVar

from lab.sim.ir.sites import Line, Site


class Thread(NamedTuple):
    """A thread's `blockIdx` and `threadIdx`, without the axes that the launch does not use."""

    block: tuple[int, ...]
    thread: tuple[int, ...]

    def __str__(self) -> str:
        thread, block = (str(i[0]) if len(i) == 1 else str(i) for i in (self.thread, self.block))
        return f"thread {thread} of block {block}"


@dataclass(frozen=True, repr=False)
class Finding:
    kind: str
    message: str
    fix: str
    array: str | None = None
    element: tuple[int, ...] | None = None
    threads: tuple[Thread, ...] = ()
    severity: str = "hint"
    count: int = 1
    lines: tuple[int, ...] = ()  # in the kernel's own file
    source: tuple[Line, ...] = ()

    def _title(self) -> str:
        return f"{self.kind} ({self.severity}{f', {self.count:,} times' if self.count > 1 else ''})"

    def _listing(self) -> list[str]:
        rows, file = [], None
        for line in self.source:
            if line.file != file and len({other.file for other in self.source}) > 1:
                rows.append(line.place)
            file = line.file
            rows.append(f"{line.number:>4} | {line.text}")
        return rows

    def __str__(self) -> str:
        return "\n".join([f"{self._title()}: {self.message}", *self._listing(), f"Fix: {self.fix}"])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        colour = {"error": "#d55e00", "warning": "#e69f00"}.get(self.severity, "#0072b2")
        listing = escape("\n".join(self._listing()))
        return (
            f'<div style="border-left:4px solid {colour};padding:2px 10px;margin:6px 0">'
            f"<b>{escape(self._title())}</b><br>{prose_html(self.message)}"
            f'<pre style="margin:6px 0">{listing}</pre><b>Fix:</b> {prose_html(self.fix)}</div>'
        )


def prose_html(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


@dataclass(frozen=True, repr=False)
class Fault(Finding):
    """A bug. `severity` is "error", or "warning" if current GPUs happen to tolerate it."""

    severity: str = "error"


@dataclass(frozen=True, repr=False)
class Hint(Finding):
    """Legal code that is probably slow, or probably not what was meant."""


F = TypeVar("F", bound=Finding)


def element_text(array: str, index: Iterable[object]) -> str:
    return f"`{array}[{', '.join(map(str, index))}]`"


@dataclass
class _Cause:
    first: Finding
    count: int = 0
    source: set[Line] = field(default_factory=set)
    arrays: set[str] = field(default_factory=set)


class Findings:
    """Collects one finding for each cause: those of one kind that share a line are the same."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._causes: dict[tuple[str, Line], _Cause] = {}

    def add(
        self,
        family: str,
        sites: Iterable[Site],
        count: int,
        describe: Callable[[], Finding],
        array: str | None = None,
    ) -> None:
        """`describe` is called only for the first occurrence."""
        sites = list(sites)
        keys = [(family, site.line) for site in sites]
        cause = next((self._causes[key] for key in keys if key in self._causes), None)
        cause = cause or _Cause(describe())
        for key in keys:
            self._causes.setdefault(key, cause)
        cause.count += count
        cause.source.update(part.line for site in sites for part in (site, site.caller) if part)
        cause.arrays.update([array] if array else [])

    def forget(self, family: str, sites: Iterable[Site]) -> None:
        """Drop the causes of that family that involve any of these places."""
        dropped = [self._causes.get((family, site.line)) for site in sites]
        self._causes = {k: c for k, c in self._causes.items() if not any(c is d for d in dropped)}

    def of_type(self, kind: type[F]) -> list[F]:
        causes = {id(cause): cause for cause in self._causes.values()}.values()
        finished = [self._finish(cause) for cause in causes]
        chosen = [finding for finding in finished if isinstance(finding, kind)]
        return sorted(chosen, key=lambda finding: finding.severity != "error")

    def _finish(self, cause: _Cause) -> Finding:
        order = sorted(cause.source, key=lambda at: (at.file != self._file, at.file, at.number))
        others = ", ".join(f"`{name}`" for name in sorted(cause.arrays - {cause.first.array}))
        return replace(
            cause.first,
            message=cause.first.message + (f" The same goes for {others}." if others else ""),
            count=cause.count,
            lines=tuple(line.number for line in order if line.file == self._file),
            source=tuple(order),
        )
