"""Tabular Q-learning and its close relatives."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import checks
from ..model import Add, Domain, Rate, Step, rate, take
from .base import Experience, Table
from .values import ValueLearner


class QLearning(ValueLearner):
    """`Q[s, a] += step_size * (reward + discount * max Q[s'] - Q[s, a])`.

    Give `temperature` for Boltzmann exploration or `epsilon` for epsilon-greedy. Each rate is a
    number or a schedule.

    Args:
        initial: the first values: a number, a value for each action, or a whole table.
        initial_spread: draw each first value uniformly from within this distance of `initial`.
        initial_per_step: read both as rewards per step, to be divided by `1 - discount`.
        warm_start: add to `initial` the discounted reward of repeating each action for ever
            against uniformly random rivals.
        ties: which of several best actions is greedy: "random" or "first".
        counterfactual: update every action of `s`, each by what it would have brought.
    """

    counterfactual: bool = eqx.field(static=True, default=False, kw_only=True)

    def __check_init__(self) -> None:
        checks.instance_of("counterfactual", self.counterfactual, bool, "True or False")

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        step_size, seen = self.at("step_size", t), experience.observation
        if not self.counterfactual:
            return Add((seen, experience.action), step_size * self.error(t, params, experience))
        targets = experience.alternatives.rewards
        if self.discount is not None:
            ahead = experience.alternatives.future(lambda after: take(params, after).max())
            targets += self.at("discount", t) * ahead
        return Add(seen, step_size * (targets - take(params, seen)))


class Sarsa(ValueLearner):
    """`Q[s, a] += step_size * (reward + discount * Q[s', a'] - Q[s, a])`, and `a'` is played next.

    The settings are those of `QLearning`, without `counterfactual`.
    """

    looks_ahead: ClassVar[bool] = True

    def ahead(self, params: Table, experience: Experience) -> Float[Array, ""]:
        return take(params, experience.next_observation, experience.next_action)

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        entry = experience.observation, experience.action
        return Add(entry, self.at("step_size", t) * self.error(t, params, experience))


class FrequencyAdjustedQLearning(ValueLearner):
    """Q-learning whose step is scaled by `min(beta / x, 1)`, where `x` is the action's probability.

    Every action likelier than `beta` then learns at the same mean rate, `step_size * beta`.
    The other settings are those of `QLearning`, without `counterfactual`.
    """

    beta: Rate = rate(Domain(0, 1, open_low=True), kw_only=True)

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        beta = self.at("beta", t)
        scale = beta / jnp.maximum(experience.policy.probability(experience.action), beta)
        step = self.at("step_size", t) * scale * self.error(t, params, experience)
        return Add((experience.observation, experience.action), step)
