"""The simulator against recordings of a real GPU."""

import inspect
import json
import re

import numpy as np
import pytest
from corpus import FOLDER, arrays_in, cases

import lab

CASES = cases()
OUTPUTS = np.load(FOLDER / "outputs.npz")
READINGS = json.loads((FOLDER / "readings.json").read_text())
# A GPU's exp, log, sin and the like are approximations. Every other case must match bit for bit.
APPROXIMATE = {
    "language.ok_math_module": 1e-6,
    "reported.ok_softmax_rows": 1e-6,
    "rare_functions.ok_special_functions": 1e-11,
    "reported.ok_math_without_exceptions": 1e-14,
}


def names(*kinds):
    return [name for name, (kind, _) in CASES.items() if kind in kinds]


def simulate(name, **options):
    kernel, grid, block, shared_bytes, args = CASES[name][1]()
    return (
        kernel,
        args,
        lab.simulate(kernel, grid, block, *args, shared_bytes=shared_bytes, **options),
    )


@pytest.mark.parametrize("observed", [True, False], ids=["observed", "plain"])
@pytest.mark.parametrize("name", names("ok", "count"))
def test_outputs_are_the_gpus(name, observed):
    _, args, report = simulate(name, check=observed, count=observed)
    assert report.faults == []
    for position, got in arrays_in(args).items():
        want = OUTPUTS[f"{name}:{position}"]
        if tolerance := APPROXIMATE.get(name):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("name", names("count"))
def test_counters_are_the_profilers(name):
    counters = simulate(name)[2].counters
    read = READINGS["counters"][name]
    assert {counter: getattr(counters, counter) for counter in read} == read


@pytest.mark.parametrize("name", names("bug"))
def test_planted_fault_is_found_on_its_line_and_nothing_else_is(name):
    kernel, _, report = simulate(name)
    lines, first = inspect.getsourcelines(kernel.py_func)
    marks = {
        first + i: mark[1]
        for i, line in enumerate(lines)
        if (mark := re.search(r"# FAULT: (\S+)", line))
    }
    assert report.faults
    assert [f for f in report.faults if f.kind not in map(marks.get, f.lines)] == []
