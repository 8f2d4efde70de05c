"""Why a result cannot be trusted, and what happens then."""

import dataclasses
import enum
from typing import TYPE_CHECKING, Any, TypeVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from .. import checks

if TYPE_CHECKING:
    from .base import Result

ResultT = TypeVar("ResultT", bound="Result")


class Reason(enum.IntEnum):
    """The codes in a result's `reason`. Stored files hold these numbers, so they never change."""

    OK = 0
    NON_FINITE = 1
    INVALID_PROBABILITIES = 2
    STEPS_LOST = 3
    NEGATIVE_PROBABILITY = 4
    NEGATIVE_VARIANCE = 5
    INACCURATE = 6
    NOT_SMOOTH = 7
    INVALID_STATE = 8
    NO_STATIONARY_STATE = 9
    SEVERAL_STATIONARY_STATES = 10
    NOT_STABLE = 11
    NOT_CONVERGED = 12
    UNCHECKED = 13
    INVALID_SETTING = 20

    def explain(self, step: int | None = None) -> str:
        """The cause and a remedy, in one line."""
        cause, remedy = _EXPLANATIONS[self]
        place = "" if step is None else f" (first at saved step {step})"
        return f"{cause}{place}; {remedy}"


_EXPLANATIONS = {
    Reason.OK: ("nothing is wrong", "use the result"),
    Reason.INVALID_SETTING: (
        "a setting of the model is outside its range",
        "build that model alone to see which",
    ),
    Reason.NON_FINITE: (
        "values became infinite or NaN",
        "use a smaller step size, fewer steps or float64, and keep schedules in their ranges",
    ),
    Reason.INVALID_PROBABILITIES: (
        "a draw was given NaN, or probabilities that are negative or do not sum to one",
        "check the model's policy, and keep schedules in their ranges",
    ),
    Reason.STEPS_LOST: (
        "the updates are so small beside the parameters that rounding loses them",
        'enable float64 with jax.config.update("jax_enable_x64", True), or take larger steps',
    ),
    Reason.NEGATIVE_PROBABILITY: (
        "the closure gave a state a negative probability",
        "use Auto(), Mixture(n) or simulate",
    ),
    Reason.NEGATIVE_VARIANCE: (
        "the closure gave a negative variance",
        "use Auto(), Mixture(n) or simulate",
    ),
    Reason.INACCURATE: (
        "the estimated error of the closure is beyond the tolerance",
        "use simulate, or raise rtol",
    ),
    Reason.NOT_SMOOTH: (
        "the rule jumps or stops a gradient, which derivatives and quadrature misjudge",
        "use simulate, or predict with Auto()",
    ),
    Reason.INVALID_STATE: (
        "the model reached a state outside range(n_states)",
        "set n_states on the model",
    ),
    Reason.NO_STATIONARY_STATE: (
        "no stationary state was found: the parameters drift or spread without limit",
        "use predict or simulate over a finite number of steps",
    ),
    Reason.SEVERAL_STATIONARY_STATES: (
        "there is more than one stable point, so none of them is the whole answer",
        "pass throw=False to read them all, and use predict or simulate to weigh them",
    ),
    Reason.NOT_STABLE: (
        "the rest point is marginal or unstable, so fluctuations about it do not stay small",
        "use predict or simulate",
    ),
    Reason.NOT_CONVERGED: (
        "the closure reached no fixed point from the mean field's",
        "use Auto(), Lyapunov() or simulate",
    ),
    Reason.UNCHECKED: (
        "the simulation that checks the closure stayed too noisy, as rare runs or a very slow "
        "relaxation make it",
        "use a bounded observable, raise rtol, or choose a method yourself",
    ),
}


class UnreliableResult(RuntimeError):
    """A result that cannot be trusted. `result` holds its raw values."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def vetted(result: ResultT, throw: bool) -> ResultT:
    """`result` if it is sound or `throw` is false. Otherwise raise, or under a trace give NaN."""
    if not throw:
        return result
    if checks.is_traced(result):
        return poisoned(result)
    if not np.all(result.ok):
        raise UnreliableResult(result.problem, result)
    return result


def poisoned(result: ResultT) -> ResultT:
    """`result` with NaN wherever `ok` is false."""
    changed = {}
    for name, dims in result.dimensions().items():
        values = getattr(result, name)
        if eqx.is_inexact_array(values) and not result.is_diagnostic(name):
            by_step = dims[:1] == ("step",)
            ok = result.ok.reshape(-1, *[1] * (len(dims) - 1)) if by_step else result.ok.all()
            # A product, unlike `where`, makes the gradients NaN too.
            changed[name] = values * jnp.where(ok, 1, jnp.nan).astype(values.dtype)
    return dataclasses.replace(result, **changed)
