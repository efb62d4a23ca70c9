"""Overloads, functions as values, unrolled tuples, enums by name and checked division."""

import enum

import numpy as np
import pytest
from numba import cuda, extending, types

import lab


def result_of(kernel, *args, size=1):
    report = lab.simulate(kernel, 1, 1, out := np.zeros(size), *args)
    assert (report.faults, [h for h in report.hints if h.kind == "will-not-compile"]) == ([], [])
    return out.tolist()


def norm(x, scale=1):
    raise NotImplementedError


@extending.overload(norm)
def norm_of_an_array(x, scale=1):
    if isinstance(x, types.Array):
        return lambda x, scale=1: scale * x.sum()


@extending.overload(norm, target="cuda")
def norm_of_a_float(x, scale=1):
    if isinstance(x, types.Float):
        bits = x.bitwidth
        return lambda x, scale=1: scale * bits


@extending.overload(norm, target="cpu")
def norm_on_the_host(x, scale=1):
    return lambda x, scale=1: -1


@extending.overload_method(types.Array, "last_times")
def last_times(array, factor):
    return lambda array, factor: array[array.size - 1] * factor


@extending.overload_attribute(types.Integer, "doubled")
def doubled(number):
    return lambda number: 2 * number


def test_an_overload_is_chosen_by_type_and_target():
    @cuda.jit
    def kernel(out, x):
        out[0], out[1] = norm(x, scale=2), norm(x[0])
        out[2], out[3] = x.last_times(5), len(x).doubled

    assert result_of(kernel, np.float32([1, 2]), size=4) == [6, 32, 10, 4]


def test_no_overload_for_these_types():
    @cuda.jit
    def kernel(out):
        out[0] = norm(3)

    with pytest.raises(lab.CompileError, match=r"no overload of norm for a GPU accepts \(int64\)"):
        result_of(kernel)


@cuda.jit(device=True)
def twice(function, x):
    return function(function(x))


def test_inner_functions_and_lambdas_are_passed_on():
    outer = 10

    @cuda.jit
    def kernel(out):
        step = 3

        def advance(x, by=1):
            return x + by * step + outer

        out[0] = twice(advance, 0) + advance(0, 2)
        out[1], out[2] = twice(lambda x: x * x, 3), twice(lambda x: -advance(x), 1)

    assert result_of(kernel, size=3) == [42, 81, 1]


def test_one_that_is_passed_on_cannot_capture_a_variable():
    @cuda.jit
    def kernel(out):
        step = out[0]
        out[0] = twice(lambda x: x + step, 0)

    with pytest.raises(lab.CompileError, match="`step` is not one"):
        result_of(kernel)


def test_literal_unroll_gives_each_item_its_own_type():
    if not hasattr(cuda, "literal_unroll"):
        pytest.skip("needs numba-cuda")

    @cuda.jit
    def kernel(out, arrays):
        for array in cuda.literal_unroll(arrays):
            if array.ndim == 3:
                continue
            if array.size == 1:
                break
            out[0] += array.sum()

    arrays = np.ones(2, np.int8), np.ones((2, 2, 2)), np.ones((2, 3)), np.ones(1), np.ones(9)
    assert result_of(kernel, arrays) == [8]


def test_what_a_constant_prunes_need_not_be_valid():
    def kernel_for(wanted):
        if wanted:
            column = 0

        @cuda.jit
        def kernel(out):
            out[0] = 1
            if wanted:
                print(f"{[column]}")

        return kernel

    assert result_of(kernel_for(False)) == [1]
    with pytest.raises(lab.CompileError, match="f-strings"):
        result_of(kernel_for(True))


def test_a_field_by_its_position_from_the_end():
    records = np.array([(1, 2, 3)], "f4, i2, f8")
    assert result_of(lambda out, records: out.fill(records[0][-1]), records) == [3]


class Side(enum.IntEnum):
    LEFT = 1
    RIGHT = 2


def test_an_enum_member_by_name():
    assert result_of(lambda out: out.fill(Side["RIGHT"].value)) == [2]
    with pytest.raises(lab.CompileError, match="name of a member"):
        result_of(lambda out: out.fill(Side["UP"].value))


def divide(out, a, b):
    out[0] = a / b


def floor_divide(out, a, b):
    out[0] = a // b


def remainder_in_place(out, a, b):
    a %= b
    out[0] = a


def both(out, a, b):
    out[0], _ = divmod(a, b)


@pytest.mark.parametrize("function", [divide, floor_divide, remainder_in_place, both])
@pytest.mark.parametrize("kind", [np.int32, np.float32])
def test_dividing_by_zero_raises_only_with_debug(function, kind):
    checked, plain = cuda.jit(debug=True, opt=False)(function), cuda.jit(function)
    assert result_of(checked, kind(7), kind(2)) == result_of(plain, kind(7), kind(2))
    with pytest.raises(ZeroDivisionError, match="division by zero"):
        result_of(checked, kind(7), kind(0))
    result_of(plain, kind(7), kind(0))


@pytest.mark.parametrize("name", ["nansum", "nanprod", "nanmean", "nanmin", "nanmax"])
def test_reductions_that_skip_nan(name):
    function, x = getattr(np, name), np.array([np.nan, 3, -2, np.nan, 5])
    lab.simulate(lambda out, x: out.fill(function(x)), 1, 1, out := np.zeros(1), x)
    assert out[0] == function(x)
