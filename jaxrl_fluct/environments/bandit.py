"""Bandits: Gaussian, Bernoulli, and switching with a hidden state."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from .. import checks
from ..model import FRACTION, NON_NEGATIVE, REAL, Draw, Player, Step, setting, take
from ..model.players import labels
from .base import Actions, Environment, Rewards
from .tables import checked_start, first_state, range_of, require_distributions


def _frozen(names: Any) -> Any:
    return None if names is None else labels("action_names", names)


class _Arms(Environment):
    """One player, who observes nothing but rewards."""

    action_names: Any = eqx.field(static=True, default=None, kw_only=True, converter=_frozen)

    def _agent(self, arms: int) -> tuple[Player, ...]:
        names = arms if self.action_names is None else self.action_names
        return (Player("agent", labels("action_names", names, arms)),)

    def expect(self, state: Any, actions: Actions, value: Callable[[Any], Array]) -> Array:
        # A learner's values depend on the state only through its one observation.
        return value(state)


class Bandit(_Arms):
    """Arm `i` pays a normal reward with mean `means[i]`. `stds` is one number, or one per arm."""

    means: Any = setting(REAL, ndim=1)
    stds: Any = setting(NON_NEGATIVE, ndim=None)

    def __check_init__(self) -> None:
        shape = checks.as_floats("means", self.means, 1).shape
        if (given := checks.as_floats("stds", self.stds).shape) not in [(), shape]:
            raise ValueError(
                f"stds must be one number or match the shape {shape} of means, got shape {given}"
            )

    @property
    def players(self) -> tuple[Player, ...]:
        return self._agent(len(self.means))

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        return [take(self.means, actions[0])]

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        std = take(self.stds, actions[0]) if self.stds.ndim else self.stds
        return state, [self.mean_rewards(state, actions)[0] + std * draw.normal()]

    def reward_range(self, player: int) -> tuple[Any, Any]:
        return range_of(self.means, self.stds)


class BernoulliBandit(_Arms):
    """Arm `i` pays one with probability `means[i]`, and otherwise nothing."""

    means: Any = setting(FRACTION, ndim=1)

    @property
    def players(self) -> tuple[Player, ...]:
        return self._agent(len(self.means))

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        return [take(self.means, actions[0])]

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        return state, [draw.bernoulli(take(self.means, actions[0])).astype(draw.dtype)]

    def reward_range(self, player: int) -> tuple[Any, Any]:
        return 0.0, 1.0


class SwitchingBandit(_Arms):
    """A bandit whose mean rewards follow a Markov chain that the learner does not see.

    Args:
        means: mean rewards `[hidden state, arm]`.
        transitions: probabilities `[hidden state, next hidden state]`, or as one number, the
            probability per step of switching to another state, chosen uniformly.
        stds: the standard deviation of normal noise: one number, one per arm, or as `means`.
        bernoulli: pay one with probability `means`, and otherwise nothing.
        start: the first hidden state, or a probability for each. By default it is uniform.
    """

    start_state: int | None = eqx.field(static=True)
    bernoulli: bool = eqx.field(static=True)
    means: Any = setting(REAL, ndim=2)
    transitions: Any = setting(FRACTION, ndim=None)
    stds: Any = setting(NON_NEGATIVE, ndim=None)
    start_weights: Any = setting(FRACTION, ndim=1)

    def __init__(
        self,
        means: Any,
        transitions: Any,
        stds: Any = None,
        *,
        bernoulli: bool = False,
        start: Any = None,
        action_names: Any = None,
    ) -> None:
        checks.instance_of("bernoulli", bernoulli, bool, "True or False")
        if bernoulli and stds is not None:
            raise ValueError("give stds or bernoulli=True, got both")
        self.means = checks.as_floats("means", means, 2)
        self.transitions = checks.as_floats("transitions", transitions, (0, 2))
        self.stds = None if stds is None else checks.as_floats("stds", stds)
        count, arms = self.means.shape
        if count < 2 or self.transitions.shape not in [(), (count, count)]:
            raise ValueError(
                "means needs a row for each of at least 2 hidden states, and transitions a row and "
                f"a column for each, got shapes {self.means.shape} and {self.transitions.shape}"
            )
        if self.stds is not None and self.stds.shape not in [(), (arms,), (count, arms)]:
            raise ValueError(
                f"stds must be one number, or have shape {(arms,)} or {(count, arms)}, "
                f"got shape {self.stds.shape}"
            )
        start = np.full(count, 1 / count, self.means.dtype) if start is None else start
        self.start_state, self.start_weights = checked_start(start, labels("states", count))
        self.bernoulli, self.action_names = bernoulli, action_names

    def __check_init__(self) -> None:
        if self.bernoulli:
            checks.require("means", self.means, FRACTION.contains, f"{FRACTION} with bernoulli")
        if self.transitions.ndim:
            require_distributions("transitions", self.transitions)
        if self.start_weights is not None:
            require_distributions("start", self.start_weights)

    @property
    def n_states(self) -> int:
        return len(self.means)

    @property
    def players(self) -> tuple[Player, ...]:
        return self._agent(self.means.shape[1])

    def init(self, draw: Draw) -> Int[Array, ""]:
        return first_state(self.start_state, self.start_weights, draw)

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        return [take(self.means, state, actions[0])]

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        (reward,), chain = self.mean_rewards(state, actions), self.transitions
        if self.bernoulli:
            reward = draw.bernoulli(reward).astype(draw.dtype)
        elif self.stds is not None:
            stds = jnp.broadcast_to(self.stds, self.means.shape)
            reward += take(stds, state, actions[0]) * draw.normal()
        if not chain.ndim:
            chain = jnp.where(np.eye(self.n_states), 1 - chain, chain / (self.n_states - 1))
        return draw.choice(take(chain, state)), [reward]

    def reward_range(self, player: int) -> tuple[Any, Any]:
        return (0.0, 1.0) if self.bernoulli else range_of(self.means, self.stds)
