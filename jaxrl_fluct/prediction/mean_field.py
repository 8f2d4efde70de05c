"""`mean_field` and `drift`: the deterministic limit of small steps."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import checks
from ..model import Model, Step
from ..model.coordinates import Coordinates, Observable, flatten
from ..model.timeline import saved_steps, scan_saving
from ..results import MeanField, Reason
from ..results.reliability import vetted
from . import matrices
from .dynamics import Dynamics, either, first_fault
from .field import Field
from .method import Saves, guarded
from .readout import Readout
from .rounding import steps_are_lost


def mean_field(
    model: Model,
    steps: int,
    start: Any = None,
    save_at: Sequence[int] | np.ndarray | None = None,
    observable: Observable = None,
    *,
    throw: bool = True,
) -> MeanField:
    """The path on which each step is replaced by its average. It is in the result's `mean`.

    Args:
        start: the first parameters, flat or shaped like `params`. By default their initial mean.
        save_at, observable, throw: as for `predict`.
    """
    dynamics = Dynamics(model)
    dynamics.refuse_stopping("mean_field")
    saves = tuple(saved_steps(steps, save_at)[1].tolist())
    coordinates = Coordinates(model, dynamics.shapes, observable)
    start = None if start is None else as_flat("start", start, dynamics)
    result = _path(model, coordinates, start, saves)
    if checks.is_traced(result):
        readout = Readout(dynamics, coordinates)
        result = guarded(result, readout, dynamics.jumps or readout.jumps)
    return vetted(result, throw)


def drift(model: Model, params: Any, t: Any = 0) -> Float[Array, " d"]:
    """The mean change of the flattened `params` in step `t`, the state being at equilibrium."""
    dynamics = Dynamics(model)
    dynamics.refuse_stopping("drift")
    return _drift(model, as_flat("params", params, dynamics), as_step(t))


def as_flat(name: str, given: Any, dynamics: Dynamics) -> Float[Array, " d"]:
    """Parameters as one vector, from a vector or from a pytree like `params`."""
    leaves = [checks.as_floats(name, leaf) for leaf in jax.tree.leaves(given)]
    count = sum(leaf.size for leaf in leaves)
    if count != dynamics.size:
        raise ValueError(f"{name} must hold {dynamics.size} numbers, like params, got {count}")
    return flatten(leaves, dynamics.dtype)


def as_step(t: Any) -> Step:
    return jnp.int32(t if checks.is_traced(t) else checks.as_count("t", t, most=2**31 - 1))


@eqx.filter_jit
def _drift(model: Model, values: Float[Array, " d"], t: Step) -> Float[Array, " d"]:
    return Field(Dynamics(model), t).drift(values)


@eqx.filter_jit
def _path(model: Model, coordinates: Coordinates, start: Array | None, saves: Saves) -> MeanField:
    dynamics, steps = Dynamics(model), np.array(saves, np.int32)
    field, readout = Field(dynamics, jnp.int32(0)), Readout(dynamics, coordinates)

    def step(t: Step, carry: tuple) -> tuple:
        values, lost, occupancy, fault = carry
        moves = Field(dynamics, t).moves(values)
        # Compensated summation keeps steps that are smaller than the rounding of the values.
        change = moves.average(occupancy, moves.increments) + lost
        after, spread = values + change, matrices.apply(moves.transition.T, occupancy)
        found = dynamics.fault(moves.branches, occupancy[:, None] * moves.branches.weight)
        return after, change - (after - values), spread / spread.sum(), either(fault, found)

    def record(t: Step, carry: tuple) -> tuple:
        values, _, occupancy, fault = carry
        if coordinates.observable is None:
            return values, values, fault
        seen = jax.vmap(readout.at, (None, None, 0))(t, values, field.states)
        return values, (occupancy[:, None] * seen).sum(0), fault

    start = field.first.mean if start is None else start
    carry = start, jnp.zeros_like(start), field.first_occupancy, field.first_fault
    values, seen, fault = scan_saving(step, record, carry, saves[-1], steps)[1]
    faults = {
        Reason.NON_FINITE: ~(jnp.isfinite(values).all(-1) & jnp.isfinite(seen).all(-1)),
        Reason.STEPS_LOST: not dynamics.has_exact_amounts
        and steps_are_lost(dynamics, values[-1]) & (steps > 0),
    }
    return MeanField(
        names=coordinates.names,
        steps=jnp.asarray(steps),
        mean=seen,
        var=jnp.zeros_like(seen),
        cov=None,
        reason=first_fault(faults, fault),
    )
