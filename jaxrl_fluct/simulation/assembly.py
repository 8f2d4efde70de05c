"""From a driver's totals to a `Simulation`."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int

from ..results import Reason, Simulation
from . import statistics
from .derivatives import nan_derivative_where
from .kernel import Job
from .totals import Totals


class Outputs(NamedTuple):
    """How many paths, which quantiles, and the names of the final params if they are wanted."""

    paths: int
    levels: tuple[float, ...]
    final_names: tuple[str, ...]


def assemble(
    job: Job,
    saves: Int[np.ndarray, " S"],
    runs: int,
    totals: Totals,
    outputs: Outputs,
) -> Simulation:
    """The result, from NumPy totals or traced ones."""
    (summary, per_run, steps_lost, guard), (paths, levels, final_names) = totals, outputs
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
    if guard is not None:
        # Only means and covariances carry the score-function term; no other derivative is right.
        undefined, zero = nan_derivative_where(True, guard).astype(dtype), guard.astype(dtype)
        for name, value in moments.items():
            if value is not None and name != "dominated":
                moments[name] = value + (zero if name in ("mean", "var", "cov") else undefined)
        samples = jax.tree.map(lambda value: value + undefined, samples) if job.scored else samples
    arrays = {
        **moments,
        **samples,
        "steps": saves,
        "reason": xp.select(list(faults.values()), list(map(int, faults)), 0).astype(np.int32),
        "stopping_times": per_run.stopped_at,
        "first_passage": per_run.passed_at,
    }
    return Simulation(
        # One at a time: JAX 0.10 mixes up the cotangents of arrays that are put together.
        **jax.tree.map(jax.device_put, arrays),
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
