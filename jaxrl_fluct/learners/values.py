"""What the learners of action values share: their settings, their start and their exploration."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from .. import checks
from ..model import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Draw,
    Player,
    Rate,
    Step,
    rate,
    setting,
    take,
)
from .base import Experience, Learner, Observation, Table, indicator, initial_table
from .policies import EpsilonGreedy, Policy, Softmax


class ValueLearner(Learner):
    """A table `Q[observation, action]`, explored by Boltzmann's rule or epsilon-greedily."""

    symbol: ClassVar[str] = "Q"

    step_size: Rate = rate(FRACTION)
    temperature: Rate | None = rate(POSITIVE, default=None)
    epsilon: Rate | None = rate(FRACTION, default=None)
    discount: Rate | None = rate(FRACTION, default=None)
    initial: Any = setting(REAL, ndim=None, default=0.0)
    initial_spread: Any = setting(NON_NEGATIVE, default=None, kw_only=True)
    initial_per_step: bool = eqx.field(static=True, default=False, kw_only=True)
    warm_start: bool = eqx.field(static=True, default=False, kw_only=True)
    ties: str = eqx.field(static=True, default="random", kw_only=True)

    def __check_init__(self) -> None:
        if (self.temperature is None) == (self.epsilon is None):
            got = "neither" if self.temperature is None else "both"
            raise ValueError(f"give exactly one of temperature and epsilon, got {got}")
        checks.one_of("ties", self.ties, ["random", "first"])
        for option in ("initial_per_step", "warm_start"):
            checks.instance_of(option, getattr(self, option), bool, "True or False")
            if getattr(self, option) and self.discount is not None:
                first = checks.as_floats("discount", self.at("discount", jnp.int32(0)))
                checks.require("discount", first, lambda x: x < 1, f"below 1 with {option}")

    def init(self, player: Player, draw: Draw) -> Table:
        table = initial_table(self.initial, player, draw, self.initial_spread)
        return self._for_ever(table) if self.initial_per_step else table

    def warmed(self, params: Table, random_play: Any) -> Table:
        return params + self._for_ever(random_play()) if self.warm_start else params

    def policy(self, t: Step, params: Table, observation: Observation) -> Policy:
        values = take(params, observation)
        if self.epsilon is None:
            return Softmax(values * (1 / self.at("temperature", t)))
        if self.ties == "first":
            values = indicator(values.argmax(), values)
        return EpsilonGreedy(values, self.at("epsilon", t))

    def error(self, t: Step, params: Table, experience: Experience) -> Float[Array, ""]:
        """The temporal-difference error of the action played."""
        target = experience.reward
        if self.discount is not None:
            target += self.at("discount", t) * experience.continues * self.ahead(params, experience)
        return target - take(params, experience.observation, experience.action)

    def ahead(self, params: Table, experience: Experience) -> Float[Array, ""]:
        """The value of what follows the step: by default that of the best next action."""
        return take(params, experience.next_observation).max()

    def _for_ever(self, reward: Array) -> Array:
        """The discounted value of getting `reward` at every step."""
        return reward if self.discount is None else reward / (1 - self.at("discount", jnp.int32(0)))
