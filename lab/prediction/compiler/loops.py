"""What the compiler does with a loop that stays rolled: its counters, and what a round costs."""

from dataclasses import replace

from lab.base import dtypes as dt
from lab.prediction.compiler import costs
from lab.prediction.compiler.code import Cost, FlatKernel, Node, RolledLoop, is_inside, split
from lab.sim.ir.opcodes import Op


def keep_in_registers(code: FlatKernel, loop: RolledLoop) -> None:
    """If a loop reaches only fixed places of one array, it loads and stores each just once.

    The state of a random generator is the usual case. Two arrays might overlap, which forbids it.
    """
    ordered = ("barrier", "fence", "intrinsic")
    nodes = [n for n in code.nodes(loop) if (n.is_global and not n.is_free) or n.kind in ordered]
    if not all(_is_plain_access(n) and not is_inside(n.args[0], loop) for n in nodes):
        return
    stores = {node.args[0]: node for node in nodes if node.kind == "store"}
    is_sure = all(node.region.number <= loop.first + 1 for node in stores.values())
    if not stores or not is_sure or len({split(node.args[0])[0] for node in nodes}) > 1:
        return
    before = code.regions[loop.first - 1]
    for address, store in stores.items():
        load = replace(store, kind="load", args=(address,), region=before, after=None)
        before.nodes += [load, replace(load, kind="store", args=(address, load))]
    for node in nodes:
        node.is_free, node.place = True, node.place and replace(node.place, nbytes=0)


def _is_plain_access(node: Node) -> bool:
    is_single = node.place is not None and node.place.count == 1
    return is_single and not node.is_background and node.kind != "atomic"


def find_counters(code: FlatKernel, loop: RolledLoop) -> None:
    def moves_with(counter: Node, node: Node, sometimes: bool = False) -> bool:
        if (
            sometimes
            and node.kind == "merge"
            and node.region.loop is loop
            and node not in loop.carried
        ):
            return all(moves_with(counter, arg, True) for arg in node.args)
        if sometimes and node.op is Op.SELECT:
            return all(moves_with(counter, arg, True) for arg in node.args[1:])
        if node is counter or node.op not in (Op.ADD, Op.SUBTRACT, Op.CONVERT):
            return node is counter
        moving = [arg for arg in node.args if is_inside(arg, loop)]
        is_subtracted = node.op is Op.SUBTRACT and moving != [node.args[0]]
        return len(moving) == 1 and not is_subtracted and moves_with(counter, moving[0], sometimes)

    numbers = {node: then for node, (_, then) in loop.carried.items() if node.dtype != dt.BOOL}
    loop.counters = [node for node, then in numbers.items() if moves_with(node, then)]
    creeping = [node for node, then in numbers.items() if moves_with(node, then, True)]
    for region in code.regions[loop.first : loop.last + 1]:
        for edge in region.edges:
            test = edge.condition
            if not test or test.op is not Op.COMPARE or edge.target.number <= loop.last:
                continue
            for side, limit in (test.args, test.args[::-1]):
                if is_inside(limit, loop) or test.detail in ("eq", "ne"):
                    continue
                if region.number == loop.first and any(moves_with(n, side) for n in loop.counters):
                    loop.bound = side, limit
                elif any(moves_with(node, side, True) for node in creeping):
                    loop.creeping = creeping


def price(code: FlatKernel, loop: RolledLoop, users: dict[Node, list[Node]]) -> None:
    if loop.is_range and loop.bound and (counter := loop.bound[0]) in loop.carried:
        test, step = code.regions[loop.first].edges[0].condition, loop.carried[counter][1]
        assert test is not None
        item = [user for user in users[counter] if user not in (test, step)]
        test.cost = costs.RANGE_ROUND
        step.cost = costs.RANGE_ITEM if item else Cost()
        if item and all(node.op is Op.CONVERT and node.dtype == dt.INT32 for node in item):
            test.cost, step.cost = costs.NARROW_RANGE_ROUND, Cost()
        for node in item:
            if node.op is Op.MULTIPLY and not all(is_inside(arg, loop) for arg in node.args):
                node.cost = Cost()  # the item moves on by addition
                step.cost = step.cost if node.args[1].is_constant else costs.STEPPED_ITEM
    size = sum(sum(node.cost) for node in code.nodes(loop))
    is_innermost = all(region.loop is loop for region in code.regions[loop.first : loop.last + 1])
    if loop.bound and loop.may_unroll and is_innermost and not loop.is_open_ended:
        loop.unroll = next((factor for most, factor in costs.PARTIAL_UNROLLING if size <= most), 1)
