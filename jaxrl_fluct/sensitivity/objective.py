"""A metric of a solver's result, as a function of chosen parameters, and its derivatives."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal
from jaxtyping import Array, Float, PRNGKeyArray

from .. import checks
from ..model import BiasedGradient, Model
from ..model.coordinates import entry_names, flatten, named_leaves
from ..model.numeric import float_dtype
from ..model.smoothness import find_jump
from ..results import Result
from .parameters import Parameter, list_parameters

Solver = Callable[..., Result]
Metric = Callable[[Any], Any]

_DIFFERENTIABLE = "mean", "var", "cov"


class Objective(eqx.Module):
    """`metric(solver(model, **options))`, as a function of the flattened `parameters`."""

    model: Model
    metric: Metric
    solver: Solver
    options: dict[str, Any]
    parameters: tuple[Parameter, ...] = eqx.field(static=True)
    # Options that hold the model itself, such as `observable=model.policies`, must move with it.
    aliases: tuple[tuple[int, int], ...] = eqx.field(static=True)

    def __init__(
        self, model: Model, metric: Metric, solver: Solver, wanted: Any, options: dict[str, Any]
    ) -> None:
        checks.instance_of("model", model, Model, "a jaxrl_fluct.Model")
        checks.require_callable(metric=metric, solver=solver)
        self.model, self.metric, self.solver = model, metric, solver
        self.options = static_options(options)
        self.parameters = tuple(list_parameters(model, wanted))
        if not self.parameters:
            raise ValueError("parameters must name at least one float of the model, got none")
        own = {id(leaf): i for i, leaf in reversed(list(enumerate(jax.tree.leaves(model))))}
        held = enumerate(jax.tree.leaves(self.options))
        self.aliases = tuple(
            (i, own[id(leaf)]) for i, leaf in held if eqx.is_array(leaf) and id(leaf) in own
        )

    @property
    def is_sampled(self) -> bool:
        return "runs" in self.options and "key" in inspect.signature(self.solver).parameters

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry for parameter in self.parameters for entry in parameter.entries)

    @property
    def values(self) -> Float[Array, " p"]:
        leaves = jax.tree.leaves(self.model)
        return flatten([leaves[p.position] for p in self.parameters], float_dtype(self.model))

    def per_entry(self, of_parameter: Sequence[Any]) -> np.ndarray:
        """A value for each parameter, repeated for each of its entries."""
        return np.repeat(of_parameter, [len(parameter.entries) for parameter in self.parameters])

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = zip(*((p.domain.low, p.domain.high) for p in self.parameters), strict=True)
        return self.per_entry(low), self.per_entry(high)

    def with_runs(self, runs: int) -> "Objective":
        return eqx.tree_at(lambda objective: objective.options["runs"], self, runs)

    def at(self, values: Float[Array, " p"]) -> "Objective":
        return eqx.tree_at(lambda objective: objective.model, self, self.model_at(values))

    def model_at(self, values: Float[Array, " p"], free: Sequence[bool] | None = None) -> Model:
        """The model with these values. Only the `free` parameters pass on derivatives."""
        leaves, structure = jax.tree.flatten(self.model)
        first = 0
        for i, parameter in enumerate(self.parameters):
            source = values if free is None or free[i] else lax.stop_gradient(values)
            old, size = leaves[parameter.position], len(parameter.entries)
            leaves[parameter.position] = (
                source[first : first + size].reshape(old.shape).astype(old.dtype)
            )
            first += size
        return jax.tree.unflatten(structure, leaves)

    def solve(self, model: Model, key: PRNGKeyArray) -> Result:
        held, structure = jax.tree.flatten(self.options)
        leaves = jax.tree.leaves(model)
        for place, position in self.aliases:
            held[place] = leaves[position]
        options = jax.tree.unflatten(structure, held)
        return self.solver(model, **options, **({"key": key} if self.is_sampled else {}))

    def measure(self, result: Result) -> Float[Array, " m"]:
        leaves = [leaf for _, leaf in named_leaves(self.metric(result))]
        return flatten(leaves, float_dtype(self.model))

    def metric_names(self, result: Result) -> tuple[str, ...]:
        return entry_names(list(named_leaves(self.metric(result))), "metric")


class Plan(eqx.Module):
    """Which parameters are differentiated, and which entries need differences instead."""

    free: tuple[bool, ...] = eqx.field(static=True)
    differenced: tuple[int, ...] = eqx.field(static=True)


def plan_for(objective: Objective, result: Result, key: PRNGKeyArray) -> Plan:
    """Autodiff wherever it is unbiased. `result` is the solver's, at the model's own values."""
    count, values = len(objective.parameters), objective.values

    def is_unbiased(free: Sequence[bool]) -> bool:
        def mean(values: Array) -> Array:
            return objective.solve(objective.model_at(values, free), key).mean

        try:
            jax.eval_shape(lambda values: jax.jvp(mean, [values], [values]), values)
        except BiasedGradient:
            return False
        return True

    free = [_reads_only_moments(objective, result)] * count
    if any(free) and not is_unbiased(free):
        free = [is_unbiased([i == j for j in range(count)]) for i in range(count)]
    # A choice whose probability is exactly zero is never sampled, so the score cannot see it.
    low, high = objective.bounds()
    is_extreme = objective.is_sampled & np.isfinite(high) & ((values == low) | (values == high))
    return Plan(
        tuple(free), tuple(np.flatnonzero(~objective.per_entry(free) | is_extreme).tolist())
    )


def derivatives(
    objective: Objective, plan: Plan, values: Array, key: PRNGKeyArray, anchor: Result | None = None
) -> tuple[Float[Array, " m"], Float[Array, "m p"]]:
    """The metric and its derivatives, by autodiff. Those of `plan.differenced` mean nothing.

    With an `anchor`, the metric is linearised there, so that a small batch brings it no bias.
    """

    def measured(values: Array) -> tuple[Array, Array]:
        result = objective.solve(objective.model_at(values, plan.free), key)
        if anchor is not None and any(plan.free):
            moments = [[getattr(r, name) for name in _DIFFERENTIABLE] for r in (anchor, result)]
            moved = jax.tree.map(lambda a, x: a + (x - lax.stop_gradient(x)), *moments)
            result = dataclasses.replace(anchor, **dict(zip(_DIFFERENTIABLE, moved, strict=True)))
        metric = objective.measure(result)
        return metric, metric

    if any(plan.free):
        rows, metric = jax.jacrev(measured, has_aux=True)(values)
    else:
        metric, _ = measured(values)
        rows = jnp.zeros((len(metric), len(values)), metric.dtype)
    return metric, rows


def static_options(options: dict[str, Any]) -> dict[str, Any]:
    """Solver options with arrays as lists, since those that fix shapes must not be traced."""
    return {k: v.tolist() if eqx.is_array(v) and k != "key" else v for k, v in options.items()}


def _reads_only_moments(objective: Objective, result: Result) -> bool:
    """Whether the metric is a smooth function of what a simulation can differentiate."""
    if not objective.is_sampled:
        return True
    jaxpr = jax.make_jaxpr(objective.measure)(result).jaxpr
    atoms = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
    used = {atom for atom in atoms if not isinstance(atom, Literal)}
    fields = [path[0].name for path, _ in jax.tree.leaves_with_path(result)]
    read = {field for field, variable in zip(fields, jaxpr.invars, strict=True) if variable in used}
    return read <= {*_DIFFERENTIABLE, "steps"} and find_jump(objective.measure, result) is None
