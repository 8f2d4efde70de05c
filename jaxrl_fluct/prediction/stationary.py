"""`stationary`: check the request, solve, and vet the result."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from .. import checks
from ..model import Model, Step
from ..model.coordinates import Coordinates, Observable, param_names
from ..results import Reason, Stationary
from ..results.reliability import vetted
from . import fixed_point
from .dynamics import Dynamics, either, first_fault, require_within
from .field import Field
from .lyapunov import Lyapunov, linearise
from .mean_field import as_flat, as_step
from .method import guarded
from .readout import Readout
from .taylor import Taylor

StationaryMethod = Lyapunov | Taylor


def stationary(
    model: Model,
    method: StationaryMethod = Lyapunov(),
    observable: Observable = None,
    *,
    start: Any = None,
    starts: int | None = None,
    t: int | None = None,
    throw: bool = True,
) -> Stationary:
    """The moments that `model` settles to, found without stepping through the transient.

    Args:
        method: `Auto()`, which checks itself, `Lyapunov()`, or `Taylor()` for its fixed point.
        observable: what to report in place of `params`, as for `predict`.
        start: search only from these parameters, flat or shaped like `params`. Pass a row of
            `stable_points` to study that point by itself.
        starts: how many starts to search from. By default 8 to 32, by the size of the model.
        t: the step at which to hold a model that changes with time, as under a schedule.
        throw: if false, return raw values with `ok` false instead of raising `UnreliableResult`.
    """
    checks.instance_of("method", method, StationaryMethod, "Auto(), Lyapunov() or Taylor()")  # pyright: ignore[reportArgumentType]
    dynamics = Dynamics(model)
    dynamics.refuse_stopping("stationary")
    coordinates = Coordinates(model, dynamics.shapes, observable)
    start = None if start is None else as_flat("start", start, dynamics)
    starts = None if starts is None else checks.as_count("starts", starts, least=1, most=1024)
    result = _solved(method, model, coordinates, start, starts, None if t is None else as_step(t))
    if checks.is_traced(result):
        readout = Readout(dynamics, coordinates)
        result = guarded(result, readout, dynamics.jumps or readout.jumps)
    else:
        points = jax.device_put(jax.device_get(result.stable_points)[: int(result.n_stable)])
        result = dataclasses.replace(result, stable_points=points)
    return vetted(result, throw)


@eqx.filter_jit
def _solved(
    method: StationaryMethod,
    model: Model,
    coordinates: Coordinates,
    start: Array | None,
    starts: int | None,
    t: Step | None,
) -> Stationary:
    dynamics = Dynamics(model)
    if t is None and dynamics.depends_on_time:
        raise ValueError(
            "model changes with the step t (through a schedule, say), so it has no stationary "
            "state; pass t= to hold it at one step, or use predict"
        )
    field, readout = (
        Field(dynamics, jnp.int32(0) if t is None else t),
        Readout(dynamics, coordinates),
    )
    linear = linearise(field, start, starts)
    by_state, fault = linear.by_state, linear.fault
    if isinstance(method, Taylor):
        unknowns, remedy = fixed_point.count_unknowns(dynamics), "use Lyapunov()"
        require_within("the moments of Taylor()", unknowns, fixed_point.MAX_UNKNOWNS, remedy)
        terms = unknowns * method.cost(dynamics)
        require_within("the terms of Taylor()'s Jacobian", terms, fixed_point.MAX_TERMS, remedy)
        by_state, closure_fault = fixed_point.taylor_fixed_point(method, field, linear)
        fault, seen = either(fault, closure_fault), readout.expanded(field.t, by_state)
    else:
        seen = readout.integrated(field.t, jax.tree.map(lambda leaf: leaf[:, None], by_state))
    whole = seen.pooled()
    fault = either(first_fault({Reason.NOT_SMOOTH: dynamics.jumps}), fault)
    finite = jnp.isfinite(whole.mean).all() & jnp.isfinite(whole.var).all()
    return Stationary(
        names=coordinates.names,
        parameter_names=param_names(model, dynamics.shapes),
        methods=(repr(method),),
        choice=jnp.int32(0),
        mean=whole.mean,
        var=whole.var,
        cov=whole.cov if whole.is_full else None,
        reason=first_fault({Reason.NON_FINITE: ~finite}, fault),
        state_probability=seen.weight,
        n_stable=linear.rest.n_stable,
        stable_points=linear.rest.stable,
        relaxation_time=linear.relaxation_time,
        jacobian=linear.jacobian,
    )
