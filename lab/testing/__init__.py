"""Tools for testing kernels, ours and yours. `lab.testing.plugin` brings them to pytest."""

from lab.accuracy import expect_exactly, expect_matmul, expect_reduction
from lab.testing.assertions import assert_within_bound
from lab.testing.groups import ALL, ALL_BUT_BOOL, BOOLEAN, FLOATING, INTEGRAL, SIGNED_INTEGRAL
from lab.testing.targets import StrictSimulator, available_backends, unmet_gate

__all__ = [
    "ALL",
    "ALL_BUT_BOOL",
    "BOOLEAN",
    "FLOATING",
    "INTEGRAL",
    "SIGNED_INTEGRAL",
    "StrictSimulator",
    "assert_within_bound",
    "available_backends",
    "expect_exactly",
    "expect_matmul",
    "expect_reduction",
    "unmet_gate",
]
