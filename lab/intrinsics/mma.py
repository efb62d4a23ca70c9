"""Tensor cores for one warp: `mma.sync`, and `ldmatrix` to feed it.

A warp computes d = a @ b + c for a 16 x k matrix a and a k x 8 matrix b. Each lane holds a few
elements of each, at places given by its group (lane // 4) and its member number (lane % 4).
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lab.base import dtypes as dt
from lab.base.dtypes import DType
from lab.base.hardware import Capability
from lab.intrinsics.instruction import Machine, Operand, Registers, instruction

_LANE = np.arange(32)[:, None]
GROUP, MEMBER = _LANE // 4, _LANE % 4


def a_places(count: int, packed: int) -> tuple[Any, Any]:
    """The (row, k) of each lane's elements of a, with `packed` of them in a register."""
    register, half = np.divmod(np.arange(count), packed)
    return GROUP + 8 * (register % 2), packed * (MEMBER + 4 * (register // 2)) + half


def b_places(count: int, packed: int) -> tuple[Any, Any]:
    """The (k, column) of each lane's elements of b."""
    register, half = np.divmod(np.arange(count), packed)
    return packed * (MEMBER + 4 * register) + half, GROUP


def c_places(count: int = 4) -> tuple[Any, Any]:
    """The (row, column) of each lane's elements of c and d. Every four cover eight more columns."""
    n = np.arange(count)
    return GROUP + 8 * (n // 2 % 2), 8 * (n // 4) + 2 * MEMBER + n % 2


def accumulate(products: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Tensor cores add float32 toward zero. They also cut each term short, which this does not."""
    exact = products + totals
    near = exact.astype(totals.dtype)
    away = (abs(near) > abs(exact)) & np.isfinite(near)
    return np.where(away, np.nextafter(near, totals.dtype.type(0)), near)


def _elements(registers: np.ndarray, dtype: DType) -> np.ndarray:
    if dtype == dt.FLOAT32:  # TF32 ignores the low 13 bits
        registers = registers.view(np.uint32) & np.uint32(0xFFFFE000)
    elements = registers.view(dtype).astype(float)
    return elements.reshape(-1, 32, elements.shape[1])


def _mma(name: str, text: str, dtype: DType, k: int, cc: Capability) -> Callable[..., Any]:
    packed = max(4 // dtype.itemsize, 1)
    register = dt.UINT32 if packed == 2 else dtype
    total = Registers(dt.register_type(dtype), 4)
    a_operand, b_operand = (
        Registers(register, k // 2 // packed),
        Registers(register, k // 4 // packed),
    )

    def meaning(machine: Machine, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        a_lanes, b_lanes = _elements(a, dtype), _elements(b, dtype)
        left, right = np.empty((len(a_lanes), 16, k)), np.empty((len(b_lanes), k, 8))
        left[:, *a_places(k // 2, packed)] = a_lanes
        right[:, *b_places(k // 4, packed)] = b_lanes
        return accumulate((left @ right)[:, *c_places()].reshape(c.shape), c)

    numbers = iter(range(99))
    lists = (
        ",".join(f"${next(numbers)}" for _ in range(part.length))
        for part in (total, a_operand, b_operand, total)
    )
    ptx = f"mma.sync.aligned.m16n8k{k}.row.col.{text} {', '.join(f'{{{part}}}' for part in lists)};"
    if dtype == dt.FLOAT32:  # its operands are declared as plain bits
        moves = "".join(f"mov.b32 t{n}, ${n}; " for n in range(4, 10))
        ptx = "{.reg .b32 t<10>; " + moves + re.sub(r"\$([4-9])\b", r"t\1", ptx) + "}"
    meaning.__name__ = meaning.__qualname__ = name
    meaning.__doc__ = (
        f"`d = {name}(a, b, c)`: 16 x {k} by {k} x 8. The tuples hold {a_operand.length}, "
        f"{b_operand.length} and 4 registers."
    )
    define = instruction(
        ptx,
        a_operand,
        b_operand,
        total,
        result=total,
        cc=cc,
        team=32,
        flops=8 * k,
        role="arithmetic",
    )
    return define(meaning)


mma_float16_k8 = _mma("mma_float16_k8", "f32.f16.f16.f32", dt.FLOAT16, 8, (7, 5))
mma_float16 = _mma("mma_float16", "f32.f16.f16.f32", dt.FLOAT16, 16, (8, 0))
mma_bfloat16 = _mma("mma_bfloat16", "f32.bf16.bf16.f32", dt.BFLOAT16, 16, (8, 0))
mma_tf32 = _mma("mma_tf32", "f32.tf32.tf32.f32", dt.FLOAT32, 8, (8, 0))
mma_float64 = _mma("mma_float64", "f64.f64.f64.f64", dt.FLOAT64, 8, (9, 0))


def _ldmatrix(variant: str) -> Any:
    ptx = f"ldmatrix.sync.aligned.m8n8.x4{variant}.shared.b16 {{$0,$1,$2,$3}}, [$4];"
    return instruction(
        ptx, Operand.SHARED, result=Registers(dt.UINT32, 4), cc=(7, 5), team=32, role="load"
    )


def _deal(matrices: np.ndarray) -> np.ndarray:
    """From [warp, matrix, row, column]: a lane gets two neighbours in its group's row of each."""
    pairs = np.ascontiguousarray(matrices).view(np.uint32)
    return pairs.transpose(0, 2, 3, 1).reshape(-1, 4)


@_ldmatrix("")
def load_matrices(machine: Machine, row: Any) -> np.ndarray:
    """`load_matrices(shared, index)`: four 8 x 8 matrices of 16-bit elements, as four registers.

    Lane l names the start of row l % 8 of matrix l // 8.
    """
    return _deal(machine.load(row, 16).view(np.uint16).reshape(-1, 4, 8, 8))


@_ldmatrix(".trans")
def load_matrices_transposed(machine: Machine, row: Any) -> np.ndarray:
    """`load_matrices_transposed(shared, index)`: as `load_matrices`, transposing each matrix."""
    return _deal(machine.load(row, 16).view(np.uint16).reshape(-1, 4, 8, 8).swapaxes(2, 3))


@instruction(
    "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [$0], {$1,$2,$3,$4};",
    Operand.SHARED,
    Registers(dt.UINT32, 4),
    cc=(9, 0),
    team=32,
    role="store",
)
def store_matrices_transposed(machine: Machine, row: Any, registers: np.ndarray) -> None:
    """`store_matrices_transposed(shared, index, registers)`: undoes `load_matrices_transposed`."""
    pairs = np.ascontiguousarray(registers.reshape(-1, 8, 4, 4).transpose(0, 3, 1, 2))
    rows = np.ascontiguousarray(pairs.view(np.uint16).swapaxes(2, 3))
    machine.store(row, rows.view(np.uint8).reshape(-1, 16))
