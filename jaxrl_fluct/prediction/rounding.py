"""Noticing steps so small that adding them to the parameters loses them."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from ..simulation.rounding import UNITS_WITHOUT_NOISE
from .dynamics import Dynamics


def steps_are_lost(dynamics: Dynamics, reached: Float[Array, " p"]) -> Bool[Array, ""]:
    """Whether even the largest step is too small for the values `reached`.

    A lost step looks like no step at all, so one is also taken from zero, where none is lost.
    """
    starts = dynamics.starts()
    origins = lax.stop_gradient(jnp.stack([starts.values[0], jnp.zeros_like(reached), reached]))
    moves = jax.vmap(dynamics.branches, (None, 0, None))(jnp.int32(0), origins, starts.state[0])
    size = jnp.nan_to_num(abs(moves.amounts), posinf=0).max()
    return (size > 0) & (
        size <= UNITS_WITHOUT_NOISE * jnp.finfo(reached.dtype).eps * abs(origins[-1]).max()
    )
