"""What learners act in."""

import abc
from collections.abc import Sequence
from typing import Any, cast

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..model import Draw, Numeric, Player, Step

Actions = Sequence[Int[Array, ""]]
Rewards = Sequence[Float[Array, ""]]


class Environment(Numeric):
    """Players, a state, and the rewards of their joint actions.

    The state is an integer below `n_states`, or with `n_states = None` any pytree. Write
    `players` and `mean_rewards`; the other methods default to a stateless game without noise.
    """

    n_states = cast(Any, 1)

    @property
    @abc.abstractmethod
    def players(self) -> tuple[Player, ...]: ...

    @abc.abstractmethod
    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        """Each player's expected reward for the joint action."""

    def init(self, draw: Draw) -> Any:
        """The first state."""
        return 0

    def observe(self, state: Any) -> Sequence[Int[Array, ""]]:
        """Each player's observation."""
        return [jnp.int32(0)] * len(self.players)

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        """The next state, and each player's reward."""
        return state, self.mean_rewards(state, actions)
