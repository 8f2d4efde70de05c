"""From a driver's totals to a `Simulation`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from ..results import Reason, Simulation
from . import statistics
from .kernel import Job
from .sampling import nan_derivative_where
from .totals import PerRun, Summary


def assemble(
    job: Job,
    saves: Int[np.ndarray, " S"],
    runs: int,
    summary: Summary,
    per_run: PerRun,
    steps_lost: Bool[Array, ""] | bool,
    *,
    paths: int,
    levels: tuple[float, ...],
    final_names: tuple[str, ...],
) -> Simulation:
    """The result, from NumPy totals or traced ones."""
    xp, dtype = summary.finite.__array_namespace__(), job.coordinates.dtype
    with np.errstate(all="ignore"):
        moments = statistics.moments(summary.sums, runs)
        moments = jax.tree.map(lambda x: x if x.dtype == bool else x.astype(dtype), moments)
        samples = {
            "paths": per_run.samples[:paths] if paths else None,
            "quantiles": _quantiles(per_run.samples, levels) if levels else None,
            "final": _flat(per_run.params, xp).astype(dtype) if final_names else None,
            "time_average": per_run.average,
        }
    finite = summary.finite & (xp.isfinite(moments["mean"]) & xp.isfinite(moments["var"])).all(-1)
    faults = {
        Reason.NON_FINITE: ~finite,
        Reason.INVALID_PROBABILITIES: ~summary.valid,
        Reason.STEPS_LOST: steps_lost & (saves > 0),
    }
    if job.scored:
        # Only means and covariances carry the score-function term.
        samples = jax.tree.map(_without_derivative, samples)
    for name in ("mean_se", "var_se", "cov_se", "largest_share") if xp is jnp else ():
        moments[name] = jax.tree.map(_without_derivative, moments[name])
    arrays = {
        **moments,
        **samples,
        "steps": saves,
        "reason": xp.select(list(faults.values()), list(map(int, faults)), 0).astype(np.int32),
        "stopping_times": per_run.stopped_at,
        "first_passage": per_run.passed_at,
    }
    return Simulation(
        **jax.tree.map(jnp.asarray, arrays),
        names=job.coordinates.names,
        runs=runs,
        quantile_levels=levels,
        quantile_runs=len(per_run.samples) if levels else 0,
        final_names=final_names,
    )


def _quantiles(samples: Array, levels: tuple[float, ...]) -> Array:
    xp = samples.__array_namespace__()
    return xp.moveaxis(xp.quantile(samples, xp.asarray(levels), 0), 0, 1).astype(samples.dtype)


def _flat(params: Any, xp: Any) -> Array:
    return xp.concatenate([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(params)], 1)


def _without_derivative(value: Array) -> Array:
    return nan_derivative_where(True, value)
