"""The race check against the oracle, on random programs of accesses and synchronisation."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from race_oracle import BLOCKS, EVERYONE, THREADS, WORDS, Oracle, Step, block_of, warp_of
from simtools import function

import lab
from lab import intrinsics as ptx

COUNTERS = 12
# Which kinds of step a program may have. The check remembers more or less for each.
STYLES = {
    "barriers": ["syncthreads", "grid_sync"],
    "warps": ["syncthreads", "syncwarp", "syncwarp", "syncwarp"],
    "hand-offs": ["syncthreads", "syncwarp", "hand_off", "hand_off", "hand_off"],
    "mbarriers": ["syncthreads", "syncwarp", "phase", "phase", "phase"],
    "copies": ["syncthreads", "syncwarp", "phase", "copy", "copy", "hand_off"],
    "tma": ["syncthreads", "syncthreads", "phase", "fence_async", "fence_async", "box"],
    "named": ["syncthreads", "syncwarp", "named", "named", "named", "phase"],
    "cluster": ["syncthreads", "cluster", "cluster", "cluster", "hand_off", "remote_phase"],
    "cluster tma": ["syncthreads", "cluster", "fence_async", "remote_phase", "multicast", "box"],
}
SOURCE = {
    "load": "kept += {view}[place[{n}, i]]",
    "store": "{view}[place[{n}, i]] = value[{n}, i]",
    "atomic": "cuda.atomic.add({view}, place[{n}, i], 1)",
    "syncthreads": "cuda.syncthreads()",
    "grid_sync": "cuda.cg.this_grid().sync()",
    "syncwarp": "cuda.syncwarp(value[{n}, i])",
    "threadfence": "cuda.threadfence()",
    "threadfence_block": "cuda.threadfence_block()",
    "signal": "cuda.atomic.add(flags, {number}, 1)",
    "await_signals": "wait_for(flags, {number}, {signals})",
    "read_flag": "kept += flags[{number}]",
    "arrive": "ptx.barrier_arrive(phases, {number})",
    "await_phase": "ptx.barrier_wait(phases, {number}, 0)",
    "copy_async": "ptx.copy_async(shared, place[{n}, i], data, value[{n}, i]); ptx.copy_commit()",
    "copy_wait": "ptx.copy_wait(0)",
    "fence_async": "ptx.fence_async()",
    "tma_load": "ptx.barrier_expect(phases, {number}, 1024); "
    "ptx.tma_load(shared, 0, box, (0, 0, 0), phases, {number})",
    "tma_store": "ptx.tma_store(box, (0, 0, 0), shared, 0)",
    "tma_store_wait": "ptx.tma_store_wait(0)",
    "sync_named": "ptx.sync_named(1 + {number}, value[{n}, i])",
    "cluster_arrive": "ptx.cluster_arrive()",
    "cluster_wait": "ptx.cluster_wait()",
    "arrive_remote": "ptx.barrier_arrive_remote(phases, {number}, rank[{n}, i])",
    "expect": "ptx.barrier_expect(phases, {number}, 1024)",
    "multicast": "ptx.tma_load_multicast(shared, 0, box, (0, 0, 0), phases, {number}, {mask})",
}
wait_for = function("flags, k, n", "while cuda.atomic.add(flags, k, 0) < n:\n    pass")


class Writer:
    """Mostly a few threads on a few words, so that they often meet."""

    def __init__(self, style, random):
        self.style, self.random, self.numbers = style, random, iter(range(COUNTERS))
        first = random.choice([0, THREADS])
        self.cast = [first + t for t in random.sample(range(32), 3)] + [first + 35]
        self.cast += random.sample(EVERYONE, 2)

    def some(self):
        if self.random.random() < 0.15:
            first = self.random.choice(self.cast) // 8 * 8
            return tuple(EVERYONE[first : first + self.random.choice([8, 40, 120])])
        return tuple(sorted(set(self.random.choices(self.cast, k=self.random.randint(1, 3)))))

    def access(self):
        random, threads = self.random, self.some()
        op, array = (
            random.choice(["load", "load", "store", "store", "atomic"]),
            random.choice(["shared", "global"]),
        )
        size = 4 if op == "atomic" else random.choice([4] * 6 + [1, 8])
        shift, pattern = random.randrange(3), random.choice(["own", "one", "few"])
        places = {
            "own": lambda t: t + shift,
            "one": lambda t: shift,
            "few": lambda t: random.randrange(3),
        }
        values = [random.choice([1, 1, 1, 2])] * len(threads) if random.random() < 0.8 else threads
        step = Step(op, threads, array, tuple(map(places[pattern], threads)), tuple(values), size)
        if "cluster" in self.style and array == "shared" and random.random() < 0.7:
            step = replace(step, ranks=self.ranks(threads))
        return [step]

    def ranks(self, threads):
        return tuple(block_of(self.random.choice(self.cast)) for _ in threads)

    def named(self):
        warps = {warp_of(t) for t in self.some() + self.some()}
        threads = tuple(t for t in EVERYONE if warp_of(t) in warps)
        counts = Counter(block for block, _ in warps)
        values = tuple(32 * counts[block_of(t)] for t in threads)
        return [Step("sync_named", threads, values=values, number=next(self.numbers))]

    def cluster(self):
        givers = self.random.choice([self.some(), tuple(EVERYONE), tuple(EVERYONE)])
        between = self.random.choice([[], self.access()])
        return [Step("cluster_arrive", givers), *between, Step("cluster_wait", tuple(EVERYONE))]

    def remote_phase(self):
        givers, number = self.some(), next(self.numbers)
        ranks = self.ranks(givers)
        takers = tuple(t for t in sorted(set(self.cast)) if block_of(t) in ranks)
        start = Step("arrive_remote", givers, number=number, ranks=ranks)
        return [start, Step("await_phase", takers, number=number)]

    def multicast(self):
        one, number = self.some()[:1], next(self.numbers)
        ranks = tuple(sorted(set(self.ranks("two"))))
        takers = tuple(t for t in sorted(set(self.cast)) if block_of(t) in ranks)
        return [
            Step("expect", tuple(rank * THREADS for rank in ranks), number=number),
            Step("multicast", one, number=number, ranks=ranks),
            *self.random.choice([[], [], self.access()]),
            Step("await_phase", takers, number=number),
        ]

    def syncthreads(self):
        blocks = self.random.choice([range(BLOCKS), [self.random.randrange(BLOCKS)]])
        return [Step("syncthreads", tuple(t for t in EVERYONE if block_of(t) in blocks))]

    def grid_sync(self):
        return [Step("grid_sync", tuple(EVERYONE))]

    def syncwarp(self):
        threads = self.random.choice([self.some(), self.some(), tuple(EVERYONE)])
        teams = {t: (warp_of(t), self.random.random() < 0.2) for t in threads}
        teams = teams if self.random.random() < 0.5 else {t: warp_of(t) for t in threads}
        masks = [
            sum(1 << u % THREADS % 32 for u in threads if teams[u] == teams[t]) for t in threads
        ]
        return [Step("syncwarp", threads, values=tuple(masks))]

    def hand_off(self):
        givers, takers, number = self.some(), self.some(), next(self.numbers)
        fence = self.random.choice(["threadfence"] * 3 + ["threadfence_block"])
        steps = [Step(fence, self.random.choice([givers, givers, self.some()]))]
        steps += self.random.choice([[], [], self.syncthreads(), self.access()])
        steps += [
            Step("signal", givers, number=number),
            Step("await_signals", takers, number=number),
        ]
        return steps + [Step("read_flag", takers[-1:], number=number)] * (
            self.random.random() < 0.3
        )

    def phase(self, op="arrive", givers=None):
        givers, number = givers or self.some(), next(self.numbers)
        takers = [t for t in self.some() if block_of(t) in map(block_of, givers)] or givers
        return [Step(op, givers, number=number), Step("await_phase", tuple(takers), number=number)]

    def copy(self):
        threads = self.some()[:3]
        targets, sources = (
            tuple(self.random.choice([0, 0, 4 * n + 4]) for n in range(len(threads))) for _ in "ts"
        )
        start = Step("copy_async", threads, places=targets, values=sources)
        return [start, *self.random.choice([[], self.access()]), Step("copy_wait", threads)]

    def fence_async(self):
        return [Step("fence_async", self.random.choice([self.some(), tuple(EVERYONE)]))]

    def box(self):
        one = self.some()[:1]
        between = self.random.choice([[], [], self.access()])
        if self.random.random() < 0.7:
            start, wait = self.phase("tma_load", one)
            return [start, *between, wait]
        return [Step("tma_store", one), *between, Step("tma_store_wait", one)]


def random_program(style, seed):
    """A program without races, with one step then dropped or added: a near miss either way."""
    random = Random(f"{style} {seed}")
    writer, program = Writer(style, random), []
    for _ in range(24):
        kind = random.choice(STYLES[style]) if random.random() < 0.4 else "access"
        try:
            steps = getattr(writer, kind)()
        except StopIteration:  # no counter is left
            break
        if not Oracle(program + steps).races:
            program += steps
    needed = ("arrive", "tma_load", "copy_wait", "tma_store_wait")  # or it would hang, or end early
    needed += ("cluster_wait", "arrive_remote", "expect", "multicast")
    spare = [n for n, step in enumerate(program) if step.op not in needed and not step.places]
    spare = [n for n in spare if program[n].op != "await_phase" or "tma" not in style]
    changed = program
    for _ in range(20 if seed % 2 else 1):  # every other program should have a race
        changed = program.copy()
        if spare and random.random() < 0.7:
            if (dropped := changed.pop(n := random.choice(spare))).op == "cluster_arrive":
                changed.insert(n, replace(dropped, threads=()))
        else:
            position = random.randint(len(program) // 2, len(program))
            changed[position:position] = writer.access()
        if Oracle(changed).races:
            break
    return changed


def simulate(program):
    """The report, and the line of the kernel at which the program starts."""
    tables = np.zeros((4, len(program), len(EVERYONE)), np.int64)
    arrivals, signals = np.ones((BLOCKS, COUNTERS), np.int64), Counter()
    for n, step in enumerate(program):
        columns = [1] * len(EVERYONE), step.places, step.values, step.ranks
        for table, entries in zip(tables, columns):
            table[n, list(step.threads[: len(entries)])] = entries[: len(step.threads)]
        signals[step.number] += len(step.threads) * (step.op == "signal")
        for block, threads in Counter(step.ranks or map(block_of, step.threads)).items():
            if step.op in ("arrive", "arrive_remote"):
                arrivals[block, step.number] = threads
    lines = [
        "i, t, kept = cuda.grid(1), cuda.threadIdx.x, 0",
        f"shared = cuda.shared.array({WORDS}, int32, alignment=1024)",
        f"for k in range(t, {WORDS}, {THREADS}): shared[k] = 0",
    ]
    if any("phases" in SOURCE.get(step.op, "") or step.op == "tma_store" for step in program):
        lines += [
            f"phases = cuda.shared.array({COUNTERS}, uint64)",
            f"if t < {COUNTERS}: ptx.barrier_init(phases, t, arrivals[cuda.blockIdx.x, t])",
            "ptx.fence_async()",
        ]
    in_cluster = any(step.ranks or "cluster" in step.op for step in program)
    barrier = "ptx.cluster_sync()" if in_cluster else "cuda.syncthreads()"
    lines += [f"ptx.cluster_dims({BLOCKS})"] * in_cluster + [barrier]
    first = len(lines) + 2
    for n, step in enumerate(program):
        view = {"global": "data"}.get(step.array, step.array)
        view = f"ptx.remote_shared({view}, rank[{n}, i])" if step.ranks else view
        view += "" if step.size == 4 else f".view(np.int{8 * step.size})"
        mask = sum(1 << rank for rank in step.ranks)
        text = SOURCE[step.op].format(
            n=n, view=view, number=step.number, signals=signals[step.number], mask=mask
        )
        if step.op == "cluster_arrive":
            lines.append(f"ptx.cluster_arrive() if who[{n}, i] else ptx.cluster_arrive_relaxed()")
        else:
            lines.append(f"if who[{n}, i]: {text}")
    lines += [barrier] * in_cluster
    parameters = "data, box, flags, who, place, value, rank, arrivals"
    kernel = function(parameters, "\n".join(lines), ptx=ptx, wait_for=wait_for)
    data, flags = np.zeros(WORDS, np.int32), np.zeros(COUNTERS, np.int32)
    box = ptx.TensorMap(data.reshape(1, 8, 32), 8)
    return lab.simulate(
        kernel, BLOCKS, THREADS, data, box, flags, *tables, arrivals, count=False
    ), first


def disagreement(program):
    races, (report, first) = Oracle(program).races, simulate(program)
    if bool(races) != bool(report.faults):
        return f"the oracle finds {list(races)[:3]} from line {first}, and the check {report}"
    for fault in report.faults:
        threads = {thread.block[0] * THREADS + thread.thread[0] for thread in fault.threads}
        shown = [{thread for line, thread in race if line + first in fault.lines} for race in races]
        if not fault.kind.endswith("-race") or threads not in shown:
            return f"the oracle does not know of {fault}"
    return None


@pytest.mark.parametrize("style", STYLES)
def test_no_miss_and_no_false_alarm(style, level):
    programs = [random_program(style, seed) for seed in range((20, 50, 1000)[level])]
    for program in programs:
        problem = disagreement(program)
        assert problem is None, "\n".join([problem, *map(str, program)])
    racy = sum(bool(Oracle(program).races) for program in programs)
    assert 0.2 < racy / len(programs) < 0.8
