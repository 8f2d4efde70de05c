"""Judging a prediction against a simulation of the same steps."""

from typing import NamedTuple

import numpy as np

from ..results import Simulation, Trajectory

TOLERANCE = 0.1
_STANDARD_ERRORS = 3
_FEWEST_RUNS = 100


class Agreement(NamedTuple):
    """How far a prediction is from a simulation, at each saved step.

    Attributes:
        error: the Frobenius distance between the covariances, over the larger of the simulated
            norm and a tenth of its peak.
        noise: the simulation's standard error on that scale.
        mean_disagrees: whether the mean is further off than the tolerance and the noise allow,
            measured against the spread of the runs.
        disagrees: whether the mean or the covariance is.
    """

    error: np.ndarray
    noise: np.ndarray
    mean_disagrees: np.ndarray
    disagrees: np.ndarray


def agreement(simulation: Simulation, prediction: Trajectory) -> Agreement:
    """Compare two results that have the same steps and coordinates."""
    second = "var" if simulation.cov is None or prediction.cov is None else "cov"
    # A variance that a few runs supply says nothing of the scale at other steps.
    steady = np.asarray(simulation.ok) & ~dominated_steps(simulation)

    def relative(field: str, size: np.ndarray, rounding: np.ndarray) -> tuple[np.ndarray, ...]:
        floor = np.maximum(size[steady].max(initial=0) / 10, rounding)
        scale = np.maximum(size, floor) + np.finfo(float).tiny
        gap = _rows(getattr(prediction, field)) - _rows(getattr(simulation, field))
        return _norms(gap) / scale, _norms(getattr(simulation, f"{field}_se")) / scale

    with np.errstate(all="ignore"):
        # Without any spread, rounding alone separates the two.
        rounding = np.finfo(simulation.mean.dtype).eps ** 0.5 * _norms(simulation.mean)
        error, noise = relative(second, _norms(getattr(simulation, second)), rounding**2)
        shift, shift_noise = relative("mean", np.sqrt(_rows(simulation.var).sum(-1)), rounding)
    mean_is_close = shift <= TOLERANCE + _STANDARD_ERRORS * shift_noise
    is_close = mean_is_close & (error <= TOLERANCE + _STANDARD_ERRORS * noise)
    # Standard errors mean little for a handful of runs, or for an event that no run has met.
    has_errors = simulation.runs >= _FEWEST_RUNS and (noise > 0).any()
    can_judge = np.asarray(simulation.ok) & np.isfinite(noise) & has_errors
    return Agreement(error, noise, can_judge & ~mean_is_close, can_judge & ~is_close)


def dominated_steps(simulation: Simulation) -> np.ndarray:
    """The steps at which a few runs supply a sizeable variance, so that it can confirm nothing."""
    var = np.asarray(simulation.var)
    sizeable = var >= 0.05 * np.fmax.accumulate(var.max(-1))[:, None]
    return (np.asarray(simulation.dominated) & sizeable).any(-1)


def _rows(values: object) -> np.ndarray:
    array = np.asarray(values, float)
    return array.reshape(len(array), -1)


def _norms(values: object) -> np.ndarray:
    return np.linalg.norm(_rows(values), axis=-1)
