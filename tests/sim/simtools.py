"""Builds kernels from text, for tests that generate or vary their source."""

import cmath
import itertools
import linecache
import math
import textwrap

import numba
import numpy as np

from lab._numba import cuda

NAMES = {"cmath": cmath, "cuda": cuda, "math": math, "np": np, "numba": numba, "FULL": 0xFFFFFFFF}
NAMES |= {name: getattr(numba, name) for name in numba.types.__all__ if hasattr(numba, name)}
_numbers = itertools.count()


def define(text, **names):
    """The last function that `text` defines. Its source is kept the way a notebook keeps it."""
    text, file = textwrap.dedent(text).lstrip("\n"), f"<cell {next(_numbers)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    namespace = NAMES | names | {"__name__": "cell"}
    exec(compile(text, file, "exec"), namespace)
    last = [line for line in text.splitlines() if line.startswith("def ")][-1]
    return namespace[last[4:].partition("(")[0]]


def function(parameters, body, **names):
    """The first line of `body` is line 2."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return define(f"def kernel({parameters}):\n{body}\n", **names)


def kinds(findings):
    return sorted({finding.kind for finding in findings})
