"""Central differences with common random numbers, narrowed until their width no longer matters."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .batches import estimated
from .objective import Objective

# The first step is small enough for most metrics, and large enough to move runs across a jump.
_FIRST_STEP = 0.05
_NARROWING, _MOST_TRIES = 4, 7
# A step is checked against a wider one, whose error of second order is 16 times its own. So these
# bounds on their gap leave a bias of 0.3%, or of a quarter of a standard error.
_RELATIVE_GAP, _GAP_IN_ERRORS = 0.05, 4
# A closure is rough on a fine scale, but never by this share of the metric.
_ROUGHEST = 0.1


class Differences(NamedTuple):
    """For each metric and entry: the slope, its uncertainty, and the relative step it took."""

    slope: Float[np.ndarray, "m e"]
    error: Float[np.ndarray, "m e"]
    step: Float[np.ndarray, "m e"]


def narrowed(
    objective: Objective, entries: tuple[int, ...], key: PRNGKeyArray, progress: bool | None
) -> Differences:
    """The slopes at the widest step that passes the check. A failure widens the `error`."""

    def attempt(step: float) -> tuple[Differences, np.ndarray, np.ndarray, np.ndarray]:
        args = entries, np.float32(step)
        (slope, size, *gaps), (error, *_) = estimated(_checked, objective, args, key, progress)
        gap = np.abs(np.stack(gaps)).max(axis=0)
        fails = gap > np.maximum(_RELATIVE_GAP * abs(slope), _GAP_IN_ERRORS * error)
        # A simulation's roughness is in its standard error, so what is left is due to the width.
        is_too_wide = objective.is_sampled | (gap > _ROUGHEST * size)
        found = Differences(slope, error + fails * gap, np.full_like(slope, step))
        return found, gap, fails, is_too_wide

    best, gap, going, is_too_wide = attempt(_FIRST_STEP)
    for level in range(1, _MOST_TRIES):
        if not going.any():
            break
        found, next_gap, fails, still_too_wide = attempt(_FIRST_STEP / _NARROWING**level)
        # No change at all, after some at a wider step, only shows that no jump was crossed.
        going &= (is_too_wide | (next_gap < gap)) & (next_gap > 0)
        best = Differences(*np.where(going, found, best))
        gap, going, is_too_wide = next_gap, going & fails, still_too_wide
    return best


def slopes(
    objective: Objective, entries: tuple[int, ...], values: Array, step: ArrayLike, key: Array
) -> Float[Array, "m e"]:
    """Central differences with these relative steps, one-sided at the edge of a domain."""
    ends = _ends(objective, entries, values, step)
    below, above = _measured(objective, entries, values, ends, key)
    return (above - below) / (ends[1] - ends[0])


def _checked(objective: Objective, key: Array, entries: tuple[int, ...], step: Array) -> Array:
    """The slopes, the metric per unit of width, and what a wider step misses in slope and bend."""
    values = objective.values
    centre = values[np.array(entries)]
    ends = jnp.concatenate(
        [_ends(objective, entries, values, s) for s in (step, _NARROWING * step)]
    )
    metrics = _measured(objective, entries, values, ends, key)
    middle = objective.measure(objective.solve(objective.model, key))[:, None]
    widths = ends[1::2] - ends[::2]
    slope, wide_slope = (metrics[1::2] - metrics[::2]) / widths[:, None]
    bend, wide_bend = metrics[1::2] + metrics[::2] - 2 * middle
    # Both ends of a wide step can lie on a plateau, which only the bend reveals.
    is_central = (ends != centre).all(0)
    miss = jnp.where(is_central, (wide_bend / _NARROWING**2 - bend) / widths[0], 0)
    return jnp.stack([slope, abs(metrics).max(0) / widths[0], wide_slope - slope, miss])


def _ends(
    objective: Objective, entries: tuple[int, ...], values: Array, step: ArrayLike
) -> Float[Array, "2 e"]:
    places = np.array(entries)
    low, high = (jnp.asarray(bound[places], values.dtype) for bound in objective.bounds())
    sizes = np.cumsum([len(parameter.entries) for parameter in objective.parameters])
    # Payoffs matter through their differences, so their range is their scale.
    scales = [
        jnp.full_like(x, jnp.where(jnp.ptp(x) > 0, jnp.ptp(x), abs(x).max()))
        for x in jnp.split(values, sizes[:-1])
    ]
    centre, scale = values[places], jnp.concatenate(scales)[places]
    scale = jnp.where(scale > 0, scale, 0.2)
    # Near a bound, the distance to it is the scale: 0.05 for a discount of 0.95.
    room = jnp.minimum(centre - low, high - centre)
    move = jnp.asarray(step, values.dtype) * jnp.where(
        room > 0, jnp.minimum(scale, 2 * room), scale
    )
    return jnp.clip(jnp.stack([centre - move, centre + move]), low, high)


def _measured(
    objective: Objective, entries: tuple[int, ...], values: Array, ends: Array, key: Array
) -> Float[Array, "ends m e"]:
    """The metric with each entry in turn moved to each of its `ends`."""

    def measured(change: tuple[Array, Array]) -> Array:
        model = objective.model_at(values.at[change[0]].set(change[1]))
        return objective.measure(objective.solve(model, key))

    metrics = lax.map(measured, (np.tile(entries, len(ends)), ends.ravel()))
    return metrics.reshape(*ends.shape, -1).mT
