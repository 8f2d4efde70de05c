"""Cross learning."""

from typing import Any, ClassVar

import numpy as np

from .. import checks
from ..model import FRACTION, REAL, Add, Draw, Player, Rate, Step, rate, setting, take
from .base import Experience, Learner, Observation, Table, indicator, initial_table
from .policies import Probabilities


class CrossLearning(Learner):
    """`x += step_size * r * (played - x)`, where `x` are the probabilities themselves.

    `r` is the reward, rescaled so that `worst` is zero and `best` is one. `initial` holds a
    probability for each action, or a whole table of them, and is uniform by default.
    """

    symbol: ClassVar[str] = "x"

    step_size: Rate = rate(FRACTION)
    worst: Any = setting(REAL, default=0.0)
    best: Any = setting(REAL, default=1.0)
    initial: Any = setting(FRACTION, ndim=None, default=None)

    def __check_init__(self) -> None:
        span = checks.as_floats("best", self.best, 0) - checks.as_floats("worst", self.worst, 0)
        checks.require("best - worst", span, lambda span: span > 0, "greater than 0")
        if self.initial is not None:
            totals = checks.as_floats("initial", self.initial, (1, 2)).sum(-1)
            checks.require("the sum of initial", totals, lambda x: np.abs(x - 1) < 1e-5, "1")

    def check_rewards(self, player: Player, lowest: float, highest: float) -> None:
        if checks.is_traced((self.worst, self.best)):
            return
        if not np.isfinite([lowest, highest]).all():
            raise ValueError(
                f"CrossLearning needs bounded rewards, but those of {player.name!r} are not; "
                "use an environment without normal noise, or GradientBandit"
            )
        slack = 1e-6 * (self.best - self.worst)
        if lowest < self.worst - slack or highest > self.best + slack:
            raise ValueError(
                f"CrossLearning needs rewards between worst={self.worst:g} and best={self.best:g}, "
                f"but those of {player.name!r} are not; use worst={lowest:.7g}, best={highest:.7g}"
            )

    def init(self, player: Player, draw: Draw) -> Table:
        initial = 1 / player.n_actions if self.initial is None else self.initial
        return initial_table(initial, player, draw)

    def policy(self, t: Step, params: Table, observation: Observation) -> Probabilities:
        return Probabilities(take(params, observation))

    def update(self, t: Step, params: Table, experience: Experience) -> Add:
        row = take(params, experience.observation)
        step = self.at("step_size", t) * (experience.reward - self.worst) / (self.best - self.worst)
        return Add(experience.observation, step * (indicator(experience.action, row) - row))
