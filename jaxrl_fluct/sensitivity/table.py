"""`sensitivity`: the derivative of a metric with respect to every parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from .. import checks
from ..model import Model
from ..results import Result, Sensitivity
from ..simulation import simulate
from ..simulation.simulate import as_key
from .batches import BATCHES, SMALLEST_BATCH, estimated
from .differences import narrowed
from .objective import Metric, Objective, Plan, Solver, derivatives, plan_for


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
        checks.as_count("runs", options["runs"], least=BATCHES * SMALLEST_BATCH)
    result = objective.solve(model, key)
    plan = plan_for(objective, result, key)
    metrics = objective.metric_names(result)
    slopes, errors = np.zeros((2, len(metrics), len(objective.names)), objective.values.dtype)
    if any(plan.free):
        anchor = result if objective.is_sampled else None
        slopes, errors = estimated(_by_autodiff, objective, (plan, anchor), key, progress)
    # A simulation marks with NaN what its runs cannot see.
    by_differences = objective.is_sampled & np.isnan(slopes).all(0)
    by_differences[list(plan.differenced)] = True
    if entries := np.flatnonzero(by_differences).tolist():
        found = narrowed(objective, tuple(entries), key, progress)
        slopes[:, entries], errors[:, entries] = found.slope, found.error
    return Sensitivity(
        metrics=metrics,
        parameters=objective.names,
        value=np.asarray(objective.measure(result)),
        at=np.asarray(objective.values),
        derivative=slopes,
        derivative_se=errors if objective.is_sampled or errors.any() else None,
        by_differences=by_differences,
    )


def _by_autodiff(batch: Objective, key: PRNGKeyArray, plan: Plan, anchor: Result | None) -> Array:
    return derivatives(batch, plan, batch.values, key, anchor)[1]
