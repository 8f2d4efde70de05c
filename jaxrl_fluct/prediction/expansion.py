"""The closure's one operator: `E[f] = f(m) + tr(hessian(f)(m) V) / 2` (Eq. 9 of the paper)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

# Past this many coordinates, contracting the Hessian is quicker than forming it.
_LARGEST_HESSIAN = 2


class Expansion(NamedTuple):
    """`f(m)`, `E[f]` and `E[(q - m) f]`, the last with `q` along its first axis."""

    value: PyTree
    mean: PyTree
    tilt: PyTree


def expand(
    function: Callable[[Array], PyTree],
    mean: Float[Array, " d"],
    cov: Float[Array, "d d"],
    contracted: bool | None = None,
) -> Expansion:
    """Expectations of `function` to second order, for a distribution with these moments."""
    if contracted is None:
        contracted = len(mean) > _LARGEST_HESSIAN

    def slope(at: Array, direction: Array) -> PyTree:
        return jax.jvp(function, (at,), (direction,))[1]

    def slope_and_bend(column: Array, axis: Array) -> tuple[PyTree, PyTree]:
        return jax.jvp(lambda at: slope(at, column), (mean,), (axis,))

    if contracted:
        # Row i of the Hessian meets only column i of the covariance, so no more is formed.
        tilt, bends = jax.vmap(slope_and_bend)(cov, jnp.eye(len(mean), dtype=mean.dtype))
        trace = jax.tree.map(_summed, bends)
    else:
        tilt = jax.vmap(slope, (None, 0))(mean, cov)
        trace = jax.tree.map(lambda h: einsum("...ij,ij->...", h, cov), jax.hessian(function)(mean))
    value = function(mean)
    return Expansion(value, jax.tree.map(lambda f, h: f + h / 2, value, trace), tilt)


def _summed(terms: Array) -> Array:
    # On the CPU, XLA sums a leading axis many times faster as a product than as a reduction.
    return einsum("i,i...->...", lax.optimization_barrier(jnp.ones(len(terms), terms.dtype)), terms)


def einsum(subscripts: str, *operands: Any) -> Array:
    """`jnp.einsum` at full precision, which a GPU does not give by default."""
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)
