"""Warpgroups that trade registers: what they take must be what others of their block give."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lab.base import hardware
from lab.intrinsics.roles import REGISTER_COUNTS
from lab.sim.findings import Fault
from lab.sim.ir.sites import Site
from lab.sim.runtime.events import Observer, RegistersSet, WaveEnded, WaveStarted

_KIND = "register-count"


class RegisterCheck(Observer):
    def handlers(self) -> dict[Any, Callable[..., None]]:
        return {WaveStarted: self._start_wave, RegistersSet: self._set, WaveEnded: self._end_wave}

    def _start_wave(self, event: WaveStarted) -> None:
        self._wave, bounds = event.wave, self.launch.launch_bounds
        self._at_launch = hardware.most_registers(bounds or event.wave.block_size)
        self._held = np.full(event.wave.size, self._at_launch)
        self._takers: dict[Site, np.ndarray] = {}

    def _set(self, event: RegistersSet) -> None:
        site, threads, count = event.group.where(), event.group.wave_positions(), event.registers
        held = self._held[threads]
        if not isinstance(self.launch.launch_bounds, tuple):
            fix = "Declare `launch_bounds=(threads, blocks)`, or the compiler ignores the call."
            self._report(site, threads, "trades registers without knowing how many it has", fix)
        elif count not in REGISTER_COUNTS:
            fix = "Name a multiple of 8, from 24 to 256."
            self._report(site, threads, f"asks for {count} registers", fix)
        elif (wrong := held > count if event.takes else held < count).any():
            way = "up" if event.takes else "down"
            what = f"has {held[wrong][0]} registers, so it cannot go {way}"
            fix = "Use `take_registers` for more, and `give_registers` for fewer."
            self._report(site, threads[wrong], f"{what} to {count}", fix)
        else:
            self._held[threads] = count
            if event.takes:
                self._takers[site] = np.append(self._takers.get(site, threads[:0]), threads)

    def _end_wave(self, event: WaveEnded) -> None:
        size = self._wave.block_size
        lacking = self._held.reshape(-1, size).sum(axis=1) - size * self._at_launch
        for site, threads in self._takers.items():
            if len(stuck := threads[lacking[threads // size] > 0]):
                what = (
                    f"would wait for ever: its block lacks {lacking[stuck[0] // size]:,} registers"
                )
                fix = f"Each thread starts with {self._at_launch}. Take only what others give."
                self._report(site, stuck, what, fix)

    def _report(self, site: Site, threads: np.ndarray, what: str, fix: str) -> None:
        def describe() -> Fault:
            thread = self.launch.thread(int(self._wave.thread_ids[threads[0]]))
            return Fault(_KIND, f"{thread} {what}.", fix, threads=(thread,))

        self.findings.add(_KIND, [site], len(threads), describe)
