"""A learner in its place in an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .. import checks
from ..environments import Environment
from ..environments.base import Actions
from ..learners import Alternatives, Experience, Learner, Policy, Probabilities
from ..learners.base import Observation, Table
from ..model import Player, Step

# Longer loops over actions are vectorised. Short ones run faster unrolled, as they need no gather.
_MOST_UNROLLED = 8


class Seat(NamedTuple):
    """Player number `number`, and the learner that plays it."""

    number: int
    player: Player
    learner: Learner

    def policy(self, t: Step, params: PyTree, observation: Observation) -> Policy:
        policy = self.learner.policy(t, params, observation)
        policy = policy if isinstance(policy, Policy) else Probabilities(jnp.asarray(policy))
        if policy.probabilities.shape != (self.player.n_actions,):
            raise ValueError(
                f"{type(self.learner).__name__}.policy must give {self.player.n_actions} "
                f"probabilities for player {self.player.name!r}, "
                f"got shape {policy.probabilities.shape}"
            )
        return policy

    def table(self, params: PyTree) -> Table:
        """The learner's values, whose largest entry in each row is the greedy action."""
        table = self.learner.table(params)
        if getattr(table, "shape", None) not in [self.player.shape, (len(self.player.entries),)]:
            raise ValueError(
                f"greedy actions are read from a table of shape {self.player.shape}, which the "
                f"params of {type(self.learner).__name__} are not; give it a table(params) method"
            )
        return table.reshape(self.player.shape)

    def check_rewards(self, environment: Environment) -> None:
        """Raise if the learner cannot take the rewards that `environment` gives it."""
        # Finding the range compiles a little, which most learners have no use for.
        if type(self.learner).check_rewards is Learner.check_rewards:
            return
        with jax.ensure_compile_time_eval():
            bounds = environment.reward_range(self.number)
            if bounds is not None and not checks.is_traced(bounds):
                self.learner.check_rewards(self.player, *map(float, bounds))

    def alternatives(
        self, environment: Environment, state: Any, actions: Actions, real: Experience
    ) -> Alternatives:
        """What each of this player's actions would have brought, where `real` is what happened."""
        me, count = self.number, self.player.n_actions

        def for_each_action(outcome: Callable[[Actions], Array], happened: Array) -> Array:
            def instead(action: Array) -> Array:
                imagined = outcome([*actions[:me], action, *actions[me + 1 :]])
                return jnp.where(action == real.action, happened, imagined)

            if count > _MOST_UNROLLED:
                return jax.vmap(instead)(jnp.arange(count, dtype=jnp.int32))
            return jnp.stack([instead(jnp.int32(action)) for action in range(count)])

        def future(value: Callable[[Observation], Array]) -> Array:
            def worth(after: Any) -> Array:
                seen, ends = value(environment.observe(after)[me]), environment.is_terminal(after)
                return seen if ends is None else jnp.where(ends, 0, seen)

            happened = real.continues * value(real.next_observation)
            return for_each_action(lambda joint: environment.expect(state, joint, worth), happened)

        rewards = for_each_action(lambda a: environment.mean_rewards(state, a)[me], real.reward)
        return Alternatives(rewards, future)
