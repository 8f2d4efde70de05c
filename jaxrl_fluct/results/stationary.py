"""The result of a direct solve for the stationary state."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .. import checks
from .base import Result, data


class Stationary(Result):
    """Stationary moments, and the mean-field rest point that they lie about.

    `stable_points` holds the parameters at each of the `n_stable` stable rest points found; under
    a trace it is padded with NaN. The other fields describe the first. `jacobian` is that of the
    mean change in one step, and `relaxation_time` is the number of steps in which its slowest mode
    shrinks by a factor of e. `error`, `methods` and `choice` are as in a `Prediction`.
    """

    methods: tuple[str, ...] = eqx.field(static=True)
    parameter_names: tuple[str, ...] = eqx.field(static=True)
    mean: Float[Array, " d"] = data("coordinate")
    var: Float[Array, " d"] = data("coordinate")
    cov: Float[Array, "d d"] | None = data("coordinate", "other")
    reason: Int[Array, ""] = data()
    choice: Int[Array, ""] = data()
    error: Float[Array, ""] | None = data(diagnostic=True, default=None)
    state_probability: Float[Array, " n"] = data("state")
    n_stable: Int[Array, ""] = data()
    stable_points: Float[Array, "m p"] = data("point", "parameter", diagnostic=True)
    relaxation_time: Float[Array, ""] = data()
    jacobian: Float[Array, "p p"] = data("parameter", "other_parameter")

    @property
    def stable(self) -> Bool[Array, ""]:
        """Whether the rest point attracts its neighbours."""
        return self.n_stable > 0

    @property
    def method(self) -> str:
        """The method that gave the answer, such as "Lyapunov()"."""
        return self.methods[int(self.choice)]

    def autocovariance(self, lags: Any) -> Float[Array, "... d d"]:
        """`Cov(q[t + lag], q[t])` for a whole number of steps or an array of them.

        Deviations are taken to decay as they do near the rest point, by `(1 + jacobian) ** lag`.
        """
        if self.names != self.parameter_names or self.cov is None:
            raise ValueError(
                "autocovariance needs the full covariance of the parameters: "
                "call stationary without an observable, on at most 64 parameters"
            )
        counts = np.array([checks.as_count("lags", lag) for lag in np.ravel(lags).tolist()], int)
        # Powers are held as their difference from the identity, which keeps small steps.
        change = jnp.asarray(self.jacobian)
        lagged = jnp.broadcast_to(self.cov, (len(counts), *self.cov.shape))
        for bit in range(int(counts.max(initial=0)).bit_length()):
            is_set = (counts >> bit & 1).astype(bool)[:, None, None]
            lagged = jnp.where(is_set, lagged + _product(change, lagged), lagged)
            change = 2 * change + _product(change, change)
        return lagged.reshape(*np.shape(lags), *self.cov.shape)

    def labels(self) -> dict[str, Any]:
        names = list(self.parameter_names)
        return {**super().labels(), "parameter": names, "other_parameter": names}

    def _headline(self) -> str:
        return f"Stationary state by {self.method}"

    def _notes(self) -> list[str]:
        relaxation = f", relaxation time {self.relaxation_time:.4g} steps" if self.stable else ""
        error = [] if self.error is None else [f"estimated error {self.error:.1%}"]
        return [f"stable points found: {self.n_stable}{relaxation}", *error]


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)
