"""The models that several benchmarks time, and SciPy's answer for the first."""

import numpy as np
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import fsolve

import jaxrl_fluct as jf

from .plain_jax import PAPER_A, PAPER_B

ARM_MEANS = np.linspace(1, -1, 50)


def delayed_game(step_size=0.1, temperature=1.0):
    game = jf.MatrixGame(PAPER_A, PAPER_B, delayed=True)
    return jf.Learning(game, jf.QLearning(step_size, temperature))


def fifty_arms(step_size=0.001):
    return jf.Learning(jf.Bandit(ARM_MEANS, 0.1), jf.NaturalPolicyGradient(step_size))


def scipy_stationary(step_size, temperature):
    """Eq. 16 for the delayed game, derived by hand."""

    def parts(q):
        a, b = (1 / (1 + np.exp((q[i + 1] - q[i]) / temperature)) for i in (0, 2))
        x = np.array([a, 1 - a, b, 1 - b])
        return x, np.concatenate([PAPER_A @ x[2:], x[:2] @ PAPER_B])

    q = fsolve(lambda q: parts(q)[1] - q, np.ones(4))
    x, _ = parts(q)
    slopes = [np.diag(p) - np.outer(p, p) for p in (x[:2], x[2:])]
    jacobian = -np.eye(4)
    jacobian[:2, 2:], jacobian[2:, :2] = PAPER_A @ slopes[1], PAPER_B.T @ slopes[0]
    jacobian[:2, 2:] /= temperature
    jacobian[2:, :2] /= temperature
    errors = np.vstack([np.tile(PAPER_A, 2), np.repeat(PAPER_B.T, 2, 1)]) - q[:, None]
    together = np.diag(x)
    together[:2, 2:] = np.outer(x[:2], x[2:])
    together[2:, :2] = together[:2, 2:].T
    noise = together * ((errors * together[:2, 2:].ravel()) @ errors.T)
    return solve_continuous_lyapunov(x[:, None] * jacobian, -step_size * noise)
