"""The ruin ensemble beside a plain parallel numba loop: `python -m benchmarks.ruin_speed`."""

import numba
import numpy as np

import jaxrl_fluct as jf

from .timing import race

RUNS, UPDATES, BATCH, STEP_SIZE = 2048, 1000, 16, 1e-3


@numba.njit(parallel=True, fastmath=True)
def reinforce_numba(runs, updates, batch, step_size):
    """The same estimator and clip at a constant step, on one logit. Returns each run's last p."""
    out = np.empty(runs)
    for run in numba.prange(runs):
        logit = 0.0
        for _ in range(updates):
            p = 1 / (1 + np.exp(-logit))
            returns = scores = products = 0.0
            for _ in range(batch):
                state, total, score = 5, 0.0, 0.0
                for _ in range(256):
                    right = np.random.random() < p
                    score += right - p
                    state += 1 if right != (state == 1 or state == 9) else -1
                    total += 10.0 if state == 10 else -1.0
                    if state == 0 or state == 10:
                        break
                returns, scores, products = (
                    returns + total,
                    scores + score,
                    products + total * score,
                )
            # Two preferences move in opposite directions, so their difference moves twice as far.
            change = 2 * step_size * (products - returns * scores / batch) / (batch - 1)
            logit += min(max(change, -0.05 * 2**0.5), 0.05 * 2**0.5)
        out[run] = 1 / (1 + np.exp(-logit))
    return out


def ensemble(scheduler):
    model = jf.Reinforce(step_size=STEP_SIZE, batch=BATCH, scheduler=scheduler)
    return lambda: jf.simulate(model, UPDATES, RUNS, save_at=[UPDATES], observable="p").mean


if __name__ == "__main__":
    calls = {
        "numba, constant step": lambda: reinforce_numba(RUNS, UPDATES, BATCH, STEP_SIZE),
        "simulate, constant step": ensemble(scheduler=False),
        "simulate, Algorithm 1": ensemble(scheduler=True),
    }
    times = race(calls, repeats=2)
    print(f"{'':26}{'M episodes/s':>13}{'x numba':>9}{'compile s':>11}{'mean p':>8}")
    for name, (first, best) in times.items():
        rate, gain = RUNS * UPDATES * BATCH / best / 1e6, times["numba, constant step"][1] / best
        mean = np.mean(calls[name]())
        print(f"{name:26}{rate:13.2f}{gain:9.2f}{max(first - best, 0):11.1f}{mean:8.4f}")
