"""Checks and counters. Each only watches the events of a launch."""

from lab.sim.launch import Launch
from lab.sim.observers.async_races import AsyncRaces
from lab.sim.observers.barriers import Barriers
from lab.sim.observers.base import Observer
from lab.sim.observers.bounds import Bounds
from lab.sim.observers.bulk_traffic import BulkTraffic
from lab.sim.observers.profiler import Profiler
from lab.sim.observers.races import Races
from lab.sim.observers.surprises import Surprises
from lab.sim.observers.teams import Teams
from lab.sim.observers.uninitialized import Uninitialized

__all__ = ["Observer", "for_launch"]


def for_launch(launch: Launch, count: bool) -> list[Observer]:
    is_asynchronous = "asynchronous" in launch.program.roles
    kinds: list[type[Observer]] = []
    if launch.check:
        kinds += [Bounds, AsyncRaces if is_asynchronous else Races, Uninitialized, Barriers, Teams]
    if count:
        kinds += [Profiler, BulkTraffic] if is_asynchronous else [Profiler]
    kinds += [Surprises] if kinds else []
    return [kind(launch) for kind in kinds]
