"""A repeated call reuses its launches, and gives what planning it anew gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lab
from lab.bench import host
from lab.operations.backends import Gpu
from lab.operations.call import Call

pytestmark = pytest.mark.gpu

CALLS = {
    "matmul": lambda a, b, **more: lab.matmul(a, b, **more),
    "matmul in parts": lambda a, b, **more: lab.matmul(a, b, kernel="warp", split=2, **more),
    "sum": lambda a, b, **more: lab.reduce(a, "sum", **more),
    "variance": lambda a, b, **more: lab.reduce(b, "var", axis=(0,), **more),
    "less": lambda a, b, **more: lab.compare(a, b, "lt", **more),
    "less than a number": lambda a, b, **more: lab.compare(a, 0.5, "lt", **more),
    "isclose": lambda a, b, **more: lab.isclose(a, b, atol=1, **more),
    "allclose": lambda a, b, **more: lab.allclose(a, b, **more),
}


def random(seed, shape=(256, 256), dtype="f2"):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def bits(result):
    return np.asarray(result).tobytes()


@pytest.mark.parametrize("side", [256, 131])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_launches_follow_new_operands(call, side, monkeypatch):
    pairs = [[lab.to_gpu(random(2 * n + i, (side, side))) for i in (0, 1)] for n in range(4)]
    wanted = [bits(call(*pair, backend=Gpu())) for pair in pairs]
    call(pairs[0][0], pairs[0][0])  # one array twice must not tie the two together
    monkeypatch.setattr(Call, "__init__", lambda *_: pytest.fail("planned anew"))
    results = [call(*pair) for pair in pairs]
    assert list(map(bits, results)) == wanted


def test_numbers_that_are_equal_but_act_otherwise():
    x = lab.to_gpu(np.full(4, 2**24 + 1, np.int32))
    for number in (2**24, np.float32(2**24), 2**24 + 1, 2.0**24, np.int32(2**24 + 1)) * 2:
        wanted = x.copy_to_host() == number
        assert bits(lab.compare(x, number, "eq")) == bits(wanted)
    for zero in (-0.0, 0.0) * 2:
        sums = lab.add_assign(lab.to_gpu(np.full(4, -0.0)), zero)
        assert bits(sums) == bits(np.full(4, zero))
    lab.reduce(x, "sum", block=256, kernel="tree")
    with pytest.raises(ValueError, match="block"):
        lab.reduce(x, "sum", block=256.0, kernel="tree")


def test_views_of_one_shape_at_every_alignment(torch):
    whole = random(0, 64 * 64 + 80)
    tensor = torch.from_numpy(whole).cuda()
    for start in (0, 64, 8, 1, 72, 65, 0):
        a, x = (each[start:][: 64 * 64].reshape(64, 64) for each in (whole, tensor))
        assert bits(lab.matmul(x, x.T)) == bits(a @ a.T)
        assert bits(lab.reduce(x, "max", axis=1)) == bits(a.max(1))


def test_out_is_returned_and_may_overlap_an_operand_only_later():
    a, b = random(1), random(2)
    x, y = lab.to_gpu(a), lab.to_gpu(b)
    for out in (lab.to_gpu(a), lab.to_gpu(b), x):
        assert lab.matmul(x, y, out=out) is out
        assert bits(out) == bits((a.astype("f4") @ b.astype("f4")).astype("f2"))


def test_threads_share_a_plan():
    def wrong_sums(n):
        x = lab.to_gpu(np.full(300_000, n, np.int32))
        totals = [lab.reduce(x, "sum") for _ in range(300)]
        return sum(total.copy_to_host() != 300_000 * n for total in totals)

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(wrong_sums, range(4)))


def test_a_profile_still_sees_a_repeated_call():
    x = lab.to_gpu(random(0))
    lab.compare(x, x, "lt")
    with lab.profile_launches() as table:
        lab.compare(x, x, "lt")
    assert len(table.rows) == 1


def test_the_benchmark_checks_and_measures(torch):
    case = next(host.cases(1))
    assert min(host.cost_of(case, *host.checked_operands(case, torch))[1:]) > 0
    with pytest.raises(AssertionError):
        host.checked_operands(case._replace(theirs=lambda a, b: a @ b + 1), None)
