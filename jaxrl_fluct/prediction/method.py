"""What every method of prediction shares."""

import abc
import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from ..model import BiasedGradient, Model
from ..model.coordinates import Coordinates
from ..model.smoothness import refuse_biased_gradients
from ..results import Prediction, Reason
from .dynamics import Dynamics, either, first_fault
from .gaussians import Gaussians
from .readout import Readout
from .rounding import steps_are_lost

Saves = tuple[int, ...]


class Course(NamedTuple):
    """What a method reports at each saved step. `centre` is the mean of the parameters."""

    by_state: Gaussians
    centre: Float[Array, "S p"]
    fault: Int[Array, " S"]


@dataclasses.dataclass(frozen=True)
class Method(abc.ABC):
    """A way to find the moments of a model at each saved step."""

    def dynamics(self, model: Model) -> Dynamics:
        return Dynamics(model)

    @abc.abstractmethod
    def check(self, dynamics: Dynamics, steps: int) -> None:
        """Raise `ValueError` for a problem that this method cannot take."""

    @abc.abstractmethod
    def follow(self, dynamics: Dynamics, readout: Readout, saves: np.ndarray) -> Course: ...

    def hides_jumps(self, dynamics: Dynamics, readout: Readout) -> bool:
        """Whether every derivative would miss a jump, since a closure's points move with all."""
        return dynamics.jumps or readout.jumps

    def keeps_small_steps(self, dynamics: Dynamics) -> bool:
        """Whether steps smaller than the rounding of the parameters still add up."""
        return False


@eqx.filter_jit
def predicted(method: Method, model: Model, coordinates: Coordinates, saves: Saves) -> Prediction:
    """The prediction by one method, with its faults marked but not acted on."""
    dynamics, steps = method.dynamics(model), np.array(saves, np.int32)
    method.check(dynamics, saves[-1])
    readout = Readout(dynamics, coordinates)
    by_state, centre, fault = method.follow(dynamics, readout, steps)
    whole = by_state.pooled()
    finite = (jnp.isfinite(whole.mean) & jnp.isfinite(whole.var)).all(-1)
    checked = saves[-1] > 0 and not method.keeps_small_steps(dynamics)
    faults = {
        Reason.NON_FINITE: ~(finite & jnp.isfinite(centre).all(-1)),
        Reason.STEPS_LOST: checked and steps_are_lost(dynamics, centre[-1]) & (steps > 0),
    }
    return Prediction(
        names=coordinates.names,
        steps=jnp.asarray(steps),
        mean=whole.mean,
        var=whole.var,
        cov=whole.cov if whole.is_full else None,
        reason=either(fault, first_fault(faults)),
        methods=(repr(method),),
        choice=jnp.int32(0),
        state_probability=by_state.weight,
        conditional_mean=by_state.mean,
        conditional_cov=by_state.cov if whole.is_full else None,
    )


def guarded(result: Any, readout: Readout, refuse_all: bool) -> Any:
    """`result`, made to raise `BiasedGradient` when a derivative of it would miss a jump."""
    model, shapes = readout.dynamics.model, readout.dynamics.shapes
    zero = refuse_biased_gradients(model, shapes, *filter(None, [readout.coordinates.observable]))
    if refuse_all:
        zero += _never_differentiated(eqx.filter((model, result), eqx.is_inexact_array))
    return dataclasses.replace(result, mean=result.mean + zero.astype(result.mean.dtype))


@jax.custom_jvp
def _never_differentiated(numbers: PyTree) -> Float[Array, ""]:
    return jnp.zeros((), jnp.float32)


@_never_differentiated.defjvp
def _refuse(numbers: PyTree, tangents: PyTree) -> Any:
    raise BiasedGradient(
        "no unbiased gradient exists: the model or the observable jumps as the parameters move; "
        "use a smooth observable, or jaxrl_fluct.sensitivity, which takes differences"
    )


def detached(tree: PyTree) -> PyTree:
    """`tree` with no derivative."""
    numbers, rest = eqx.partition(tree, eqx.is_inexact_array)
    return eqx.combine(lax.stop_gradient(numbers), rest)
