"""`tune`: minimise a metric over chosen parameters, without leaving their domains."""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .. import checks
from ..model import Model
from ..results import Tuning
from ..simulation import simulate
from ..simulation.progress import progress_bar
from ..simulation.simulate import as_key
from .differences import narrowed, slopes
from .objective import Metric, Objective, Plan, Solver, derivatives, plan_for

_FIRST_STEP = 0.1
# A value on the edge of its domain starts this far inside.
_INSET = 1e-3
# Keeps values strictly inside their domains in float32.
_FARTHEST_LOGIT, _FARTHEST_LOG = 15.0, 60.0


def tune(
    model: Model,
    metric: Metric,
    parameters: str | Sequence[str],
    solver: Solver = simulate,
    *,
    optimizer: optax.GradientTransformation | None = None,
    iterations: int = 100,
    progress: bool | None = None,
    **options: Any,
) -> Tuning:
    """Minimise `metric(solver(model, **options))` over `parameters`.

    The optimiser works on the logarithm of a positive parameter and the logit of a fraction.
    A simulation takes new random numbers at each iteration. From a point where the solver
    fails, the search retreats halfway to the last good one.

    Args:
        parameters: parts of the names to tune, such as "temperature".
        optimizer: by default Adam, with a step that decays from 0.1 to zero.
    """
    iterations = checks.as_count("iterations", iterations, least=1)
    key = as_key(options.pop("key", 0))
    objective = Objective(model, metric, solver, parameters, options)
    result = objective.solve(model, key)
    if (count := len(objective.metric_names(result))) != 1:
        raise ValueError(f"metric must give one number to minimise, got {count}")
    position = _unconstrained(objective)
    start = objective.at(_constrained(objective, position))
    plan = plan_for(start, result, key)
    difference_steps = np.zeros(0)
    if plan.differenced:
        (difference_steps,) = narrowed(start, plan.differenced, key, progress).step
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(_FIRST_STEP, iterations))
    update, state, good = jax.jit(optimizer.update), optimizer.init(position), None
    history, visited = [], []
    with progress_bar("Tuning", progress) as show:
        for iteration in range(iterations + 1):
            values, loss, gradient = _evaluate(
                objective, plan, difference_steps, position, key, np.uint32(iteration)
            )
            is_sound = math.isfinite(loss) and bool(jnp.isfinite(gradient).all())
            history.append(float(loss) if is_sound else math.nan)
            visited.append(values)
            if is_sound:
                change, state = update(gradient, state, position)
                good, position = position, position + change
            elif good is None:
                raise ValueError(f"the metric is {loss} and its gradient {gradient} at the start")
            else:
                position = (good + position) / 2
            show(iteration / iterations)
    # The lowest of many noisy values is merely the luckiest, so a simulation keeps its last.
    best = (
        np.flatnonzero(np.isfinite(history))[-1] if objective.is_sampled else np.nanargmin(history)
    )
    return Tuning(
        model=objective.model_at(visited[best]),
        parameters=objective.names,
        history=np.array(history),
        values=np.stack(visited),
        chosen=int(best),
    )


@eqx.filter_jit
def _evaluate(
    objective: Objective,
    plan: Plan,
    difference_steps: ArrayLike,
    position: Array,
    key: PRNGKeyArray,
    iteration: ArrayLike,
) -> tuple[Array, Array, Array]:
    values, pull_back = jax.vjp(lambda position: _constrained(objective, position), position)
    key = jax.random.fold_in(key, iteration)
    (loss,), (slope,) = derivatives(objective, plan, values, key)
    if plan.differenced:
        (found,) = slopes(objective, plan.differenced, values, difference_steps, key)
        slope = slope.at[np.array(plan.differenced)].set(found)
    return values, loss, pull_back(slope)[0]


def _constrained(objective: Objective, position: Float[Array, " p"]) -> Float[Array, " p"]:
    low, high = objective.bounds()
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    fraction = jax.nn.sigmoid(jnp.clip(position, -_FARTHEST_LOGIT, _FARTHEST_LOGIT))
    distance = jnp.exp(jnp.clip(position, -_FARTHEST_LOG, _FARTHEST_LOG))
    low, high = np.where(has_low, low, 0), np.where(has_high, high, 0)
    inward = jnp.where(has_low & has_high, (high - low) * fraction, distance)
    values = jnp.where(has_low, low + inward, high - inward)
    return jnp.where(has_low | has_high, values, position).astype(position.dtype)


def _unconstrained(objective: Objective) -> Float[Array, " p"]:
    values, (low, high) = np.asarray(objective.values, float), objective.bounds()
    gaps = [np.where(gap > 0, gap, _INSET) for gap in (values - low, high - values)]
    above, below = (np.where(np.isfinite(gap), np.log(gap), 0) for gap in gaps)
    bounded = np.where(np.isfinite(low), above - below, below)
    position = np.where(np.isfinite(low) | np.isfinite(high), bounded, values)
    return jnp.asarray(position, objective.values.dtype)
