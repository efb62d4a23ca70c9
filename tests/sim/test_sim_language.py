"""The kernel language. Where Python and Numba agree on a meaning, Python is the reference."""

import enum
import math
from collections import namedtuple

import numpy as np
import pytest
from numba.extending import register_jitable
from simtools import function, kinds

import lab
from lab._numba import HAS_NUMBA_CUDA, cuda


class Colour(enum.IntEnum):
    RED = 1
    GREEN = 2


@register_jitable
def add_all(first, *rest):
    for term in rest:
        first += term
    return first


@register_jitable
def halve_if_even(n):
    if n % 2 == 0:
        return n // 2


@register_jitable
def shifted(n, by=None):
    return n if by is None else n + by


@register_jitable
def apply_twice(f, n):
    return f(f(n, 1), 2)


@register_jitable
def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


OUTER = {
    "Colour": Colour,
    "Point": namedtuple("Point", "x y"),
    "PRIMES": (2, 3, 5, 7),
    "TABLE": np.arange(50.0) ** 2,
} | {f.__name__: f for f in (add_all, halve_if_even, shifted, apply_twice, gcd)}

# Each is the body of f(n, row, grid): a thread's number, its own row and its own 3x4 array.
BODIES = [
    "return (n > 3 and n % 5) or -n",
    "return 2 < n <= 30 != n + 1",
    "return n in (1, 5) or n not in [2, 3, 4] and n in range(40, 3, -3)",
    "return (n % 7) in row",
    "return (k := n * 2) + k",
    "a, (b, c) = n, divmod(n, 7)\na, b = b, a\nreturn a - b * c",
    "a = b = n\na **= 2\nb <<= 3\nb ^= a\nreturn b",
    "s = 0\nfor k in range(n, -n, -3):\n    s += k * k\nreturn s",
    "for k in range(2, n):\n    if n % k == 0:\n        break\nelse:\n    return -1\nreturn k",
    "s = 0\nwhile n > 1:\n    s += 1\n    if n % 2:\n        n = 3 * n + 1\n        continue\n"
    "    n //= 2\nreturn s",
    "for a in range(n):\n    for b in range(a):\n        if a * b > 50:\n            return a\n"
    "return 0",
    "s = 0\nfor k, (a, b) in enumerate(zip(row, PRIMES), n):\n    s += k * a * b\nreturn s",
    "s = 0\nfor k in [4, 5, n]:\n    s = 10 * s + k\nreturn s",
    "s = 0\nfor r in grid:\n    s = 2 * s + r[-1]\nreturn s",
    "s = 0\nfor v in grid.T.flat:\n    s = 2 * s + v\nreturn s",
    "s = 0\nfor at in np.ndindex(n % 4, 2):\n    s = 2 * s + grid[at]\nreturn s",
    "s = 0\nfor (a, b), v in np.ndenumerate(grid[:, 1:]):\n    s += (a - b) * v\nreturn s",
    "match n % 5:\n    case 0 | 1:\n        return 7\n    case k if k > 2:\n        return k\n"
    "return -1",
    "return PRIMES[n % 4] + PRIMES[-1 - n % 4] + PRIMES[1:][0] + len(PRIMES + (n,))",
    "return (n % 3, n) < (1, 20)",
    "return Point(y=n, x=2).y - Point(1, n)[0]",
    "return Colour.GREEN * n + Colour.RED.value",
    "return TABLE[n] + TABLE[::-1][n] + TABLE.size",
    "return row[n % 9 - 4 : n % 11 : 2].size + row[:: -1 - n % 3][1]",
    "return grid[n % 3][1:][-1] + grid[..., n % 4][1] + grid.T[n % 4, 2]",
    "return grid.reshape(2, -1)[1, n % 6] + grid.flat[n % 12] + grid[:1, :1].item()",
    "grid[n % 3, 1:] = n\ngrid.T.flat[n % 12] = 5\nrow[:2] = (1, n)\nreturn grid.sum() + row[1]",
    "return sum(row) + sum((n, 2), 3) + max(row) - min(row[n % 4 :]) + np.sum(grid)",
    "return grid.argmax() + 20 * np.argmin(row) + grid.max() + row.any() + row[:4].var()",
    "return max(n, 7, row[0]) + min((n, 9)) + abs(5 - n) + round(n / 4) + int(-n / 3)",
    "return add_all(n, 1, 2) + add_all(*PRIMES) + shifted(n) + shifted(by=n, n=2)",
    "return apply_twice(shifted, n) + gcd(n, 36)",
    "half = halve_if_even(n)\nreturn -1 if half is None else half + 1",
    "half = halve_if_even(n)\nreturn shifted(1, half) + (2 if half else 3)",
    "found = None\nfor v in row:\n    if v > n % 9:\n        found = v\n"
    "if found is not None:\n    return found\nreturn -9",
    "def at(k, scale=2):\n    if k < 0:\n        return 0\n    return row[k] * scale + n\n"
    "k = 3\nreturn at(n % 4 - 1) + at(1, 3) + k",
    "s = 0\ndef bump(by):\n    nonlocal s\n    for _ in range(by):\n        s += n\n"
    "for k in range(n % 4):\n    bump(k)\nreturn s",
    "square = lambda v: v * v\nreturn square(square(n) - 1)",
    "z = complex(n, 1) * (2 - 1j)\nreturn z.conjugate().imag + z.real",
    "return np.iinfo(np.int16).max - n + np.finfo(np.float32).eps + len('abc') + ord('a')",
    "return math.floor(n / 3) + math.copysign(2, 5 - n) + math.hypot(3 * n, 4 * n)",
]


@pytest.mark.parametrize("body", BODIES)
def test_each_thread_computes_what_python_does(body):
    f = function("n, row, grid", body, **OUTER)
    kernel = function("rows, grids, out", "i = cuda.grid(1)\nout[i] = f(i, rows[i], grids[i])", f=f)
    random = np.random.default_rng(0)
    rows, grids = random.integers(0, 9, (48, 8)), random.integers(0, 9, (48, 3, 4))
    expected = [f(n, rows[n].copy(), grids[n].copy()) for n in range(48)]
    for watched in (True, False):  # unwatched accesses take a faster path
        arrays = rows.copy(), grids.copy(), np.zeros(48)
        assert lab.simulate(kernel, 2, 24, *arrays, check=watched, count=watched).faults == []
        assert arrays[2].tolist() == expected


def run(body, *args, threads=32, **options):
    """`out[i]` for a body that sets it."""
    out = np.zeros(threads)
    parameters = ", ".join(["out", *"abc"[: len(args)]])
    kernel = function(parameters, f"i = cuda.grid(1)\n{body}")
    assert lab.simulate(kernel, 1, threads, out, *args, **options).faults == []
    return out.tolist()


LANES = range(32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cuda.shfl_sync(FULL, i * 3, 33)", [3] * 32),
        ("cuda.shfl_up_sync(FULL, i, delta=2)", [0, 1, *range(30)]),
        ("cuda.shfl_down_sync(FULL, i / 2, 30)", [15, 15.5, *(n / 2 for n in range(2, 32))]),
        ("cuda.shfl_xor_sync(FULL, i, 5)", [n ^ 5 for n in LANES]),
        ("cuda.ballot_sync(FULL, i < 3)", [7] * 32),
        ("cuda.match_any_sync(FULL, i // 4) == int32(15 << i // 4 * 4)", [1] * 32),
        ("cuda.activemask() if i in (1, 2) else 0", [0, 6, 6] + [0] * 29),
        ("cuda.popc(cuda.lanemask_lt())", list(LANES)),
        ("cuda.syncthreads_count(i % 4) + cuda.syncthreads_and(i)", [24] * 32),
        (
            "cuda.clz(int32(i)) + cuda.ffs(i)",
            [32 - n.bit_length() + (n & -n).bit_length() for n in LANES],
        ),
        (
            "cuda.float32x3(cuda.float32x2(i, 0.5), 2).y + cuda.uint8x1(i + 250).x",
            [0.5 + (n + 250) % 256 for n in LANES],
        ),
        ("cuda.fp16.hadd(2048, i)", [float(np.float16(2048 + n)) for n in LANES]),
        ("float32(i).view(int32)", np.arange(32, dtype="f4").view("i4").tolist()),
        ("cuda.libdevice.roundf(i / 2 - 2)", [-2, -2, -1, -1] + [(n + 1) // 2 for n in range(28)]),
        ("cuda.libdevice.umulhi(-1, i)", [0, *range(31)]),
        ("cuda.libdevice.cospi(i)", [1, -1] * 16),
    ],
)
def test_intrinsics(expression, expected):
    assert run(f"out[i] = {expression}") == expected


def test_an_atomic_takes_any_number_as_its_index():
    assert run("cuda.atomic.add(out, i / 16, 1)")[:3] == [16, 16, 0]


def test_records_with_nested_arrays():
    dtype = np.dtype([("id", "u1"), ("at", "f4", (2,))], align=True)
    records = np.zeros(32, dtype)
    body = "a[i].id = i\na[i]['at'][1] = i / 2\nr = cuda.local.array(1, a.dtype)\n"
    assert run(body + "r[0] = a[i]\nout[i] = r[0].at[1] + a.id[i]", records) == [
        1.5 * n for n in LANES
    ]


def test_dynamic_shared_arrays_alias():
    body = "x = cuda.shared.array(0, int32)\ny = cuda.shared.array(0, uint8)\nx[i] = 256 * i\n"
    assert run(body + "out[i] = y[4 * i + 1] + y.size", shared_bytes=128) == [
        n + 128 for n in LANES
    ]


def test_strided_and_tuple_arguments():
    table = np.arange(128.0).reshape(4, 32)
    body = "out[i] = a[1, i] + b[i % 2][i] + c[1]"
    got = run(body, np.asfortranarray(table)[:, ::-1], (table[0], table[2]), (1, 0.5))
    assert got == [63 - n + n + 64 * (n % 2) + 0.5 for n in LANES]


def test_print(capsys):
    run("if i < 2:\n    print('thread', i, i / 4, i > 0)")
    assert capsys.readouterr().out == "thread 0 0.000000 False\nthread 1 0.250000 True\n"


def test_exceptions_end_a_thread_or_in_debug_mode_the_launch():
    body = "i = cuda.grid(1)\nassert i != 2, 'two'\nout[i] = 1"
    out = np.zeros(4)
    assert kinds(lab.simulate(function("out", body), 1, 4, out).hints) == ["ignored-exception"]
    assert out.tolist() == [1, 1, 0, 1]
    with pytest.raises(AssertionError, match=r"thread 2 .*two"):
        lab.simulate(cuda.jit(debug=True, opt=False)(function("out", body)), 1, 4, out)


def test_globals_are_frozen_at_the_first_launch():
    kernel, out = function("out", "out[0] = SCALE", SCALE=2), np.zeros(1)
    lab.simulate(kernel, 1, 1, out)
    kernel.__globals__["SCALE"] = 3
    lab.simulate(kernel, 1, 1, out)
    assert out[0] == 2


def test_a_kernel_can_take_star_args():
    out = np.zeros(1)
    lab.simulate(function("out, *terms", "out[0] = sum(terms)"), 1, 1, out, 1, 2, 4)
    assert out[0] == 7


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
def test_libdevice_has_numbas_signatures():
    from numba.cuda.libdevicefuncs import functions

    from lab.sim.frontend import registry
    from lab.sim.frontend.emitter import Emitter, Value

    class Recorder(Emitter):
        taken = ()

        def convert(self, value, target, how=None):
            self.taken += (target,)
            return super().convert(value, target, how)

    from lab.sim.ir.numba_types import from_numba

    compared = 0
    for name, (result, parameters) in functions.items():
        known = registry.name_at(f"cuda.libdevice.{name.removeprefix('__nv_')}")
        assert known, name
        if not any(parameter.is_ptr for parameter in parameters):
            operands = tuple(from_numba(parameter.ty) for parameter in parameters)
            emitter = Recorder(None, None)
            got = emitter.call(known, *(Value("argument", type_) for type_ in operands))
            assert got.type == from_numba(result), name
            assert operands == emitter.taken[: len(operands)], name
            compared += 1
    assert compared > 300


def test_math_functions_are_rounded_once():
    x = np.linspace(0.1, 0.9, 32, dtype=np.float32)
    for name in ("sin", "acos", "exp", "log1p", "erf", "lgamma", "tanh", "sqrt"):
        expected = [float(np.float32(getattr(math, name)(v))) for v in x.tolist()]
        assert run(f"out[i] = math.{name}(a[i])", x) == expected
