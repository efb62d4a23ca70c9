"""Makes a repeated call on GPU arrays cheap for the host.

The first call runs as usual, on a backend that notes what it allocates and launches. A later one
with the same arguments, but for where its arrays lie, only puts new addresses into those launches.
So what an operation does may depend on an address only through its remainder by `_ALIGNMENT`, and
on whether the array that it writes overlaps another.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from lab.base.views import Memory, View
from lab.gpu import driver, launcher, loans, status
from lab.gpu.array import GpuArray, is_on_gpu, view_of
from lab.gpu.graphs import LaunchChain
from lab.gpu.pool import pool_of
from lab.kernels.rung import Launch
from lab.operations import backends, watching

_Operation = TypeVar("_Operation", bound=Callable[..., Any])
_ALIGNMENT = 128
_MOST_PLANS = 2048
_MOST_CHAINED = 8  # launches; more would hold much scratch at once
_PLAIN = frozenset({str, type(None), type})
_NUMBERS = frozenset({int, float, bool, tuple})
_plans: dict[tuple[Any, ...], "_Plan"] = {}


@dataclass(slots=True)
class _Move:
    """An array in a launch. A slot is a place in the list of a call's memories, operands first."""

    slot: int
    offset: int
    to: Callable[[int], Any]
    address: int = -1  # of the slot's memory, last time


@dataclass(slots=True)
class _Step:
    """One launch, with the memory that is needed from here on, and that which is not afterwards."""

    queue: Callable[[], None]
    node: Any
    parameters: launcher.Parameters
    moves: list[_Move]
    takes: list[tuple[int, int]]  # slot and bytes
    starts_early: bool
    drops: list[int] = field(default_factory=list)
    is_stale: bool = True


class _Recorder(backends.Gpu):
    def __init__(self, operands: list[View]) -> None:
        super().__init__()
        self.slots = WeakKeyDictionary({view.memory: n for n, view in enumerate(operands)})
        self.count = len(operands)
        self.steps: list[_Step] = []
        self.untaken: list[tuple[int, int]] = []
        self.constants: list[Memory] = []
        self.can_replay = True

    def allocate(self, nbytes: int, poison: bool = False) -> Memory:
        memory = super().allocate(nbytes, poison)
        self.slots[memory] = self.count
        self.untaken.append((self.count, nbytes))
        self.count += 1
        return memory

    def download(self, view: View) -> np.ndarray:
        self.can_replay = False  # what follows may depend on the data
        return super().download(view)

    def launch(self, launch: Launch, arguments: tuple[Any, ...]) -> None:
        super().launch(launch, arguments)
        compiled = launcher.compiled_for(launch.kernel, arguments)
        self.can_replay &= compiled.is_plain
        parameters, moves = launcher.Parameters(arguments), []
        for view, move in parameters.movers(arguments):
            if view.memory in self.slots:
                moves.append(_Move(self.slots[view.memory], view.offset, move))
            else:  # tickets, or an uploaded number
                self.constants.append(view.memory)
        given = launch.grid, launch.block, launch.shared_bytes, parameters
        queue, node = compiled.prepared(*given, launch.starts_early), compiled.node(*given)
        self.steps.append(_Step(queue, node, parameters, moves, self.untaken, launch.starts_early))
        self.untaken = []


def _gains_by_a_chain(steps: list[_Step]) -> bool:
    """A chain saves the host time, but none of its launches starts early, which a pair needs."""
    if len(steps) == 2:
        return not steps[1].starts_early
    return 2 < len(steps) <= _MOST_CHAINED


class _Plan:
    def __init__(self, recorder: _Recorder, operands: int, result: View | None) -> None:
        self._steps, self._constants = recorder.steps, recorder.constants
        self._pool, self._lock = pool_of(driver.device()), threading.Lock()
        self._scratch = [None] * (recorder.count - operands)
        self._slot = None  # of the result, unless the caller gave an array for it
        if result:
            self._slot = recorder.slots[result.memory]
            self._layout = result.dtype, result.shape, result.strides, result.offset
        self._chain = None
        if _gains_by_a_chain(self._steps):
            self._chain = LaunchChain([step.node for step in self._steps])
            for step, refresh in zip(self._steps, self._chain.refreshes, strict=True):
                step.queue = refresh
            return
        last_uses = {move.slot: step for step in self._steps for move in step.moves}
        for slot, step in last_uses.items():
            if slot >= operands and slot != self._slot:
                step.drops.append(slot)

    def run(self, operands: list[Memory]) -> GpuArray | None:
        memories: list[Any] = operands + self._scratch
        with self._lock:  # the launches' parameters are changed in place
            for step in self._steps:
                for slot, nbytes in step.takes:
                    memories[slot] = self._pool.take(nbytes)
                for move in step.moves:
                    if move.address != (address := memories[move.slot].address):
                        move.address, step.is_stale = -1, True  # first, in case of an interrupt
                        move.to(address + move.offset)
                        move.address = address
                if step.is_stale or not self._chain:
                    step.queue()
                    step.is_stale = False
                for slot in step.drops:
                    memories[slot] = None
            if self._chain:
                self._chain.queue()
        loans.hand_back(operands)
        if self._slot is None:
            return None
        block = memories[self._slot]
        return GpuArray(View(Memory(block.address, block), *self._layout))


def _constant(value: Any) -> Any:
    """What tells an argument from all that act otherwise, as 1, 1.0 and True may; or None."""
    if type(value) is float:
        return float, value.hex()  # minds NaN, and the sign of zero
    if isinstance(value, (int, np.dtype)):
        return type(value), value
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if type(value) in (tuple, list) and all(type(part) is int for part in value):
        return type(value), *value
    return None


def _may_replay(options: dict[str, Any]) -> bool:
    backend = options.get("backend", "auto")
    if type(backend) is not str or "cc" in options or "limit" in options or watching.watcher.get():
        return False
    return backends.requested(backend) != "sim" and not status.missing()


def replayed(writes: tuple[Any, ...] = ("out",)) -> Callable[[_Operation], _Operation]:
    """`writes` has the name, or the position too, of the argument that is written and returned."""

    def decorate(operation: _Operation) -> _Operation:
        @wraps(operation)
        def call(*args: Any, **options: Any) -> Any:
            if not _may_replay(options):
                return operation(*args, **options)
            device = driver.device()
            key: list[Any] = [operation, device, len(args), *options]
            views: dict[Any, View] = {}
            memories: list[Memory] = []
            written = target = None
            for name, value in [*enumerate(args), *options.items()]:
                kind = type(value)
                if kind in _PLAIN:
                    key.append(value)
                elif kind is GpuArray or (kind not in _NUMBERS and is_on_gpu(value)):
                    if is_written := name in writes:
                        written, target = name, value
                    views[name] = view = view_of(value, is_written, device)
                    memories.append(memory := view.memory)
                    place = memory.address % _ALIGNMENT
                    key += view.dtype, view.shape, view.strides, view.offset, place
                elif constant := _constant(value):
                    key.append(constant)
                else:
                    return operation(*args, **options)
            if not views or (written is not None and _is_overlapped(views, written)):
                return operation(*args, **options)
            if plan := _plans.get(tuple(key)):
                result = plan.run(memories)
            else:
                result = _record(tuple(key), operation, args, options, views, written)
            return result if written is None else target

        return cast(_Operation, call)

    return decorate


def _is_overlapped(views: dict[Any, View], written: Any) -> bool:
    target = views[written]
    return any(name != written and view.overlaps(target) for name, view in views.items())


def _record(
    key: tuple[Any, ...],
    operation: Callable[..., Any],
    args: tuple[Any, ...],
    options: dict[str, Any],
    views: dict[Any, View],
    written: Any,
) -> Any:
    # Each gets a Memory of its own: what is one array twice now may be two arrays next time.
    apart = {name: replace(view, memory=replace(view.memory)) for name, view in views.items()}
    recorder = _Recorder(list(apart.values()))
    given: dict[Any, Any] = dict(enumerate(args)) | options
    given |= {name: GpuArray(view) for name, view in apart.items()}
    positional = [given.pop(position) for position in range(len(args))]
    result = operation(*positional, **given | {"backend": recorder})
    if recorder.can_replay and not recorder.untaken:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        _plans[key] = _Plan(recorder, len(views), result._view if written is None else None)
    return result
