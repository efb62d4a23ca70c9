"""Which rung `auto` picks, and which it refuses. None of this runs a kernel."""

import numpy as np
import pytest
from operands import precision_for

import lab
from lab import testing
from lab.base import dtypes as dt
from lab.base.hardware import ARCHITECTURES, sm_name
from lab.kernels import comparison as comparison_kernels
from lab.kernels import matmul as matmul_kernels
from lab.kernels import reduction as reduction_kernels
from lab.kernels.rung import Family, Problem, Rung
from lab.operations import comparison, matmul, reduction
from lab.operations.call import Call

LADDERS = (matmul_kernels.LADDER, comparison_kernels.LADDER, reduction_kernels.LADDER)


class Idle(lab.Simulator):
    def launch(self, launch, arguments):
        pass


def planning(name, cc=(9, 0), **tuning):
    backend = Idle(cc=cc, limit=1e20)
    backend.name = name
    return Call(backend, tuning)


def matmul_rung(call, m, k, n, dtype=dt.FLOAT32, precision=None, kernel="auto"):
    """From the ladder alone: a GPU's own tuning may overrule it."""
    problem = matmul_kernels.Matmul(
        dtype=dtype, batch=1, m=m, k=k, n=n, flex32=bool(precision), **call.target
    )
    return matmul_kernels.LADDER.choose(kernel, problem, call.tuning)


@pytest.mark.parametrize(
    ("name", "shape", "wanted"),
    [
        ("gpu", (4096, 4096, 4096), "streamk"),
        ("gpu", (256, 256, 256), "sliced"),
        ("gpu", (256, 65536, 256), "sliced"),
        ("gpu", (1, 4096, 4096), "matvec_t"),
        ("gpu", (4096, 4096, 4), "matvec"),
        ("gpu", (4096, 4096, 8), "sliced"),  # `matvec` would gather each vector's elements
        ("gpu", (400_000, 15, 40), "shallow"),
        ("gpu", (1_000_000, 32, 1), "shallow"),
        ("gpu", (4096, 64, 4096), "sliced"),
        ("gpu", (1_000_000, 64, 23), "sliced"),
        ("gpu", (16, 1_000_000, 16), "streamk"),
        ("gpu", (4, 15, 40), "naive"),
        ("gpu", (1, 100_000, 1), "matvec"),
        ("sim", (256, 256, 256), "naive"),
        ("sim", (1, 100_000, 1), "dot"),
        ("sim", (1, 379, 635), "dot"),
    ],
)
def test_matmul(name, shape, wanted):
    assert matmul_rung(planning(name), *shape).name == wanted


@pytest.mark.parametrize(
    ("left", "right", "wanted"),
    [
        ((16, 768), (768, 50257), "unaligned"),
        ((1, 8193), (8193, 8193), "unaligned"),
        ((1_000_000, 14), (14, 1), "shallow"),
        ((24, 1_000_000), (1_000_000, 8), "multicast"),
        ((24, 2_000_000), (2_000_000, 8), "multicast"),
        ((2, 813_304), (813_304, 8), "multicast"),
        ((601, 87_095), (87_095, 103), "unaligned"),  # a copy would take as long as the product
        ((256, 200_000), (200_000, 4), "unaligned"),  # such short rows are slow to copy
        ((1, 301), (301, 301), "matvec_t"),
        ((2, 4096), (4096, 4096), "cluster_split"),
        ((4096, 4096), (4096, 2), "matvec"),  # the vectors would need a copy
        ((384, 12288), (12288, 896), "multicast"),  # single blocks share more of their reads
        ((29, 16), (16, 640_040), "multicast"),  # b is read once, so no reads crowd in L2
        ((16, 32), (32, 1_562_528), "multicast"),
        ((96, 197, 197), (96, 197, 64), "unaligned"),
        ((4097, 4097), (4097, 4097), "multicast"),  # so much work is worth a copy
    ],
    ids=str,
)
def test_halves_by_where_their_rows_start(left, right, wanted):
    call = planning("gpu")
    a, b = np.empty(left, np.float16), np.empty(right, np.float16)
    matmul.run(call, a, b, "auto", None, None)
    assert call.choice.rung.name == wanted


@pytest.mark.parametrize(
    ("name", "right", "wanted"),
    [
        ("gpu", np.ones((64, 64)), "vector"),
        ("gpu", 0.5, "broadcast"),
        ("gpu", np.ones((64, 64)).T, "patches"),
        ("gpu", np.ones(64), "broadcast"),
        ("sim", np.ones((64, 64)), "scalar"),
    ],
    ids=["packed", "number", "transposed", "broadcast", "simulated"],
)
def test_comparison(name, right, wanted):
    call = planning(name)
    comparison.run(call, np.ones((64, 64)), right, "lt", "auto", None)
    assert call.choice.rung.name == wanted


@pytest.mark.parametrize(
    ("name", "axis", "wanted"),
    [("gpu", None, "teams"), ("gpu", 1, "teams"), ("gpu", 0, "strips"), ("sim", None, "vector")],
)
def test_reduction(name, axis, wanted):
    call = planning(name)
    reduction.run(call, np.ones((1024, 1024), np.float32), "sum", axis, False, None, "auto", None)
    assert call.choice.rung.name == wanted


def test_the_simulator_takes_many_rows_at_once():
    call = planning("sim")
    reduction.run(call, np.ones((4096, 40), np.float32), "sum", 1, False, None, "auto", None)
    assert call.choice.rung.name == "columns"


@pytest.mark.parametrize(
    ("cc", "dtype", "precision", "wanted"),
    [
        ("sm_75", dt.FLOAT16, None, "mma"),
        ("sm_75", dt.BFLOAT16, None, "warp"),
        ("sm_75", dt.FLOAT32, "flex32", "warp"),
        ("sm_80", dt.BFLOAT16, None, "mma"),
        ("sm_89", dt.FLOAT16, None, "mma"),
        ("sm_90", dt.FLOAT32, "flex32", "mma"),
        ("sm_90", dt.FLOAT16, None, "multicast"),
    ],
    ids=str,
)
def test_tensor_cores_by_architecture(cc, dtype, precision, wanted):
    assert matmul_rung(planning("gpu", cc), 4096, 4096, 4096, dtype, precision).name == wanted


@pytest.mark.parametrize(
    ("kernel", "dtype", "cc", "asked", "runs"),
    [
        ("warp", dt.FLOAT32, (9, 0), "128x256", "128x256"),
        ("warp", dt.FLOAT64, (9, 0), "128x256", "128x128"),
        ("warp", dt.UINT64, (9, 0), "64x128", "64x64"),
        ("mma", dt.FLOAT16, (8, 0), "128x256", "128x256"),
        ("mma", dt.FLOAT16, (7, 5), "128x256", "128x128"),
        ("mma", dt.FLOAT64, (9, 0), "128x256", "128x128"),
    ],
    ids=str,
)
def test_the_tile_that_is_reported_is_the_one_that_runs(kernel, dtype, cc, asked, runs):
    problem = matmul_kernels.Matmul(
        dtype=dtype, cc=cc, simulated=True, multiprocessors=1, batch=1, m=512, k=64, n=512
    )
    rung, settings = matmul_kernels.LADDER.select(kernel, problem, {"tile": asked})
    across, down, _ = rung.plan(problem, **settings).grid
    assert settings["tile"] == f"{512 // down}x{512 // across}" == runs


def test_a_parameter_steers_auto_to_a_rung_that_has_it():
    call = planning("sim", width=2)
    comparison.run(call, np.ones(9), 1, "lt", "auto", None)
    assert (call.choice.rung.name, call.choice.settings["width"]) == ("vector", 2)
    call = planning("sim", tile=8)
    matmul.run(call, np.ones((1, 999)), np.ones((999, 1)), "auto", None, None)
    assert call.choice.launches[0].block == (8, 8)


@pytest.mark.parametrize("cc", ARCHITECTURES, ids=sm_name)
@pytest.mark.dtypes(testing.FLOATING)
def test_auto_stays_within_the_architecture_and_the_precision(cc, dtype):
    rung = matmul_rung(planning("gpu", cc), 4096, 4096, 4096, dtype)
    assert rung.least_cc <= cc
    assert not (dtype == dt.FLOAT32 and rung.uses_tensor_cores)  # the one type they shorten


@pytest.mark.parametrize(
    ("rung", "cc"),
    [
        pytest.param(rung, cc, id=f"{rung.name}-{sm_name(cc)}")
        for rung in matmul_kernels.LADDER.rungs.values()
        for cc in ARCHITECTURES
        if cc < rung.least_cc
    ],
)
def test_a_gated_rung_is_refused(rung, cc):
    x = np.ones((64, 64), rung.dtypes[0])
    message = f"needs {sm_name(rung.least_cc)} or later, and this is {sm_name(cc)}.*naive"
    with pytest.raises(ValueError, match=message):
        lab.matmul(x, x, kernel=rung.name, precision=precision_for(rung, x.dtype), cc=cc)


@pytest.mark.parametrize(("cc", "wanted"), [((7, 5), "old"), ((8, 6), "newer"), ((9, 0), "newest")])
def test_auto_takes_the_first_deterministic_rung_that_passes_its_gate(cc, wanted):
    def rung(name, step, **options):
        return Rung(name, step, "", plan=None, **options)

    ladder = Family("unused", lambda _: ["for halves", "unrepeatable", "newest", "newer", "old"])
    rungs = [
        rung("old", 1),
        rung("newer", 2, least_cc=(8, 0)),
        rung("newest", 3, least_cc=(9, 0)),
        rung("unrepeatable", 4, deterministic=False),
        rung("for halves", 5, dtypes=dt.HALVES),
        rung("never preferred", 6),
    ]
    ladder.rungs = {rung.name: rung for rung in rungs}
    problem = Problem(dtype=dt.FLOAT32, cc=cc, simulated=False, multiprocessors=1)
    assert ladder.choose("auto", problem, {}).name == wanted


def test_the_environment_sets_only_the_default_backend(monkeypatch):
    monkeypatch.setenv("KERNEL_LAB_BACKEND", "sim")
    assert Call("auto").backend.name == "sim"
    monkeypatch.setenv("KERNEL_LAB_BACKEND", "gpu")
    assert Call("sim").backend.name == "sim"
    monkeypatch.delenv("KERNEL_LAB_BACKEND")
    assert Call("auto").backend.name == testing.available_backends()[-1]


@pytest.mark.parametrize("ladder", LADDERS, ids=["matmul", "comparison", "reduction"])
def test_every_rung_has_its_own_step_and_is_documented(ladder, pytestconfig):
    page = "matmul.md" if ladder is matmul_kernels.LADDER else "kernels.md"
    manual = (pytestconfig.rootpath / "docs" / page).read_text()
    assert len({rung.step for rung in ladder.rungs.values()}) == len(ladder.rungs)
    for rung in ladder.rungs.values():
        rows = [line for line in manual.splitlines() if line.startswith(f"| `{rung.name}` ")]
        assert any(all(f"`{name}`" in row for name in rung.parameters) for row in rows), rung.name
