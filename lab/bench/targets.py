"""The headline work on a GPU, each piece beside the fastest peer that is installed."""

from collections.abc import Iterator

from lab.bench.workloads import Workload
from lab.recordings import Entry

_LONG = (1 << 28,)


def _work() -> Iterator[tuple[Workload, str]]:
    cube = (1, 4096, 4096, 4096)
    for dtype in ("float32", "flex32", "float64", "float16", "bfloat16"):
        yield Workload("matmul", dtype, cube), "auto"
    yield Workload("matmul", "float16", cube), "mma"
    for dtype in ("float16", "bfloat16"):
        yield Workload("matmul", dtype, (1, 8192, 8192, 8192)), "auto"
    for op in ("sum", "lt"):
        yield from ((Workload(op, dtype, _LONG), "auto") for dtype in ("float32", "float16"))


def measure() -> list[Entry]:
    """Prints a row for each piece of work as it goes."""
    print(f"{'work':<46}{'kernel':<8}{'ms':>8}{'quartiles':>21}  {'peer':<8}{'ms':>8}{'ratio':>7}")
    entries = []
    for work, kernel in _work():
        work.check(kernel, {})
        peers, ours = work.time_peers(), work.time(kernel, {})
        entries += [ours, *peers]
        time = ours.timing
        label = f"{ours.op} {ours.dtype} {'x'.join(map(str, ours.shape))}"
        spread = f"{time.low * 1e3:.4g} to {time.high * 1e3:.4g}"
        row = f"{label:<46}{kernel:<8}{time.median * 1e3:>8.4g}{spread:>21}  "
        if best := min(peers, key=lambda entry: entry.timing.median, default=None):
            peer = best.timing.median
            print(f"{row}{best.kernel:<8}{peer * 1e3:>8.4g}{peer / time.median:>7.3f}", flush=True)
        else:
            print(f"{row}none: install PyTorch or CuPy", flush=True)
    return entries
