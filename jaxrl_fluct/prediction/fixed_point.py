"""The fixed point of the Taylor closure, by Newton's method from the linear theory."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int

from ..model import Step
from ..results import Reason
from .dynamics import Dynamics, first_fault
from .expansion import einsum
from .gaussians import Gaussians
from .lyapunov import Linearised
from .matrices import size_of
from .taylor import Sums, Taylor, is_indefinite

MAX_UNKNOWNS = 3000
MAX_TERMS = 2**27
_MOST_ITERATIONS = 12


def fits(method: Taylor, dynamics: Dynamics) -> bool:
    """Whether the moments are few enough for Newton's method."""
    unknowns = dynamics.n_states * (1 + dynamics.size + dynamics.size**2)
    return unknowns <= MAX_UNKNOWNS and unknowns * method.cost(dynamics) <= MAX_TERMS


def taylor_fixed_point(
    method: Taylor, dynamics: Dynamics, t: Step, linear: Linearised
) -> tuple[Gaussians, Int[Array, ""]]:
    """The conditional moments that one step of the closure leaves alone, and any fault in them."""
    if not fits(method, dynamics):
        raise ValueError(
            f"model is too large for the fixed point of Taylor(), with {dynamics.size:,} "
            f"parameters in {dynamics.n_states:,} states; use Lyapunov() or Auto()"
        )
    centre, null = lax.stop_gradient(linear.point), linear.null
    weight, _, cov = lax.stop_gradient(linear.by_state)
    no_offset = jnp.zeros_like(linear.by_state.mean)
    guess, unravel = ravel_pytree(Sums(weight, no_offset, weight[:, None, None] * cov))
    offset = linear.origin.mean - centre
    second = linear.origin.cov + jnp.outer(offset, offset)

    def residual(flat: Array) -> Array:
        sums = unravel(flat)
        after = method.advance(dynamics, t, centre, sums.conditional())[0]
        # A step keeps these totals whatever they are, so they are pinned to their first values.
        excess = Sums(
            sums.mass.sum() - 1,
            einsum("ij,j->i", null, sums.first.sum(0) - offset),
            einsum("ij,jk,kl->il", null, sums.second.sum(0) - second, null),
        )
        change = jax.tree.map(lambda new, old, extra: new - old - extra, after, sums, excess)
        return ravel_pytree(change)[0]

    eps = jnp.finfo(guess.dtype).eps
    spread = size_of(cov) ** 0.5 + eps**0.5 * size_of(centre) + jnp.finfo(guess.dtype).tiny ** 0.25
    units = Sums(1 + 0 * weight, jnp.full_like(no_offset, spread), jnp.full_like(cov, spread**2))

    def newton(function: Callable[[Array], Array], flat: Array) -> tuple[Array, Array]:
        def iterate(carry: tuple) -> tuple:
            count, flat, _ = carry
            jacobian, value = jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(flat)
            change = jnp.linalg.solve(jacobian, value)
            return count + 1, flat - change, size_of(change / ravel_pytree(units)[0])

        def unfinished(carry: tuple) -> Array:
            return (carry[0] < _MOST_ITERATIONS) & (carry[2] > eps**0.5)

        return lax.while_loop(unfinished, iterate, (0, flat, jnp.ones((), flat.dtype)))[1:]

    def solve(linear: Callable[[Array], Array], right: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(guess), right)

    root, last_change = lax.custom_root(residual, guess, newton, solve, has_aux=True)
    offsets = unravel(root).conditional()
    by_state = offsets._replace(mean=centre + offsets.mean)
    whole = jax.tree.map(lambda leaf: leaf[None], lax.stop_gradient(by_state).pooled())
    faults = {
        Reason.NOT_CONVERGED: ~(last_change < eps ** (1 / 3)),
        Reason.NEGATIVE_PROBABILITY: (by_state.weight < -(eps**0.5)).any(),
        Reason.NEGATIVE_VARIANCE: is_indefinite(whole)[0],
    }
    return by_state, first_fault(faults)
