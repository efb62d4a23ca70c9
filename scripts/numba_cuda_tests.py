"""An outside check: runs numba-cuda's installed tests on the simulator, in drop-in mode.

    python scripts/numba_cuda_tests.py [-v] [module ...]

A test counts if it launches a kernel or calls a ufunc, and checks values. That is judged from its
source and its helpers' as well as from its run, so a test that fails before its launch still
counts. Tests that numba-cuda itself skips or expects to fail on a GPU do not. Needs the `cu13` and
`dev` extras.
"""

import argparse
import ast
import inspect
import io
import pkgutil
import sys
import unittest
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from lab import dropin
from lab._numba import HAS_NUMBA_CUDA, cuda
from lab.operations import watching

FOLDERS = ("cudapy", "doc_examples")
CORE = ["atomics", "casting", "constmem", "intrinsics", "localmem", "math", "operator", "sm"]
CORE += ["sync", "warp_ops"]
TARGETS = {"The ten core modules": 0.99, "The other modules": 0.8}
LAUNCHERS = {"forall", "vectorize", "guvectorize", "reduce", "Reduce"}
ON_MESSAGES = {"assertRaises", "assertRaisesRegex", "assertIn", "assertNotIn", "assertRegex"}


class Outcome(NamedTuple):
    name: str
    group: str  # "counted", "other" or "skipped"
    problem: str


def each_module():
    for folder in FOLDERS:
        for found in pkgutil.iter_modules([Path(cuda.__file__).parent / "tests" / folder]):
            if found.name.startswith("test_"):
                yield f"{folder}.{found.name.removeprefix('test_')}"


def each_test(suite):
    for item in suite:
        yield from each_test(item) if isinstance(item, unittest.TestSuite) else [item]


def nodes_of(test, function, seen):
    """A test's syntax, with that of the methods and functions of its module that it uses."""
    if not inspect.isfunction(function) or function in seen:
        return
    seen.add(function)
    if function.__module__ != type(test).__module__:
        return
    source = inspect.getsource(function)
    for node in ast.walk(ast.parse("if True:\n" * source.startswith(" ") + source)):
        yield node
        if isinstance(node, ast.Attribute):
            yield from nodes_of(test, getattr(type(test), node.attr, None), seen)
        elif isinstance(node, ast.Name):
            yield from nodes_of(test, function.__globals__.get(node.id), seen)


def launches_and_checks(test, launched):
    method = inspect.unwrap(getattr(type(test), test._testMethodName))
    nodes = list(nodes_of(test, method, set()))
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees}
    launches = launched or names & LAUNCHERS or any(isinstance(c, ast.Subscript) for c in callees)
    checks = any(name.startswith("assert") for name in names - ON_MESSAGES)
    return bool(launches) and (checks or any(isinstance(node, ast.Assert) for node in nodes))


def run_test(test):
    result = unittest.TestResult()
    with mock.patch.object(watching, "simulated", wraps=watching.simulated) as launch:
        unittest.TestSuite([test]).run(result)
    method = getattr(test, test._testMethodName)
    problem = next((text for _, text in result.errors + result.failures), "")
    is_skipped = "\nSkipped: " in problem if problem else result.skipped  # by pytest or unittest
    if is_skipped or getattr(method, "__unittest_expecting_failure__", False):
        return Outcome(test._testMethodName, "skipped", "")
    group = "counted" if launches_and_checks(test, launch.called) else "other"
    return Outcome(test._testMethodName, group, problem)


def run_module(name):
    warnings.simplefilter("ignore")
    dropin.enable(force=True)
    folder, module = name.split(".")
    try:
        loaded = import_module(f"numba.cuda.tests.{folder}.test_{module}")
    except pytest.skip.Exception:  # it needs CuPy
        return []
    with redirect_stdout(io.StringIO()):
        return list(
            map(run_test, each_test(unittest.defaultTestLoader.loadTestsFromModule(loaded)))
        )


def cause(problem):
    """The first line after a traceback's frames."""
    lines = problem.strip().splitlines()
    return next((line for line in lines[1:] if line[:1].strip()), lines[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", help="such as atomics or doc_examples.laplace")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each failure in full")
    parser.add_argument("--skip", action="append", default=[], metavar="MODULE")
    options = parser.parse_args()
    if not HAS_NUMBA_CUDA:
        sys.exit('numba-cuda is not installed; run: pip install ".[cu13,dev]"')
    modules = [m if "." in m else f"cudapy.{m}" for m in options.modules] or list(each_module())
    modules = [module for module in modules if module not in options.skip]
    if unknown := set(modules) - set(each_module()):
        sys.exit(f"numba-cuda has no tests for {', '.join(sorted(unknown))}")
    passed, total = Counter(), Counter()
    with ProcessPoolExecutor() as pool:
        for module, outcomes in zip(modules, pool.map(run_module, modules), strict=True):
            part = list(TARGETS)[module.removeprefix("cudapy.") not in CORE]
            for name, group, problem in outcomes:
                key = part if group == "counted" else group
                total[key] += 1
                passed[key] += not problem
                if problem:
                    shown = problem if options.verbose else cause(problem)
                    print(f"FAIL ({group}) {module}.{name}: {shown}", flush=True)
    print("Tests that launch a kernel and check values:")
    for part in filter(total.get, TARGETS):
        print(f"  {part}: {passed[part]} of {total[part]} pass ({passed[part] / total[part]:.1%})")
    print(f"Other tests: {passed['other']} of {total['other']} pass")
    print(f"Skipped or expected to fail by numba-cuda: {total['skipped']}")
    return any(passed[part] < share * total[part] for part, share in TARGETS.items())


if __name__ == "__main__":
    sys.exit(main())
