"""The fluctuation-dissipation relations, one step at a time.

Each function returns both sides for one step, from the parameters *before* it. In a stationary
state their time averages agree. Return them from `lax.scan`, or collect them in a loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PyTree

from ..checks import as_floats, require
from .trees import dot


class Sides(NamedTuple):
    """The two sides of a relation, for one step or with time as the first axis."""

    left: Float[Array, "..."]
    right: Float[Array, "..."]


def first_relation(
    params: PyTree,
    grads: PyTree,
    updates: PyTree,
    step_size: ArrayLike,
    momentum: ArrayLike = 0.0,
    dampening: ArrayLike = 0.0,
    nesterov: bool = False,
) -> Sides:
    """FDR1 and FDR1': `theta . g` against `a (1 + mu) / (2 (1 - nu)) |v|^2`.

    The optimiser is `v' = mu v - (1 - nu) g`, `theta' = theta + a v'`. `optax.sgd` has no
    dampening, and `optax.ema(mu, debias=False)` has `nu = mu`. With Nesterov's momentum the right
    side is `(1 - mu) / (2 a) |u|^2 + mu^2 u . v`, for the update `u`.

    Args:
        params: the parameters at which `grads` was taken.
        grads: the sampled gradient of the loss, weight decay included.
        updates: what the optimiser adds to `params`.
        step_size: `a`, including any scheduler's scale.
        momentum: `mu`.
        dampening: `nu`.
        nesterov: as in `optax.sgd`.
    """
    force = _thermal_force(grads, updates, step_size, momentum, dampening, nesterov)
    return Sides(dot(params, grads), dot(updates, force))


def second_relation(
    mean_loss: Callable[[PyTree], ArrayLike],
    params: PyTree,
    grads: PyTree,
    updates: PyTree,
    step_size: ArrayLike,
    momentum: ArrayLike = 0.0,
    dampening: ArrayLike = 0.0,
    nesterov: bool = False,
) -> Sides:
    """FDR2: `|grad f|^2` against `(a / 2) g . H g`, or its form with momentum.

    `mean_loss` is the loss `f` over all the data, since a sampled gradient's square is biased.
    The other arguments are those of `first_relation`. The relation is exact on a quadratic, and
    otherwise holds to first order in `a`. It costs one Hessian-vector product.
    """
    force = _thermal_force(grads, updates, step_size, momentum, dampening, nesterov)
    tangent = optax.tree.cast_like(updates, params)
    gradient, curved = jax.jvp(jax.grad(mean_loss), (params,), (tangent,))
    return Sides(dot(gradient, gradient), dot(curved, force))


def policy_gradient_relation(
    params: PyTree,
    grads: PyTree,
    step_size: ArrayLike,
    temperature: ArrayLike | None = None,
    temperature_grad: ArrayLike | None = None,
) -> Sides:
    """Eq. (11): `theta . g` against `-(a / 2) |g|^2`, for ascent along sampled gradients of J.

    Pass the temperature and dJ/dtau only if it too is trained at every step; they join `theta`
    and `g`, as in the paper's FDR1RL. If the preferences are linear in `theta`, that left side is
    zero at every step, so such training has no stationary state unless a penalty pins the scale.
    """
    if (temperature is None) != (temperature_grad is None):
        raise ValueError("temperature and temperature_grad must be given together, got only one")
    params, grads = (params, temperature), (grads, temperature_grad)
    return Sides(dot(params, grads), -_as_step_size(step_size) / 2 * dot(grads, grads))


def universal_relation(params: PyTree, updates: PyTree) -> Sides:
    """`-theta . u` against `|u|^2 / 2`, which holds for every optimiser, Adam included."""
    return Sides(-dot(params, updates), dot(updates, updates) / 2)


def checked_settings(
    step_size: ArrayLike, momentum: ArrayLike, dampening: ArrayLike, nesterov: bool
) -> tuple[Array, Array, Array]:
    """The step size, momentum and dampening as arrays, within their domains."""
    mu, nu = as_fraction("momentum", momentum), as_fraction("dampening", dampening)
    if nesterov:
        require("dampening", nu, lambda x: x == 0, "0 with Nesterov's momentum")
    return _as_step_size(step_size), mu, nu


def as_fraction(name: str, value: ArrayLike) -> Float[Array, ""]:
    """`value` as a number from 0 up to, but not including, 1."""
    fraction = as_floats(name, value, 0)
    require(name, fraction, lambda x: (x >= 0) & (x < 1), "at least 0 and below 1")
    return fraction


def _as_step_size(value: ArrayLike) -> Float[Array, ""]:
    step_size = as_floats("step_size", value, 0)
    require("step_size", step_size, lambda x: x > 0, "positive")
    return step_size


def _thermal_force(
    grads: PyTree,
    updates: PyTree,
    step_size: ArrayLike,
    momentum: ArrayLike,
    dampening: ArrayLike,
    nesterov: bool,
) -> PyTree:
    """The vector whose product with `u` is FDR1's right side, and with `H u` is FDR2's."""
    a, mu, nu = checked_settings(step_size, momentum, dampening, nesterov)
    factor = (1 + mu) / (2 * (1 - nu) * a)
    if not nesterov:
        return jax.tree.map(lambda u: factor * u, updates)
    # Nesterov's update is u = a (mu v - g), which gives v without reading the optimiser's state.
    return jax.tree.map(lambda u, g: factor * u + mu * jnp.asarray(g), updates, grads)
