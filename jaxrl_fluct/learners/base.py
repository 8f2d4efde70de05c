"""A learning rule for one player."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ..model import Draw, Numeric, Player, Step
from .policies import Policy


class Experience(NamedTuple):
    """What one player saw and did in one step. `policy` is the one its action came from."""

    observation: Int[Array, ""]
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_observation: Int[Array, ""]
    policy: Policy


class Learner(Numeric):
    """A learning rule: pure `init`, `policy` and `update` functions of one player's `params`."""

    # What results call the learner's table.
    symbol: ClassVar[str] = "params"

    @abc.abstractmethod
    def init(self, player: Player, draw: Draw) -> PyTree:
        """The first `params`, a pytree of floats."""

    @abc.abstractmethod
    def policy(
        self, t: Step, params: PyTree, observation: Int[Array, ""]
    ) -> Policy | Float[Array, " actions"]:
        """The probabilities of the actions, as an array or as a `Policy` such as `Softmax`."""

    @abc.abstractmethod
    def update(self, t: Step, params: PyTree, experience: Experience) -> PyTree:
        """The next `params`. A leaf may be an `Add`."""


def initial_table(initial: Any, player: Player) -> Float[Array, "observations actions"]:
    """A table from one number, from a value for each action, or from a whole table."""
    if jnp.shape(initial) not in [(), (player.n_actions,), player.shape]:
        raise ValueError(
            f"initial must be a number, or have shape {(player.n_actions,)} or {player.shape} "
            f"for player {player.name!r}, got shape {jnp.shape(initial)}"
        )
    return jnp.broadcast_to(initial, player.shape)
