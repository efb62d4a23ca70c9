"""The graph behind `checks.ordering`, and the search that says what a node knows.

A node knows all that its two parents know, and the accesses of some lanes of one warp up to a time.
It also records the latest barriers of that warp and of its block. Node 0 knows nothing.
"""

from typing import Any

from lab.sim.native.atomics import in_turn
from lab.sim.native.cache import native

TIME_BITS = 30
TIME_MASK = (1 << TIME_BITS) - 1
COLUMNS = 11
# BORN is when the node was made. BRIDGE marks a `fence_async`. NEXT links the releases at one
# element that reach only their own block.
FIRST, SECOND, WARP, LANES, TIME, WARP_TIME, BLOCK_TIME, BORN, BRIDGE, NEXT, CARRIES = range(
    COLUMNS
)
# Which accesses a node CARRIES, each kind with those after it. LOADS includes the work of TMA.
ALL, LOADS, MBARRIERS = range(3)
# The last search is kept, since most questions in a row are about one node.
STATE_SIZE = 7
USED, SEARCH, SOURCE, HORIZON, HEAD, TAIL, WEAKEST = range(STATE_SIZE)


@native
def knows(
    graph: Any, source: int, actor: int, time: int, kind: int, block_bits: int, blocks: int
) -> bool:
    """Whether the node `source >> 1` knows of an access, by way of nodes that carry its `kind`.

    If `source` is even, only what lies behind a bridge counts. `clock` has an entry for each of the
    grid's `blocks`, a spare one, and then one for each actor.
    """
    nodes, marks, queue, clock, state = graph
    kind = min(kind, state[WEAKEST])  # so most kernels have only one kind of search
    question = 4 * source + kind
    if state[SOURCE] != question or time < state[HORIZON]:
        # A node made before an access cannot know of it, so the first search leaves those out.
        state[HORIZON] = time if state[SOURCE] != question else 0
        state[SEARCH] += 1
        state[SOURCE], queue[0], state[HEAD], state[TAIL] = question, source, 0, 1
    search = state[SEARCH]
    tag = search << TIME_BITS  # later searches win, so the clock is never cleared
    while max(clock[blocks + 1 + actor], clock[min(actor >> block_bits, blocks)]) < tag + time:
        if state[HEAD] == state[TAIL]:
            return False
        entry = queue[state[HEAD]]
        state[HEAD] += 1
        node = nodes[entry >> 1]
        if node[CARRIES] > kind:
            continue
        counts = entry & 1 | node[BRIDGE]
        if counts and node[BLOCK_TIME]:
            block = node[WARP] >> block_bits - 5
            clock[block] = max(clock[block], tag + node[BLOCK_TIME])
        if counts and (node[LANES] or node[WARP_TIME]):
            for lane in range(32):
                key = blocks + 1 + 32 * node[WARP] + lane
                seen = max(node[TIME] * (node[LANES] >> lane & 1), node[WARP_TIME])
                if seen:
                    clock[key] = max(clock[key], tag + seen)
        for parent in (node[FIRST], node[SECOND]):
            entry = 2 * parent + counts
            if parent and marks[entry] != search and nodes[parent, BORN] >= state[HORIZON]:
                marks[entry], queue[state[TAIL]] = search, entry
                state[TAIL] += 1
    return True


@native
def knows_each(graph: Any, nodes: Any, actors: Any, times: Any, setting: Any, answers: Any) -> None:
    kind, block_bits, blocks = setting
    for n in range(len(nodes)):
        answers[n] = knows(graph, 2 * nodes[n] + 1, actors[n], times[n], kind, block_bits, blocks)


@native
def _add(nodes: Any, state: Any, first: int, second: int, actor: int, time: int, now: int) -> int:
    node = nodes[state[USED]]
    node[:] = 0
    node[FIRST], node[SECOND], node[WARP], node[BORN] = first, second, actor >> 5, now
    node[LANES], node[TIME] = (time > 0) << (actor & 31), time
    state[USED] += 1
    return state[USED] - 1


@native
def pool_knowledge(
    nodes: Any, state: Any, into: Any, teams: Any, carried: Any, actors: Any, times: Any, now: int
) -> None:
    """`into[team]` comes to know each member's `carried` node, and its accesses up to its time."""
    first_new = state[USED]
    for n in range(len(actors)):
        last, actor, time = into[teams[n]], actors[n], times[n]
        node = nodes[last]
        has_carried = not carried[n] or carried[n] in (last, node[FIRST], node[SECOND])
        if not time and (has_carried or not last):
            into[teams[n]] = last or carried[n]
        elif has_carried and last >= first_new and node[WARP] == actor >> 5 and node[TIME] == time:
            node[LANES] |= 1 << (actor & 31)
        else:
            into[teams[n]] = _add(nodes, state, last, carried[n], actor, time, now)


@native
def hand_off(nodes: Any, state: Any, released: Any, atomics: Any, threads: Any, event: Any) -> None:
    """Each atomic in its turn acquires what was released at its element, and then releases.

    `released[cell]` is (the releases to single blocks, the releases to all).
    """
    cells, actors, changed = atomics
    known, fenced, fence_times = threads
    listens, turns, first_thread, block_bits, now = event
    before, after = (0, 0, 0), 0  # neighbours mostly know the same, and so share a node
    for step in range(len(cells)):
        n = in_turn(step, len(cells), turns)
        cell, actor, slot = cells[n], actors[n], actors[n] - first_thread
        near, far = released[cell, 0], released[cell, 1]
        while near and nodes[near, WARP] >> block_bits - 5 != actor >> block_bits:
            near = nodes[near, NEXT]
        if listens and (near or far):
            if (known[slot] + 0, near + 0, far + 0) != before:
                before, after = (known[slot] + 0, near + 0, far + 0), known[slot]
                for chain in (near, far):
                    if chain and nodes[after, SECOND] != chain:
                        after = _add(nodes, state, after, chain, actor, 0, now)
            known[slot] = after
        for reach in range(2):
            if changed[n] and fenced[reach, slot]:
                chain, time = far if reach else near, fence_times[reach, slot]
                node = _add(nodes, state, chain, fenced[reach, slot], actor, time, now)
                nodes[node, NEXT], released[cell, reach] = released[cell, reach], node
