"""From trainable action preferences to a policy at every observation."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from .. import checks
from ..model.small_axes import greedy_probabilities

Table = Float[Array, "observations actions"]


def checked_preferences(preferences: Any, features: Array | None, shape: tuple[int, int]) -> Any:
    """`preferences` as a module or a full array of weights, for policies of this `shape`."""
    observations, actions = shape
    if features is not None and len(features) != observations:
        raise ValueError(
            f"features must have a row for each of the {observations} observations, "
            f"got shape {features.shape}"
        )
    if callable(preferences):
        got = jax.eval_shape(lambda: preference_table(preferences, features, observations)).shape
        if got != shape:
            raise ValueError(f"preferences must return {actions} numbers, got shape {got[1:]}")
        return preferences
    full = (observations if features is None else features.shape[1], actions)
    weights = checks.as_floats("preferences", preferences, (0, 1, 2))
    if weights.shape != full[2 - weights.ndim :]:
        raise ValueError(
            f"preferences must be a number, one for each action, or have the shape {full}, "
            f"got shape {weights.shape}"
        )
    return jnp.broadcast_to(weights, full)


def preference_table(preferences: Any, features: Array | None, observations: int) -> Table:
    """The preferences of a table, of linear weights on `features`, or of a module."""
    if callable(preferences):
        inputs = jnp.eye(observations) if features is None else features
        return jnp.asarray(jax.vmap(preferences)(inputs))
    return preferences if features is None else features @ preferences


def log_policy(table: Table, temperature: ArrayLike | None, epsilon: ArrayLike | None) -> Table:
    """Boltzmann at `temperature`, or greedy without one; uniform with probability `epsilon`."""
    if temperature is None:
        return jnp.log(greedy_probabilities(table, 0.0 if epsilon is None else epsilon))
    # Centring first keeps a large common offset from swamping the temperature's gradient.
    centred = table - jax.lax.stop_gradient(table.max(axis=-1, keepdims=True))
    logs = jax.nn.log_softmax(centred / temperature)
    if epsilon is None:
        return logs
    return jnp.log((1 - epsilon) * jnp.exp(logs) + epsilon / table.shape[-1])
