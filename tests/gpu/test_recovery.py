"""Running out of memory, crashing the context, and compiling only once."""

import time

import numpy as np
import pytest

import lab
from lab.gpu import driver, pool

pytestmark = pytest.mark.gpu


def test_the_call_after_running_out_of_memory_works():
    column = lab.to_gpu(np.ones((1 << 20, 1), np.float32))
    row = lab.to_gpu(np.ones((1, 1 << 20), np.float32))
    with pytest.raises(MemoryError, match="no room"):
        lab.matmul(column, row)
    assert lab.matmul(row, column).copy_to_host() == 1 << 20


def reserved_bytes():
    which = driver.api().CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
    return int(driver.call("cuMemPoolGetAttribute", pool.pool_of(driver.device()).handle, which))


@pytest.mark.parametrize(
    "wait", [driver.synchronize, lambda: time.sleep(0.1)], ids=["sync", "idle"]
)
def test_freed_memory_goes_back_to_the_gpu(wait):
    driver.synchronize()
    before = reserved_bytes()
    memory = driver.allocate(1 << 30)
    assert reserved_bytes() >= 1 << 30
    del memory
    for _ in range(100):
        wait()
        if reserved_bytes() <= before + pool.KEPT_BYTES:
            return
    pytest.fail(f"the pool still holds {reserved_bytes():,} bytes")


def test_a_crashed_context_says_what_to_do(run_python):
    code = """
import lab, numpy as np
def stray(x):
    x[1 << 40] = 1
try:
    lab.launch(stray, 1, 1, np.zeros(1), backend="gpu")
except lab.GpuError:
    lab.reduce(np.ones(4), "sum", backend="gpu")
"""
    last = [line for line in run_python(code).splitlines() if "GpuError" in line][-1]
    assert "restart" in last
    assert "lab.simulate" in last


def test_a_second_process_does_not_compile_and_damage_is_repaired(run_python, tmp_path):
    code = """
import lab, numpy as np
from lab.gpu import compiler
real = compiler.to_cubin
compiler.to_cubin = lambda *args: print("compiling") or real(*args)
print(lab.reduce(np.ones(9), "sum", backend="gpu"))
"""
    assert run_python(code, KERNEL_LAB_CACHE=tmp_path).split() == ["compiling", "9.0"]
    assert run_python(code, KERNEL_LAB_CACHE=tmp_path).split() == ["9.0"]
    (path,) = (tmp_path / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert run_python(code, KERNEL_LAB_CACHE=tmp_path).split() == ["compiling", "9.0"]
