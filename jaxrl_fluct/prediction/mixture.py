"""A Gaussian-mixture closure that is valid by construction."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float, Int

from .. import checks
from ..model import Step
from ..results import Reason
from ..simulation.fusion import pin
from ..simulation.lanes import over_lanes
from . import cells
from .dynamics import Branch, Dynamics, either, first_fault, require_within
from .gaussians import Gaussians, factor
from .method import Course, Method
from .outcomes import sigma_points
from .readout import Readout
from .stepping import KEPT, recorded

MAX_TERMS = 2**27
# What moving and sorting one point costs, beside the entries of its outer product.
_POINT_OVERHEAD = 60

Carry = tuple[Gaussians, Int[Array, ""]]


@dataclasses.dataclass(frozen=True)
class Mixture(Method):
    """`n` Gaussians for each state, which can follow skewed and many-peaked distributions.

    Each step sends the sigma points of every Gaussian down every branch, cuts the weighted points
    into `n` cells, and fits a Gaussian to each. So weights stay positive and covariances positive
    semi-definite. `Mixture(1)` is a plain sigma-point closure. It does not estimate its own
    error, so a rule that jumps, which a few points can misjudge badly, is left to `Auto()`.
    """

    n: int = 64

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", checks.as_count("n", self.n, least=1))

    def __repr__(self) -> str:
        return f"Mixture({self.n})"

    def check(self, dynamics: Dynamics, steps: int) -> None:
        dynamics.refuse_stopping(repr(self))
        remedy = "use fewer components, Taylor() or simulate"
        require_within(f"the terms in one step of {self}", self.cost(dynamics), MAX_TERMS, remedy)

    def cost(self, dynamics: Dynamics) -> int:
        points = self.n * dynamics.n_states * 2 * dynamics.size * dynamics.n_branches
        return points * (dynamics.size**2 + _POINT_OVERHEAD)

    def follow(self, dynamics: Dynamics, readout: Readout, saves: np.ndarray) -> Course:
        def record(t: Step, carry: Carry) -> Course:
            components, fault = carry
            centre = (components.weight[:, None] * components.mean).sum(0)
            return Course(readout.integrated(t, self.by_state(components)), centre, fault)

        starts = dynamics.starts()
        blank = jnp.zeros((self.n, dynamics.size), dynamics.dtype)
        guide = Gaussians(blank[:, 0], blank, blank[:, :, None] * blank[:, None])
        first = self._regrouped(dynamics, starts.weight, starts.values.T, starts.state, guide)
        carry = first, dynamics.fault(starts, starts.weight)
        course = recorded(functools.partial(self.advance, dynamics), record, carry, saves)
        rough = {Reason.NOT_SMOOTH: dynamics.jumps & (saves > 0)}
        return course._replace(fault=first_fault(rough, course.fault))

    def by_state(self, components: Gaussians) -> Gaussians:
        """The components, indexed `[state, cell]`."""
        return jax.tree.map(lambda leaf: leaf.reshape(-1, self.n, *leaf.shape[1:]), components)

    def advance(self, dynamics: Dynamics, t: Step, carry: Carry) -> Carry:
        """The components one step later. Arrays of points keep them on the last axis."""
        components, fault = carry
        size, unit = dynamics.size, sigma_points(dynamics.size).astype(dynamics.dtype)
        vectors = pin(factor(jnp.moveaxis(components.cov, 0, -1)))
        deviations = sum(vectors[k][:, None] * unit[:, k, None] for k in range(size))
        points = pin((components.mean.T[:, None] + deviations).reshape(size, -1))
        states = np.tile(np.arange(dynamics.n_states, dtype=np.int32).repeat(self.n), len(unit))
        branch: Branch = over_lanes(functools.partial(dynamics.branches, t), pin)(points, states)
        share = jnp.tile(components.weight / (len(unit) * components.weight.sum()), len(unit))
        weight = pin(jnp.where(share == 0, 0, share * branch.weight))
        moved = jax.vmap(dynamics.increments, -1, -1)(branch._replace(amounts=pin(branch.amounts)))
        values = pin(points[:, None] + jnp.where(share == 0, 0, moved.swapaxes(0, 1)))
        guide = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), self.by_state(components)).pooled()
        after = self._regrouped(
            dynamics, weight.ravel(), values.reshape(size, -1), branch.state.ravel(), guide
        )
        return after, either(fault, dynamics.fault(branch, weight))

    def _regrouped(
        self,
        dynamics: Dynamics,
        weight: Float[Array, " N"],
        values: Float[Array, "d N"],
        state: Int[Array, " N"],
        guide: Gaussians,
    ) -> Gaussians:
        cell = cells.cut(*lax.stop_gradient((weight, values, guide)))
        cell += self.n * jnp.clip(state, 0, dynamics.n_states - 1)
        return cells.refitted(
            weight, values, checkpoint_name(cell, KEPT), self.n * dynamics.n_states
        )
