"""A learning rule for one player."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, cast

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ..model import Draw, Numeric, Player, Step
from .policies import Policy

Table = Float[Array, "observations actions"]
Observation = Int[Array, ""]


class Alternatives(NamedTuple):
    """What each of a player's actions would have brought, had the others acted as they did.

    `future(value)` is `value(next observation)` after each action, and zero where an episode ends.
    The action played has what really happened; the others have their expectations.
    """

    rewards: Float[Array, " actions"]
    future: Callable[[Callable[[Observation], Array]], Float[Array, " actions"]]


class Experience(NamedTuple):
    """What one player saw and did in one step. `policy` is the one its action came from.

    `continues` is zero if the step ended an episode, and `next_observation` then opens the next.
    A learner that `looks_ahead` gets `next_action`, and a `counterfactual` one `alternatives`.
    """

    observation: Observation
    action: Int[Array, ""]
    reward: Float[Array, ""]
    next_observation: Observation
    policy: Policy
    continues: Float[Array, ""] | float = 1.0
    next_action: Any = None
    alternatives: Any = None


class Learner(Numeric):
    """A learning rule: pure `init`, `policy` and `update` functions of one player's `params`."""

    # What results call the learner's table.
    symbol: ClassVar[str] = "params"
    # Whether it chooses its next action before it updates, and is then held to that action.
    looks_ahead: ClassVar[bool] = False
    # Whether it learns from the actions it did not play.
    counterfactual = cast(Any, False)

    @abc.abstractmethod
    def init(self, player: Player, draw: Draw) -> PyTree:
        """The first `params`, a pytree of floats."""

    @abc.abstractmethod
    def policy(
        self, t: Step, params: PyTree, observation: Observation
    ) -> Policy | Float[Array, " actions"]:
        """The probabilities of the actions, as an array or as a `Policy` such as `Softmax`."""

    @abc.abstractmethod
    def update(self, t: Step, params: PyTree, experience: Experience) -> PyTree:
        """The next `params`. A leaf may be an `Add`."""

    def table(self, params: PyTree) -> Any:
        """The leaf of `params` whose largest entry in each row is the greedy action."""
        return params

    def warmed(self, params: PyTree, random_play: Callable[[], Array]) -> PyTree:
        """The first `params` again, for a learner that starts from knowledge of the game.

        `random_play()` is the mean reward of each action against uniformly random rivals.
        """
        return params

    def check_rewards(self, player: Player, lowest: float, highest: float) -> None:
        """Raise if the rule is not defined for all rewards in this range."""


def initial_table(initial: Any, player: Player, draw: Draw, spread: Any = None) -> Table:
    """A table from one number, a value for each action, or a whole table.

    With `spread`, every entry is drawn uniformly from within that distance of its value.
    """
    if jnp.shape(initial) not in [(), (player.n_actions,), player.shape]:
        raise ValueError(
            f"initial must be a number, or have shape {(player.n_actions,)} or {player.shape} "
            f"for player {player.name!r}, got shape {jnp.shape(initial)}"
        )
    table = jnp.broadcast_to(initial, player.shape)
    return table if spread is None else table + spread * (2 * draw.uniform(player.shape) - 1)


def indicator(action: Int[Array, ""], row: Float[Array, " actions"]) -> Float[Array, " actions"]:
    """A row like `row` that is one at `action` and zero elsewhere."""
    return (jnp.arange(len(row), dtype=jnp.int32) == action).astype(row.dtype)
