"""Kernels that a GPU is known to compile get no `will-not-compile` hint. None of them is run."""

import sys
from pathlib import Path

import numpy as np
import pytest

import lab
from lab._numba import cuda
from lab.base.arguments import mapped
from lab.exercises import EXERCISES, solutions
from lab.exercises.running import run_case
from lab.kernels import comparison, matmul, reduction
from lab.sim.frontend.compiler import compile_kernel
from lab.sim.runtime.arguments import type_of

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("truth", "operations")]
from corpus import cases
from operands import least_cc, precision_for, reduction_cases, rung_cases

TRUTH = cases()


def objections(kernel, arguments):
    program = compile_kernel(kernel, tuple(type_of(value, "") for value in arguments))
    return [f"{at}\n{said}" for at, said in program.remarks if said.kind == "will-not-compile"]


def objections_to(operation, *arguments, cc, **options):
    found = []

    class Compiling(lab.Simulator):
        def launch(self, launch, given):
            found.append(objections(launch.kernel, mapped(self._value, given)))

    operation(*arguments, backend=Compiling(cc=cc), **options)
    assert found
    return [objection for each in found for objection in each]


def test_an_objection_would_be_seen():
    @cuda.jit
    def kernel(x):
        x[0] = x.max()

    (objection,) = objections(kernel, [np.ones(4)])
    assert "max(row)" in objection


@pytest.mark.parametrize("name", TRUTH)
def test_truth_cases(name):
    kernel, *_, arguments = TRUTH[name][1]()
    assert objections(kernel, arguments) == []


@pytest.mark.parametrize("name", EXERCISES)
def test_solutions(name):
    _, case = EXERCISES[name].cases()[0]
    run = run_case(getattr(solutions, name), case)
    assert run.error is None
    for launch in run.launches:
        assert objections(launch.kernel, launch.args) == []


@pytest.mark.parametrize(("rung", "dtype"), rung_cases(matmul.LADDER))
def test_matmul_rungs(rung, dtype):
    x = np.ones((64, 64), dtype)
    options = {"kernel": rung.name, "precision": precision_for(rung, dtype)}
    assert objections_to(lab.matmul, x, x, cc=least_cc(rung, dtype), **options) == []


@pytest.mark.parametrize(("rung", "dtype"), rung_cases(comparison.LADDER))
def test_comparison_rungs(rung, dtype):
    x = np.ones(64, dtype)
    assert objections_to(lab.compare, x, x, "le", cc=rung.least_cc, kernel=rung.name) == []


@pytest.mark.parametrize(("rung", "dtype"), reduction_cases(reduction.LADDER))
def test_reduction_rungs(rung, dtype):
    x = np.ones(9, dtype)
    assert objections_to(lab.reduce, x, "sum", cc=rung.least_cc, kernel=rung.name) == []
