"""REINFORCE with Algorithm 1 on the gambler's ruin, from initial steps over four decades.

python -m benchmarks.ruin            # 65,536 episodes, flipped and not; a moved origin
python -m benchmarks.ruin million    # 1,048,576 episodes
"""

import sys

import jax
import numpy as np

import jaxrl_fluct as jf

STEP_SIZES = 1e-4, 1e-3, 1e-2, 1e-1, 1.0
BEST_P = 0.758669056479


def final(model, runs, observable="recommended_p", episodes=65_536):
    """Each run's last value of an observable."""
    steps = episodes // model.batch
    result = jf.simulate(model, steps, runs, 2024, [steps], observable, paths=runs, throw=False)
    return np.asarray(result.paths)[:, 0, 0].astype(float)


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
    print("| initial step | scheduled | constant step |\n|---|---|---|")
    ruin = jf.GamblersRuin(flipped=False)
    for step_size in STEP_SIZES:
        models = [jf.Reinforce(ruin, step_size, scheduler=on) for on in (True, False)]
        ours, constant = (median_regret(final(model, runs), flipped=False) for model in models)
        print(f"| {step_size:g} | {ours:.1e} | {constant:.1e} |", flush=True)


def moved_origin(runs=256):
    print(f"\nBoth preferences moved by 1,000, {runs} runs")
    print("| precision | median regret | moved | median change in p |\n|---|---|---|---|")
    for bits in (32, 64):
        with jax.enable_x64(bits == 64):
            here, there = (final(jf.Reinforce(preferences=at), runs) for at in (0.0, 1000.0))
        regrets = f"{median_regret(here):.1e} | {median_regret(there):.1e}"
        print(f"| float{bits} | {regrets} | {np.median(np.abs(there - here)):.0e} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["million"]:
        convergence(128, 1_048_576)
    else:
        convergence(1000, 65_536)
        unflipped()
        moved_origin()
