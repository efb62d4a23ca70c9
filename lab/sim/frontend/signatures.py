"""Declared signatures, such as `@cuda.jit("void(float32[:], int32)")`."""

from functools import lru_cache
from typing import Any

import numba

from lab._numba import declared_signatures
from lab.sim.errors import Refusal
from lab.sim.ir import types
from lab.sim.ir.numba_types import TYPES, from_numba
from lab.sim.ir.types import Array, Conversion, Number, Record, Tuple, Type


def apply_signature(
    function: Any, arguments: tuple[Type, ...], is_kernel: bool
) -> tuple[tuple[Type, ...], Type | None]:
    """The parameter types that the function runs with, and its result type if one is declared."""
    declared = [read(signature) for signature in declared_signatures(function)]
    if not declared:
        return arguments, None
    rated = []
    for parameters, result in declared:
        if len(parameters) == len(arguments):
            costs = [_cost(*pair) for pair in zip(arguments, parameters, strict=True)]
            if None not in costs:
                rated.append(([costs.count(c) for c in reversed(Conversion)], parameters, result))
    if not rated:
        if not is_kernel and hasattr(function, "forall"):
            return arguments, None  # Numba refuses the call; here it runs, and gets a hint
        choices = " or ".join(str(Tuple(parameters)) for parameters, _ in declared)
        given = f"but was given {Tuple(arguments)}"
        raise Refusal(f"No matching definition: the signature declares {choices}, {given}")
    _, parameters, result = min(rated, key=lambda entry: entry[0])
    return parameters, result


def why_not_declared(function: Any, arguments: tuple[Type, ...]) -> str | None:
    """Unlike `apply_signature`, this minds layouts."""
    choices = [Tuple(read(each)[0]) for each in declared_signatures(function)]
    given = Tuple(arguments)
    if not choices or any(_cost(given, choice, strict=True) is not None for choice in choices):
        return None
    detail = " in another layout" if any(_cost(given, c) is not None for c in choices) else ""
    return f"passing {given}{detail} where {' or '.join(map(str, choices))} is declared"


@lru_cache(maxsize=256)
def read(signature: Any) -> tuple[tuple[Type, ...], Type | None]:
    """A signature's parameter types, and its result type if it has one."""
    if isinstance(signature, str):
        names = vars(numba.types) | vars(TYPES)
        signature = eval(signature, {}, names)  # Numba evaluates these strings too
    if not isinstance(signature, tuple) and not hasattr(signature, "return_type"):
        raise Refusal(f"{signature} is not a signature such as `void(float32[:])`")
    if isinstance(signature, tuple):
        return tuple(map(from_numba, signature)), None
    result = signature.return_type
    return tuple(map(from_numba, signature.args)), None if result is None else from_numba(result)


def _cost(given: Type, declared: Type, strict: bool = False) -> Conversion | None:
    match types.inside(given), declared:
        case Array(layout=have), Array(layout=want) if strict and want not in (have, "A"):
            return None
        case Number(source), Number(target):
            return types.conversion(source, target)
        case (Array(a, _, frozen), Array(b, _, readonly)) | (
            Record(a, frozen),
            Record(b, readonly),
        ):
            same = a == b and (readonly or not frozen)
            same_rank = getattr(types.inside(given), "ndim", 0) == getattr(declared, "ndim", 0)
            return Conversion.EXACT if same and same_rank else None
        case Tuple(sources), Tuple(targets) if len(sources) == len(targets):
            costs = [_cost(*pair, strict) for pair in zip(sources, targets, strict=True)]
            known = [cost for cost in costs if cost is not None]
            return max(known, default=Conversion.EXACT) if len(known) == len(costs) else None
    return Conversion.EXACT if given == declared else None
