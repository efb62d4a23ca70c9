"""Scores lab.predict_kernel against measured times, each set apart: python check.py [SET ...]."""

import argparse
import sys
import time
import warnings
from collections import defaultdict
from itertools import combinations

import numpy as np
import timed_sets

import lab

GPUS = ("H100", "H200")
LIMITS = {"issue": {"instructions"}, "l1": {"l1"}, "l2": {"l2", "atomics"}, "dram": {"dram"}}
# The largest errors allowed, in the median and at the 90th percentile.
TARGETS = {"given": (0.12, 0.45), "fitted": (0.20, 0.60), "held_out": (0.20, 0.60)}
RIVALS_IN_ORDER, LIMITS_NAMED = 0.95, 0.85


def busiest(counters):
    """The unit that Nsight Compute shows to be the limit, where it is clear."""
    (second, _), (first, unit) = sorted((counters[f"{unit}_percent"], unit) for unit in LIMITS)[-2:]
    return unit if first >= 65 and first - second >= 20 else None


def score(name, verbose):
    """Print how well one set is predicted, and return whether that meets the targets."""
    measured = {gpu: timed_sets.read(name, gpu) for gpu in GPUS}
    counters = timed_sets.read(name, "H100_counters")
    errors, causes, seconds, rivals = [], [], [], defaultdict(list)
    for question, variant, (kernel, grid, block, shared, args) in timed_sets.launches(name):
        case, started = f"{question}: {variant}", time.process_time()
        for gpu in GPUS:
            found = lab.predict_kernel(kernel, grid, block, *args, shared_bytes=shared, gpu=gpu)
            got, want = found.seconds * 1e6, measured[gpu][case]["us"]
            errors.append(max(got / want, want / got) - 1)
            rivals[gpu, question].append((got, want))
            if gpu == "H100":
                seconds.append(time.process_time() - started)
                if unit := busiest(counters[case]):
                    causes.append(found.limited_by in LIMITS[unit])
            if verbose:
                print(f"{gpu} {case:60} {got:10.1f} us for {want:10.1f}  {found.limited_by}")
    orders = [
        (a - b) * (true_a - true_b) > 0
        for variants in rivals.values()
        for (a, true_a), (b, true_b) in combinations(variants, 2)
        if max(true_a / true_b, true_b / true_a) > 1.25
    ]
    median, tail = np.percentile(errors, (50, 90))
    print(
        f"{name}: error: median {median:.0%}, 90th percentile {tail:.0%}; "
        f"rivals in order {np.mean(orders):.0%}; limit named {sum(causes)}/{len(causes)}; "
        f"CPU seconds: median {np.median(seconds):.2f}, most {max(seconds):.1f}"
    )
    is_close = median <= TARGETS[name][0] and tail <= TARGETS[name][1]
    return is_close and np.mean(orders) >= RIVALS_IN_ORDER and np.mean(causes) >= LIMITS_NAMED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help="by default, all")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every launch")
    options = parser.parse_args()
    if unknown := set(options.sets) - set(timed_sets.SETS):
        parser.error(f"unknown set {unknown.pop()}; choose from {', '.join(timed_sets.SETS)}")
    warnings.simplefilter("ignore")
    passed = [score(name, options.verbose) for name in options.sets or timed_sets.SETS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
