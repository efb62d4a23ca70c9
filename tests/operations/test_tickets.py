"""Counters that need no launch to clear them."""

import numpy as np
import pytest
from numba import cuda

import lab
from lab.base import dtypes as dt
from lab.kernels.rung import Launch
from lab.operations.backends import Planner
from lab.operations.call import Call
from lab.operations.predict import predict_planned
from lab.prediction import gpus


@cuda.jit
def last_block_adds(parts, tickets, total, resets):
    block, blocks = cuda.blockIdx.x, cuda.gridDim.x
    parts[block] = block
    cuda.threadfence()
    if cuda.atomic.add(tickets, 0, 1) == blocks - 1:
        cuda.threadfence()
        total[0] = 0
        for i in range(blocks):
            total[0] += parts[i]
        if resets:
            tickets[0] = 0


def added(backend, blocks, resets=True):
    call = Call(backend)
    parts, total = call.empty((blocks,), dt.INT32), call.empty((1,), dt.INT32)
    launch = Launch(last_block_adds, (blocks,), (1,))
    call.backend.launch(launch, (parts, call.tickets(1), total, resets))
    return call.backend.download(total)[0]


def test_every_launch_finds_them_at_zero(backend):
    assert [added(backend, blocks) for blocks in (5, 9, 5)] == [10, 36, 10]


def test_any_number_can_be_had(backend):
    tickets = Call(backend).tickets(100_000)
    assert np.array_equal(backend.download(tickets), np.zeros(100_000, np.int32))


def test_the_simulator_notices_tickets_that_would_spoil_the_next_launch():
    with pytest.raises(RuntimeError, match="leave its tickets at zero"):
        added(lab.Simulator(), 5, resets=False)


def test_such_a_launch_is_predicted():
    gpu = gpus.load("H100")
    planner = Planner(gpu.cc, gpu.multiprocessors)
    added(planner, 5)
    assert 0 < predict_planned(planner, gpu, "added").seconds < 1e-4
