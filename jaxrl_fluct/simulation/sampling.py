"""The `draw` of a simulation: choices by inverse distribution function, from uniforms."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from ..model.draw import Draw, Shape
from ..model.small_axes import softmax_weights
from ..model.survey import Site
from . import fusion
from .derivatives import differentiated_as, nan_derivative_where
from .fusion import Pin
from .generator import random_words, to_uniform

# Marks the choices, which a backward pass should store and not draw again.
DRAWN = "drawn"
# Longer axes use `cumsum`: unrolled, they would take too long to compile.
_LONGEST_UNROLLED = 128
# Probabilities may miss their constraints by this much, through rounding.
_SLACK = 1e-4


def pairs_needed(sites: Sequence[Site]) -> int:
    """How many stream keys these draws use: one for two uniforms, and one for each `key()`."""
    keys = sum(site.kind == "key" for site in sites)
    return _uniform_pairs(sites) + keys


def _uniform_pairs(sites: Sequence[Site]) -> int:
    per_entry = {"key": 0, "greedy": 2}
    return math.ceil(sum(site.size * per_entry.get(site.kind, 1) for site in sites) / 2)


class SamplingDraw(Draw):
    """The draws of step `t` of one run.

    `valid` says whether every choice had proper probabilities. If `scored`, `log_probability`
    is a zero with the derivatives of the choices' log-probability: a gradient's score term.
    """

    def __init__(
        self,
        dtype: np.dtype,
        sites: Sequence[Site],
        keys: UInt32[Array, "pairs 2"],
        run: UInt32[Array, ""],
        t: Int[Array, ""],
        pin: Pin,
        scored: bool,
    ) -> None:
        super().__init__(dtype)
        self.valid = jnp.bool(True)
        self.log_probability = jnp.zeros((), dtype)
        self._pin, self._scored, self._counter = pin, scored, (run, t)
        pairs = _uniform_pairs(sites)
        self._spare_keys = iter(keys[pairs:])
        words = random_words(keys[:pairs], run, t)
        # A fusion that reads the generator at several entries takes exponentially long to compile.
        store = fusion.pin if pairs > 1 else pin
        # As one complex array, both words come from a single pass of the generator.
        both = store(lax.complex(*(to_uniform(word, dtype) for word in words)))
        self._uniforms, self._used = jnp.concatenate([both.real, both.imag]), 0

    def _uniform(self, shape: Shape) -> Float[Array, "..."]:
        first, self._used = self._used, self._used + math.prod(shape)
        return lax.slice_in_dim(self._uniforms, first, self._used).reshape(shape)

    def _normal(self, shape: Shape) -> Float[Array, "..."]:
        return self._pin(math.sqrt(2) * lax.erf_inv(2 * self._uniform(shape) - 1))

    def _key(self) -> PRNGKeyArray:
        words = random_words(next(self._spare_keys), *self._counter)
        return jax.random.wrap_key_data(jnp.stack(words), impl="threefry2x32")

    def _choose(self, options: Float[Array, "... n"], logits: bool) -> Int[Array, "..."]:
        uniform = self._uniform(options.shape[:-1]).astype(options.dtype)
        if logits and options.shape[-1] == 2:
            first, second = _columns(options)
            scaled = uniform * (1 + jnp.exp(second - first))
            index, valid = (scaled > 1).astype(jnp.int32), ~jnp.isnan(scaled)
        else:
            weights = softmax_weights(options) if logits else options
            index, total = self._invert(lax.stop_gradient(weights), uniform)
            valid = total > 0 if logits else (abs(total - 1) < _SLACK) & (weights > -_SLACK).all(-1)
        index = self._settled(index, valid, options.shape[-1])
        if self._scored:
            self._score(_log_probability(options, index, logits))
        return index

    def _greedy(self, values: Float[Array, "... n"], epsilon: Array) -> Int[Array, "..."]:
        shape, count = values.shape[:-1], values.shape[-1]
        explores, uniform = self._uniform(shape) < epsilon, self._uniform(shape)
        best = values.max(-1, keepdims=True)
        bar = jnp.where(explores[..., None], -jnp.inf, best)
        candidates = jnp.where(values >= bar, 1, jnp.zeros_like(values))
        index, total = self._invert(candidates, uniform.astype(values.dtype), are_counts=True)
        index = self._settled(index, (total > 0) & (epsilon >= 0) & (epsilon <= 1), count)
        if self._scored:
            # Without exploration no run can show its effect, so that derivative is NaN.
            epsilon = nan_derivative_where(epsilon == 0, epsilon)
            self._score(_greedy_log_probability(epsilon, values == best, index))
        return index

    def _invert(
        self, weights: Array, uniform: Array, are_counts: bool = False
    ) -> tuple[Int[Array, "..."], Array]:
        """The index at which the running sum of `weights` passes `uniform` times their total.

        The total is the last running sum to the bit, so a weight of zero is never chosen.
        """
        if weights.shape[-1] > _LONGEST_UNROLLED:
            running = lax.cummax(jnp.where(weights > 0, weights.cumsum(-1), 0), weights.ndim - 1)
            total = running[..., -1] + 0 * weights.sum(-1)
            return (running <= (uniform * total)[..., None]).sum(-1, dtype=jnp.int32), total
        # XLA would store every running sum if it saw them on the way to the total. Counts can be
        # totalled backwards instead; other weights are read again from a pinned copy.
        terms = _columns(weights)
        total = self._pin(functools.reduce(lax.add, terms[::-1] if are_counts else terms))
        threshold = uniform * total
        index, running = jnp.zeros(uniform.shape, jnp.int32), jnp.zeros_like(total)
        for weight in (terms if are_counts else _columns(self._pin(weights)))[:-1]:
            running = lax.add(running, weight)
            index = lax.add(index, lax.le(running, threshold).astype(jnp.int32))
        return index, total

    def _settled(self, index: Array, valid: Array, count: int) -> Int[Array, "..."]:
        """`index`, computed once, in the same pass as its validity."""
        stored = self._pin(jnp.where(valid, index, jnp.iinfo(jnp.int32).min))
        stored = checkpoint_name(stored, DRAWN) if self._scored else stored
        self.valid &= (stored >= 0).all()
        # The mask also tells the compiler the range, so it drops the wrapping of negative indices.
        return stored & (2 ** (count - 1).bit_length() - 1)

    def _score(self, log_probabilities: Array) -> None:
        # Only derivatives are ever used, so a call that is not differentiated computes none of it.
        as_zero = differentiated_as(lambda value: value, lambda value: jnp.zeros_like(value))
        self.log_probability += as_zero(log_probabilities.sum().astype(self.dtype))


def _columns(array: Array) -> list[Array]:
    return [lax.index_in_dim(array, i, -1, keepdims=False) for i in range(array.shape[-1])]


def _chosen(options: Array, index: Int[Array, "..."]) -> Array:
    is_chosen = lax.broadcasted_iota(jnp.int32, options.shape, options.ndim - 1) == index[..., None]
    return jnp.where(is_chosen, options, 0).sum(-1)


def _greedy_log_probability(epsilon: Array, is_best: Array, index: Int[Array, "..."]) -> Array:
    chose_best = _chosen(is_best, index) / is_best.sum(-1)
    return jnp.log(epsilon / is_best.shape[-1] + (1 - epsilon) * chose_best)


def _log_probability(options: Array, index: Int[Array, "..."], logits: bool) -> Array:
    if logits and options.shape[-1] == 2:
        first, second = _columns(options)
        return _log_sigmoid(jnp.where(index == 1, second - first, first - second))
    weights = softmax_weights(options) if logits else options
    return jnp.log(_chosen(weights, index) / weights.sum(-1))


def _log_sigmoid(lead: Array) -> Array:
    # A chosen option never trails by enough to overflow.
    return -jnp.log1p(jnp.exp(-lead))
