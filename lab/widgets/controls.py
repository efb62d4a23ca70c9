"""The controls that panels are built from."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from numbers import Integral
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from lab.base.choices import check_choice


def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


class Menu(anywidget.AnyWidget):
    """A dropdown whose options can be disabled, each with its reason."""

    _esm = static("menu.js")
    description = traitlets.Unicode().tag(sync=True)
    entries: Any = traitlets.List().tag(sync=True)
    index = traitlets.Int(0).tag(sync=True)
    value = traitlets.Any()

    def __init__(
        self, name: str, options: Iterable[Any], value: Any, labels: Iterable[str] = ()
    ) -> None:
        super().__init__(description=name)
        self.offer(options, value, labels)

    def offer(self, options: Iterable[Any], value: Any, labels: Iterable[str] = ()) -> None:
        self.options = tuple(options)
        self._labels = list(labels) or ["default" if o is None else str(o) for o in self.options]
        with self.hold_sync():
            self.refuse({})
            self.value = value
            self.index = self.options.index(self.value)

    def refuse(self, reasons: Mapping[Any, str | None]) -> None:
        self.reasons = {option: reason for option, reason in reasons.items() if reason}
        pairs = zip(self._labels, self.options, strict=True)
        self.entries = [[label, self.reasons.get(option, "")] for label, option in pairs]

    @traitlets.validate("value")
    def _is_offered(self, proposal: Any) -> Any:
        check(self, proposal.value)
        return proposal.value

    @traitlets.observe("value")
    def _show(self, change: Any) -> None:
        self.index = self.options.index(change.new)

    @traitlets.observe("index")
    def _choose(self, change: Any) -> None:
        if 0 <= change.new < len(self.options):  # the browser may still show older options
            self.value = self.options[change.new]


class Sizes(ipywidgets.SelectionSlider):
    """A slider over a few interesting sizes. Any other, up to `most`, can be typed or set."""

    def __init__(self, name: str, sizes: Iterable[int], value: int, most: int = 2**62) -> None:
        self._sizes, self.most = set(sizes), most
        super().__init__(description=name, options=[1])
        check(self, value)
        assign(self, value)

    def admit(self, size: int) -> None:
        self.options = [(f"{n:,}", n) for n in sorted(self._sizes | {size})]


def slider(name: str, values: range, value: int) -> Any:
    control = ipywidgets.IntSlider(
        description=name, min=min(values), max=max(values), step=abs(values.step)
    )
    check(control, value)
    control.value = value
    return control


def button(text: str, action: Any, icon: str, tooltip: str = "") -> Any:
    control = ipywidgets.Button(description=text, icon=icon, tooltip=tooltip)
    control.on_click(lambda _: action())
    return control


def typed_number(text: str) -> int | str:
    """What "1,000", "1e6", "2^20" or "2**20" means. Other text is left for `check` to refuse."""
    plain = re.sub(r"[,_ ](?=\d{3}(?!\d))", "", " ".join(text.split()))
    if found := re.fullmatch(r"(\d{1,9}) ?(?:\^|\*\*) ?(\d\d?)", plain):
        return int(found[1]) ** int(found[2])
    if re.fullmatch(r"[-+]?\d{1,30}(\.\d{0,30})?([eE]\+?\d\d?)?", plain):
        number = Fraction(plain)
        return int(number) if number.denominator == 1 else text
    return text


def check(control: Any, value: Any) -> None:
    """Refuse what a control cannot show. A slider would silently clip it."""
    name, is_whole = control.description, isinstance(value, Integral)
    if isinstance(control, Sizes):
        if not is_whole or value < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")
        if value > control.most:
            raise ValueError(f"{name} can be at most {control.most:,}, not {value:,}")
    elif isinstance(control, ipywidgets.IntSlider):
        if not is_whole or value not in range(control.min, control.max + 1, control.step):
            steps = f" in steps of {control.step}" * (control.step > 1)
            limits = f"from {control.min} to {control.max}{steps}"
            raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    elif isinstance(control, Menu):
        check_choice(name, value, control.options)


def assign(control: Any, value: Any) -> None:
    with control.hold_sync():
        if isinstance(control, Sizes):
            control.admit(int(value))
        control.value = str(value) if isinstance(control, ipywidgets.Text) else value
