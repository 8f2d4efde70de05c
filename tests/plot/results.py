"""Results with chosen numbers, so that the plots are tested without a solver."""

import numpy as np

import jaxrl_fluct as jf

STEPS = np.arange(0, 100, 10)


def simulation(names=("a", "b"), bad=(), scale=1.0, **changes):
    """Entry `i` has mean `(i + 1) t` and variance `scale (i + 1)^2 t`; correlations are 1/2."""
    weights = np.arange(1.0, len(names) + 1)
    correlation = (1 + np.eye(len(names))) / 2
    cov = scale * STEPS[:, None, None] * np.outer(weights, weights) * correlation
    mean, var = np.outer(STEPS, weights), np.diagonal(cov, axis1=1, axis2=2)
    arrays = {
        "steps": STEPS,
        "mean": mean,
        "var": var,
        "cov": cov,
        "reason": np.isin(STEPS, bad) * int(jf.Reason.NEGATIVE_VARIANCE),
        "mean_se": np.sqrt(var) / 100,
        "var_se": var / 100,
        "cov_se": cov / 100,
        "largest_share": 0 * var,
        "dominated": np.zeros(var.shape, bool),
        "paths": np.stack([mean - 1, mean, mean + 1]),
    }
    return jf.Simulation(names=tuple(names), runs=10_000, **(arrays | changes))
