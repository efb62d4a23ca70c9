"""The runtime's own logic, on a driver that only takes notes."""

import ctypes
import shutil
import sys
import threading
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from fake_driver import FakeDriver

import lab
from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.gpu import (
    compiler,
    cubins,
    devices,
    driver,
    graphs,
    launcher,
    pool,
    status,
    streams,
    tensor_maps,
)
from lab.operations import replay
from lab.operations.backends import Gpu
from lab.operations.call import Call

needs_compiler = pytest.mark.skipif(bool(status.compiler_missing()), reason="needs numba-cuda")


@pytest.fixture
def fake(monkeypatch):
    driver_ = FakeDriver()
    for module in (devices, driver, graphs, pool, streams):
        monkeypatch.setattr(module, "api", lambda: driver_)
    for module, name in (
        (streams, "ours"),
        (streams, "_has_context_events"),
        (tensor_maps, "_encode"),
    ):
        monkeypatch.setattr(module, name, cache(getattr(module, name).__wrapped__))
    for module, name in ((devices, "_by_context"), (launcher, "_known"), (replay, "_plans")):
        monkeypatch.setattr(module, name, {})
    monkeypatch.setattr(devices, "_of_main_thread", None)
    monkeypatch.setattr(pool.Pool, "_shrink", lambda self: None)  # its timer would outlive the fake
    monkeypatch.setattr(status, "missing", lambda: None)
    monkeypatch.setattr(launcher, "_loaded", lambda kernel, kinds: (kernel, kinds))
    monkeypatch.setenv("KERNEL_LAB_BACKEND", "gpu")
    yield driver_
    for device in devices._by_context.values():  # what is freed later must not reach a real driver
        pool.pool_of(device).free = lambda block: None


class Foreign:
    def __init__(self, address, shape=(64, 64), stream=None, readonly=False):
        layout = {"shape": shape, "typestr": "<f2", "version": 3, "stream": stream}
        self.__cuda_array_interface__ = layout | {"data": (address, readonly)}


def ones(*shape, dtype="f2"):
    return lab.to_gpu(np.ones(shape, dtype))


@pytest.fixture
def queued(fake, monkeypatch):
    """What a call queues, with each address told by the operand or the block that it lies in."""
    counts, real = {}, launcher.Parameters.__init__

    def counted(self, arguments):
        real(self, arguments)
        counts[self.address] = len(self._pointers)

    monkeypatch.setattr(launcher.Parameters, "__init__", counted)

    def words_at(parameters):
        pointers = (ctypes.c_int64 * counts[parameters]).from_address(parameters)
        return [ctypes.c_int64.from_address(p).value for p in pointers]

    fake.copy_parameters = words_at

    def run(call, *operands, **options):
        launches = []
        fake.on_launch, fake.log[:] = lambda function, words: launches.append(words), []
        result = call(*operands, **options)
        names = {x._view.address >> 32: n for n, x in enumerate((*operands, result))}

        def told(word):
            is_address = 1 << 40 <= word < 1 << 44
            return (names.get(word >> 32, "scratch"), word & 0xFFFFFFFF) if is_address else word

        return fake.calls("cuLaunchKernel"), [list(map(told, words)) for words in launches]

    return run


CALLS = {
    "matmul": lab.matmul,
    "matmul in parts": lambda a, b, **more: lab.matmul(a, b, kernel="warp", split=2, **more),
    "variance": lambda a, b, **more: lab.reduce(b, "var", axis=0, **more),
    "argmax": lambda a, b, **more: lab.reduce(a, "argmax", **more),
    "less": lambda a, b, **more: lab.compare(a, b, "lt", **more),
    "isclose": lambda a, b, **more: lab.isclose(a, b, **more),
    "add_assign": lambda a, b, **more: lab.add_assign(a, b, **more),
}


@pytest.mark.parametrize("side", [512, 131])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_repeated_call_queues_what_planning_anew_would(call, side, queued, monkeypatch):
    first, a, b = (ones(side, side) for _ in range(3))
    wanted = queued(call, a, b, backend=Gpu())
    call(first, first)
    call(b, first)
    monkeypatch.setattr(Call, "__init__", lambda *_: pytest.fail("planned anew"))
    assert queued(call, a, b) == wanted
    assert wanted[1]


@pytest.mark.parametrize(("k", "split", "graphs_launched"), [(130, 1, 1), (128, 2, 0)])
def test_a_pair_goes_as_a_graph_unless_it_starts_early(k, split, graphs_launched, fake, queued):
    a, b = ones(128, k), ones(k, 128)  # rows of 130 are copied first
    launched, real = [], fake.cuGraphLaunch
    fake.cuGraphLaunch = lambda *given: launched.append(given) or real(*given)
    for _ in range(2):
        launches, _ = queued(lab.matmul, a, b, kernel="multicast", split=split)
    assert (len(launches), len(launched)) == (2, graphs_launched)


def test_a_plan_holds_no_arrays(fake):
    x = ones(3001, 3001)
    for _ in range(3):
        lab.matmul(x, x)
    del x
    assert max(fake.blocks.values(), default=0) < 3001 * 3001


@pytest.mark.parametrize(
    ("first", "second"),
    [(0.0, -0.0), (1, 1.0), (1, True), (np.float32(1), np.float64(1)), (1.5, 2.5)],
)
def test_numbers_that_act_otherwise_have_plans_of_their_own(first, second, fake):
    x = ones(8)
    for number in (first, second, first, second):
        lab.add_assign(x, number)
    assert len(replay._plans) == 2


def test_alignment_and_overlap_decide_whether_a_plan_fits(fake):
    for address in (1 << 20, 2 << 20, (2 << 20) + 2):
        lab.reduce(Foreign(address), "sum")
    assert len(replay._plans) == 2
    a, b = Foreign(1 << 20), Foreign(2 << 20)

    def launches(address):
        fake.log.clear()
        lab.matmul(a, b, out=Foreign(address))
        return len(fake.calls("cuLaunchKernel"))

    assert launches(3 << 20) == launches(4 << 20) == launches((2 << 20) + 128) - 1


WAITS = "cuEventRecord", "cuStreamWaitEvent", "cuCtxRecordEvent", "cuCtxWaitEvent"


def order_of(fake, *more):
    return [entry[0] for entry in fake.calls(*WAITS, "cuCtxSynchronize", *more)]


@pytest.mark.parametrize("version", [12040, 12050])
def test_a_borrowed_array_is_ordered_both_ways(version, fake):
    fake.version = version
    after = ["cuEventRecord", "cuCtxWaitEvent"] if version > 12040 else ["cuCtxSynchronize"]
    for _ in range(2):
        fake.log.clear()
        lab.compare(Foreign(1 << 20, stream=77), 0, "lt")
        before = ["cuEventRecord", "cuStreamWaitEvent"]
        assert order_of(fake, "cuLaunchKernel") == [*before, "cuLaunchKernel", *before, *after]
        assert fake.calls("cuEventRecord")[0][2] == fake.calls("cuStreamWaitEvent")[1][1] == 77


def test_lent_memory_is_freed_after_every_stream_and_never_reused_sooner(fake):
    x = ones(8)
    address = x.__cuda_array_interface__["data"][0]
    fake.log.clear()
    del x
    assert order_of(fake, "cuMemFreeAsync") == [
        "cuCtxRecordEvent",
        "cuStreamWaitEvent",
        "cuMemFreeAsync",
    ]
    assert ones(8)._view.address != address


def test_small_blocks_are_reused_but_not_hoarded(fake):
    assert len({driver.allocate(1000).address for _ in range(9)}) == 1
    sizes = [int(1.3**n) for n in range(64)] * 8
    held = [driver.allocate(size) for size in sizes]
    assert len({memory.address for memory in held}) == len(held)
    assert all(fake.blocks[memory.address] >= size for memory, size in zip(held, sizes))
    del held
    assert sum(fake.blocks.values()) <= 64 << 20


def test_our_own_arrays_cost_no_waits(fake):
    lab.reduce(lab.matmul(ones(64, 64), ones(64, 64)), "sum").copy_to_host()
    assert not order_of(fake)


def test_a_read_only_array_is_refused_even_when_the_call_is_known(fake):
    lab.add_assign(Foreign(1 << 20), 1)
    with pytest.raises(ValueError, match="read-only"):
        lab.add_assign(Foreign(1 << 20, readonly=True), 1)


def in_a_thread(job):
    thread = threading.Thread(target=job)
    thread.start()
    thread.join()


def test_an_array_belongs_to_the_gpu_that_made_it(fake):
    x = ones(1 << 24)
    fake.cuCtxSetCurrent(101)
    assert (driver.device().index, x.__dlpack_device__()) == (1, (2, 0))
    with pytest.raises(ValueError, match="on GPU 0, and the lab uses GPU 1"):
        lab.reduce(x, "sum")
    assert x.copy_to_host().shape == (1 << 24,)
    del x
    assert (fake.calls("cuMemFreeAsync")[-1][2], fake.stack) == (100, [101])


def test_a_new_thread_follows_the_main_one(fake):
    fake.cuCtxSetCurrent(101)
    seen = [driver.device()]
    in_a_thread(lambda: seen.append(driver.device()))
    assert [device.index for device in seen] == [1, 1]


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda")
def test_a_panel_runs_on_the_gpu_that_was_selected_last(fake, monkeypatch):
    worker = pytest.importorskip("lab.widgets.worker").Worker()
    numbas = SimpleNamespace(is_initialized=True, is_available=True)
    monkeypatch.setattr(sys.modules["numba.cuda.cudadrv.driver"], "driver", numbas)
    seen = [driver.device().index]
    fake.cuCtxSetCurrent(101)
    worker.submit(lambda stop: seen.append(driver.device().index))
    worker.wait()
    assert seen == [0, 1]


@needs_compiler
@pytest.mark.parametrize(
    ("version", "has_pools", "reason"),
    [((12, 2), True, "needs 12.4"), ((13, 0), False, "no memory pools"), ((13, 0), True, None)],
)
def test_a_gpu_on_which_every_call_would_fail_is_not_chosen(
    version, has_pools, reason, fake, monkeypatch
):
    numbas = SimpleNamespace(
        is_available=True, get_device_count=lambda: 1, get_version=lambda: version
    )
    monkeypatch.setattr(sys.modules["numba.cuda.cudadrv.driver"], "driver", numbas)
    fake.has_pools = has_pools
    found = status._missing()
    assert reason in found if reason else found is None


@needs_compiler
class TestCubinCache:
    @pytest.fixture
    def compiles(self, monkeypatch, tmp_path):
        """Whether asking for a kernel's cubin compiles it."""
        made = []
        monkeypatch.setenv("KERNEL_LAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(compiler, "to_cubin", lambda *_: made.append(1) or b"code")

        def ask(**options):
            made.clear()
            assert cubins.cubin(cuda.jit(**options)(in_a_thread), (), (9, 0)) == b"code"
            return bool(made)

        assert [ask(), ask()] == [True, False]
        return ask

    @pytest.mark.parametrize("options", [{"fastmath": True}, {"max_registers": 32}, {"opt": False}])
    def test_options(self, options, compiles):
        assert compiles(**options)

    def test_settings(self, compiles, monkeypatch):
        monkeypatch.setenv("NUMBA_OPT", "0")
        assert compiles()
        monkeypatch.setattr("numba.cuda.core.config.BOUNDSCHECK", 1)
        assert compiles()

    def test_any_source_file(self, compiles, monkeypatch, tmp_path):
        package = shutil.copytree(cubins._PACKAGE / "base", tmp_path / "lab" / "base").parent
        monkeypatch.setattr(cubins, "_PACKAGE", package)
        monkeypatch.setattr(cubins, "_sources", cubins._sources.__wrapped__)
        assert [compiles(), compiles()] == [True, False]
        (package / "base" / "dtypes.py").write_text("")
        assert compiles()
