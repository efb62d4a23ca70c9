"""The timing model's own reading of a kernel, against recordings of a real GPU.

It normally computes only addresses and branches, and only for a sample. Made to compute every
store in every block, it must get the GPU's outputs.
"""

import inspect

import numpy as np
import pytest
from corpus import FOLDER, arrays_in, cases

import lab
from lab.prediction import launches, sampling

OUTPUTS = np.load(FOLDER / "outputs.npz")
REFUSED = ("recursion", "blocks_wait_in_a_chain", "grid_barrier", "spin_lock")
CASES = {
    name: build
    for name, (kind, build) in cases().items()
    if kind == "ok" and name.startswith(("control.", "language.", "library.", "clusters.ok_r"))
}


@pytest.mark.parametrize("name", CASES)
def test_a_whole_sample_computes_the_gpus_outputs(name, monkeypatch):
    kernel, grid, block, shared_bytes, args = CASES[name]()
    if name.endswith(REFUSED):
        with pytest.raises(lab.PredictionError):
            lab.predict_kernel(kernel, grid, block, *args, shared_bytes=shared_bytes)
        return
    samples, take = [], sampling.take

    def everything(code, watched):
        return code.needed_for([*code.conditions(), *(node for node in code.nodes() if node.place)])

    def keep(*given, **options):
        samples.append(take(*given, **options))
        return samples[-1]

    monkeypatch.setattr(sampling, "_needed", everything)
    monkeypatch.setattr(sampling, "take", keep)
    monkeypatch.setattr(launches, "_LEAST_BLOCKS", 200)
    monkeypatch.setattr(launches, "_MOST_BLOCKS", 200)
    for plan in ("_PLANNED_WORK", "_PLANNED_SECTORS"):
        monkeypatch.setattr(sampling, plan, 10**9)
    lab.predict_kernel(kernel, grid, block, *args, shared_bytes=shared_bytes)
    names = list(inspect.signature(kernel.py_func).parameters)
    memory = {allocation.name: allocation.data for allocation in samples[0].allocations.values()}
    plain = {n: a for n, a in arrays_in(args).items() if a.flags.c_contiguous and not a.dtype.names}
    for position in plain:
        want = OUTPUTS[f"{name}:{position}"]
        got = memory[names[position]].reshape(want.shape)
        np.testing.assert_allclose(got.astype(complex), want.astype(complex), rtol=1e-5)
