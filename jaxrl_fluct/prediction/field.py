"""The mean field: the average change in a step, and the noise about it, at fixed parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..model import Step
from . import matrices
from .dynamics import Branch, Dynamics, require_within
from .gaussians import Gaussians, fitted

MAX_TERMS = 2**26


class Moves(NamedTuple):
    """Every branch from every state."""

    branches: Branch
    increments: Float[Array, "n b d"]
    transition: Float[Array, "n n"]

    def average(self, occupancy: Float[Array, " n"], values: Float[Array, "n b d"]) -> Array:
        return ((occupancy[:, None] * self.branches.weight)[..., None] * values).sum((0, 1))


class Field:
    """The dynamics at step `t`, averaged over the draws and over the state."""

    def __init__(self, dynamics: Dynamics, t: Step) -> None:
        n_states, size = dynamics.n_states, dynamics.size
        terms = n_states * dynamics.n_branches * (size + n_states)
        require_within("the terms of the mean field", terms, MAX_TERMS)
        self.dynamics, self.t = dynamics, t
        self.states = jnp.arange(n_states, dtype=jnp.int32)
        starts = dynamics.starts()
        self.first: Gaussians = fitted(starts.weight, starts.values, full=True)
        self.first_occupancy = ((starts.state == self.states[:, None]) * starts.weight).sum(1)
        self.first_fault = dynamics.fault(starts, starts.weight)

    def moves(self, values: Float[Array, " d"]) -> Moves:
        branches = jax.vmap(self.dynamics.branches, (None, None, 0))(self.t, values, self.states)
        goes = branches.state[..., None] == self.states
        transition = jnp.where(goes, branches.weight[..., None], 0).sum(1)
        return Moves(branches, self.dynamics.increments(branches), transition)

    def occupancy(self, moves: Moves) -> Float[Array, " n"]:
        """The long-run probability of each state, were the parameters held still."""
        if len(self.states) == 1:
            return jnp.ones(1, moves.transition.dtype)
        return matrices.solve(self._fundamental(moves).T, self.first_occupancy)

    def drift(self, values: Float[Array, " d"]) -> Float[Array, " d"]:
        """The mean change in one step."""
        moves = self.moves(values)
        return moves.average(self.occupancy(moves), moves.increments)

    def noise(self, moves: Moves) -> Float[Array, "d d"]:
        """The covariance that a step adds, counting what the state carries over to later steps."""
        occupancy, weight = self.occupancy(moves), moves.branches.weight
        surprise = moves.increments - moves.average(occupancy, moves.increments)
        if len(self.states) > 1:
            # The total drift still to come from each state: the chain's Poisson equation.
            owed = matrices.solve(self._fundamental(moves), (weight[..., None] * surprise).sum(1))
            surprise += owed[moves.branches.state] - owed[:, None]
        surprise = surprise.reshape(-1, surprise.shape[-1])
        return matrices.product(surprise.T * (occupancy[:, None] * weight).ravel(), surprise)

    def _fundamental(self, moves: Moves) -> Float[Array, "n n"]:
        return matrices.identity(moves.transition) - moves.transition + self.first_occupancy
