"""Timing calls side by side."""

import math
import time

import jax


def once(call):
    """The wall time of one call, in seconds."""
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def race(calls, repeats=3):
    """`{name: (first, best)}` seconds. Calls take turns, so that drift touches them alike."""
    first = {name: once(call) for name, call in calls.items()}
    best = dict.fromkeys(calls, math.inf)
    for _ in range(repeats):
        for name, call in calls.items():
            best[name] = min(best[name], once(call))
    return {name: (first[name], best[name]) for name in calls}


def rates(title, entries, repeats=3):
    """Print and return million steps a second, for entries `name: (call, steps done)`."""
    times = race({name: call for name, (call, _) in entries.items()}, repeats)
    print(f"\n{title}\n{'':34} {'M steps/s':>10} {'compile s':>10}")
    found = {}
    for name, (first, best) in times.items():
        found[name] = entries[name][1] / best / 1e6
        print(f"{name:34} {found[name]:10.4g} {max(first - best, 0):10.2f}")
    return found
