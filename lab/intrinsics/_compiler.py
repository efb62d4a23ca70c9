"""Teaches numba-cuda an intrinsic, through its extension API."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from lab._numba import HAS_NUMBA_CUDA
from lab.base.dtypes import DType

I32, I64 = ir.IntType(32), ir.IntType(64)


class CallSite:
    """One call of an intrinsic that is being compiled, with helpers to emit its code."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.context, self.builder = context, builder
        self.result, self.types, self.values = signature.return_type, signature.args, list(values)

    def asm(
        self,
        text: str,
        constraints: str,
        values: Sequence[Any],
        result: Any = None,
        pure: bool = False,
    ) -> Any:
        kind = ir.FunctionType(result or ir.VoidType(), [value.type for value in values])
        return self.builder.call(
            ir.InlineAsm(kind, text, constraints, side_effect=not pure), values
        )

    def items(self, position: int) -> list[Any]:
        """The members of a tuple argument."""
        count = len(self.types[position])
        return [self.builder.extract_value(self.values[position], n) for n in range(count)]

    def pack(self, values: Sequence[Any]) -> Any:
        return self.context.make_tuple(self.builder, self.result, values)

    def cast(self, position: int, dtype: DType) -> Any:
        return self.context.cast(
            self.builder, self.values[position], self.types[position], numba_type(dtype)
        )

    def array(self, position: int) -> Any:
        return self.context.make_array(self.types[position])(
            self.context, self.builder, self.values[position]
        )

    def pointer(self, position: int) -> Any:
        """The address of `array[index]`, given as two arguments. Negative indices do not wrap."""
        from numba.cuda import cgutils, types

        kind, value = self.types[position + 1], self.values[position + 1]
        is_tuple = isinstance(kind, types.BaseTuple)
        parts = zip(kind, self.items(position + 1), strict=True) if is_tuple else [(kind, value)]
        indices = [self.context.cast(self.builder, v, t, types.intp) for t, v in parts]
        array_type = self.types[position]
        return cgutils.get_item_pointer(
            self.context, self.builder, array_type, self.array(position), indices
        )


def numba_type(dtype: DType) -> Any:
    from numba.cuda.np.numpy_support import from_dtype

    return from_dtype(dtype)


def annotate(function: ir.Function, name: str, value: Any) -> None:
    """Set one of a kernel's properties for NVVM."""
    function.module.add_named_metadata("nvvm.annotations", [function, name, value])


def register(
    function: Any, result_type: Callable[..., Any], emit: Callable[[CallSite], Any]
) -> None:
    """`result_type(numba's types module, *argument types)` returns None to refuse the call."""
    if not HAS_NUMBA_CUDA:
        return
    from numba.cuda import cudadecl, cudaimpl, types
    from numba.cuda.typing.templates import AbstractTemplate, signature

    def generic(self: Any, arguments: Any, keywords: Any) -> Any:
        result = None if keywords else result_type(types, *arguments)
        return None if result is None else signature(result, *arguments)

    def lower(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        value = emit(CallSite(context, builder, typed, values))
        return context.get_dummy_value() if typed.return_type == types.none else value

    members = {"key": staticmethod(function), "generic": generic, "prefer_literal": True}
    template = type(function.__name__, (AbstractTemplate,), members)
    cudadecl.registry.register_global(function, types.Function(template))
    cudaimpl.registry.lower(function, types.VarArg(types.Any))(lower)
