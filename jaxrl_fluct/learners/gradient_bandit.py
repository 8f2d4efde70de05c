"""The gradient bandit of Sutton and Barto."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx

from .. import checks
from ..model import FRACTION, NON_NEGATIVE, REAL, Add, Draw, Player, Rate, Step, rate, setting, take
from .base import Experience, Learner, Observation, indicator, initial_table
from .policies import Softmax


class Preferences(NamedTuple):
    """A preference for each observation and action, and the baseline, or None without one."""

    H: Any
    baseline: Any


class GradientBandit(Learner):
    """`H += step_size * (reward - baseline) * (played - softmax(H))`.

    The baseline is the mean of all rewards so far, the current one included, or with
    `baseline_step_size` their moving average from zero. `baseline=False` leaves it out.
    """

    symbol: ClassVar[str] = "H"

    step_size: Rate = rate(NON_NEGATIVE)
    baseline: bool = eqx.field(static=True, default=True)
    baseline_step_size: Rate | None = rate(FRACTION, default=None)
    initial: Any = setting(REAL, ndim=None, default=0.0)
    initial_spread: Any = setting(NON_NEGATIVE, default=None, kw_only=True)

    def __check_init__(self) -> None:
        checks.instance_of("baseline", self.baseline, bool, "True or False")
        if not self.baseline and self.baseline_step_size is not None:
            raise ValueError("baseline_step_size needs baseline=True, got baseline=False")

    def init(self, player: Player, draw: Draw) -> Preferences:
        table = initial_table(self.initial, player, draw, self.initial_spread)
        return Preferences(table, 0.0 if self.baseline else None)

    def table(self, params: Preferences) -> Any:
        return params.H

    def policy(self, t: Step, params: Preferences, observation: Observation) -> Softmax:
        return Softmax(take(params.H, observation))

    def update(self, t: Step, params: Preferences, experience: Experience) -> Preferences:
        advantage, baseline = experience.reward, params.baseline
        if baseline is not None:
            if self.baseline_step_size is None:
                baseline += (advantage - baseline) / (t + 1).astype(baseline.dtype)
            else:
                baseline += (advantage - baseline) * self.at("baseline_step_size", t)
            advantage -= baseline
        probabilities = experience.policy.probabilities
        score = indicator(experience.action, probabilities) - probabilities
        change = self.at("step_size", t) * advantage * score
        return Preferences(Add(experience.observation, change), baseline)
