"""Experience-weighted attraction."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp

from ..model import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Add,
    Draw,
    Player,
    Rate,
    Step,
    rate,
    setting,
    take,
)
from .base import Experience, Learner, Observation, indicator, initial_table
from .policies import Softmax


class Attractions(NamedTuple):
    """Attractions `[observation, action]`, and each observation's weight of experience."""

    A: Any
    N: Any


class ExperienceWeightedAttraction(Learner):
    """Camerer and Ho's rule, played with probabilities `softmax(A / temperature)`.

        N' = experience_retention * N + 1
        A'[a] = (retention * N * A[a] + weight[a] * reward[a]) / N'

    `weight` is one for the action played and `imagination` for the others. The three rates are
    the usual rho, phi and delta. With all at one this is smooth fictitious play; with only
    `retention` above zero it is cumulative reinforcement.
    """

    symbol: ClassVar[str] = "A"
    counterfactual = True

    temperature: Rate = rate(POSITIVE)
    retention: Rate = rate(FRACTION)
    experience_retention: Rate = rate(FRACTION)
    imagination: Rate = rate(FRACTION)
    initial: Any = setting(REAL, ndim=None, default=0.0)
    initial_spread: Any = setting(NON_NEGATIVE, default=None, kw_only=True)
    initial_experience: Any = setting(NON_NEGATIVE, default=1.0, kw_only=True)

    def init(self, player: Player, draw: Draw) -> Attractions:
        table = initial_table(self.initial, player, draw, self.initial_spread)
        return Attractions(table, jnp.full(player.n_observations, self.initial_experience))

    def table(self, params: Attractions) -> Any:
        return params.A

    def policy(self, t: Step, params: Attractions, observation: Observation) -> Softmax:
        return Softmax(take(params.A, observation) * (1 / self.at("temperature", t)))

    def update(self, t: Step, params: Attractions, experience: Experience) -> Attractions:
        seen, imagination = experience.observation, self.at("imagination", t)
        row, before = take(params.A, seen), take(params.N, seen)
        after = self.at("experience_retention", t) * before + 1
        weights = imagination + (1 - imagination) * indicator(experience.action, row)
        kept = self.at("retention", t) * before * row
        change = (kept + weights * experience.alternatives.rewards) / after - row
        return Attractions(Add(seen, change), Add(seen, after - before))
