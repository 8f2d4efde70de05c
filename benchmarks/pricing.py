"""The pricing duopoly of Calvano et al. (2020): its stepping rate beside a numba loop.

With --replicate, instead the mean profit gain of 1,000 runs taken to convergence.
"""

import argparse
import time

import numpy as np

import jaxrl_fluct as jf

from .baselines import duopoly_profit, pricing_numba, seconds

STEP_SIZE, DISCOUNT, DECAY = 0.15, 0.95, 4e-6
STABLE_STEPS = 100_000
MOST_STEPS = 10_000_000


def collusion(until=None):
    epsilon = jf.ExponentialDecay(1.0, DECAY)
    learner = jf.QLearning(STEP_SIZE, epsilon=epsilon, discount=DISCOUNT, warm_start=True)
    return jf.Learning(jf.PricingDuopoly(), learner, until=until)


def compare_rates(runs, steps):
    """No run converges this early, so every contender takes `runs * steps` steps."""
    profit = duopoly_profit()
    rival = seconds(lambda: pricing_numba(runs, steps, profit, STEP_SIZE, DISCOUNT, DECAY), 2)
    print(f"{runs} runs of {steps:,} steps, in million steps a second")
    print(f"{'pricing_numba (no stopping rule)':34} {runs * steps / rival / 1e6:6.1f}")
    for label, until in [("no stopping rule", None), ("StableGreedy", jf.StableGreedy(steps))]:
        model = collusion(until)

        def simulate(model=model):
            return jf.simulate(model, steps, runs, save_at=[steps], observable="profit_gain")

        start = time.perf_counter()
        simulate()
        first = time.perf_counter() - start
        warm = seconds(simulate, 2)
        print(
            f"{f'simulate, {label}':34} {runs * steps / warm / 1e6:6.1f}   "
            f"{rival / warm:.2f}x numba; compiling took {first - warm:.1f} s"
        )


def replicate(runs):
    model = collusion(jf.StableGreedy(STABLE_STEPS))
    start = time.perf_counter()
    result = jf.simulate(model, MOST_STEPS, runs, save_at=[MOST_STEPS], observable="profit_gain")
    elapsed, stopped = time.perf_counter() - start, np.asarray(result.stopping_times)
    print(f"profit gain {result.mean[-1, 0]:.4f} +- {result.mean_se[-1, 0]:.4f} (published: 0.849)")
    print(
        f"{(stopped >= 0).sum():,} of {runs:,} runs converged, after "
        f"{stopped[stopped >= 0].mean() / 1e6:.2f} million steps on average, in {elapsed:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicate", type=int, nargs="?", const=1000, metavar="RUNS")
    parser.add_argument("--runs", type=int, default=64)
    parser.add_argument("--steps", type=int, default=200_000)
    options = parser.parse_args()
    if options.replicate:
        replicate(options.replicate)
    else:
        compare_rates(options.runs, options.steps)
