"""The lab finds the GPU that its thread has selected, whoever has changed that and when."""

import pytest

pytestmark = pytest.mark.gpu

START = """
import lab, numpy as np
from concurrent.futures import ThreadPoolExecutor
from numba import cuda
from lab.gpu import devices, driver

def total(n=9):
    return int(lab.reduce(lab.to_gpu(np.ones(n, "f4")), "sum", backend="gpu").copy_to_host())
"""
PROGRAMS = {
    "first use from several threads": """
with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(total, range(5000, 5008))) == list(range(5000, 5008))
""",
    "after a block that selects a GPU": """
with cuda.gpus[0]:
    kept = lab.to_gpu(np.ones(9, "f4"))
    assert total() == 9
assert total() == kept.copy_to_host().sum() == 9
with cuda.gpus[0]:
    assert total() == 9
assert total() == cuda.to_device(np.ones(9)).copy_to_host().sum() == 9
""",
    "after closing": """
assert total() == 9
cuda.select_device(0)
cuda.close()
assert total() == 9
cuda.select_device(0)
assert total() == 9
""",
    "a panel's thread in a context that is not the default one": """
assert total() == 9
kept, before = lab.to_gpu(np.ones(9, "f4")), driver.device()
driver.call("cuCtxCreate", *[None][: driver.api().CUDA_VERSION >= 13000], 0, 0)
seen = []
with ThreadPoolExecutor(1) as pool:
    pool.submit(devices.on_this_gpu(lambda: seen.extend([total(), driver.device()]))).result()
assert seen == [9, driver.device()] != [9, before]
assert kept.copy_to_host().sum() == 9
try:
    lab.reduce(kept, "sum")
except ValueError as error:
    assert "another CUDA context" in str(error)
else:
    raise SystemExit("it ran")
""",
    "a thread after the last GPU is selected": """
cuda.select_device(len(cuda.gpus) - 1)
with ThreadPoolExecutor(1) as pool:
    found = pool.submit(lambda: (total(), driver.device().index)).result()
assert found == (9, len(cuda.gpus) - 1)
""",
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_that_moves_between_threads_and_contexts(program, run_python):
    assert run_python(START + program + "print('done')", PYTHONWARNINGS="ignore") == "done\n"
