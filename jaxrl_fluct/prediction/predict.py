"""`predict`: check the request, run a method, and vet the result."""

from collections.abc import Sequence

import numpy as np

from .. import checks
from ..model import Model
from ..model.coordinates import Coordinates, Observable
from ..model.timeline import saved_steps
from ..results import Prediction
from ..results.reliability import vetted
from .auto import Auto, predicted_and_checked
from .dynamics import Dynamics
from .method import Method, guarded, predicted
from .readout import Readout


def predict(
    model: Model,
    steps: int,
    method: Method | Auto = Auto(),  # noqa: B008
    save_at: Sequence[int] | np.ndarray | None = None,
    observable: Observable = None,
    *,
    throw: bool = True,
) -> Prediction:
    """The moments of `model` over `steps` steps, without sampling noise.

    Args:
        method: `Auto()`, which checks itself, or `Taylor()`, `Mixture(n)` or `Exact()`.
        save_at: the steps to record. By default about a hundred, with the first and the last.
        observable: what to report in place of `params`: a function of `(params, state)` or
            `(t, params, state)` that gives an array or a dict, or a name in `model.observables`.
            The mean of a boolean is the probability of that event.
        throw: if false, return raw values with `ok` false instead of raising `UnreliableResult`.
    """
    checks.instance_of("method", method, Method | Auto, "Auto(), Taylor(), Mixture(n) or Exact()")  # pyright: ignore[reportArgumentType]
    dynamics = Dynamics(model) if isinstance(method, Auto) else method.dynamics(model)
    saves = tuple(saved_steps(steps, save_at)[1].tolist())
    coordinates = Coordinates(model, dynamics.shapes, observable)
    if isinstance(method, Auto):
        result = predicted_and_checked(method, dynamics, coordinates, saves, observable)
        method = method.methods(dynamics, saves[-1])[0]
    else:
        result = predicted(method, model, coordinates, saves)
    if checks.is_traced(result):
        readout = Readout(dynamics, coordinates)
        result = guarded(result, readout, method.hides_jumps(dynamics, readout))
    return vetted(result, throw)
