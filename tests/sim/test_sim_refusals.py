"""What a GPU's compiler or driver would refuse, and the simulator's own limits."""

import _thread
import gc
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.extending import overload
from simtools import function

import lab
from lab._numba import cuda
from lab.sim.runtime import budget


def plain(x):
    return x


def extended(x):
    return 0


overload(extended)(lambda x: None)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("b = np.zeros(4)", "allocates"),
        ("b = a.copy()", "allocates"),
        ("b = a + 1", "allocation"),
        ("b = [1, 2]", "lists"),
        ("b = [v for v in a]", "lists"),
        ("b = {1: 2}", "dicts"),
        ("b = SIZES[0]", "list"),
        ("a[n / 2] = 1", "integer"),
        ("a[0, 0] = 1", "too many"),
        ("b = cuda.shared.array(n, float32)", "constant"),
        ("b = cuda.shared.array(12289, float32)", "49,152"),
        ("b = cuda.local.array(4, float)", "dtype"),
        ("return n", "cannot return"),
        ("a[0] = missing", "not defined"),
        ("a[0] = b; b = 1", "before it is assigned"),
        ("a[0] = plain(n)", "device=True"),
        ("a[0] = extended(n)", "no overload"),
        ("a[0] = (n, 0.5)[n]", "one type"),
        ("a[0] = 1j", "complex"),
        ("a[0] = None", "None"),
        ("a[0] = n if n > 9 else None", "None"),
        ("b = a if n else n", "one path"),
        ("CONSTANT[0] = 1", "read-only"),
        ("cuda.syncthread()", "syncthread"),
        ("cuda.atomic.xor(a, 0, 1)", "int32"),
        ("print(f'{n}')", "f-strings"),
        ("with a: pass", "with"),
        ("import math", "import"),
        ("yield n", "yield"),
        ("b, *c = 1, 2", "starred"),
        ("f = lambda: n; g = f", "only constants"),
        ("f = lambda: f(); f()", "itself"),
    ],
)
def test_a_refusal_names_the_line_and_the_reason(line, reason):
    outer = {"SIZES": [1], "CONSTANT": np.ones(2), "plain": plain, "extended": extended}
    kernel, a = cuda.jit(function("a, n", f"n += 0\n{line}", **outer)), np.zeros(4)
    with pytest.raises(lab.CompileError, match=reason) as caught:
        lab.simulate(kernel, 1, 1, a, 1)
    assert caught.value.line == 3
    assert line in str(caught.value)
    assert not a.any()


def test_a_plain_helper_accepted_once_is_still_refused_for_a_jitted_kernel():
    helper = cuda.jit(device=True)(function("x", "return plain(x)", plain=plain))
    kernel = function("a", "a[0] = helper(1)", helper=helper)
    lab.simulate(kernel, 1, 1, np.zeros(1))
    with pytest.raises(lab.CompileError, match="plain Python"):
        lab.simulate(cuda.jit(kernel), 1, 1, np.zeros(1))


FILL = function("a", "a[0] = 1")


@pytest.mark.parametrize(
    ("grid", "block", "options", "reason"),
    [
        (1, 1025, {}, "1,024"),
        (1, (32, 33), {}, "1024"),
        (1, (1, 1, 65), {}, "64"),
        (2**31, 1, {}, "2,147,483,647"),
        ((1, 65536), 1, {}, "65,535"),
        (0, 1, {}, "positive"),
        (2.0, 1, {}, "integer"),
        (1, 1, {"shared_bytes": 65 * 1024, "cc": (7, 5)}, "65,536"),
        (1, 1, {"shared_bytes": -1}, "shared_bytes"),
    ],
)
def test_launches_that_the_driver_refuses(grid, block, options, reason):
    with pytest.raises(lab.LaunchError, match=reason):
        lab.simulate(FILL, grid, block, np.zeros(1), **options)


@pytest.mark.parametrize(
    "args", [([1.0],), ("text",), (np.zeros(1, object),), (np.zeros(1, ">f4"),), (), (1, 2)]
)
def test_bad_arguments(args):
    with pytest.raises(TypeError, match="argument"):
        lab.simulate(FILL, 1, 1, *args)


MATMUL = """
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total
"""


def test_oversized_launches_end_before_any_large_allocation():
    a = np.broadcast_to(np.float32(1), (30_000, 30_000))
    c = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), a.shape, (0, 0))
    lab.simulate(FILL, 1, 1, np.zeros(1))
    tracemalloc.start()
    try:
        with pytest.raises(lab.SimulationLimit, match="limit="):
            lab.simulate(function("a, b, c", MATMUL), (1875, 1875), (16, 16), a, a, c)
        with pytest.raises(lab.SimulationLimit, match="limit="):
            lab.simulate(FILL, 2**31 - 1, 1024, np.zeros(1))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_the_limit_can_be_raised():
    kernel, a = function("a", "for k in range(a.size):\n    a[k] = 1"), np.zeros(1000)
    with pytest.raises(lab.SimulationLimit):
        lab.simulate(kernel, 1, 1, a, limit=1e4)
    lab.simulate(kernel, 1, 1, a, limit=1e8)
    assert a.all()


HANGS = [
    "while True:\n    pass",
    "while a[0] == 0:\n    cuda.syncthreads()",
    "while cuda.atomic.cas(a, 0, 1, 2) != 1:\n    pass",
    "i = cuda.grid(1)\nwhile i != -1:\n    i += 1\n    if i % 3:\n        a[1] = i",
    "while True:\n    for k in range(cuda.grid(1) % 5):\n        a[1] += k",
    "while True:\n    k = 0\n    while k < 3:\n        k += 1",
    "for k in range(2**62):\n    if a[0]:\n        break",
    "i = 0\nwhile i < a.size:\n    a[i] += 1",
    "i = 0\nwhile i < a.size:\n    i -= 1",
    "i = 0\nwhile i < 10**15:\n    i += 1",
    "step = 0\nwhile step < 64:\n    step *= 2",
    "v = 0.0\nwhile v != 1:\n    v += 0.3",
    "k = 0\nwhile k < 5:\n    k = (k + 1) % 3",
    "k = uint32(5)\nwhile k >= 0:\n    k = uint32(k - 1)",
    "k = 0\nwhile a[k] != 7:\n    k += 1",
]


@pytest.mark.parametrize("body", HANGS)
def test_a_hang_ends_in_an_error_that_names_a_loop(body):
    with pytest.raises(lab.SimulationLimit, match=r"(?s)hang.*(while|for).*limit="):
        lab.simulate(function("a", body), 4, 64, np.zeros(2, np.int32))


@pytest.mark.parametrize(
    "body",
    [
        "i = 0\nwhile i < 3000:\n    i += 1",
        "i = 0\nwhile (i < 3000) & (out.size > 0):\n    i += 1",
        "i, go = 0, True\nwhile go:\n    i += 1\n    go = i < 3000",
        "i = j = 0\nwhile j or i < 3000:\n    i, j = i + 1, (j + 1) % 100",
        "i = 0\nwhile i * i < 3000**2:\n    i += 1",
        "i, done = 0, False\nwhile not done:\n    i += 1\n    if i == 3000:\n        done = True",
        "i = 0\nwhile zeros[i] == 0:\n    i += 1",
        "node = i = 0\nwhile (node := links[node]) != 0:\n    i += 1\ni += 1",
        "i = 0\nwhile out[0] == 0:\n    i += 1\n    if i >= 3000:\n        out[0] = 1",
        "while out[0] < 3000:\n    out[0] += 1\ni = out[0]",
        "i = 0\nfor k in range(3000):\n    i += first_above(k % 3)",
    ],
)
def test_a_loop_that_makes_progress_is_no_hang(body):
    zeros, links, out = np.arange(3001) // 3000, np.zeros(3000, np.int64), np.zeros(1, np.int64)
    order = np.random.default_rng(0).permutation(3000)
    links[order] = np.roll(order, 1)
    helper = function("n", "k = 0\nwhile True:\n    k = k * 2 + 1\n    if k > n:\n        return 1")
    kernel = function("zeros, links, out", f"{body}\nout[0] = i", first_above=helper)
    lab.simulate(kernel, 1, 1, zeros, links, out)
    assert out[0] == 3000


def test_a_thread_may_wait_while_another_works_for_long():
    body = """
        if cuda.threadIdx.x == 0:
            while a[0] == 0:
                pass
            a[1] = a[0]
        else:
            i = 0
            while i < 20_000 + a[1]:
                i += 1
            a[0] = i
    """
    lab.simulate(function("a", body), 1, 2, a := np.zeros(2, np.int64), check=False)
    assert a.tolist() == [20_000] * 2


@pytest.mark.level(1)
def test_two_loops_that_store_and_wait_in_vain_hang():
    body = "if cuda.threadIdx.x:\n    while not a[0]: a[1] = 1\nelse:\n    while not a[2]: a[3] = 1"
    with pytest.raises(lab.SimulationLimit, match="hangs"):
        lab.simulate(function("a", body), 1, 2, np.zeros(4), check=False, count=False)


def test_a_loop_that_cannot_be_judged_is_named_at_the_limit():
    kernel = function("a", "v = 1.0\nwhile v > 0:\n    v *= 1.0000001")
    with pytest.raises(lab.SimulationLimit, match=r"(?s)limit=.*may hang.*while v > 0"):
        lab.simulate(kernel, 1, 1, np.zeros(1), limit=1e7)


def test_a_hang_names_the_fault_that_came_before_it():
    kernel = function("a", "s = cuda.shared.array(1, int32)\nwhile s[0] != 0:\n    pass")
    with pytest.raises(lab.SimulationLimit) as caught:
        lab.simulate(kernel, 1, 1, np.zeros(1))
    assert "uninitialized-read" in str(caught.value)


@pytest.mark.parametrize("grid", [(8192, 1), (64, 128)])
def test_an_oversized_grid_is_not_judged_by_its_busy_blocks(grid):
    body = """
        i = cuda.blockIdx.y * cuda.gridsize(1) + cuda.grid(1)
        if i < a.size:
            for _ in range(100):
                a[i] += 1
    """
    lab.simulate(function("a", body), grid, 256, a := np.zeros(65536), limit=4e8, check=False)
    assert (a == 100).all()
    with pytest.raises(lab.SimulationLimit, match="probably over"):
        lab.simulate(function("a", body), grid, 256, a := np.zeros(2**21), limit=4e8, check=False)
    assert not a.any()


def test_blocks_that_wait_for_each_other_run_together_whatever_their_memory():
    body = """
        big = cuda.local.array(8192, float32)
        big[0] = 1
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(a, 0, 1)
            while cuda.atomic.add(a, 0, 0) < cuda.gridDim.x:
                pass
            cuda.atomic.add(a, 1, big[0])
    """
    assert lab.simulate(function("a", body), 40, 32, a := np.zeros(2, np.int32)).faults == []
    assert a.tolist() == [40, 40]


def test_a_launch_frees_its_tables_without_the_cycle_collector():
    body = "i = cuda.grid(1)\na[i] += 1\ncuda.syncthreads()\na[i ^ 1] += 1"
    kernel, a = function("a", body), np.zeros(1 << 18)
    lab.simulate(kernel, 1024, 256, a)
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(5):
            lab.simulate(kernel, 1024, 256, a)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 2 * a.nbytes < peak


@pytest.mark.level(1)
def test_damaged_caches_of_the_compiled_loops_are_rebuilt(tmp_path):
    program = (
        "import numpy as np; from lab.sim.native.arithmetic import *;"
        "print(index_bound(np.arange(9)), fma_ufunc()(2.0, 3.0, 4.0))"
    )
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    for pattern, content in (("*.nbi", b""), ("*.nbc", b"noise"), ("*.nb?", None)):
        assert subprocess.check_output([sys.executable, "-c", program], **options) == "8 10.0\n"
        files = list(tmp_path.rglob(pattern))
        assert all(file.stat().st_size > 99 for file in files)
        assert len(files) >= 2
        for file in files if content is not None else ():
            file.write_bytes(content)


def test_endless_recursion_ends():
    deeper = function("n", "return 0 if n < 0 else kernel(n + 1)")
    with pytest.raises(lab.SimulationLimit, match="recurses"):
        lab.simulate(function("a", "a[0] = deeper(1)", deeper=deeper), 1, 1, np.zeros(1))


def test_ctrl_c_stops_a_launch_and_the_next_one_works():
    a = np.zeros(2, np.int32)
    with pytest.raises(KeyboardInterrupt):
        lab.simulate(function("a", HANGS[0]), 1, 64, a, progress=lambda _: _thread.interrupt_main())
    assert lab.simulate(FILL, 1, 1, a).faults == []


def long_launch(**options):
    a = np.ones((512, 16), np.float32)
    c = np.zeros((512, 512), np.float32)
    report = lab.simulate(function("a, b, c", MATMUL), (32, 32), (16, 16), a, a.T, c, **options)
    assert (c == 16).all()
    return report


def test_progress_rises_and_is_printed_unless_someone_listens(capsys, monkeypatch):
    monkeypatch.setattr(budget, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(budget, "_SECONDS_BETWEEN_PRINTS", 0)
    long_launch(progress=(seen := []).append)
    assert seen == sorted(seen)
    assert 0.5 < seen[-1] <= 1
    assert capsys.readouterr().err == ""
    long_launch()
    assert "Simulating kernel" in capsys.readouterr().err


def test_threads_simulate_at_once():
    shared = function("a", "i = cuda.grid(1)\nfor k in range(200):\n    a[i] += k")

    def work(size):
        a = np.zeros(size)
        faults = lab.simulate(shared, 2, 64, a).faults
        return a.min(), [fault.count for fault in faults]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [128, 127] * 4)) == [(19900, []), (19900, [400])] * 4
