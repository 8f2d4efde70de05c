"""The speed of the closures, and the time and memory of their gradients."""

import resource
import subprocess
import sys
from functools import partial

import jax
import numpy as np

import jaxrl_fluct as jf

from .baselines import bandit_closure_numpy
from .closure_error import learning
from .timing import race

SOLVERS = {
    "Taylor(), 1,000 steps": lambda model: jf.predict(model, 1000, jf.Taylor()),
    "Mixture(32), 500 steps": lambda model: jf.predict(model, 500, jf.Mixture(32)),
    "Exact(), 7 steps": lambda model: jf.predict(model, 7, jf.Exact()),
    "Auto(), 500 steps": lambda model: jf.predict(model, 500),
    "stationary, Lyapunov()": lambda model: jf.stationary(model, jf.Lyapunov()),
    "stationary, Taylor()": lambda model: jf.stationary(model, jf.Taylor()),
}


def bandits():
    print("Bandit closure, 200 steps, float64, last step saved")
    print(f"{'arms':>6} {'ours us/step':>13} {'NumPy us/step':>14} {'ratio':>6} {'compile s':>10}")
    for arms in 25, 50, 100, 200:
        means = np.linspace(1, -1, arms)
        model = jf.Learning(jf.Bandit(means, 0.1), jf.NaturalPolicyGradient(0.01))
        calls = {
            "ours": partial(jf.predict, model, 200, jf.Taylor(), [200]),
            "numpy": partial(bandit_closure_numpy, 200, means, 0.1, 0.01),
        }
        (first, ours), (_, rival) = race(calls).values()
        each = f"{ours / 200e-6:13.0f} {rival / 200e-6:14.0f}"
        print(f"{arms:6} {each} {ours / rival:6.1f} {first - ours:10.1f}", flush=True)


def gradients():
    print("Delayed game, float32, under jit")
    print(f"{'':26} {'call ms':>9} {'gradient ms':>12} {'ratio':>6} {'compile s':>10}")
    model = learning(0.1, 1.0, variant="delayed")
    for name, solver in SOLVERS.items():
        metric = jax.jit(lambda model, solver=solver: solver(model).var.sum())
        calls = {"call": partial(metric, model), "grad": partial(jax.jit(jax.grad(metric)), model)}
        (first, call), (_, gradient) = race(calls).values()
        times = f"{call * 1e3:9.2f} {gradient * 1e3:12.2f} {gradient / call:6.1f}"
        print(f"{name:26} {times} {first - call:10.1f}", flush=True)


def long_gradient(method):
    def spread(model):
        return jf.predict(model, 100_000, method, [100_000]).var.sum()

    gradient = jax.grad(spread)(learning(0.001, 1.0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    slope = gradient.learners[0].temperature
    print(f"Gradient through 100,000 steps of {method}: {slope:.4g}, peak memory {peak:.2f} GB")


PARTS = {
    "bandits": bandits,
    "gradients": gradients,
    "memory-taylor": partial(long_gradient, jf.Taylor()),
    "memory-mixture": partial(long_gradient, jf.Mixture(16)),
}

if __name__ == "__main__":
    if len(sys.argv) > 1:
        jax.config.update("jax_enable_x64", sys.argv[1] == "bandits")
        PARTS[sys.argv[1]]()
    else:
        # A process for each, so that precision and peak memory are its own.
        for part in PARTS:
            subprocess.run([sys.executable, "-m", "benchmarks.closure", part], check=True)
