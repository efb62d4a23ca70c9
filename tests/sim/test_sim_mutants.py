"""Deletes each barrier and each guard of the lab's own kernels, and expects that to be noticed."""

import ast
import copy
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import lab
from lab.kernels import comparison, matmul, reduction
from lab.sim.frontend import compiler
from lab.sim.frontend.source import Source

KERNELS = Path(lab.__file__).parent / "kernels"
# Their conditions choose between values, and guard nothing.
ARITHMETIC = {"helpers/numbers.py", "helpers/reducers.py"}
WAITS = re.compile(r"(cuda\.sync\w+|ptx\.(\w+_(wait|finish|sync)|sync_named|fence_async)|wait)\(")

# (file, the guard or the statement before the barrier[, the rung]): why nothing depends on it
_SAME_TOTAL = "every thread would store the same total, which is a hint and no fault"
_CLUSTER_OF_ONE = "a block by itself is a cluster too, only slower"
HARMLESS = {
    ("reduction/divergent.py", "t == 0"): _SAME_TOTAL,
    ("reduction/strided.py", "t == 0"): _SAME_TOTAL,
    ("reduction/tree.py", "t == 0"): _SAME_TOTAL,
    ("reduction/first_add.py", "t == 0"): _SAME_TOTAL,
    ("reduction/teams.py", "lane == 0"): _SAME_TOTAL,
    ("reduction/teams.py", "lane & 31 == 0"): _SAME_TOTAL,
    (
        "comparison/patches.py",
        "start < (row + 1) * pitch",
    ): "two threads would store the same flags",
    ("reduction/shuffle.py", "warp == 0"): "the other warps would repeat the first one's work",
    ("matmul/mma.py", "piece == pieces - 1"): "it would wait for more than it must",
    (
        "matmul/unaligned.py",
        "after fetch_b(b_pieces, b, batch, (left, n), (start, stop))",
    ): "it only keeps the compiler from moving the loads",
    ("matmul/matvec.py", "i < max(half, 1)"): "it would also add totals that nothing reads",
    ("matmul/matvec.py", "t & max(32 // count, 1) - 1 == 0"): _SAME_TOTAL,
    ("matmul/matvec_t.py", "group == 0"): _SAME_TOTAL,
    ("matmul/shallow.py", "downwards"): "blocks would take the same tiles in another order",
    ("helpers/products.py", "runs_on | (left > 0)"): "it would fetch zeros past the end of k",
    ("helpers/handover.py", "members > 1"): "a lone block would hand over to itself",
    (
        "matmul/streamk.py",
        "after if hand_over(totals, slots, tickets, first + nth, sharer - first, parts):",
    ): "a block that goes on to another tile has just met in `hand_over`",
    ("matmul/persistent.py", "lane == 0"): "every lane would wait, or send the same box",
    ("matmul/persistent.py", "lane == 0 and box == 0"): "it would wait for more than it must",
    ("helpers/outboxes.py", "lane == 0"): "every lane would wait",
    ("matmul/multicast.py", "blocks > 1"): _CLUSTER_OF_ONE,
    ("matmul/multicast.py", "cuda.threadIdx.x == 32 * warps"): "all would prefetch the maps",
    ("matmul/multicast.py", "warp == warps"): "every warp would work out the first corner",
    ("helpers/ring.py", "blocks > 1", "multicast"): _CLUSTER_OF_ONE,
    ("matmul/cluster_split.py", "blocks > 1"): _CLUSTER_OF_ONE,
    ("matmul/cluster_split.py", "t == consumers"): "every thread would prefetch the maps",
}
# ((m, k, n, order), tuning): with a cluster and without, and in both layouts.
IN_CLUSTERS = {
    "multicast": [
        ((88, 320, 136, "C"), {"rows": 80, "columns": 128, "cluster": "1x2"}),
        ((168, 320, 136, "F"), {"rows": 144, "columns": 128, "cluster": "1x1"}),
    ],
    "cluster_split": [
        ((21, 3300, 72, "C"), {"rows": 32, "columns": 64, "blocks": 3}),
        ((72, 900, 72, "F"), {"rows": 64, "columns": 128, "blocks": 1}),
        ((72, 900, 72, "C"), {"rows": 160, "columns": 64, "blocks": 2}),
    ],
    "unaligned": [((70, 331, 67, "C"), {"tile": "64x64", "split": s}) for s in (1, 3)],
}
# ((m, k, n), tuning): k stays with one thread, or goes to more blocks than one group holds.
SHARING_K = {
    "sliced": [((9, k, 9), {"tile": "128x128", "split": 1}) for k in (40, 200)],  # brief, and not
    "streamk": [((9, 40, 9), {"tile": "128x128"})],
    "matvec": [((5, 9000, 2), {"block": 64, "split": 16})],
    "matvec_t": [((5, 9000, 2), {"block": 64, "split": 16})],
}


def whole_numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(1, 8, shape).astype(np.float32)


def multiplies(name, m, k, n, backend, **tuning):
    a, b = whole_numbers(m, k), whole_numbers(k, n)
    return np.array_equal(lab.matmul(a, b, kernel=name, backend=backend, **tuning), a @ b)


def multiplies_halves(name, tile, batch, m, k, n, backend):
    a, b = whole_numbers(batch, m, k), whole_numbers(batch, k, n)
    backend.multiprocessors = 1
    halves = a.astype(np.float16), b.astype(np.float16)
    result = lab.matmul(*halves, kernel=name, tile=tile, split=1, backend=backend)
    return np.array_equal(result, (a @ b).astype(np.float16))


def multiplies_in_clusters(name, m, k, n, order, backend, **tuning):
    a, b = whole_numbers(2, m, k) // 4, whole_numbers(2, k, n) // 4
    backend.multiprocessors = 2
    halves = (x.astype(np.float16) for x in (a, b))
    halves = (x.mT.copy().mT if order == "F" else x for x in halves)
    return np.array_equal(lab.matmul(*halves, kernel=name, backend=backend, **tuning), a @ b)


def compares(name, shape, other, backend):
    a, b = whole_numbers(*shape), whole_numbers(*other)[..., ::-1].copy()
    a = np.asfortranarray(a) if name == "patches" else a
    return np.array_equal(lab.compare(a, b, "lt", kernel=name, backend=backend), a < b)


def sums(name, shape, axis, backend):
    x = whole_numbers(*shape)
    x = (x == 1).astype(np.float16) if "half" in name else x
    return np.array_equal(
        lab.reduce(x, "sum", axis=axis, kernel=name, backend=backend), x.sum(axis)
    )


def sums_on_one_multiprocessor(name, shape, backend):
    backend.multiprocessors = 1
    return sums(name, shape, 1, backend)


def trials(family, name):
    if name in IN_CLUSTERS:
        return [partial(multiplies_in_clusters, name, *size, **t) for size, t in IN_CLUSTERS[name]]
    if family.LADDER.rungs[name].uses_tensor_cores:
        # Enough steps to use every stage again, and enough tiles for a block to take two.
        return [partial(multiplies_halves, name, "128x256", 2, 9, 320, 200)]
    if family is matmul:
        sizes = [(5, 3, 7)] + [(37, 70, 45), (131, 52, 132)] * (name != "dot") + [(3, 1100, 2)]
        more = [partial(multiplies, name, *size, **t) for size, t in SHARING_K.get(name, ())]
        return [*(partial(multiplies, name, *size) for size in sizes), *more]
    if family is comparison:
        shapes = [((1003,), (1003,)), ((7, 13), (13,)), ((45, 37), (37,))]
        return [partial(compares, name, *pair) for pair in shapes]
    if name == "teams":  # the last has several teams in a block, and several blocks to a row
        shapes = [(259, 4), (3, 1003), (1, 50_003), (8, 7003)]
        return [partial(sums_on_one_multiprocessor, name, shape) for shape in shapes]
    if name == "strips":
        return [partial(sums, name, shape, 0) for shape in [(37, 5), (5003, 45)]]
    if name == "columns":
        return [partial(sums, name, shape, 0) for shape in [(37, 5), (700, 45)]]
    sizes = [5, 301] if name.startswith(("thread", "compensated")) else [5, 1003, 40_003]
    return [partial(sums, name, shape, 1) for shape in [(259, 4), *((3, n) for n in sizes)]]


def passes(trial):
    simulator = lab.Simulator(check=True, limit=3e9)
    try:
        return trial(simulator) and not any(report.faults for report in simulator.reports)
    except lab.SimulationLimit:  # it hangs
        return False


def mutations(definition):
    """(description, position in ast.walk) of each barrier and guard."""
    before = {
        second: first
        for node in ast.walk(definition)
        if isinstance(getattr(node, "body", None), list)
        for first, second in zip([node, *node.body], node.body)
    }
    body = {node for statement in definition.body for node in ast.walk(statement)}
    for position, node in enumerate(ast.walk(definition)):
        if node not in body:
            continue
        if isinstance(node, ast.Expr) and WAITS.match(ast.unparse(node)):
            yield "after " + ast.unparse(before.get(node, node)).splitlines()[0], position
        elif isinstance(node, ast.If | ast.IfExp) and any(
            isinstance(part, ast.Compare) for part in ast.walk(node.test)
        ):
            yield ast.unparse(node.test), position


def mutated(definition, position):
    definition = copy.deepcopy(definition)
    node = list(ast.walk(definition))[position]
    if isinstance(node, ast.Expr):
        node.value = ast.Constant(None)
    else:
        leaves = isinstance(node, ast.If) and isinstance(node.body[0], ast.Return | ast.Break)
        node.test = ast.copy_location(ast.Constant(not leaves), node.test)
    return definition


@pytest.fixture
def edit_sources(monkeypatch):
    """Pass every definition through `edit(file, definition)`, compiling afresh."""

    def install(edit):
        class Edited(Source):
            def __init__(self, function):
                super().__init__(function)
                path = Path(function.__code__.co_filename)
                if path.is_relative_to(KERNELS) and isinstance(self.definition, ast.FunctionDef):
                    self.definition = edit(path.relative_to(KERNELS).as_posix(), self.definition)

        caches = defaultdict(dict)
        monkeypatch.setattr(compiler, "Source", Edited)
        monkeypatch.setattr(compiler, "_cache", caches.__getitem__)

    return install


@pytest.mark.parametrize(
    ("family", "name"),
    [
        pytest.param(
            family,
            name,
            id=f"{family.__name__.rpartition('.')[2]}-{name}",
            marks=pytest.mark.level(0 if name in ("tiled", "tree", "scalar") else 1),
        )
        for family in (matmul, comparison, reduction)
        for name in family.LADDER.rungs
    ],
)
def test_every_mutant_is_caught_or_listed_as_harmless(family, name, edit_sources):
    seen = {}
    edit_sources(lambda file, definition: seen.setdefault((file, definition.lineno), definition))
    assert all(map(passes, trials(family, name)))
    survivors, tried = set(), set()
    for place, original in seen.items():
        for text, position in mutations(original) if place[0] not in ARITHMETIC else ():
            edit_sources(
                lambda file, d, place=place, position=position: (
                    mutated(d, position) if (file, d.lineno) == place else d
                )
            )
            tried.add((place[0], text))
            if all(map(passes, trials(family, name))):
                survivors.add((place[0], text))
    assert tried
    listed = {key[:2] for key in HARMLESS if key[2:] in ((), (name,))}
    assert sorted(survivors) == sorted(tried & listed)
