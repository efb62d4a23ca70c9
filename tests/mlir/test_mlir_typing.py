"""The simulator beside numba-cuda-mlir's own compiler, which folds constants into its PTX."""

import math
import re

import numpy as np
import pytest
from numba_cuda_mlir import cuda, tools, types

import lab
from lab.sim.frontend.compiler import compile_device_function
from lab.sim.frontend.source import remember_compiled_text

FIRST = {"int8": -117, "uint8": 201, "int32": -2000000011, "uint32": 4000000007}
FIRST |= {"int64": -7000000000003, "uint64": 2**63 + 5, "float32": -7.3, "float64": 7.3}
FIRST |= {"float16": -7.25}
PAIRS = ["int8 int8", "uint8 uint8", "int32 uint32", "uint32 int8", "uint64 int32"]
FLOAT_PAIRS = ["float32 float32", "float32 int32", "int64 float64", "float16 float16"]


def binary(operators, pairs):
    for a, b in map(str.split, pairs):
        yield from (f"t.{a}({FIRST[a]}) {op} t.{b}(3)" for op in operators.split())


SAME = [
    *binary("+ * / // % << >> & ^ <", PAIRS),
    *binary("- * / ==", FLOAT_PAIRS),
    *(
        f"{f}(t.{name}({value}))"
        for f in ("-", "abs", "int", "float")
        for name, value in FIRST.items()
    ),
    *(f"math.{f}(t.{name}(-7.25))" for f in ("floor", "trunc") for name in ("float32", "float64")),
    *(f"cuda.{f}(t.{name}(-117))" for f in ("popc", "clz", "ffs") for name in ("int8", "int64")),
    "math.sqrt(2)",
    "math.copysign(t.float32(1), -2.0)",
    "t.int32(t.float16(2.75))",
    "(cuda.float32x2(1, 2) + cuda.float32x2(3, 4)).y",
    "(-cuda.int32x2(7, 9) * 0.5).y",
    "cuda.shared.array((N, 2 * N + 1), t.int32).size",
    "cuda.local_array(N, t.int32, alignment=16).size",
]
# Each is in the manual, as a fault of that compiler's which the simulator does not follow.
DIFFERENT = [
    "t.int8(-117) ** 2",
    "t.int64(2) ** -1",
    "t.uint8(200) > 100.0",
    "math.floor(t.int32(-2000000011))",
]


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    remember_compiled_text()
    cc = {str: "sm_90a", tuple: (9, 0)}
    monkeypatch.setattr(tools, "get_gpu_compute_capability", lambda as_type=str: cc[as_type])


def function_of(expression):
    names = {"cuda": cuda, "math": math, "t": types, "N": 4}
    exec(f"def f():\n    return {expression}", names)
    return names["f"]


def compiled(expression):
    ptx, kind = cuda.compile_ptx(function_of(expression), (), device=True, abi="c", cc=(9, 0))
    dtype = np.dtype(str(getattr(kind, "literal_type", kind)))
    text = re.search(r"st\.param\S*\s+\[func_retval0\S*\], (\S+);", ptx)[1]
    if text.startswith("%"):
        (text,) = re.findall(rf"\s{text}, (\S+);", ptx)
    bits = int(re.sub("^0[fd]", "0x", text), 0) % 256**dtype.itemsize
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)


def simulated(expression):
    function = cuda.jit(device=True)(function_of(expression))
    out = np.zeros(1, compile_device_function(function, ()).result.dtype)

    @cuda.jit
    def store(out):
        out[0] = function()

    lab.simulate(store, 1, 1, out)
    return out.reshape(())


@pytest.mark.parametrize("expression", SAME)
def test_the_type_and_the_value_are_the_compilers(expression):
    np.testing.assert_array_equal(simulated(expression), compiled(expression), strict=True)


@pytest.mark.parametrize("expression", DIFFERENT)
def test_the_documented_differences_still_exist(expression):
    assert simulated(expression) != compiled(expression)
