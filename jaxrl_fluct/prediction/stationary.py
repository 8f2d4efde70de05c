"""`stationary`: check the request, solve, and vet the result."""

import dataclasses
import functools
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
from . import accuracy, fixed_point, long_run
from .auto import Auto, mixtures
from .batching import in_lanes_under_vmap
from .dynamics import Dynamics, either, first_fault
from .field import Field
from .lyapunov import Linearised, Lyapunov, linearise
from .mean_field import as_flat, as_step
from .method import detached, guarded
from .mixture import Mixture
from .readout import Readout
from .taylor import Taylor

_MOST_IN_LANES = 6

StationaryMethod = Auto | Lyapunov | Taylor | Mixture


def stationary(
    model: Model,
    method: StationaryMethod = Auto(),  # noqa: B008
    observable: Observable = None,
    *,
    start: Any = None,
    starts: int | None = None,
    t: int | None = None,
    throw: bool = True,
) -> Stationary:
    """The moments that `model` settles to, found without stepping through the transient.

    Args:
        method: `Auto()`, which checks itself, `Lyapunov()`, or the fixed point of `Taylor()` or
            `Mixture(n)`.
        observable: what to report in place of `params`, as for `predict`.
        start: search only from these parameters, flat or shaped like `params`. Pass a row of
            `stable_points` to study that point by itself.
        starts: how many starts to search from. By default 8 to 32, by the size of the model.
        t: the step at which to hold a model that changes with time, as under a schedule.
        throw: if false, return raw values with `ok` false instead of raising `UnreliableResult`.
    """
    expected = "Auto(), Lyapunov(), Taylor() or Mixture(n)"
    checks.instance_of("method", method, StationaryMethod, expected)  # pyright: ignore[reportArgumentType]
    dynamics = Dynamics(model)
    dynamics.refuse_stopping("stationary")
    coordinates = Coordinates(model, dynamics.shapes, observable)
    start = None if start is None else as_flat("start", start, dynamics)
    starts = None if starts is None else checks.as_count("starts", starts, least=1, most=1024)
    linear, held = _linearised(model, start, starts, None if t is None else as_step(t))
    if isinstance(method, Auto):
        result = _checked(method, dynamics, coordinates, held, linear, start)
    else:
        result = _solved(method, model, coordinates, held, linear)
    if checks.is_traced(result):
        readout = Readout(dynamics, coordinates)
        result = guarded(result, readout, dynamics.jumps or readout.jumps)
    else:
        points = jax.device_put(jax.device_get(result.stable_points)[: int(result.n_stable)])
        result = dataclasses.replace(result, stable_points=points)
    return vetted(result, throw)


def _checked(
    auto: Auto,
    dynamics: Dynamics,
    coordinates: Coordinates,
    t: Step,
    linear: Linearised,
    start: Array | None,
) -> Stationary:
    """The answer of the first method that agrees with a simulation, or else of the best."""
    closure = [Taylor()] if fixed_point.fits(Taylor(), dynamics) and not dynamics.jumps else []
    methods = [Lyapunov(), *closure, *mixtures(dynamics)[:2]]

    def attempt(method: Any) -> Stationary:
        result = _solved(method, dynamics.model, coordinates, t, linear)
        return dataclasses.replace(result, methods=tuple(map(repr, methods)))

    model, seen, fixed, start = detached((dynamics.model, coordinates, linear, start))
    reference = long_run.reference(model, seen, t, fixed, start, auto.rtol, auto.effort)
    attempts = [functools.partial(attempt, method) for method in methods]
    result, verdict, choice = accuracy.best_of(attempts, reference, auto.rtol)
    return dataclasses.replace(result, error=verdict.error, reason=verdict.reason, choice=choice)


@eqx.filter_jit
def _linearised(
    model: Model, start: Array | None, starts: int | None, t: Step | None
) -> tuple[Linearised, Step]:
    dynamics = Dynamics(model)
    if t is None and dynamics.depends_on_time:
        raise ValueError(
            "model changes with the step t (through a schedule, say), so it has no stationary "
            "state; pass t= to hold it at one step, or use predict"
        )
    t = jnp.int32(0) if t is None else t

    def solve(model: Model, start: Array | None, t: Step) -> Linearised:
        return linearise(Field(Dynamics(model), t), start, starts)

    is_small = dynamics.size <= _MOST_IN_LANES
    linear = in_lanes_under_vmap(solve, model, start, t) if is_small else solve(model, start, t)
    # A rule that jumps can hover on a boundary, where the mean field has no rest point.
    unfound = {Reason.NOT_SMOOTH: dynamics.jumps & (linear.rest.n_stable == 0)}
    return linear._replace(fault=either(first_fault(unfound), linear.fault)), t


@eqx.filter_jit
def _solved(
    method: Lyapunov | Taylor | Mixture,
    model: Model,
    coordinates: Coordinates,
    t: Step,
    linear: Linearised,
) -> Stationary:
    dynamics = Dynamics(model)
    readout = Readout(dynamics, coordinates)
    if isinstance(method, Taylor):
        by_state, fault = fixed_point.taylor_fixed_point(method, dynamics, t, linear)
        seen = readout.expanded(t, by_state)
    elif isinstance(method, Mixture):
        components, fault = long_run.relaxed(method, dynamics, t, linear)
        seen = readout.integrated(t, components)
    else:
        components = jax.tree.map(lambda leaf: leaf[:, None], linear.by_state)
        seen, fault = readout.integrated(t, components), 0
    whole = seen.pooled()
    fault = either(linear.fault, fault)
    finite = jnp.isfinite(whole.mean).all() & jnp.isfinite(whole.var).all()
    return Stationary(
        names=coordinates.names,
        parameter_names=param_names(model, dynamics.shapes),
        methods=(repr(method),),
        choice=jnp.int32(0),
        mean=whole.mean,
        var=whole.var,
        cov=whole.cov if whole.is_full else None,
        reason=first_fault({Reason.NON_FINITE: ~finite, Reason.NOT_SMOOTH: dynamics.jumps}, fault),
        state_probability=seen.weight,
        n_stable=linear.rest.n_stable,
        stable_points=linear.rest.stable,
        relaxation_time=linear.relaxation_time,
        jacobian=linear.jacobian,
    )
