"""Mean-field paths that start from chosen points of a plane of two coordinates."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ..model import Model
from ..model.coordinates import Coordinates, Observable
from ..model.survey import survey
from ..prediction.dynamics import Dynamics
from ..prediction.field import Field
from ..prediction.mean_field import mean_field
from ..prediction.readout import Readout

_NEWTON_STEPS = 20
_SAVED_STEPS = 150


def paths_from(
    model: Model, steps: int, observable: Observable, pair: list[int], points: np.ndarray
) -> Float[np.ndarray, "points S 2"]:
    """The path of the coordinates `pair` from each of the `points`, with NaN where it fails."""
    coordinates = Coordinates(model, survey(model), observable)
    saves = tuple(saved_along(steps).tolist())
    return np.asarray(_paths(model, coordinates, tuple(pair), saves, jnp.asarray(points)))


def saved_along(steps: int) -> np.ndarray:
    """Steps that crowd at the start, where a path moves fastest."""
    return np.unique(np.round(steps * np.linspace(0, 1, _SAVED_STEPS) ** 2).astype(int))


@eqx.filter_jit
def _paths(
    model: Model,
    coordinates: Coordinates,
    pair: tuple[int, ...],
    saves: tuple[int, ...],
    points: Array,
) -> Array:
    """Each start is the model's own last parameters, moved as little as will reach the point."""
    dynamics, zero = Dynamics(model), jnp.int32(0)
    anchor = mean_field(model, saves[-1], save_at=saves[-1:], throw=False).mean[-1]
    # Moving only as the model's own steps do keeps probabilities, say, summing to one.
    field = Field(dynamics, zero)
    moves = jax.vmap(field.moves)(jnp.stack([field.first.mean, anchor]))
    increments = jnp.nan_to_num(moves.increments.reshape(-1, len(anchor)))
    _, sizes, directions = jnp.linalg.svd(increments, full_matrices=False)
    free = jnp.where(sizes > 1e-4 * sizes[0], directions.T, 0)
    lengths = 0.5 ** jnp.arange(16, dtype=anchor.dtype)[:, None]

    def path(point: Array) -> Array:
        def miss(values: Array) -> Array:
            seen = Readout(dynamics, coordinates).at(zero, values, zero)
            return seen[np.array(pair)] - point.astype(seen.dtype)

        def improve(_: int, values: Array) -> Array:
            direction = free @ jnp.linalg.pinv(jax.jacfwd(miss)(values) @ free) @ miss(values)
            tries = jnp.concatenate([values[None], values - lengths * direction])
            return tries[jnp.nanargmin((jax.vmap(miss)(tries) ** 2).sum(-1))]

        start = lax.fori_loop(0, _NEWTON_STEPS, improve, anchor)
        result = mean_field(model, saves[-1], start, saves, coordinates.observable, throw=False)
        return jnp.where(result.ok[:, None], result.mean[:, np.array(pair)], jnp.nan)

    return jax.vmap(path)(points)
