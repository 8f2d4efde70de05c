"""Sampled episodes, reduced as they are played to what a policy gradient needs."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from ..model import take
from .episodic import Episodic, Policy, inverse_cdf

# Steps between checks of whether every run in a batch of runs has finished.
_STRIDE = 32
# Tables this small are carried as separate numbers, which XLA vectorises across runs.
_MOST_UNROLLED = 8


class Episodes(NamedTuple):
    """Means over a batch of episodes. Tables are `[observation, action]`."""

    mean_return: Float[Array, ""]
    visits: Policy
    """How often each action was taken."""
    weighted_visits: Policy
    """The same, times the episode's return."""
    truncated: Int[Array, ""]
    """The number of episodes cut off at `max_steps`. They keep the return they had by then."""


class _Episode(NamedTuple):
    state: Int[Array, ""]
    length: Int[Array, ""]
    weight: Float[Array, ""] | None
    total: Float[Array, ""]
    visits: Any


def play(
    environment: Episodic,
    policy: Policy,
    key: PRNGKeyArray,
    episodes: int,
    max_steps: int,
    discount: ArrayLike | None = None,
) -> Episodes:
    """Play `episodes` episodes back to back.

    Under `vmap`, runs then wait only for the longest sum of episode lengths, which is much closer
    to the mean than the longest episode is.
    """
    dtype, size = policy.dtype, math.prod(policy.shape)
    entries = list(range(size)) if size <= _MOST_UNROLLED else np.arange(size, dtype=np.int32)
    zero, none = jnp.zeros((), dtype), jnp.zeros((), jnp.int32)
    no_visits = jax.tree.map(lambda entry: jnp.zeros(np.shape(entry), dtype), entries)
    offset, salt = jax.random.bits(key, (2,), jnp.uint32)
    rows = tuple(policy[0]) if len(policy) == 1 and size <= _MOST_UNROLLED else None

    def fresh(counter: UInt32[Array, ""]) -> _Episode:
        state = environment.begin(_uniform(counter, salt, dtype))
        return _Episode(state, none, None if discount is None else zero + 1, zero, no_visits)

    def step(_: Any, carry: tuple) -> tuple:
        counter, played, episode, sums = carry
        seen = environment.observe(episode.state)
        choices = take(policy, seen) if rows is None else rows
        # The barrier stops XLA from generating the number again for every sum that uses it.
        action = lax.optimization_barrier(inverse_cdf(choices, _uniform(counter + 1, salt, dtype)))
        state, reward, ended = environment.move(
            episode.state, action, _uniform(counter + 2, salt, dtype)
        )
        entry, weight = seen * policy.shape[1] + action, episode.weight
        episode = _Episode(
            state=state,
            length=episode.length + 1,
            weight=None if weight is None else (weight * discount).astype(dtype),
            total=episode.total + (reward if weight is None else weight * reward).astype(dtype),
            visits=jax.tree.map(lambda n, at: n + (entry == at), episode.visits, entries),
        )
        over = ended | (episode.length >= max_steps)
        weighted = jax.tree.map(lambda n: n * episode.total, episode.visits)
        result = Episodes(episode.total, episode.visits, weighted, (~ended).astype(jnp.int32))
        counts = over & (played < episodes)
        sums = jax.tree.map(lambda old, new: jnp.where(counts, old + new, old), sums, result)
        episode = jax.tree.map(lambda x, y: jnp.where(over, x, y), fresh(counter + 3), episode)
        return counter + 3, played + over, episode, sums

    *_, sums = lax.while_loop(
        lambda carry: carry[1] < episodes,
        lambda carry: lax.fori_loop(0, _STRIDE, step, carry),
        (offset, none, fresh(offset), Episodes(zero, no_visits, no_visits, none)),
    )
    visits, weighted = (jnp.asarray(table).reshape(policy.shape) / episodes for table in sums[1:3])
    return Episodes(sums.mean_return / episodes, visits, weighted, sums.truncated)


def _uniform(counter: UInt32[Array, ""], salt: UInt32[Array, ""], dtype: Any) -> Float[Array, ""]:
    """A hash of the counter. Each stream is short and seeded by `jax.random`, so this suffices.

    Threefry at every step would cost several times as much as the step.
    """
    word = _mix(_mix(counter) ^ salt)
    return (word >> 8).astype(jnp.int32).astype(dtype) * 2.0**-24


def _mix(word: UInt32[Array, ""]) -> UInt32[Array, ""]:
    """The finaliser of Appleby's MurmurHash3."""
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)
