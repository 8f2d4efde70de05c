"""Tabular Q-learning."""

from typing import Any, ClassVar

from jaxtyping import Array, Float, Int

from ..model import FRACTION, POSITIVE, REAL, Add, Draw, Player, Rate, Step, rate, setting, take
from .base import Experience, Learner, initial_table
from .policies import EpsilonGreedy, Policy, Softmax

Table = Float[Array, "observations actions"]


class QLearning(Learner):
    """`Q[s, a] += step_size * (reward + discount * max Q[s'] - Q[s, a])`.

    Give `temperature` for Boltzmann exploration or `epsilon` for epsilon-greedy. Each rate is a
    number or a schedule. `initial` is a number, a value for each action, or a whole table.
    """

    symbol: ClassVar[str] = "Q"

    step_size: Rate = rate(FRACTION)
    temperature: Rate | None = rate(POSITIVE, default=None)
    epsilon: Rate | None = rate(FRACTION, default=None)
    discount: Rate | None = rate(FRACTION, default=None)
    initial: Any = setting(REAL, ndim=None, default=0.0)

    def __check_init__(self) -> None:
        if (self.temperature is None) == (self.epsilon is None):
            got = "neither" if self.temperature is None else "both"
            raise ValueError(f"give exactly one of temperature and epsilon, got {got}")

    def init(self, player: Player, draw: Draw) -> Table:
        return initial_table(self.initial, player)

    def policy(self, t: Step, params: Table, observation: Int[Array, ""]) -> Policy:
        values = take(params, observation)
        if self.epsilon is None:
            return Softmax(values * (1 / self.at("temperature", t)))
        return EpsilonGreedy(values, self.at("epsilon", t))

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        entry = experience.observation, experience.action
        target = experience.reward
        if self.discount is not None:
            target += self.at("discount", t) * take(params, experience.next_observation).max()
        return Add(entry, self.at("step_size", t) * (target - take(params, *entry)))
