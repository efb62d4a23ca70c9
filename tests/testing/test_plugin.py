"""The plugin, run on small suites as an outsider would write them."""

import subprocess
import sys

import pytest

from lab import testing

BACKENDS = testing.available_backends()


@pytest.fixture
def run(pytester):
    def run_suite(source, *options):
        pytester.makepyfile(f"import pytest, numpy as np, lab\nfrom lab import testing\n{source}")
        return pytester.runpytest_inprocess(
            "-p", "lab.testing.plugin", "--strict-markers", "-rs", "-v", *options
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        yield run_suite


LEVELLED = """
def test_unmarked(): pass
@pytest.mark.level(1)
@pytest.mark.parametrize("size", [1, pytest.param(2, marks=pytest.mark.level(2))])
def test_marked(size, level): assert level >= size
"""


@pytest.mark.parametrize(
    ("options", "passed"), [((), 1), (("--level=0",), 1), (("--level=1",), 2), (("--level=2",), 3)]
)
def test_levels_are_cumulative(run, options, passed):
    run(LEVELLED, *options).assert_outcomes(passed=passed, deselected=3 - passed)


def test_an_unknown_level_is_refused(run):
    run(LEVELLED, "--level=3").stderr.fnmatch_lines(["*invalid choice*"])
    result = run("@pytest.mark.level(3)\ndef test_never(): pass")
    result.stderr.fnmatch_lines(["*test_never: the level marker takes one of 0, 1, 2"])


def test_one_body_runs_over_a_group_on_every_backend(run):
    result = run("""
@pytest.mark.dtypes(testing.SIGNED_INTEGRAL)
def test_body(dtype, backend):
    assert lab.reduce(np.ones(3, dtype), "max", backend=backend).dtype == dtype
""")
    result.assert_outcomes(passed=3 * len(BACKENDS))
    for name in BACKENDS:
        result.stdout.fnmatch_lines([f"*test_body?{name}-int{bits}? PASSED*" for bits in (16, 64)])


GATED = """
@pytest.mark.parametrize("least", [
    pytest.param(cc, marks=pytest.mark.arch(name))
    for cc, name in [((7, 5), "sm_75"), ((8, 0), "sm_80"), ((9, 0), "sm_90")]
])
def test_gated(least, backend): assert backend.cc >= least
"""


@pytest.mark.parametrize(("cc", "passed"), [("sm_75", 1), ("sm_80", 2), ("sm_89", 2), ("sm_90", 3)])
def test_gates_skip_with_their_reason(run, cc, passed):
    result = run(GATED, f"--cc={cc}", "-k", "sim")
    result.assert_outcomes(passed=passed, skipped=3 - passed)
    reason = f"needs sm_90 or later, and the simulator stands in for {cc}"
    assert (reason in result.stdout.str()) == (cc != "sm_90")


def test_gpu_marker_skips_with_what_is_missing(run, monkeypatch):
    monkeypatch.setattr("lab.gpu.status.missing", lambda: "no driver")
    result = run("@pytest.mark.gpu\ndef test_needs_one(): pass")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*needs a GPU: no driver"])


@pytest.mark.level(1)
def test_the_package_imports_without_pytest(pytestconfig):
    code = "import sys; sys.modules['pytest'] = None; import lab.testing"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pytestconfig.rootpath)
