"""What all panels share: controls, a run for each change, and its picture or its error."""

import base64
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display
from matplotlib.figure import Figure

from lab.base import mistakes
from lab.plots import style
from lab.widgets import controls, markup
from lab.widgets.markup import Page
from lab.widgets.worker import CancelledError, Worker

_SECONDS_BEFORE_PROGRESS = 0.25
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"  # ipywidgets 7 cannot write it for us
_SECONDS_BEFORE_FOLLOWING = 0.1  # a slider that is still moving gets the processor to itself


class Display(anywidget.AnyWidget):
    _esm = controls.static("view.js")
    _css = controls.static("panel.css")
    content: Any = traitlets.Dict({"html": "", "values": b""}).tag(sync=True)
    late = traitlets.Unicode().tag(sync=True)  # fills the page's `markup.LATE`


class Panel(ipywidgets.VBox):
    """A subclass says how to compute its data, and how to show it live and as a still."""

    def compute(self, values: dict[str, Any], progress: Callable[[float], None]) -> Any:
        raise NotImplementedError

    def page(self, data: Any) -> Page:
        return Page(self.chart(data))

    def chart(self, data: Any) -> str:
        with style.drawing:
            return markup.chart(self.plot(data))

    def plot(self, data: Any) -> Figure:
        raise NotImplementedError

    def follow(self, data: Any, progress: Callable[[float], None]) -> Iterator[str]:
        """What the page should not wait for: its late part, each time that there is more of it."""
        return iter(())

    def adapt(self) -> None:
        """Fit the controls' choices to each other's values."""

    def check(self, name: str, value: Any) -> None:
        controls.check(self.controls[name], value)

    def explain(self, error: BaseException) -> str:
        """The HTML for a run that failed. It names a class only for the user's own exceptions."""
        places = mistakes.users_lines(error)[-1:]
        is_refusal = isinstance(error, ValueError | CancelledError) and not places
        kind = "" if is_refusal else f"{type(error).__name__}: "
        return escape("\n".join([kind + mistakes.cause(error), *places]))

    def __init__(
        self, title: str, widgets: dict[str, Any], buttons: Any = (), /, **first: Any
    ) -> None:
        self.title, self.controls = title, widgets
        self._worker, self._quiet, self._request = Worker(), False, 0
        self._follower, self._painting = Worker(), threading.Lock()
        self._is_running, self._painted = False, 0
        self._data: Any = None
        self._error: BaseException | None = None
        self._page = Page("")
        self.view, self.message = Display(), ipywidgets.HTML()
        self._progress = ipywidgets.FloatProgress(max=1)
        self.cancel_button = controls.button("Cancel", self.cancel, "stop")
        self._running = ipywidgets.HBox([self._progress, self.cancel_button])
        self._running.add_class("kl-running")
        self._running.layout.visibility = "hidden"
        bar = [ipywidgets.HBox(buttons).add_class("kl-buttons")] if buttons else []
        grid = ipywidgets.Box([*widgets.values(), *bar]).add_class("kl-controls")
        super().__init__([grid, self.message, self.view, self._running])
        self.add_class("kl-panel")
        self.view.on_msg(self._received)
        for position, control in enumerate(widgets.values()):
            control.observe(self._changed, "value")
            control.add_class(f"kl-control-{position}")
        try:
            self.set(**first)
        except BaseException:
            self.close()
            raise

    @property
    def values(self) -> dict[str, Any]:
        shown = {name: c for name, c in self.controls.items() if c.layout.display != "none"}
        return {name: control.value for name, control in shown.items()}

    @property
    @mistakes.briefly
    def data(self) -> Any:
        """The result for the controls' values. Waits for it, and raises if the run failed."""
        self._worker.wait()
        if self._error is not None:
            raise self._error.with_traceback(self._traceback)
        return self._data

    @mistakes.briefly
    def set(self, /, **values: Any) -> Any:
        """Move controls, and return the new data."""
        self.move(**values)
        return self.data

    def move(self, /, **values: Any) -> None:
        """Move controls, without waiting. If a value is refused, none of them moves."""
        before = self.values
        with self._quietly():
            try:
                self._assign(values)
            except ValueError:
                self._assign(before)
                raise
        self._submit()

    @mistakes.briefly
    def wait(self) -> None:
        """Until the page is complete, with whatever follows the data."""
        self._worker.wait()
        self._follower.wait()

    def figure(self) -> Figure:
        data = self.data
        with style.drawing:
            return self.plot(data)

    def repaint(self) -> None:
        """Show the latest data again, and run nothing: a run that was stopped stays stopped."""
        with self._painting:
            self._paint(self._data, stale=self._error is not None or self._is_running)

    def cancel(self) -> None:
        self._worker.cancel()
        self._follower.cancel()

    def close(self) -> None:
        if self.comm is not None:
            self.cancel()
            for child in self.children:
                _close(child)
            self.layout.close()
        super().close()

    def _assign(self, values: dict[str, Any]) -> None:
        if unknown := [name for name in values if name not in self.controls]:
            raise TypeError(f"no control is called {unknown[0]}; try {', '.join(self.controls)}")
        self.adapt()
        # In the controls' order, since an earlier one can decide what a later one offers.
        for name, control in self.controls.items():
            if name in values:
                self.check(name, values[name])
                controls.assign(control, values[name])
                self.adapt()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        before, self._quiet = self._quiet, True
        try:
            yield
        finally:
            self._quiet = before

    def _received(self, _: Any, message: Any, buffers: Any) -> None:
        """A click's values; or, as [position, text], what was typed into a slider's box."""
        if isinstance(message, list):
            message = {list(self.controls)[message[0]]: controls.typed_number(message[1])}
        try:
            self.move(**message)
        except ValueError as error:
            self._complain(error)

    def _complain(self, error: BaseException) -> None:
        self.message.value = markup.box("kl-error", self.explain(error))

    def _changed(self, _: Any) -> None:
        if not self._quiet:
            self.move()

    def _submit(self) -> None:
        self._request += 1
        self._is_running = True
        self._follower.cancel()
        self._worker.submit(partial(self._run, self._request, self.values))

    def _run(self, request: int, values: dict[str, Any], stop: threading.Event) -> None:
        started = time.monotonic()

        def progress(fraction: float) -> None:
            if stop.is_set():
                raise CancelledError("Cancelled. Move a control to run again.")
            if time.monotonic() - started > _SECONDS_BEFORE_PROGRESS:
                self._progress.value = fraction
                self._running.layout.visibility = "visible"
                self._show(stale=True)

        try:
            data = self.compute(values, progress)
            if request != self._request:
                return
            with self._painting:
                self._paint(data, stale=False, follows=not stop.is_set())
                self._data, self._error, self._traceback = data, None, None
                self._is_running = request != self._request
            self.message.value = ""
        except BaseException as error:  # in a thread it would show nowhere; `data` raises it
            if request != self._request:
                return
            self._error, self._traceback, self._is_running = error, error.__traceback__, False
            self._complain(error)
            self._show(stale=True)
        self._running.layout.visibility = "hidden"

    def _paint(self, data: Any, stale: bool, follows: bool = True) -> None:
        self._page = self.page(data)
        self._painted += 1
        with self.view.hold_sync():
            self._show(stale)
            self.view.late = self._page.late
        if self._page.late and follows and not stale:
            self._follower.submit(partial(self._follow, (self._request, self._painted), data))

    def _follow(self, turn: tuple[int, int], data: Any, stop: threading.Event) -> None:
        def progress(fraction: float) -> None:
            if stop.is_set() or turn != (self._request, self._painted):
                raise CancelledError

        try:
            stop.wait(_SECONDS_BEFORE_FOLLOWING)
            progress(0)
            for html in self.follow(data, progress):
                with self._painting:
                    progress(0)
                    self.view.late = html
        except CancelledError:
            pass
        except Exception as error:  # in a thread it would show nowhere
            if turn == (self._request, self._painted):
                self._complain(error)

    def _show(self, stale: bool) -> None:
        page = self._page
        html = markup.box("kl-stale", page.html) if stale else page.html
        self.view.content = {"html": html, "values": page.values}

    def __repr__(self) -> str:
        return f"<{self.title} panel>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Readers without a running notebook get a picture."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        bundle: dict[str, Any] = {"text/plain": repr(self), _WIDGET_VIEW: view}
        self._worker.wait()
        if self._error is None:
            bundle["image/png"] = base64.b64encode(style.still(self.figure())).decode()
        return bundle

    @mistakes.briefly
    def _ipython_display_(self) -> None:
        """JupyterLab never falls back on that picture, so a second output stands in for it."""
        bundle = self._repr_mimebundle_()
        display(bundle, raw=True)
        still = controls.static("still.html").replace("PICTURE", bundle.get("image/png", ""))
        display({"text/html": still}, raw=True)


def _close(widget: Any) -> None:
    parts = [getattr(widget, name, None) for name in ("layout", "style")]
    for part in [*getattr(widget, "children", ()), *filter(None, parts)]:
        _close(part)
    widget.close()
