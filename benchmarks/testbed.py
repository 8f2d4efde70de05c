"""Sutton and Barto's gradient-bandit testbed: the share of optimal actions at step 1,000."""

import time

import numba
import numpy as np

import jaxrl_fluct as jf

from .baselines import seconds

RUNS, STEPS, ARMS = 40_000, 1000, 10
# From an independent loop of 20,000 runs, by (step size, baseline).
EXPECTED = {(0.1, True): 0.853, (0.1, False): 0.486, (0.4, True): 0.733, (0.4, False): 0.285}


def simulate(step_size, baseline):
    testbed = jf.RandomInstance(jf.Bandit([4.0] * ARMS, 1.0), normal={"means": 1.0})
    model = jf.Learning(testbed, jf.GradientBandit(step_size, baseline))
    # The thousandth action follows 999 updates.
    return jf.simulate(model, STEPS - 1, RUNS, save_at=[STEPS - 1], observable="optimal_action")


@numba.njit(parallel=True, fastmath=True)
def testbed_numba(step_size, baseline):
    optimal = 0
    for _ in numba.prange(RUNS):
        means, preferences, weights = 4 + np.random.randn(ARMS), np.zeros(ARMS), np.ones(ARMS)
        average, total, arm = 0.0, float(ARMS), 0
        for t in range(STEPS):
            left, arm = np.random.random() * total, 0
            while arm < ARMS - 1 and left > weights[arm]:
                left -= weights[arm]
                arm += 1
            reward = means[arm] + np.random.randn()
            average += baseline * (reward - average) / (t + 1)
            step, before, total = step_size * (reward - average), total, 0.0
            for a in range(ARMS):
                preferences[a] += step * ((a == arm) - weights[a] / before)
                weights[a] = np.exp(preferences[a])
                total += weights[a]
        optimal += arm == means.argmax()
    return optimal / RUNS


if __name__ == "__main__":
    print(f"{RUNS:,} runs\nstep size  baseline  share optimal   expected  numba  seconds")
    for case, expected in EXPECTED.items():
        start = time.perf_counter()
        result = simulate(*case)
        elapsed = time.perf_counter() - start
        print(
            f"{case[0]:9}  {case[1]!s:8}  {result.mean[-1, 0]:.3f} +- {result.mean_se[-1, 0]:.3f}"
            f"  {expected:8}  {testbed_numba(*case):.3f}  {elapsed:7.1f}"
        )
    ours, rival = (seconds(lambda f=f: f(0.1, True), 1) for f in (simulate, testbed_numba))
    rates = [RUNS * STEPS / elapsed / 1e6 for elapsed in (ours, rival)]
    print(f"warm: {rates[0]:.0f} million steps a second, and numba {rates[1]:.0f}")
