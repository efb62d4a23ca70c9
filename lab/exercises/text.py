"""Prose and source code that show well in a notebook and in a terminal."""

import inspect
import textwrap
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Text:
    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


def source_of(function: Any) -> str:
    return textwrap.dedent(inspect.getsource(getattr(function, "py_func", function)))


def listing(*functions: Any) -> Text:
    """The source of kernels or plain functions, highlighted in a notebook."""
    return Text("```python\n" + "\n\n".join(map(source_of, functions)) + "```")
