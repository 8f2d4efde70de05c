"""A running average that favours recent values and needs no horizon."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Int, PyTree

from .trees import widen

_BURN_IN = 64
_SAMPLES = 2048


class Average(NamedTuple):
    """The average of `length` values, in at least float32."""

    length: Int[Array, ""]
    value: PyTree


def start_average(value: PyTree) -> Average:
    """An average that stands at `value` until it is given one."""
    return Average(jnp.zeros((), jnp.int32), widen(value))


def restart(average: Average, when: ArrayLike) -> Average:
    """The average, set to forget everything at its next value if `when` is true."""
    return average._replace(length=jnp.where(when, 0, average.length))


def include(average: Average, value: PyTree, hurry: ArrayLike = False) -> Average:
    """The average with one more value.

    The n-th value weighs about n (n / (n + 64))^8. Linear weights cost a third more variance
    than equal ones, and the second factor wipes out a distant start. While `hurry` is true,
    weights grow as n^7 instead, so that the average keeps up with a trend.
    """
    length = jnp.asarray(optax.safe_increment(average.length))
    # Long runs are sampled, since a weight of 1 / n would be lost to rounding in float32.
    stride = 1 + length // _SAMPLES
    n = length.astype(jnp.float32)
    power = jnp.where(hurry, 7, 1).astype(n.dtype) + 8 * _BURN_IN / (n + _BURN_IN)
    rate = stride.astype(n.dtype) * (power + 1) / (n + 8)
    rate = jnp.where(length % stride == 0, jnp.minimum(rate, 1), 0)
    moved = jax.tree.map(
        lambda mean, new: mean + rate * (jnp.asarray(new, mean.dtype) - mean), average.value, value
    )
    return Average(length, moved)
