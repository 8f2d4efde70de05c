"""`Lyapunov()` against simulating to the same answer, and against a SciPy loop over a grid."""

import itertools
import math

import jax
import numpy as np
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import fsolve

import jaxrl_fluct as jf

from .closure_error import PAPER, errors, learning
from .timing import race

A, B = np.array(PAPER, float)
# For each joint action: the entries of Q that it updates, and what each entry would be paid.
JOINT = list(itertools.product(range(2), repeat=2))
UPDATED = np.array([[a == 0, a == 1, b == 0, b == 1] for a, b in JOINT])
PAID = np.array([[*A[:, b], *B[a]] for a, b in JOINT])


def scipy_cell(step_size, temperature):
    """The simultaneous game's Eq. 16, derived by hand, from a single start."""

    def policies(q):
        weights = np.exp(q.reshape(2, 2) / temperature)
        return weights / weights.sum(1, keepdims=True)

    def gap(q):
        x, y = policies(q)
        return np.concatenate([A @ y, x @ B]) - q

    q = fsolve(gap, np.zeros(4))
    x, y = policies(q)
    jacobian = -np.eye(4)
    jacobian[:2, 2:] = A @ (np.diag(y) - np.outer(y, y)) / temperature
    jacobian[2:, :2] = B.T @ (np.diag(x) - np.outer(x, x)) / temperature
    jacobian *= np.concatenate([x, y])[:, None]
    steps = UPDATED * (PAID - q)
    noise = steps.T * np.outer(x, y).ravel() @ steps
    return solve_continuous_lyapunov(jacobian, -step_size * noise)


def against_simulation():
    model = learning(0.001, 1.0, variant="delayed")
    solved = jf.stationary(model, jf.Lyapunov())
    # The transient must fade to below 1%, and then the sampling error must too.
    steps, runs = math.ceil(5 * solved.relaxation_time), 2**15
    calls = {
        "solve": lambda: jf.stationary(model, jf.Lyapunov()),
        "simulate": lambda: jf.simulate(model, steps, runs, save_at=[steps], throw=False),
    }
    (_, solving), (_, simulating) = race(calls, repeats=1).values()
    error = errors(calls["simulate"]().cov, solved.cov[None])[0]
    print(f"alpha = 0.001: Lyapunov() {solving * 1e3:.1f} ms; {runs:,} runs of {steps:,} steps")
    print(f"  {simulating:.2f} s, {error:.1%} from it: {simulating / solving:.0f}x (target 100x)")


def against_scipy():
    grid = {"step_size": np.linspace(0.01, 0.3, 100), "temperature": np.linspace(0.3, 2, 100)}
    calls = {
        "ours": lambda: jf.sweep(learning, grid, jf.stationary, method=jf.Lyapunov()).cov.values,
        "scipy": lambda: np.array([scipy_cell(*at) for at in itertools.product(*grid.values())]),
    }
    (first, ours), (_, rival) = race(calls, repeats=2).values()
    found = calls["ours"]()
    gap = abs(found.reshape(-1, 4, 4) - calls["scipy"]()).max()
    print(f"100 x 100 sweep, {found.dtype}: {ours:.3f} s after {first - ours:.0f} s compiling;")
    print(f"  SciPy {rival:.2f} s: {rival / ours:.1f}x (target 20x); largest difference {gap:.1e}")


if __name__ == "__main__":
    against_simulation()
    against_scipy()
    jax.config.update("jax_enable_x64", True)
    against_scipy()
