"""Schedules groups of threads over a program's blocks, earliest first, so that they reconverge."""

from typing import Any

import numpy as np

from lab.sim.budget import OVERHEAD
from lab.sim.compiler import ir
from lab.sim.compiler.assembly import CodeBlock, Route
from lab.sim.compiler.typed import Function
from lab.sim.group import Frame, Group
from lab.sim.library.registry import Scope
from lab.sim.rendezvous import Rendezvous
from lab.sim.wave import Wave

# Even a loop that shows no sign of waiting lets other threads run this often.
_FAIR_ROUNDS = 4096
_DEEPEST_RECURSION = 256


class Executor:
    def __init__(self, wave: Wave) -> None:
        self.wave = wave
        self.budget = wave.launch.budget
        self.ready: dict[tuple[int, ...], list[Group]] = {}
        self.parked: list[Group] = []  # polling for something that has not happened yet
        self.rendezvous = Rendezvous(wave)

    def run(self, kernel: Function, arguments: list[Any]) -> None:
        self._schedule(Group(self.wave, [_enter(kernel, arguments)]))
        while self.ready or self._wake():
            for group in self.ready.pop(min(self.ready)):
                self._advance(group)

    def _wake(self) -> bool:
        released = self.rendezvous.release(force=not self.parked)
        for group in released:
            _follow(group, group.frames[-1].current.routes[0])
        if not released:
            released, self.parked = self.parked, []
        for group in released:
            self._schedule(group)
        return bool(released)

    def _schedule(self, group: Group) -> None:
        here = self.ready.setdefault(group.position, [])
        for number, other in enumerate(here):
            if merged := other.merged(group):
                here[number] = merged
                return
        here.append(group)

    def _advance(self, group: Group) -> None:
        """Run a group until it stops, splits, or is no longer the earliest."""
        budget, observers, ready = self.budget, self.wave.observers, self.ready
        earliest = min(ready) if ready else None
        while True:
            frame = group.frames[-1]
            block, registers = frame.code.blocks[frame.block], frame.registers
            budget.work += (len(block.steps) + 1) * (group.count + OVERHEAD)
            if budget.work > budget.next_check:
                budget.check()
            if block.source.ends:
                budget.leave(block.source.ends)
            for observer in observers:
                observer.enter(group, block)
            for step in block.steps:
                step(registers, group)
            if not _ENDINGS[type(block.end)](self, group, block, registers):
                return
            if earliest is not None and group.position >= earliest:
                self._schedule(group)
                return

    # Each of these handles one kind of terminator, and says whether the group simply goes on.

    def _jump(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        _follow(group, block.routes[0])
        loop = block.end.repeats
        if loop is None or not loop.open_ended:
            return True
        self.budget.repeat(loop, group.count)
        group.rounds += 1
        idle = loop.polls and group.changes_seen == self.wave.atomic_changes
        group.changes_seen = self.wave.atomic_changes
        if idle or (group.rounds % _FAIR_ROUNDS == 0 and (loop.polls or loop.reads_memory)):
            self.parked.append(group)
            return False
        return True

    def _branch(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        condition = registers[block.inputs[0]]
        if condition.ndim:
            taken = group.split_off(condition)
            if 0 < taken.count < group.count:
                others = Group(self.wave, group.frames, group.within(~condition))
                for observer in self.wave.observers:
                    observer.diverge(block.end.site, taken, others)
                for part, route in zip((taken, others), block.routes, strict=True):
                    _follow(part, route)
                    self._schedule(part)
                return False
            condition = taken.count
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
        launch, error = self.wave.launch, block.end.exception
        if launch.debug:
            thread = launch.thread(int(group.thread_ids[0]))
            raise type(error)(f"{thread} raised {error!r} at {block.end.site}")
        # Without debug=True, a GPU just ends the thread.
        for observer in self.wave.observers:
            observer.raised(group, block.end.site, error)
        self.rendezvous.exit(group, group.where(block.end.site))
        return False

    def _suspend(self, group: Group, block: CodeBlock, registers: list[Any]) -> bool:
        callee, group.site = block.end.instruction.callee, block.end.instruction.site
        arguments = [registers[slot] for slot in block.inputs]
        if isinstance(callee, Function):
            if len(group.frames) > _DEEPEST_RECURSION:
                raise self.budget.too_deep(group.site)
            group.frames.append(_enter(callee, arguments))
            return True
        if callee.scope is Scope.VALUE:
            for value in np.unique(group.gather(arguments[-1])):
                part = group.split_off(arguments[-1] == value)
                part.site, leading = group.site, [part] * callee.needs_group + arguments[:-1]
                part.frames[-1].registers[block.output] = callee.run(*leading, value)
                _follow(part, block.routes[0])
                self._schedule(part)
            return False
        if not self.rendezvous.arrive(group):
            return False
        _follow(group, block.routes[0])
        return True


_ENDINGS = {
    ir.Jump: Executor._jump,
    ir.Branch: Executor._branch,
    ir.Return: Executor._return,
    ir.Raise: Executor._raise,
    ir.Suspend: Executor._suspend,
}


def _enter(function: Function, arguments: list[Any]) -> Frame:
    return Frame(function.code, arguments + function.code.registers[len(arguments) :])


def _follow(group: Group, route: Route) -> None:
    frame = group.frames[-1]
    frame.block = route.block
    if route.sources:
        registers = frame.registers
        values = [registers[slot] for slot in route.sources]
        for slot, value in zip(route.targets, values, strict=True):
            registers[slot] = value
