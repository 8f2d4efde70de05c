"""Weighted Gaussians: what a closure carries, and how it is pooled and factored."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from .expansion import einsum

# Larger matrices are factored in a loop, since unrolling it would be slow to compile.
_LARGEST_UNROLLED = 8


class Gaussians(NamedTuple):
    """Weights, means and covariances. `cov` holds only variances if it has the shape of `mean`."""

    weight: Float[Array, "..."]
    mean: Float[Array, "... d"]
    cov: Float[Array, "... d d"] | Float[Array, "... d"]

    @property
    def is_full(self) -> bool:
        return self.cov.ndim > self.mean.ndim

    @property
    def var(self) -> Float[Array, "... d"]:
        return jnp.diagonal(self.cov, axis1=-2, axis2=-1) if self.is_full else self.cov

    def pooled(self) -> "Gaussians":
        """One Gaussian with the moments of all those along the last batch axis."""
        whole = fitted(self.weight, self.mean, self.is_full)
        share = ratio(self.weight, whole.weight[..., None])
        axis = share.ndim - 1
        within = (jnp.expand_dims(share, range(axis + 1, self.cov.ndim)) * self.cov).sum(axis)
        return whole._replace(cov=whole.cov + within)


def fitted(weight: Float[Array, "... n"], values: Float[Array, "... n d"], full: bool) -> Gaussians:
    """The moments of weighted points. The covariance is centred, so float32 keeps it."""
    total = weight.sum(-1)
    share = ratio(weight, total[..., None])[..., None]
    rough = lax.stop_gradient((share * values).sum(-2))
    shifted = values - rough[..., None, :]
    correction = (share * shifted).sum(-2)
    centred = shifted - correction[..., None, :]
    if full:
        cov = einsum("...ni,...nj->...ij", share * centred, centred)
    else:
        cov = (share * centred**2).sum(-2)
    return Gaussians(total, rough + correction, cov)


def fitted_by_state(
    weight: Float[Array, " n"],
    values: Float[Array, "n d"],
    state: Int[Array, " n"],
    n_states: int,
    full: bool = True,
) -> Gaussians:
    """The probability of each state, and the moments of its points."""
    return jax.vmap(lambda own: fitted(jnp.where(state == own, weight, 0), values, full))(
        jnp.arange(n_states)
    )


def ratio(top: Array, bottom: Array) -> Array:
    """`top / bottom`, or zero where `bottom` is so small that a derivative would overflow."""
    void = abs(bottom) < jnp.finfo(bottom.dtype).tiny ** 0.25
    return top * jnp.where(void, 0, 1 / jnp.where(void, 1, bottom))


def factor(cov: Float[Array, "d d ..."]) -> Float[Array, "d d ..."]:
    """Vectors `f[k]` whose outer products sum to `cov`, which may be singular.

    This is Cholesky's method, leaving out each pivot that is no more than rounding error. Any
    batch axes come last.
    """
    size, info = len(cov), jnp.finfo(cov.dtype)

    def eliminate(rest: Array, k: Array | int) -> tuple[Array, Array]:
        pivot = rest[k, k]
        void = pivot <= 16 * size * info.eps * cov[k, k] + info.tiny**0.5
        vector = rest[k] * jnp.where(void, 0, lax.rsqrt(jnp.where(void, 1, pivot)))
        return rest - vector[:, None] * vector[None], vector

    if size > _LARGEST_UNROLLED:
        return lax.scan(eliminate, cov, jnp.arange(size))[1]
    rest, vectors = cov, []
    for k in range(size):
        rest, vector = eliminate(rest, k)
        vectors.append(vector)
    return jnp.stack(vectors)
