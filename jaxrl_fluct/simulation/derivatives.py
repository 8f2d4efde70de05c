"""Giving values derivatives other than their own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def differentiated_as(twin: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with the derivatives of `twin` to every order."""
    call = jax.custom_jvp(function)
    call.defjvp(lambda arrays, tangents: (call(*arrays), jax.jvp(twin, arrays, tangents)[1]))
    return call


@jax.custom_jvp
def nan_derivative_where(is_biased: Any, value: Array) -> Array:
    """`value`, with NaN for a derivative that would otherwise be biased."""
    return value


@nan_derivative_where.defjvp
def _nan_tangent(primals: tuple[Any, Array], tangents: tuple[Any, Array]) -> tuple[Array, Array]:
    is_biased, value = primals
    return value, tangents[1] * jnp.where(is_biased, jnp.nan, 1).astype(value.dtype)
