"""What `lab.simulate` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from operator import add

from lab.base.hardware import Occupancy
from lab.sim.findings import Fault, Hint


@dataclass
class Counters:
    """A profiler's counters. A request is one load, store or atomic by one warp."""

    global_load_requests: int = 0
    global_load_sectors: int = 0
    global_load_bytes: int = 0
    global_store_requests: int = 0
    global_store_sectors: int = 0
    global_store_bytes: int = 0
    shared_requests: int = 0
    shared_wavefronts: int = 0
    shared_wavefronts_ideal: int = 0
    atomics: int = 0  # by threads
    barriers: int = 0  # by warps
    branches: int = 0  # by warps
    divergent_branches: int = 0
    flops: int = 0
    warp_operations: int = 0
    thread_operations: int = 0
    tensor_core_flops: int = 0  # a part of `flops`
    global_atomics: int = 0  # by threads; with `shared_atomics`, they make up `atomics`
    global_atomic_requests: int = 0
    global_atomic_sectors: int = 0
    global_atomic_bytes: int = 0
    global_atomic_contention: int = 0  # lanes that wait for another lane of their request
    shared_atomics: int = 0
    shared_atomic_requests: int = 0
    shared_atomic_bytes: int = 0
    shared_atomic_conflicts: int = 0
    shared_atomic_contention: int = 0
    remote_requests: int = 0  # loads, stores and atomics through `remote_shared`
    remote_bytes: int = 0

    @property
    def bank_conflicts(self) -> int:
        return self.shared_wavefronts - self.shared_wavefronts_ideal + self.shared_atomic_conflicts

    @property
    def active_lanes(self) -> float:
        """Of a warp's 32 lanes, how many take part in an operation on average."""
        return self.thread_operations / self.warp_operations if self.warp_operations else 0.0

    @property
    def global_bytes(self) -> int:
        """What threads asked to load, store and update, before any cache."""
        return self.global_load_bytes + self.global_store_bytes + self.global_atomic_bytes

    @property
    def arithmetic_intensity(self) -> float:
        """Flops for each of `global_bytes`."""
        return self.flops / self.global_bytes if self.global_bytes else 0.0

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*map(add, vars(self).values(), vars(other).values()))


_COLUMNS = {
    "global requests": lambda c: c.global_load_requests + c.global_store_requests,
    "sectors": lambda c: c.global_load_sectors + c.global_store_sectors,
    "wavefronts": lambda c: c.shared_wavefronts,
    "bank conflicts": lambda c: c.bank_conflicts,
    "divergent branches": lambda c: c.divergent_branches,
    "global atomics": lambda c: c.global_atomics,
    "shared atomics": lambda c: c.shared_atomics,
    "contention": lambda c: c.global_atomic_contention + c.shared_atomic_contention,
    "remote requests": lambda c: c.remote_requests,
    "flops": lambda c: c.flops,
    "active lanes": lambda c: round(c.active_lanes),
}


class _OnFirstUse:
    """A report's occupancy, which may be given as a function that works it out."""

    def __get__(self, report: object, owner: type) -> Occupancy:
        if report is None:
            raise AttributeError("occupancy")  # so the field has no default
        if callable(held := vars(report)["occupancy"]):
            held = vars(report)["occupancy"] = held()
        return held

    def __set__(self, report: object, value: Occupancy | Callable[[], Occupancy]) -> None:
        vars(report)["occupancy"] = value


@dataclass(repr=False)
class Report:
    """With `check=False` there are no faults, and with `count=False` the counters are zero."""

    kernel: str
    faults: list[Fault]
    hints: list[Hint]
    occupancy: _OnFirstUse = _OnFirstUse()
    checked: bool  # type: ignore[misc]  # mypy takes the descriptor for a default
    line_counters: dict[int, Counters] = field(default_factory=dict)
    source: dict[int, str] = field(default_factory=dict)  # the text of each counted line

    def __getstate__(self) -> dict[str, object]:
        """A copy holds the answer, and not the kernel that it would come from."""
        return vars(self) | {"occupancy": self.occupancy}

    @property
    def counters(self) -> Counters:
        return sum(self.line_counters.values(), Counters())

    def profile(self) -> str:
        """The counters of each source line, as a table."""
        rows = self._table()
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]) - 1)]
        return "\n".join(
            "  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in rows
        )

    def _table(self) -> list[list[str]]:
        total = self.counters
        columns = {name: read for name, read in _COLUMNS.items() if read(total)}
        entries = [(str(n), c, self.source[n]) for n, c in self.line_counters.items()]
        return [["line", *columns, ""]] + [
            [label, *(f"{read(c):,}" if read(c) else "" for read in columns.values()), text]
            for label, c, text in [*entries, ("all", total, "")]
        ]

    def _summary(self) -> str:
        found = f"{len(self.faults) or 'no'} fault{'s' * (len(self.faults) != 1)}"
        return f"{self.kernel}: {found if self.checked else 'not checked'}"

    def __str__(self) -> str:
        return "\n\n".join(map(str, [self._summary(), *self.faults, *self.hints]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        findings = "".join(finding._repr_html_() for finding in [*self.faults, *self.hints])
        html = f"<b>{escape(self._summary())}</b>{findings}"
        if not self.line_counters:
            return html
        rows = "".join(
            f"<tr>{''.join(f'<td>{cell}</td>' for cell in row[:-1])}"
            f'<td style="text-align:left"><code>{escape(row[-1])}</code></td></tr>'
            for row in self._table()
        )
        return f"{html}<details><summary>Counters by line</summary><table>{rows}</table></details>"
