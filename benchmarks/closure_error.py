"""The games and the measure of error that the prediction benchmarks share."""

import numpy as np

import jaxrl_fluct as jf

PAPER = [[2, 1], [0, 1]], [[1, 2], [0, 2]]
VARIANTS = {
    "simultaneous": {},
    "delayed": {"delayed": True},
    "memory": {"delayed": True, "memory": "others"},
}


def learning(step_size, temperature, payoffs=PAPER, variant="simultaneous"):
    game = jf.MatrixGame(*payoffs, **VARIANTS[variant])
    return jf.Learning(game, jf.QLearning(step_size, temperature))


def errors(cov, truth):
    """The Frobenius distance at each step, over the true norm or a tenth of its peak."""
    cov, truth = np.asarray(cov, float), np.asarray(truth, float)
    norms = np.linalg.norm(truth, axis=(-2, -1))
    return np.linalg.norm(cov - truth, axis=(-2, -1)) / np.maximum(norms, norms.max() / 10)
