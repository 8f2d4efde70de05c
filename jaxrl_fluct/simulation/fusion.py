"""Steering XLA's CPU compiler, which gives each fused loop a single output.

It recomputes cheap values in every loop that reads them, once for each entry of that loop.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import scheduling_groups
from jax.extend.core import Jaxpr, jaxprs_in_params
from jaxtyping import Array

Pin = Callable[[Array], Array]

ELEMENTWISE = frozenset(
    """abs add and atan2 cbrt ceil clamp clz complex convert_element_type copy cos div eq erf
    erf_inv erfc exp exp2 expm1 floor ge gt imag integer_pow is_finite le log log1p logistic lt max
    min mul ne neg not or population_count pow real rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sqrt square stop_gradient sub tan tanh xor
    add_any""".split()  # noqa: SIM905
)
_NEEDS_NO_RUNTIME = ELEMENTWISE | frozenset(
    """argmax argmin bitcast_convert_type broadcast_in_dim concatenate cond custom_jvp_call
    dynamic_slice dynamic_update_slice gather iota jit optimization_barrier pad reduce_and
    reduce_max reduce_min reduce_or reduce_prod reduce_sum reshape rev scan slice squeeze stack
    transpose unstack while""".split()  # noqa: SIM905
)


def pin(value: Array) -> Array:
    """`value`, computed once and stored."""
    if jax.__version_info__ >= (0, 11):
        return lax.optimization_barrier(value)
    # JAX 0.10 drops barriers before it fuses. It never repeats a division, and LLVM then
    # removes a division by one.
    if value.dtype == bool:
        return value
    if jnp.iscomplexobj(value):
        # That division would stay, but no fusion crosses a branch either.
        return lax.cond(lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, value)
    return lax.div(value, lax.optimization_barrier(jnp.ones_like(value)))


def unpinned(value: Array) -> Array:
    """The choice for accelerators, whose kernels have many outputs and are costly to launch."""
    return value


def fits_one_kernel(jaxpr: Jaxpr) -> bool:
    """Whether every operation is one that XLA can emit without calling its runtime."""
    return all(
        equation.primitive.name in _NEEDS_NO_RUNTIME
        and all(map(fits_one_kernel, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function`, loops included, to one machine-code function, as XLA does tiny loops."""
    # JAX 0.10 offers this function only here.
    tagged = scheduling_groups.xla_metadata_call  # pyright: ignore[reportPrivateImportUsage]
    return tagged(function, xla_cpu_small_call="true", inlineable="false")
