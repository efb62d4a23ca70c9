"""Facts about a typed kernel that a launch needs before it starts."""

from collections.abc import Iterator

from lab.base import dtypes as dt
from lab.sim.ir import flow, graph, types
from lab.sim.ir.graph import Function
from lab.sim.ir.opcodes import Category, Op, Operation, Scope
from lab.sim.ir.sites import Remark, Site

_LOADS = (Op.LOAD, Op.LOAD_VECTOR)
_OWN_TO_A_THREAD = ("threadIdx", "laneid", "grid")
_WIDENED = Remark(
    "widened-to-float64",
    "This arithmetic is silently widened to float64, since it mixes in a Python float (such as an "
    "accumulator that starts as `0.0`) or an integer. Most GPUs are far slower in float64.",
    "Write `float32(0)`, `float32(0.1)` and so on, or `float64(...)` if it is meant.",
)


def describe(kernel: Function) -> graph.Program:
    instructions = flow.operations_in(kernel.blocks)
    functions = [kernel, *flow.called_from(kernel.blocks)]
    loops = dict(pair for function in functions for pair in flow.loop_bodies(function.blocks))
    gathers = frozenset(_gathers(kernel, frozenset(), frozenset(), set()))
    looped = {i.site for body in loops.values() for i in flow.instructions_of(body)}

    def having(op: Op) -> list[graph.Instruction]:
        return [instruction for instruction in instructions if instruction.op is op]

    return graph.Program(
        kernel,
        written=tuple(_may_write(kernel, name) for name in kernel.parameters),
        outer_arrays=tuple(i.callee.attribute.data for i in having(Op.CONSTANT_ARRAY)),
        declarations={i.callee.attribute: i.site for i in having(Op.DECLARE)},
        ops=frozenset(i.callee.op for i in instructions),
        operations=len(instructions),
        barriers=frozenset(i.callee.scope for i in having(Op.BARRIER)),
        instructions=frozenset(i.callee.attribute for i in having(Op.INSTRUCTION)),
        polls=any(loop.open_ended and loop.polls for loop in loops),
        listening_atomics=frozenset(site for f in functions for site in _listening_atomics(f)),
        gathers=gathers,
        has_uneven_loops=bool(gathers & looped),
        remarks=tuple(kernel.remarks),
        cluster=_cluster_size(kernel, having(Op.CLUSTER_DIMS)),
        needs_clusters=next((i.site for i in instructions if _needs_clusters(i.callee)), None),
    )


def _cluster_size(kernel: Function, declarations: list[graph.Instruction]) -> int:
    sizes = [declaration.callee.attribute for declaration in declarations]
    for declaration, size in zip(declarations, sizes, strict=True):
        site = declaration.site
        if site.function != kernel.site.function:
            raise site.refuse("cluster_dims counts only in the kernel itself; move it there")
        if size != sizes[0]:
            raise site.refuse(f"a kernel has one size of cluster, not both {sizes[0]} and {size}")
    return sizes[0] if sizes else 1


def _needs_clusters(operation: Operation) -> bool:
    op, detail = operation.op, operation.attribute
    return (
        op is Op.REMOTE
        or (op is Op.CLUSTER_DIMS and detail > 1)
        or (op is Op.REGISTER and detail[0] == "rank")
        or (op is Op.BARRIER and detail is Scope.CLUSTER)
        or (op is Op.INSTRUCTION and detail.role == "arrival")
    )


def _may_write(function: Function, parameter: str, callers: tuple[object, ...] = ()) -> bool:
    """Whether the function can write through a parameter. If not, it cannot race there."""
    if (function, parameter) in callers:
        return False
    views = flow.derived_from(
        [parameter], function.blocks, lambda i: types.refers_to_memory(i.callee.result)
    )
    for instruction in flow.instructions_of(function.blocks):
        callee, names = instruction.callee, instruction.arguments
        if isinstance(callee, Function):
            inner = _parameters_given(instruction, views)
            if any(_may_write(callee, p, (*callers, (function, parameter))) for p in inner):
                return True
        elif callee.writes and names[0] in views:
            return True
    return False


def _parameters_given(call: graph.Instruction, names: set[str]) -> frozenset[str]:
    pairs = zip(call.callee.parameters, call.arguments, strict=True)
    return frozenset(parameter for parameter, name in pairs if name in names)


def _listening_atomics(function: Function) -> Iterator[Site]:
    """The atomics whose old value is used. Only those can tell a thread that it may go ahead."""
    instructions = [i for i in flow.instructions_of(function.blocks) if i.op is not Op.ASSIGNED]
    used = {name for block in function.blocks for name in block.read_at_end()}
    used.update(name for instruction in instructions for name in instruction.arguments)
    return (i.site for i in instructions if i.op is Op.ATOMIC and i.target in used)


def _gathers(
    function: Function, own: frozenset[str], loaded: frozenset[str], seen: set[object]
) -> Iterator[Site]:
    """`own` parameters differ between lanes, and `loaded` ones also come from data."""
    seen.add((function, own, loaded))
    instructions = list(flow.instructions_of(function.blocks))
    registers = [i for i in instructions if i.op is Op.REGISTER]
    seeds = [i.target for i in registers if i.callee.attribute[0] in _OWN_TO_A_THREAD]
    differing = flow.derived_from([*own, *seeds], function.blocks)
    seeds = [
        i.target for i in instructions if i.op in (*_LOADS, Op.ATOMIC) and i.target in differing
    ]
    from_data = flow.derived_from([*loaded, *seeds], function.blocks)
    for instruction in instructions:
        callee = instruction.callee
        if isinstance(callee, Function):
            inner = [_parameters_given(instruction, names) for names in (differing, from_data)]
            if (callee, *inner) not in seen:
                yield from _gathers(callee, inner[0], inner[1], seen)
        elif callee.op.category is Category.MEMORY and callee.operands:
            array_and_indices = instruction.arguments[: 1 + getattr(callee.operands[0], "ndim", 0)]
            if from_data.intersection(array_and_indices):
                yield instruction.site


def silent_widenings(blocks: list[graph.Block]) -> list[tuple[Site, Remark]]:
    """Where arithmetic moves to float64 though no operand was loaded as or cast to float64."""
    instructions = list(filter(_gives_float64, flow.instructions_of(blocks)))
    conversions = [i for i in instructions if i.op is Op.CONVERT]
    seeds = [i.target for i in instructions if i.op in _LOADS or i.callee.from_cast]
    seeds += [i.target for i in conversions if i.callee.attribute == "cast"]
    meant = flow.derived_from(seeds, blocks, _gives_float64)
    widened = {i.target for i in conversions if i.callee.operands[0].dtype in dt.FLOATS}
    return [
        (i.site, _WIDENED)
        for i in instructions
        if i.callee.flops and not i.site.is_builtin
        if widened.intersection(i.arguments) and meant.isdisjoint(i.arguments)
    ]


def _gives_float64(instruction: graph.Instruction) -> bool:
    result = instruction.callee.result
    return bool(instruction.op) and isinstance(result, types.Number) and result.dtype == dt.FLOAT64
