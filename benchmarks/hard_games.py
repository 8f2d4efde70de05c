"""The default prediction and its gradient, on games where the paper's closure fails."""

import jax
import numpy as np

import jaxrl_fluct as jf

from .closure_error import PAPER, VARIANTS, errors, learning

SAME = np.eye(2)
CLASSICS = {
    "coordination": (0.3, (SAME, SAME)),
    "stag hunt": (0.5, ([[4, 0], [3, 3]], [[4, 3], [0, 3]])),
    "prisoner's dilemma": (0.5, ([[3, 0], [5, 1]], [[3, 5], [0, 1]])),
    "matching pennies": (0.5, (2 * SAME - 1, 1 - 2 * SAME)),
}


def covariances():
    cases = [
        (variant, step_size, temperature, PAPER, variant)
        for variant in VARIANTS
        for step_size, temperature in [(0.1, 1.0), (0.3, 1.0), (0.1, 0.5), (0.1, 0.3)]
    ]
    cases += [(name, 0.1, *case, "simultaneous") for name, case in CLASSICS.items()]
    print("Largest error over 500 steps, against a million runs")
    print(f"{'game':20} {'alpha':>5} {'T':>4} {'Taylor()':>10} {'Auto()':>7} {'ok':>6}  chosen")
    for name, *settings in cases:
        model = learning(*settings)
        truth = jf.simulate(model, 500, 10**6, key=1, throw=False).cov
        taylor, auto = (
            jf.predict(model, 500, way, throw=False) for way in (jf.Taylor(), jf.Auto())
        )
        found = f"{errors(taylor.cov, truth).max():10.2g} {errors(auto.cov, truth).max():7.3f}"
        verdict = f"{bool(auto.ok.all())!s:>6}  {auto.method}"
        print(f"{name:20} {settings[0]:5} {settings[1]:4} {found} {verdict}", flush=True)


def gradients():
    def slope(solver):
        def spread(temperature, payoffs, key):
            return solver(learning(0.1, temperature, payoffs), key).var[-1].sum()

        return jax.jit(jax.grad(spread))

    predicted = slope(lambda model, key: jf.predict(model, 100))
    simulated = slope(lambda model, key: jf.simulate(model, 100, 2**18, key, [100]))
    print("d(total variance)/dT at step 100, T = 0.3")
    for name, payoffs in ("paper", PAPER), ("coordination", (SAME, SAME)):
        payoffs = np.array(payoffs, np.float32)
        samples = [simulated(0.3, payoffs, key) for key in range(8)]
        truth = f"{np.mean(samples):.4f} +- {np.std(samples, ddof=1) / 8**0.5:.4f}"
        print(f"{name:20} Auto() {predicted(0.3, payoffs, 0):.4f}, simulated {truth}", flush=True)


if __name__ == "__main__":
    covariances()
    gradients()
