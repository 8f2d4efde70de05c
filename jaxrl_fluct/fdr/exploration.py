"""The exploration half of Algorithm 1: a temperature or an epsilon that tunes itself."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import ArrayLike, PyTree

from ..checks import as_floats, one_of, require
from .averaging import Average, include, restart, start_average
from .scheduler import read_schedule

EXPLORATION_STEP = 0.2
_SMALLEST = 1e-6
_LARGEST = {"temperature": 1e6, "epsilon": 1.0}


class ExplorationState(NamedTuple):
    """The state of `schedule_exploration`."""

    inner: optax.OptState
    slope: Average  # of the loss in the parameter's logarithm, since the scale last changed


def schedule_exploration(
    optimizer: optax.GradientTransformation,
    where: Callable[[Any], Any],
    kind: Literal["temperature", "epsilon"] = "temperature",
    step_size: ArrayLike = EXPLORATION_STEP,
    largest_move: ArrayLike = 0.25,
    every_step: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Algorithm 1 in full: at each cut of the step size, also move the exploration parameter.

    The parameter is a leaf of `params`, so autodiff supplies its gradient with the others. It is
    held still between cuts. At a cut, its logarithm moves by `-step_size` times the averaged
    slope of the loss, which is uphill in the return J when the loss is -J.

    Args:
        optimizer: any optimiser, which must include `scale_by_fdr` unless `every_step` is set.
        where: picks the leaf, as in `eqx.tree_at`: `lambda params: params["temperature"]`.
        kind: sets the domain. A temperature stays positive, and an epsilon also at most 1.
        step_size: the paper's Y, in units of one over the loss.
        largest_move: bounds each change of the logarithm.
        every_step: let `optimizer` train the leaf at every step instead, within the same bounds.
            Use it when nothing else is trained, for then nothing else can become stationary.
    """
    one_of("kind", kind, _LARGEST)
    if not callable(where):
        raise TypeError(f"where must be a function from params to one leaf, got {where!r}")
    rate, reach = as_floats("step_size", step_size, 0), as_floats("largest_move", largest_move, 0)
    require("step_size", rate, lambda x: x >= 0, "non-negative")
    require("largest_move", reach, lambda x: x > 0, "positive")
    inner = optax.with_extra_args_support(optimizer)

    def init(params: PyTree) -> ExplorationState:
        value = where(params)
        if not eqx.is_inexact_array(value):
            raise TypeError(f"where must pick one float array from params, got {value!r}")
        most = _LARGEST[kind]
        require(kind, value, lambda x: (x > 0) & (x <= most), f"above 0 and at most {most:g}")
        state = inner.init(params)
        if not every_step:
            read_schedule(state)  # fails now, and clearly, if there is no scheduler
        return ExplorationState(state, start_average(jnp.zeros_like(value)))

    def update(
        updates: PyTree, state: Any, params: PyTree = None, **extra_args: Any
    ) -> tuple[PyTree, ExplorationState]:
        gradient = where(updates)
        if not every_step:
            updates = eqx.tree_at(where, updates, jnp.zeros_like(gradient))
        updates, inner_state = inner.update(updates, state.inner, params, **extra_args)
        value, slope = where(params), state.slope

        if every_step:
            target = value + where(updates)
        else:
            before, after = read_schedule(state.inner), read_schedule(inner_state)
            slope = include(slope, value * gradient)
            target = value * jnp.exp(jnp.where(after.cuts > before.cuts, -rate * slope.value, 0))
            slope = restart(slope, when=after.scale != before.scale)

        target = jnp.clip(target, value * jnp.exp(-reach), value * jnp.exp(reach))
        move = jnp.clip(target, jnp.minimum(value, _SMALLEST), _LARGEST[kind]) - value
        updates = eqx.tree_at(where, updates, move.astype(gradient.dtype))
        return updates, ExplorationState(inner_state, slope)

    return optax.GradientTransformationExtraArgs(init, update)
