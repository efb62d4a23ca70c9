"""Races by the definition: every thread keeps the set of all accesses that happen before it.

A program is a list of steps, each done by some threads. Nothing here is shared with the simulator.
"""

from dataclasses import dataclass, field
from itertools import count

BLOCKS, THREADS = 3, 40  # the second warp of a block is partial
WORDS = 256  # in each array: one TMA box
EVERYONE = range(BLOCKS * THREADS)


@dataclass(frozen=True)
class Step:
    op: str
    threads: tuple = ()
    array: str = ""  # "shared" or "global"
    places: tuple = ()  # an index for each thread
    values: tuple = ()
    size: int = 4  # bytes; an index counts in these, except that a copy's counts in words
    number: int = 0  # of a counter or an mbarrier
    ranks: tuple = ()  # the block that each thread reaches into, or all that get a multicast


@dataclass(frozen=True)
class Access:
    id: int
    line: int
    thread: int
    kind: str
    value: int | None
    engine: str  # "thread", "copy" or "tma"


@dataclass
class Knowledge:
    before: set = field(default_factory=set)
    bridged: set = field(default_factory=set)  # those that a `fence_async` has come after

    def __or__(self, other):
        return Knowledge(self.before | other.before, self.bridged | other.bridged)


def block_of(thread):
    return thread // THREADS


def warp_of(thread):
    return block_of(thread), thread % THREADS // 32


class Oracle:
    def __init__(self, program):
        self.races = set()  # of {(line, thread), (line, thread)}
        self.ids, self.accesses, self.replaced_by = count(), {}, {}
        self.knows = {t: Knowledge() for t in EVERYONE}
        self.fenced = {reach: {t: Knowledge() for t in EVERYONE} for reach in ("block", "grid")}
        self.released, self.signals = {}, {}
        self.copies = {t: set() for t in EVERYONE}
        self.box_reads = {t: set() for t in EVERYONE}
        self.harmless = set()  # the accesses that a remote arrival hands over
        for self.line, step in enumerate(program):
            getattr(self, step.op)(step)

    def access(self, thread, array, start, size, kind, value=None, engine="thread", rank=None):
        made, knows = set(), self.knows[thread]
        memory = array, (block_of(thread) if rank is None else rank) if array == "shared" else 0
        for byte in range(start, start + size):
            held = None if value is None else value >> 8 * (byte - start) & 255
            new = Access(next(self.ids), self.line, thread, kind, held, engine)
            for old in self.accesses.setdefault((memory, byte), []):
                commute = old.kind == kind != "store" or (None is not old.value == held)
                needs_bridge = engine == "tma" != old.engine and array == "shared"
                seen = knows.bridged if needs_bridge and old.kind != "load" else knows.before
                is_after = old.id in seen or self.replaced_by.get(old.id) in knows.before
                if not commute and not is_after:
                    self.races.add(frozenset({(old.line, old.thread), (self.line, thread)}))
            if (engine, kind) == ("tma", "store"):  # whoever is after it is after what it replaced
                self.replaced_by |= {old.id: new.id for old in self.accesses[memory, byte]}
            self.accesses[memory, byte].append(new)
            made.add(new.id)
        if kind == "load" or engine == "tma":
            self.harmless |= made
        if engine == "thread":
            self.knows[thread] = knows | Knowledge(made)
        return made

    def plain(self, step):
        ranks = step.ranks or map(block_of, step.threads)
        for thread, place, value, rank in zip(step.threads, step.places, step.values, ranks):
            value = value if step.op == "store" else None
            self.access(thread, step.array, place * step.size, step.size, step.op, value, rank=rank)

    load = store = atomic = plain

    def meet(self, threads, team_of):
        """Barriers pool what their threads know, and the fences that they have passed."""
        for table in (self.knows, *self.fenced.values()):
            pooled = {}
            for t in threads:
                pooled[team_of(t)] = pooled.get(team_of(t), Knowledge()) | table[t]
            table.update({t: pooled[team_of(t)] for t in threads})

    def syncthreads(self, step):
        self.meet(step.threads, block_of)

    sync_named = syncthreads

    def cluster_arrive(self, step):
        """All other threads arrive too, but relaxed."""
        for number, table in enumerate((self.knows, *self.fenced.values())):
            self.released["cluster", number] = Knowledge()
            for t in step.threads:
                self.release(("cluster", number), table[t])

    def cluster_wait(self, step):
        for number, table in enumerate((self.knows, *self.fenced.values())):
            table.update({t: table[t] | self.released["cluster", number] for t in step.threads})

    def grid_sync(self, step):
        self.meet(EVERYONE, lambda thread: 0)

    def syncwarp(self, step):
        masks = dict(zip(step.threads, step.values))
        self.meet(step.threads, lambda thread: (warp_of(thread), masks[thread]))

    def threadfence(self, step):
        self.fenced["grid"].update({t: self.knows[t] for t in step.threads})

    def threadfence_block(self, step):
        self.fenced["block"].update({t: self.knows[t] for t in step.threads})

    def release(self, key, knowledge):
        self.released[key] = self.released.get(key, Knowledge()) | knowledge

    def acquire(self, thread, key):
        self.knows[thread] |= self.released.get(key, Knowledge())

    def signal(self, step):
        for t in step.threads:
            made = self.access(t, "flags", 4 * step.number, 4, "atomic")
            self.signals.setdefault(step.number, set()).update(made)
            self.release(("flag", step.number), self.fenced["grid"][t])
            self.release(("flag", step.number, block_of(t)), self.fenced["block"][t])

    def await_signals(self, step):
        for t in step.threads:
            self.access(t, "flags", 4 * step.number, 4, "atomic")
            self.acquire(t, ("flag", step.number))
            self.acquire(t, ("flag", step.number, block_of(t)))
            self.knows[t] |= Knowledge(self.signals.get(step.number, set()))

    def read_flag(self, step):
        for t in step.threads:
            self.access(t, "flags", 4 * step.number, 4, "load")

    def arrive(self, step):
        for t in step.threads:
            self.release(("mbarrier", step.number, block_of(t)), self.knows[t])

    def arrive_remote(self, step):
        for t, rank in zip(step.threads, step.ranks):
            knows = self.knows[t]
            if rank != block_of(t):
                knows = Knowledge(knows.before & self.harmless)
            self.release(("mbarrier", step.number, rank), knows)

    def await_phase(self, step):
        for t in step.threads:
            self.acquire(t, ("mbarrier", step.number, block_of(t)))

    def copy_async(self, step):
        for t, target, source in zip(step.threads, step.places, step.values):
            self.copies[t] |= self.access(t, "global", 4 * source, 16, "load", engine="copy")
            self.copies[t] |= self.access(t, "shared", 4 * target, 16, "store", engine="copy")

    def copy_wait(self, step):
        for t in step.threads:
            self.knows[t] |= Knowledge(self.copies[t])

    def fence_async(self, step):
        for t in step.threads:
            self.knows[t] |= Knowledge(set(), self.knows[t].before)

    def tma_load(self, step):
        self.arrive(step)
        for t in step.threads:
            made = self.access(t, "global", 0, 4 * WORDS, "load", engine="tma")
            made |= self.access(t, "shared", 0, 4 * WORDS, "store", engine="tma")
            self.release(("mbarrier", step.number, block_of(t)), Knowledge(made))

    def multicast(self, step):
        (t,) = step.threads
        for rank in step.ranks:  # nothing promises that one read serves them all
            read = self.access(t, "global", 0, 4 * WORDS, "load", engine="tma")
            made = self.access(t, "shared", 0, 4 * WORDS, "store", engine="tma", rank=rank)
            self.release(("mbarrier", step.number, rank), Knowledge(read | made))

    expect = arrive

    def tma_store(self, step):
        for t in step.threads:
            self.box_reads[t] |= self.access(t, "shared", 0, 4 * WORDS, "load", engine="tma")
            self.access(t, "global", 0, 4 * WORDS, "store", engine="tma")

    def tma_store_wait(self, step):
        for t in step.threads:
            self.knows[t] |= Knowledge(self.box_reads[t])
