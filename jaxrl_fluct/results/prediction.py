"""The result of a closure or an enumeration."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from .base import Trajectory, data


class Prediction(Trajectory):
    """Predicted moments, overall and conditional on the model's discrete state.

    `error` is the estimated relative error at each saved step, from `Auto()` only. `choice` is
    the position in `methods` of the one that gave the answer. The conditional moments of a state
    that has no probability mean nothing.
    """

    methods: tuple[str, ...] = eqx.field(static=True, kw_only=True)
    choice: Int[Array, ""] = data()
    error: Float[Array, " S"] | None = data("step", diagnostic=True, default=None)
    state_probability: Float[Array, "S n"] = data("step", "state")
    conditional_mean: Float[Array, "S n d"] = data("step", "state", "coordinate")
    conditional_cov: Float[Array, "S n d d"] | None = data("step", "state", "coordinate", "other")

    @property
    def method(self) -> str:
        """The method that gave the answer, such as "Mixture(64)"."""
        return self.methods[int(self.choice)]

    def _headline(self) -> str:
        return f"Prediction by {self.method}, at step {np.asarray(self.steps)[-1]:,}"

    def _notes(self) -> list[str]:
        return [] if self.error is None else [f"estimated error at most {np.max(self.error):.1%}"]


class MeanField(Trajectory):
    """The path that the parameters follow in the limit of small steps. Its variance is zero."""

    def _headline(self) -> str:
        return f"Mean-field path, at step {np.asarray(self.steps)[-1]:,}"
