"""`vectorize(target="cuda")`. Numba's own code does the rest, with the stand-ins for arrays."""

from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.arguments import on_host
from lab.dropin import forms
from lab.dropin.findings import warn


def compile_core(vectorizer: Any, signature: Any) -> tuple[Any, Any]:
    """The scalar function, and the type of its result, which a signature may leave out."""
    core = cuda.jit(signature, device=True, inline="always")(vectorizer.pyfunc)
    return core, signature.return_type or forms.compile_(core, signature).signature.return_type


def taking_tensors(call: Any) -> Any:
    def method(ufunc: Any, *args: Any, **options: Any) -> Any:
        return call(ufunc, *on_host(args), **{name: on_host(x) for name, x in options.items()})

    return method


def with_a_warning(broadcast: Any) -> Any:
    """Numba repeats the wrong elements of an operand that has fewer axes than the result."""

    def method(mechanism: Any, arrays: list[Any]) -> Any:
        whole = np.broadcast_shapes(*(shapes := [array.shape for array in arrays]))
        for shape in shapes:
            if len(shape) < len(whole) and max(shape, default=1) > 1:
                warn(
                    f"On a GPU, and so here, Numba's ufuncs broadcast {shape} to {whole} wrongly. "
                    f"Reshape that operand to {(1,) * (len(whole) - len(shape)) + shape}."
                )
        return broadcast(mechanism, arrays)

    return method
