"""The timed kernels are sound, and their readings belong to them."""

import numpy as np
import pytest
import timed_sets

import lab
from lab.base.arguments import copied

NEW = [module for name in ("fitted", "held_out") for module in timed_sets.modules(name)]


@pytest.mark.parametrize("module", NEW, ids=lambda module: module.__name__)
def test_rivals_have_no_faults_and_agree(module):
    (family,) = timed_sets.families(module).values()
    results = []
    for _, variant, (kernel, grid, block, shared_bytes, args) in family([module.SMALL]):
        args = copied(args)
        report = lab.simulate(kernel, grid, block, *args, shared_bytes=shared_bytes)
        assert report.faults == [], variant
        results.append(np.sort(args[-1]) if hasattr(module, "IN_ANY_ORDER") else args[-1])
    assert len(results) >= 3
    assert results[0].any()
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", timed_sets.SETS)
def test_every_family_has_all_three_readings(name):
    h100, h200, counters = (timed_sets.read(name, f) for f in ("H100", "H200", "H100_counters"))
    assert list(h100) == list(h200) == list(counters)
    families = {kind for m in timed_sets.modules(name) for kind in timed_sets.families(m)}
    assert {case.split()[0] for case in h100} == families
