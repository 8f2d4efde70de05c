"""Whether the default prediction is right, or says that it is not, on random games."""

import argparse
import collections

import numpy as np

import jaxrl_fluct as jf

from .closure_error import VARIANTS, errors, learning


def random_model(rng, variant):
    payoffs = rng.uniform(-1, 1, (2, *rng.integers(2, 4, 2))) + rng.uniform(0, 1)
    temperature = rng.uniform(0.1, 1) * np.ptp(payoffs)
    return learning(rng.uniform(0.01, 0.3), temperature, payoffs, variant)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--runs", type=int, default=2**17)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--variant", choices=VARIANTS, default="simultaneous")
    options = parser.parse_args()
    rng, methods, oks, worst = np.random.default_rng(options.seed), collections.Counter(), [], []
    for game in range(options.games):
        model = random_model(rng, options.variant)
        result = jf.predict(model, options.steps, throw=False)
        truth = jf.simulate(model, options.steps, options.runs, key=game, throw=False)
        ok, error = np.asarray(result.ok), errors(result.cov, truth.cov)
        methods[result.method] += 1
        oks.append(ok.mean())
        worst.append(error[ok].max())
        if not ok.all() or worst[-1] > 0.05:
            print(
                f"game {game}: {result.method}, {ok.mean():.0%} ok; largest error {worst[-1]:.1%} "
                f"where ok, {error.max():.1%} anywhere; {result.problem[:40]}",
                flush=True,
            )
    print(f"methods: {dict(methods)}")
    print(f"steps marked ok: {np.mean(oks):.1%} (target: at least 90%)")
    print(f"largest error of a step marked ok: {max(worst):.1%} (target: at most 10%)")


if __name__ == "__main__":
    main()
