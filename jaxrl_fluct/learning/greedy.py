"""Greedy play: when it has stopped changing, and the cycle in which it ends."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PyTree

from .. import checks
from ..environments import Environment
from ..environments.base import Actions, Average
from ..learners.base import Table
from ..model import Add, take
from .seats import Seat


class StableGreedy(eqx.Module):
    """Stops a run once no greedy action, at any observation, has changed for `steps` steps."""

    steps: Int[Array, ""]

    def __init__(self, steps: int) -> None:
        self.steps = jnp.int32(checks.as_count("steps", steps, least=1, most=2**31 - 1))


def changes_greedy(seat: Seat, params: PyTree, changes: PyTree) -> Bool[Array, ""]:
    """Whether an update alters the best actions in any row. An `Add` costs one row at most."""
    table, change = seat.table(params), seat.learner.table(changes)
    if not isinstance(change, Add):
        return _differ(table, seat.table(changes))
    index = change.index if isinstance(change.index, tuple) else (change.index,)
    own = seat.learner.table(params)
    if own.ndim == 1 or any(isinstance(i, slice) or jnp.ndim(i) for i in index):
        return _differ(table, change.applied_to(own).reshape(table.shape))
    row, amount = take(table, index[0]), jnp.asarray(change.amount).astype(table.dtype)
    if len(index) == 1:
        return _differ(row, row + amount)
    rival = jnp.where(jnp.arange(len(row), dtype=jnp.int32) == index[1], -jnp.inf, row).max()
    old = take(table, *index)
    new = old + amount
    return ((old > rival) != (new > rival)) | ((old < rival) != (new < rival))


def cycle_average(environment: Environment, tables: Sequence[Table], state: Any) -> Average:
    """The average over the cycle that greedy play reaches from `state`. Ties go to the first."""
    count = environment.n_states
    states = jnp.arange(count, dtype=jnp.int32)
    best = [table.argmax(-1).astype(jnp.int32) for table in tables]

    def greedy(state: Array) -> Actions:
        return [take(own, seen) for own, seen in zip(best, environment.observe(state), strict=True)]

    actions = jax.vmap(greedy)(states)
    successors = jax.vmap(environment.successor)(states, actions)

    def follow(state: Array, _: None) -> tuple[Array, Array]:
        return take(successors, state), state

    # Any path is on its cycle within `count` steps, and round it within as many again.
    _, path = lax.scan(follow, jnp.asarray(state, jnp.int32), length=2 * count)
    on_cycle = jnp.zeros(count, tables[0].dtype).at[path[count:]].set(1)

    def average(function: Callable[[Any, Actions], Any]) -> Any:
        values = jax.vmap(function)(states, actions)
        return jax.tree.map(lambda x: (jnp.moveaxis(x, 0, -1) * weights).sum(-1), values)

    weights = on_cycle / on_cycle.sum()
    return average


def _differ(before: Array, after: Array) -> Bool[Array, ""]:
    old, new = (values == values.max(-1, keepdims=True) for values in (before, after))
    return (old != new).any()
