"""The stationary state to leading order in the step size."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from ..results import Reason
from . import matrices, rest_points
from .dynamics import Dynamics, either, first_fault, require_within
from .field import Field
from .gaussians import Gaussians
from .matrices import Square
from .method import detached
from .rounding import steps_are_lost

MAX_TERMS = 2**26


@dataclasses.dataclass(frozen=True)
class Lyapunov:
    """`J V + V J' + D = 0` at the mean-field rest point: the paper's Eq. 16, for any model.

    Its error is of the order of the step size, and it does not estimate that error.
    """


class Linearised(NamedTuple):
    """The rest point, with the linear theory of the fluctuations about it."""

    # The same moments for every state.
    by_state: Gaussians
    # The moments that the conserved directions, on which `null` projects, begin with and keep.
    origin: Gaussians
    null: Square
    jacobian: Square
    relaxation_time: Float[Array, ""]
    rest: rest_points.RestPoints
    fault: Int[Array, ""]

    @property
    def point(self) -> Float[Array, " d"]:
        return self.by_state.mean[0]


def linearise(field: Field, start: Float[Array, " d"] | None, starts: int | None) -> Linearised:
    """Search from the model's own start and others, or from `start`, and solve at the best."""
    dynamics = field.dynamics
    count = starts or (rest_points.default_starts(field) if start is None else 1)
    terms = dynamics.size**2 * (dynamics.n_states * dynamics.n_branches + dynamics.size)
    require_within("the terms of the mean field's Jacobians", terms * count, MAX_TERMS)
    origin = field.first if start is None else field.first._replace(mean=start)
    null = rest_points.conserved(field, origin.mean)
    still = Field(Dynamics(detached(dynamics.model)), field.t)
    rest = lax.stop_gradient(
        rest_points.search(still, detached(origin.mean), detached(null), count)
    )
    point = _with_derivative(field, rest.point, origin.mean, null)
    moves, jacobian = field.moves(point), jax.jacfwd(field.drift)(point)
    occupancy, restoring = field.occupancy(moves), rest_points.pinned(jacobian, null)
    cov = matrices.solve_lyapunov(restoring, field.noise(moves))
    if dynamics.n_starts > 1:
        # Runs that begin apart in a conserved direction settle apart.
        carried = matrices.solve(restoring, rest_points.stiffness(jacobian) * null)
        cov += matrices.product(matrices.product(carried, origin.cov), carried.T)
    growth = matrices.growth_rate(rest_points.transient_part(jacobian, null))
    faults = {
        Reason.STEPS_LOST: not dynamics.has_exact_amounts and steps_are_lost(dynamics, point),
        Reason.NO_STATIONARY_STATE: ~rest.found,
        Reason.NOT_STABLE: rest.n_stable == 0,
        Reason.SEVERAL_STATIONARY_STATES: rest.n_stable > 1,
    }
    n_states = len(occupancy)
    by_state = Gaussians(
        occupancy, jnp.tile(point, (n_states, 1)), jnp.tile((cov + cov.T) / 2, (n_states, 1, 1))
    )
    fault = either(field.first_fault, dynamics.fault(moves.branches, moves.branches.weight))
    relaxation = jnp.where(rest.n_stable > 0, -1 / growth, jnp.inf)
    return Linearised(
        by_state, origin, null, jacobian, relaxation, rest, first_fault(faults, fault)
    )


def _with_derivative(field: Field, point: Array, origin: Array, null: Square) -> Array:
    """`point`, differentiable as the root of the drift that keeps the conserved directions."""

    def residual(values: Array) -> Array:
        return field.drift(values) - matrices.apply(null, values - origin)

    def solve(linear: Callable[[Array], Array], right: Array) -> Array:
        # Elimination mixes the right side with the matrix, which reverse mode cannot transpose.
        inverse = matrices.solve(jax.jacfwd(linear)(point), matrices.identity(null))
        return matrices.apply(inverse, right)

    return lax.custom_root(residual, point, lambda _, known: known, solve)
