"""Schedules groups of threads over a program's blocks, earliest first, so that they reconverge."""

from contextlib import suppress
from typing import Any

import numpy as np

from lab.sim.errors import Hang, SimulationLimit
from lab.sim.ir import graph
from lab.sim.ir.graph import Function
from lab.sim.lowering.assembly import assemble
from lab.sim.runtime import asynchrony
from lab.sim.runtime.code import CodeBlock, Frame, Route
from lab.sim.runtime.events import Entered, Split, Trouble, WaveEnded, WaveStarted, report
from lab.sim.runtime.group import PACKED_BELOW, DifferentArraysError, Group, merged, rearranged
from lab.sim.runtime.hangs import Hangs
from lab.sim.runtime.rendezvous import Rendezvous
from lab.sim.runtime.wave import Wave

# Even a loop that shows no sign of waiting lets other threads run this often.
_FAIR_ROUNDS = 4096
_DEEPEST_RECURSION = 256
_MOST_LAYOUTS = 32

Agenda = dict[tuple[int, ...], list[Group]]  # by position


class Executor:
    def __init__(self, wave: Wave) -> None:
        self.wave, self.launch, self.budget = wave, wave.launch, wave.launch.budget
        self.ready: Agenda = {}
        self.held_back: Agenda = {}  # before an atomic, when turns are taken in the opposite order
        self.parked: list[Group] = []  # polling for something that has not happened yet
        self.stuck: list[tuple[Group, graph.Loop, int]] = []  # with the wave's changes by then
        # Tensor-core instructions count on their warp arriving together.
        has_teams = any(instruction.team > 1 for instruction in self.launch.program.instructions)
        self.holds_back = self.launch.turns < 0 and not has_teams
        self.rendezvous, self.hangs = Rendezvous(wave), Hangs(wave)

    def run(self, kernel: Function, arguments: list[Any]) -> None:
        self.launch.emit(WaveStarted(self.wave))
        self._schedule(group := Group(self.wave, [_enter(kernel, arguments)]))
        try:
            while self.ready or self._wake():
                for group in _united(self.ready.pop(min(self.ready))) if self.ready else ():
                    self._advance(group)
            asynchrony.report_abandoned(self.wave)
            self.launch.emit(WaveEnded(self.wave))
        except Hang:  # it names its loop already
            raise
        except (KeyboardInterrupt, SimulationLimit) as stop:
            blocks = [frame.current for frame in reversed(group.frames)]
            sites = [loop.site for block in blocks for loop in block.loops] + blocks[0].sites
            site = next((site for site in sites if not site.is_builtin), kernel.site)
            stop.add_note(f"{self.budget.name} was stopped here:\n  {site}")
            raise
        finally:
            asynchrony.drop_unfinished(self.wave)

    def _wake(self) -> bool:
        released = self.rendezvous.release(force=not (self.parked or self.held_back or self.stuck))
        for group in released:
            _follow(group, group.frames[-1].current.routes[0])
        if not released and self.held_back:
            for group in _united(self.held_back.pop(max(self.held_back))):
                self._advance(group, has_turn=True)
            return True
        if not released:
            released, self.parked = self.parked, []
        if not released and self.stuck:
            changes = self.wave.signals + self.wave.stores
            released = [
                group for group, loop, then in self.stuck if loop.ends_by and then < changes
            ]
            if not released or not self.hangs.may_revive(sum(g.count for g, *_ in self.stuck)):
                self.budget.check()  # a caller that has cancelled wants no verdict
                raise self.hangs.error(self.stuck[0][1])
            self.stuck = [entry for entry in self.stuck if entry[0] not in released]
        for group in released:
            self._schedule(group)
        return bool(released)

    def _schedule(self, group: Group, agenda: Agenda | None = None) -> None:
        here = (self.ready if agenda is None else agenda).setdefault(group.position, [])
        for number, other in enumerate(here):
            if other.layout is group.layout:
                with suppress(DifferentArraysError):
                    here[number] = merged(other, group)
                    return
        here.append(group)
        if len(here) % _MOST_LAYOUTS == 0:
            here[:] = _united(here)

    def _advance(self, group: Group, has_turn: bool = False) -> None:
        """Run a group until it stops, splits, or is no longer the earliest."""
        budget, listeners = self.budget, self.launch.listeners[Entered]
        earliest = min(self.ready) if self.ready else None
        while True:
            frame = group.frames[-1]
            block = frame.code.blocks[frame.block]
            if self.holds_back and block.has_atomic and not has_turn:
                self._schedule(group, self.held_back)
                return
            if block.needs_wave and group.layout is not self.wave:
                group = rearranged([group], pack=False)
                continue
            registers, has_turn = frame.registers, False
            budget.work += (len(block.steps) + 1) * (group.count + budget.overhead)
            if budget.work > budget.next_check:
                self._check_budget(group)
            for listen in listeners:
                listen(Entered(group, block))
            for step in block.steps:
                step(registers, group)
            if not _ENDINGS[type(block.end)](self, group, block, registers):
                return
            if earliest is not None and group.position >= earliest:
                self._schedule(group)
                return

    def _check_budget(self, group: Group) -> None:
        try:
            self.budget.check()
        except SimulationLimit as error:
            loops = [
                loop for f in group.frames for loop in f.current.loops[::-1] if loop.open_ended
            ]
            if not loops or self.budget.work <= self.budget.limit:
                raise
            raise SimulationLimit(
                f"{error}\nIt was still in this loop, which may hang:\n  {loops[0].site}"
            ) from None

    # Each of these handles one kind of terminator, and says whether the group simply goes on.

    def _jump(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        _follow(group, block.routes[0])
        if (loop := block.end.repeats) is None:
            if (starting := block.end.edge.target.starts) and starting.open_ended:
                self.hangs.enter(starting)
            return True
        if group.mask is not None and not loop.needs_team and _is_worth_packing(group):
            self._schedule(rearranged([group], pack=True))
            return False
        if not loop.open_ended:
            return True
        if self.hangs.is_stuck(group, loop):
            self.stuck.append((group, loop, self.wave.signals + self.wave.stores))
            return False
        group.rounds += 1
        idle = loop.polls and group.signals_seen == self.wave.signals
        group.signals_seen = self.wave.signals
        if idle or (group.rounds % _FAIR_ROUNDS == 0 and (loop.polls or loop.reads_memory)):
            self.parked.append(group)
            return False
        return True

    def _branch(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        condition = registers[block.inputs[0]]
        if self.hangs.sampling and block.compared:
            self.hangs.compare(group, block, *(registers[slot] for slot in block.compared))
        if condition.ndim:
            chosen = group.within(condition)
            count = np.count_nonzero(chosen) * (group.layout.size // chosen.size)
            if 0 < count < group.count:
                others = Group(self.wave, group.frames, group.within(~condition), group.layout)
                parts = group.split_off(condition), others
                self.launch.emit(Split(block.end.site, group, parts))
                for part, route in zip(parts, block.routes, strict=True):
                    _follow(part, route)
                    self._schedule(part)
                return False
            condition = count
        _follow(group, block.routes[0 if condition else 1])
        return True

    def _return(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        if len(group.frames) == 1:
            self.rendezvous.exit(group, block.end.site)
            return False
        group.frames.pop()
        caller = group.frames[-1]
        caller.registers[caller.current.output] = registers[block.inputs[0]]
        _follow(group, caller.current.routes[0])
        return True

    def _raise(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        error, group.site = block.end.exception, block.end.site
        if self.launch.debug:
            thread = self.launch.thread(int(group.thread_ids[0]))
            raise type(error)(f"{thread} raised {error!r} at {group.where()}")
        # Without debug=True, a GPU just ends the thread.
        report(Trouble.RAISED, group, True, error)
        self.rendezvous.exit(group, group.where())
        return False

    def _suspend(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        callee, group.site = block.end.instruction.callee, block.end.instruction.site
        arguments = [registers[slot] for slot in block.inputs]
        if isinstance(callee, Function):
            if len(group.frames) > _DEEPEST_RECURSION:
                raise SimulationLimit(
                    f"{self.budget.name} recurses deeper than a GPU's stack allows:\n  {group.site}"
                )
            group.frames.append(_enter(callee, arguments))
            return True
        if callee.splits_threads:
            items, index = arguments
            for value in np.unique(group.gather(index)):
                part = group.split_off(index == value)
                part.frames[-1].registers[block.output] = items[value % len(items)]
                _follow(part, block.routes[0])
                self._schedule(part)
            return False
        if not self.rendezvous.arrive(group):
            return False
        _follow(group, block.routes[0])
        return True


_ENDINGS = {
    graph.Jump: Executor._jump,
    graph.Branch: Executor._branch,
    graph.Return: Executor._return,
    graph.Raise: Executor._raise,
    graph.Suspend: Executor._suspend,
}


def _is_worth_packing(group: Group) -> bool:
    return group.count <= group.layout.size * (
        PACKED_BELOW if group.layout is group.wave else 1 / 2
    )


def _united(groups: list[Group]) -> list[Group]:
    """Groups at one place, as one if their layouts are all that keeps them apart."""
    if len({group.layout for group in groups}) > 1:
        few = sum(group.count for group in groups) <= groups[0].wave.size * PACKED_BELOW
        with suppress(DifferentArraysError):
            return [rearranged(groups, pack=few)]
    return groups


def _enter(function: Function, arguments: list[Any]) -> Frame:
    code = function.code = function.code or assemble(function)
    return Frame(code, arguments + code.registers[len(arguments) :])


def _follow(group: Group, route: Route) -> None:
    frame = group.frames[-1]
    frame.block = route.block
    registers = frame.registers
    for source, target in route.moves:
        registers[target] = registers[source]
