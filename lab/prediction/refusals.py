"""The kernels whose time a sample cannot tell."""

from lab.base.hardware import sm_name
from lab.prediction.compiler.code import FlatKernel, Node, RolledLoop, is_inside
from lab.prediction.errors import PredictionError
from lab.prediction.gpus import GpuProfile
from lab.sim.ir import flow
from lab.sim.ir.graph import Program
from lab.sim.ir.opcodes import Op, Scope

_MEASURE = "Measure it with `lab.time_on_gpu`."


def check_program(program: Program, gpu: GpuProfile) -> None:
    for instruction in flow.operations_in(program.kernel.blocks):
        detail = instruction.callee.attribute
        if instruction.op is Op.BARRIER and detail is Scope.GRID:
            raise PredictionError(
                "The time cannot be predicted, because blocks wait for each other at this grid "
                f"barrier. {_MEASURE}\n  {instruction.site}"
            )
        if instruction.op is Op.INSTRUCTION and (objection := detail.objection(gpu.cc)):
            raise instruction.site.refuse(f"{objection}, and {gpu.name} is {sm_name(gpu.cc)}")


def check_loops(code: FlatKernel) -> None:
    for loop in code.loops:
        if loop.is_open_ended and (cause := _waits(code, loop)):
            raise PredictionError(
                f"The time cannot be predicted, because this loop {cause}. How long it runs "
                f"depends on the order in which the GPU serves them. {_MEASURE}\n  {loop.site}"
            )


def _waits(code: FlatKernel, loop: RolledLoop) -> str | None:
    """A loop waits if it ends by looking at one place again and again, which others must change."""
    regions = code.regions[loop.first : loop.last + 1]
    is_left = any(edge.target.number > loop.last for region in regions for edge in region.edges)
    tests = [
        edge.condition
        for region in regions
        for edge in region.edges
        if edge.condition and (edge.target.number > loop.last or not is_left)
    ]
    deciding = code.needed_for(tests)
    inside = list(code.nodes(loop))
    if loop.bound and len(tests) == 1:
        return None
    # What is carried through shared memory decides too, as when one thread asks for its block.
    if any(n.place and n.place.space == "shared" and is_inside(n, loop) for n in deciding):
        stores = [n for n in inside if n.kind == "store" and n.place and n.place.space == "shared"]
        deciding |= code.needed_for(stores)
    for node in inside:
        if node.kind == "atomic" and node in deciding and not is_inside(node.args[0], loop):
            if node.detail in ("add", "sub", "inc", "dec") and not _is_zero(node.args[-1]):
                return "takes its work from a counter that other threads advance too"
            # Trying again with the value just seen is no wait: it succeeds unless another did.
            if node.detail != "cas" or node.args[1].is_constant:
                return "is a spin lock, or waits for a flag that other threads or blocks set"
    loads = [n for n in deciding if n.kind == "load" and not is_inside(n.args[0], loop)]
    is_idle = not any(n.kind in ("store", "atomic", "barrier", "exchange") for n in inside)
    carried = [n for n in loop.carried if n in deciding and loop.carried[n][1] not in loads]
    if loads and is_idle and not carried:
        return "waits for a value that other threads or blocks must write"
    return None


def _is_zero(node: Node) -> bool:
    return node.is_constant and node.value == 0
