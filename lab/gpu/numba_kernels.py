"""Other people's kernels. Numba builds and loads them, so every option of `cuda.jit` holds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab._numba import cuda
from lab.base.mistakes import compiling
from lab.gpu import compiler, driver


class NumbaKernel:
    def __init__(self, kernel: Any, kinds: tuple[Any, ...]) -> None:
        dispatcher = kernel if hasattr(kernel, "py_func") else cuda.jit(kernel)
        if dispatcher.extensions:
            raise TypeError("a kernel with extensions= needs Numba's own launch")
        with compiling():
            self._built = dispatcher.compile(compiler.parameter_types(dispatcher, kinds))
        self._built.bind()
        self._loaded = self._built.library.get_cufunc()
        self.function = driver.call("cuKernelGetFunction", self._loaded.handle)
        self.is_cooperative: bool = self._built.cooperative

    def converted(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """With each number in the type that the kernel declares for it."""
        return tuple(map(_converted, arguments, self._built.argument_types))

    def launch(self, queue: Callable[[], None]) -> None:
        """With `debug=True`, wait for it, and raise what its first thread to fail raised."""
        if not self._built.debug:
            return queue()
        self._take("errcode")  # Numba's own launch leaves its last error there
        queue()
        if not (code := self._take("errcode")):
            return None
        kind, arguments, place = self._built.call_helper.get_exception(code)
        arguments = arguments or ()
        thread, block = ([self._take(name + axis) for axis in "zyx"] for name in ("tid", "ctaid"))
        where = "In function {!r}, file {}, line {}, ".format(*place) if place else ""
        message = ": ".join([f"{where}tid={thread} ctaid={block}", *map(str, arguments[:1])])
        raise kind(message, *arguments[1:])

    def _take(self, name: str) -> int:
        """Read and clear one of the variables in which a kernel reports."""
        symbol = f"{self._loaded.name}__{name}__".encode()
        address, size = driver.call("cuLibraryGetGlobal", self._loaded.module.handle, symbol)
        value = driver.download(int(address), size).view(np.int32)[0]
        driver.fill(int(address), size, 0)
        return int(value)


def _converted(value: Any, declared: Any) -> Any:
    if isinstance(declared, cuda.types.BaseTuple):
        return tuple(map(_converted, value, declared))
    if not isinstance(declared, cuda.types.Number | cuda.types.Boolean):
        return value
    number = np.asarray(value)
    if isinstance(declared, cuda.types.Integer) and number.dtype.kind not in "biu":
        raise TypeError(f"the signature declares {declared}, but was given {value!r}")
    with np.errstate(over="ignore"):
        converted = number.astype(declared.name.removeprefix("__nv_"))
    return (converted.real, converted.imag) if converted.dtype.kind == "c" else converted
