"""Checks and counters. Each only watches the events of a launch."""

from lab.sim.launch import Launch
from lab.sim.observers.barriers import Barriers
from lab.sim.observers.base import Observer
from lab.sim.observers.bounds import Bounds
from lab.sim.observers.profiler import Profiler
from lab.sim.observers.races import Races
from lab.sim.observers.surprises import Surprises
from lab.sim.observers.uninitialized import Uninitialized

__all__ = ["Observer", "for_launch"]


def for_launch(launch: Launch, count: bool) -> list[Observer]:
    kinds: list[type[Observer]] = [Bounds, Races, Uninitialized, Barriers] if launch.check else []
    kinds += [Profiler] if count else []
    kinds += [Surprises] if kinds else []
    return [kind(launch) for kind in kinds]
