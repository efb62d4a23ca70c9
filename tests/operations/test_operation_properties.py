"""Random shapes, strides, dtypes and special values, against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from operands import assert_same, check_matmul, check_reduction, random, special_values

import lab
from lab.base import dtypes as dt
from lab.kernels import comparison, matmul
from lab.operations.reduction import OPERATIONS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on special values
DTYPES = st.sampled_from(dt.SUPPORTED)
SIDES = {"min_side": 0, "max_side": 7}


@st.composite
def strided(draw, shape, dtype, extremes=True):
    """An array with any order of axes, gaps, directions and offset."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in shape]
    stored = [shape[axis] * abs(step) for axis, step in zip(order, steps)]
    flat = random(int(np.prod(stored)) + 1, dtype, draw(st.integers(0, 99)))
    values = special_values(dtype)
    if dtype in dt.FLOATS and not extremes:  # no bound holds once a partial result overflows
        size = abs(values.astype(float))
        values = values[(size < 3) | ~np.isfinite(size)]
    for position in draw(st.lists(st.integers(0, flat.size - 1), max_size=4)):
        flat[position] = values[draw(st.integers(0, len(values) - 1))]
    offset = draw(st.integers(0, 1))
    whole = flat[offset : flat.size - 1 + offset].reshape(stored)
    return whole[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


def for_all(backend, body):
    """On a GPU nearly every example compiles new kernels, so it gets fewer."""
    examples = settings().max_examples
    cap = settings(max_examples=min(examples, 25) if backend.name == "gpu" else examples)
    cap(given(st.data())(body))()


def broadcastable(data):
    return data.draw(arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, **SIDES))


def test_matmul(backend):
    general = [rung for rung in matmul.LADDER.rungs.values() if not rung.uses_tensor_cores]

    def body(data):
        shapes = arrays.mutually_broadcastable_shapes(
            signature=np.matmul.signature, max_dims=2, min_side=0, max_side=4
        )
        a, b = (
            data.draw(strided(shape, data.draw(DTYPES), extremes=False))
            for shape in data.draw(shapes).input_shapes
        )
        able = [rung.name for rung in general if dt.promote(a.dtype, b.dtype) in rung.dtypes]
        kernels = ["auto", *able] if backend.name == "sim" else ["auto"]
        check_matmul(a, b, backend, data.draw(st.sampled_from(kernels)))

    for_all(backend, body)


def test_compare(backend):
    def body(data):
        a, b = (data.draw(strided(s, data.draw(DTYPES))) for s in broadcastable(data).input_shapes)
        op = data.draw(st.sampled_from(list(comparison.OPERATORS)))
        kernel = data.draw(st.sampled_from(list(comparison.LADDER.rungs)))
        result = lab.compare(a, b, op, kernel=kernel, backend=backend)
        assert_same(result, comparison.OPERATORS[op](a, b))

    for_all(backend, body)


def test_isclose(backend):
    def body(data):
        a, b = (data.draw(strided(s, data.draw(DTYPES))) for s in broadcastable(data).input_shapes)
        tolerances = {name: data.draw(st.sampled_from([0, 1e-3, 0.5])) for name in ("rtol", "atol")}
        assert_same(
            lab.isclose(a, b, backend=backend, **tolerances), np.isclose(a, b, **tolerances)
        )

    for_all(backend, body)


def test_add_assign(backend):
    def body(data):
        shapes, first, second = broadcastable(data), data.draw(DTYPES), data.draw(DTYPES)
        assume(np.can_cast(dt.promote(first, second), first, "same_kind"))
        a = data.draw(strided(shapes.result_shape, first))
        b = data.draw(strided(shapes.input_shapes[0], second))
        wanted = a.copy()
        wanted += b
        assert_same(lab.add_assign(a, b, backend=backend), wanted)

    for_all(backend, body)


def test_reduce(backend):
    def body(data):
        shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, **SIDES))
        op, dtype = data.draw(st.sampled_from(OPERATIONS)), data.draw(DTYPES)
        x = data.draw(strided(shape, dtype, extremes=op not in ("sum", "prod", "mean", "var")))
        axis = data.draw(st.none() | arrays.valid_tuple_axes(len(shape)))
        assume(x.size or op not in ("min", "max", "argmin", "argmax"))
        check_reduction(x, op, backend, axis=axis, keepdims=data.draw(st.booleans()))

    for_all(backend, body)
