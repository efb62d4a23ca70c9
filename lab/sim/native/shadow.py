"""The loop behind `checks.shadow`: each cell's accesses that a new one may race with.

An access is a stamp, `actor << TIME_BITS | time`. A list of them, newest first, is 0 if it is
empty, a lone stamp, or minus the number of a (stamp, rest) row of the pool. Rows never change, so
lists can share them. A cell has four lists: its loads, its atomics, the stores of the value that it
holds, and the stores of the value before.
"""

from typing import Any

from lab.sim.native.atomics import in_turn
from lab.sim.native.cache import native
from lab.sim.native.ordering import LOADS, TIME_BITS, TIME_MASK, knows

LISTS = 4
LOAD, STORE, ATOMIC, EARLIER_STORE = range(LISTS)
RACE, SAME_VALUE, NO_BRIDGE = range(3)
# See `_remember`.
UNLIMITED = 62


@native
def _next(pool: Any, link: int) -> tuple[int, int]:
    return (pool[-link, 0], pool[-link, 1]) if link < 0 else (link, 0)


@native
def _has_met(stamp: int, me: Any) -> bool:
    """The part of the order that needs no graph: a thread's own accesses, and whole barriers."""
    thread, warp_time, block_time, grid_time, block_bits, threads = me
    actor, time = stamp >> TIME_BITS, stamp & TIME_MASK
    apart = actor ^ thread
    latest = grid_time if apart >> block_bits else block_time if apart >> 5 else warp_time
    return actor < threads and (not apart or time <= latest)


@native
def _unordered(
    pool: Any, link: int, floor: int, me: Any, graph: Any, source: int, kind: int
) -> int:
    """The race predicate. Returns an access after `floor` that did not happen before me, or 0.

    With an even `source`, I am asynchronous work that sees ordinary stores only across a bridge.
    `kind` is what a node must carry to order the list's ordinary accesses.
    """
    block_bits, threads = me[4], me[5]
    while link:
        stamp, link = _next(pool, link)
        actor, time = stamp >> TIME_BITS, stamp & TIME_MASK
        if time <= floor:
            break
        is_tma = actor >= 2 * threads
        direct, own_kind = source & 1 | is_tma, max(kind, LOADS * is_tma)
        if not (direct and _has_met(stamp, me)) and not (
            source > 1
            and knows(
                graph, source | direct, actor, time, own_kind, block_bits, threads >> block_bits
            )
        ):
            return stamp
    return 0


@native
def _remember(pool: Any, link: int, stamp: int, me: Any, apart: int) -> int:
    """The list with one more access, and without those that can no longer matter.

    In this kernel, only a block or grid barrier orders two threads that differ above their low
    `apart` bits. Whatever comes after two such accesses has passed that barrier, so the two stand
    for all others that it covers.
    """
    first, rest = _next(pool, link)
    while first and _has_met(first, me):
        link = rest
        first, rest = _next(pool, link)
    if not first:
        return stamp
    second, block_bits = _next(pool, rest)[0], me[4]
    between, from_me = (first ^ second) >> TIME_BITS, (first ^ stamp) >> TIME_BITS
    if (
        second
        and between >> apart
        and not _has_met(second, me)
        and (between >> block_bits or not from_me >> block_bits)
    ):
        return link
    link = first if from_me >> apart else link
    used = pool[0, 0]  # the first row holds the count of the others
    if not used or pool[used, 0] != stamp or pool[used, 1] != link:
        used = pool[0, 0] = used + 1
        pool[used, 0], pool[used, 1] = stamp, link
    return -used


@native
def _lane_of(threads: Any, thread: int) -> int:
    low, high = 0, len(threads) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if threads[middle] < thread else (low, middle)
    return low


@native
def _note(conflicts: Any, found: int, lane: int, stamp: int, verdict: int) -> int:
    is_repeat = found and conflicts[found - 1, 0] == lane and conflicts[found - 1, 1] == stamp
    if is_repeat and verdict != SAME_VALUE:
        found -= 1  # a wide access may be harmless in one cell, and not in the next
    elif is_repeat or found == len(conflicts):
        return found
    conflicts[found, 0], conflicts[found, 1], conflicts[found, 2] = lane, stamp, verdict
    return found + 1


@native
def record(
    heads: Any,
    pool: Any,
    positions: Any,
    threads: Any,
    actors: Any,
    values: Any,
    memory: Any,
    warp_times: Any,
    block_times: Any,
    known: Any,
    graph: Any,
    conflicts: Any,
    event: Any,
    setting: Any,
) -> int:
    """Judge an access and remember it. Returns the count of (lane, earlier stamp, verdict) rows.

    `values` has the bytes that each lane stores, if they are known, and `memory` the buffer's.
    """
    kind, now, unit, size, cell_bits, lists, turns, listens, direct, ends_with_block = event[:10]
    writes, settled = event[10:]  # what a node must carry to order a write
    first_thread, block_bits, all_threads, apart, grid_time, barriers_end_all = setting
    found = 0
    for step in range(len(positions)):
        lane = in_turn(step, len(positions), turns)
        slot, stamp = threads[lane] - first_thread, actors[lane] << TIME_BITS | now
        block_time = max(block_times[slot >> block_bits], grid_time)
        warp_time = max(warp_times[slot >> 5], block_time)
        me = (threads[lane], warp_time, block_time, grid_time, block_bits, all_threads)
        source = 2 * known[slot] + 1 if len(known) else 1
        for_stores = source - 1 + direct
        expired = max((block_time if ends_with_block else grid_time) * barriers_end_all, settled)
        address = positions[lane] * unit
        for cell in range(address >> cell_bits, address + size >> cell_bits):
            stores = heads[STORE, cell] if lists >> STORE & 1 else 0
            latest = _next(pool, stores)[0]
            # What came before the latest store was judged by it, and is before me if that is.
            floor = max(expired, latest & TIME_MASK)
            other = (
                _unordered(pool, stores, expired, me, graph, for_stores, writes) if stores else 0
            )
            same = kind == STORE and len(values) > 0 and 0 < latest < all_threads << TIME_BITS
            if same:
                mine, at_once = (cell << cell_bits) - address, latest & TIME_MASK == now
                theirs = _lane_of(threads, latest >> TIME_BITS) if at_once else 0
                start = theirs * size + (cell << cell_bits) - positions[theirs] * unit
                for byte in range(1 << cell_bits):
                    held = values[start + byte] if at_once else memory[(cell << cell_bits) + byte]
                    same &= values[lane * size + mine + byte] == held
            if kind == STORE and not (same and other):
                if stores and not same:
                    heads[EARLIER_STORE, cell] = stores
                heads[STORE, cell] = stamp
            elif kind == STORE:
                # Harmless in itself, but then the other store vouches for nothing before it.
                heads[STORE, cell] = _remember(pool, stores, stamp, me, apart)
                found = _note(conflicts, found, lane, other, SAME_VALUE)
                earlier = heads[EARLIER_STORE, cell]
                floor = max(expired, _next(pool, earlier)[0] & TIME_MASK)
                other = _unordered(pool, earlier, expired, me, graph, source, writes)
            if other:
                is_ordered = not direct and not _unordered(
                    pool, other, 0, me, graph, source, writes
                )
                found = _note(conflicts, found, lane, other, NO_BRIDGE if is_ordered else RACE)
            if kind != LOAD and lists >> LOAD & 1:
                other = _unordered(
                    pool, heads[LOAD, cell], floor, me, graph, source, max(writes, LOADS)
                )
                found = _note(conflicts, found, lane, other, RACE) if other else found
            if kind != ATOMIC and lists >> ATOMIC & 1:
                other = _unordered(pool, heads[ATOMIC, cell], floor, me, graph, for_stores, writes)
                if other:
                    is_ordered = not direct and not _unordered(
                        pool, other, 0, me, graph, source, writes
                    )
                    found = _note(conflicts, found, lane, other, NO_BRIDGE if is_ordered else RACE)
            if listens:  # a thread that uses an atomic's result comes after the earlier ones
                heads[ATOMIC, cell] = stamp
            elif kind != STORE:
                heads[kind, cell] = _remember(pool, heads[kind, cell], stamp, me, apart)
    return found


@native
def sweep(heads: Any, pool: Any, fresh: Any, seen: Any) -> int:
    """Copy the lists into `fresh`, with each actor's latest access only. Returns the rows used.

    If `fresh` is empty, they are only counted. `seen` is a small hash table of (list, actor).
    """
    used = 0
    seen[:] = -1
    for number in range(len(heads)):
        link, first = heads[number], used + 1
        if link >= 0:
            continue
        while link:
            stamp, link = _next(pool, link)
            actor = stamp >> TIME_BITS
            entry = seen[actor % len(seen)]
            if entry[0] != number or entry[1] != actor:
                entry[0], entry[1], used = number, actor, used + 1
                if len(fresh):
                    fresh[used, 0], fresh[used, 1] = stamp, -used - 1
        if len(fresh):
            heads[number], fresh[used, 1] = -first, 0
    return used


@native
def footprint(threads: Any, offsets: Any, step: int, team_bits: int) -> tuple[int, int, bool]:
    """The least and greatest offset, and whether they rise by `step` or more within each team."""
    low = high = offsets[0]
    rises = True
    for n in range(1, len(offsets)):
        low, high = min(low, offsets[n]), max(high, offsets[n])
        rises &= (offsets[n] >= offsets[n - 1] + step) | (
            (threads[n] ^ threads[n - 1]) >> team_bits != 0
        )
    return low, high, rises
