from collections import Counter

import numpy as np
import pytest

import lab
from lab.bench import compiling, shapes
from lab.bench.shapes import DrawnCall
from lab.gpu import cubins
from lab.operations.backends import Planner


def test_a_seed_fixes_the_cases_and_every_class_has_as_many():
    cases = list(shapes.cases(3))
    assert cases == list(shapes.cases(3)) != list(shapes.cases(4))
    counts = Counter((case.group, case.dtype) for case in cases)
    assert (len(counts), set(counts.values())) == (8 * 3, {8})


def test_every_case_can_be_planned():
    for case in shapes.cases(5):
        case.plan(planner := Planner((9, 0), 132))
        assert planner.launches, case


def test_a_transposed_operand_is_a_view():
    a, b = DrawnCall("", "matmul", "float32", ((2, 3), (3, 4)), "b").operands(np.zeros)
    assert (a.flags.c_contiguous, b.shape, b.T.flags.c_contiguous) == (True, (3, 4), True)


@pytest.mark.parametrize("dtype", shapes.DTYPES)
def test_the_check_passes_our_result_and_misses_no_lost_term(dtype):
    case, rng = DrawnCall("", "matmul", dtype, ((8, 4096), (4096, 8))), np.random.default_rng(0)
    a, b = case.operands(lambda shape: rng.standard_normal(shape).astype(dtype))
    wanted = a.astype(float) @ b.astype(float)
    assert case.is_right(case.ours([a, b], lab.Simulator()).astype(float), wanted)
    assert not case.is_right(a[:, 1:].astype(float) @ b[1:].astype(float), wanted)
    assert not case.is_right(np.full_like(wanted, np.nan), wanted)


def test_the_check_of_an_index_is_exact():
    case = DrawnCall("", "argmax", "bfloat16", ((1000, 2),), axes=(0,))
    assert not case.is_right(np.array([999.0, 0]), np.array([998.0, 0]))


def test_the_check_of_a_product_is_exact():
    case = DrawnCall("", "prod", "bfloat16", ((1000, 2),), axes=(0,))
    assert case.is_right(np.array([1.0, -1]), np.array([1.0, -1]))
    assert not case.is_right(np.array([1.001, -1]), np.array([1.0, -1]))


def test_the_summary_has_each_mean_and_the_worst_case():
    cases = [DrawnCall("Small", "lt", dtype, ((4, 4), ())) for dtype in shapes.DTYPES]
    _, row, total = shapes.summary(dict(zip(cases, (2, 0.5, 8), strict=True)))
    assert row.split(maxsplit=6)[1:] == ["2.00", "0.50", "8.00", "2.00", "0.50:", str(cases[1])]
    assert total.split()[1:] == row.split()[1:]


def test_compiling_ahead_takes_each_kernel_once_and_passes_over_a_refusal(monkeypatch):
    compiled, a = [], np.zeros((64, 64), np.int32)
    monkeypatch.setattr(cubins, "cubin", lambda *given: compiled.append(given))

    def twice(kernel):
        return lambda backend: [lab.matmul(a, a, kernel=kernel, backend=backend) for _ in "12"]

    assert [compiling.compile_calls((9, 0), 132, twice(k)) for k in ("tiled", "wgmma")] == [1, 0]
    assert len(compiled) == 1
