"""Learners in an environment, as a model."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from .. import checks
from ..environments import Environment
from ..learners import Experience, Learner, Policy, Probabilities
from ..model import Draw, Model, Player, Step, split_index
from ..model.coordinates import entry_names
from ..model.survey import survey

Params = tuple[PyTree, ...]


class Learning(Model):
    """One learner for all the players of `environment`, or one each.

    `params` holds each player's own parameters in order, and `state` is the environment's.
    """

    environment: Environment
    learners: tuple[Learner, ...]

    def __init__(self, environment: Environment, *learners: Learner) -> None:
        checks.instance_of("environment", environment, Environment, "an Environment")
        for learner in learners:
            checks.instance_of("each learner", learner, Learner, "a Learner")
        count = len(environment.players)
        if len(learners) not in (1, count):
            raise ValueError(
                f"give one learner for all, or one for each of the {count} players, "
                f"got {len(learners)}"
            )
        self.environment, self.learners = environment, learners

    @property
    def n_states(self) -> int | None:
        return self.environment.n_states

    def init(self, draw: Draw) -> tuple[Params, Any]:
        params = tuple(learner.init(player, draw) for player, learner in self._seats)
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(draw.dtype), params)
        return params, self.environment.init(draw)

    def step(self, t: Step, params: Params, state: Any, draw: Draw) -> tuple[Params, Any]:
        observations = self.environment.observe(state)
        policies = self._current_policies(t, params, state)
        actions = [policy.sample(draw) for policy in policies]
        after, rewards = self.environment.step(t, state, actions, draw)
        seen = observations, actions, rewards, self.environment.observe(after), policies
        experiences = [Experience(*own) for own in zip(*seen, strict=True)]
        learners = [learner for _, learner in self._seats]
        updates = zip(learners, params, experiences, strict=True)
        return tuple(learner.update(t, own, new) for learner, own, new in updates), after

    @property
    def names(self) -> tuple[str, ...]:
        names = []
        for (player, learner), own in zip(self._seats, survey(self).params, strict=True):
            for path, leaf in jax.tree.leaves_with_path(own):
                symbol = jax.tree_util.keystr(path, simple=True, separator=".") or learner.symbol
                symbol = self._qualified(player, symbol)
                if leaf.shape in [player.shape, (len(player.entries),)]:
                    names += [f"{symbol}[{entry}]" for entry in player.entries]
                else:
                    names += entry_names([(symbol, leaf)], symbol)
        return tuple(names)

    @property
    def observables(self) -> dict[str, Callable[..., Any]]:
        return {
            "policies": self.policies,
            "action_frequencies": self.action_frequencies,
            "rewards": self.rewards,
        }

    def policies(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """Each player's probability of each action, at every observation."""
        named = {}
        for (player, learner), own in zip(self._seats, params, strict=True):
            table = jax.vmap(
                lambda seen, seat=(player, learner, own): _policy(t, *seat, seen).probabilities
            )(jnp.arange(player.n_observations, dtype=jnp.int32))
            named |= self._labelled(player, player.entries, table.ravel())
        return named

    def action_frequencies(self, t: Step, params: Params, state: Any) -> dict[str, Any]:
        """The probability of each player's next action. Its mean is how often that is played."""
        named = {}
        policies = self._current_policies(t, params, state)
        for (player, _), policy in zip(self._seats, policies, strict=True):
            named |= self._labelled(player, player.actions, policy.probabilities)
        return named

    def rewards(self, t: Step, params: Params, state: Any) -> dict[str, Float[Array, ""]]:
        """Each player's expected reward for the next step."""
        policies = self._current_policies(t, params, state)
        joint = functools.reduce(jnp.multiply.outer, [p.probabilities for p in policies])
        rewards = jax.vmap(
            lambda index: self.environment.mean_rewards(state, split_index(index, joint.shape))
        )(jnp.arange(joint.size))
        return {
            self._qualified(player, "reward"): (joint.ravel() * own).sum()
            for (player, _), own in zip(self._seats, rewards, strict=True)
        }

    @property
    def _seats(self) -> list[tuple[Player, Learner]]:
        players = self.environment.players
        learners = self.learners * (len(players) // len(self.learners))
        return list(zip(players, learners, strict=True))

    def _current_policies(self, t: Step, params: Params, state: Any) -> list[Policy]:
        views = zip(self._seats, params, self.environment.observe(state), strict=True)
        return [_policy(t, *seat, own, seen) for seat, own, seen in views]

    def _qualified(self, player: Player, name: str) -> str:
        return f"{player.name}.{name}" if len(self.environment.players) > 1 else name

    def _labelled(self, player: Player, entries: tuple[str, ...], values: Array) -> dict[str, Any]:
        symbol = self._qualified(player, "p")
        return {f"{symbol}[{entry}]": value for entry, value in zip(entries, values, strict=True)}


def _policy(
    t: Step, player: Player, learner: Learner, params: PyTree, observation: Int[Array, ""]
) -> Policy:
    policy = learner.policy(t, params, observation)
    policy = policy if isinstance(policy, Policy) else Probabilities(jnp.asarray(policy))
    if policy.probabilities.shape != (player.n_actions,):
        raise ValueError(
            f"{type(learner).__name__}.policy must give {player.n_actions} probabilities for "
            f"player {player.name!r}, got shape {policy.probabilities.shape}"
        )
    return policy
