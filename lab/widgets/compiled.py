"""A kernel's source beside what the compiler made of it."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from html import escape
from typing import Any

from matplotlib.figure import Figure

import lab
from lab.base import hardware
from lab.base.mistakes import briefly
from lab.gpu.listings import MachineCode, disassembler_missing
from lab.kernels.source import source_of
from lab.plots.code import instructions_chart
from lab.widgets import markup
from lab.widgets.controls import Menu
from lab.widgets.markup import Page
from lab.widgets.panel import Panel

_COMMONEST = 8
_CLICK = "Click a line. An instruction in a loop counts once, however often it runs."
_WHOLE = "the whole kernel, which is compiled without line numbers"
_NO_LINES = (
    "These instructions cannot be traced to lines. Numba builds float16 and bfloat16 arithmetic "
    "from C++ helpers, and NVIDIA's linker can refuse line numbers in a kernel that links any. "
    "To see each line's share, try the kernel with float32."
)


class CompiledView(Panel):
    def __init__(self, kernel: Any, args: tuple[Any, ...], cc: Any, /, **first: Any) -> None:
        self._compile = cache(partial(lab.machine_code, kernel, *args))
        cc = hardware.sm_name(hardware.capability(cc))
        code = self._compile(
            cc=cc
        )  # a mistake in the call shows before anything else is made of it
        self._source = source_of(kernel)
        lines, missing = [n for n in self._source if n > 0], disassembler_missing()
        widgets = {
            "cc": Menu(
                "cc", dict.fromkeys([*map(hardware.sm_name, hardware.ARCHITECTURES), cc]), cc
            ),
            "language": Menu("language", ("SASS", "PTX"), "PTX" if missing else "SASS"),
            "line": Menu("line", [None, *lines], None, ["longest", *map(str, lines)]),
        }
        widgets["language"].refuse({"SASS": missing})
        if not _has_lines(code):
            widgets["line"].refuse(dict.fromkeys(lines, "not known for this kernel"))
        super().__init__("machine code", widgets, **first)

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> MachineCode:
        return self._compile(cc=values["cc"])

    def _by_line(self, code: MachineCode) -> dict[int, list[str]]:
        return code.sass_by_line if self.values["language"] == "SASS" else code.ptx_by_line

    def plot(self, data: MachineCode) -> Figure:
        language = self.values["language"]
        source = self._source if _has_lines(data) else dict.fromkeys(self._source, _WHOLE)
        return instructions_chart(repr(data), language, source, self._by_line(data))

    def page(self, data: MachineCode) -> Page:
        by_line, language = self._by_line(data), self.values["language"]
        line = self.values["line"] if _has_lines(data) else None
        line = line or max(by_line, key=lambda n: len(by_line[n]))
        chosen = by_line.get(line, [])
        counts = {language: {n: len(instructions) for n, instructions in by_line.items()}}
        source = markup.listing(self._source, counts, current=[line], control="line")
        kinds = Counter(map(_operation, chosen)).most_common(_COMMONEST)
        total = f"{sum(counts[language].values()):,} instructions"
        title = f"Line {line}: {len(chosen):,} of them"
        left = [markup.heading(f"{total}, by line"), source, markup.note(_CLICK)]
        if not _has_lines(data):
            left = [markup.heading(total), markup.listing(self._source), markup.warning(_NO_LINES)]
            title = "All of them"
        right = [
            markup.heading(title),
            f'<pre class="kl-source">{escape(chr(10).join(chosen))}</pre>',
            markup.note(", ".join(f"{count} {kind}" for kind, count in kinds)),
        ]
        columns = f'<div class="kl-pair">{markup.column(*left)}{markup.column(*right)}</div>'
        return Page(_resources(data) + columns)


def _has_lines(code: MachineCode) -> bool:
    return list(code.ptx_by_line) != [code._python.co_firstlineno] or ".loc" in code.ptx.split()


def _operation(instruction: str) -> str:
    """Without its predicate, its modifiers and its operands."""
    words = (word for word in instruction.split() if word[0] not in "@{")
    return next(words, "").partition(".")[0]


def _resources(code: MachineCode) -> str:
    spills = f"{code.spilled_bytes:,} bytes spilled" if code.spilled_bytes else "no spills"
    return (
        f'<p class="kl-summary"><span class="kl-{"bad" if code.spilled_bytes else "good"}">{spills}'
        f"</span> <b>{escape(code.kernel)}</b> for {hardware.sm_name(code.cc)}: "
        f"<b>{code.registers} registers</b> and {code.local_bytes:,} bytes of local memory a "
        f"thread, {code.shared_bytes:,} bytes of shared memory a block</p>"
    )


@briefly
def machine_code(kernel: Any, *args: Any, cc: Any = "sm_90", **first: Any) -> Panel:
    """The registers, the spills, and one `line` in either `language`. It needs numba-cuda."""
    return CompiledView(kernel, args, cc, **first)
