"""Which products and sums the compilers fuse. Each form has a kernel of its own."""

import math

import numpy as np
from numba import cuda, float32


def difference(a, b, c, d):
    return a * b - c, d


def reversed_difference(a, b, c, d):
    return c - a * b, d


def product_second(a, b, c, d):
    return c + a * b, d


def two_products(a, b, c, d):
    return a * b + c * d, d


def two_products_subtracted(a, b, c, d):
    return a * b - c * d, d


def two_products_named_in_reverse(a, b, c, d):
    second = c * d
    first = a * b
    return first + second, d


def three_products(a, b, c, d):
    return a * b + c * d + a * d, d


def products_after_a_term(a, b, c, d):
    return a + b * c + d * a, d


def negated_product(a, b, c, d):
    return -(a * b) + c, d


def negated_product_subtracted(a, b, c, d):
    return -(a * b) - c, d


def product_also_stored(a, b, c, d):
    p = a * b
    return p + c, p


def product_also_stored_subtracted(a, b, c, d):
    p = a * b
    return p - c, p


def product_in_two_sums(a, b, c, d):
    p = a * b
    return p + c, p + d


def product_in_sum_and_difference(a, b, c, d):
    p = a * b
    return c + p, c - p


def product_written_twice(a, b, c, d):
    return a * b + c, b * a * d


def product_in_sum_and_product(a, b, c, d):
    p = a * b
    return p + c, p * d


def product_added_to_itself(a, b, c, d):
    p = a * b
    return p + p + c, d


def one_of_two_products_reused(a, b, c, d):
    p = a * b
    return p + c * d, p


def other_of_two_products_reused(a, b, c, d):
    p = c * d
    return a * b + p, p


def one_of_two_products_reused_subtracted(a, b, c, d):
    p = a * b
    return p - c * d, p


def squares(a, b, c, d):
    return a**2 + b**2, c**2 - d


def cube(a, b, c, d):
    return a**3 + b, d


def horner(a, b, c, d):
    return ((a * d + b) * d + c) * d + a, d


def interpolation(a, b, c, d):
    return a + (b - a) * c, d


def sum_in_a_branch(a, b, c, d):
    p = a * b
    if d > 0:
        c = p + c
    return c, d


def product_in_a_branch(a, b, c, d):
    p = a * b if d > 0 else a
    return p + c, d


def sum_after_a_branch(a, b, c, d):
    p = a * b
    if d > 0:
        d = math.sqrt(d)
    return p + c, d


def product_before_a_loop(a, b, c, d):
    p = a * b
    for _ in range(cuda.blockDim.x // 8):
        c = c + p
    return c, d


def unchanging_product_in_a_loop(a, b, c, d):
    for _ in range(cuda.blockDim.x // 8):
        c = c + a * b
    return c, d


def changing_product_in_a_loop(a, b, c, d):
    for _ in range(cuda.blockDim.x // 8):
        c = c - a * c
    return c, d


def constant_factor(a, b, c, d):
    return a * float32(0.3) + c, b * 0.3 + d


def division_then_sum(a, b, c, d):
    return a / b + c, d / float32(3) + c


def complex_product(a, b, c, d):
    z = complex(a, b) * complex(c, d)
    return z.real, z.imag


def complex_square_plus(a, b, c, d):
    z = complex(a, b)
    z = z * z + complex(c, d)
    return z.real, z.imag


def complex_quotient(a, b, c, d):
    z = complex(a, b) / complex(c, d)
    return z.real, z.imag


def _case(form, dtype):
    def build():
        compute = cuda.jit(device=True)(form)

        @cuda.jit
        def kernel(x, out):
            i = cuda.grid(1)
            out[0, i], out[1, i] = compute(x[0, i], x[1, i], x[2, i], x[3, i])

        x = np.random.RandomState(1).uniform(-1, 1, (4, 64)).astype(dtype)
        return kernel, 1, 64, 0, (x, np.zeros((2, 64)))

    return build


_FORMS = [
    form
    for name, form in list(globals().items())
    if getattr(form, "__module__", "") == __name__ and name[0] != "_"
]
for _form in _FORMS:
    for _dtype in ("float32", "float64"):
        globals()[f"case_ok_{_form.__name__}_{_dtype}"] = _case(_form, _dtype)
for _form in (product_second, difference, two_products, product_also_stored):
    globals()[f"case_ok_{_form.__name__}_float16"] = _case(_form, "float16")
