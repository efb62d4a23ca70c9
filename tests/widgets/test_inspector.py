import json
import re
from html import unescape

import numpy as np
import pytest

import lab
from lab import experiments, widgets
from lab._numba import cuda
from lab.intrinsics import load_vector, store_vector
from lab.sim.profile import tracer as tracing

X = np.arange(128, dtype=np.float32)


@cuda.jit
def reverse(x, out, careful):
    tile = cuda.shared.array(64, np.float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    tile[t] = x[i]
    if careful:
        cuda.syncthreads()
    if t < 40:
        out[i] = tile[63 - t]


def inspect_reverse(careful=True, **first):
    return widgets.inspector(reverse, 2, 64, X, np.zeros_like(X), careful, **first)


def text(moment):
    return moment.trace.source[moment.line].strip()


def test_stepping_by_line():
    panel = inspect_reverse()
    _, back, forward, _ = panel.buttons
    lines = []
    for _ in range(8):
        lines.append(text(panel.data).split()[0])
        forward.click()
    assert lines == ["tile", "t,", "tile[t]", "if", "cuda.syncthreads()", "if", "out[i]", "out[i]"]
    assert panel.data.active.tolist() == [True] * 40 + [False] * 24
    assert "Active lanes: 40 of 64" in panel.view.content["html"]
    back.click()
    assert panel.data.active.all()


def test_stepping_and_playing_by_barrier():
    panel = inspect_reverse()
    back, _, _, forward = panel.buttons
    forward.click()
    assert text(panel.data) == "cuda.syncthreads()"
    forward.click()
    assert panel.data.step == 6
    back.click()
    assert panel.data.step == 4
    panel.player.set_state({"value": 1, "playing": True})
    assert panel.data.step == 5
    panel.player.set_state({"value": 0})
    panel.controls["play_by"].value = "barrier"
    for tick, step in ((1, 4), (2, 6), (3, 6)):
        panel.player.set_state({"value": tick})
        assert panel.data.step == step
    assert not panel.player.playing


def test_variables_and_shared_memory_belong_to_the_chosen_thread_and_block():
    panel = inspect_reverse(step=1, block_index=1, thread=5)
    assert panel.data.variables == {"careful": True, "t": 5, "i": 69}
    assert (panel.data.arrays["tile"].writer == -1).all()
    assert "tile[3]: not written yet" in panel.view.content["html"]
    assert np.array_equal(panel.set(step=2).arrays["tile"].values, X[64:])
    assert np.array_equal(panel.set(block_index=0).arrays["tile"].values, X[:64])
    assert panel.set(step=0).variables == {"careful": True}


@pytest.mark.parametrize(
    ("scope", "threads"), [("thread", [33]), ("warp", range(32, 40)), ("block", range(40))]
)
def test_the_cells_of_a_scope(scope, threads):
    arrays = inspect_reverse(step=-1, block_index=1, thread=33, scope=scope).data.arrays
    assert np.flatnonzero(arrays["out"].written).tolist() == [64 + t for t in threads]
    assert np.flatnonzero(arrays["tile"].read).tolist() == sorted(63 - t for t in threads)
    assert not arrays["x"].now.any()


def test_a_cell_says_who_wrote_it():
    panel = inspect_reverse(step=-1)
    assert "out[70] = 121.0\nwritten by thread 6 of block 1" in panel.view.content["html"]
    assert panel.figure().axes[-1].get_title() == "out [128], global"


def test_a_race_jumps_to_both_accesses():
    panel = inspect_reverse(careful=False)
    (fault,) = panel.trace.report.faults
    write, read = panel.show_fault(0, 0), panel.show_fault(0, 1)
    assert (text(write), text(read)) == ("tile[t] = x[i]", "out[i] = tile[63 - t]")
    assert fault.element == (write.thread,) == (63 - read.thread,)
    first = re.search('<button data-set="(.*?)"', panel.view.content["html"])[1]
    panel.view._handle_custom_msg(json.loads(unescape(first)), [])
    assert (panel.data.step, panel.data.thread) == (write.step, write.thread)
    with pytest.raises(ValueError, match="no fault 1"):
        panel.show_fault(1)


def test_a_race_in_a_loop_is_not_blamed_on_accesses_that_a_barrier_orders():
    def refill(out):
        tile = cuda.shared.array(64, np.int64)
        t = cuda.threadIdx.x
        for turn in range(3):
            tile[t] = turn
            cuda.syncthreads()
            out[t] += tile[63 - t]

    panel = widgets.inspector(refill, 1, 64, np.zeros(64, np.int64))
    read, write = panel.show_fault(0, 0), panel.show_fault(0, 1)
    assert (text(read), read.variables["turn"]) == ("out[t] += tile[63 - t]", 0)
    assert (text(write), write.variables["turn"]) == ("tile[t] = turn", 1)


def test_a_stray_access_jumps_to_its_round_of_the_loop():
    def overrun(x):
        for k in range(4):
            x[k] = x[k + 2]  # a statement of several lines

    assert widgets.inspector(overrun, 1, 1, np.zeros(4)).show_fault().variables["k"] == 2


def test_the_replay_ends_where_the_launch_does():
    @cuda.jit(device=True)
    def bump(counts, where):
        for _ in range(2):
            cuda.atomic.add(counts, where, 1)

    def mixed(x, wide, turned, counts):
        i = cuda.grid(1)
        store_vector(wide, 4 * i, load_vector(x, 4 * i, 4))
        turned[i // 8, i % 8] = i
        bump(counts, i % 3)

    arrays = np.zeros(128, np.float32), np.zeros((8, 4))[::-1].T, np.ones(3, np.int32)
    trace = experiments.trace(mixed, 2, 16, X, *arrays)
    end = trace.at(-1).arrays
    assert {step.routine.name for step in trace.steps} == {"mixed", "bump"}  # no intrinsic
    assert np.array_equal(end["wide"].values, X)
    assert np.array_equal(end["turned"].values, np.arange(32).reshape(4, 8))
    assert end["counts"].values.tolist() == [23, 23, 21]
    assert not arrays[0].any()


@pytest.mark.parametrize(("bound", "value"), [("MOST_STEPS", 2), ("MOST_VALUES", 300)])
def test_a_trace_is_bounded_and_says_so(monkeypatch, bound, value):
    monkeypatch.setattr(tracing, bound, value)
    panel = inspect_reverse(careful=False)
    assert len(panel.trace.steps) == 2
    assert "stops early" in panel.view.content["html"]
    assert "shared-race" in panel.view.content["html"]


def test_a_large_array_is_shown_around_the_chosen_thread():
    def fill(x):
        x[cuda.grid(1)] = 1

    page = widgets.inspector(fill, 64, 64, np.zeros(4096), block_index=40).view.content["html"]
    assert "from [2048] to [3071]" in page


@cuda.jit(device=True)
def mirror(t):
    return 63 - t


@cuda.jit(device=True)
def fetch(tile, t):
    other = mirror(t)
    return tile[other]


@cuda.jit
def through_functions(x, out):
    tile = cuda.shared.array(64, np.float32)
    mine = cuda.local.array(3, np.float32)
    t = cuda.threadIdx.x
    mine[1] = 2 * x[t]
    tile[t] = mine[1]
    out[t] = fetch(tile, t)


def inspect_functions(**first):
    return widgets.inspector(through_functions, 1, 64, X, np.zeros_like(X), **first)


def test_it_steps_into_device_functions():
    panel, seen = inspect_functions(thread=5), {}
    for _ in panel.trace.steps:
        moment = panel.data
        seen[moment.source[moment.inner_line].strip()] = moment
        panel.next_line()
    innermost, inner = seen["return 63 - t"], seen["return tile[other]"]
    assert [name for name, _ in innermost.calls] == ["through_functions", "fetch", "mirror"]
    assert inner.variables == {"t": 5, "other": 58, "return": 116}
    assert text(inner) == "out[t] = fetch(tile, t)"
    assert panel.data.variables == {"t": 5}
    panel.set(step=inner.step)
    assert f"line {inner.inner_line} of fetch, called from" in panel.view.content["html"]


def test_each_thread_has_its_own_local_array():
    panel = inspect_functions(step=-1, thread=5)
    assert "<td>mine</td><td>[?, 10.0, ?]</td>" in panel.view.content["html"]
    assert panel.set(thread=9, scope="block").arrays["mine"].values[1] == 18


def test_a_race_says_which_access_is_the_read():
    def count(total):
        total[0] += 1

    for panel in (inspect_functions(), widgets.inspector(count, 1, 2, np.zeros(1))):
        (fault,) = panel.trace.report.faults
        buttons = re.findall(r"Go to (.*?), which (\w+) at", panel.view.content["html"])
        assert sorted(verb for _, verb in buttons) == ["reads", "writes"]
        assert all(f"{thread} {verb}" in fault.message for thread, verb in buttons)
    assert inspect_functions().show_fault(0, 1).function == "fetch"


def test_it_takes_a_limit():
    with pytest.raises(lab.SimulationLimit, match=r"the limit is 1e\+03"):
        inspect_functions(limit=1000)


def test_it_opens_where_a_wrong_element_was_written():
    moment = inspect_reverse().at_mistake({1: X == 70}).data
    assert (moment.block, moment.thread, text(moment)) == (1, 6, "out[i] = tile[63 - t]")


def test_a_thread_that_does_not_exist():
    with pytest.raises(ValueError, match="from 0 to 63"):
        inspect_reverse(thread=64)
