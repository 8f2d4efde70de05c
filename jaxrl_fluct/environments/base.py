"""What learners act in."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, cast

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..model import Draw, Numeric, Player, Step

Actions = Sequence[Int[Array, ""]]
Rewards = Sequence[Float[Array, ""]]
# Takes a function of `(state, actions)`, and gives its mean over a cycle of play.
Average = Callable[[Callable[[Any, Actions], Any]], Any]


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

    def is_terminal(self, state: Any) -> Bool[Array, ""] | None:
        """Whether reaching `state` ends an episode. None if there are no episodes."""
        return None

    def restart(self, state: Any, draw: Draw) -> Any:
        """The first state of the episode that follows the terminal `state`."""
        return self.init(draw)

    def successor(self, state: Any, actions: Actions) -> Any:
        """The next state, in an environment where that is not random."""
        if self.n_states != 1:
            raise ValueError(
                f"{type(self).__name__} does not tell where unplayed actions lead, which a "
                "counterfactual learner with a discount needs; update only the chosen action, "
                "or give it a successor or an expect method"
            )
        return state

    def expect(self, state: Any, actions: Actions, value: Callable[[Any], Array]) -> Array:
        """The mean of `value(next state)`."""
        return value(self.successor(state, actions))

    def reward_range(self, player: int) -> tuple[Any, Any] | None:
        """The lowest and highest rewards that this player can get, or None if they are unknown."""
        return None

    def random_play(self, player: int) -> Float[Array, " actions"]:
        """The mean reward of each of this player's actions against uniformly random rivals."""
        raise ValueError(
            f"warm_start needs a repeated game such as MatrixGame, got {type(self).__name__}; "
            "give the first values as initial instead"
        )

    def with_fields(self, fields: dict[str, Any]) -> "Environment":
        """A copy with these values for its fields, unchecked."""
        return eqx.tree_at(lambda old: [getattr(old, n) for n in fields], self, [*fields.values()])

    def instance(self, state: Any) -> tuple["Environment", Any]:
        """The environment that a run in `state` is playing, and that environment's own state."""
        return self, state

    @property
    def cycle_measures(self) -> dict[str, Callable[[Average], Any]]:
        """Named measures of the cycle that greedy play reaches through `successor`."""
        return {}
