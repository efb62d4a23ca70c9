"""Runs a few blocks in step, and some rounds of their long loops, to see what the whole grid does.

Only what decides a branch or an address is computed. Every round that is run has a weight: the
number of rounds that it stands for.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lab.base.hardware import WARP_SIZE, round_up
from lab.prediction import exchanges, rounds
from lab.prediction.compiler.code import (
    ACCESSES,
    ALLOCATION_BITS,
    RANK_BITS,
    FlatKernel,
    Node,
    RolledLoop,
    split,
)
from lab.prediction.errors import PredictionError
from lab.prediction.grid import Blocks
from lab.prediction.memory import OFFSET_MASK, Allocation, Arguments

# Work is counted in operations on a few thousand threads, so that it is the same on any computer.
_PLANNED_WORK = 12_000
_MOST_WORK = 400_000
_THREADS_IN_A_UNIT = 4096
_PLANNED_SECTORS = 400_000  # of the accesses that are kept, which bounds the memory
_MOST_SECTORS = 800_000
_LEAST_SECTORS = 8  # that a warp's request counts as
_LEAST_FOLLOWED = 64  # rounds of a loop without a count, before any is skipped

Progress: TypeAlias = Callable[[float], None] | None


class Observation(NamedTuple):
    """One access by the sampled threads. `addresses` is -1 for those that do not take part."""

    time: int
    weight: float
    addresses: np.ndarray


@dataclass
class Sample:
    blocks: Blocks
    visits: np.ndarray  # how often each warp runs each region: [region, block, warp]
    allocations: dict[int, Allocation]
    requests: dict[Node, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    stand_ins: dict[Node, Node] = field(default_factory=dict)  # for each access, the one watched
    receivers: dict[Node, float] = field(default_factory=dict)  # the blocks that get each box
    work: float = 0


def take(
    code: FlatKernel, arguments: Arguments, blocks: Blocks, progress: Progress, watches: bool = True
) -> Sample:
    run = _Run(code, arguments, blocks, progress, watches)
    with np.errstate(all="ignore"):
        run.regions(0, len(code.regions) - 1, None, 1.0, 1.0)
    return run.sample


class _Run:
    def __init__(
        self,
        code: FlatKernel,
        arguments: Arguments,
        blocks: Blocks,
        progress: Progress,
        watches: bool,
    ) -> None:
        self.progress = progress or (lambda fraction: None)
        self.progress(0.0)
        self.code, self.arguments, self.blocks = code, arguments, blocks
        self.shape = len(blocks.numbers), round_up(blocks.threads, WARP_SIZE)
        self.size = prod(self.shape)
        self.unit = max(self.size / _THREADS_IN_A_UNIT, 1)
        visits = np.zeros((len(code.regions), self.shape[0], self.shape[1] // WARP_SIZE))
        self.sample = Sample(blocks, visits, {})
        self.copies: dict[int, np.ndarray] = {}  # where each thread's copy of an allocation starts
        self._allocate()
        self.time = self.requested = 0
        self.planned = float(_PLANNED_WORK), float(_PLANNED_SECTORS)

        self.watched = _watched(code, self.sample.stand_ins) if watches else set()
        self.needed = _needed(code, self.watched)
        self.steps = [
            [
                n
                for n in region.nodes
                if n.kind != "merge" and (n in self.needed or n in self.watched)
            ]
            for region in code.regions
        ]
        self.values: dict[Node, Any] = {n: n.value for n in self.needed if n.is_constant}
        self.last_uses = _last_uses(code, self.steps, self.needed)
        self.exact = {loop for loop in code.loops if _must_be_exact(code, loop, self.needed)}
        self.pending: dict[int, np.ndarray] = {}  # the threads that are due at each region
        self.pending[0] = np.broadcast_to(np.arange(self.shape[1]) < blocks.threads, self.shape)

    def _allocate(self) -> None:
        allocations = self.sample.allocations
        allocations |= {n: a.unchanged() for n, a in self.arguments.allocations.items()}
        for number, data in self.code.outer_arrays.items():
            allocations[number] = Allocation("a constant array", data.nbytes, data)
        for number, (space, nbytes) in self.code.declared.items():
            each = round_up(nbytes or self.blocks.shared_bytes, 16)
            copies = np.arange(self.shape[0])[:, None]
            if space == "local":
                copies = np.arange(self.size).reshape(self.shape)
            allocations[number] = Allocation(f"{space} memory", each * copies.size)
            self.copies[number] = copies * each

    def regions(
        self, first: int, last: int, loop: RolledLoop | None, weight: float, watch: float
    ) -> None:
        """`weight` counts instructions, and `watch` the accesses that are kept. Negative: none."""
        number = first
        while number <= last:
            inner = self.code.regions[number].loop
            if inner is not loop and inner is not None:
                if number in self.pending:
                    self._loop(inner, weight, watch)
                number = inner.last
            elif number in self.pending:
                self._region(number, self.pending.pop(number), weight, watch)
            number += 1

    def _region(self, number: int, mask: np.ndarray, weight: float, watch: float) -> None:
        values, steps, is_everyone = self.values, self.steps[number], bool(mask.all())
        warps = True if is_everyone else mask.reshape(self.shape[0], -1, WARP_SIZE).any(axis=2)
        self.sample.visits[number] += weight * warps
        self.sample.work += (len(steps) + 4) * self.unit
        for node in steps:
            if node in self.watched and watch >= 0:
                self._watch(node, mask, watch)
            if node.run:
                values[node] = node.run(*[values[arg] for arg in node.args])
            elif node in self.needed:
                value = self._evaluate(node, mask)
                values[node] = value if is_everyone else _within(mask, value, values.get(node))
            for finished in self.last_uses.get(node, ()):
                del values[finished]
        taken = []
        for edge in self.code.regions[number].edges:
            going = mask
            if edge.condition:
                condition = values[edge.condition]
                going = mask & (condition if edge.when else ~condition)
            if going.any():
                moves = [(to, values[source]) for to, source in edge.moves if to in self.needed]
                taken.append((edge.target.number, going, moves))
        for target, going, moves in taken:
            others, is_everyone = self.pending.get(target), bool(going.all())
            self.pending[target] = going if others is None else others | going
            self.sample.work += len(moves) * self.unit
            for to, value in moves:
                values[to] = value if is_everyone else _within(going, value, values.get(to))

    def _evaluate(self, node: Node, mask: np.ndarray) -> Any:
        if node.kind == "argument":
            return self.arguments.numbers[node.detail]
        if node.kind == "register":
            return self.blocks.register(*node.detail).astype(node.dtype)[()]
        if node.kind == "intrinsic":
            return None  # what tensor cores compute is taken as zero
        args = [self.values[arg] for arg in node.args]
        if node.kind == "item":
            return np.zeros((), node.dtype)[()] if args[0] is None else args[0][node.detail]
        self.sample.work += 8 * self.unit
        args = [np.broadcast_to(arg, self.shape) for arg in args]
        if node.kind not in ACCESSES:
            return exchanges.result(node, mask, args)
        assert node.place is not None
        homes, offsets, size = (
            args[0] >> ALLOCATION_BITS,
            args[0] & OFFSET_MASK,
            node.dtype.itemsize,
        )
        if node.place.is_remote:
            offsets = self._in_cluster(offsets, homes)
        results = [np.zeros(self.shape, node.dtype) for _ in range(node.place.count)]
        reached = homes[mask]
        is_one = reached.min() == reached.max()
        for home in reached[:1] if is_one else np.unique(reached):
            if not (allocation := self.sample.allocations.get(int(home))):
                continue
            lanes = mask if is_one else mask & (homes == home)
            at, given = (
                (offsets + self.copies.get(int(home), 0))[lanes],
                [a[lanes] for a in args[1:]],
            )
            for part, result in enumerate(results):
                if node.kind == "store":
                    allocation.write(at + part * size, given[part])
                elif node.kind == "load":
                    result[lanes] = allocation.read(at + part * size, node.dtype)
                else:
                    result[lanes] = exchanges.atomic(node.detail, allocation, at, given)
        return results[0] if len(results) == 1 else tuple(results)

    def _in_cluster(self, offsets: np.ndarray, homes: np.ndarray) -> np.ndarray:
        """From a block's own copy of shared memory, the way to that of the rank in the offset."""
        named, inside = np.divmod(offsets, 1 << RANK_BITS)
        steps = np.where(named > 0, named - 1 - self.blocks.register("rank", 0), 0)
        for home in self.copies:
            each = self.sample.allocations[home].nbytes // self.shape[0]
            inside = inside + (homes == home) * steps * each
        return inside

    def _watch(self, node: Node, mask: np.ndarray, weight: float) -> None:
        is_full = self.requested > _MOST_SECTORS
        if is_full and self.sample.requests[node]:
            return
        addresses = np.where(mask, self.values[node.args[0]], -1)
        if node.detail == "box":
            operands = [np.broadcast_to(self.values[arg], self.shape) for arg in node.args]
            addresses = exchanges.box_rows(mask, *operands[:-1])
            self.sample.receivers[node] = float(np.bitwise_count(operands[-1][mask]).mean())
        elif is_full:  # one warp stands for its block
            lanes = (mask.argmax(axis=1)[:, None] & -WARP_SIZE) + np.arange(WARP_SIZE)
            addresses = np.take_along_axis(addresses, lanes, axis=1)
        self.time += 1
        sectors = np.count_nonzero(np.diff(addresses >> 5)) if node.is_global else 0
        self.requested += max(int(sectors), addresses.size // WARP_SIZE * _LEAST_SECTORS)
        self.sample.requests[node].append(Observation(self.time, weight, addresses))

    def _loop(self, loop: RolledLoop, weight: float, watch: float) -> None:
        values, planned = self.values, self.planned
        counters = [counter for counter in loop.counters if counter in self.needed]
        is_outer = any(other.outer is loop for other in self.code.loops)
        # A loop around others leaves most of its allowance to them.
        self.planned = (planned[0] / 6, planned[1] / 6) if is_outer else planned
        started = self.sample.work, self.requested

        def one_round(own: float, watched: float) -> bool:
            seen = -1 if watch < 0 or watched < 0 else watch * watched
            self.regions(loop.first, loop.last, loop, weight * own, seen)
            self.progress(self.sample.work / (self.sample.work + _PLANNED_WORK))
            if self.sample.work > _MOST_WORK:
                raise _endless(loop)
            return loop.first in self.pending

        def skip(counters: list[Node], steps: list[Any], leap: Any) -> None:
            for counter, step in zip(counters, steps, strict=True):
                moved = values[counter] + np.asarray(step * leap).astype(counter.dtype)
                values[counter] = _within(self.pending[loop.first], moved, values[counter])

        creeping = [counter for counter in loop.creeping if counter in self.needed]
        first = {counter: values[counter] for counter in (*counters, *creeping)}
        if one_round(1, 1):
            steps = [values[counter] - first[counter] for counter in counters]
            spent = self.sample.work - started[0], self.requested - started[1]
            affordable = int(min(p / max(s, 1) for p, s in zip(planned, spent, strict=True)))
            if can_break := not _ends_only_by_count(self.code, loop):
                affordable = max(affordable, int(4 * planned[0] / spent[0]))
            counts, done, breaks = self._counts(loop, counters, steps), 1, None
            if loop in self.exact:
                plan = rounds.uncounted(1)
            elif counts is None and creeping:
                counters, plan = creeping, rounds.uncounted(1, max(affordable, _LEAST_FOLLOWED))
            elif counts is None:
                plan = rounds.uncounted(1)
            else:
                plan = rounds.counted(counts[self.pending[loop.first]], affordable, can_break)
                breaks = rounds.Breaks(counts) if can_break else None
            for number, own, watched in plan:
                if number > done:
                    if counters is creeping:  # they go on at the pace that they have had so far
                        steps = [(values[c] - first[c].astype(float)) / done for c in counters]
                    skip(counters, steps, breaks.leaps(done, number) if breaks else number - done)
                done, before = number + 1, self.pending[loop.first]
                if not one_round(own, watched):
                    break
                if breaks:
                    breaks.note(number, before, self.pending[loop.first])
            else:
                raise _endless(loop)
        self.planned = planned

    def _counts(
        self, loop: RolledLoop, counters: list[Node], steps: list[Any]
    ) -> np.ndarray | None:
        """How many rounds each thread that is still there has in all, if that is known."""
        if not loop.bound:
            return None
        side, limit = loop.bound
        inputs = self.code.needed_for([side])
        step = next(s for counter, s in zip(counters, steps, strict=True) if counter in inputs)
        gap = np.asarray(self.values[limit], float) - np.asarray(self.values[side], float)
        counts = np.where(self.pending[loop.first], np.ceil(gap / step), 0)
        return counts if (np.isfinite(counts) & (counts >= 0)).all() else None


def _must_be_exact(code: FlatKernel, loop: RolledLoop, needed: set[Node]) -> bool:
    """Skipping rounds spoils what a loop stores, and a loop around it may end by that."""
    outer = loop.outer
    while outer and outer.bound and _ends_only_by_count(code, outer):
        outer = outer.outer
    return bool(outer) and any(node.kind == "store" and node in needed for node in code.nodes(loop))


def _ends_only_by_count(code: FlatKernel, loop: RolledLoop) -> bool:
    later = code.regions[loop.first + 1 : loop.last + 1]
    returns = any(not region.edges for region in later)
    return not returns and all(e.target.number <= loop.last for r in later for e in r.edges)


def _within(mask: np.ndarray, new: Any, old: Any) -> Any:
    if old is None or new is None:
        return new
    if isinstance(new, tuple):
        return tuple(_within(mask, *pair) for pair in zip(new, old, strict=True))
    return np.where(mask, new, old)


def _watched(code: FlatKernel, stand_ins: dict[Node, Node]) -> set[Node]:
    """Accesses to shared memory a constant apart meet the banks alike, so one stands for all."""
    first: dict[Any, Node] = {}
    for node in code.nodes():
        if (place := node.place) and place.nbytes:
            alike = node.region, split(node.args[0])[0], node.kind, place.nbytes, node.detail
            stand_ins[node] = node if place.space == "global" else first.setdefault(alike, node)
    return set(stand_ins.values())


def _needed(code: FlatKernel, watched: set[Node]) -> set[Node]:
    """What branches and addresses are computed from, through memory too."""
    roots = code.conditions()
    roots += [arg for node in watched for arg in node.args[: None if node.detail == "box" else 1]]
    writes = [
        node
        for node in code.nodes()
        if node.place and node.kind != "load" and not node.is_background
    ]
    while True:
        needed = code.needed_for(roots)
        read = {(n.place.space, n.place.home) for n in needed if n.place and n.kind != "store"}
        more = [
            node
            for node in writes
            for space, home in read
            if node.place and node not in needed and node.place.space == space
            if None in (home, node.place.home) or home == node.place.home
        ]
        if not more:
            return needed
        roots += more


def _last_uses(
    code: FlatKernel, steps: list[list[Node]], needed: set[Node]
) -> dict[Node, list[Node]]:
    """For each step, the values that nothing needs after it. Freeing them bounds the memory."""
    lasting = {arg for test in code.conditions() for arg in (test, *test.args)}
    lasting |= {arg for node in needed if node.kind == "merge" for arg in (node, *node.args)}
    last = {}
    for node in (node for region in steps for node in region):
        for arg in node.args:
            last[arg] = node
            if arg.region is not node.region or arg.is_constant:
                lasting.add(arg)
    found = defaultdict(list)
    for value, user in last.items():
        if value in needed and value not in lasting:
            found[user].append(value)
    return found


def _endless(loop: RolledLoop) -> PredictionError:
    while loop.bound and loop.outer:
        loop = loop.outer
    return PredictionError(
        "The time cannot be predicted, because a sample of the threads did not leave this loop. "
        "It may never end, wait for another block, or have very many rounds that no counter "
        f"foretells.\n  {loop.site}"
    )
