"""The last steps of compiling: dead code, widths, merged loads, and costs."""

from collections import defaultdict
from itertools import pairwise

from lab.prediction.compiler import costs, loops
from lab.prediction.compiler.code import (
    ACCESSES,
    Cost,
    FlatKernel,
    Node,
    split,
)
from lab.sim.ir.opcodes import Op

# The low half of their result needs only the low halves of their operands.
_MODULAR = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE, Op.AND, Op.OR, Op.XOR, Op.NOT)
_NARROWING = (*_MODULAR, Op.SHIFT_LEFT, Op.SELECT)
_LOGIC = (Op.AND, Op.OR, Op.XOR, Op.NOT)
_DIVISIONS = (Op.FLOOR_DIVIDE, Op.MODULO)


def finish(code: FlatKernel, fastmath: bool) -> None:
    _drop_dead(code)
    for loop in code.loops:
        loops.keep_in_registers(code, loop)
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in code.nodes():
        for arg in node.args:
            users[arg].append(node)
    _find_varying(code, users)
    _find_wide(code)
    _merge_accesses(code)
    divided, fused = set(), set[Node]()
    for node in code.nodes():
        own = users[node]
        if node.detail == "offset" and own and all(_is_address_of(node, user) for user in own):
            node.is_free = True
        if node.place and node.place.space == "constant" and node.args[0].is_constant:
            node.is_free, node.place.nbytes = True, 0  # an instruction takes it as an operand
        node.cost = costs.cost_of(node, fastmath)
        if node.kind == "address" and node.is_wide and node.args[0].kind == "address":
            # Numba adds up a flat index before it scales it, so a row that is shared, or found
            # before the loop, saves less.
            row = node.args[0]
            is_shared = len(users[row]) > 1 and node.args[2].is_constant
            if is_shared or row.region.loop is not node.region.loop:
                node.cost = costs.plus(node.cost, costs.FLAT_INDEX)
        if node.op is Op.ADD and node.cost.integer and not node.is_wide:
            products = [a for a in node.args if a.op is Op.MULTIPLY and a.region is node.region]
            node.cost = Cost() if any(len(users[a]) == 1 for a in products) else node.cost
        if node.op in _LOGIC and node.dtype.kind in "iu":
            _fuse_logic(node, users, fused)
        if node.op in _DIVISIONS and node.dtype.kind in "iu":
            if node.args in divided:  # a quotient and its remainder come together
                node.cost = Cost(multiply=min(sum(node.cost), 6))
            divided.add(node.args)
    for loop in code.loops:
        loops.find_counters(code, loop)
        loops.price(code, loop, users)
    _predicate(code)


def _fuse_logic(node: Node, users: dict[Node, list[Node]], fused: set[Node]) -> None:
    """One instruction does a rotation, or two bitwise operations."""
    own = [arg for arg in node.args if len(users[arg]) == 1 and arg.region is node.region]
    if {arg.op for arg in own} == {Op.SHIFT_LEFT, Op.SHIFT_RIGHT} and len(own) == 2:
        inner = own if own[0].args[0] is own[1].args[0] else []
    else:
        inner = [arg for arg in own if arg.op in _LOGIC and arg not in fused][:1]
    for arg in inner:
        arg.cost = Cost()
        fused.add(node)


def _is_address_of(node: Node, user: Node) -> bool:
    return user.kind in ACCESSES and user.args[0] is node


def _has_effect(node: Node) -> bool:
    if node.kind == "intrinsic":
        return node.detail.spec.role != "arithmetic"
    if node.kind == "load":
        return node.is_background
    return node.kind in ("store", "atomic", "barrier", "fence", "exchange")


def _drop_dead(code: FlatKernel) -> None:
    live = code.needed_for([*filter(_has_effect, code.nodes()), *code.conditions()])
    for region in code.regions:
        region.nodes = [node for node in region.nodes if node in live]
        for edge in region.edges:
            edge.moves = [move for move in edge.moves if move[0] in live]
    for loop in code.loops:
        loop.carried = {node: values for node, values in loop.carried.items() if node in live}


def _find_varying(code: FlatKernel, users: dict[Node, list[Node]]) -> None:
    pending = [node for node in code.nodes() if node.varies]
    for node in pending:
        for user in users[node]:
            if not user.varies:
                user.varies = True
                pending.append(user)


def _find_wide(code: FlatKernel) -> None:
    """Numba's integers have 64 bits, but the compiler drops a half that nothing needs."""

    def is_choosy(node: Node) -> bool:
        if node.kind == "arithmetic":
            is_narrowed = node.op is Op.CONVERT and node.dtype.kind in "iu"
            return is_narrowed or node.op in _NARROWING
        return node.kind in ("address", "merge", "wrap")

    pending: list[Node] = []
    for node in code.nodes():
        if node.place and node.place.space != "global":
            pending += node.args[1:] if node.dtype is not None and node.dtype.itemsize > 4 else ()
        elif node.kind != "intrinsic" and not is_choosy(node):
            pending += node.args
    for node in pending:
        is_long = node.dtype is not None and node.dtype.kind in "iu" and node.dtype.itemsize == 8
        if is_long and not node.is_wide and not (node.low >= -(2**31) and node.high < 2**32):
            node.is_wide = node.kind != "constant"
            pending += node.args if is_choosy(node) else ()


def _merge_accesses(code: FlatKernel) -> None:
    """Neighbouring loads of shared memory become one, if their alignment can be proved.

    So do the stores that clear a local array.
    """
    for region in code.regions:
        runs: dict[object, dict[int, Node]] = defaultdict(dict)
        for node in region.nodes:
            if not node.place:
                continue
            (base, offset), access = split(node.args[0]), (node.kind, node.place.space)
            if access == ("load", "shared"):
                runs[base, node.after, node.place.nbytes][offset] = node
            elif access == ("store", "local") and all(arg.is_constant for arg in node.args):
                runs[node.place.nbytes][offset] = node
        for run in runs.values():
            base = split(next(iter(run.values())).args[0])[0]
            for width in (16, 8, 4):
                if base is None or 1 << base.zeros >= width:
                    _merge_run(run, width)


def _merge_run(run: dict[int, Node], width: int) -> None:
    for offset, node in list(run.items()):
        size = node.place.nbytes if node.place else 0
        if offset % width or not 0 < size < width:
            continue
        parts = [run.get(start) for start in range(offset, offset + width, size)]
        places = [part.place for part in parts if part and part.place and part.place.nbytes == size]
        if len(places) == len(parts) or (len(parts) == 4 and len(places) == 3):
            for place in places:
                place.nbytes = 0
            places[0].nbytes = width


def _predicate(code: FlatKernel) -> None:
    """The compiler jumps over no short stretch of code, but switches lanes off for it."""
    held = 0  # predicates of loads that are under way
    for region, target in pairwise(code.regions):
        held *= not any(node.kind == "barrier" for node in region.nodes)
        loop, size = region.loop, sum(sum(node.cost) for node in target.nodes)
        is_skipped = target.dominators ^ region.dominators == 1 << target.number and any(
            edge.condition and edge.target is target for edge in region.edges
        )
        is_test = loop and loop.bound and region.number == loop.first
        is_plain = not any(node.kind in ("barrier", "exchange") for node in target.nodes)
        stays = all(
            edge.target.loop is loop and edge.target.number > target.number for edge in target.edges
        )
        if is_skipped and is_plain and stays and target.loop is loop and not is_test:
            held += any(node.kind == "load" and node.is_global for node in target.nodes)
            fits = size <= costs.MOST_PREDICATED and held <= costs.PREDICATES
            target.is_predicated = fits or size <= costs.ALWAYS_PREDICATED
