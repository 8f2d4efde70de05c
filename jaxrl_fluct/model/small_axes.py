"""Helpers for the short axes of one run: actions, observations and states."""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

Index = Int[ArrayLike, ""]


class Add(eqx.Module):
    """Return this from `step` in place of a leaf, to mean `leaf.at[index].add(amount)`.

    Closures then differentiate only the entries that change, and large tables update in place.
    `index` is an integer or a tuple of integers for the leading axes.
    """

    index: Any
    amount: Any

    def applied_to(self, leaf: Array) -> Array:
        return leaf.at[self.index].add(jnp.asarray(self.amount).astype(leaf.dtype))


def take(array: ArrayLike, *index: Index) -> Array:
    """`array[index]` along the leading axes, without the cost of wrapping negative indices."""
    array = jnp.asarray(array)
    rest = array.shape[len(index) :]
    start = [jnp.asarray(i, jnp.int32) for i in (*index, *[0] * len(rest))]
    sizes = (1,) * len(index) + rest
    return lax.dynamic_slice(array, start, sizes, allow_negative_indices=False).reshape(rest)


def softmax(logits: Float[Array, "... n"]) -> Float[Array, "... n"]:
    """Probabilities from logits. It shares its work with `draw.categorical` on the same logits."""
    weights = softmax_weights(logits)
    return weights / weights.sum(-1, keepdims=True)


def softmax_weights(logits: Float[Array, "... n"]) -> Float[Array, "... n"]:
    """`exp(logits)`, scaled so that the largest is one."""
    return jnp.exp(logits - lax.stop_gradient(logits).max(-1, keepdims=True))


def greedy_probabilities(
    values: Float[Array, "... n"], epsilon: ArrayLike
) -> Float[Array, "... n"]:
    """The epsilon-greedy policy, with tied best values sharing their probability equally."""
    best = (values == values.max(-1, keepdims=True)).astype(values.dtype)
    epsilon = jnp.asarray(epsilon)[..., None]
    return epsilon / values.shape[-1] + (1 - epsilon) * best / best.sum(-1, keepdims=True)


def join_indices(indices: Sequence[Index], sizes: Sequence[int]) -> Int[Array, ""]:
    """One integer for several, the last varying fastest."""
    joined = jnp.int32(0)
    for index, size in zip(indices, sizes, strict=True):
        joined = joined * size + jnp.asarray(index, jnp.int32)
    return joined


def split_index(joined: Index, sizes: Sequence[int]) -> tuple[Int[Array, ""], ...]:
    """The inverse of `join_indices`."""
    # Unsigned division by a constant needs no correction for the sign.
    unsigned = jnp.asarray(joined).astype(jnp.uint32)
    quotients = [unsigned // math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return tuple(
        lax.rem(quotient, jnp.uint32(size)).astype(jnp.int32)
        for quotient, size in zip(quotients, sizes, strict=True)
    )
