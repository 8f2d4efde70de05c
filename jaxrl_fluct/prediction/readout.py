"""From a distribution of the parameters to the moments of the coordinates that were asked for."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..model import Step
from ..model.coordinates import Coordinates
from ..model.smoothness import find_jump
from ..results.base import MAX_COVARIANCE_SIZE
from .dynamics import Dynamics
from .expansion import einsum, expand
from .gaussians import Gaussians, factor, fitted
from .outcomes import sigma_points

# The quadrature points shared among the components of one state.
_POINTS_FOR_JUMPS = 2**14
_POINTS_FOR_CURVES = 2**10


class Readout:
    """The moments of `coordinates`, for each state."""

    def __init__(self, dynamics: Dynamics, coordinates: Coordinates) -> None:
        self.dynamics, self.coordinates = dynamics, coordinates
        self.full = len(coordinates.names) <= MAX_COVARIANCE_SIZE

    def at(self, t: Step, values: Float[Array, " p"], state: Int[Array, ""]) -> Float[Array, " d"]:
        return self.coordinates(t, self.dynamics.unflatten(values), state)

    @functools.cached_property
    def jumps(self) -> bool:
        """Whether the coordinates jump as the parameters move, as an event does."""
        zero, values = np.int32(0), np.zeros(self.dynamics.size, self.dynamics.dtype)
        observed = self.coordinates.observable is not None
        return observed and bool(find_jump(self.at, zero, values, zero))

    def expanded(self, t: Step, by_state: Gaussians) -> Gaussians:
        """By the second-order operator (Eqs. 23 and 24), unless a jump would hide from it."""
        if self.coordinates.observable is None or self.jumps:
            return self.integrated(t, jax.tree.map(lambda leaf: leaf[:, None], by_state))

        def for_state(own: Gaussians, state: Array) -> Gaussians:
            observe = functools.partial(self.at, t, state=state)
            value, mean, tilt = expand(observe, own.mean, own.cov)
            slope, shift = jax.jacfwd(observe)(own.mean), mean - value
            if self.full:
                cov = einsum("ip,pj->ij", slope, tilt) - jnp.outer(shift, shift)
            else:
                cov = (slope * tilt.T).sum(1) - shift**2
            return Gaussians(own.weight, mean, cov)

        return jax.vmap(for_state)(by_state, jnp.arange(self.dynamics.n_states, dtype=jnp.int32))

    def integrated(self, t: Step, components: Gaussians) -> Gaussians:
        """By quadrature over Gaussian components, which are indexed `[state, component]`."""
        if self.coordinates.observable is None:
            return (components if self.full else components._replace(cov=components.var)).pooled()
        n_states, count, size = components.mean.shape
        budget = _POINTS_FOR_JUMPS if self.jumps else _POINTS_FOR_CURVES
        unit = jnp.asarray(_normal_points(count, budget, size), components.mean.dtype)

        def for_state(own: Gaussians, state: Array) -> Gaussians:
            vectors = factor(jnp.moveaxis(own.cov, 0, -1))
            points = own.mean[:, None] + einsum("cnk,kic->cni", unit, vectors)
            seen = jax.vmap(self.at, (None, 0, None))(t, points.reshape(-1, size), state)
            weight = jnp.repeat(own.weight / unit.shape[1], unit.shape[1])
            return fitted(weight, jnp.where(weight[:, None] == 0, 0, seen), self.full)

        return jax.vmap(for_state)(components, jnp.arange(n_states, dtype=jnp.int32))


@functools.cache
def _normal_points(groups: int, budget: int, size: int) -> Float[np.ndarray, "groups points size"]:
    """Groups of evenly spread points, each with the first three moments of a standard normal."""
    from scipy.stats import norm, qmc

    half = budget // groups // 2
    if half < 2 * size:
        return np.tile(sigma_points(size), (groups, 1, 1))
    uniform = qmc.Halton(size, rng=0).random(groups * half)
    points = norm.ppf(uniform).reshape(groups, half, size)
    root = np.linalg.cholesky(points.mT @ points / half)
    points = np.linalg.solve(root, points.mT).mT
    return np.concatenate([points, -points], 1)
