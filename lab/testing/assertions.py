"""Holds a result to its error bound."""

from typing import Any

import numpy as np

from lab.accuracy import Errors, Expected, measure
from lab.base.dlpack import on_host

_SHOWN = 5


def assert_within_bound(result: Any, expected: Expected) -> None:
    """Check the shape, the dtype and every element. A failure says where, and by how much."""
    __tracebackhide__ = True
    result = np.asarray(on_host(result))
    if (result.shape, result.dtype) != (expected.reference.shape, expected.dtype):
        raise AssertionError(
            f"the result is {result.dtype} of shape {result.shape}, "
            f"and should be {expected.dtype} of shape {expected.reference.shape}"
        )
    errors = measure(result, expected)
    if not errors.ok:
        raise AssertionError(_describe(errors))


def _describe(errors: Errors) -> str:
    wrong = np.argwhere(~errors.within)
    # The box around the failures often names the bug: a last row, one tile, one batch.
    box = ", ".join(f"{axis.min()}:{axis.max() + 1}" for axis in wrong.T)
    where = f", all within [{box}]" if box else ""
    lines = [f"{len(wrong):,} of {errors.result.size:,} elements are outside the bound{where}"]
    worst_first = np.argsort(-errors.of_bound[~errors.within], kind="stable")
    for position in wrong[worst_first[:_SHOWN]].tolist():
        at = tuple(position)
        lines.append(
            f"  at {position}: {errors.result[at]} should be {errors.expected.reference[at]}; "
            f"error {errors.absolute[at]:.3g}, bound {errors.expected.bound[at]:.3g}"
        )
    return "\n".join(lines)
