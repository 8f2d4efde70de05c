"""A bandit with Gaussian rewards."""

from typing import Any

import jax.numpy as jnp

from ..model import NON_NEGATIVE, REAL, Draw, Player, Step, setting, take
from .base import Actions, Environment, Rewards


class Bandit(Environment):
    """Arm `i` pays a normal reward with mean `means[i]`. `stds` is one number, or one per arm."""

    means: Any = setting(REAL, ndim=1)
    stds: Any = setting(NON_NEGATIVE, ndim=None)

    def __check_init__(self) -> None:
        if jnp.shape(jnp.asarray(self.stds)) not in [(), jnp.shape(jnp.asarray(self.means))]:
            raise ValueError(
                f"stds must be one number or match the shape {jnp.shape(jnp.asarray(self.means))} "
                f"of means, got shape {jnp.shape(jnp.asarray(self.stds))}"
            )

    @property
    def players(self) -> tuple[Player, ...]:
        return (Player("agent", len(self.means)),)

    def mean_rewards(self, state: Any, actions: Actions) -> Rewards:
        return [take(self.means, actions[0])]

    def step(self, t: Step, state: Any, actions: Actions, draw: Draw) -> tuple[Any, Rewards]:
        std = take(self.stds, actions[0]) if self.stds.ndim else self.stds
        return state, [self.mean_rewards(state, actions)[0] + std * draw.normal()]
