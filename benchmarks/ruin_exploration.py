"""What tuning the temperature or epsilon is worth: `python -m benchmarks.ruin_exploration`."""

import numpy as np

import jaxrl_fluct as jf

from .ruin import BEST_P, STEP_SIZES, final, median_regret

RUNS = 512
BEST_TEMPERATURE = 2 / np.log(BEST_P / (1 - BEST_P))
BEST_EPSILON = 2 * (1 - BEST_P)


def row(step_size):
    scheduled, fixed = (
        median_regret(final(jf.Reinforce(step_size=step_size, penalty=1.0, exploration=how), RUNS))
        for how in ("scheduled", "fixed")
    )
    frozen = {"step_size": step_size, "preferences": [-1.0, 1.0], "freeze_preferences": True}
    p = final(jf.Reinforce(**frozen), RUNS)
    warm = np.abs(2 / np.log(p / (1 - p)) / BEST_TEMPERATURE - 1) < 0.02
    p = final(jf.Reinforce(epsilon=0.8, **frozen), RUNS)
    greedy = np.abs(2 * (1 - p) - BEST_EPSILON) < 0.01
    return f"{scheduled:.4f} | {fixed:.4f} | {warm.mean():.1%} | {greedy.mean():.1%}"


if __name__ == "__main__":
    print(
        "| initial step | penalised regret, scheduled | penalised regret, fixed "
        f"| temperature within 2% of {BEST_TEMPERATURE:.3f} "
        f"| epsilon within 0.01 of {BEST_EPSILON:.3f} |\n|---|---|---|---|---|"
    )
    for step_size in STEP_SIZES:
        print(f"| {step_size:g} | {row(step_size)} |", flush=True)
