"""Both relations over a run of stochastic gradient descent, and averages over time."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from ..checks import as_count
from .relations import Sides, checked_settings, first_relation, second_relation
from .trees import require_floats

Loss = Callable[[PyTree, PRNGKeyArray], ArrayLike]
MeanLoss = Callable[[PyTree], ArrayLike]


class Monitors(NamedTuple):
    """What `monitor` saw."""

    first: Sides
    """FDR1 at every step."""
    second: Sides | None
    """FDR2 at every step, if the mean loss was given."""
    params: PyTree
    """The final parameters."""


class GradientMoments(NamedTuple):
    """Moments of sampled gradients, over the flattened parameters."""

    mean: Float[Array, " d"]
    """The mean gradient, which is zero in a stationary state."""
    noise_matrix: Float[Array, "d d"]
    """The paper's C: the mean of `g g^T`, with nothing subtracted."""


def monitor(
    loss: Loss,
    params: PyTree,
    step_size: ArrayLike,
    steps: int,
    key: int | PRNGKeyArray = 0,
    *,
    mean_loss: MeanLoss | None = None,
    momentum: ArrayLike = 0.0,
    dampening: ArrayLike = 0.0,
    nesterov: bool = False,
) -> Monitors:
    """Run gradient descent on `loss(params, key)`, recording both sides of FDR1 at every step.

    With `mean_loss(params)`, the loss without its noise, FDR2 is recorded too. The optimiser is
    that of `first_relation`.
    """
    require_floats("params", params)
    keys = jax.random.split(as_key(key), as_count("steps", steps, least=1))
    settings = checked_settings(step_size, momentum, dampening, nesterov)
    return _descend(loss, mean_loss, jax.tree.map(jnp.asarray, params), keys, settings, nesterov)


@eqx.filter_jit
def _descend(
    loss: Loss,
    mean_loss: MeanLoss | None,
    params: PyTree,
    keys: PRNGKeyArray,
    settings: tuple[Array, Array, Array],
    nesterov: bool,
) -> Monitors:
    step_size, momentum, dampening = settings
    optimizer = optax.chain(
        optax.scale_by_learning_rate(1 - dampening, flip_sign=False),
        optax.sgd(step_size, momentum, nesterov),  # pyright: ignore[reportArgumentType]
    )

    def step(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, tuple]:
        params, state = carry
        grads = jax.grad(loss)(params, key)
        updates, state = optimizer.update(grads, state, params)
        arguments = (params, grads, updates, step_size, momentum, dampening, nesterov)
        second = None if mean_loss is None else second_relation(mean_loss, *arguments)
        return (optax.apply_updates(params, updates), state), (first_relation(*arguments), second)

    (params, _), (first, second) = jax.lax.scan(step, (params, optimizer.init(params)), keys)
    return Monitors(first, second, params)


def running_mean(sides: Sides) -> Sides:
    """At each step, each side's mean over the latter half of the steps so far, as Yaida plots."""

    def average(side: ArrayLike) -> Array:
        values = jnp.asarray(side)
        if values.ndim == 0:
            raise ValueError("sides must have time as their first axis, got a single step")
        ends = jnp.arange(1, len(values) + 1)
        sums = jnp.cumulative_sum(values, axis=0, include_initial=True)
        lengths = (ends - ends // 2).reshape(-1, *[1] * (values.ndim - 1))
        return (sums[ends] - sums[ends // 2]) / lengths

    return Sides(average(sides.left), average(sides.right))


def gradient_moments(grads: PyTree) -> GradientMoments:
    """The mean gradient and the noise matrix, from gradients stacked along the first axis."""
    require_floats("grads", grads)
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(grads)]
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(f"grads must share a first axis of samples, got shapes {shapes}")
    samples = jax.vmap(lambda sample: ravel_pytree(sample)[0])(grads)
    return GradientMoments(samples.mean(axis=0), samples.T @ samples / len(samples))


def as_key(key: int | PRNGKeyArray) -> PRNGKeyArray:
    """A JAX key from a seed or a key."""
    return key if isinstance(key, jax.Array) else jax.random.key(as_count("key", key))
