"""REINFORCE with Algorithm 1 on the gambler's ruin, from initial steps over four decades.

python -m benchmarks.ruin            # 65,536 episodes, flipped and not; a moved origin
python -m benchmarks.ruin million    # 1,048,576 episodes
"""

import sys

import jax
import numpy as np

import jaxrl_fluct as jf
from jaxrl_fluct.learning.readings import Reading

STEP_SIZES = 1e-4, 1e-3, 1e-2, 1e-1, 1.0
BEST_P = 0.758669056479


def final(model, runs, observable="recommended_p", episodes=65_536):
    """Each run's last value of an observable."""
    steps = episodes // model.batch
    result = jf.simulate(model, steps, runs, 2024, [steps], observable, paths=runs, throw=False)
    return np.asarray(result.paths, float).squeeze()


def median_regret(probabilities, **ruin):
    with jax.enable_x64(True):
        environment = jf.GamblersRuin(**ruin)
        returns = jax.vmap(lambda p: environment.expected_return(p))(probabilities)
        return float(environment.best_return() - np.median(returns))


def convergence(runs, episodes):
    print(f"\nFlipped, {runs:,} runs of {episodes:,} episodes")
    print("| initial step | within 0.02 of p* | median regret |\n|---|---|---|")
    for step_size in STEP_SIZES:
        p = final(jf.Reinforce(step_size=step_size), runs, episodes=episodes)
        share = np.mean(np.abs(p - BEST_P) < 0.02)
        print(f"| {step_size:g} | {share:.1%} | {median_regret(p):.1e} |", flush=True)


def unflipped(runs=256):
    print(f"\nUnflipped, median regret of {runs} runs")
    print("| initial step | recommended | last iterate | constant step |\n|---|---|---|---|")
    ruin = jf.GamblersRuin(flipped=False)
    for step_size in STEP_SIZES:
        model = jf.Reinforce(ruin, step_size)
        constant = final(jf.Reinforce(ruin, step_size, scheduler=False), runs)
        ends = *final(model, runs, Reading(model, ("recommended_p", "p"))).T, constant
        cells = " | ".join(f"{median_regret(p, flipped=False):.1e}" for p in ends)
        print(f"| {step_size:g} | {cells} |", flush=True)


def moved_origin(runs=256):
    """Sampling amplifies any rounding, so a step changed in its last digits is the control."""
    print(f"\nA moved origin, {runs} runs")
    print("| change | median regret | median change in p |\n|---|---|---|")
    changes = {
        "none": {},
        "preferences + 1,000": {"preferences": 1000.0},
        "step size + 0.0001%": {"step_size": 0.01000001},
    }
    ends = {name: final(jf.Reinforce(**settings), runs) for name, settings in changes.items()}
    for name, p in ends.items():
        print(f"| {name} | {median_regret(p):.1e} | {np.median(np.abs(p - ends['none'])):.1e} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["million"]:
        convergence(128, 1_048_576)
    else:
        convergence(1000, 65_536)
        unflipped()
        moved_origin()
