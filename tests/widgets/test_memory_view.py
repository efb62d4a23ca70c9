from math import gcd

import numpy as np
import pytest

from lab import widgets
from lab._numba import cuda
from lab.sim.profile import tracer


def test_stride():
    panel = widgets.memory_view()
    for stride in range(65):
        panel.controls["stride"].set_state({"value": stride})
        assert panel.data.sectors == len({4 * lane * stride // 32 for lane in range(32)})
        assert panel.data.wavefronts == (gcd(stride, 32) if stride else 1)
        assert panel.data.report.counters.global_load_sectors == panel.data.sectors


def test_padding_cures_a_column():
    panel = widgets.memory_view(stride=32)
    assert "32 wavefronts, where 1 would do" in panel.view.content["html"]
    assert panel.view.content["html"].count('<i class="kl-written"') == 32
    assert panel.set(padding=1).wavefronts == 1
    assert '<i class="kl-written"' not in panel.view.content["html"]
    assert "byte 132, bank 1\nlane 1" in panel.view.content["html"]


def test_offset_and_dtype():
    panel = widgets.memory_view(offset=1)
    assert "5 sectors, 80% of the bytes used" in panel.figure().axes[0].get_title()
    assert panel.view.content["html"].count('<i class="kl-filled"') == 8
    assert panel.set(offset=0, dtype="float64").sectors == 8
    assert panel.set(dtype="float16").sectors == 2


def test_any_kernel():
    def gather(x, out):
        i = cuda.grid(1)
        if i < 72:
            out[i] = x[2 * i]

    panel = widgets.memory_view(gather, 2, 64, np.zeros(256, np.float32), np.zeros(128, np.float32))
    assert panel.data.sectors == 8
    assert "<td>6</td><td>27</td>" in panel.view.content["html"]
    assert panel.set(access=1).sectors == 4
    assert panel.set(block_index=1).requests[0].addresses.tolist() == list(range(256, 288, 4))
    assert panel.set(warp=1).requests == []
    assert "never" in panel.view.content["html"]
    assert "never" in panel.figure().get_suptitle()


@pytest.mark.parametrize(("bound", "value"), [("MOST_STEPS", 3), ("MOST_VALUES", 300)])
def test_an_access_past_the_end_of_the_trace_is_still_found(monkeypatch, bound, value):
    def late(x, out):
        i, total = cuda.grid(1), 0.0
        for k in range(5):
            total += x[k]
        if i < 96:
            out[2 * i] = total

    monkeypatch.setattr(tracer, bound, value)
    panel = widgets.memory_view(late, 2, 64, np.zeros(5), np.zeros(256, np.float32))
    (request,) = panel.set(access=1, block_index=1).requests
    assert request.addresses.tolist() == list(range(512, 768, 8))
    assert panel.set(warp=1).requests == []


def test_bad_input():
    def idle(x):
        pass

    with pytest.raises(ValueError, match="from 0 to 64"):
        widgets.memory_view(stride=-1)
    with pytest.raises(ValueError, match="touches neither"):
        widgets.memory_view(idle, 1, 1, 0)
