"""Arrays: declaring them, asking about them, and looking at them in other ways."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from lab.base.hardware import MAX_CONSTANT
from lab.base.views import dense_strides
from lab.sim.ir.opcodes import Op, Operation, OuterArray
from lab.sim.lowering.table import runs
from lab.sim.runtime import clusters
from lab.sim.runtime.addresses import check_alignment, locate
from lab.sim.runtime.device_array import DeviceArray
from lab.sim.runtime.group import Group
from lab.sim.runtime.memory import ArrayRef, Buffer, Origin, is_aligned


def outer_array(outer: OuterArray) -> ArrayRef:
    data = outer.data
    if isinstance(data, DeviceArray):
        return data.origin(outer.name).ref()
    buffer = Buffer("constant", data.reshape(-1).view(np.uint8))
    return Origin(outer.name, buffer, data.dtype, 0, data.shape, data.strides).ref()


@runs(Op.DECLARE)
def declare(operation: Operation, group: Group) -> ArrayRef:
    name = group.site.name or f"a {operation.attribute.space} array"
    return group.wave.declared(operation.attribute, name, len(group.frames)).ref()


@runs(Op.REMOTE)
def remote(operation: Operation, group: Group, ref: ArrayRef, ranks: Any) -> ArrayRef:
    if ref.origin.buffer.space != "shared":
        raise group.where().refuse(f"remote_shared needs `{ref.origin.name}` in shared memory")
    return clusters.remote(group, ref, ranks)


@runs(Op.CHECK_CONSTANT_SIZE)
def check_constant_size(operation: Operation, group: Group, ref: ArrayRef) -> None:
    if (size := ref.origin.buffer.size) > MAX_CONSTANT:
        raise group.where().refuse(
            f"{size:,} bytes do not fit in the {MAX_CONSTANT:,} of constant memory"
        )


runs(Op.SHAPE)(lambda operation, group, ref: np.int64(ref.shape[operation.attribute]))
runs(Op.STRIDE)(lambda operation, group, ref: np.int64(ref.strides[operation.attribute]))


@runs(Op.TRANSPOSE)
def transpose(operation: Operation, group: Group, ref: ArrayRef) -> ArrayRef:
    shape, strides = (
        tuple(of[axis] for axis in operation.attribute) for of in (ref.shape, ref.strides)
    )
    return replace(ref, shape=shape, strides=strides)


@runs(Op.FIELD)
def field(operation: Operation, group: Group, ref: ArrayRef) -> ArrayRef:
    name, part = operation.attribute, operation.dtype
    if ref.dtype.fields is None:
        return replace(ref, dtype=part, offset=ref.offset + part.itemsize * (name == "imag"))
    dtype, offset = ref.dtype.fields[name][:2]
    strides, offset = ref.strides + dense_strides(dtype.shape, part.itemsize), ref.offset + offset
    aligned = is_aligned(part, offset, *strides)
    return ArrayRef(
        ref.origin, part, offset, ref.shape + dtype.shape, strides, aligned, ref.overrun
    )


@runs(Op.SUBSCRIPT)
def subscript(operation: Operation, group: Group, ref: ArrayRef, *values: Any) -> ArrayRef:
    operands = iter(zip(values, operation.operands[1:], strict=True))
    axes = iter(enumerate(zip(ref.shape, ref.strides, strict=True)))
    picked, computed, shape, strides, moved = [], [], [], [], 0
    for kind in operation.attribute:
        axis, (extent, stride) = (0, (1, 0)) if kind == "new" else next(axes)
        if kind == "index":
            index, type_ = next(operands)
            picked.append((axis, index))
            computed.append(getattr(type_, "literal", None) is None)
            continue
        if kind == "slice":
            start, extent, step = _clip_slice(extent, *(next(operands)[0] for _ in range(3)))
            moved, stride = moved + start * stride, stride * step
        shape.append(extent)
        strides.append(stride)
    offset, overrun = locate(group, ref, picked, computed)
    offset = offset if type(moved) is int and not moved else offset + moved
    return ArrayRef(ref.origin, ref.dtype, offset, (*shape,), (*strides,), ref.aligned, overrun)


def _plain(value: Any) -> Any:
    """Layouts hold Python ints where all threads agree, since those are fastest."""
    return value if np.ndim(value) else int(value)


def _clip_slice(extent: Any, start: Any, stop: Any, step: Any) -> tuple[Any, Any, Any]:
    """Python's `slice.indices` for every thread: the first index, the length and the step."""
    step = 1 if step is None else np.where(step == 0, 1, step)
    backward = np.asarray(step < 0)
    low, high = -1 * backward, extent - backward

    def clip(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return np.minimum(np.maximum(np.where(bound < 0, bound + extent, bound), low), high)

    first = clip(start, np.where(backward, high, low))
    last = clip(stop, np.where(backward, low, high))
    return _plain(first), _plain(np.maximum(-((first - last) // step), 0)), _plain(step)


@runs(Op.RESHAPE)
def reshape(operation: Operation, group: Group, ref: ArrayRef, *extents: Any) -> ArrayRef:
    dense = dense_strides(ref.shape, ref.dtype.itemsize)
    for extent, stride, wanted in zip(ref.shape, ref.strides, dense, strict=True):
        if np.any(group.within(np.asarray((extent > 1) & (stride != wanted)))):
            raise group.where().refuse("only a contiguous array can be reshaped without a copy")
    size, known = prod(ref.shape), abs(prod(extents))
    shape = tuple(_plain(np.where(n < 0, size // np.maximum(known, 1), n)) for n in extents)
    if np.any(group.within(np.asarray(prod(shape) != size))):
        raise group.where().refuse("a reshaped array must keep its number of elements")
    return replace(ref, shape=shape, strides=dense_strides(shape, ref.dtype.itemsize))


@runs(Op.REINTERPRET)
def reinterpret(operation: Operation, group: Group, ref: ArrayRef) -> ArrayRef:
    new, shape, strides = operation.dtype, ref.shape, ref.strides
    old_size, new_size = ref.dtype.itemsize, new.itemsize
    if old_size != new_size:
        if not shape or np.any(strides[-1] != old_size):
            raise group.where().refuse("to change the item size, the last axis must be contiguous")
        shape = (*shape[:-1], shape[-1] * old_size // new_size)
        strides = (*strides[:-1], new_size)
    aligned = is_aligned(new, ref.offset, *strides)
    result = replace(ref, dtype=new, shape=shape, strides=strides, aligned=aligned)
    if new_size > old_size and not new.names:
        check_alignment(group, result, ref.offset, new.alignment)
    return result
