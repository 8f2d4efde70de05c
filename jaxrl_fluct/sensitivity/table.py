"""`sensitivity`: the derivative of a metric with respect to every parameter."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .. import checks
from ..model import Model
from ..results import Result, Sensitivity
from ..simulation import simulate
from ..simulation.devices import local_devices, on_each, threads, worker_count
from ..simulation.progress import progress_bar
from ..simulation.simulate import as_key
from .objective import Metric, Objective, Plan, Solver, derivatives, plan_for

# Standard errors come from the spread over this many independent batches of runs.
_BATCHES = 64
_SMALLEST_BATCH = 4


def sensitivity(
    model: Model,
    metric: Metric,
    solver: Solver = simulate,
    *,
    parameters: str | Sequence[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Sensitivity:
    """Derivatives and elasticities of `metric(solver(model, **options))`.

    They come from autodiff where that is unbiased, and otherwise from central differences with
    common random numbers. Simulated ones have standard errors.

    Args:
        metric: takes the solver's result and gives a number, an array or a dict of them.
        parameters: parts of the names to include, such as "temperature". By default all floats.
        options: for the solver, such as `steps`, `runs`, `key` and `save_at`.
    """
    key = as_key(options.pop("key", 0))
    objective = Objective(model, metric, solver, parameters, options)
    if objective.is_sampled:
        checks.as_count("runs", options["runs"], least=_BATCHES * _SMALLEST_BATCH)
    result = objective.solve(model, key)
    plan = plan_for(objective, result, key)
    if objective.is_sampled:
        estimates = _batch_estimates(objective, plan, result, key, progress)
        slopes, errors = estimates.mean(0), estimates.std(0, ddof=1) / np.sqrt(_BATCHES)
    else:
        slopes, errors = np.asarray(_derivatives(objective, plan, objective.values, key)[1]), None
    return Sensitivity(
        metrics=objective.metric_names(result),
        parameters=objective.names,
        value=np.asarray(objective.measure(result)),
        at=np.asarray(objective.values),
        derivative=slopes,
        derivative_se=errors,
        by_differences=np.isin(np.arange(len(objective.names)), plan.differenced),
    )


_derivatives = eqx.filter_jit(derivatives)


def _batch_estimates(
    objective: Objective, plan: Plan, result: Result, key: PRNGKeyArray, progress: bool | None
) -> np.ndarray:
    batch = objective.with_runs(-(-int(objective.options["runs"]) // _BATCHES))
    devices = local_devices()[:1]
    shared = batch, plan, result, key

    def estimate(index: int) -> Array:
        return on_each(_of_batch, devices)(shared, (np.array([index], np.uint32),))

    estimates = [estimate(0)]
    with (
        threads(worker_count(devices)) as submit,
        progress_bar("Differentiating", progress) as show,
    ):
        for future in [submit(estimate, index) for index in range(1, _BATCHES)]:
            estimates.append(future.result())
            show(len(estimates) / _BATCHES)
    return np.concatenate(jax.device_get(estimates))


def _of_batch(batch: Objective, plan: Plan, pooled: Result, key: Array, index: Array) -> Array:
    return derivatives(batch, plan, batch.values, jax.random.fold_in(key, index), pooled)[1]
