"""Each solution passes. Each starter, and each typical wrong answer, fails for its own reason."""

import inspect
import re
import runpy
from pathlib import Path
from textwrap import indent

import pytest

from lab import exercises
from lab.exercises import EXERCISES, solutions

TOPICS = [runpy.run_path(str(path)) for path in sorted(Path(__file__).parent.glob("answers/*.py"))]
REPAIRS, SERIAL = (
    {name: entry for topic in TOPICS for name, entry in topic[table].items()}
    for table in ("REPAIRS", "SERIAL")
)
MISTAKES, ALTERNATIVES = (
    [entry for topic in TOPICS for entry in topic[table]] for table in ("MISTAKES", "ALTERNATIVES")
)

NUMBERING = """\
threads = cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z
blocks = cuda.gridDim.x * cuda.gridDim.y * cuda.gridDim.z
me = cuda.threadIdx.x + cuda.blockDim.x * (cuda.threadIdx.y + cuda.blockDim.y * cuda.threadIdx.z)
my_block = cuda.blockIdx.x + cuda.gridDim.x * (cuda.blockIdx.y + cuda.gridDim.y * cuda.blockIdx.z)
"""
# The rounds of a CPU's loop that a thread takes, as the arguments of `range`.
LAZY = {
    "every-thread": r"0, \1",
    "one-thread": r"0, (\1) * (me + my_block == 0)",
    "a-thread-a-block": r"my_block, (\1) * (me == 0), blocks",
    "one-block": r"me, (\1) * (my_block == 0), threads",
    "every-block": r"me, \1, threads",
    "from-its-own-on": r"threads * my_block + me, \1",
}


def lazy(name, rounds):
    """The source of an answer that is a CPU's loop."""
    answer = getattr(solutions, name)
    parameters = ", ".join(inspect.signature(getattr(answer, "py_func", answer)).parameters)
    body = indent(NUMBERING + re.sub(r"EACH\((.*?)\):", f"range({rounds}):", SERIAL[name]), "    ")
    if hasattr(answer, "py_func"):
        return f"@cuda.jit\ndef {name}({parameters}):\n{body}\n"
    launch = "1, 1" if "me + my_block" in rounds else "4, 32"
    host = f"def {name}({parameters}):\n    loop[{launch}]({parameters})\n"
    return f"@cuda.jit\ndef loop({parameters}):\n{body}\n{host}"


def edited(name, edits):
    source = solutions.source(name)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.mark.parametrize("name", EXERCISES)
def test_solution_passes(name, level):
    for seed in range(2 + 4 * level):
        verdict = exercises.check(name, getattr(solutions, name), seed=seed)
        assert verdict.passed, verdict


@pytest.mark.parametrize("name", EXERCISES)
def test_starter_fails(name, starters, kernel_from):
    verdict = exercises.check(name, kernel_from(name, starters[name]))
    if name in REPAIRS:
        assert (verdict.status, verdict.kinds) == ("failed", REPAIRS[name])
    else:
        assert verdict.status == "unfinished"


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: "-".join(mistake[:2]))
def test_typical_mistake_fails(mistake, kernel_from):
    name, kind, *edits = mistake
    verdict = exercises.check(name, kernel_from(name, edited(name, edits)))
    assert verdict.status == "failed"
    assert kind in verdict.kinds, verdict


@pytest.mark.parametrize("alternative", ALTERNATIVES, ids=lambda alternative: alternative[0])
def test_another_right_answer_passes(alternative, kernel_from):
    name, *edits = alternative
    verdict = exercises.check(name, kernel_from(name, edited(name, edits)))
    assert verdict.passed, verdict


@pytest.mark.parametrize("way", LAZY)
@pytest.mark.parametrize("name", EXERCISES)
def test_answer_that_does_not_share_out_the_work_fails(name, way, kernel_from):
    verdict = exercises.check(name, kernel_from(name, lazy(name, LAZY[way])))
    assert verdict.status == "failed"
    if way == "one-thread":  # it has no race, and so nothing but the sharing can be wrong
        assert "sharing" in verdict.kinds or "far more work" in repr(verdict), verdict


def test_every_exercise_has_a_starter_hints_and_answers_of_each_sort(starters):
    assert set(starters) == set(EXERCISES) == {mistake[0] for mistake in MISTAKES}
    assert set(SERIAL) == set(EXERCISES) == {alternative[0] for alternative in ALTERNATIVES}
    for exercise in EXERCISES.values():
        assert exercise.hints
        assert any(case.grid not in (1, (1, 1)) for _, case in exercise.cases())
