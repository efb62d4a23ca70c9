"""The solutions are real Numba CUDA: the compiler takes them, and a GPU gives their answers."""

import numpy as np
import pytest

import lab
from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.base.views import Memory, View
from lab.exercises import EXERCISES, outputs, solutions
from lab.exercises.running import run_case
from lab.gpu import compiler


@pytest.mark.level(1)
@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
@pytest.mark.parametrize("name", EXERCISES)
def test_solution_compiles(name):
    _, case = EXERCISES[name].cases()[0]
    for launch in run_case(getattr(solutions, name), case).launches:
        arguments = tuple(
            View.dense(Memory(0, None), x.dtype, x.shape) if isinstance(x, np.ndarray) else x
            for x in launch.args
        )
        ptx = compiler.to_ptx(launch.kernel, compiler.kind_of(arguments), (7, 5))
        assert ".entry" in ptx
        assert ".f64" not in ptx


@pytest.mark.parametrize("name", EXERCISES)
def test_solution_is_right_on_every_backend(name, backend):
    solution = getattr(solutions, name)
    for label, case in EXERCISES[name].cases():
        arguments = case.arguments()
        if case.predict_only or (case.is_host and backend.name == "sim"):
            continue  # the grader's own tests have run that on the simulator
        if case.is_host:
            there = [cuda.to_device(x) if isinstance(x, np.ndarray) else x for x in arguments]
            solution(*there)
            arguments = [x.copy_to_host() if hasattr(x, "copy_to_host") else x for x in there]
        else:
            options = {"shared_bytes": case.shared_bytes, "backend": backend}
            lab.launch(solution, case.grid, case.block, *arguments, **options)
        assert outputs.objections(case, outputs.compared(case, arguments)) == [], label
