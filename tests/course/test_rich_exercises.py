"""Several outputs, scratch, dynamic shared memory, checkers, budgets and host functions."""

import re
from pathlib import Path

import numpy as np
import pytest

import lab
from lab import dropin
from lab._numba import cuda
from lab.exercises import Case, Exercise, assignment, budgets


def exercise(make_case, *sizes, **options):
    return Exercise("mine", "", make_case, sizes or [200], **options)


def copying(**options):
    def case(rng, n):
        x = rng.random(n, np.float32)
        return Case(-(-n // 64), 64, [x], x, **options)

    return exercise(case)


def copy(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i]


def positives_case(rng, n):
    x = rng.integers(-9, 10, n).astype(np.int32)
    kept = np.sort(x[x > 0])

    def checker(out, count):
        if count[0] != kept.size:
            return f"`count[0]` is {count[0]}, and should be {kept.size}."
        assert np.sort(out[: kept.size]).tolist() == kept.tolist(), "Other values were kept."

    expected = {"out": x, "count": np.int32([kept.size])}
    return Case(-(-n // 64), 64, [x], expected, start={"count": 0}, checker=checker)


@pytest.mark.parametrize(
    ("least", "added", "words"), [(1, 0, None), (0, 0, "`count[0]` is"), (1, 1, "Other values")]
)
def test_checker_accepts_any_order(least, added, words):
    def positives(x, out, count):
        i = cuda.grid(1)
        if i < x.size and x[i] >= least:
            out[cuda.atomic.add(count, 0, 1)] = x[i] + added

    verdict = exercise(positives_case).check(positives)
    assert verdict.kinds == ({"output"} if words else set())
    assert (words or "passed") in repr(verdict)


@pytest.mark.parametrize(
    ("checker", "passes"),
    [
        (lambda out: np.True_, True),
        (lambda out: np.False_, False),
        (lambda out: out < 0.5, False),
        (lambda out: out[10**9], False),
    ],
)
def test_checker_may_answer_with_a_truth_value_or_break(checker, passes):
    assert copying(checker=checker).check(copy).passed == passes


@pytest.mark.parametrize("offset", [0, 1])
def test_each_output_is_judged_under_its_name(offset):
    def case(rng, n):
        x = rng.random(n, np.float32)
        expected, scratch = {"same": x, "third": x / 3}, [np.zeros(n, np.float32)]
        options = {"tolerance": {"third": 0.01}, "scratch": scratch, "shared_bytes": 256}
        return Case(-(-n // 64), 64, [x], expected, **options)

    def both(x, same, third, spare):
        staged, i, t = cuda.shared.array(0, np.float32), cuda.grid(1), cuda.threadIdx.x
        if i < x.size:
            spare[i] += x[i]
            staged[t] = spare[i]
            same[i], third[i] = staged[t], staged[t] * 0.33 + offset

    verdict = exercise(case).check(both)
    assert verdict.passed == (not offset)
    if offset:
        assert "`third[0]` is" in repr(verdict)
        assert verdict.first_failed.output.name == "third"


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ({"global_load_bytes": (800, 800)}, "right, 800 bytes loaded from global memory (800)"),
        ({"shared_requests": (1, None)}, "only 0 requests to shared memory"),
        ({"global_load_bytes": (1, 799)}, "the budget is 1 to 799"),
    ],
)
def test_budget_has_two_ends(budget, words):
    verdict = copying(budget=budget).check(copy)
    assert words in repr(verdict)
    assert verdict.kinds == (set() if words.startswith("right") else set(budget))


def test_budget_on_predicted_time_tells_a_slow_kernel_from_a_fast_one():
    def scattered(x, out):
        i = cuda.blockIdx.x + cuda.gridDim.x * cuda.threadIdx.x
        if i < x.size:
            out[i] = x[i]

    def case(rng, n):
        if n < 1000:
            return Case(-(-n // 256), 256, [x := rng.random(n, np.float32)], x)
        x = np.broadcast_to(np.float32(0), n)
        most = 1.5 * lab.predict_kernel(copy, n // 256, 256, x, x[:]).seconds
        return Case(n // 256, 256, [x], x, budget={"seconds": most}, predict_only=True)

    timed = exercise(case, 700, 2**26)
    assert timed.check(copy).passed
    assert timed.check(scattered).kinds == {"seconds"}
    assert "predicted on an H100" in repr(timed.check(scattered))


def total_case(rng, n):
    x = rng.integers(1, 9, n).astype(np.float32)
    return Case(None, None, [x], [x.sum()], budget={"launches": (2, 12)})


@cuda.jit
def fold(x, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = x[i] + (x[i + out.size] if i + out.size < x.size else np.float32(0))


@cuda.jit
def in_one_thread(x, out):
    out[0] = 0
    for value in x:
        out[0] += value


def total(x, out):
    while x.size > 2:
        half = cuda.device_array((x.size + 1) // 2, np.float32)
        fold[-(-half.size // 64), 64](x, half)
        x = half
    fold[1, 1](x, out)


def on_the_host(x, out):
    out[0] = x.copy_to_host().sum()


def number_by_number(x, out):
    fold[1, 1](cuda.to_device(np.float32([sum(x[i] for i in range(x.size))])), out)


def serial(x, out):
    in_one_thread[1, 1](x, out)


def never_ending(x, out):
    while True:
        fold[1, 1](x, out)


def racing(x, out):
    cuda.jit(copy)[4, 64](x, cuda.device_array(3, np.float32))
    total(x, out)


def misspelt(x, out):
    fold[1, 1](x.rest, out)


@pytest.mark.parametrize(
    ("answer", "kinds", "words"),
    [
        (total, set(), "(10 launches): right"),
        (on_the_host, {"error"}, "brings 1,000 numbers back"),
        (number_by_number, {"error"}, "brings 5 numbers back"),
        (serial, {"sharing", "launches"}, "One thread does nearly all"),
        (never_ending, {"error"}, "still launching"),
        (racing, {"out-of-bounds"}, "out[i] = x[i]"),
        (misspelt, {"error"}, "fold[1, 1](x.rest, out)"),
        (fold, {"error"}, "plain Python function"),
        (lambda x, out: None, {"error"}, "launches no kernel"),
    ],
)
def test_host_function(answer, kinds, words):
    verdict = exercise(total_case, 1000).check(answer)
    assert verdict.kinds == kinds
    assert words in repr(verdict)
    assert not dropin.is_enabled()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": {"uot": 0}}, "unknown output 'uot'"),
        ({"budget": {"flops": (5, 1)}}, "(least, most)"),
        ({"budget": {"flops": np.nan}}, "(least, most)"),
        ({"budget": {"flops": 1}, "predict_only": True}, "seconds"),
        ({"scratch": np.zeros(3)}, "list of arrays"),
        ({"shared_bytes": -1}, "from 0 up"),
    ],
)
def test_bad_case_is_named(options, words):
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        Case(1, 1, [], [1], **options)


def test_misspelt_forbid_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=r"'widened_to_float64'.*widened-to-float64"):
        exercise(total_case, forbid=["widened_to_float64"])
    assert exercise(total_case, forbid=["shared-race"]).forbid == ["shared-race"]


def test_every_hint_in_the_manual_can_be_forbidden_and_every_counter_has_words():
    manual = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text(encoding="utf-8")
    table = manual.partition("## Hints")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(.*?)`", table, re.M)) == set(assignment.HINT_KINDS)
    assert {name for name in dir(lab.Counters) if name[0] != "_"} <= set(budgets.WORDS)


def test_sharing_is_judged_where_there_is_work_for_the_most_threads():
    def case(rng, rows, n):
        x = rng.random((rows, n), np.float32)
        return Case(rows, 32, [x], x)

    def first_lane(x, out):
        for i in range(x.shape[1] * (cuda.threadIdx.x == 0)):
            out[cuda.blockIdx.x, i] = x[cuda.blockIdx.x, i]

    assert Exercise("rows", "", case, [(4, 64), (9, 1)]).check(first_lane).kinds == {"sharing"}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("launches", 1, "1 launch"),
        ("launches", 2, "2 launches"),
        ("shared_wavefronts", 1, "1 pass through shared memory's banks"),
        ("shared_atomic_conflicts", 1, "1 bank conflict between atomics"),
        ("active_lanes", 1, "1 of a warp's 32 lanes at work on average"),
    ],
)
def test_one_of_a_thing_is_singular(name, value, words):
    assert budgets.counted(name, value) == words
