"""Natural policy gradient for a softmax policy."""

from typing import Any, ClassVar

from ..model import NON_NEGATIVE, REAL, Add, Draw, Player, Rate, Step, rate, setting, take
from .base import Experience, Learner, Observation, Table, initial_table
from .policies import Softmax


class NaturalPolicyGradient(Learner):
    """`Q[a] += step_size * reward / x[a]` with `x = softmax(Q)`: Galstyan & Saakian's Eq. 26."""

    symbol: ClassVar[str] = "Q"

    step_size: Rate = rate(NON_NEGATIVE)
    initial: Any = setting(REAL, ndim=None, default=0.0)

    def init(self, player: Player, draw: Draw) -> Table:
        return initial_table(self.initial, player, draw)

    def policy(self, t: Step, params: Table, observation: Observation) -> Softmax:
        return Softmax(take(params, observation))

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        gradient = experience.reward / experience.policy.probability(experience.action)
        return Add((experience.observation, experience.action), self.at("step_size", t) * gradient)
